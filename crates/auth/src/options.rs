//! Who may connect, as plain data.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use gnatwire_core::access::{ConnectionType, Permissions};
use gnatwire_core::accounts;
use gnatwire_proto::Secret;

use crate::Password;

/// How clients authenticate. By default they need not.
///
/// ```
/// use gnatwire_auth::{Options, User};
///
/// let options = Options::default()
///     .user(User::password("alice", "s3cret").in_account("SHOP"))
///     .user(User::password("guest", "guest"))
///     .no_auth_user("guest");
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// One token that admits its bearer to the default account. Not together with `users`.
    pub token: Option<Password>,
    /// The users of all accounts.
    pub users: Vec<User>,
    /// The name or nkey of the user that a client without credentials is taken for. Never a link.
    pub no_auth_user: Option<String>,
    /// Admits clients without credentials to the default account, with no restrictions, while the
    /// `users` of other accounts still log in. It gives way to `no_auth_user`.
    pub anonymous: bool,
    /// How long a client has to authenticate. By default 2 seconds.
    pub timeout: Option<Duration>,
    /// What differs on the WebSocket listener.
    pub websocket: WebSocketAuth,
    /// Leaves the decision to a service. In operator mode an account's JWT does that.
    pub callout: Option<Callout>,
    /// Operator mode: accounts and users come from signed JWTs. Not together with the above.
    pub operator: Option<Operator>,
}

impl Options {
    /// Admits whoever presents `token`.
    #[must_use]
    pub fn token(mut self, token: impl Into<Password>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Adds a user.
    #[must_use]
    pub fn user(mut self, user: User) -> Self {
        self.users.push(user);
        self
    }

    /// Takes clients without credentials for the user of this name or nkey.
    #[must_use]
    pub fn no_auth_user(mut self, user: impl Into<String>) -> Self {
        self.no_auth_user = Some(user.into());
        self
    }

    /// Sets how long a client has to authenticate.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Leaves the decision to a service.
    #[must_use]
    pub fn callout(mut self, callout: Callout) -> Self {
        self.callout = Some(callout);
        self
    }

    /// Turns operator mode on.
    #[must_use]
    pub fn operator(mut self, operator: Operator) -> Self {
        self.operator = Some(operator);
        self
    }
}

/// One user: how it proves who it is, and what it gets.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct User {
    /// How it proves who it is.
    pub identity: Identity,
    /// Its account. By default `$G`.
    pub account: String,
    /// What it may publish and subscribe to. `None` is everything.
    pub permissions: Option<Permissions>,
    /// How it may connect. `None` is in every way, and an empty list in none.
    pub connection_types: Option<Vec<ConnectionType>>,
}

/// How a [`User`] proves who it is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Identity {
    /// A name and password. A listener that maps certificates looks for the name in the client's
    /// certificate instead.
    Password {
        /// The user's name.
        name: String,
        /// Its password. If that is empty, the name alone will do.
        password: Password,
    },
    /// An email address, DNS name, URI or distinguished name in the client's certificate, on a
    /// listener that maps certificates. There is no other way to log in as this user.
    Certificate(String),
    /// A public user nkey (`U…`), whose seed signs the server's nonce.
    Nkey(String),
}

impl User {
    /// A user of the default account, with no restrictions.
    pub fn new(identity: Identity) -> Self {
        let account = accounts::DEFAULT.to_owned();
        Self { identity, account, permissions: None, connection_types: None }
    }

    /// A user with a password, plain or as a bcrypt hash.
    pub fn password(name: impl Into<String>, password: impl Into<Password>) -> Self {
        Self::new(Identity::Password { name: name.into(), password: password.into() })
    }

    /// A user that a client certificate names. See [`Identity::Certificate`].
    pub fn certificate(name: impl Into<String>) -> Self {
        Self::new(Identity::Certificate(name.into()))
    }

    /// A user that holds the seed of this public nkey.
    pub fn nkey(public_key: impl Into<String>) -> Self {
        Self::new(Identity::Nkey(public_key.into()))
    }

    /// Puts it in an account.
    #[must_use]
    pub fn in_account(mut self, account: impl Into<String>) -> Self {
        self.account = account.into();
        self
    }

    /// Limits what it may publish and subscribe to.
    #[must_use]
    pub fn permissions(mut self, permissions: Permissions) -> Self {
        self.permissions = Some(permissions);
        self
    }

    /// Limits how it may connect.
    #[must_use]
    pub fn connection_types(mut self, types: impl IntoIterator<Item = ConnectionType>) -> Self {
        self.connection_types = Some(types.into_iter().collect());
        self
    }

    /// Its name, or its public nkey.
    pub fn name(&self) -> &str {
        match &self.identity {
            Identity::Password { name, .. }
            | Identity::Certificate(name)
            | Identity::Nkey(name) => name,
        }
    }
}

/// The WebSocket listener's own authorization. If `token`, `user` or `no_auth_user` is set, the
/// general token and `no_auth_user` do not apply on that listener.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WebSocketAuth {
    /// The only token of this listener.
    pub token: Option<Password>,
    /// The only user of this listener.
    pub user: Option<User>,
    /// Which of [`Options::users`] a client without credentials is taken for.
    pub no_auth_user: Option<String>,
    /// In place of [`Options::timeout`].
    pub timeout: Option<Duration>,
}

/// Auth callout: a service on `$SYS.REQ.USER.AUTH` decides who connects, and as what.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Callout {
    /// The public account nkey (`A…`) that signs the service's answers.
    pub issuer: String,
    /// The account in which the service listens. By default `$G`.
    pub account: String,
    /// The names or nkeys of the service's own users, who log in without it.
    pub auth_users: Vec<String>,
    /// The service's public curve key (`X…`). With it, requests are encrypted.
    pub xkey: Option<String>,
    /// If not empty, configured users of accounts other than these and `$G` log in without the
    /// service.
    pub allowed_accounts: Vec<String>,
}

impl Callout {
    /// A service in the default account that logs in as `auth_user` and signs with `issuer`.
    pub fn new(issuer: impl Into<String>, auth_user: impl Into<String>) -> Self {
        Self {
            issuer: issuer.into(),
            account: accounts::DEFAULT.to_owned(),
            auth_users: vec![auth_user.into()],
            xkey: None,
            allowed_accounts: Vec::new(),
        }
    }

    /// Sets the account in which the service listens.
    #[must_use]
    pub fn in_account(mut self, account: impl Into<String>) -> Self {
        self.account = account.into();
        self
    }

    /// Encrypts requests for the holder of this public curve key.
    #[must_use]
    pub fn xkey(mut self, xkey: impl Into<String>) -> Self {
        self.xkey = Some(xkey.into());
        self
    }
}

/// Operator mode: whose signature makes an account, and where account JWTs are kept.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operator {
    /// The text of each trusted operator's JWT, bare or between `-----BEGIN` and `-----END` lines.
    pub jwts: Vec<String>,
    /// Public operator nkeys (`O…`) to trust, in place of `jwts`.
    pub trusted_keys: Vec<String>,
    /// Where account JWTs are kept.
    pub resolver: Resolver,
    /// Account JWTs to start with, by the account's public key.
    pub preload: BTreeMap<String, String>,
    /// If not empty, only users of these accounts and of the system account may connect.
    pub pinned_accounts: Vec<String>,
    /// The user JWT that stands in for a client that presents none. It must be a bearer token, or
    /// signed by a scoped key that makes it one.
    pub default_sentinel: Option<Secret>,
}

impl Operator {
    /// Trusts the operator of this JWT.
    pub fn new(jwt: impl Into<String>) -> Self {
        Self { jwts: vec![jwt.into()], ..Self::default() }
    }

    /// Preloads an account.
    #[must_use]
    pub fn account(mut self, public_key: impl Into<String>, jwt: impl Into<String>) -> Self {
        self.preload.insert(public_key.into(), jwt.into());
        self
    }

    /// Keeps account JWTs in a directory, and takes updates from the system account.
    #[must_use]
    pub fn full_resolver(mut self, resolver: FullResolver) -> Self {
        self.resolver = Resolver::Full(resolver);
        self
    }
}

/// Where account JWTs are kept.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resolver {
    /// In memory: those of [`Operator::preload`].
    #[default]
    Memory,
    /// In a directory that `nsc push` updates, and that the servers of a cluster keep alike.
    Full(FullResolver),
}

/// The settings of [`Resolver::Full`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FullResolver {
    /// Holds one `<account>.jwt` for each account. It is made if missing.
    pub dir: PathBuf,
    /// Whether the operator may delete accounts. By default not.
    pub allow_delete: bool,
    /// Whether a deleted account's file is removed, and not renamed to `<account>.jwt.deleted`.
    pub hard_delete: bool,
    /// How often other servers are asked for what they have. By default 1 minute.
    pub interval: Duration,
    /// How long other servers have to supply an unknown account. By default 1.9 seconds.
    pub timeout: Duration,
    /// The most accounts that it stores. By default there is no limit.
    pub limit: Option<usize>,
}

impl FullResolver {
    /// Keeps the JWTs in `dir`.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            allow_delete: false,
            hard_delete: false,
            interval: Duration::from_secs(60),
            timeout: Duration::from_millis(1900),
            limit: None,
        }
    }
}
