//! The lines on a route, as nats-server writes and expects them.

use std::time::Duration;

use gnatwire_core::routing::{Envelope, Kind, Origin};
use gnatwire_core::{CloseReason, Subject};
use gnatwire_proto::{MessageRef, Token};
use tokio::net::TcpListener;

use super::*;
use crate::rig::next;

const LNOC: &str = r#","lnoc":true,"lnocu":true"#;

fn token(text: &str) -> Token<'_> {
    Token::new(text.as_bytes()).unwrap()
}

#[tokio::test]
async fn a_consumers_delivery_crosses_on_its_inbox_and_shows_its_stored_subject() {
    const ACK: &str = "$JS.ACK.s.c.1.2.3.4.5";
    let a = server("a", cluster()).await;
    let mut inbox = a.broker.client().subscribe("ours").await.unwrap();
    let (mut peer, _) = scripted(&a, "").await;
    peer.exchange(&format!("RS+ $G theirs\nRMSG $G ours {ACK}@a@b 2\nhi\n")).await;
    let delivery = next(&mut inbox).await;
    assert_eq!(
        (delivery.subject, delivery.reply),
        (Subject::new("a@b").unwrap(), Subject::new(ACK).ok())
    );

    let message = MessageRef { reply: Some(token(ACK)), ..MessageRef::new(token("stored"), b"ho") };
    let envelope = Envelope::borrowed(message).routed_to(token("theirs"));
    a.broker.default_account().batch(Origin::new(Kind::Internal)).publish(&envelope);
    assert_eq!(peer.exchange("").await, [&*format!("RMSG $G theirs {ACK}@stored 2"), "ho"]);
}

#[tokio::test]
async fn only_the_named_queue_groups_are_served_and_nothing_goes_back() {
    let a = server("a", cluster()).await;
    let client = a.broker.client();
    let groups = [client.queue_subscribe("x", "p").await, client.queue_subscribe("x", "q").await];
    let (mut peer, _) = scripted(&a, LNOC).await;
    let messages =
        "RMSG $G x 0\n\nRMSG $G x | q 0\n\nLMSG edge $G x + r p q 0 0\n\nRMSG nowhere x 0\n\n";
    let back = peer.exchange(&format!("RS+ $G x\nRS+ $G x q 9\n{messages}")).await;
    assert_eq!((back, groups.map(|group| group.unwrap().pending())), (vec![], [1, 2]));
}

#[tokio::test]
async fn the_interest_of_each_leaf_cluster_stands_by_itself() {
    let a = server("a", cluster()).await;
    let (mut peer, _) = scripted(&a, LNOC).await;
    peer.exchange("RS+ $G x q 1\nLS+ east $G x q 2\nLS+ west $G x q 3\nLS+ west $G x q 4\n").await;
    assert_eq!(a.interest(), ["$G x q 1", "$G x q 2", "$G x q 4"]);
    peer.exchange("LS- east $G x q\nRS- $G x q\n").await;
    assert_eq!(a.interest(), ["$G x q 4"]);
    a.broker.client().publish("x", "").await.unwrap();
    assert_eq!(peer.exchange("").await, ["RMSG $G x | q 0", ""]);
}

#[tokio::test]
async fn a_pinned_route_names_no_account() {
    let a = server("a", cluster()).await;
    let system = a.broker.client_in("$SYS").unwrap();
    let (mut ours, _other) =
        (system.subscribe("ours").await.unwrap(), a.broker.client().subscribe("x").await);
    let (mut peer, told) = scripted(&a, r#","route_pool_size":3,"route_account":"$SYS""#).await;
    assert_eq!(told, ["RS+ ours"]);
    peer.exchange("RS+ theirs\nRMSG ours 2\nhi\n").await;
    assert_eq!(next(&mut ours).await.payload, "hi");
    system.publish("theirs", "ho").await.unwrap();
    assert_eq!(peer.exchange("").await, ["RMSG theirs 2", "ho"]);
}

#[tokio::test]
async fn a_control_character_never_reaches_a_route_and_headers_only_a_peer_that_takes_them() {
    let a = server("a", cluster()).await;
    let mut peer = Script::dial(&a.links.route_address().unwrap()).await;
    peer.exchange(&(opening("PEER", "").replace(",\"headers\":true", "") + "RS+ $G >\n")).await;
    let subscriptions = "SUB a\u{1}b 1\nSUB a q\u{7f} 2\n";
    let messages = "PUB a\u{0}b 0\n\nPUB b long.reply\u{1b} 0\n\nHPUB fine 12 14\nNATS/1.0\n\nhi\n";
    let connect = "CONNECT {\"verbose\":false,\"pedantic\":false,\"headers\":true}\n";
    let mut client = a.wire_client();
    client.exchange(&format!("{connect}{subscriptions}{messages}")).await;
    assert_eq!(peer.exchange("").await, ["RMSG $G fine 2", "hi"]);
}

#[tokio::test]
async fn extreme_numbers_and_broken_frames_cost_at_most_that_route() {
    let a = server("a", cluster()).await;
    let _member = a.broker.client().queue_subscribe("x", "q").await.unwrap();
    let numbers =
        ["0", "-1", "255", "999999999", "2147483648", "4294967296", "18446744073709551616"];
    let fields =
        ["route_pool_size", "route_pool_idx", "port", "max_payload", "proto", "gossip_mode"];
    let frames =
        ["RS+ $G x q #", "RMSG $G x #", "HMSG $G x # 1", "HMSG $G x 0 #", "LMSG o $G x # #"];
    let mut count = 0;
    for number in numbers {
        let infos = fields.map(|field| format!(r#","route_pool_size":3,"{field}":{number}"#));
        let frames = frames.map(|frame| frame.replace('#', number) + "\n\n");
        let broken = ["RS+\n", "RS+ $G a..b\n", "CONNECT {}\n", "INFO []\n", "PUB x 0\n\n"];
        let frames = frames.into_iter().chain(broken.map(str::to_owned));
        let cases = infos.map(|info| (info, String::new()));
        for (info, frame) in cases.into_iter().chain(frames.map(|frame| (String::new(), frame))) {
            count += 1;
            let mut peer = Script::dial(&a.links.route_address().unwrap()).await;
            // The padding completes any small payload, so that there is always an answer or an end.
            let padding = "+OK\n".repeat(60);
            peer.exchange(&(opening(&format!("P{count}"), &info) + &frame + &padding)).await;
            a.broker.client().publish("x", "").await.unwrap();
        }
    }
    let b = server("b", joining(&a)).await;
    soon(b.links.wait_for_servers(1)).await;
}

#[tokio::test]
async fn a_silent_peer_is_dropped_as_stale() {
    let mut options = cluster();
    options.tuning.ping_interval = Some(Duration::from_millis(5));
    let mut a = server("a", options).await;
    let mut peer = Script::dial(&a.links.route_address().unwrap()).await;
    peer.send(&opening("PEER", "")).await;
    assert_eq!(link_down(&mut a).await, Reason::Connection(CloseReason::Stale));
}

#[tokio::test]
async fn an_account_that_the_peer_will_not_pin_goes_in_the_pool() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut options = cluster().route(url(&listener.local_addr().unwrap().into()));
    options.pool_size = std::num::NonZeroU8::new(1);
    let a = server("a", options).await;
    let _system = a.broker.client_in("$SYS").unwrap().subscribe("x").await.unwrap();
    let info = "INFO {\"server_id\":\"GO\",\"cluster\":\"c\",\"route_pool_size\":1}\n";

    let mut pool = Script::new(soon(listener.accept()).await.unwrap().0);
    pool.send(&format!("{info}PING\n")).await;
    let mut pinned = Script::new(soon(listener.accept()).await.unwrap().0);
    pinned.send(&format!("{info}-ERR 'No route for account \"$SYS\"'\n")).await;
    pool.find(|line| line == "RS+ $SYS x").await;
    crate::rig::until(|| a.links.servers().iter().any(|server| server.is_complete)).await;
}

#[tokio::test]
async fn no_line_is_longer_than_nats_server_reads() {
    let mut broker = named("a", &[]);
    broker.max_control_line = 1 << 17;
    let a = server_with(broker, cluster()).await;
    let (mut peer, _) = scripted(&a, "").await;
    let groups = (0..20).map(|n| format!("RS+ $G x {n:04000} 1\n"));
    peer.exchange(&(String::from_iter(groups) + "RS+ $G *\n")).await;
    let (client, long) = (a.broker.client(), "y".repeat(70_000));
    let _kept = (client.subscribe(&*long).await.unwrap(), client.subscribe("short").await.unwrap());
    for subject in [&*long, "x"] {
        client.publish(subject, "ok").await.unwrap();
    }
    let lines = peer.exchange("").await;
    assert_eq!((lines.len(), &*lines[0], &*lines[2]), (3, "RS+ $G short", "ok"));
    assert!(lines[1].starts_with("RMSG $G x | ") && lines[1].len() / 4000 == 16);
}
