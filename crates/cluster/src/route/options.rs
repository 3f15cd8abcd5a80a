use std::num::NonZeroU8;

use gnatwire_core::access::Rule;
use gnatwire_transport::{Address, TlsOptions, Url};

use crate::options::check_name;
use crate::{Authorization, Compression, OptionsError, Tuning};

/// The settings of a server's routes: the `cluster` block of a config file.
///
/// ```
/// use gnatwire_cluster::RouteOptions;
///
/// let options = RouteOptions::new("0.0.0.0:6222".parse()?)
///     .name("east")
///     .route("nats://seed.example.com:6222".parse()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RouteOptions {
    /// The cluster's name, which all of its servers must share. Without one, a server takes the
    /// name of the servers that it meets, or agrees on a random one with them.
    pub name: Option<String>,
    /// Where routes are accepted.
    pub listen: Address,
    /// Where other servers are told to reach this one, if not at `listen`. Port 0 stands for the
    /// port that is listened on.
    pub advertise: Option<Address>,
    /// Keeps this server's client addresses from the other servers, and theirs from its clients.
    pub no_advertise: bool,
    /// Servers to dial, for as long as it takes. One is enough, as the rest are learned from it,
    /// and this server's own address may be among them. A URL may hold a user name and password.
    pub routes: Vec<Url>,
    /// What a route must present.
    pub authorization: Option<Authorization>,
    /// TLS for every route, accepted or dialled. Both sides show a certificate, and check the other's.
    pub tls: Option<TlsOptions>,
    /// The subjects that this server takes from the others, in every account.
    pub import: Rule,
    /// The subjects that it gives to them.
    pub export: Rule,
    /// How many more times a server that was learned of by gossip is dialled after a failure. It
    /// is always tried a few times, as a server that is still there must not drop out of the mesh.
    pub connect_retries: u32,
    /// Whether the pause between failed dials grows to 30 seconds, and not just to one.
    pub connect_backoff: bool,
    /// How many connections to each server the accounts are spread over. 3. With `None` there is one
    /// connection for everything, and no account has its own.
    pub pool_size: Option<NonZeroU8>,
    /// Accounts that have a connection of their own, as the system account does. Every server must
    /// list the same.
    pub accounts: Vec<String>,
    /// [`Compression::Accept`].
    pub compression: Compression,
    /// Pings and deadlines.
    pub tuning: Tuning,
}

impl RouteOptions {
    /// A server that accepts routes at `listen`, and dials none.
    pub fn new(listen: Address) -> Self {
        Self {
            name: None,
            listen,
            advertise: None,
            no_advertise: false,
            routes: Vec::new(),
            authorization: None,
            tls: None,
            import: Rule::default(),
            export: Rule::default(),
            connect_retries: 0,
            connect_backoff: false,
            pool_size: NonZeroU8::new(3),
            accounts: Vec::new(),
            compression: Compression::Accept,
            tuning: Tuning::default(),
        }
    }

    /// Names the cluster.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Adds a server to dial.
    #[must_use]
    pub fn route(mut self, url: Url) -> Self {
        self.routes.push(url);
        self
    }

    /// Asks routes for credentials.
    #[must_use]
    pub fn authorization(self, authorization: Authorization) -> Self {
        Self { authorization: Some(authorization), ..self }
    }

    /// Turns TLS on.
    #[must_use]
    pub fn tls(self, tls: TlsOptions) -> Self {
        Self { tls: Some(tls), ..self }
    }

    pub(crate) fn validate(&self) -> Result<(), OptionsError> {
        self.name.as_ref().map_or(Ok(()), |name| check_name("cluster.name", name))?;
        self.tuning.validate("cluster")?;
        for url in &self.routes {
            let refuse =
                |problem| Err(OptionsError::new("cluster.routes", format!("({url}) {problem}")));
            if url.is_websocket() {
                return refuse("cannot be WebSocket");
            } else if url.is_tls() && self.tls.is_none() {
                return refuse("needs cluster.tls");
            }
        }
        for (at, account) in self.accounts.iter().enumerate() {
            check_name("cluster.accounts", account)?;
            if self.accounts[..at].contains(account) {
                return Err(OptionsError::new(
                    "cluster.accounts",
                    format!("has {account:?} twice"),
                ));
            }
        }
        if self.pool_size.is_none() && !self.accounts.is_empty() {
            return Err(OptionsError::new("cluster.accounts", "needs a pool_size of 1 or more"));
        }
        Ok(())
    }
}

impl Default for RouteOptions {
    /// Listens on port 6222 of every interface.
    fn default() -> Self {
        Self::new(Address::new("0.0.0.0", super::DEFAULT_PORT))
    }
}
