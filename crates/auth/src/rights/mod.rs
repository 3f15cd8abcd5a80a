//! From the rights in a user JWT to a grant.

mod permissions;
mod template;
mod window;

use gnatwire_core::access::{ConnectionType, Denial, Grant, Login};
use ipnet::IpNet;

pub(crate) use self::permissions::permissions;
pub(crate) use self::template::Template;
use crate::jwt::claims::{Permissions, Rights, User};
use crate::jwt::{self, Claims, Seconds};

pub(crate) fn refuse<T>(reason: impl Into<String>) -> Result<T, Denial> {
    Err(Denial::Refused(reason.into()))
}

/// A limit as JWTs have it: a negative one is none.
pub(crate) fn limit(claim: i64) -> Option<usize> {
    (claim >= 0).then(|| claim.try_into().unwrap_or(usize::MAX))
}

/// A verified user JWT, and what applies to it.
pub(crate) struct Holder<'a> {
    pub(crate) claims: &'a Claims<User>,
    /// Its own, or those of its scoped signing key.
    pub(crate) rights: &'a Rights,
    /// Set for a scoped key, whose subjects are templates.
    pub(crate) template: Option<Template<'a>>,
    /// For a user that has no permissions.
    pub(crate) defaults: &'a Permissions,
    /// What a limit that is not there stands for.
    pub(crate) absent_limit: Option<usize>,
}

impl Holder<'_> {
    pub(crate) fn grant(
        &self,
        account: &str,
        login: &Login,
        now: Seconds,
    ) -> Result<Grant, Denial> {
        let (rights, validity) = (self.rights, self.claims.validity());
        if validity.has_ended(now) {
            return Err(Denial::Expired);
        }
        if !validity.holds(now) {
            return refuse("the user JWT is not valid yet");
        }
        enforceable(rights)?;
        check_connection_type(rights, login.connection_type)?;
        check_source(rights, login)?;
        let closing = window::closing(&rights.times, &rights.times_location, now)?;

        let mut grant = Grant::new(account.to_owned());
        grant.user.clone_from(&self.claims.subject);
        grant.permissions = match permissions(&rights.permissions, self.template.as_ref()) {
            Ok(None) => permissions(self.defaults, None),
            own => own,
        }
        .map_err(Denial::Refused)?;
        grant.expires = validity.end.into_iter().chain(closing).min().and_then(jwt::system_time);
        grant.max_subscriptions = rights.subs.map_or(self.absent_limit, limit);
        grant.max_payload = rights.payload.map_or(self.absent_limit, limit);
        Ok(grant)
    }
}

/// Whether it claims nothing, as the user of a scoped key must.
pub(crate) fn is_blank(rights: &Rights) -> bool {
    let numbers = [rights.subs.unwrap_or(0), rights.payload.unwrap_or(0), rights.data, rights.max];
    numbers == [0; 4]
        && rights.permissions == Permissions::default()
        && rights.src.list().is_empty()
        && rights.times.is_empty()
        && rights.allowed_connection_types.is_empty()
        && !rights.bearer_token
        && !rights.proxy_required
}

fn enforceable(rights: &Rights) -> Result<(), Denial> {
    let unsupported = [
        ("data", rights.data > 0),
        ("max", rights.max > 0),
        ("proxy_required", rights.proxy_required),
    ];
    match unsupported.into_iter().find(|(_, claimed)| *claimed) {
        Some((name, _)) => refuse(format!("the user JWT sets {name}, which cannot be enforced")),
        None => Ok(()),
    }
}

fn check_connection_type(rights: &Rights, kind: ConnectionType) -> Result<(), Denial> {
    let types = &rights.allowed_connection_types;
    let names = [
        ("STANDARD", ConnectionType::Standard),
        ("WEBSOCKET", ConnectionType::WebSocket),
        ("LEAFNODE", ConnectionType::Leaf),
        ("LEAFNODE_WS", ConnectionType::LeafWebSocket),
    ];
    let listed = |name: &str| types.iter().any(|listed| listed.eq_ignore_ascii_case(name));
    if types.is_empty() || names.into_iter().any(|(name, named)| named == kind && listed(name)) {
        return Ok(());
    }
    refuse(format!("the user JWT does not allow connections of type {kind:?}"))
}

fn check_source(rights: &Rights, login: &Login) -> Result<(), Denial> {
    let sources = rights.src.list();
    let address = login.address.map(|address| address.ip().to_canonical());
    let allows = |source: &&str| {
        source.parse::<IpNet>().ok().zip(address).is_some_and(|(net, ip)| net.contains(&ip))
    };
    if sources.is_empty() || sources.iter().any(allows) {
        return Ok(());
    }
    refuse("the user JWT does not allow this source address")
}
