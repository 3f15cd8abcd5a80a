use gnatwire_core::{Broker, Options, OptionsError};
use gnatwire_transport::{Address, AddressError, ListenError, Listener};

use crate::Server;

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
    options: Options,
    name: Option<String>,
    listen: Option<String>,
    advertise: Option<String>,
    #[cfg(feature = "monitor")]
    monitor_base_path: String,
    monitor: Option<String>,
    #[cfg(feature = "jetstream")]
    jetstream: Option<crate::jetstream::Options>,
}

/// A server could not start. Nothing of it is left running.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// An option cannot work.
    #[error(transparent)]
    Options(#[from] OptionsError),
    /// An address is not `HOST:PORT`.
    #[error(transparent)]
    Address(#[from] AddressError),
    /// An address could not be listened on.
    #[error(transparent)]
    Listen(#[from] ListenError),
    /// JetStream's store could not be opened.
    #[cfg(feature = "jetstream")]
    #[error(transparent)]
    JetStream(#[from] crate::jetstream::StartError),
    /// The configuration needs this Cargo feature, which is off.
    #[error("the configuration needs gnatwire's Cargo feature {0:?}")]
    MissingFeature(&'static str),
}

impl ServerBuilder {
    /// Sets the broker's limits and timings.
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

    /// Serves `/varz`, `/connz` and `/healthz` over HTTP at `HOST:PORT`. The port has no login.
    #[cfg(feature = "monitor")]
    pub fn monitor(self, address: impl ToString) -> Self {
        Self { monitor: Some(address.to_string()), ..self }
    }

    /// Puts `path` before each monitoring endpoint: with `/nats`, there is `/nats/varz`.
    #[cfg(feature = "monitor")]
    pub fn monitor_base_path(self, path: impl Into<String>) -> Self {
        Self { monitor_base_path: path.into(), ..self }
    }

    /// Turns JetStream on. Temporary storage leaves nothing behind, which suits tests.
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

    /// Takes the options and addresses of a configuration file, in place of any set so far. As with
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
        Self {
            options: config.broker.clone(),
            name: self.name,
            listen: Some(config.listen.to_string()),
            advertise: config.client_advertise.as_ref().map(Address::to_string),
            #[cfg(feature = "monitor")]
            monitor_base_path: config.monitor_base_path.clone(),
            monitor: config.monitor.as_ref().map(Address::to_string),
            #[cfg(feature = "jetstream")]
            jetstream: config.jetstream.clone(),
        }
    }

    /// Starts the server. When this returns, it is ready for clients.
    ///
    /// # Panics
    /// If it is to listen, outside a tokio runtime with the I/O driver.
    pub async fn start(mut self) -> Result<Server, StartError> {
        if self.monitor.is_some() && !cfg!(feature = "monitor") {
            return Err(StartError::MissingFeature("monitor"));
        }
        self.options.server_name = self.name.or(self.options.server_name);
        let broker = Broker::new(self.options)?;
        let advertise = self.advertise.as_deref().map(str::parse).transpose()?;
        let clients = bind(self.listen).await?;
        #[cfg(feature = "monitor")]
        let monitor = bind(self.monitor).await?;

        let mut server = Server::new(broker);
        #[cfg(feature = "jetstream")]
        if let Some(options) = self.jetstream {
            server.serve_jetstream(options).await?;
        }
        #[cfg(feature = "monitor")]
        if let Some(listener) = monitor {
            server.serve_monitor(listener, &self.monitor_base_path, clients.as_ref());
        }
        if let Some(listener) = clients {
            server.serve_clients(listener, advertise);
        }
        Ok(server)
    }
}

async fn bind(address: Option<String>) -> Result<Option<Listener>, StartError> {
    let Some(address) = address else { return Ok(None) };
    Ok(Some(Listener::bind(&address.parse::<Address>()?).await?))
}
