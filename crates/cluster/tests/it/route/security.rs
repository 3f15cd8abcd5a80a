//! Who is let in.

use std::time::Duration;

use gnatwire_cluster::{Authorization, Compression};
use gnatwire_testkit::certificates::Authority;
use gnatwire_transport::{ClientCertificates, Pem, TlsOptions};
use tokio::net::TcpListener;

use super::*;
use crate::rig::next;

fn guarded(options: RouteOptions, password: &str) -> RouteOptions {
    options.authorization(Authorization::new("route", password))
}

fn tls(issuer: &Authority, trusted: &Authority, host: &str) -> TlsOptions {
    let issued = issuer.issue(&[host]);
    let identity =
        TlsOptions::new().identity(Pem::memory(issued.certificate), Pem::memory(issued.key));
    identity.ca(Pem::memory(trusted.pem())).timeout(Duration::from_secs(20))
}

#[tokio::test]
async fn credentials_are_checked_and_presented_to_discovered_servers() {
    let mut options = guarded(cluster(), "right");
    options.compression = Compression::Fast;
    let mut a = server("a", options).await;
    for options in [joining(&a), guarded(joining(&a), "wrong")] {
        let mut stranger = server("x", options).await;
        let told = Reason::PeerError("Authorization Violation".to_owned());
        assert_eq!(dial_failure(&mut stranger).await, told);
        assert_eq!(refusal(&mut a).await, Reason::Authentication);
    }
    let mut in_url = joining(&a);
    (in_url.routes[0].user, in_url.routes[0].password) = ("route".to_owned(), "right".to_owned());
    let b = server("b", in_url).await;
    let c = server("c", guarded(joining(&a), "right")).await;
    meshed(&[&a, &b, &c]).await;
    assert!(!format!("{:?}{:?}{:?}", b.options, c.options, a.links.links()).contains("right"));
}

#[tokio::test]
async fn what_lets_any_client_in_lets_no_route_in() {
    let mut a = server("a", guarded(cluster(), "right")).await;
    let mut clients = gnatwire_auth::Options::default();
    clients.users.push(gnatwire_auth::User::password("guest", "welcome"));
    clients.no_auth_user = Some("guest".to_owned());
    let key = gnatwire_auth::ServerKey::generate();
    let _auth = gnatwire_auth::Auth::start(&a.broker, clients, key).await.unwrap();
    assert!(a.wire_client().exchange("CONNECT {\"verbose\":false}\n").await.is_empty());

    for credentials in ["", r#""user":"guest","pass":"welcome","#] {
        let mut peer = Script::dial(&a.links.route_address().unwrap()).await;
        let opening = opening("PEER", "").replacen('{', &format!("{{{credentials}"), 1);
        assert_eq!(peer.exchange(&opening).await, ["-ERR 'Authorization Violation'"]);
        drop(peer);
        assert_eq!(refusal(&mut a).await, Reason::Authentication);
    }
}

#[tokio::test]
async fn a_reload_of_the_password_drops_the_routes_that_lack_it() {
    let mut a = server("a", guarded(cluster(), "old")).await;
    let mut b = server("b", guarded(joining(&a), "old")).await;
    meshed(&[&a, &b]).await;
    let new = Some(Authorization::new("route", "new"));
    a.reload(|options| routes(options).authorization = new.clone());
    assert_eq!(link_down(&mut a).await, Reason::Authentication);
    assert_eq!(refusal(&mut a).await, Reason::Authentication);
    b.reload(|options| routes(options).authorization = new);
    meshed(&[&a, &b]).await;
}

#[tokio::test]
async fn nothing_counts_before_a_proper_handshake() {
    let mut a = server("a", guarded(cluster(), "right")).await;
    let all = a.broker.client().subscribe(">").await.unwrap();
    let connect = "CONNECT {\"user\":\"route\",\"pass\":\"right\",\"cluster\":\"c\"}\n";
    for text in [
        "RMSG $G x 0\n\n".to_owned(),
        "RS+ $G >\n".to_owned(),
        "INFO {\"server_id\":\"X\",\"cluster\":\"c\"}\n".to_owned(),
        "CONNECT {\n".to_owned(),
        format!("CONNECT {{\"name\":\"{}", "x".repeat(40_000)),
        "+OK\n".repeat(8000),
        connect.replace("route", "other"),
        connect.replace('{', "{\"lang\":\"go\","),
        connect.repeat(2),
        format!("{connect}RMSG $G x 0\n\n"),
        format!("{connect}INFO {{\"server_id\":\"two words\"}}\n"),
    ] {
        let mut peer = Script::dial(&a.links.route_address().unwrap()).await;
        peer.send(&text).await;
        assert_ne!(refusal(&mut a).await, Reason::Timeout, "{text:.40}");
        while let Some(line) = peer.line().await {
            assert!(line.starts_with("INFO") || line.starts_with("-ERR"), "{line}");
        }
    }
    assert_eq!((all.pending(), a.links.links().len()), (0, 0));

    a.reload(|options| routes(options).tuning.handshake_timeout = Duration::from_millis(5));
    let _silent = Script::dial(&a.links.route_address().unwrap()).await;
    assert_eq!(refusal(&mut a).await, Reason::Timeout);
}

#[tokio::test]
async fn a_client_port_is_named_as_the_mistake_and_gets_no_credentials() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let options = cluster().route(url(&listener.local_addr().unwrap().into()));
    let mut a = server("a", guarded(options, "right")).await;
    let mut port = Script::new(soon(listener.accept()).await.unwrap().0);
    port.send("INFO {\"server_id\":\"X\",\"client_id\":5,\"auth_required\":true}\n").await;
    assert!(dial_failure(&mut a).await.to_string().contains("port for clients"));
    assert_eq!(port.line().await, None);
}

#[tokio::test]
async fn a_mesh_forms_over_tls_with_certificates_for_the_seeds_name_alone() {
    let ca = Authority::new();
    let secured = || cluster().tls(tls(&ca, &ca, "localhost"));
    let a = server("a", secured()).await;
    let seed = url(&Address::new("localhost", a.links.route_address().unwrap().port));
    let b = server("b", secured().route(seed.clone())).await;
    let c = server("c", secured().route(seed)).await;
    let mut all = c.broker.client().subscribe(">").await.unwrap();
    meshed(&[&a, &b, &c]).await;
    assert!(b.links.links().iter().all(|link| link.peer.tls.is_some()));
    b.broker.client().publish("x", vec![7; 200_000]).await.unwrap();
    assert_eq!(next(&mut all).await.payload.len(), 200_000);
}

#[tokio::test]
async fn both_sides_check_certificates_and_take_new_ones_on_a_reload() {
    let (ca, rogue) = (Authority::new(), Authority::new());
    let mut a = server("a", cluster().tls(tls(&ca, &ca, "127.0.0.1"))).await;
    let mut b = server("b", joining(&a).tls(tls(&ca, &rogue, "127.0.0.1"))).await;
    assert!(matches!(dial_failure(&mut b).await, Reason::Transport(_)));
    drop(b);
    a.reload(|options| {
        let known = tls(&ca, &ca, "127.0.0.1").client_certificates(ClientCertificates::KnownUrls);
        routes(options).tls = Some(known);
    });
    let unknown = server("u", joining(&a).tls(tls(&ca, &ca, "127.0.0.1"))).await;
    while refusal(&mut a).await != Reason::Authentication {}
    drop(unknown);

    a.reload(|options| routes(options).tls = Some(tls(&ca, &ca, "127.0.0.1")));
    let mut b = server("b", joining(&a).tls(tls(&rogue, &ca, "127.0.0.1"))).await;
    dial_failure(&mut b).await;
    assert!(a.links.links().is_empty());
    b.reload(|options| routes(options).tls = Some(tls(&ca, &ca, "127.0.0.1")));
    meshed(&[&a, &b]).await;
}
