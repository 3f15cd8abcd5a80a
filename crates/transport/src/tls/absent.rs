//! What stands in for the engine without the `tls` feature: one that cannot be made.

use tokio::net::TcpStream;

use super::sides::Current;
use crate::{HandshakeError, Stream, TlsError, TlsOptions};

#[derive(Debug)]
pub(super) enum Engine {}

impl Engine {
    pub(super) fn accepting(_: &TlsOptions) -> Result<Self, TlsError> {
        Err(TlsError::new("this build has no TLS: turn on the Cargo feature `tls`"))
    }

    pub(super) fn dialling(options: &TlsOptions) -> Result<Self, TlsError> {
        Self::accepting(options)
    }

    pub(super) async fn shake_hands(
        &self,
        _: TcpStream,
        _: &str,
        _: &Current,
    ) -> Result<Stream, HandshakeError> {
        match *self {}
    }
}

pub(super) fn names_host(_: &[u8], _: &str) -> bool {
    false
}
