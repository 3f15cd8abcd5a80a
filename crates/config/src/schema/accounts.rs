//! The `accounts` block, the top-level `mappings`, and which account is the system's.

use std::collections::BTreeMap;

use gnatwire_core::accounts::{self, AccountOptions, Export, Import, Mapping, SYSTEM};
use gnatwire_core::{Options, OptionsError};
use gnatwire_subject::Filter;

use super::field::{Field, Placed};
use super::table::{Key, set};
use super::top_level::{TRACING, is_empty};
use super::{mappings, sharing};
use crate::diagnostic::{Problem, Report};
use crate::source::{Span, clip};

#[derive(Default)]
pub(super) struct Draft {
    pub(super) list: BTreeMap<String, Placed<Account>>,
    pub(super) mappings: Vec<Placed<Mapping>>,
    pub(super) system: Option<Placed<String>>,
    pub(super) no_system: bool,
}

#[derive(Default)]
pub(super) struct Account {
    limits: AccountOptions,
    exports: Vec<Placed<Export>>,
    imports: Vec<Placed<Import>>,
    mappings: Vec<Placed<Mapping>>,
    /// The accounts that its exports and imports name.
    named: Vec<Placed<String>>,
    #[cfg(feature = "auth")]
    pub(super) users: super::users::Users,
    #[cfg(feature = "jetstream")]
    pub(super) jetstream: Option<Placed<gnatwire_jetstream::Quota>>,
}

#[rustfmt::skip]
const KEYS: &[Key<Account>] = &[
    Key::served(&["exports"], |a, f| set(&mut a.exports, sharing::exports(f, &mut a.named))),
    Key::served(&["imports"], |a, f| set(&mut a.imports, sharing::imports(f, &mut a.named))),
    Key::served(&["mappings", "maps"], |a, f| set(&mut a.mappings, mappings::read(f)?)),
    Key::served(&["limits"], |a, f| f.block(LIMITS, &mut a.limits).map(drop)),
    #[cfg(feature = "auth")]
    Key::served(&["users"], |a, f| a.users.read(f)),
    #[cfg(feature = "auth")]
    Key::served(&["default_permissions"], |a, f| a.users.read_defaults(f)),
    #[cfg(not(feature = "auth"))]
    Key::refused(&["users"], super::top_level::NO_AUTH, is_empty),
    #[cfg(not(feature = "auth"))]
    Key::refused(&["default_permissions"], super::top_level::NO_AUTH, is_empty),
    #[cfg(feature = "jetstream")]
    Key::served(&["jetstream"],
        |a, f| set(&mut a.jetstream, f.placed(super::jetstream::quota)?.transpose())),
    #[cfg(not(feature = "jetstream"))]
    Key::refused(&["jetstream"], super::top_level::NO_JETSTREAM, super::top_level::is_false),
    Key::ignored(&["nkey"], "an account of a file is known by its name"),
    Key::refused(&["msg_trace", "trace_dest"], TRACING, is_empty),
];

#[rustfmt::skip]
const LIMITS: &[Key<AccountOptions>] = &[
    Key::served(&["max_connections", "max_conn"], |a, f| set(&mut a.max_connections, f.capacity()?)),
    Key::served(&["max_subscriptions", "max_subs"],
        |a, f| set(&mut a.max_subscriptions, f.capacity()?)),
    Key::served(&["max_payload", "max_pay"], |a, f| set(&mut a.max_payload, f.capacity()?)),
    Key::served(&["max_leafnodes", "max_leafs"], |a, f| set(&mut a.max_leafnodes, f.capacity()?)),
];

impl Draft {
    /// A block of accounts, or a list of names.
    pub(super) fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        if !field.is_block() {
            let mut add =
                |field: &mut Field<'_>| self.add(field.name()?, field.span(), Account::default());
            field.each(&mut add);
            return Ok(());
        }
        let add = field.each_entry(|entry, field| {
            // Permissions that several accounts share are often kept here, as a variable.
            if entry.referenced {
                return Ok(());
            }
            let account = field.fresh(KEYS).map(|(account, _)| account);
            let account = account.map_err(|problem| field.report.error(problem));
            self.add(entry.key.clone(), entry.span, account.unwrap_or_default())
        });
        add.map(drop)
    }

    fn add(&mut self, name: String, span: Span, account: Account) -> Result<(), Problem> {
        if name == accounts::DEFAULT {
            let problem = Problem::new(span, format!("the account {name:?} is reserved"));
            return Err(
                problem.help("its users go in `authorization`, and its mappings at the top")
            );
        }
        if self.list.contains_key(&name) {
            return Err(Problem::new(
                span,
                format!("the account {:?} is listed twice", clip(&name)),
            ));
        }
        self.list.insert(name, Placed { value: account, span });
        Ok(())
    }

    /// An account named `$SYS` is the system's, unless another is said to be.
    pub(super) fn system_account(&self, of_operator: Option<String>) -> Option<String> {
        let is_built_in = !self.no_system || self.list.contains_key(SYSTEM);
        let named = self.system.as_ref().map(|name| name.value.clone());
        named.or(of_operator).or_else(|| is_built_in.then(|| SYSTEM.to_owned()))
    }

    /// Reports `name` unless there is such an account.
    pub(super) fn expect(&self, name: &Placed<String>, report: &mut Report) {
        let is_built_in = name.value == accounts::DEFAULT
            || (name.value == SYSTEM && self.system_account(None).as_deref() == Some(SYSTEM));
        if is_built_in || self.list.contains_key(&name.value) {
            return;
        }
        let problem = Problem::new(name.span, "there is no such account in `accounts`");
        let typed = clip(&name.value).to_lowercase();
        let near = |known: &&String| {
            strsim::osa_distance(&clip(known).to_lowercase(), &typed) <= typed.len() / 4
        };
        report.error(match self.list.keys().find(near) {
            Some(known) => problem.help(format!("did you mean {:?}?", clip(known))),
            None => problem,
        });
    }

    /// The import, export, mapping or account that the broker objects to.
    pub(super) fn place(&self, error: &OptionsError) -> Option<Span> {
        let is_meant = |filter: &Filter| error.subject() == Some(filter.as_str());
        let mapping = |mappings: &[Placed<Mapping>]| {
            mappings.iter().find(|m| is_meant(&m.value.source)).map(|mapping| mapping.span)
        };
        let Some(account) = self.list.get(error.account()?) else { return mapping(&self.mappings) };
        let Account { exports, imports, mappings, .. } = &account.value;
        // One subject may be imported from several accounts, and exported or mapped as well.
        let message = error.to_string();
        let import = imports.iter().rfind(|Placed { value: import, .. }| {
            is_meant(&import.subject) && message.contains(&format!("from {:?}", import.account))
        });
        let export =
            exports.iter().find(|e| is_meant(&e.value.subject) && message.contains("export"));
        let shared = import.map(|import| import.span).or(export.map(|export| export.span));
        shared.or_else(|| mapping(mappings)).or(Some(account.span))
    }

    pub(super) fn finish(&self, broker: &mut Options, report: &mut Report) {
        broker.mappings = values(&self.mappings);
        for (name, Placed { value: account, .. }) in &self.list {
            account.named.iter().for_each(|name| self.expect(name, report));
            let mut options = account.limits.clone();
            options.exports = values(&account.exports);
            options.imports = values(&account.imports);
            options.mappings = values(&account.mappings);
            broker.accounts.insert(name.clone(), options);
        }
    }
}

fn values<T: Clone>(placed: &[Placed<T>]) -> Vec<T> {
    placed.iter().map(|placed| placed.value.clone()).collect()
}
