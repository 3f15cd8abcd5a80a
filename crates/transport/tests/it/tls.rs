//! Who gets through a handshake.

use std::time::Duration;

use gnatwire_testkit::certificates::{Authority, Issued, Names};
use gnatwire_transport::{
    CipherSuite, ClientCertificates, Curve, HandshakeErrorKind, KeyPin, Pem, TlsAcceptor,
    TlsVersion,
};
use ring::digest::{SHA256, digest};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{assert_fails, meet, pair, shake, showing, trusting};

fn pin(issued: &Issued) -> KeyPin {
    KeyPin(digest(&SHA256, &issued.public_key).as_ref().try_into().unwrap())
}

fn expired() -> Names<'static> {
    Names { hosts: &["localhost"], expired: true, ..Names::default() }
}

#[tokio::test]
async fn a_dialler_checks_the_authority_the_name_and_the_date_unless_insecure() {
    let authority = Authority::new();
    for (issued, cause) in [
        (Authority::new().issue(&["localhost"]), "unknown authority"),
        (authority.issue(&["localhost.example"]), "not valid for name"),
        (authority.issue_to(expired()), "expired"),
    ] {
        let mut client = trusting(&authority);
        assert_fails(shake(&showing(&issued), &client).await.1, cause);
        client.insecure = true;
        shake(&showing(&issued), &client).await.1.unwrap();
    }
}

#[tokio::test]
async fn without_a_ca_only_the_systems_authorities_are_trusted() {
    let server = showing(&Authority::new().issue(&["localhost"]));
    assert_fails(shake(&server, &server).await.1, "unknown authority");
}

#[tokio::test]
async fn a_listener_asks_for_certificates_as_it_is_told() {
    use ClientCertificates::{KnownUrls, NameUser, NotAsked, Optional, Required};

    let authority = Authority::new();
    let ca = Pem::memory(authority.pem());
    let good = authority.issue(&["*.example.com", "127.0.0.1"]);
    for wanted in [NotAsked, Optional, Required, NameUser, KnownUrls] {
        let server = showing(&authority.issue(&["localhost"])).ca(ca.clone());
        let server = server.client_certificates(wanted);
        let stream = shake(&server, &showing(&good).ca(ca.clone())).await.0.unwrap();
        let session = stream.tls().unwrap();
        let anonymous = shake(&server, &trusting(&authority)).await.0;
        if wanted == NotAsked {
            assert!(session.certificates.is_empty() && anonymous.is_ok());
            continue;
        }
        assert_eq!(session.certificates, [&good.der[..]]);
        let hosts =
            ["a.example.com", "127.0.0.1", "example.com", "a.b.example.com", "127.0.0.2", ""];
        assert_eq!(
            hosts.map(|host| session.is_valid_for(host)),
            [true, true, false, false, false, false]
        );
        match wanted {
            Optional => assert!(anonymous.unwrap().tls().unwrap().certificates.is_empty()),
            _ => assert_fails(anonymous, "showed no certificate"),
        }
        for (bad, cause) in [
            (Authority::new().issue(&["a.example.com"]), "unknown authority"),
            (authority.issue_to(expired()), "expired"),
        ] {
            assert_fails(shake(&server, &showing(&bad).ca(ca.clone())).await.0, cause);
        }
    }
}

#[tokio::test]
async fn a_self_signed_peer_passes_only_if_it_is_listed_current_and_rightly_named() {
    let named = |hosts| Issued::self_signed(Names { hosts, ..Names::default() });
    let (good, twin, misnamed) = (named(&["localhost"]), named(&["localhost"]), named(&["other"]));
    let old = Issued::self_signed(expired());
    let ca = Pem::memory([&good, &misnamed, &old].map(|issued| &*issued.certificate).concat());
    let side = |issued: &Issued| {
        showing(issued).ca(ca.clone()).client_certificates(ClientCertificates::Required)
    };
    let (server, client) = shake(&side(&good), &side(&good)).await;
    assert!(server.is_ok() && client.is_ok());
    for (bad, cause) in [(&twin, "unknown authority"), (&old, "expired")] {
        assert_fails(shake(&side(bad), &side(&good)).await.1, cause);
        assert_fails(shake(&side(&good), &side(bad)).await.0, cause);
    }
    assert_fails(shake(&side(&misnamed), &side(&good)).await.1, "not valid for name");
}

#[tokio::test]
async fn the_name_asked_for_picks_the_certificate() {
    let authority = Authority::new();
    let (first, second) =
        (authority.issue(&["a.test", "127.0.0.1"]), authority.issue(&["*.b.test"]));
    let mut options = showing(&first);
    options.identities.extend(showing(&second).identities);
    let (acceptor, mut client) = (TlsAcceptor::new(&options).unwrap(), trusting(&authority));
    client.insecure = true;
    for (host, due) in
        [("a.test", &first), ("x.b.test", &second), ("127.0.0.1", &first), ("c", &first)]
    {
        let stream = meet(&acceptor, &client, host).await.1.unwrap();
        assert_eq!(stream.tls().unwrap().certificates[0], due.der, "{host}");
    }
}

#[tokio::test]
async fn curves_must_be_shared_and_old_suites_leave_tls_13_on() {
    let authority = Authority::new();
    let (mut server, mut client) =
        (showing(&authority.issue(&["localhost"])), trusting(&authority));
    server.cipher_suites = vec![CipherSuite::RsaAes256Gcm];
    server.curve_preferences = vec![Curve::P384];
    assert_eq!(shake(&server, &client).await.0.unwrap().tls().unwrap().version, TlsVersion::Tls13);
    client.curve_preferences = vec![Curve::X25519, Curve::P256];
    assert_fails(shake(&server, &client).await.0, "NoKxGroupsInCommon");
}

#[tokio::test]
async fn an_old_client_gets_a_listed_suite_unless_the_minimum_is_13() {
    use rustls::pki_types::{CertificateDer, pem::PemObject};

    let authority = Authority::new();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.pem().as_bytes()).unwrap()).unwrap();
    #[expect(deprecated, reason = "ring is the provider that the crate uses")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ClientConfig::builder_with_provider(provider.into());
    let config = config.with_protocol_versions(&[&rustls::version::TLS12]).unwrap();
    let config = config.with_root_certificates(roots).with_no_client_auth();
    let connector = tokio_rustls::TlsConnector::from(std::sync::Arc::new(config));

    let mut options = showing(&authority.issue(&["localhost"]));
    options.cipher_suites = vec![CipherSuite::EcdsaChaCha20];
    for (min_version, due) in [(TlsVersion::Tls12, true), (TlsVersion::Tls13, false)] {
        options.min_version = min_version;
        let (acceptor, (accepted, dialled)) = (TlsAcceptor::new(&options).unwrap(), pair().await);
        let dialling = connector.connect("localhost".try_into().unwrap(), dialled);
        let (server, _client) = tokio::join!(acceptor.accept(accepted), dialling);
        let agreed =
            server.ok().and_then(|stream| stream.tls().map(|tls| (tls.version, tls.cipher)));
        assert_eq!(agreed, due.then_some((TlsVersion::Tls12, CipherSuite::EcdsaChaCha20)));
    }
}

#[tokio::test]
async fn pins_bind_both_sides_and_open_streams_too() {
    let authority = Authority::new();
    let [hub, kept, dropped] = [(); 3].map(|()| authority.issue(&["localhost"]));
    let side = |issued| showing(issued).ca(Pem::memory(authority.pem()));
    let mut server = side(&hub).client_certificates(ClientCertificates::Optional);
    server.pinned_certs = vec![pin(&kept), pin(&dropped)];
    let acceptor = TlsAcceptor::new(&server).unwrap();
    assert_fails(meet(&acceptor, &side(&hub), "localhost").await.0, "not in pinned_certs");
    assert_fails(meet(&acceptor, &trusting(&authority), "localhost").await.0, "no certificate");
    let mut picky = side(&kept);
    (picky.pinned_certs, picky.insecure) = (vec![pin(&kept)], true);
    assert_fails(meet(&acceptor, &picky, "localhost").await.1, "not in pinned_certs");

    let (stays, _peer) = meet(&acceptor, &side(&kept), "localhost").await;
    let (goes, _other) = meet(&acceptor, &side(&dropped), "localhost").await;
    server.pinned_certs.pop();
    acceptor.prepare(&server).unwrap().apply();
    stays.unwrap().write_all(b"a").await.unwrap();
    let mut goes = goes.unwrap();
    assert_fails(goes.write_all(b"a").await, "not in pinned_certs");
    assert_fails(goes.read_u8().await, "not in pinned_certs");
}

#[tokio::test]
async fn a_silent_peer_times_out_and_a_plain_one_is_named() {
    let options = showing(&Authority::new().issue(&["localhost"]));
    let acceptor = TlsAcceptor::new(&options.timeout(Duration::from_secs(60))).unwrap();
    let (accepted, mut dialled) = pair().await;
    dialled.write_all(b"CONNECT {}\r\n").await.unwrap();
    assert!(!accepted.starts_tls().await.unwrap());
    assert_fails(acceptor.accept(accepted).await, "does not speak TLS");

    let (accepted, _silent) = pair().await;
    tokio::time::pause();
    assert_eq!(acceptor.accept(accepted).await.unwrap_err().kind(), HandshakeErrorKind::TimedOut);
}
