//! Any server serves everything, and none serves what is stale.

use async_nats::jetstream::stream::{self, StorageType};
use async_nats::jetstream::{kv, object_store};
use futures_util::TryStreamExt;
use gnatwire::testing::Cluster;
use tokio::io::AsyncReadExt;

use super::fixture::{settled, through};
use super::steps::{consumer, create, durable, limits, publish, pull, text};

#[tokio::test]
async fn each_server_takes_publishes_pulls_and_acks() {
    for storage in [StorageType::File, StorageType::Memory] {
        let cluster = Cluster::start(3).await.unwrap();
        create(&through(&cluster, 0).await, stream::Config { storage, ..limits() }, durable())
            .await;
        for index in 0..3 {
            let js = through(&cluster, index).await;
            assert_eq!(publish(&js, "s.a", cluster.name(index)).await, index as u64 + 1);
            let mut reader = consumer(&through(&cluster, (index + 1) % 3).await).await;
            let message = pull(&reader).await;
            assert_eq!(text(&message), cluster.name(index));
            message.double_ack().await.unwrap();

            let info = reader.info().await.unwrap();
            assert_eq!(info.ack_floor.stream_sequence, index as u64 + 1);
            let leader = cluster.name(cluster.leader("S").await.unwrap());
            assert_eq!(info.cluster.as_ref().unwrap().leader.as_deref(), Some(leader));
            assert_eq!(settled(&js, 3).await[0], leader);
        }
    }
}

#[tokio::test]
async fn a_create_or_delete_that_has_answered_shows_on_every_server() {
    let cluster = Cluster::start(3).await.unwrap();
    let mut clients = Vec::new();
    for index in 0..3 {
        clients.push(through(&cluster, index).await);
    }
    for (round, js) in clients.iter().cycle().take(12).enumerate() {
        let num_replicas = [1, 3][round % 2];
        js.create_stream(stream::Config { num_replicas, ..limits() }).await.unwrap();
        for (sequence, other) in (1..).zip(clients.iter().rev()) {
            assert_eq!(publish(other, "s.a", "m").await, sequence);
            assert_eq!(other.stream_names().try_collect::<Vec<_>>().await.unwrap(), ["S"]);
        }
        js.delete_stream("S").await.unwrap();
        for other in &clients {
            assert!(other.get_stream("S").await.is_err());
        }
    }
}

/// nats-server's issue 6557.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_direct_get_on_another_server_sees_the_put_before_it() {
    let cluster = Cluster::start(3).await.unwrap();
    let config = kv::Config { bucket: "B".into(), num_replicas: 3, ..Default::default() };
    through(&cluster, 0).await.create_key_value(config).await.unwrap();
    let mut buckets = Vec::new();
    for index in 0..3 {
        buckets.push(through(&cluster, index).await.get_key_value("B").await.unwrap());
    }
    for round in 0..1000 {
        buckets[round % 3].put("key", round.to_string().into()).await.unwrap();
        let value = buckets[(round + 1 + round / 3 % 2) % 3].get("key").await.unwrap();
        assert_eq!(value.unwrap(), round.to_string());
    }
}

#[tokio::test]
async fn an_object_outlives_the_server_that_led_its_bucket() {
    let mut cluster = Cluster::start(3).await.unwrap();
    let config = object_store::Config { bucket: "B".into(), num_replicas: 3, ..Default::default() };
    let bucket = through(&cluster, 0).await.create_object_store(config).await.unwrap();
    let content: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    bucket.put("blob", &mut content.as_slice()).await.unwrap();

    let leader = cluster.leader("OBJ_B").await.unwrap();
    cluster.kill(leader).await;
    let follower = 3 - leader - cluster.leader("OBJ_B").await.unwrap();
    cluster.ready().await.unwrap();
    let bucket = through(&cluster, follower).await.get_object_store("B").await.unwrap();
    let mut read = Vec::new();
    bucket.get("blob").await.unwrap().read_to_end(&mut read).await.unwrap();
    assert!(read == content);
}

#[tokio::test]
async fn a_stream_in_one_cluster_is_used_from_another() {
    let mut cluster =
        Cluster::builder().cluster("east", 3).cluster("west", 2).start().await.unwrap();
    let west = through(&cluster, 4).await;
    let placement = Some(stream::Placement { cluster: Some("east".into()), tags: Vec::new() });
    let reader = create(&west, stream::Config { placement, ..limits() }, durable()).await;
    assert!(settled(&west, 3).await.iter().all(|name| name.starts_with("east-")));
    assert_eq!(publish(&west, "s.a", "far").await, 1);

    // One that the client's gateway may well lead to.
    cluster.kill(cluster.leader("S").await.unwrap()).await;
    super::steps::eventually("S answers", async || west.get_stream("S").await.ok()).await;
    assert_eq!(text(&pull(&reader).await), "far");
}
