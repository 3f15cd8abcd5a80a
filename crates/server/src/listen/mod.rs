//! Joins listeners to what serves them.

mod clients;
#[cfg(feature = "monitor")]
mod monitor;
mod websocket;

use std::net::SocketAddr;
use std::sync::Arc;

use gnatwire_core::access::TlsSession;
use gnatwire_core::{Arrival, Broker};
use gnatwire_transport::{
    Address, ClientCertificates, HandshakeError, HandshakeErrorKind, Listener, Stream, TlsAcceptor,
    TlsOptions, TlsReload, WebSocketAcceptor, WebSocketError, WebSocketOptions,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{ReloadError, StartError};

/// Takes a leaf node's WebSocket, and whether its certificate names its user.
pub(crate) type LeafDoor = Arc<dyn Fn(Stream, SocketAddr, bool) + Send + Sync>;

/// Where and how clients and operators connect.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ListenOptions {
    pub(crate) clients: Option<Address>,
    pub(crate) advertise: Option<Address>,
    pub(crate) tls: Option<TlsOptions>,
    pub(crate) allow_non_tls: bool,
    pub(crate) websocket: Option<WebSocketOptions>,
    pub(crate) monitor: Option<Address>,
    pub(crate) monitor_tls: Option<TlsOptions>,
}

impl ListenOptions {
    /// On each of the two ports, whether certificates name users.
    fn maps_certificates(&self) -> [bool; 2] {
        [self.tls.as_ref(), self.websocket.as_ref().and_then(|websocket| websocket.tls.as_ref())]
            .map(|tls| {
                tls.is_some_and(|tls| tls.client_certificates == ClientCertificates::NameUser)
            })
    }
}

/// A port that the server has open.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) listener: Listener,
    pub(crate) url: String,
}

impl Port {
    pub(crate) fn new(scheme: &str, listener: &Listener) -> Self {
        Self { url: format!("{scheme}://{}", listener.dial_address()), listener: listener.clone() }
    }
}

/// The ports for clients, for WebSocket and for monitoring.
#[derive(Debug)]
pub(crate) struct Listeners {
    clients: Option<Port>,
    websocket: Option<Port>,
    monitor: Option<Port>,
    settings: watch::Sender<Arc<Settings>>,
    /// Ends the handshakes that are under way.
    closed: CancellationToken,
}

#[derive(Debug)]
struct Settings {
    options: ListenOptions,
    tls: Option<TlsAcceptor>,
    websocket: Option<WebSocketAcceptor>,
    monitor_tls: Option<TlsAcceptor>,
}

/// New options for the listeners, known to be good.
#[derive(Debug)]
pub(crate) struct Prepared {
    current: watch::Sender<Arc<Settings>>,
    next: Settings,
    certificates: Vec<TlsReload>,
}

/// What an accept loop needs.
#[derive(Clone)]
struct Entrance {
    listener: Listener,
    broker: Broker,
    settings: watch::Receiver<Arc<Settings>>,
    tasks: TaskTracker,
    closed: CancellationToken,
}

impl Listeners {
    /// Reads the certificates and opens the ports, but accepts nobody yet.
    pub(crate) async fn bind(options: ListenOptions) -> Result<Self, StartError> {
        let tls = options.tls.as_ref().map(TlsAcceptor::new).transpose()?;
        let acceptor = options.websocket.as_ref().map(WebSocketAcceptor::new).transpose()?;
        let monitor_tls = options.monitor_tls.as_ref().map(TlsAcceptor::new).transpose()?;
        let (mut clients, mut websocket, mut monitor) = (None, None, None);
        if let Some(address) = &options.clients {
            let scheme = if tls.is_some() && !options.allow_non_tls { "tls" } else { "nats" };
            clients = Some(Port::new(scheme, &Listener::bind(address).await?));
        }
        if let Some(options) = &options.websocket {
            let listener = Listener::bind(&options.listen).await?;
            websocket = Some(Port::new(websocket::scheme(options), &listener));
        }
        if let Some(address) = &options.monitor {
            let scheme = if monitor_tls.is_some() { "https" } else { "http" };
            monitor = Some(Port::new(scheme, &Listener::bind(address).await?));
        }
        let settings = watch::Sender::new(Arc::new(Settings {
            options,
            tls,
            websocket: acceptor,
            monitor_tls,
        }));
        Ok(Self { clients, websocket, monitor, settings, closed: CancellationToken::new() })
    }

    /// Starts accepting. Any authenticator must be in place by now.
    pub(crate) fn serve(&self, broker: &Broker, tasks: &TaskTracker, leaves: Option<LeafDoor>) {
        let entrance = |port: &Port| Entrance {
            listener: port.listener.clone(),
            broker: broker.clone(),
            settings: self.settings.subscribe(),
            tasks: tasks.clone(),
            closed: self.closed.clone(),
        };
        if let Some(port) = &self.websocket {
            websocket::serve(entrance(port), leaves);
        }
        if let Some(port) = &self.clients {
            clients::serve(entrance(port));
        }
    }

    pub(crate) fn clients(&self) -> Option<&Port> {
        self.clients.as_ref()
    }

    pub(crate) fn websocket(&self) -> Option<&Port> {
        self.websocket.as_ref()
    }

    pub(crate) fn monitor(&self) -> Option<&Port> {
        self.monitor.as_ref()
    }

    /// Checks `options`, and reads every certificate again even if they have not changed.
    pub(crate) fn prepare(&self, options: ListenOptions) -> Result<Prepared, ReloadError> {
        let old = Arc::clone(&self.settings.borrow());
        if options.clients != old.options.clients {
            return Err(ReloadError::Fixed("listen"));
        }
        // Open connections would go on being judged by the old rule.
        if options.maps_certificates() != old.options.maps_certificates() {
            return Err(ReloadError::Fixed("verify_and_map"));
        }
        let mut certificates = Vec::new();
        let tls = match (&old.tls, &options.tls) {
            (Some(acceptor), Some(tls)) => {
                certificates.push(acceptor.prepare(tls).map_err(StartError::Tls)?);
                Some(acceptor.clone())
            }
            (_, tls) => tls.as_ref().map(TlsAcceptor::new).transpose().map_err(StartError::Tls)?,
        };
        let websocket = match (&old.websocket, &options.websocket) {
            (None, None) => None,
            (Some(acceptor), Some(new)) if new.listen == acceptor.options().listen => {
                if let (Some(acceptor), Some(tls)) = (acceptor.tls(), &new.tls) {
                    let prepared = acceptor.prepare(tls).map_err(WebSocketError::Tls);
                    certificates.push(prepared.map_err(StartError::WebSocket)?);
                }
                Some(acceptor.with_options(new).map_err(StartError::WebSocket)?)
            }
            _ => return Err(ReloadError::Fixed("websocket.listen")),
        };
        match (&old.monitor_tls, &options.monitor_tls) {
            _ if options.monitor != old.options.monitor => {
                return Err(ReloadError::Fixed("http (the monitoring address)"));
            }
            (Some(acceptor), Some(tls)) => {
                certificates.push(acceptor.prepare(tls).map_err(StartError::Tls)?);
            }
            (None, None) => {}
            _ => return Err(ReloadError::Fixed("https (monitoring over TLS)")),
        }
        let next = Settings { options, tls, websocket, monitor_tls: old.monitor_tls.clone() };
        Ok(Prepared { current: self.settings.clone(), next, certificates })
    }

    /// Accepts no more clients, and drops those who are still in a handshake.
    pub(crate) fn close(&self) {
        self.clients.iter().chain(&self.websocket).for_each(|port| port.listener.close());
        self.closed.cancel();
    }
}

impl Prepared {
    pub(crate) fn apply(self) {
        self.certificates.into_iter().for_each(TlsReload::apply);
        self.current.send_replace(Arc::new(self.next));
    }
}

impl Entrance {
    fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.settings.borrow())
    }

    fn arrival(&self, peer: SocketAddr, advertise: Option<&Address>) -> Arrival {
        let told = advertised(&self.listener, advertise);
        let mut arrival = Arrival::default();
        (arrival.peer, arrival.host, arrival.port) = (Some(peer), told.host.into(), told.port);
        arrival
    }

    /// Runs a handshake in a task that ends when the port closes.
    fn spawn(&self, handshake: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.closed.clone().run_until_cancelled_owned(handshake));
    }

    fn warn_if_open(&self, needs_certificate: bool) {
        let is_local = self.listener.local_addr().ip().to_canonical().is_loopback();
        if !is_local && !needs_certificate && self.broker.authenticator().is_none() {
            tracing::warn!(
                "No authentication: anyone who can reach {} can read and send every message. \
                 Listen on 127.0.0.1 to keep to this host",
                self.listener.address()
            );
        }
    }
}

pub(crate) fn advertised(listener: &Listener, advertise: Option<&Address>) -> Address {
    let told = advertise.unwrap_or(listener.address());
    Address::new(&told.host, if told.port == 0 { listener.address().port } else { told.port })
}

fn needs_certificate(tls: Option<&TlsOptions>) -> bool {
    tls.is_some_and(|tls| tls.client_certificates.are_required())
}

/// What the core is told of a stream's TLS.
fn tls_session(stream: &Stream, options: Option<&TlsOptions>) -> Option<TlsSession> {
    let (agreed, mut session) = (stream.tls()?, TlsSession::default());
    (session.version, session.cipher) = (agreed.version.to_string(), agreed.cipher.to_string());
    session.certificates.clone_from(&agreed.certificates);
    session.names_user = options?.client_certificates == ClientCertificates::NameUser;
    Some(session)
}

/// A peer that only opens the port and leaves, as health checks do, is not an error.
fn report(broker: &Broker, peer: SocketAddr, what: &str, error: &HandshakeError) {
    if error.kind() == HandshakeErrorKind::Closed || !broker.may_log_refusal() {
        tracing::debug!("{peer} - {what} handshake error: {error}");
    } else {
        tracing::error!("{peer} - {what} handshake error: {error}");
    }
}
