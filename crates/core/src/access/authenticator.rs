use std::time::{Duration, SystemTime};

use super::{ConnectionType, Login, Permissions, Secret};

/// Decides who is let in, to which account, and with what permissions.
///
/// It runs in the connection's task, so slow work belongs on another thread. Its future is dropped
/// when the [timeout](Challenge::timeout) passes.
///
/// ```
/// use gnatwire_core::access::{Authenticator, Denial, Grant, Login, async_trait};
///
/// struct LocalOnly;
///
/// #[async_trait]
/// impl Authenticator for LocalOnly {
///     async fn authenticate(&self, login: &Login) -> Result<Grant, Denial> {
///         match login.address {
///             Some(address) if address.ip().is_loopback() => Ok(Grant::default()),
///             _ => Err(Denial::Refused("not from this host".to_owned())),
///         }
///     }
/// }
/// ```
#[async_trait::async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// What a new connection of this type is told, and how long it has.
    fn challenge(&self, _kind: ConnectionType) -> Challenge {
        Challenge::default()
    }

    /// Judges a new connection.
    async fn authenticate(&self, login: &Login) -> Result<Grant, Denial>;

    /// Judges an open connection again, after a reload or a [`recheck`](crate::Broker::recheck).
    /// Nothing is read from it meanwhile. It is closed if it is denied or its account would change,
    /// or after a minute without a verdict.
    async fn review(&self, login: &Login, _grant: &Grant) -> Result<Grant, Denial> {
        self.authenticate(login).await
    }
}

/// What is asked of a new connection.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Challenge {
    /// Whether it is told to bring credentials. It is judged either way. On.
    pub required: bool,
    /// Whether it is given a nonce to sign. Off.
    pub nonce: bool,
    /// How long it has to be let in, the authenticator's own time included. 2 seconds.
    pub timeout: Duration,
    /// The server's public key for encrypted callouts, if it has one.
    pub xkey: String,
}

impl Default for Challenge {
    fn default() -> Self {
        Self { required: true, nonce: false, timeout: Duration::from_secs(2), xkey: String::new() }
    }
}

/// The terms on which a peer is let in. The default is the default account, with no restriction.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// The account. If the broker has no such one, the peer is refused.
    pub account: String,
    /// Who it is. Logs and monitoring show this, so it must be no secret.
    pub user: String,
    /// What it may do, if not everything.
    pub permissions: Option<Permissions>,
    /// When its connection is closed.
    pub expires: Option<SystemTime>,
    /// The most subscriptions, if fewer than its account and the server allow.
    pub max_subscriptions: Option<usize>,
    /// The most bytes in a message, if fewer than its account and the server allow.
    pub max_payload: Option<usize>,
    /// Whatever the authenticator wants back for its [review](Authenticator::review). It is never shown.
    pub memo: Secret,
}

impl Grant {
    /// Lets a peer into `account`, with no restriction.
    pub fn new(account: impl Into<String>) -> Self {
        let (user, permissions, expires, max_subscriptions, max_payload, memo) = Default::default();
        Self {
            account: account.into(),
            user,
            permissions,
            expires,
            max_subscriptions,
            max_payload,
            memo,
        }
    }

    /// Says who it is.
    #[must_use]
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: user.into(), ..self }
    }

    /// Restricts what it may do.
    #[must_use]
    pub fn permissions(self, permissions: Permissions) -> Self {
        Self { permissions: Some(permissions), ..self }
    }
}

impl Default for Grant {
    fn default() -> Self {
        Self::new(crate::accounts::DEFAULT)
    }
}

/// Why a peer is not let in, or not any longer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Denial {
    /// It is told only `Authorization Violation`. The text is for the log, and must hold no secret.
    #[error("{0}")]
    Refused(String),
    /// Its credentials have expired.
    #[error("the user's credentials have expired")]
    Expired,
    /// Its credentials have been revoked.
    #[error("the user's credentials have been revoked")]
    Revoked,
    /// Its account has expired.
    #[error("the account has expired")]
    AccountExpired,
}
