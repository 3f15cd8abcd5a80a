//! TLS. Only `engine` knows rustls; without the feature, `absent` stands in for it.

#[cfg(not(feature = "tls"))]
#[path = "absent.rs"]
mod engine;
#[cfg(feature = "tls")]
mod engine;
mod error;
mod names;
mod options;
mod rate;
mod session;
mod sides;

#[cfg(feature = "tls")]
pub(crate) use engine::{Decrypter, Encrypter};
pub use error::{PemRole, TlsError};
pub use names::{CipherSuite, Curve, KeyPin, NameError, TlsVersion};
pub use options::{ClientCertificates, HandshakeFirst, Identity, Pem, TlsOptions};
pub use session::TlsSession;
pub use sides::{TlsAcceptor, TlsConnector, TlsReload};
