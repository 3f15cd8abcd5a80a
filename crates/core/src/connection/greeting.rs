//! A connection from its accept to its first frame.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use gnatwire_proto::{Info, Line, ServerFrame};
use tokio::io::{AsyncRead, AsyncWrite};

use super::session::Session;
use crate::access::{self, Challenge, ConnectionType, Credentials, TlsSession};
use crate::link::{self, Outlet, OutletLimits};
use crate::stats::ConnectionInfo;
use crate::{Broker, CloseReason, NATS_VERSION, VERSION};

/// How a byte stream reached the broker. The default suits one that crossed no network.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Arrival {
    /// Where it came from.
    pub peer: Option<SocketAddr>,
    /// The server's host, as the client is told it.
    pub host: Arc<str>,
    /// The server's port, as the client is told it.
    pub port: u16,
    /// Whether it is a WebSocket.
    pub connection_type: ConnectionType,
    /// Tells the client that it must use TLS.
    pub tls_required: bool,
    /// Tells the client that it must show a certificate.
    pub tls_verify: bool,
    /// Tells the client that it may use TLS.
    pub tls_available: bool,
    /// Its TLS session, once it has one.
    pub tls: Option<TlsSession>,
    /// Credentials that came with a WebSocket's request. They fill in what `CONNECT` leaves out.
    pub cookies: Option<Box<Credentials>>,
    /// How long it may be silent before it is pinged, in place of the broker's option.
    pub ping_interval: Option<Duration>,
}

/// A connection that has been accepted and has no [stream to serve](Self::serve) yet, as during a
/// TLS handshake. It counts toward `max_connections`.
#[must_use = "dropping this forgets the connection"]
pub struct Greeting {
    place: Place,
    hello: Hello,
    is_told: bool,
}

/// A place among the broker's connections, until the session takes it over.
struct Place {
    broker: Broker,
    is_held: bool,
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.is_held {
            self.broker.shared().registry.release();
        }
    }
}

/// What a connection is told in each `INFO`, as far as that is its own.
pub(super) struct Hello {
    pub(super) id: u64,
    pub(super) arrival: Arrival,
    /// What is asked of it, and its nonce; unless the broker had no authenticator when it came.
    pub(super) challenge: Option<Box<(Challenge, String)>>,
}

impl Greeting {
    pub(crate) fn new(broker: &Broker, arrival: Arrival) -> Self {
        let shared = broker.shared();
        let (id, mut is_held) = shared.registry.reserve(shared.options.load().max_connections);
        let challenge = broker.authenticator().map(|authenticator| {
            let challenge = authenticator.challenge(arrival.connection_type);
            let nonce = if challenge.nonce { access::nonce() } else { Some(String::new()) };
            // A signature of no nonce could be replayed.
            if nonce.is_none() && std::mem::take(&mut is_held) {
                tracing::error!("The system gives no randomness for a nonce");
                shared.registry.release();
            }
            Box::new((challenge, nonce.unwrap_or_default()))
        });
        let place = Place { broker: broker.clone(), is_held };
        Self { place, hello: Hello { id, arrival, challenge }, is_told: false }
    }

    /// Whether there is room for it. If not, no handshake is worth its cost: serving it only says so.
    pub fn is_admitted(&self) -> bool {
        self.place.is_held
    }

    /// Its `INFO` frame, to be written before a TLS handshake. Serving it then does not repeat that.
    pub fn info(&mut self) -> Vec<u8> {
        self.is_told = true;
        let (info, mut frame) = (self.hello.info(&self.place.broker).to_json(), Vec::new());
        ServerFrame::Info(Line::first_of(&info)).encode(&mut frame);
        frame
    }

    /// How it arrived, to add what a handshake has established.
    pub fn arrival_mut(&mut self) -> &mut Arrival {
        &mut self.hello.arrival
    }

    /// As [`Broker::serve`].
    ///
    /// # Panics
    /// Outside a tokio runtime. The runtime needs its timer enabled.
    pub fn serve(
        self,
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) {
        let Self { mut place, hello, is_told } = self;
        let (broker, has_room) = (place.broker.clone(), std::mem::take(&mut place.is_held));
        let limits = OutletLimits::from(&*broker.options());
        let outlet = Outlet::new(writer, hello.to_string(), limits);
        let session = Session::open(broker.clone(), Arc::clone(&outlet), hello, has_room, is_told);
        broker.shared().tasks.spawn(link::drive(&broker, reader, Vec::new(), outlet, session));
    }

    /// Records that it ended before it could be served.
    pub fn fail(self, reason: CloseReason) {
        tracing::debug!("{} - Client connection closed: {reason}", self.hello);
        let shared = self.place.broker.shared();
        let last = ConnectionInfo::new(self.hello.id, &self.hello.arrival);
        shared.registry.retire(last, reason, shared.options.load().max_closed_clients);
    }
}

impl Hello {
    pub(super) fn info(&self, broker: &Broker) -> Info {
        let (shared, arrival, mut info) = (broker.shared(), &self.arrival, Info::default());
        let (options, topology) = (shared.options.load(), shared.topology.load());
        info.server_id.clone_from(&shared.id);
        info.server_name.clone_from(&shared.name);
        (info.version, info.gnatwire_version) = (NATS_VERSION.to_owned(), VERSION.to_owned());
        (info.proto, info.go) = (1, "rust".to_owned());
        (info.host, info.port) = (arrival.host.to_string(), arrival.port);
        (info.headers, info.max_payload) = (options.headers, options.max_payload);
        info.ldm = shared.lame_duck.load(Acquire);
        if let Some(&level) = shared.jetstream.get() {
            (info.jetstream, info.api_lvl) = (true, level);
            info.domain = options.jetstream_domain.clone().unwrap_or_default();
        }
        info.client_id = self.id;
        info.client_ip = arrival.peer.map(|peer| peer.ip().to_string()).unwrap_or_default();
        (info.tls_required, info.tls_verify) = (arrival.tls_required, arrival.tls_verify);
        info.tls_available = arrival.tls_available;
        if let Some((challenge, nonce)) = self.challenge.as_deref() {
            (info.auth_required, info.nonce) = (challenge.required, nonce.clone());
            info.xkey.clone_from(&challenge.xkey);
        }
        (info.cluster, info.cluster_dynamic) = (topology.cluster.clone(), topology.cluster_dynamic);
        info.connect_urls.clone_from(match arrival.connection_type {
            ConnectionType::WebSocket => &topology.ws_connect_urls,
            _ => &topology.connect_urls,
        });
        info
    }
}

/// What starts each log line about the connection.
impl fmt::Display for Hello {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.arrival.peer.iter().try_for_each(|address| write!(f, "{address} - "))?;
        write!(f, "cid:{}", self.id)
    }
}

impl fmt::Debug for Greeting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Greeting").field("id", &self.hello.id).finish_non_exhaustive()
    }
}
