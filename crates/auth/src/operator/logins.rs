//! Judges user JWTs against their accounts.

use std::sync::Arc;

use async_trait::async_trait;
use gnatwire_core::access::{Authenticator, Challenge, ConnectionType, Denial, Grant, Login};
use gnatwire_proto::Secret;
use tokio_util::sync::DropGuard;

use super::account::Account;
use super::{Service, Settings};
use crate::callout::{self, Caller, Question};
use crate::jwt::claims::{Authorization, User};
use crate::jwt::{self, Claims};
use crate::rights::refuse;
use crate::{Options, key};

/// The memos of a grant whose own JWT has been verified, and its signature of the nonce too. A
/// review, which every change of an account causes, then needs no cryptography. Any other memo is
/// a JWT that a callout service issued.
const BEARER: &str = "bearer";
const SIGNED: &str = "signed";

pub(crate) struct Logins {
    pub(crate) options: Options,
    pub(crate) settings: Settings,
    pub(crate) service: Arc<Service>,
    pub(crate) caller: Caller,
    /// Keeps the service's tasks running.
    pub(crate) _running: Arc<DropGuard>,
}

fn account_of(user: &Claims<User>) -> &str {
    Some(&user.body.issuer_account).filter(|key| !key.is_empty()).unwrap_or(&user.issuer)
}

impl Logins {
    /// The JWT that a login presents, or the one that stands in for it.
    fn presented<'a>(&'a self, login: &'a Login) -> Result<&'a Secret, Denial> {
        use ConnectionType::{Standard, WebSocket};
        match (&login.credentials.jwt, &self.settings.sentinel, login.connection_type) {
            (jwt, ..) if !jwt.expose().is_empty() => Ok(jwt),
            (_, Some(sentinel), Standard | WebSocket) => Ok(sentinel),
            _ => refuse("no user JWT"),
        }
    }

    async fn account(
        &self,
        user: &Claims<User>,
        new: Option<&Login>,
    ) -> Result<Arc<Account>, Denial> {
        let (key, pinned) = (account_of(user), &self.settings.pinned);
        if !pinned.is_empty() && !pinned.contains(key) {
            return refuse("the user's account is not one of resolver_pinned_accounts");
        }
        let directory = &self.service.directory;
        let Some(login) = new else { return directory.get(key).ok_or(Denial::AccountExpired) };
        if directory.get(key).is_none() {
            let timeout = self.options.timeout_for(login.connection_type);
            self.service.look_up(key, callout::patience(timeout)).await;
        }
        directory.quotas.settled(key).await;
        directory.get(key).map_or_else(|| refuse("the user's account is unknown"), Ok)
    }

    /// `memo` is that of the connection's grant, if this is a review.
    async fn decide(&self, login: &Login, memo: Option<&Secret>) -> Result<Grant, Denial> {
        let jwt = self.presented(login)?;
        let known = memo.map_or("", Secret::expose);
        let new = memo.is_none().then_some(login);
        let read = if known.is_empty() { Claims::<User>::verify } else { Claims::reread };
        let user =
            read(jwt.expose()).or_else(|problem| refuse(format!("the user JWT: {problem}")))?;
        let account = self.account(&user, new).await?;
        let voucher = account.vouch(&user, jwt::now())?;
        let proof = match voucher.is_bearer(&user)? {
            _ if known == SIGNED => SIGNED,
            true => BEARER,
            false if key::signed_nonce(login, &user.subject) => SIGNED,
            false => return refuse("the nonce is not signed with the user's key"),
        };

        let service =
            account.callout().filter(|callout| !callout.auth_users.contains(&user.subject));
        let earlier = memo.filter(|_| !["", BEARER, SIGNED].contains(&known));
        let mut grant = match (service, earlier) {
            (Some(service), Some(issued)) => {
                let user = Claims::reread(issued.expose()).map_err(Denial::Refused)?;
                self.place(&account, service, (issued.clone(), user), login, None).await?
            }
            (Some(service), None) => {
                voucher.grant(&user, Some(0), login, jwt::now())?;
                let question = Question {
                    login,
                    account: account.key(),
                    issuer: account.key(),
                    xkey: Some(service.xkey.as_str()).filter(|xkey| !xkey.is_empty()),
                    sentinel: Some((jwt, &user)),
                    timeout: self.options.timeout_for(login.connection_type),
                };
                let issued = self.caller.ask(question, |key| account.signer(key).is_some()).await?;
                self.place(&account, service, issued, login, new).await?
            }
            (None, _) => {
                let mut grant = voucher.grant(&user, Some(0), login, jwt::now())?;
                grant.memo = Secret::new(proof);
                grant
            }
        };
        // A user that one account's service places in another must not reach that one's exchange.
        if self.service.directory.get(&grant.account).is_some_and(|to| to.callout().is_some()) {
            callout::fence(&mut grant, service.is_none());
        }
        Ok(grant)
    }

    /// Admits the user that the callout service of `origin` has issued.
    async fn place(
        &self,
        origin: &Account,
        service: &Authorization,
        (jwt, user): (Secret, Claims<User>),
        login: &Login,
        new: Option<&Login>,
    ) -> Result<Grant, Denial> {
        let key = account_of(&user);
        if key != origin.key() && !service.allowed_accounts.iter().any(|a| a == key || a == "*") {
            return refuse("the callout may not place users in that account");
        }
        let (account, now) = (self.account(&user, new).await?, jwt::now());
        let grant = account.vouch(&user, now)?.grant(&user, None, login, now)?;
        Ok(callout::endorse(grant, jwt, &user))
    }
}

#[async_trait]
impl Authenticator for Logins {
    fn challenge(&self, kind: ConnectionType) -> Challenge {
        let mut challenge = Challenge::default();
        challenge.nonce = true;
        challenge.timeout = self.options.timeout_for(kind);
        challenge.xkey = self.caller.xkey();
        challenge
    }

    async fn authenticate(&self, login: &Login) -> Result<Grant, Denial> {
        self.decide(login, None).await
    }

    async fn review(&self, login: &Login, grant: &Grant) -> Result<Grant, Denial> {
        self.decide(login, Some(&grant.memo)).await
    }
}
