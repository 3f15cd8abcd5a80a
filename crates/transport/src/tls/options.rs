use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{CipherSuite, Curve, KeyPin, TlsVersion};

/// One `tls { }` block. The same options serve for accepting and for dialling.
///
/// ```
/// use gnatwire_transport::{ClientCertificates, TlsOptions};
///
/// let mutual = TlsOptions::new()
///     .identity("server.pem", "server-key.pem")
///     .ca("ca.pem")
///     .client_certificates(ClientCertificates::Required);
/// assert_eq!(mutual.identities.len(), 1);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlsOptions {
    /// Our certificates (`cert_file` and `key_file`, or `certs`). A listener needs one. It shows the
    /// first that fits the name the client asks for, or else the first of all.
    pub identities: Vec<Identity>,
    /// The authorities that vouch for peers (`ca_file`). `None`: the system's.
    pub ca: Option<Pem>,
    /// What a listener asks of those who connect.
    pub client_certificates: ClientCertificates,
    /// When dialling, believe any certificate. Anyone on the path can then pose as the server.
    pub insecure: bool,
    /// How long a handshake may take. 2 seconds by default.
    pub timeout: Duration,
    /// Whether the handshake comes before INFO.
    pub handshake_first: HandshakeFirst,
    /// The oldest version spoken. 1.2 by default.
    pub min_version: TlsVersion,
    /// The suites of TLS 1.2. Empty: all. Those of TLS 1.3 are always on.
    pub cipher_suites: Vec<CipherSuite>,
    /// The key exchanges, best first. Empty: all.
    pub curve_preferences: Vec<Curve>,
    /// If there are any, the peer's certificate must hold one of these keys, besides being valid.
    pub pinned_certs: Vec<KeyPin>,
    /// The most handshakes in a second from one IP address. 0: any number.
    pub connection_rate_limit: u32,
}

impl Default for TlsOptions {
    fn default() -> Self {
        Self {
            identities: Vec::new(),
            ca: None,
            client_certificates: ClientCertificates::default(),
            insecure: false,
            timeout: Duration::from_secs(2),
            handshake_first: HandshakeFirst::default(),
            min_version: TlsVersion::default(),
            cipher_suites: Vec::new(),
            curve_preferences: Vec::new(),
            pinned_certs: Vec::new(),
            connection_rate_limit: 0,
        }
    }
}

impl TlsOptions {
    /// No certificate of our own, and trust in the system's authorities.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a certificate, followed by its intermediates, and its key.
    #[must_use]
    pub fn identity(mut self, certificate: impl Into<Pem>, key: impl Into<Pem>) -> Self {
        self.identities.push(Identity::new(certificate, key));
        self
    }

    /// Trusts these authorities in place of the system's.
    #[must_use]
    pub fn ca(mut self, authorities: impl Into<Pem>) -> Self {
        self.ca = Some(authorities.into());
        self
    }

    /// Sets what a listener asks of those who connect.
    #[must_use]
    pub fn client_certificates(mut self, wanted: ClientCertificates) -> Self {
        self.client_certificates = wanted;
        self
    }

    /// Sets whether the handshake comes before INFO.
    #[must_use]
    pub fn handshake_first(mut self, first: HandshakeFirst) -> Self {
        self.handshake_first = first;
        self
    }

    /// Sets how long a handshake may take.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

/// A certificate with its key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The certificate, then any intermediates.
    pub certificate: Pem,
    /// The key, not encrypted: PKCS#8, PKCS#1 or SEC1. It may be in the certificate's file.
    pub key: Pem,
}

impl Identity {
    /// Pairs a certificate with its key.
    pub fn new(certificate: impl Into<Pem>, key: impl Into<Pem>) -> Self {
        Self { certificate: certificate.into(), key: key.into() }
    }
}

/// Where PEM text is. A path or a string converts to [`Pem::File`].
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pem {
    /// In a file, which is read at the start and at each reload.
    File(PathBuf),
    /// Here. `Debug` does not show it.
    Memory(Arc<[u8]>),
}

impl Pem {
    /// PEM text that the program holds.
    pub fn memory(text: impl AsRef<[u8]>) -> Self {
        Self::Memory(text.as_ref().into())
    }

    /// The path, unless this is text that was mistaken for one, which may be a key.
    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) if !path.to_string_lossy().contains("-----BEGIN") => Some(path),
            _ => None,
        }
    }
}

impl<P: Into<PathBuf>> From<P> for Pem {
    fn from(path: P) -> Self {
        Self::File(path.into())
    }
}

impl fmt::Debug for Pem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            Some(path) => path.fmt(f),
            None => f.write_str("(in memory)"),
        }
    }
}

/// What a listener asks of those who connect.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientCertificates {
    /// Nothing.
    #[default]
    NotAsked,
    /// A certificate from a trusted authority, or none (`verify: optional`).
    Optional,
    /// A certificate from a trusted authority (`verify`).
    Required,
    /// The same, and it names the user (`verify_and_map`).
    NameUser,
    /// The same, and it is for the host of a configured URL (`verify_cert_and_check_known_urls`).
    /// The link checks that, with [`TlsSession::is_valid_for`](crate::TlsSession::is_valid_for).
    KnownUrls,
}

impl ClientCertificates {
    /// Whether a peer must show a certificate.
    pub fn are_required(self) -> bool {
        !matches!(self, Self::NotAsked | Self::Optional)
    }
}

/// Whether the TLS handshake comes before the server's INFO.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum HandshakeFirst {
    /// INFO is sent in the clear, and then the handshake follows.
    #[default]
    Never,
    /// Nothing is sent in the clear.
    Always,
    /// A peer that has not begun the handshake after this long is sent INFO in the clear.
    Fallback(Duration),
}

impl HandshakeFirst {
    /// What `handshake_first: "auto"` means.
    pub const AUTO: Self = Self::Fallback(Duration::from_millis(50));
}
