//! The WebSocket port.

use std::net::SocketAddr;
use std::sync::Arc;

use gnatwire_core::access::{ConnectionType, Credentials, Secret};
use gnatwire_transport::{Cookies, Endpoint, Stream, Upgrade, WebSocketOptions};
use tokio::sync::Semaphore;

use super::{Entrance, LeafDoor, needs_certificate, report, tls_session};

/// The most connections that are still in their handshake. Until it ends they are neither clients
/// nor leaves, so `max_connections` does not count them. More wait in the system's backlog.
const MOST_HANDSHAKES: usize = 4096;

pub(super) fn scheme(options: &WebSocketOptions) -> &'static str {
    if options.tls.is_some() { "wss" } else { "ws" }
}

pub(super) fn serve(entrance: Entrance, leaves: Option<LeafDoor>) {
    if let Some(options) = &entrance.settings().options.websocket {
        let address = entrance.listener.address();
        tracing::info!("Listening for websocket clients on {}://{address}", scheme(options));
        if options.tls.is_none() {
            tracing::warn!("WebSocket has no TLS: credentials and messages cross in the clear");
        }
        if options.compression {
            tracing::warn!("WebSocket compression is declined: clients connect without it");
        }
        entrance.warn_if_open(needs_certificate(options.tls.as_ref()));
    }
    entrance.tasks.clone().spawn(async move {
        let places = Arc::new(Semaphore::new(MOST_HANDSHAKES));
        while let Ok(place) = Arc::clone(&places).acquire_owned().await
            && let Some((socket, peer)) = entrance.listener.accept().await
        {
            let handshake = welcome(entrance.clone(), leaves.clone(), socket.into(), peer);
            entrance.spawn(async move {
                handshake.await;
                drop(place);
            });
        }
    });
}

async fn welcome(entrance: Entrance, leaves: Option<LeafDoor>, stream: Stream, peer: SocketAddr) {
    let settings = entrance.settings();
    let Some(acceptor) = &settings.websocket else { return };
    let Upgrade { stream, endpoint, cookies, .. } =
        match acceptor.accept(stream, leaves.is_some()).await {
            Ok(upgrade) => upgrade,
            Err(error) => return report(&entrance.broker, peer, "websocket", &error),
        };
    let options = acceptor.options();
    if let (Endpoint::Leaf, Some(door)) = (endpoint, leaves) {
        let tls = tls_session(&stream, options.tls.as_ref());
        return door(stream, peer, tls.is_some_and(|tls| tls.names_user));
    }
    let mut arrival = entrance.arrival(peer, options.advertise.as_ref());
    arrival.connection_type = ConnectionType::WebSocket;
    arrival.tls_required = options.tls.is_some();
    arrival.tls_verify = needs_certificate(options.tls.as_ref());
    arrival.tls = tls_session(&stream, options.tls.as_ref());
    arrival.cookies = (cookies != Cookies::default()).then(|| Box::new(credentials(cookies)));
    arrival.ping_interval = options.ping_interval;
    let (reader, writer) = stream.into_split();
    entrance.broker.serve(reader, writer, arrival);
}

fn credentials(cookies: Cookies) -> Credentials {
    let mut credentials = Credentials::default();
    credentials.jwt = Secret::new(cookies.jwt);
    credentials.user = cookies.user;
    credentials.password = Secret::new(cookies.password);
    credentials.token = Secret::new(cookies.token);
    credentials
}
