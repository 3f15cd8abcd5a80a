//! Whose certificates are believed.
//!
//! These are rustls's checks, with one addition. `openssl req -x509` marks a self-signed certificate
//! as an authority, and rustls lets no authority be a peer. Go does, if that very certificate is in
//! `ca_file`, and small deployments rely on it; so do we.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
};

use super::pem;
use crate::{ClientCertificates, Pem, PemRole, TlsError, TlsOptions};

#[derive(Debug)]
struct Authorities {
    roots: Arc<RootCertStore>,
    /// The certificates of `ca_file`, as they stand there.
    listed: Vec<CertificateDer<'static>>,
}

impl Authorities {
    fn load(ca: Option<&Pem>) -> Result<Self, TlsError> {
        let mut roots = RootCertStore::empty();
        let Some(ca) = ca else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            return Ok(Self { roots: Arc::new(roots), listed: Vec::new() });
        };
        let listed = pem::certificates(PemRole::Ca, ca)?;
        roots.add_parsable_certificates(listed.iter().cloned());
        if roots.is_empty() {
            return Err(TlsError::of(
                PemRole::Ca,
                ca,
                "is damaged: no block is an X.509 certificate",
            ));
        }
        Ok(Self { roots: Arc::new(roots), listed })
    }

    /// webpki looks at the dates before it finds this fault, so an expired one is not excused.
    fn excuse(&self, error: Error, shown: &CertificateDer<'_>) -> Result<(), Error> {
        let is_authority = matches!(webpki_cause(&error), Some(webpki::Error::CaUsedAsEndEntity));
        if is_authority && self.listed.contains(shown) { Ok(()) } else { Err(error) }
    }
}

fn webpki_cause(error: &Error) -> Option<&webpki::Error> {
    match error {
        Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}

pub(super) fn explain(error: &Error) -> Option<&'static str> {
    match (error, webpki_cause(error)) {
        (Error::InvalidCertificate(CertificateError::UnknownIssuer), _)
        | (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
            Some("the peer's certificate is signed by an unknown authority")
        }
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            Some("the peer's certificate is X.509 version 1: issue it again, with extensions")
        }
        _ => None,
    }
}

pub(super) fn of_servers(
    options: &TlsOptions,
    provider: &CryptoProvider,
) -> Result<Arc<dyn ServerCertVerifier>, TlsError> {
    let authorities = (!options.insecure).then(|| Authorities::load(options.ca.as_ref()));
    Ok(Arc::new(Servers {
        authorities: authorities.transpose()?,
        algorithms: provider.signature_verification_algorithms,
    }))
}

pub(super) fn of_clients(
    options: &TlsOptions,
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    if options.client_certificates == ClientCertificates::NotAsked {
        // A wrong file is reported now, not on the day that `verify` is turned on.
        options.ca.as_ref().map(|ca| Authorities::load(Some(ca))).transpose()?;
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let authorities = Authorities::load(options.ca.as_ref())?;
    let roots = Arc::clone(&authorities.roots);
    let mut builder = WebPkiClientVerifier::builder_with_provider(roots, Arc::clone(provider));
    if options.ca.is_none() {
        builder = builder.clear_root_hint_subjects();
    }
    let checks = builder.build().map_err(|_| {
        TlsError::new("verifying clients needs a CA, and the system has none: give a ca_file")
    })?;
    let required = options.client_certificates.are_required();
    Ok(Arc::new(Clients { authorities, checks, required }))
}

#[derive(Debug)]
struct Servers {
    /// `None` is `insecure`. The server must still hold the key it shows, so pins keep their worth.
    authorities: Option<Authorities>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Servers {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(authorities) = &self.authorities {
            let (parsed, roots) = (ParsedCertificate::try_from(shown)?, &authorities.roots);
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )
            .or_else(|error| authorities.excuse(error, shown))?;
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, shown, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, shown, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[derive(Debug)]
struct Clients {
    authorities: Authorities,
    checks: Arc<dyn ClientCertVerifier>,
    required: bool,
}

impl ClientCertVerifier for Clients {
    fn client_auth_mandatory(&self) -> bool {
        self.required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.checks.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.checks.verify_client_cert(shown, intermediates, now).or_else(|error| {
            self.authorities.excuse(error, shown).map(|()| ClientCertVerified::assertion())
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.checks.verify_tls12_signature(message, shown, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.checks.verify_tls13_signature(message, shown, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.checks.supported_verify_schemes()
    }
}
