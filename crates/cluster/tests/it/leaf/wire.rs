//! Handshakes, good and bad, line by line.

use gnatwire_auth::User;
use gnatwire_proto::LinkInfo;
use gnatwire_transport::Url;
use tokio::net::TcpListener;

use super::*;

async fn info(script: &mut Script) -> LinkInfo {
    let line = script.line().await.unwrap();
    LinkInfo::from_json(line.strip_prefix("INFO ").unwrap().as_bytes()).unwrap()
}

#[tokio::test]
async fn a_hub_says_what_nats_server_insists_on() {
    let hub = server("hub", listening().user(User::password("u", "p").in_account("A"))).await;
    let mut leaf = scripted(&hub, r#""name":"l","user":"u","pass":"p""#).await;
    let first = info(&mut leaf).await;
    assert!(first.client_id > 0 && first.info_on_connect && first.auth_required);
    assert_eq!(first.leafnode_urls, [hub.links.leaf_address().unwrap().to_string()]);
    assert_eq!((&*first.compression, first.nonce.is_empty()), ("s2_auto", false));
    let second = info(&mut leaf).await;
    assert_eq!((second.connect_info, &*second.remote_account), (true, "A"));
}

#[tokio::test]
async fn a_bad_handshake_closes_that_connection_only() {
    let mut options = listening().user(User::password("u", "p"));
    options.min_version = Some("2.10.0".to_owned());
    let hub = server("hub", options).await;
    let good = leaf("good", to(&hub).password("u", "p")).await;
    let (mut all, link) = (subscribe(&hub, "x").await, leaf_links(&hub)[0].peer.link);
    let connect = |fields: &str| format!("CONNECT {{\"user\":\"u\",\"pass\":\"p\",{fields}}}\n");
    let current = connect(r#""version":"2.14.0""#);
    for text in [
        "LMSG x 0\n\n".to_owned(),
        "LS+ x\n".to_owned(),
        "PUB x 0\n\n".to_owned(),
        "CONNECT {}\nLMSG x 0\n\n".to_owned(),
        "CONNECT [\n".to_owned(),
        "CONNECT {\"headers\":7}\n".to_owned(),
        "INFO {}\nINFO {}\n".to_owned(),
        "INFO {\"compression\":\"s2_fast\"}\nCONNECT {}\n".to_owned(),
        format!("CONNECT {}", " ".repeat(40_000)),
        "PING\n".repeat(7000),
        connect(r#""version":"2.9.9""#),
        connect(r#""version":"2.14.0","lang":"go""#),
        connect(r#""version":"2.14.0","cluster":"a b""#),
        current.repeat(2),
        format!("{current}LMSG x 999999999\n"),
        format!("{current}RS+ $G x\n"),
    ] {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let address = hub.links.leaf_address().unwrap().to_string();
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        let _ = stream.write_all(text.replace('\n', "\r\n").as_bytes()).await;
        let ended =
            tokio::time::timeout(Duration::from_secs(15), stream.read_to_end(&mut Vec::new()))
                .await;
        assert!(ended.is_ok(), "{text:.40}");
    }
    settle(&[&hub, &good]).await;
    publish(&good, &["x"]).await;
    settle(&[&hub, &good]).await;
    assert_eq!((arrived(&mut all).await.len(), leaf_links(&hub)[0].peer.link), (1, link));
}

#[tokio::test]
async fn a_silent_stranger_is_dropped() {
    let mut hub = server("hub", listening()).await;
    hub.reload(|options| options.leaf.tuning.handshake_timeout = Duration::from_millis(20));
    let mut silent = Script::dial(&hub.links.leaf_address().unwrap()).await;
    while silent.line().await.is_some() {}
    let refusal = |event| match event {
        Event::Refused { reason, .. } => Some(reason),
        _ => None,
    };
    assert_eq!(hub.event(refusal).await, Reason::Timeout);
}

#[tokio::test]
async fn a_leaf_sends_no_credentials_to_a_port_for_clients() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = listener.local_addr().unwrap().to_string().parse().unwrap();
    let mut leaf = server("leaf", dialling(Remote::new(url).password("u", "p"))).await;
    let mut port = Script::new(soon(listener.accept()).await.unwrap().0);
    port.send("INFO {\"client_id\":1}\n").await;
    assert_eq!(port.line().await, None);
    assert!(dial_failure(&mut leaf).await.to_string().contains("not a port for leaf nodes"));
}

/// Accepts a leaf as nats-server does, and returns the line in which that tells its mark.
async fn as_hub(listener: &TcpListener) -> (Script, String) {
    let mut hub = Script::new(soon(listener.accept()).await.unwrap().0);
    let urls = format!(r#""leafnode_urls":["{}"]"#, listener.local_addr().unwrap());
    hub.send(&format!("INFO {{\"server_id\":\"H\",\"client_id\":1,\"max_payload\":4,{urls}}}\n"))
        .await;
    let mark = hub.find(|line| line.starts_with("LS+ $LDS.")).await;
    (hub, mark)
}

async fn leaf_of_script() -> (Node, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = Url::new("nats", listener.local_addr().unwrap().into());
    (server("leaf", dialling(Remote::new(url))).await, listener)
}

#[tokio::test]
async fn a_message_that_would_make_nats_server_hang_up_is_kept_from_it() {
    let (leaf, listener) = leaf_of_script().await;
    let (mut hub, _) = as_hub(&listener).await;
    hub.exchange("LS+ x\n").await;
    for payload in ["12345", "1234"] {
        leaf.broker.client().publish("x", payload).await.unwrap();
    }
    assert_eq!(hub.exchange("").await, ["LMSG x 4", "1234"]);
}

#[tokio::test]
async fn the_mark_of_a_link_that_has_ended_shows_no_loop() {
    let (mut leaf, listener) = leaf_of_script().await;
    let (hub, old) = as_hub(&listener).await;
    drop(hub);
    link_down(&mut leaf).await;
    let (mut hub, new) = as_hub(&listener).await;
    assert_eq!(hub.exchange(&format!("{old}\n")).await, [""; 0]);
    hub.send(&format!("{new}\n")).await;
    assert_eq!(link_down(&mut leaf).await, Reason::Loop);
}
