use std::fmt;

use tokio::time::timeout;

use super::wire;
use crate::{HandshakeError, Stream, TlsAcceptor, TlsError, WebSocketOptions};

/// The server's side of WebSocket, with its TLS if it has any.
#[derive(Debug, Clone)]
pub struct WebSocketAcceptor {
    options: WebSocketOptions,
    tls: Option<TlsAcceptor>,
}

/// [`WebSocketOptions`] that cannot work.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WebSocketError {
    /// Its TLS cannot.
    #[error("websocket: {0}")]
    Tls(TlsError),
    /// Another setting cannot.
    #[error("websocket: {0}")]
    Setting(String),
}

/// A connection that has become a WebSocket.
#[derive(Debug)]
#[non_exhaustive]
pub struct Upgrade {
    /// The connection.
    pub stream: Stream,
    /// Who it is for.
    pub endpoint: Endpoint,
    /// The cookies that the options name.
    pub cookies: Cookies,
}

/// Who a WebSocket is for, going by its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    /// Any path but the one below.
    Client,
    /// A path that ends in `/leafnode`.
    Leaf,
}

/// Credentials from cookies; empty where there was none. `Debug` does not show them.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cookies {
    /// A user's JWT.
    pub jwt: String,
    /// A user's name.
    pub user: String,
    /// A user's password.
    pub password: String,
    /// A token.
    pub token: String,
}

impl fmt::Debug for Cookies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cookies").finish_non_exhaustive()
    }
}

impl WebSocketAcceptor {
    /// Checks the options and reads their files, blocking while it does.
    pub fn new(options: &WebSocketOptions) -> Result<Self, WebSocketError> {
        Self::checked(options, || options.tls.as_ref().map(TlsAcceptor::new).transpose())
    }

    /// An acceptor with other options, and this one's TLS, which is reloaded by itself.
    pub fn with_options(&self, options: &WebSocketOptions) -> Result<Self, WebSocketError> {
        if options.tls.is_some() != self.tls.is_some() {
            return Err(WebSocketError::Setting("TLS goes on or off only at a restart".to_owned()));
        }
        Self::checked(options, || Ok(self.tls.clone()))
    }

    fn checked(
        options: &WebSocketOptions,
        tls: impl FnOnce() -> Result<Option<TlsAcceptor>, TlsError>,
    ) -> Result<Self, WebSocketError> {
        wire::check(options).map_err(WebSocketError::Setting)?;
        Ok(Self { options: options.clone(), tls: tls().map_err(WebSocketError::Tls)? })
    }

    /// The options that it was made with.
    pub fn options(&self) -> &WebSocketOptions {
        &self.options
    }

    /// Its TLS, for reloading.
    pub fn tls(&self) -> Option<&TlsAcceptor> {
        self.tls.as_ref()
    }

    /// Answers TLS, if it is on, and then the HTTP request, within the handshake timeout. A request
    /// that is refused gets an HTTP error; so does one for `/leafnode`, unless `leaves` are taken.
    pub async fn accept(
        &self,
        mut stream: Stream,
        leaves: bool,
    ) -> Result<Upgrade, HandshakeError> {
        let handshake = async {
            if let Some(tls) = &self.tls {
                if !tls.admits(stream.peer_addr()?.ip()) {
                    return Err(HandshakeError::refused("over connection_rate_limit"));
                }
                stream = tls.accept(stream).await?;
            }
            wire::respond(stream, &self.options, leaves).await
        };
        timeout(self.options.handshake_timeout, handshake).await?
    }
}
