//! Who is let in.

use gnatwire_cluster::Authorization;
use gnatwire_testkit::certificates::Authority;
use gnatwire_transport::{Pem, TlsOptions};

use super::*;

fn guarded(options: GatewayOptions, password: &str) -> GatewayOptions {
    options.authorization(Authorization::new("gate", password))
}

fn tls(issuer: &Authority, trusted: &Authority) -> TlsOptions {
    let issued = issuer.issue(&["127.0.0.1"]);
    let identity =
        TlsOptions::new().identity(Pem::memory(issued.certificate), Pem::memory(issued.key));
    identity.ca(Pem::memory(trusted.pem())).timeout(Duration::from_secs(20))
}

#[tokio::test]
async fn credentials_are_checked_presented_when_dialling_back_and_checked_again_on_a_reload() {
    let mut east = server(guarded(cluster("east"), "old")).await;
    let mut stranger = server(guarded(joining("x", &east), "wrong")).await;
    let told = Reason::PeerError("Authorization Violation".to_owned());
    assert_eq!(dial_failure(&mut stranger).await, told);
    assert_eq!((refusal(&mut east).await, known(&east)), (Reason::Authentication, vec![]));
    drop(stranger);

    let mut in_url = joining("north", &east);
    let url = &mut in_url.gateways[0].urls[0];
    (url.user, url.password) = ("gate".to_owned(), "old".to_owned());
    let north = server(in_url).await;
    settle(&[&east, &north]).await;
    drop(north);
    let mut west = server(guarded(joining("west", &east), "old")).await;
    until(|| west.links.gateways().iter().any(|g| g.outbound.is_some() && g.inbound.len() == 1))
        .await;

    let new = Some(Authorization::new("gate", "new"));
    east.reload(|options| gateway(options).authorization = new.clone());
    link_down(&mut east, Reason::Authentication).await;
    west.reload(|options| gateway(options).authorization = new);
    link_down(&mut west, Reason::Authentication).await;
    settle(&[&east, &west]).await;
}

#[tokio::test]
async fn an_unknown_cluster_is_neither_let_in_nor_dialled_if_the_settings_say_so() {
    let (east, west) = pair().await;
    let mut options = joining("strict", &east);
    options.reject_unknown_cluster = true;
    let mut strict = server(options).await;
    assert_eq!(refusal(&mut strict).await, Reason::WrongCluster("west".to_owned()));
    settle(&[&east, &strict]).await;
    assert_eq!(known(&strict), ["east"]);
    drop(west);
}

#[tokio::test]
async fn a_bad_handshake_costs_only_its_own_connection() {
    let (mut east, west) = pair().await;
    let all = subscribe(&east, ">").await;
    let connect = "CONNECT {\"gateway\":\"X\"}\n";
    for text in [
        "RMSG $G x 0\n\n".to_owned(),
        "RS+ $G >\n".to_owned(),
        "A+ $G\n".to_owned(),
        info_of_x(""),
        "CONNECT {\n".to_owned(),
        "CONNECT {}\n".to_owned(),
        format!("CONNECT {{\"gateway\":\"{}", "x".repeat(40_000)),
        connect.replace('X', "east"),
        connect.replace('X', "two words"),
        connect.replace('{', "{\"lang\":\"go\","),
        connect.repeat(2),
        format!("{connect}RMSG $G x 0\n\n"),
        format!("{connect}INFO {{\"gateway\":\"X\"}}\n"),
        connect.to_owned() + &info_of_x("").replace("\"X\"", "\"Y\""),
    ] {
        let mut peer = Script::dial(&east.links.gateway_address().unwrap()).await;
        peer.send(&text).await;
        assert_ne!(refusal(&mut east).await, Reason::Timeout, "{text:.40}");
        while let Some(line) = peer.line().await {
            assert!(line.starts_with("INFO") || line.starts_with("-ERR"), "{line}");
        }
    }
    assert_eq!((all.pending(), known(&east)), (0, vec!["west".to_owned()]));
    assert_eq!(west.links.links().len(), 2);
}

#[tokio::test]
async fn a_port_of_another_kind_gets_no_credentials() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let options = cluster("east").gateway(at("X", &listener.local_addr().unwrap().into()));
    let mut east = server(guarded(options, "right")).await;
    let mut port = Script::new(soon(listener.accept()).await.unwrap().0);
    port.send("INFO {\"server_id\":\"X\",\"client_id\":5,\"auth_required\":true}\n").await;
    assert_eq!(dial_failure(&mut east).await.to_string(), "that is not a port for gateways");
    assert_eq!(port.line().await, None);
}

#[tokio::test]
async fn both_sides_show_certificates_and_a_remote_may_have_its_own() {
    let (ca, rogue) = (Authority::new(), Authority::new());
    let mut east = server(cluster("east").tls(tls(&ca, &ca))).await;
    let mut west = server(joining("west", &east).tls(tls(&rogue, &ca))).await;
    assert!(matches!(refusal(&mut east).await, Reason::Transport(_)));
    west.reload(|options| gateway(options).gateways[0].tls = Some(tls(&ca, &ca)));
    soon(west.links.wait_for_gateways(1)).await;
    assert!(matches!(dial_failure(&mut east).await, Reason::Transport(_)));
    west.reload(|options| gateway(options).tls = Some(tls(&ca, &ca)));
    settle(&[&east, &west]).await;
    assert!(east.links.links().iter().all(|link| link.peer.tls.is_some()));
}

#[test]
fn a_tls_url_without_tls_settings_is_refused() {
    let remote = RemoteGateway::new("west", ["tls://127.0.0.1:7222".parse().unwrap()]);
    let mut options = Options::default();
    options.gateway = Some(cluster("east").gateway(remote));
    assert_eq!(options.validate().unwrap_err().option(), "gateway.gateways");
}
