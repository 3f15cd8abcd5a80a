//! The two sides of a handshake, and their reloading.

use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::engine::Engine;
use super::rate::Rate;
use crate::{HandshakeError, Stream, TlsError, TlsOptions};

/// Options, and what was made of their files.
#[derive(Debug)]
pub(super) struct Loaded {
    pub(super) options: Arc<TlsOptions>,
    engine: Engine,
}

pub(super) type Current = Arc<ArcSwap<Loaded>>;

fn load(options: &TlsOptions, engine: Engine) -> Result<Arc<Loaded>, TlsError> {
    if options.timeout.is_zero() {
        return Err(TlsError::new("the TLS timeout must be more than 0"));
    }
    Ok(Arc::new(Loaded { options: Arc::new(options.clone()), engine }))
}

async fn upgrade(current: &Current, stream: Stream, host: &str) -> Result<Stream, HandshakeError> {
    let loaded = current.load_full();
    // The box keeps rustls's state out of the futures of callers, most of whose life comes later.
    let handshake = Box::pin(loaded.engine.shake_hands(stream.into_socket()?, host, current));
    timeout(loaded.options.timeout, handshake).await?
}

/// The server's side of TLS. Clones share their certificates, also after a reload.
///
/// ```no_run
/// use gnatwire_transport::{Address, Listener, TlsAcceptor, TlsOptions};
///
/// # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
/// let options = TlsOptions::new().identity("server.pem", "server-key.pem");
/// let acceptor = TlsAcceptor::new(&options)?;
/// let listener = Listener::bind(&Address::new("127.0.0.1", 4443)).await?;
/// if let Some((socket, _)) = listener.accept().await {
///     let (reader, writer) = acceptor.accept(socket.into()).await?.into_split();
/// }
/// acceptor.prepare(&options)?.apply(); // The files have been renewed.
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct TlsAcceptor {
    current: Current,
    rate: Arc<Mutex<Rate>>,
}

impl TlsAcceptor {
    /// Reads and checks the files, blocking while it does.
    pub fn new(options: &TlsOptions) -> Result<Self, TlsError> {
        let loaded = load(options, Engine::accepting(options)?)?;
        Ok(Self { current: Arc::new(loaded.into()), rate: Arc::default() })
    }

    /// The options in force.
    pub fn options(&self) -> Arc<TlsOptions> {
        Arc::clone(&self.current.load().options)
    }

    /// Reads and checks the files again, blocking while it does. Nothing changes yet.
    pub fn prepare(&self, options: &TlsOptions) -> Result<TlsReload, TlsError> {
        let next = load(options, Engine::accepting(options)?)?;
        Ok(TlsReload { current: Arc::clone(&self.current), next })
    }

    /// Counts a connection from `address`, and says whether it is within
    /// [`connection_rate_limit`](TlsOptions::connection_rate_limit).
    pub fn admits(&self, address: IpAddr) -> bool {
        let limit = self.current.load().options.connection_rate_limit;
        limit == 0 || self.rate.lock().admits(address, limit, Instant::now())
    }

    /// Answers a handshake on a plain TCP stream, within the options' timeout.
    pub async fn accept(&self, stream: Stream) -> Result<Stream, HandshakeError> {
        upgrade(&self.current, stream, "").await
    }
}

/// The dialler's side of TLS. Clones share their certificates, also after a reload.
#[derive(Debug, Clone)]
pub struct TlsConnector {
    current: Current,
}

impl TlsConnector {
    /// Reads and checks the files, blocking while it does.
    pub fn new(options: &TlsOptions) -> Result<Self, TlsError> {
        Ok(Self { current: Arc::new(load(options, Engine::dialling(options)?)?.into()) })
    }

    /// The options in force.
    pub fn options(&self) -> Arc<TlsOptions> {
        Arc::clone(&self.current.load().options)
    }

    /// Reads and checks the files again, blocking while it does. Nothing changes yet.
    pub fn prepare(&self, options: &TlsOptions) -> Result<TlsReload, TlsError> {
        let next = load(options, Engine::dialling(options)?)?;
        Ok(TlsReload { current: Arc::clone(&self.current), next })
    }

    /// Makes a handshake on a plain TCP stream, within the options' timeout. The server's
    /// certificate must be for `host`, a name or an IP address.
    pub async fn connect(&self, stream: Stream, host: &str) -> Result<Stream, HandshakeError> {
        upgrade(&self.current, stream, host).await
    }
}

/// New options for an acceptor or a connector, known to be good.
#[derive(Debug)]
#[must_use = "nothing changes until it is applied"]
pub struct TlsReload {
    current: Current,
    next: Arc<Loaded>,
}

impl TlsReload {
    /// Uses the new options for handshakes from now on. Open streams carry on, but one whose peer
    /// the new pins leave out fails its next read or write.
    pub fn apply(self) {
        self.current.store(self.next);
    }
}
