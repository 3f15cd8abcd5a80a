//! Where replicas are, and changing that.

use std::collections::BTreeSet;

use async_nats::jetstream::stream;
use gnatwire::jetstream::Options;
use gnatwire::testing::Cluster;
use serde_json::json;
use tempfile::TempDir;

use super::fixture::{api, assert_holds, body, fill, make_leader, settled, through};
use super::steps::{connect, consumer, create, durable, limits, pull, text};
use crate::listening;

fn with_replicas(num_replicas: usize) -> stream::Config {
    stream::Config { num_replicas, ..limits() }
}

/// Servers with these tags, of which `az:` is the unique one.
async fn tagged(tags: &'static [&'static str]) -> Cluster {
    let plan = Cluster::builder().cluster("test", tags.len()).configure(|index, server| {
        let mut options = gnatwire::Options::default();
        options.server_tags = tags[index].split(' ').map(String::from).collect();
        server.options(options).unique_tag("az:")
    });
    plan.start().await.unwrap()
}

#[tokio::test]
async fn a_stream_goes_from_one_replica_to_three_to_five_to_one() {
    let cluster = Cluster::start(5).await.unwrap();
    let js = through(&cluster, 0).await;
    let reader = create(&js, with_replicas(1), durable()).await;
    fill(&js, 1..=20).await;
    for (round, replicas) in (1..).zip([3, 5, 1]) {
        js.update_stream(with_replicas(replicas)).await.unwrap();
        let servers = settled(&js, replicas).await;
        let last = (0..5).find(|&index| cluster.name(index) == servers[replicas - 1]).unwrap();
        make_leader(&cluster, last).await;
        assert_holds(&js, 20 * round).await;
        fill(&js, 20 * round + 1..=20 * round + 20).await;
        let message = pull(&reader).await;
        assert_eq!(text(&message), body(round));
        message.double_ack().await.unwrap();
    }
}

#[tokio::test]
async fn a_lone_servers_streams_are_adopted_and_can_then_be_replicated() {
    let dir = TempDir::new().unwrap();
    let store = Options::directory(dir.path());
    let lone = listening().jetstream(store.clone()).start().await.unwrap();
    let js = connect(lone.url().unwrap()).await;
    let reader = create(&js, with_replicas(1), durable()).await;
    fill(&js, 1..=10).await;
    pull(&reader).await.double_ack().await.unwrap();
    lone.shutdown().await;

    let plan = Cluster::builder().cluster("test", 3).configure(move |index, server| {
        if index == 2 { server.jetstream(store.clone()) } else { server }
    });
    let mut cluster = plan.start().await.unwrap();
    let js = through(&cluster, 0).await;
    assert_eq!(settled(&js, 1).await, ["test-2"]);
    js.update_stream(with_replicas(3)).await.unwrap();
    settled(&js, 3).await;
    cluster.kill(2).await;
    assert_holds(&js, 10).await;
    assert_eq!(text(&pull(&consumer(&js).await).await), body(2));
}

#[tokio::test]
async fn replicas_keep_to_their_tags_and_to_different_zones() {
    let cluster = tagged(&["az:a ssd", "az:a ssd", "az:b ssd", "az:c"]).await;
    let js = through(&cluster, 0).await;
    js.create_stream(limits()).await.unwrap();
    let servers = settled(&js, 3).await;
    assert!(
        servers.contains(&"test-2".into()) && servers.contains(&"test-3".into()),
        "{servers:?}"
    );

    let fast = json!({"name": "T", "num_replicas": 3, "placement": {"tags": ["ssd"]}});
    let refusal = api(&js, "STREAM.CREATE.T", fast).await;
    assert_eq!(refusal["error"]["err_code"], 10005, "{refusal}");
}

#[tokio::test]
async fn a_change_of_tags_moves_a_stream_with_its_messages() {
    let cluster = tagged(&["az:a old", "az:b new", "az:c"]).await;
    let js = through(&cluster, 2).await;
    let on = |tag: &str| stream::Config {
        placement: Some(stream::Placement { cluster: None, tags: vec![tag.into()] }),
        ..with_replicas(1)
    };
    js.create_stream(on("old")).await.unwrap();
    fill(&js, 1..=10).await;
    js.update_stream(on("new")).await.unwrap();
    let has_moved = async || (settled(&js, 1).await == ["test-1"]).then_some(());
    super::steps::eventually("S has moved", has_moved).await;
    assert_holds(&js, 10).await;
}

#[tokio::test]
async fn a_removed_peer_is_replaced() {
    let cluster = Cluster::start(4).await.unwrap();
    let js = through(&cluster, 0).await;
    js.create_stream(limits()).await.unwrap();
    fill(&js, 1..=10).await;
    let peer = settled(&js, 3).await.remove(1);
    let answer = api(&js, "STREAM.PEER.REMOVE.S", json!({"peer": peer})).await;
    assert_eq!(answer["success"], true, "{answer}");
    let is_replaced = async || (!settled(&js, 3).await.contains(&peer)).then_some(());
    super::steps::eventually("the peer is replaced", is_replaced).await;
    assert_holds(&js, 10).await;
}

#[tokio::test]
async fn leaders_spread_over_the_servers() {
    let cluster = Cluster::start(3).await.unwrap();
    let (js, mut leaders) = (through(&cluster, 0).await, BTreeSet::new());
    for name in (0..9).map(|number| format!("S{number}")) {
        let config = stream::Config { name: name.clone(), num_replicas: 3, ..Default::default() };
        js.create_stream(config).await.unwrap();
        leaders.insert(cluster.leader(&name).await.unwrap());
    }
    assert_eq!(leaders.len(), 3);
}
