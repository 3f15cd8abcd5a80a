//! Our own certificates.

use std::sync::Arc;

use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::CertificateDer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::{names_host, pem};
use crate::{Identity, PemRole, TlsError};

pub(super) fn load(identity: &Identity) -> Result<Arc<CertifiedKey>, TlsError> {
    let chain = pem::certificates(PemRole::Certificate, &identity.certificate)?;
    let key_error = |cause: &str| TlsError::of(PemRole::Key, &identity.key, cause);
    let key = any_supported_type(&pem::key(&identity.key)?).map_err(|_| {
        key_error("is damaged, or not RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519")
    })?;
    // rustls's own check reads only X.509 version 3, and peers may well accept version 1.
    let holder = key.public_key().map_or(Some(0), |public| {
        let holds = |der: &CertificateDer<'_>| der.windows(public.len()).any(|at| *at == *public);
        chain.iter().position(holds)
    });
    match holder {
        Some(0) => Ok(Arc::new(CertifiedKey::new(chain, key))),
        Some(_) => Err(TlsError::of(
            PemRole::Certificate,
            &identity.certificate,
            "is in the wrong order: the key's own certificate must come first",
        )),
        None => {
            Err(key_error(&format!("does not match the certificate {:?}", identity.certificate)))
        }
    }
}

/// Shows the first certificate that suits the client, as Go does.
#[derive(Debug)]
pub(super) struct ByName(pub(super) Vec<Arc<CertifiedKey>>);

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let suits = |ours: &&Arc<CertifiedKey>| {
            let named = |name| ours.cert.first().is_some_and(|own| names_host(own, name));
            hello.server_name().is_none_or(named)
                && ours.key.choose_scheme(hello.signature_schemes()).is_some()
        };
        match &self.0[..] {
            [only] => Some(Arc::clone(only)),
            all => all.iter().find(suits).or(all.first()).cloned(),
        }
    }
}
