use std::fmt;
use std::sync::Arc;

use gnatwire_core::Options;
use gnatwire_core::access::Authenticator;
use gnatwire_core::accounts::{AccountOptions, Mapping};
use gnatwire_transport::{Address, AddressError, TlsOptions, WebSocketOptions};

use crate::listen::ListenOptions;
use crate::{Server, StartError};

/// Describes a [`Server`]. Nothing is checked or opened before [`start`](Self::start).
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), gnatwire::StartError> {
/// let mut options = gnatwire::Options::default();
/// options.max_payload = 8 << 20;
/// let server = gnatwire::Server::builder().options(options).listen("127.0.0.1:0").start().await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ServerBuilder {
    pub(crate) options: Options,
    name: Option<String>,
    listen: Option<String>,
    advertise: Option<String>,
    tls: Option<TlsOptions>,
    allow_non_tls: bool,
    websocket: Option<WebSocketOptions>,
    pub(crate) authenticator: Option<Custom>,
    #[cfg(feature = "auth")]
    pub(crate) auth: crate::auth::Options,
    #[cfg(feature = "cluster")]
    pub(crate) links: crate::links::Options,
    pub(crate) monitor_base_path: String,
    pub(crate) monitor: Option<String>,
    monitor_tls: Option<TlsOptions>,
    #[cfg(feature = "jetstream")]
    pub(crate) jetstream: Option<crate::jetstream::Options>,
    #[cfg(feature = "replication")]
    pub(crate) unique_tag: Option<String>,
    /// In place of the real one.
    #[cfg(feature = "testing")]
    pub(crate) disk: Option<Arc<dyn gnatwire_store::Disk>>,
    /// Whether the program itself has set `tls`, and `auth`. A file without them then leaves them.
    #[cfg_attr(not(feature = "config"), allow(dead_code))]
    is_own: (bool, bool),
    /// A Cargo feature that a configuration file needs, and that is off.
    missing_feature: Option<&'static str>,
}

/// The embedder's own authenticator.
#[derive(Clone)]
pub(crate) struct Custom(pub(crate) Arc<dyn Authenticator>);

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Authenticator")
    }
}

impl ServerBuilder {
    /// Sets the broker's limits, timings, accounts and mappings, in place of any set so far.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Names the server, in place of [`Options::server_name`].
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Accepts NATS clients at `HOST:PORT`, given as text, a `SocketAddr` or an [`Address`]. Port 0
    /// takes a free one, which [`Server::url`] then tells.
    pub fn listen(self, address: impl ToString) -> Self {
        Self { listen: Some(address.to_string()), ..self }
    }

    /// Tells clients that the server is at `HOST:PORT`, for when it is behind a NAT or a proxy.
    /// Port 0 stands for the one that it listens on.
    pub fn advertise(self, address: impl ToString) -> Self {
        Self { advertise: Some(address.to_string()), ..self }
    }

    /// Has clients on that port use TLS.
    #[cfg(feature = "tls")]
    pub fn tls(self, options: TlsOptions) -> Self {
        Self { tls: Some(options), is_own: (true, self.is_own.1), ..self }
    }

    /// Lets clients choose whether to use [`tls`](Self::tls). Without that, they are told that TLS is
    /// available all the same, as it is behind a proxy that ends it.
    #[cfg(feature = "tls")]
    pub fn allow_non_tls(self, allow: bool) -> Self {
        Self { allow_non_tls: allow, ..self }
    }

    /// Accepts clients over WebSocket, on a port of its own.
    #[cfg(feature = "websocket")]
    pub fn websocket(self, options: WebSocketOptions) -> Self {
        Self { websocket: Some(options), ..self }
    }

    /// Adds an account, or replaces the one of this name.
    pub fn account(mut self, name: impl Into<String>, options: AccountOptions) -> Self {
        self.options.accounts.insert(name.into(), options);
        self
    }

    /// Adds a mapping to the default account.
    pub fn mapping(mut self, mapping: Mapping) -> Self {
        self.options.mappings.push(mapping);
        self
    }

    /// Says who may connect.
    ///
    /// ```
    /// use gnatwire::auth::{Options, User};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let server = gnatwire::Server::builder()
    ///     .listen("127.0.0.1:0")
    ///     .account("SHOP", Default::default())
    ///     .auth(Options::default().user(User::password("till", "s3cret").in_account("SHOP")))
    ///     .start()
    ///     .await?;
    /// assert!(async_nats::connect(server.url().unwrap()).await.is_err());
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "auth")]
    pub fn auth(self, options: crate::auth::Options) -> Self {
        Self { auth: options, is_own: (self.is_own.0, true), ..self }
    }

    /// Has your own code say who may connect, in place of any configured users.
    pub fn authenticator(self, authenticator: impl Authenticator) -> Self {
        Self { authenticator: Some(Custom(Arc::new(authenticator))), ..self }
    }

    /// Makes the server one of a cluster.
    #[cfg(feature = "cluster")]
    pub fn cluster(mut self, options: crate::links::RouteOptions) -> Self {
        self.links.cluster = Some(options);
        self
    }

    /// Joins its cluster to others.
    #[cfg(feature = "cluster")]
    pub fn gateway(mut self, options: crate::links::GatewayOptions) -> Self {
        self.links.gateway = Some(options);
        self
    }

    /// Makes it a leaf node, a hub for leaf nodes, or both.
    #[cfg(feature = "cluster")]
    pub fn leafnodes(mut self, options: crate::links::LeafOptions) -> Self {
        self.links.leaf = options;
        self
    }

    /// Serves the console, `/metrics`, `/varz` and more over HTTP at `HOST:PORT`. The port has no login.
    #[cfg(feature = "monitor")]
    pub fn monitor(self, address: impl ToString) -> Self {
        Self { monitor: Some(address.to_string()), ..self }
    }

    /// Has the [monitoring port](Self::monitor) use TLS.
    #[cfg(all(feature = "monitor", feature = "tls"))]
    pub fn monitor_tls(self, options: TlsOptions) -> Self {
        Self { monitor_tls: Some(options), ..self }
    }

    /// Puts `path` before each monitoring endpoint: with `/nats`, there is `/nats/varz`.
    #[cfg(feature = "monitor")]
    pub fn monitor_base_path(self, path: impl Into<String>) -> Self {
        Self { monitor_base_path: path.into(), ..self }
    }

    /// Turns JetStream on. Temporary storage leaves nothing behind, which suits tests.
    ///
    /// With routes or gateways it is replicated. That takes the Cargo feature `replication`, a name for
    /// the cluster, and a [name](Self::name) for the server that stays the same across restarts.
    ///
    /// ```
    /// use gnatwire::{Server, jetstream};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), gnatwire::StartError> {
    /// let server = Server::builder().jetstream(jetstream::Options::temporary()).start().await?;
    /// let store = server.store_dir().unwrap().to_owned();
    /// server.shutdown().await;
    /// assert!(!store.exists());
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "jetstream")]
    pub fn jetstream(self, options: crate::jetstream::Options) -> Self {
        Self { jetstream: Some(options), ..self }
    }

    /// Tells the broker's `options` of JetStream's domain, and of replication's account.
    #[cfg(feature = "jetstream")]
    pub(crate) fn with_jetstream(&self, mut options: Options) -> Options {
        options.jetstream_domain = self.jetstream.as_ref().and_then(|it| it.domain.clone());
        #[cfg(feature = "replication")]
        self.add_bulk_account(&mut options);
        options
    }

    /// Takes the options and addresses of a configuration file, in place of any set so far; but
    /// users or TLS that the program has set are kept if the file has none. As with
    /// nats-server, a file that names no address listens on `0.0.0.0:4222`. Its settings for a whole
    /// process, such as the log file, are left to you.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let config = gnatwire::Config::parse("listen: 127.0.0.1:-1, max_payload: 8MB")?;
    /// let server = gnatwire::Server::builder().config(&config).start().await?;
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "config")]
    pub fn config(self, config: &crate::Config) -> Self {
        let on = [
            ("auth", cfg!(feature = "auth")),
            ("cluster", cfg!(feature = "cluster")),
            ("jetstream", cfg!(feature = "jetstream")),
        ];
        let missing = config.features().into_iter().find(|&name| !on.contains(&(name, true)));
        let keeps_tls = self.is_own.0 && config.tls.is_none();
        let keeps_auth = self.is_own.1 && !config.features().contains(&"auth");
        Self {
            options: config.broker.clone(),
            name: self.name,
            listen: Some(config.listen.to_string()),
            advertise: config.client_advertise.as_ref().map(Address::to_string),
            tls: if keeps_tls { self.tls } else { config.tls.clone() },
            allow_non_tls: if keeps_tls { self.allow_non_tls } else { config.allow_non_tls },
            websocket: config.websocket.clone(),
            authenticator: self.authenticator,
            #[cfg(feature = "auth")]
            auth: if keeps_auth { self.auth } else { config.auth.clone() },
            #[cfg(feature = "cluster")]
            links: config.links.clone(),
            monitor_base_path: config.monitor_base_path.clone(),
            monitor: config.monitor.as_ref().map(Address::to_string),
            monitor_tls: config.monitor_tls.clone(),
            #[cfg(feature = "jetstream")]
            jetstream: config.jetstream.clone(),
            #[cfg(feature = "replication")]
            unique_tag: config.unique_tag.clone(),
            #[cfg(feature = "testing")]
            disk: self.disk,
            is_own: (keeps_tls, keeps_auth),
            missing_feature: missing,
        }
    }

    /// Starts the server. When this returns, it is ready for clients; links to other servers come
    /// up by themselves.
    ///
    /// # Panics
    /// Outside a tokio runtime with the time driver, and if it is to listen, the I/O driver.
    pub async fn start(self) -> Result<Server, StartError> {
        Server::start(self).await
    }

    /// Checks the settings that no one layer can judge, and returns the broker's.
    pub(crate) fn check(&self) -> Result<Options, StartError> {
        let monitor = (self.monitor.is_some() && !cfg!(feature = "monitor")).then_some("monitor");
        if let Some(feature) = self.missing_feature.or(monitor) {
            return Err(StartError::MissingFeature(feature));
        }
        #[cfg(all(feature = "cluster", feature = "jetstream"))]
        if self.is_replicated() && !cfg!(feature = "replication") {
            return Err(StartError::MissingFeature("replication"));
        }
        let mut options = self.options.clone();
        options.server_name = self.name.clone().or(options.server_name);
        #[cfg(feature = "auth")]
        if self.authenticator.is_some() && self.auth.is_enabled() {
            return Err(StartError::TwoAuthenticators);
        } else if options.system_account == Options::default().system_account {
            options.system_account = self.auth.system_account().or(options.system_account);
        }
        #[cfg(feature = "replication")]
        self.check_replication(&options)?;
        Ok(options)
    }

    /// Whether it has JetStream together with routes or gateways.
    #[cfg(all(feature = "cluster", feature = "jetstream"))]
    pub(crate) fn is_replicated(&self) -> bool {
        self.jetstream.is_some() && (self.links.cluster.is_some() || self.links.gateway.is_some())
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn link_options(&self) -> crate::links::Options {
        #[allow(unused_mut, reason = "replication adds to them")]
        let mut options = self.links.clone();
        #[cfg(feature = "replication")]
        self.pin_bulk_account(&mut options);
        options
    }

    pub(crate) fn listen_options(&self) -> Result<ListenOptions, AddressError> {
        let parse = |text: &Option<String>| text.as_deref().map(str::parse::<Address>).transpose();
        Ok(ListenOptions {
            clients: parse(&self.listen)?,
            advertise: parse(&self.advertise)?,
            tls: self.tls.clone(),
            allow_non_tls: self.allow_non_tls,
            websocket: self.websocket.clone(),
            monitor: parse(&self.monitor)?,
            monitor_tls: self.monitor_tls.clone(),
        })
    }
}
