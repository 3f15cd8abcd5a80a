//! A list of `users`, in `authorization` or in an account.

use gnatwire_auth::{Identity, Password, User};
use gnatwire_core::access::{ConnectionType, Permissions};

use super::field::{Field, Placed};
use super::nkey::Role;
use super::permissions;
use super::table::{Key, set};
use super::top_level::{PROXIES, is_empty};
use crate::diagnostic::{Problem, Report};

/// The users of one block, and the permissions of those that have none of their own.
#[derive(Default)]
pub(super) struct Users {
    pub(super) list: Vec<Placed<User>>,
    pub(super) defaults: Option<Placed<Permissions>>,
}

#[derive(Default)]
struct Draft {
    name: Option<String>,
    password: Option<String>,
    nkey: Option<String>,
    permissions: Option<Permissions>,
    connection_types: Option<Vec<ConnectionType>>,
}

#[rustfmt::skip]
const KEYS: &[Key<Draft>] = &[
    Key::served(&["user", "username"], |u, f| set(&mut u.name, Some(f.name()?))),
    Key::served(&["password", "pass"], |u, f| set(&mut u.password, password(f)?)),
    Key::served(&["nkey"], |u, f| set(&mut u.nkey, Some(f.public_key(Role::User)?))),
    Key::served(&["permissions", "permission", "authorization"],
        |u, f| set(&mut u.permissions, Some(permissions::read(f)?))),
    Key::served(&["allowed_connection_types", "connection_types", "clients"],
        |u, f| set(&mut u.connection_types, connection_types(f))),
    Key::refused(&["proxy_required"], PROXIES, is_empty),
];

impl Users {
    pub(super) fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        set(&mut self.list, field.each(user).into_iter().flatten().collect())
    }

    pub(super) fn read_defaults(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        set(&mut self.defaults, Some(field.placed(permissions::read)?))
    }

    pub(super) fn finish(mut self, account: &str, report: &mut Report) -> Vec<Placed<User>> {
        if let Some(defaults) = self.defaults.as_ref().filter(|_| self.list.is_empty()) {
            let message = "these permissions have no effect: they are for the users of this block, \
                           and it has none";
            report.warn(Problem::new(defaults.span, message));
        }
        for Placed { value: user, .. } in &mut self.list {
            account.clone_into(&mut user.account);
            if user.permissions.is_none() {
                user.permissions = self.defaults.as_ref().map(|defaults| defaults.value.clone());
            }
        }
        self.list
    }
}

/// `None` is one whose mistake has been reported.
fn user(field: &mut Field<'_>) -> Result<Option<Placed<User>>, Problem> {
    let (draft, places) = field.fresh(KEYS)?;
    let span = match (places.get("user"), places.get("nkey")) {
        (None, None) => return Err(field.problem("this needs a user or an nkey")),
        (Some(&span), None) => span,
        (None, Some(&span)) if !places.contains_key("password") => span,
        (_, Some(&span)) => {
            return Err(Problem::new(span, "a user with an nkey takes no name or password"));
        }
    };
    let mut user = match (draft.name, draft.nkey) {
        (Some(name), _) => User::password(name, draft.password.unwrap_or_default()),
        (_, Some(nkey)) => User::nkey(nkey),
        _ => return Ok(None),
    };
    user.permissions = draft.permissions;
    user.connection_types = draft.connection_types;
    Ok(Some(Placed { value: user, span }))
}

/// Where a listener maps certificates to users, a user without a password is meant to be known by
/// its certificate. Its name alone must not log it in on another listener.
pub(super) fn require_certificate(user: &mut User) {
    if let Identity::Password { name, password } = &user.identity
        && *password == Password::default()
    {
        user.identity = Identity::Certificate(name.clone());
    }
}

/// A password or a token. An empty one is usually a variable that was meant to be filled.
pub(super) fn password(field: &mut Field<'_>) -> Result<Option<String>, Problem> {
    let secret = field.secret()?;
    if secret.is_none() {
        field.warn(format!("{} is empty, so none is asked for", field.name));
    }
    Ok(secret)
}

/// An empty list allows every type. No connection is of the MQTT or the in-process type.
fn connection_types(field: &mut Field<'_>) -> Option<Vec<ConnectionType>> {
    let what = "STANDARD, WEBSOCKET, LEAFNODE, LEAFNODE_WS, MQTT, MQTT_WS or IN_PROCESS";
    let types = field.each(|field| {
        field.read(what, |text| match &*text.to_uppercase() {
            "STANDARD" => Some(Some(ConnectionType::Standard)),
            "WEBSOCKET" => Some(Some(ConnectionType::WebSocket)),
            "LEAFNODE" => Some(Some(ConnectionType::Leaf)),
            "LEAFNODE_WS" => Some(Some(ConnectionType::LeafWebSocket)),
            "MQTT" | "MQTT_WS" | "IN_PROCESS" => Some(None),
            _ => None,
        })
    });
    (!types.is_empty()).then(|| types.into_iter().flatten().collect())
}
