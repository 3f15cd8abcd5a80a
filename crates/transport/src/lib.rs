//! TCP, TLS and WebSocket for the gnatwire NATS server. This crate moves bytes and knows no NATS
//! frame.
//!
//! - [`Address`] and [`Url`] are places as a user writes them.
//! - [`Listener`] accepts TCP connections, outlives a shortage of descriptors, and can be closed
//!   from outside the task that waits on it.
//! - [`Stream`] is a connection. It starts as TCP, is upgraded in place, and splits into two halves
//!   that any thread can poll. No stream has a task of its own.
//! - [`TlsAcceptor`] and [`TlsConnector`] add TLS as [`TlsOptions`] say, and reload while in use.
//! - [`WebSocketAcceptor`] and [`Stream::request_leaf_websocket`] add WebSocket.
//!
//! Every type exists without the Cargo features `tls` and `websocket`; what needs a missing one
//! returns an error that says so.
//!
//! Most programs want the `gnatwire` crate, which wires these to a broker.

mod address;
mod handshake_error;
mod listener;
mod stream;
mod tls;
mod url;
mod websocket;

pub use address::{Address, AddressError};
pub use handshake_error::{HandshakeError, HandshakeErrorKind};
pub use listener::{ListenError, Listener};
pub use stream::{Reader, Stream, Writer};
pub use tls::{
    CipherSuite, ClientCertificates, Curve, HandshakeFirst, Identity, KeyPin, NameError, Pem,
    PemRole, TlsAcceptor, TlsConnector, TlsError, TlsOptions, TlsReload, TlsSession, TlsVersion,
};
pub use url::{Url, UrlError};
pub use websocket::{
    CookieNames, Cookies, Endpoint, Origin, Upgrade, WebSocketAcceptor, WebSocketError,
    WebSocketOptions, WebSocketRequest,
};
