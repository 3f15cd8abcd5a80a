//! The settings of leaf links, as plain data.

use std::path::PathBuf;
use std::time::Duration;

use gnatwire_auth::User;
use gnatwire_core::accounts;
use gnatwire_proto::Secret;
use gnatwire_subject::Filter;
use gnatwire_transport::{Address, TlsOptions, Url, WebSocketRequest};

use crate::options::{check_name, check_time};
use crate::{Compression, OptionsError, Tuning};

/// The settings of a server's leaf links: the `leafnodes` block of a config file. A server can
/// accept leaves, be a leaf of others, or both. By default it does neither.
///
/// ```
/// use gnatwire_auth::User;
/// use gnatwire_cluster::leaf::{LeafOptions, Remote};
///
/// let hub = LeafOptions::default()
///     .listen("0.0.0.0:7422".parse()?)
///     .user(User::password("factory", "s3cret").in_account("PLANT"));
///
/// let factory = LeafOptions::default().remote(
///     Remote::new("tls://hub.example.com".parse()?)
///         .password("factory", "s3cret")
///         .deny_export("sensors.>".parse()?),
/// );
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeafOptions {
    /// Where leaves are accepted. With it, they are also accepted on the WebSocket listener.
    pub listen: Option<Address>,
    /// Where leaves are told to reach this server, if not at `listen`. Port 0 stands for the port
    /// that is listened on.
    pub advertise: Option<Address>,
    /// Keeps the addresses of this cluster's servers from its leaves.
    pub no_advertise: bool,
    /// Who may connect as a leaf, and to which account: `authorization` in a config file. If there
    /// are none, leaves log in as clients do, except that `no_auth_user` does not apply.
    pub users: Vec<User>,
    /// The account of accepted leaves on a server that asks nobody for credentials. `$G`.
    pub account: String,
    /// TLS for accepted leaves. Each remote has its own.
    pub tls: Option<TlsOptions>,
    /// For accepted leaves. [`Compression::Auto`].
    pub compression: Compression,
    /// Refuses leaves that report an older version than this, such as `2.10.0`.
    pub min_version: Option<String>,
    /// Keeps each leaf from hearing what the others subscribe to, which saves memory and traffic
    /// where many leaves talk only to the hub: `isolate_leafnode_interest`.
    pub isolate: bool,
    /// The hubs that this server is a leaf of.
    pub remotes: Vec<Remote>,
    /// The pause between dials of a remote. 1 second, and a little more at random.
    pub reconnect: Duration,
    /// Pings and deadlines.
    pub tuning: Tuning,
}

impl Default for LeafOptions {
    fn default() -> Self {
        Self {
            listen: None,
            advertise: None,
            no_advertise: false,
            users: Vec::new(),
            account: accounts::DEFAULT.to_owned(),
            tls: None,
            compression: Compression::Auto,
            min_version: None,
            isolate: false,
            remotes: Vec::new(),
            reconnect: Duration::from_secs(1),
            tuning: Tuning::default(),
        }
    }
}

impl LeafOptions {
    /// Accepts leaves at `address`.
    #[must_use]
    pub fn listen(mut self, address: Address) -> Self {
        self.listen = Some(address);
        self
    }

    /// Lets `user` connect as a leaf.
    #[must_use]
    pub fn user(mut self, user: User) -> Self {
        self.users.push(user);
        self
    }

    /// Requires TLS of accepted leaves.
    #[must_use]
    pub fn tls(mut self, tls: TlsOptions) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Makes this server a leaf of `remote`.
    #[must_use]
    pub fn remote(mut self, remote: Remote) -> Self {
        self.remotes.push(remote);
        self
    }

    /// Sets the pause between dials of a remote.
    #[must_use]
    pub fn reconnect(mut self, pause: Duration) -> Self {
        self.reconnect = pause;
        self
    }

    pub(crate) fn validate(&self) -> Result<(), OptionsError> {
        self.tuning.validate("leafnodes")?;
        check_time("leafnodes.reconnect", self.reconnect)?;
        check_name("leafnodes.authorization.account", &self.account)?;
        if let Some(text) = self.min_version.as_ref().filter(|text| version(text).is_none()) {
            let problem = format!("({text:?}) must be a version such as 2.10.0");
            return Err(OptionsError::new("leafnodes.min_version", problem));
        }
        for (n, remote) in self.remotes.iter().enumerate() {
            let block = format!("leafnodes.remotes[{n}]");
            remote.validate(&block)?;
            if self.remotes.iter().take(n).any(|earlier| earlier.is_same_link(remote)) {
                let problem = "has the same URLs, account and credentials as an earlier remote";
                return Err(OptionsError::new(block, problem));
            }
        }
        Ok(())
    }
}

/// Reads `[v]major.minor.patch[-suffix]`.
pub(super) fn version(text: &str) -> Option<[u32; 3]> {
    let text = text.strip_prefix('v').unwrap_or(text).split(['-', '+']).next()?;
    let numbers: Option<Vec<u32>> = text.split('.').map(|number| number.parse().ok()).collect();
    numbers?.try_into().ok()
}

/// One link that a leaf keeps to a hub. It joins one account here to one account there.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remote {
    /// The hub's servers, of which one is connected at a time. The schemes `tls` and `wss` ask for
    /// TLS, and `ws` and `wss` for WebSocket. A URL may hold a user and password, or a token.
    pub urls: Vec<Url>,
    /// The account on this server. `$G`. The credentials choose the account on the hub.
    pub account: String,
    /// What to log in with, beside what the URL holds and the certificate in `tls`.
    pub credentials: Option<Credentials>,
    /// With this, TLS is required. Without it, a hub that asks for TLS is checked against the
    /// system's authorities.
    pub tls: Option<TlsOptions>,
    /// Subjects that are not taken from the hub.
    pub deny_imports: Vec<Filter>,
    /// Subjects that are not given to the hub.
    pub deny_exports: Vec<Filter>,
    /// Makes this server the hub of the link, although it dials.
    pub hub: bool,
    /// Tries `urls` in their order, and not in a random one.
    pub no_randomize: bool,
    /// Dials only `urls`, and not the other servers that the hub names.
    pub ignore_discovered_servers: bool,
    /// Keeps the remote without dialling it.
    pub disabled: bool,
    /// Keeps the other side from hearing what this server's other leaf links subscribe to:
    /// `isolate_leafnode_interest`.
    pub isolate: bool,
    /// Asks the hub to keep what its other leaves subscribe to from this server.
    pub request_isolation: bool,
    /// How long the hub has to send its first `INFO`. 1 second.
    pub first_info_timeout: Duration,
    /// [`Compression::Auto`]. A WebSocket link to nats-server is never compressed.
    pub compression: Compression,
    /// What is asked of a WebSocket listener.
    pub websocket: WebSocketRequest,
}

impl Remote {
    /// A link to the hub at `url`. Without a port, that is 7422, or the usual one for WebSocket.
    pub fn new(url: Url) -> Self {
        Self {
            urls: vec![url],
            account: accounts::DEFAULT.to_owned(),
            credentials: None,
            tls: None,
            deny_imports: Vec::new(),
            deny_exports: Vec::new(),
            hub: false,
            no_randomize: false,
            ignore_discovered_servers: false,
            disabled: false,
            isolate: false,
            request_isolation: false,
            first_info_timeout: Duration::from_secs(1),
            compression: Compression::Auto,
            websocket: WebSocketRequest::default(),
        }
    }

    /// Adds another server of the same hub.
    #[must_use]
    pub fn url(mut self, url: Url) -> Self {
        self.urls.push(url);
        self
    }

    /// Sets the account on this server.
    #[must_use]
    pub fn account(mut self, account: impl Into<String>) -> Self {
        self.account = account.into();
        self
    }

    /// Logs in with a user name and password.
    #[must_use]
    pub fn password(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.credentials(Credentials::Password {
            user: user.into(),
            password: Secret::new(password),
        })
    }

    /// Sets what to log in with.
    #[must_use]
    pub fn credentials(mut self, credentials: Credentials) -> Self {
        self.credentials = Some(credentials);
        self
    }

    /// Requires TLS.
    #[must_use]
    pub fn tls(mut self, tls: TlsOptions) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Takes no messages on these subjects from the hub.
    #[must_use]
    pub fn deny_import(mut self, filter: Filter) -> Self {
        self.deny_imports.push(filter);
        self
    }

    /// Gives no messages on these subjects to the hub.
    #[must_use]
    pub fn deny_export(mut self, filter: Filter) -> Self {
        self.deny_exports.push(filter);
        self
    }

    /// Whether both would be the same connection to the same hub.
    pub(super) fn is_same_link(&self, other: &Self) -> bool {
        let identities = |remote: &Self| remote.tls.as_ref().map(|tls| tls.identities.clone());
        (&self.urls, &self.account, &self.credentials, self.disabled)
            == (&other.urls, &other.account, &other.credentials, other.disabled)
            && identities(self) == identities(other)
    }

    fn validate(&self, block: &str) -> Result<(), OptionsError> {
        check_name(&format!("{block}.account"), &self.account)?;
        check_time(&format!("{block}.first_info_timeout"), self.first_info_timeout)?;
        let problem = match &self.urls[..] {
            [] => "must name at least one server",
            [first, rest @ ..] if rest.iter().any(|u| u.is_websocket() != first.is_websocket()) => {
                "must all be WebSocket URLs, or none"
            }
            _ => return Ok(()),
        };
        Err(OptionsError::new(format!("{block}.urls"), problem))
    }
}

/// What a leaf logs in with.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Credentials {
    /// A user name and password.
    Password {
        /// The user's name.
        user: String,
        /// Its password.
        password: Secret,
    },
    /// A token.
    Token(Secret),
    /// The text of a `.creds` file, or a user's nkey seed (`SU…`) alone: `nkey` in a config file.
    Memory(Secret),
    /// A file with such text: `credentials` in a config file. It is read for every dial, so a new
    /// one is picked up without a reload.
    File(PathBuf),
}

impl Credentials {
    /// The text of a `.creds` file, or a user's nkey seed.
    pub fn memory(text: impl Into<String>) -> Self {
        Self::Memory(Secret::new(text))
    }
}
