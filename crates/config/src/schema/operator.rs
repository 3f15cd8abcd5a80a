//! Operator mode: `operator` or `trusted_keys`, and the keys of the account resolver.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gnatwire_auth::{FullResolver, Operator, Resolver};

use super::field::{Field, Placed, nonzero};
use super::nkey::Role;
use super::secrecy::is_key_material;
use super::table::{Key, Places, set};
use crate::diagnostic::{Problem, Report};
use crate::source::Span;

/// The most bytes read from a file that should hold one JWT.
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Draft {
    options: Operator,
    /// The key of each preloaded account, with the place of its JWT.
    preloaded: Vec<Placed<String>>,
}

#[derive(Default)]
struct ResolverDraft {
    is_full: Option<bool>,
    dir: Option<PathBuf>,
    allow_delete: bool,
    hard_delete: bool,
    interval: Option<Duration>,
    timeout: Option<Duration>,
    limit: Option<usize>,
}

#[rustfmt::skip]
const RESOLVER: &[Key<ResolverDraft>] = &[
    Key::served(&["type"], |r, f| set(&mut r.is_full, Some(is_full(f)?))),
    Key::served(&["dir"], |r, f| set(&mut r.dir, f.path()?)),
    Key::served(&["allow_delete", "delete"], |r, f| set(&mut r.allow_delete, f.switch()?)),
    Key::served(&["hard_delete"], |r, f| set(&mut r.hard_delete, f.switch()?)),
    Key::served(&["interval", "sync"], |r, f| set(&mut r.interval, nonzero(f.duration()?))),
    Key::served(&["timeout"], |r, f| set(&mut r.timeout, nonzero(f.duration()?))),
    Key::served(&["limit"], |r, f| set(&mut r.limit, nonzero(f.limit()?))),
    Key::refused(&["ttl"], "cache resolver", |_| false),
];

impl Draft {
    pub(super) fn read_jwts(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        let jwts = field.each(|field| {
            let text = field.read_secret("a JWT, or the path of a file that holds one", Some)?;
            let is_file = || !cfg!(fuzzing) && Path::new(text).exists();
            if is_key_material(text) || (text.starts_with("eyJ") && !is_file()) {
                return Ok(text.to_owned());
            }
            read_file(field)
        });
        set(&mut self.options.jwts, jwts)
    }

    pub(super) fn read_trusted_keys(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        set(&mut self.options.trusted_keys, field.each(|field| field.public_key(Role::Operator)))
    }

    pub(super) fn read_pinned_accounts(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        set(&mut self.options.pinned_accounts, field.each(|field| field.public_key(Role::Account)))
    }

    pub(super) fn read_sentinel(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        set(&mut self.options.default_sentinel, field.secret()?.map(gnatwire_proto::Secret::new))
    }

    pub(super) fn read_preload(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        let accounts = field.each_entry(|entry, field| {
            if !Role::Account.owns(&entry.key) {
                field.report.sources.conceal(entry.span);
                let message = "each key in resolver_preload must be a public account nkey";
                return Err(Problem::new(entry.span, message));
            }
            self.preloaded.push(Placed { value: entry.key.clone(), span: field.span() });
            Ok((entry.key.clone(), field.read_secret("the account's JWT", Some)?.to_owned()))
        });
        set(&mut self.options.preload, accounts?.into_iter().collect())
    }

    pub(super) fn read_resolver(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        if !field.is_block() {
            let text = field.read_secret("MEMORY, or a block", Some)?.trim().to_lowercase();
            return match &*text {
                "mem" | "memory" => Ok(()),
                _ if text.starts_with("url") => Err(unsupported(field, "URL")),
                _ => Err(field.must_be("MEMORY, or a block such as { type: full, dir: ./jwt }")),
            };
        }
        let (draft, places) = field.fresh(RESOLVER)?;
        match draft.is_full {
            Some(true) => set(&mut self.options.resolver, Resolver::Full(draft.full(field)?)),
            Some(false) => {
                for (key, &span) in places.iter().filter(|(key, _)| **key != "type") {
                    let message = format!("{key:?} has no effect: it is for the full resolver");
                    field.report.warn(Problem::new(span, message));
                }
                Ok(())
            }
            None if places.contains_key("type") => Ok(()),
            None => Err(field.problem("the resolver needs a type: full or memory")),
        }
    }

    /// The preloaded JWT that an error about the option `key` names.
    pub(super) fn place(&self, key: &str, message: &str) -> Option<Span> {
        let named = self.preloaded.iter().find(|account| message.contains(&account.value));
        named.filter(|_| key == "resolver_preload").map(|account| account.span)
    }

    pub(super) fn finish(&mut self, places: &Places, report: &mut Report) -> Option<Operator> {
        let Some(&span) = places.get("operator").or(places.get("trusted_keys")) else {
            // nats-server takes most of these, and then asks nobody for credentials.
            for key in
                ["resolver", "resolver_preload", "resolver_pinned_accounts", "default_sentinel"]
            {
                if let Some(&span) = places.get(key) {
                    report.error(Problem::new(span, format!("{key} needs an operator")));
                }
            }
            return None;
        };
        if !places.contains_key("resolver") {
            let problem = Problem::new(span, "operator mode needs a resolver");
            report.error(problem.help("add `resolver: MEMORY`, or a full resolver"));
        }
        Some(std::mem::take(&mut self.options))
    }
}

impl ResolverDraft {
    fn full(self, field: &Field<'_>) -> Result<FullResolver, Problem> {
        if self.hard_delete && !self.allow_delete {
            return Err(field.problem("hard_delete needs allow_delete"));
        }
        let dir = self.dir.ok_or_else(|| field.problem("the full resolver needs a dir"))?;
        let mut full = FullResolver::new(dir);
        (full.allow_delete, full.hard_delete) = (self.allow_delete, self.hard_delete);
        full.interval = self.interval.unwrap_or(full.interval);
        full.timeout = self.timeout.unwrap_or(full.timeout);
        full.limit = self.limit;
        Ok(full)
    }
}

fn is_full(field: &mut Field<'_>) -> Result<bool, Problem> {
    match &*field.name()?.to_lowercase() {
        "full" => Ok(true),
        "mem" | "memory" => Ok(false),
        "cache" => Err(unsupported(field, "cache")),
        _ => Err(field.must_be("full or memory")),
    }
}

fn unsupported(field: &Field<'_>, kind: &str) -> Problem {
    let message = format!("this resolver is not supported: gnatwire has no {kind} resolver");
    field.problem(message).help("use the full resolver, or MEMORY")
}

/// The text of the file that `field` names.
pub(super) fn read_file(field: &mut Field<'_>) -> Result<String, Problem> {
    let path = field.path()?.ok_or_else(|| field.must_be("the path of a file"))?;
    if cfg!(fuzzing) {
        return Err(field.problem("no file is read while fuzzing"));
    }
    let mut text = String::new();
    match File::open(&path).and_then(|file| file.take(LARGEST_FILE).read_to_string(&mut text)) {
        Ok(_) => Ok(text),
        Err(error) => Err(field.problem(format!("cannot read {}: {error}", path.display()))),
    }
}
