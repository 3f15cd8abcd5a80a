//! The `leafnodes` block, less its remotes.

use gnatwire_auth::User;
use gnatwire_cluster::{Compression, LeafOptions};

use super::remote::{self, Remote};
use super::{compression, tuning};
use crate::diagnostic::{Problem, Report};
use crate::schema::address::Listener;
use crate::schema::authorization::Login;
use crate::schema::field::{Field, Placed, nonzero};
use crate::schema::nkey::Role;
use crate::schema::table::{Key, Places, set, set_given};
use crate::schema::tls::{self, Owner};
use crate::schema::top_level::{PROXIES, is_empty, write_timeout};
use crate::source::Span;

#[derive(Default)]
pub(in crate::schema) struct Draft {
    listener: Listener,
    single: Member,
    users: Vec<Member>,
    tls: tls::Draft,
    remotes: Vec<Remote>,
    options: LeafOptions,
    places: Places,
}

/// Who may connect as a leaf, and to which account.
#[derive(Default)]
struct Member {
    login: Login,
    nkey: Option<Placed<String>>,
    account: Option<Placed<String>>,
}

#[rustfmt::skip]
const KEYS: &[Key<Draft>] = &[
    Key::served(&["listen"], |d, f| f.listen(&mut d.listener.own)),
    Key::served(&["host", "net"], |d, f| set(&mut d.listener.own.host, f.host()?)),
    Key::served(&["port"], |d, f| set(&mut d.listener.own.port, f.port()?)),
    Key::served(&["advertise", "leafnode_advertise"],
        |d, f| set(&mut d.listener.advertised, f.advertise()?)),
    Key::served(&["no_advertise"], |d, f| set(&mut d.options.no_advertise, f.switch()?)),
    Key::served(&["authorization"], |d, f| f.block(AUTHORIZATION, d).map(drop)),
    Key::served(&["tls"], |d, f| d.tls.read(f)),
    Key::served(&["min_version", "minimum_version"], |d, f| set(&mut d.options.min_version, f.text()?)),
    Key::served(&["compression"],
        |d, f| set(&mut d.options.compression, compression(f, Compression::Auto, Compression::Auto)?)),
    Key::served(&["isolate_leafnode_interest", "isolate"],
        |d, f| set(&mut d.options.isolate, f.switch()?)),
    Key::served(&["remotes"],
        |d, f| set(&mut d.remotes, f.each(remote::read).into_iter().flatten().collect())),
    Key::served(&["reconnect", "reconnect_delay", "reconnect_interval"],
        |d, f| set_given(&mut d.options.reconnect, f.timeout()?)),
    Key::served(&["write_deadline"],
        |d, f| set(&mut d.options.tuning.write_deadline, nonzero(f.duration()?))),
    Key::served(&["write_timeout"], |_, f| write_timeout(f)),
    Key::refused(&["dial_timeout"], remote::DIAL_TIMEOUT, is_empty),
];

/// The keys that are about accepting leaves.
const FOR_LISTENER: [&str; 6] =
    ["listen", "host", "advertise", "authorization", "tls", "min_version"];

#[rustfmt::skip]
const AUTHORIZATION: &[Key<Draft>] = &[
    Key::served(&["user", "username"], |d, f| d.single.login.read_user(f)),
    Key::served(&["password", "pass"], |d, f| d.single.login.read_password(f)),
    Key::served(&["nkey"],
        |d, f| set(&mut d.single.nkey, Some(f.placed(|f| f.public_key(Role::User))?))),
    Key::served(&["account"], |d, f| d.single.read_account(f)),
    Key::served(&["timeout"], |d, f| set(&mut d.single.login.timeout, f.timeout()?)),
    Key::served(&["users"], |d, f| set(&mut d.users, f.each(member))),
    Key::refused(&["proxy_required"], PROXIES, is_empty),
];

const MEMBER: &[Key<Member>] = &[
    Key::served(&["user", "username"], |m, f| set(&mut m.login.user, Some(f.placed(Field::name)?))),
    Key::served(&["password", "pass"], |m, f| m.login.read_password(f)),
    Key::served(&["account"], Member::read_account),
    Key::refused(&["proxy_required"], PROXIES, is_empty),
];

impl Member {
    fn read_account(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        set(&mut self.account, field.placed(Field::text)?.transpose())
    }

    /// Where its name or its nkey is.
    fn span(&self) -> Option<Span> {
        self.login.span().or(self.nkey.as_ref().map(|nkey| nkey.span))
    }

    fn user(&self, report: &mut Report) -> Option<User> {
        let nkey = self.nkey.as_ref().map(|nkey| User::nkey(&nkey.value));
        let mut user = self.login.user(report).or(nkey)?;
        user.account = self.account.as_ref().map_or(user.account, |account| account.value.clone());
        Some(user)
    }
}

impl Draft {
    pub(in crate::schema) fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        let places = field.block(KEYS, self)?;
        set(&mut self.places, places)
    }

    pub(super) fn accounts(&self) -> impl Iterator<Item = &Placed<String>> {
        let of_remotes = self.remotes.iter().map(|remote| &remote.account);
        self.members().map(|member| &member.account).chain(of_remotes).flatten()
    }

    /// Where a key such as `reconnect` or `remotes[1]` is.
    pub(super) fn place(&self, key: &str) -> Option<Span> {
        match key.strip_prefix("remotes[").and_then(|rest| rest.strip_suffix(']')) {
            Some(number) => Some(self.remotes.get(number.parse::<usize>().ok()?)?.span),
            None => self.places.get(key).copied(),
        }
    }

    /// What operator mode asks of leaves: they log in with JWTs, and each remote has an account.
    pub(in crate::schema) fn check_for_operator(&self, report: &mut Report) {
        for span in self.members().filter_map(Member::span) {
            report.error(Problem::new(span, "in operator mode, leaves log in with JWTs"));
        }
        for remote in self.remotes.iter().filter(|remote| remote.account.is_none()) {
            let message = "in operator mode, a remote needs the public key of an account";
            report.error(Problem::new(remote.span, message));
        }
    }

    pub(super) fn finish(&self, span: Span, report: &mut Report) -> LeafOptions {
        let mut options = self.options.clone();
        options.remotes = self.remotes.iter().map(|remote| remote.options.clone()).collect();
        options.tuning = tuning(options.tuning, &self.single.login);
        let mut places = self.places.clone();
        places.retain(|key, _| FOR_LISTENER.contains(key));
        let what = "the listener of leafnodes";
        let Some((listen, advertise)) = self.listener.finish(what, &places, span, report) else {
            return options;
        };
        (options.listen, options.advertise) = (Some(listen), advertise);
        options.tls = self.tls.finish(Owner::Listener, report);
        options.users = self.users(report);
        if let Some(account) = self.single.account.as_ref().filter(|_| options.users.is_empty()) {
            options.account.clone_from(&account.value);
        }
        options
    }

    fn users(&self, report: &mut Report) -> Vec<User> {
        let single = &self.single;
        if let Some(span) = single.span().filter(|_| !self.users.is_empty()) {
            report.error(Problem::new(span, "a single user cannot be used beside a list of users"));
        }
        if let Some(nkey) = single.nkey.as_ref().filter(|_| single.login.user.is_some()) {
            report.error(Problem::new(nkey.span, "an nkey cannot be used beside a user"));
        }
        if let Some(account) = single.account.as_ref().filter(|_| !self.users.is_empty()) {
            let message = "\"account\" has no effect: each of the users has its own";
            report.warn(Problem::new(account.span, message));
        }
        let mut seen = std::collections::HashSet::new();
        let names = self.users.iter().filter_map(|member| member.login.user.as_ref());
        for name in names.filter(|name| !seen.insert(&name.value)) {
            report.error(Problem::new(name.span, "this user is defined twice"));
        }
        self.members().filter_map(|member| member.user(report)).collect()
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        std::iter::once(&self.single).chain(&self.users)
    }
}

fn member(field: &mut Field<'_>) -> Result<Member, Problem> {
    let (member, places) = field.fresh(MEMBER)?;
    if places.contains_key("user") { Ok(member) } else { Err(field.problem("this needs a user")) }
}
