//! WebSocket (RFC 6455) as a stream of bytes.
//!
//! NATS gives frames and messages no meaning, so the framing here is our own and streams: payload is
//! unmasked in the caller's buffer as it arrives. The WebSocket crates hand over whole frames, which
//! would let a peer that has not authenticated make us hold a frame of the largest size allowed.
//! They also keep buffers while idle, and cannot leave frames unmasked for a leaf node.
//!
//! No extension is accepted, permessage-deflate included.

mod acceptor;
mod options;
#[cfg(not(feature = "websocket"))]
#[path = "absent.rs"]
mod wire;
#[cfg(feature = "websocket")]
mod wire;

pub use acceptor::{Cookies, Endpoint, Upgrade, WebSocketAcceptor, WebSocketError};
pub use options::{CookieNames, Origin, WebSocketOptions, WebSocketRequest};
#[cfg(feature = "websocket")]
pub(crate) use wire::{Receiver, Sender};

use crate::{HandshakeError, Stream, Url};

impl Stream {
    /// Asks the server at `url` for a leaf node's WebSocket, at the URL's path with `/leafnode` added.
    /// For `wss://`, add TLS first. The caller sets the time limit.
    pub async fn request_leaf_websocket(
        self,
        url: &Url,
        request: &WebSocketRequest,
    ) -> Result<Self, HandshakeError> {
        wire::request(self, url, request).await
    }
}
