//! Servers that die, leave or are cut off.

use std::time::Duration;

use async_nats::jetstream::kv;
use gnatwire::testing::Cluster;
use serde_json::Value;

use super::fixture::{assert_holds, body, fill, filled, make_leader, settled, through};
use super::steps::{consumer, durable, eventually, fetch, next, publish_with, pull, texts};

#[tokio::test]
async fn messages_acks_and_ids_outlive_each_leader_in_turn() {
    let mut cluster = filled(0).await;
    through(&cluster, 0).await.create_consumer_on_stream(durable(), "S").await.unwrap();
    for round in 1..=4 {
        let leader = cluster.leader("S").await.unwrap();
        let js = through(&cluster, (leader + 1) % 3).await;
        settled(&js, 3).await;
        let id = ["Nats-Msg-Id", &round.to_string()];
        assert_eq!(publish_with(&js, "s.a", id, &body(round)).await.sequence, round);
        let reader = consumer(&js).await;
        let messages = fetch(&reader).await;
        assert_eq!(texts(&messages), [body(round)]);
        messages[0].double_ack().await.unwrap();

        cluster.kill(leader).await;
        assert_ne!(cluster.leader("S").await.unwrap(), leader);
        assert_holds(&js, round).await;
        assert!(publish_with(&js, "s.a", id, "again").await.duplicate);
        assert_eq!(consumer(&js).await.cached_info().ack_floor.stream_sequence, round);
        cluster.restart(leader).await.unwrap();
        cluster.ready().await.unwrap();
    }
}

#[tokio::test]
async fn a_leader_that_is_cut_off_acknowledges_nothing_and_its_writes_vanish() {
    let cluster = filled(5).await;
    let old = cluster.leader("S").await.unwrap();
    let (mut lonely, js) = (through(&cluster, old).await, through(&cluster, (old + 1) % 3).await);
    lonely.set_timeout(Duration::from_millis(200));
    cluster.partition(&[old]);
    assert!(lonely.publish("s.a", "doomed".into()).await.unwrap().await.is_err());

    assert_ne!(cluster.leader("S").await.unwrap(), old);
    assert_holds(&js, 5).await;
    fill(&js, 6..=10).await;
    cluster.heal();
    settled(&js, 3).await;
    make_leader(&cluster, old).await;
    assert_holds(&js, 10).await;
}

#[tokio::test]
async fn a_leader_that_is_cut_off_serves_no_value() {
    let cluster = Cluster::start(3).await.unwrap();
    let config = kv::Config { bucket: "B".into(), num_replicas: 3, ..Default::default() };
    let bucket = through(&cluster, 0).await.create_key_value(config).await.unwrap();
    bucket.put("key", "old".into()).await.unwrap();
    let old = cluster.leader("KV_B").await.unwrap();
    let client = through(&cluster, old).await.client();

    cluster.partition(&[old]);
    let request = async_nats::Request::new().timeout(Some(Duration::from_millis(300)));
    let answer = client.send_request("$JS.API.DIRECT.GET.KV_B.$KV.B.key", request).await;
    assert!(!answer.is_ok_and(|answer| answer.payload == "old"));
}

#[tokio::test]
async fn without_a_quorum_writes_fail_and_with_one_they_resume() {
    let mut cluster = filled(3).await;
    let leader = cluster.leader("S").await.unwrap();
    let js = through(&cluster, leader).await;
    let mut lost = js.client().subscribe("$JS.EVENT.ADVISORY.STREAM.QUORUM_LOST.S").await.unwrap();
    crate::sync(&js.client()).await;
    for follower in [(leader + 1) % 3, (leader + 2) % 3] {
        cluster.kill(follower).await;
    }
    next(&mut lost).await;
    assert!(js.publish("s.a", "refused".into()).await.unwrap().await.is_err());

    cluster.restart((leader + 1) % 3).await.unwrap();
    assert_holds(&js, 3).await;
    fill(&js, 4..=5).await;
}

#[tokio::test]
async fn a_stepdown_goes_to_the_preferred_server_and_tells_waiting_pulls() {
    let cluster = filled(0).await;
    let preferred = (cluster.leader("S").await.unwrap() + 1) % 3;
    let js = through(&cluster, preferred).await;
    let mut reader = js.create_consumer_on_stream(durable(), "S").await.unwrap();
    let client = js.client();
    let mut elected = client.subscribe("$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED.S").await.unwrap();
    let mut inbox = client.subscribe("inbox").await.unwrap();
    client.publish_with_reply("$JS.API.CONSUMER.MSG.NEXT.S.C", "inbox", "".into()).await.unwrap();
    let is_waiting = async || (reader.info().await.unwrap().num_waiting == 1).then_some(());
    eventually("the pull waits", is_waiting).await;

    settled(&js, 3).await;
    make_leader(&cluster, preferred).await;
    assert_eq!(next(&mut inbox).await.description.as_deref(), Some("Leadership Change"));
    let advisory: Value = serde_json::from_slice(&next(&mut elected).await.payload).unwrap();
    assert_eq!(advisory["leader"], cluster.name(preferred));
    fill(&js, 1..=1).await;
    assert_eq!(pull(&reader).await.payload, body(1));
}

#[tokio::test]
async fn a_lame_duck_hands_its_streams_over_while_its_clients_are_still_there() {
    let cluster = filled(3).await;
    let old = cluster.leader("S").await.unwrap();
    let js = through(&cluster, old).await;
    settled(&js, 3).await;
    let moved_on = async {
        let is_replaced = async || (cluster.leader("S").await.unwrap() != old).then_some(());
        eventually("another server leads", is_replaced).await;
        assert_holds(&js, 3).await;
        fill(&js, 4..=5).await;
    };
    tokio::select! {
        () = cluster.server(old).lame_duck() => panic!("it has not waited for its client"),
        () = moved_on => {}
    }
}
