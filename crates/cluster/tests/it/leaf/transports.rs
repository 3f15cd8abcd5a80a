//! TLS, WebSocket and S2.

use gnatwire_auth::User;
use gnatwire_cluster::Compression;
use gnatwire_testkit::certificates::{Authority, Issued, Names};
use gnatwire_transport::{
    ClientCertificates, HandshakeFirst, Pem, TlsOptions, WebSocketAcceptor, WebSocketOptions,
};
use tokio::net::TcpListener;

use super::*;

fn trusting(authority: &Authority) -> TlsOptions {
    TlsOptions::new().ca(Pem::memory(authority.pem())).timeout(Duration::from_secs(20))
}

fn showing(authority: &Authority, issued: Issued) -> TlsOptions {
    trusting(authority).identity(Pem::memory(issued.certificate), Pem::memory(issued.key))
}

fn serving(authority: &Authority) -> TlsOptions {
    showing(authority, authority.issue(&["127.0.0.1"]))
}

#[tokio::test]
async fn tls_may_come_before_or_after_the_first_info() {
    use HandshakeFirst::{Always, Fallback, Never};
    let authority = Authority::new();
    let (short, long) = (Fallback(Duration::from_millis(1)), Fallback(Duration::from_secs(20)));
    for (at_hub, at_leaf) in [(Never, Never), (Always, Always), (short, Never), (long, Always)] {
        let hub = server("hub", listening().tls(serving(&authority).handshake_first(at_hub))).await;
        let leaf = leaf("leaf", to(&hub).tls(trusting(&authority).handshake_first(at_leaf))).await;
        assert_eq!(crossing(&leaf, &hub, &["x"]).await, ["x"]);
        assert!(leaf_links(&hub)[0].peer.tls.is_some());
    }
}

#[tokio::test]
async fn a_leaf_gives_its_password_to_no_hub_that_it_cannot_verify() {
    let authority = Authority::new();
    let misnamed = showing(&authority, authority.issue(&["elsewhere.test"]));
    for hub in [listening(), listening().tls(serving(&Authority::new())), listening().tls(misnamed)]
    {
        let hub = server("hub", hub).await;
        let mut leaf =
            server("leaf", dialling(to(&hub).password("u", "p").tls(trusting(&authority)))).await;
        assert!(matches!(dial_failure(&mut leaf).await, Reason::Transport(_)));
    }
}

#[tokio::test]
async fn a_certificate_names_the_leafs_user() {
    let authority = Authority::new();
    let tls = serving(&authority).client_certificates(ClientCertificates::NameUser);
    let hub =
        server("hub", listening().tls(tls).user(User::certificate("edge.test").in_account("A")))
            .await;
    let as_host = |host| {
        let issued = authority.issue_to(Names { hosts: &[host], ..Names::default() });
        to(&hub).tls(showing(&authority, issued))
    };
    let _leaf = leaf("leaf", as_host("edge.test")).await;
    assert_eq!(leaf_links(&hub)[0].peer.account.as_deref(), Some("A"));
    let mut near_miss = server("near", dialling(as_host("edge.test.example"))).await;
    assert_eq!(dial_failure(&mut near_miss).await, says("Authorization Violation"));
}

#[tokio::test]
async fn a_reload_reads_certificates_again() {
    let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::new());
    let hub = server("hub", listening().tls(serving(&authority))).await;
    let tls = TlsOptions::new().ca(Authority::new().write(folder.path()));
    let mut leaf = server("leaf", dialling(to(&hub).tls(tls))).await;
    assert!(matches!(dial_failure(&mut leaf).await, Reason::Transport(_)));
    authority.write(folder.path());
    leaf.reload(|_| {});
    assert_eq!(crossing(&leaf, &hub, &["x"]).await, ["x"]);
}

#[tokio::test]
async fn a_leaf_connects_over_websocket_with_or_without_tls() {
    let authority = Authority::new();
    for scheme in ["ws", "wss"] {
        let hub = server("hub", listening()).await;
        let mut options = WebSocketOptions::new(any_port());
        options.tls = (scheme == "wss").then(|| serving(&authority));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut remote =
            Remote::new(format!("{scheme}://{}", listener.local_addr().unwrap()).parse().unwrap());
        remote.tls = (scheme == "wss").then(|| trusting(&authority));
        let leaf = server("leaf", dialling(remote)).await;

        let (stream, peer) = soon(listener.accept()).await.unwrap();
        let upgrade = WebSocketAcceptor::new(&options).unwrap().accept(stream.into(), true).await;
        hub.links.leaf_door().accept(upgrade.unwrap().stream, peer, false);
        assert_eq!(crossing(&leaf, &hub, &["up"]).await, ["up"]);
        assert_eq!(crossing(&hub, &leaf, &["down"]).await, ["down"]);
        let link = &leaf_links(&hub)[0];
        assert!(link.peer.websocket && link.compression != Compression::Off);
    }
}

#[tokio::test]
async fn large_messages_survive_each_agreement_on_compression() {
    use Compression::{Accept, Auto, Best, Better, Fast, Off};
    let payload: Vec<u8> = (0..300_000u32).map(|n| (n % 251) as u8).collect();
    for (at_hub, at_leaf, used) in [
        (Off, Auto, (Off, Off)),
        (Auto, Off, (Off, Off)),
        (Accept, Accept, (Off, Off)),
        (Accept, Better, (Better, Better)),
        (Best, Fast, (Best, Fast)),
    ] {
        let mut options = listening();
        options.compression = at_hub;
        let hub = server("hub", options).await;
        let mut remote = to(&hub);
        remote.compression = at_leaf;
        let leaf = leaf("leaf", remote).await;
        for (from, to) in [(&leaf, &hub), (&hub, &leaf)] {
            let mut far = subscribe(to, "x").await;
            settle(&[from, to]).await;
            from.broker.client().publish("x", payload.clone()).await.unwrap();
            assert!(next(&mut far).await.payload == payload);
        }
        assert_eq!((leaf_links(&hub)[0].compression, leaf_links(&leaf)[0].compression), used);
    }
}
