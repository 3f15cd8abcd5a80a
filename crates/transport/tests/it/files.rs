//! PEM files, right and wrong. Those in `keys/` are from openssl, and protect nothing.

use std::fs;

use gnatwire_testkit::certificates::Authority;
use gnatwire_transport::{CipherSuite, Pem, PemRole, TlsAcceptor, TlsConnector, TlsOptions};

use crate::{PATIENCE, assert_fails, shake, showing, trusting};

/// A PKCS#1 key, then its self-signed certificate.
const RSA: &str = include_str!("keys/rsa.pem");
/// EC PARAMETERS, a SEC1 key, then its self-signed certificate.
const EC: &str = include_str!("keys/ec.pem");

#[tokio::test]
async fn what_openssl_and_editors_write_is_read() {
    let edits: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.replace('\n', " \n    "),
        |text| format!("Bag Attributes\n    friendlyName: é\n{}", text.trim_end()),
    ];
    for text in [RSA, EC].into_iter().flat_map(|text| edits.map(|edit| edit(text))) {
        let all = Pem::memory(text);
        let options =
            TlsOptions::new().identity(all.clone(), all.clone()).ca(all).timeout(PATIENCE);
        let (server, client) = shake(&options, &options).await;
        assert_eq!(server.unwrap().tls().unwrap().cipher, CipherSuite::Aes128Gcm);
        assert!(client.unwrap().tls().unwrap().is_valid_for("localhost"));
    }
}

#[tokio::test]
async fn a_version_1_certificate_can_be_shown_and_its_refusal_says_why() {
    let old = Pem::memory(include_str!("keys/rsa-version-1.pem"));
    let options =
        TlsOptions::new().identity(old.clone(), Pem::memory(RSA)).ca(old).timeout(PATIENCE);
    assert_fails(shake(&options, &options).await.1, "X.509 version 1");
}

#[tokio::test]
async fn a_chain_is_shown_whole() {
    let root = Authority::new();
    let issued = root.intermediate().intermediate().issue(&["localhost"]);
    let client = shake(&showing(&issued), &trusting(&root)).await.1.unwrap();
    assert_eq!(client.tls().unwrap().certificates.len(), 3);
}

#[test]
fn a_wrong_file_is_named_with_its_cause() {
    use PemRole::{Ca, Certificate, Key};

    let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::new());
    let (good, other) = (authority.issue(&["localhost"]), authority.issue(&["localhost"]));
    let (certificate, key) = good.write(folder.path(), "good");
    let backwards = format!("{}{}", authority.pem(), good.certificate);
    let scrambled = good.key.replacen('M', "!", 1);
    let cases: &[(_, Option<&[u8]>, _)] = &[
        (Certificate, None, "cannot be read"),
        (Key, None, "cannot be read"),
        (Ca, None, "cannot be read"),
        (Certificate, Some(b"\n"), "is empty"),
        (Certificate, Some(b"hello"), "is not PEM"),
        (Certificate, Some(b"\xff\xfe-\0-\0"), "UTF-16"),
        (Certificate, Some(&good.der), "DER"),
        (Certificate, Some(good.key.as_bytes()), "swapped"),
        (Certificate, Some(&good.certificate.as_bytes()[..200]), "cut short"),
        (Certificate, Some(backwards.as_bytes()), "wrong order"),
        (Key, Some(good.certificate.as_bytes()), "swapped"),
        (Key, Some(other.key.as_bytes()), "does not match the certificate"),
        (Key, Some(scrambled.as_bytes()), "not base64"),
        (Key, Some(include_bytes!("keys/encrypted-pkcs8.pem")), "is encrypted"),
        (Key, Some(include_bytes!("keys/encrypted-sec1.pem")), "is encrypted"),
        (Key, Some(include_bytes!("keys/p521.pem")), "P-256 or P-384"),
        (Ca, Some(good.key.as_bytes()), "no certificate"),
        (Ca, Some(b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"), "damaged"),
    ];
    for (number, &(role, bytes, cause)) in cases.iter().enumerate() {
        let path = folder.path().join(format!("wrong-{number}"));
        bytes.inspect(|bytes| fs::write(&path, bytes).unwrap());
        let options = match role {
            Certificate => TlsOptions::new().identity(&path, &key),
            Key => TlsOptions::new().identity(&certificate, &path),
            _ => TlsOptions::new().identity(&certificate, &key).ca(&path),
        };
        let error = TlsAcceptor::new(&options).unwrap_err();
        assert_eq!(error, TlsConnector::new(&options).unwrap_err());
        assert_eq!(error.culprit(), Some((role, &Pem::File(path))), "{error}");
        assert_fails(Err::<(), _>(&error), &format!("wrong-{number}"));
        assert_fails(Err::<(), _>(&error), cause);
    }
    assert_fails(TlsAcceptor::new(&TlsOptions::new()), "needs a certificate");
}

#[test]
fn a_key_is_never_shown() {
    let issued = Authority::new().issue(&["localhost"]);
    let mistaken = TlsOptions::new().identity(Pem::memory(&issued.certificate), &issued.key);
    let error = TlsAcceptor::new(&mistaken).unwrap_err();
    assert_fails(Err::<(), _>(&error), "use Pem::memory");
    let acceptor = TlsAcceptor::new(&showing(&issued)).unwrap();
    let shown = format!("{mistaken:?} {error} {error:?} {acceptor:?}");
    assert!(!shown.contains(issued.key.lines().nth(2).unwrap()), "{shown}");
}
