//! rustls with ring, set up as the options say.
//!
//! Sessions are not resumed: every connection shows its certificate to the authorities in force,
//! and there is no cache for peers to fill.

mod halves;
mod identity;
mod pem;
mod trust;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use ring::digest::{SHA256, digest};
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{cipher_suite, kx_group};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::{NoServerSessionStorage, ParsedCertificate};
use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{
    ClientConfig, Connection, Error, InvalidMessage, ServerConfig, SupportedCipherSuite,
    SupportedProtocolVersion,
};
use tokio::net::TcpStream;

pub(crate) use self::halves::{Decrypter, Encrypter};
use super::sides::Current;
use crate::stream::{ReadLayer, WriteLayer};
use crate::{
    CipherSuite, Curve, HandshakeError, KeyPin, Reader, Stream, TlsError, TlsOptions, TlsSession,
    TlsVersion, Writer,
};

static SUITES: [(CipherSuite, &SupportedCipherSuite); 9] = [
    (CipherSuite::Aes128Gcm, &cipher_suite::TLS13_AES_128_GCM_SHA256),
    (CipherSuite::Aes256Gcm, &cipher_suite::TLS13_AES_256_GCM_SHA384),
    (CipherSuite::ChaCha20, &cipher_suite::TLS13_CHACHA20_POLY1305_SHA256),
    (CipherSuite::EcdsaAes128Gcm, &cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    (CipherSuite::EcdsaAes256Gcm, &cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    (CipherSuite::EcdsaChaCha20, &cipher_suite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    (CipherSuite::RsaAes128Gcm, &cipher_suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
    (CipherSuite::RsaAes256Gcm, &cipher_suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    (CipherSuite::RsaChaCha20, &cipher_suite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
];

#[derive(Debug)]
pub(super) enum Engine {
    Accepting(Arc<ServerConfig>),
    Dialling(Arc<ClientConfig>),
}

impl Engine {
    pub(super) fn accepting(options: &TlsOptions) -> Result<Self, TlsError> {
        if options.identities.is_empty() {
            return Err(TlsError::new("a TLS listener needs a certificate and its key"));
        }
        let (provider, versions) = algorithms(options);
        let ours = options.identities.iter().map(identity::load).collect::<Result<_, _>>()?;
        let mut config = ServerConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&versions)
            .map_err(|error| TlsError::new(error.to_string()))?
            .with_client_cert_verifier(trust::of_clients(options, &provider)?)
            .with_cert_resolver(Arc::new(identity::ByName(ours)));
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Self::Accepting(Arc::new(config)))
    }

    pub(super) fn dialling(options: &TlsOptions) -> Result<Self, TlsError> {
        let (provider, versions) = algorithms(options);
        let ours = options.identities.first().map(identity::load).transpose()?;
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&versions)
            .map_err(|error| TlsError::new(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(trust::of_servers(options, &provider)?);
        let mut config = match ours {
            Some(ours) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(ours))),
            None => builder.with_no_client_auth(),
        };
        config.resumption = Resumption::disabled();
        Ok(Self::Dialling(Arc::new(config)))
    }

    /// rustls holds at most 64 KiB of a peer's handshake.
    pub(super) async fn shake_hands(
        &self,
        socket: TcpStream,
        host: &str,
        current: &Current,
    ) -> Result<Stream, HandshakeError> {
        let (socket, connection): (_, Connection) = match self {
            Self::Accepting(config) => {
                let handshake = tokio_rustls::TlsAcceptor::from(Arc::clone(config)).accept(socket);
                let (socket, connection) = handshake.await.map_err(explain)?.into_inner();
                (socket, connection.into())
            }
            Self::Dialling(config) => {
                let name = ServerName::try_from(host.to_owned()).map_err(|_| {
                    HandshakeError::refused(format!("no certificate can be for the host {host:?}"))
                })?;
                let connector = tokio_rustls::TlsConnector::from(Arc::clone(config));
                let handshake = connector.connect(name, socket);
                let (socket, connection) = handshake.await.map_err(explain)?.into_inner();
                (socket, connection.into())
            }
        };
        let session = describe(&connection)
            .ok_or_else(|| HandshakeError::refused("the handshake agreed on no cipher suite"))?;
        let key = session.certificates.first().and_then(|own| pin_of(own));
        let (reader, writer) = halves::split(socket, connection, key, Arc::clone(current))?;
        Ok(Stream {
            reader: Reader(ReadLayer::Tls(Box::new(reader))),
            writer: Writer(WriteLayer::Tls(Box::new(writer))),
            tls: Some(Box::new(session)),
        })
    }
}

fn algorithms(
    options: &TlsOptions,
) -> (Arc<CryptoProvider>, Vec<&'static SupportedProtocolVersion>) {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum exchange, but builds with any C compiler"
    )]
    let mut provider = rustls::crypto::ring::default_provider();
    let listed = &options.cipher_suites;
    provider.cipher_suites = (SUITES.iter())
        .filter(|(name, suite)| {
            suite.tls13().is_some() || listed.is_empty() || listed.contains(name)
        })
        .map(|(_, suite)| **suite)
        .collect();
    if !options.curve_preferences.is_empty() {
        let groups = options.curve_preferences.iter().map(|curve| match curve {
            Curve::X25519 => kx_group::X25519,
            Curve::P256 => kx_group::SECP256R1,
            Curve::P384 => kx_group::SECP384R1,
        });
        provider.kx_groups = groups.collect();
    }
    let has_old_suite = provider.cipher_suites.iter().any(|suite| suite.tls13().is_none());
    let speaks_old = has_old_suite && options.min_version == TlsVersion::Tls12;
    (Arc::new(provider), if speaks_old { vec![&TLS13, &TLS12] } else { vec![&TLS13] })
}

fn describe(connection: &Connection) -> Option<TlsSession> {
    let agreed = connection.negotiated_cipher_suite()?;
    let shown = connection.peer_certificates().unwrap_or_default();
    Some(TlsSession {
        version: if agreed.tls13().is_some() { TlsVersion::Tls13 } else { TlsVersion::Tls12 },
        cipher: SUITES.iter().find(|(_, suite)| **suite == agreed)?.0,
        certificates: shown.iter().map(|der| Bytes::copy_from_slice(der)).collect(),
    })
}

fn pin_of(certificate: &[u8]) -> Option<KeyPin> {
    let certificate = CertificateDer::from(certificate);
    let key = ParsedCertificate::try_from(&certificate).ok()?.subject_public_key_info();
    digest(&SHA256, &key).as_ref().try_into().ok().map(KeyPin)
}

pub(super) fn names_host(certificate: &[u8], host: &str) -> bool {
    let certificate = CertificateDer::from(certificate);
    match (ParsedCertificate::try_from(&certificate), ServerName::try_from(host)) {
        (Ok(parsed), Ok(name)) => rustls::client::verify_server_name(&parsed, &name).is_ok(),
        _ => false,
    }
}

/// Puts the usual failures in words that say what to change.
fn explain(error: io::Error) -> HandshakeError {
    let Some(cause) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) else {
        return error.into();
    };
    let known = match cause {
        Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            Some("the peer does not speak TLS")
        }
        Error::NoCertificatesPresented => Some("the peer showed no certificate"),
        _ => trust::explain(cause),
    };
    // The cause may quote names from the peer's certificate.
    let quoted = || cause.to_string().replace(char::is_control, "?").chars().take(512).collect();
    HandshakeError::refused(known.map_or_else(quoted, str::to_owned))
}
