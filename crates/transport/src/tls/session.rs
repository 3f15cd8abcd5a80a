use bytes::Bytes;

use super::{CipherSuite, TlsVersion, engine};

/// What a TLS handshake agreed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlsSession {
    /// The version in use.
    pub version: TlsVersion,
    /// The suite in use.
    pub cipher: CipherSuite,
    /// What the peer showed, in DER; empty if it showed nothing. The first is its own, and was
    /// verified, unless we dialled with `insecure`. The rest are only what it sent along.
    pub certificates: Vec<Bytes>,
}

impl TlsSession {
    /// Whether the peer's certificate is for `host`, a name or an IP address.
    pub fn is_valid_for(&self, host: &str) -> bool {
        self.certificates.first().is_some_and(|own| engine::names_host(own, host))
    }
}
