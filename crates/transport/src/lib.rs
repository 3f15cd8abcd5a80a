//! TCP, TLS and WebSocket for the gnatwire NATS server. This crate moves bytes and knows no NATS
//! frame.
//!
//! - [`Address`] and [`Url`] are places as a user writes them.
//! - [`TlsOptions`] and [`WebSocketOptions`] are the settings of a listener, or of a link.
//!
//! Every type exists without the Cargo features `tls` and `websocket`; what needs a missing one
//! returns an error that says so.
//!
//! Most programs want the `gnatwire` crate, which re-exports these. The listeners, streams and
//! handshakes are here for its use, and are hidden.

mod address;
mod handshake_error;
mod listener;
mod stream;
mod tls;
mod url;
mod websocket;

pub use address::{Address, AddressError};
#[doc(hidden)]
pub use handshake_error::{HandshakeError, HandshakeErrorKind};
pub use listener::ListenError;
#[doc(hidden)]
pub use listener::Listener;
#[doc(hidden)]
pub use stream::{Reader, Stream, Writer};
pub use tls::{
    CipherSuite, ClientCertificates, Curve, HandshakeFirst, Identity, KeyPin, NameError, Pem,
    PemRole, TlsError, TlsOptions, TlsVersion,
};
#[doc(hidden)]
pub use tls::{TlsAcceptor, TlsConnector, TlsReload, TlsSession};
pub use url::{Url, UrlError};
pub use websocket::{CookieNames, Origin, WebSocketError, WebSocketOptions, WebSocketRequest};
#[doc(hidden)]
pub use websocket::{Cookies, Endpoint, Upgrade, WebSocketAcceptor};
