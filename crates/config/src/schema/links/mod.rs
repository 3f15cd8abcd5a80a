//! Links to other servers: the `cluster`, `gateway` and `leafnodes` blocks.

mod cluster;
mod gateway;
mod leaf;
mod remote;

use gnatwire_cluster::{Authorization, Compression, Options, OptionsError, Tuning};
use gnatwire_transport::Url;

use super::authorization::Login;
use super::field::{Field, Placed, switch};
use super::table::{Key, Places, set};
use crate::diagnostic::{Problem, Report};
use crate::source::Span;

#[derive(Default)]
pub(super) struct Draft {
    pub(super) cluster: cluster::Draft,
    pub(super) gateway: gateway::Draft,
    pub(super) leaf: leaf::Draft,
}

/// The `authorization` block of routes or gateways, which have one user.
const PEER_LOGIN: &[Key<Login>] = &[
    Key::served(&["user", "username"], Login::read_user),
    Key::served(&["password", "pass"], Login::read_password),
    Key::served(&["timeout"], |l, f| set(&mut l.timeout, f.timeout()?)),
    Key::served(&["token"], |_, f| Err(one_user_only(f))),
    Key::served(&["users"], |_, f| Err(one_user_only(f))),
    Key::served(&["permissions", "default_permissions", "default_permission"], |_, f| {
        Err(one_user_only(f).help("a cluster's permissions go beside its authorization block"))
    }),
];

const COMPRESSION: &[Key<(Compression, Compression)>] = &[
    Key::served(&["mode"], |(mode, on), f| set(mode, self::mode(f, *on)?)),
    Key::ignored(&["rtt_thresholds", "thresholds", "rtts", "rtt"], "s2_auto chooses its own level"),
];

impl Draft {
    pub(super) fn finish(&self, top: &Places, report: &mut Report) -> Options {
        let mut options = Options::default();
        options.cluster = top.get("cluster").and_then(|&span| self.cluster.finish(span, report));
        options.name = self.cluster.name().filter(|_| options.cluster.is_none());
        options.gateway = top.get("gateway").and_then(|&span| self.gateway.finish(span, report));
        if let Some(&span) = top.get("leafnodes") {
            options.leaf = self.leaf.finish(span, report);
        }
        options
    }

    /// The accounts that the links need. One that is pinned to a route may be on other servers only.
    pub(super) fn accounts(&self) -> impl Iterator<Item = &Placed<String>> {
        self.leaf.accounts()
    }

    /// Where an option such as `cluster.name` or `leafnodes.remotes[1].urls` is.
    pub(super) fn place(&self, error: &OptionsError, top: &Places) -> Option<Span> {
        let mut path = error.option().split('.');
        let (block, key) = (path.next()?, path.next().unwrap_or_default());
        let inner = match block {
            "cluster" => self.cluster.places.get(key).copied(),
            "gateway" => self.gateway.places.get(key).copied(),
            _ => self.leaf.place(key),
        };
        inner.or(top.get(block).copied())
    }
}

fn one_user_only(field: &Field<'_>) -> Problem {
    field.problem(format!(
        "{} cannot be used here: servers log in with one user and password",
        field.name
    ))
}

fn authorization(login: &Login, report: &mut Report) -> Option<Authorization> {
    login.credentials(report).map(|(user, password)| Authorization::new(user, password))
}

fn tuning(mut tuning: Tuning, login: &Login) -> Tuning {
    tuning.handshake_timeout = login.timeout.unwrap_or(tuning.handshake_timeout);
    tuning
}

/// Errors show none of it: a comma or a slash in a password makes the rest look harmless.
fn url(field: &mut Field<'_>) -> Result<Url, Problem> {
    field
        .read_secret("a URL, such as \"nats://user:password@host:port\"", |text| text.parse().ok())
        .map_err(|problem| problem.help("in a password, write / as %2F and % as %25"))
}

/// A mode, or a block with one. `on` is the mode that a plain `true` stands for.
fn compression(
    field: &mut Field<'_>,
    default: Compression,
    on: Compression,
) -> Result<Compression, Problem> {
    if !field.is_block() {
        return mode(field, on);
    }
    let mut modes = (default, on);
    field.block(COMPRESSION, &mut modes)?;
    Ok(modes.0)
}

fn mode(field: &mut Field<'_>, on: Compression) -> Result<Compression, Problem> {
    field.read("on, off, accept, s2_auto, s2_fast, s2_better or s2_best", |text| {
        match switch(text) {
            Some(is_on) => Some(if is_on { on } else { Compression::Off }),
            None => text.parse().ok(),
        }
    })
}
