//! Settings that contradict each other, or the broker's.

use std::slice;
use std::time::Duration;

use gnatwire_core::access::{Challenge, ConnectionType};
use gnatwire_core::accounts;
use nkeys::KeyPairType;

use crate::operator::{Settings, Trust};
use crate::{Callout, Error, Options, Password, User, UserTable, Verifier, WebSocketAuth, key};

/// Near enough to add to any clock reading.
pub(crate) const LONGEST_TIME: Duration = Duration::from_secs(365 * 24 * 3600);

impl Options {
    /// Whether anything is asked of any client.
    #[doc(hidden)]
    pub fn is_enabled(&self) -> bool {
        self.has_credentials() || self.websocket.is_separate() || self.operator.is_some()
    }

    /// The system account that the operator's JWT names. The broker's options must name it too.
    #[doc(hidden)]
    pub fn system_account(&self) -> Option<String> {
        Trust::new(self.operator.as_ref()?).ok()?.system_account
    }

    /// Checks all that starting does, but for the resolver's directory.
    pub fn validate(&self, broker: &gnatwire_core::Options) -> Result<(), Error> {
        self.check(broker)?;
        match &self.operator {
            Some(operator) => Settings::new(operator, &Trust::new(operator)?, broker).map(drop),
            None => Ok(()),
        }
    }

    pub(crate) fn has_credentials(&self) -> bool {
        self.token.is_some() || !self.users.is_empty() || self.callout.is_some()
    }

    pub(crate) fn timeout_for(&self, kind: ConnectionType) -> Duration {
        let own = self.websocket.timeout.filter(|_| kind == ConnectionType::WebSocket);
        own.or(self.timeout).unwrap_or(Challenge::default().timeout)
    }

    /// Everything but the settings of operator mode itself.
    pub(crate) fn check(&self, broker: &gnatwire_core::Options) -> Result<(), Error> {
        for (option, timeout) in [("timeout", self.timeout), ("websocket", self.websocket.timeout)]
        {
            if timeout.is_some_and(|timeout| timeout.is_zero() || timeout > LONGEST_TIME) {
                return Err(Error::new(
                    option,
                    "the timeout must be above zero, and at most a year",
                ));
            }
        }
        if self.operator.is_some() {
            return self.check_operator_alone();
        }
        check_token("token", self.token.as_ref())?;
        if self.token.is_some() && !self.users.is_empty() {
            return Err(Error::new("token", "not together with users"));
        }
        let table = check_users(&self.users, broker)?;
        let websocket = &self.websocket;
        for (option, name) in
            [("no_auth_user", &self.no_auth_user), ("websocket", &websocket.no_auth_user)]
        {
            if name.as_ref().is_some_and(|name| table.get(name).is_none()) {
                return Err(Error::new(option, "no_auth_user is not one of the users"));
            }
        }
        check_token("websocket", websocket.token.as_ref())?;
        if let Some(user) = &websocket.user {
            check_users(slice::from_ref(user), broker).map_err(|error| error.of("websocket"))?;
        }
        if websocket.token.is_some() && websocket.user.is_some() {
            return Err(Error::new("websocket", "its token cannot go together with its user"));
        }
        self.callout.as_ref().map_or(Ok(()), |callout| check_callout(callout, &table, broker))
    }

    fn check_operator_alone(&self) -> Result<(), Error> {
        let others = [
            ("token", self.token.is_some()),
            ("users", !self.users.is_empty()),
            ("no_auth_user", self.no_auth_user.is_some() || self.anonymous),
            ("auth_callout", self.callout.is_some()),
            ("websocket", self.websocket.is_separate()),
        ];
        match others.into_iter().find(|(_, set)| *set) {
            Some((option, _)) => Err(Error::new(option, "in operator mode, only JWTs admit users")),
            None => Ok(()),
        }
    }
}

impl WebSocketAuth {
    pub(crate) fn is_separate(&self) -> bool {
        self.token.is_some() || self.user.is_some() || self.no_auth_user.is_some()
    }
}

fn has_account(broker: &gnatwire_core::Options, name: &str) -> bool {
    name == accounts::DEFAULT
        || broker.accounts.contains_key(name)
        || broker.system_account.as_deref() == Some(name)
}

fn check_token(option: &'static str, token: Option<&Password>) -> Result<(), Error> {
    match token {
        Some(token) if token.is_empty() => Err(Error::new(option, "the token is empty")),
        Some(token) if token.is_damaged() => {
            Err(Error::new(option, "the token is not a whole bcrypt hash"))
        }
        _ => Ok(()),
    }
}

fn check_users(users: &[User], broker: &gnatwire_core::Options) -> Result<UserTable, Error> {
    let table = UserTable::new(users, Verifier::default())?;
    match users.iter().find(|user| !has_account(broker, &user.account)) {
        Some(user) => {
            let (name, account) = (user.name(), &user.account);
            Err(Error::new("users", format!("{name:?} is in {account:?}, which is no account")))
        }
        None => Ok(table),
    }
}

fn check_callout(
    callout: &Callout,
    users: &UserTable,
    broker: &gnatwire_core::Options,
) -> Result<(), Error> {
    let refuse = |problem: &str| Err(Error::new("auth_callout", problem));
    if !key::is_public(&callout.issuer, KeyPairType::Account) {
        return refuse("the issuer is not a public account nkey (A…)");
    }
    if callout.xkey.as_ref().is_some_and(|xkey| !key::is_public(xkey, KeyPairType::Curve)) {
        return refuse("the xkey is not a public curve key (X…)");
    }
    if callout.auth_users.iter().all(|name| users.get(name).is_none()) {
        return refuse("auth_users names none of the users, so the service could not connect");
    }
    let mut named = callout.allowed_accounts.iter().chain([&callout.account]);
    match named.find(|name| !has_account(broker, name)) {
        Some(name) => refuse(&format!("{name:?} is no account")),
        None => Ok(()),
    }
}
