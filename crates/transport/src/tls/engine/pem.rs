//! Reads PEM as tools and editors leave it, and says what is wrong with a file that is not.

use std::fs::File;
use std::io::Read;

use rustls::pki_types::pem::{Error, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::{Pem, PemRole, TlsError};

/// Far more than a bundle of every public authority.
const LARGEST: u64 = 16 << 20;
/// How DER starts.
const SEQUENCE: u8 = 0x30;

/// At least one certificate.
pub(super) fn certificates(
    role: PemRole,
    pem: &Pem,
) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let error = |cause: &str| TlsError::of(role, pem, cause);
    let text = text(pem).map_err(|cause| error(&cause))?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    match found {
        Ok(found) if !found.is_empty() => Ok(found),
        Err(damage) => Err(error(describe(&damage))),
        Ok(_) if text.contains("PRIVATE KEY-----") => {
            Err(error("holds a key and no certificate: are the two swapped?"))
        }
        Ok(_) if text.contains("CERTIFICATE REQUEST-----") => {
            Err(error("holds a signing request, not the certificate that was issued for it"))
        }
        Ok(_) => Err(error("has no BEGIN CERTIFICATE block")),
    }
}

pub(super) fn key(pem: &Pem) -> Result<PrivateKeyDer<'static>, TlsError> {
    let error = |cause: &str| TlsError::of(PemRole::Key, pem, cause);
    let text = text(pem).map_err(|cause| error(&cause))?;
    if text.contains("BEGIN ENCRYPTED") || text.contains("4,ENCRYPTED") {
        return Err(error("is encrypted: remove the passphrase with `openssl pkey`"));
    }
    PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|damage| match damage {
        Error::NoItemsFound if text.contains("BEGIN CERTIFICATE") => {
            error("holds a certificate and no key: are the two swapped?")
        }
        Error::NoItemsFound => error("has no private key in PKCS#8, PKCS#1 or SEC1 form"),
        damage => error(describe(&damage)),
    })
}

/// The text, with no byte order mark, indentation or carriage return.
fn text(pem: &Pem) -> Result<String, String> {
    let mut read = Vec::new();
    let bytes = match (pem, pem.path()) {
        (Pem::Memory(bytes), _) => &bytes[..],
        (_, None) => return Err("is PEM text given as a path: use Pem::memory".to_owned()),
        (_, Some(path)) => {
            let result =
                File::open(path).and_then(|file| file.take(LARGEST).read_to_end(&mut read));
            if result.map_err(|error| format!("cannot be read: {error}"))? as u64 == LARGEST {
                return Err("is too large to be PEM".to_owned());
            }
            &read
        }
    };
    let text = String::from_utf8_lossy(bytes);
    if text.contains("-----BEGIN") {
        let lines = text.split(['\r', '\n']).map(|line| line.trim_start_matches('\u{feff}').trim());
        return Ok(lines.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect());
    }
    let cause = match bytes {
        _ if text.trim().is_empty() => "is empty",
        [SEQUENCE, ..] => "is binary (DER or PKCS#12), not PEM: convert it with openssl",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "is UTF-16: save it as ASCII",
        _ => "is not PEM: it has no -----BEGIN line",
    };
    Err(cause.to_owned())
}

/// Never quotes the text, which may be a key.
fn describe(damage: &Error) -> &'static str {
    match damage {
        Error::MissingSectionEnd { .. } => "is cut short: a block has no -----END line",
        Error::IllegalSectionStart { .. } => "has a damaged -----BEGIN line",
        _ => "is damaged: a block is not base64",
    }
}
