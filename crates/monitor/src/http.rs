//! An HTTP/1 server that bounds what its clients can hold, and leaves no task behind.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use gnatwire_transport::{Listener, Stream, TlsAcceptor};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;

use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::Monitor;

/// Further connections are closed at once.
const MOST_CONNECTIONS: usize = 256;
const LARGEST_HEAD: usize = 32 << 10;
/// How long a client has to send a request, and to read the answer to its last one.
const PATIENCE: Duration = Duration::from_secs(10);
/// After this a connection takes no new request, so one that never reads cannot stay.
const LIFETIME: Duration = Duration::from_secs(60);

/// Answers requests for `monitor` until `listener` is closed, and then ends its connections. Paths
/// start with its [base path](crate::Ports::base_path).
pub async fn serve(monitor: Monitor, listener: Listener, tls: Option<TlsAcceptor>) {
    let (router, mut connections) = (crate::routes::whole_port(monitor), JoinSet::new());
    while let Some((socket, peer)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        if connections.len() < MOST_CONNECTIONS
            && tls.as_ref().is_none_or(|tls| tls.admits(peer.ip()))
        {
            connections.spawn(converse(socket.into(), tls.clone(), router.clone()));
        }
    }
    connections.shutdown().await;
}

async fn converse(mut stream: Stream, tls: Option<TlsAcceptor>, router: Router) {
    if let Some(tls) = tls {
        match tls.accept(stream).await {
            Ok(secured) => stream = secured,
            Err(error) => return tracing::debug!("Monitoring: TLS handshake error: {error}"),
        }
    }
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_buf_size(LARGEST_HEAD)
            .half_close(true)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
    );
    if timeout(LIFETIME, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        // However it ends, there is nobody to tell.
        let _ = timeout(PATIENCE, connection).await;
    }
}
