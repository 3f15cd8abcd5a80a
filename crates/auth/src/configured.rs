//! Authentication without an operator: a token or users, and perhaps a callout.

use std::slice;

use async_trait::async_trait;
use gnatwire_core::access::{Authenticator, Challenge, ConnectionType, Denial, Grant, Login};
use gnatwire_core::accounts;
use gnatwire_proto::Secret;

use crate::callout::{self, Caller, Question};
use crate::jwt::{self, Claims, claims};
use crate::rights::{Holder, refuse};
use crate::users::{self, Claim};
use crate::{Callout, Error, Options, Password, User, UserTable, Verifier};

pub(crate) struct Configured {
    options: Options,
    users: UserTable,
    websocket_user: Option<UserTable>,
    verifier: Verifier,
    caller: Caller,
}

/// The one way in which a login is to be judged.
enum Method<'a> {
    Open,
    DefaultUser(&'a User),
    Token(&'a Password),
    Listed(&'a UserTable, Claim<'a>),
}

impl Method<'_> {
    fn user(&self) -> Option<&User> {
        match self {
            Self::Open | Self::Token(_) => None,
            Self::DefaultUser(user) => Some(user),
            Self::Listed(_, claim) => claim.user(),
        }
    }
}

impl Configured {
    pub(crate) fn new(options: Options, verifier: Verifier, caller: Caller) -> Result<Self, Error> {
        let table = |users| UserTable::new(users, verifier.clone());
        let users = table(&options.users)?;
        let websocket_user = options.websocket.user.as_ref().map(slice::from_ref).map(table);
        let websocket_user = websocket_user.transpose()?;
        Ok(Self { options, users, websocket_user, verifier, caller })
    }

    fn is_separate(&self, kind: ConnectionType) -> bool {
        kind == ConnectionType::WebSocket && self.options.websocket.is_separate()
    }

    fn default_user(&self, kind: ConnectionType) -> Option<&User> {
        let name = match kind {
            _ if self.is_separate(kind) => &self.options.websocket.no_auth_user,
            _ if is_client(kind) => &self.options.no_auth_user,
            _ => &None,
        };
        self.users.get(name.as_ref()?)
    }

    fn method(&self, login: &Login) -> Method<'_> {
        let kind = login.connection_type;
        if self.is_separate(kind) {
            if let Some(token) = &self.options.websocket.token {
                return Method::Token(token);
            }
            if let Some(table) = &self.websocket_user {
                return Method::Listed(table, table.claim(login));
            }
        } else if !self.options.has_credentials() {
            return Method::Open;
        }
        let claim = self.users.claim(login);
        let offered = &login.credentials;
        let secrets = [&offered.password, &offered.token].map(Secret::expose);
        if matches!(claim, Claim::Password(_)) && offered.user.is_empty() && secrets == [""; 2] {
            if let Some(user) = self.default_user(kind) {
                return Method::DefaultUser(user);
            }
            if self.options.anonymous && is_client(kind) {
                return Method::Open;
            }
        }
        match &self.options.token {
            Some(token) => Method::Token(token),
            None => Method::Listed(&self.users, claim),
        }
    }

    async fn judge(&self, method: Method<'_>, login: &Login) -> Result<Grant, Denial> {
        match method {
            Method::Open => Ok(Grant::default()),
            Method::DefaultUser(user) => users::admit(user, login),
            Method::Listed(table, claim) => table.prove(claim, login).await,
            Method::Token(token) => {
                let from = login.address.map(|address| address.ip());
                if self.verifier.verify(token, &login.credentials.token, from).await {
                    return Ok(Grant::default());
                }
                refuse("wrong token")
            }
        }
    }

    /// `earlier` is what the service has said of this connection before.
    async fn decide(&self, login: &Login, earlier: &Secret) -> Result<Grant, Denial> {
        let method = self.method(login);
        let Some(callout) = &self.options.callout else { return self.judge(method, login).await };
        let user = method.user();
        let serves = user.is_some_and(|user| callout.auth_users.iter().any(|n| n == user.name()));
        let exempt = is_client(login.connection_type)
            && user.is_some_and(|user| !is_delegated(&user.account, callout));
        let mut grant = if serves || exempt {
            self.judge(method, login).await?
        } else {
            self.delegate(callout, login, earlier).await?
        };
        if grant.account == callout.account {
            callout::fence(&mut grant, serves);
        }
        Ok(grant)
    }

    async fn delegate(
        &self,
        callout: &Callout,
        login: &Login,
        earlier: &Secret,
    ) -> Result<Grant, Denial> {
        let standing = Claims::<claims::User>::reread(earlier.expose());
        let (jwt, user) = match standing {
            Ok(user) if user.issuer == callout.issuer => (earlier.clone(), user),
            _ => {
                let question = Question {
                    login,
                    account: &callout.account,
                    issuer: &callout.issuer,
                    xkey: callout.xkey.as_deref(),
                    sentinel: None,
                    timeout: self.options.timeout_for(login.connection_type),
                };
                self.caller.ask(question, |signer| signer == callout.issuer).await?
            }
        };
        if user.issuer != callout.issuer || !user.body.issuer_account.is_empty() {
            return refuse(
                "the callout's user JWT must be from its issuer, with no issuer_account",
            );
        }
        if user.audience.is_empty() {
            return refuse("the callout's user JWT names no account as its audience");
        }
        let holder = Holder {
            claims: &user,
            rights: &user.body.rights,
            template: None,
            defaults: &claims::Permissions::default(),
            absent_limit: None,
        };
        let grant = holder.grant(&user.audience, login, jwt::now())?;
        Ok(callout::endorse(grant, jwt, &user))
    }
}

fn is_client(kind: ConnectionType) -> bool {
    matches!(kind, ConnectionType::Standard | ConnectionType::WebSocket)
}

fn is_delegated(account: &str, callout: &Callout) -> bool {
    let listed = &callout.allowed_accounts;
    listed.is_empty() || account == accounts::DEFAULT || listed.iter().any(|name| name == account)
}

#[async_trait]
impl Authenticator for Configured {
    fn challenge(&self, kind: ConnectionType) -> Challenge {
        let mut challenge = Challenge::default();
        challenge.required = (self.options.has_credentials() || self.is_separate(kind))
            && self.default_user(kind).is_none();
        challenge.nonce = self.users.has_nkeys()
            || self.websocket_user.as_ref().is_some_and(UserTable::has_nkeys);
        challenge.timeout = self.options.timeout_for(kind);
        if self.options.callout.is_some() {
            challenge.xkey = self.caller.xkey();
        }
        challenge
    }

    async fn authenticate(&self, login: &Login) -> Result<Grant, Denial> {
        self.decide(login, &Secret::default()).await
    }

    async fn review(&self, login: &Login, grant: &Grant) -> Result<Grant, Denial> {
        self.decide(login, &grant.memo).await
    }
}
