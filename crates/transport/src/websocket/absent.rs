//! What stands in for the wire without the `websocket` feature.

use crate::{HandshakeError, Stream, Upgrade, Url, WebSocketOptions, WebSocketRequest};

const ABSENT: &str = "this build has no WebSocket: turn on the Cargo feature `websocket`";

pub(super) fn check(_: &WebSocketOptions) -> Result<(), String> {
    Err(ABSENT.to_owned())
}

pub(super) async fn respond(
    _: Stream,
    _: &WebSocketOptions,
    _: bool,
) -> Result<Upgrade, HandshakeError> {
    Err(HandshakeError::refused(ABSENT))
}

pub(super) async fn request(
    _: Stream,
    _: &Url,
    _: &WebSocketRequest,
) -> Result<Stream, HandshakeError> {
    Err(HandshakeError::refused(ABSENT))
}
