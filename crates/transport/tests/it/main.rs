//! The transports, over loopback.

#![allow(clippy::unwrap_used)]

mod files;
mod streams;
mod tls;
mod websocket;

use gnatwire_testkit::certificates::{Authority, Issued};
use gnatwire_transport::{
    Address, HandshakeError, Listener, Pem, Stream, TlsAcceptor, TlsConnector, TlsOptions,
};

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

type Outcome = Result<Stream, HandshakeError>;

/// The two ends of a connection: the one that accepted, and the one that dialled.
async fn pair() -> (Stream, Stream) {
    let listener = Listener::bind(&Address::new("127.0.0.1", 0)).await.unwrap();
    let dialled = Stream::dial(listener.address()).await.unwrap();
    (listener.accept().await.unwrap().0.into(), dialled)
}

fn showing(issued: &Issued) -> TlsOptions {
    let (certificate, key) = (Pem::memory(&issued.certificate), Pem::memory(&issued.key));
    TlsOptions::new().identity(certificate, key).timeout(PATIENCE)
}

fn trusting(authority: &Authority) -> TlsOptions {
    TlsOptions::new().ca(Pem::memory(authority.pem())).timeout(PATIENCE)
}

async fn meet(acceptor: &TlsAcceptor, client: &TlsOptions, host: &str) -> (Outcome, Outcome) {
    let ((accepted, dialled), connector) = (pair().await, TlsConnector::new(client).unwrap());
    tokio::join!(acceptor.accept(accepted), connector.connect(dialled, host))
}

async fn shake(server: &TlsOptions, client: &TlsOptions) -> (Outcome, Outcome) {
    meet(&TlsAcceptor::new(server).unwrap(), client, "localhost").await
}

#[track_caller]
fn assert_fails<T>(result: Result<T, impl ToString>, cause: &str) {
    let error = result.err().map(|error| error.to_string()).unwrap_or_default();
    assert!(error.contains(cause), "{error:?} lacks {cause:?}");
}
