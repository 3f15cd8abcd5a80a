//! The lines on a gateway, as nats-server writes and expects them.

use gnatwire_core::CloseReason;

use super::*;

#[tokio::test]
async fn an_account_is_declared_before_its_interest_is_told() {
    let east = server(cluster("east")).await;
    let _x = subscribe(&east, "x").await;
    let mut peer = Script::dial(&east.links.gateway_address().unwrap()).await;
    let greeting = peer.line().await.unwrap();
    assert!(greeting.contains(r#""gateway":"east""#) && greeting.contains(MODERN), "{greeting}");
    peer.send(&format!("CONNECT {{\"gateway\":\"X\"}}\n{}", info_of_x(MODERN))).await;
    for command in [2, 3] {
        let wanted = format!(r#""gateway_cmd":{command},"gateway_cmd_payload":"JEc=""#);
        assert!(
            peer.find(|line| line.contains("JEc=") || line == "RS+ $G x").await.contains(&wanted)
        );
    }
    peer.find(|line| line == "RS+ $G x").await;
}

#[tokio::test]
async fn each_link_carries_messages_one_way_only() {
    let east = server(cluster("east")).await;
    let mut x = Scripted::meet(&east, MODERN).await;
    let all = subscribe(&east, ">").await;
    assert_eq!(x.accepted.exchange("RS+ $G >\nRMSG $G backwards 0\n\n").await, [""; 0]);
    assert_eq!(x.dialled.exchange("RS+ $G >\nRMSG $G theirs 0\n\n").await, ["RS+ $G >"]);
    east.broker.client().publish("ours", "").await.unwrap();
    assert_eq!(x.accepted.exchange("").await, ["RMSG $G ours 0", ""]);
    assert_eq!((x.dialled.exchange("").await, all.pending()), (vec![], 2));
}

#[tokio::test]
async fn a_consumers_delivery_shows_its_stored_subject_and_a_bare_acknowledgement() {
    const ACK: &str = "$JS.ACK.s.c.1.2.3.4.5";
    let east = server(cluster("east")).await;
    let mut x = Scripted::meet(&east, MODERN).await;
    let mut inbox = subscribe(&east, "inbox").await;
    for prefix in ["", FROM_X] {
        x.dialled.send(&format!("RMSG $G inbox {prefix}{ACK}@stored 0\n\n")).await;
        let delivery = next(&mut inbox).await;
        assert_eq!((&*delivery.subject, delivery.reply.as_deref()), ("stored", Some(ACK)));
    }
}

#[tokio::test]
async fn an_optimistic_peer_gets_everything_until_it_objects_or_lists_its_interest() {
    let east = server(cluster("east")).await;
    let mut x = Scripted::meet(&east, "").await;
    let command = |n| {
        format!("INFO {{\"gateway\":\"X\",\"gateway_cmd\":{n},\"gateway_cmd_payload\":\"JEc=\"}}\n")
    };
    let both = &["RMSG $G a r 0", "RMSG $G b r 0"][..];
    for (said, expected) in [
        (String::new(), both),
        ("A- $G\nRS+ $G b q 1\n".to_owned(), &["RMSG $G b + r q 0"]),
        ("RS- $G b q\nA+ $G\nRS+ $G b\n".to_owned(), both),
        (command(2) + "RS+ $G a\n", both),
        (command(3) + "A+ $G\n", &both[..1]),
    ] {
        x.accepted.exchange(&said).await;
        for subject in ["a", "b"] {
            east.broker.client().publish_with_reply(subject, "r", "").await.unwrap();
        }
        let mut lines = x.accepted.exchange("").await;
        lines.retain(|line| !line.is_empty());
        assert_eq!(lines, expected, "{said}");
    }
}

#[tokio::test]
async fn a_second_link_from_one_server_replaces_the_first() {
    let mut east = server(cluster("east")).await;
    let mut x = Scripted::meet(&east, MODERN).await;
    let mut again = Script::dial(&east.links.gateway_address().unwrap()).await;
    again.exchange(&format!("CONNECT {{\"gateway\":\"X\"}}\n{}", info_of_x(MODERN))).await;
    link_down(&mut east, Reason::Duplicate).await;
    assert_eq!(x.dialled.line().await, None);
    assert_eq!(east.links.gateways()[0].inbound.len(), 1);
}

#[tokio::test]
async fn a_silent_peer_is_dropped_as_stale() {
    let mut options = cluster("east");
    options.tuning.ping_interval = Some(Duration::from_millis(5));
    let mut east = server(options).await;
    let mut peer = Script::dial(&east.links.gateway_address().unwrap()).await;
    peer.send(&format!("CONNECT {{\"gateway\":\"X\"}}\n{}", info_of_x(MODERN))).await;
    link_down(&mut east, Reason::Connection(CloseReason::Stale)).await;
}
