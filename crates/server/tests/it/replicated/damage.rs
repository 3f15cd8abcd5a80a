//! Damage to one server's files costs nothing.

use std::fs;
use std::path::{Path, PathBuf};

use async_nats::jetstream::stream;
use gnatwire::testing::Cluster;
use serde_json::{Value, json};

use super::fixture::{assert_holds, body, fill, filled, make_leader, settled, through};
use super::steps::{eventually, limits, publish};

fn files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Flips a bit in each place where a file under `dir` has `text`.
fn flip(dir: &Path, text: &str) {
    let mut flips = 0;
    for path in files(dir) {
        let (mut bytes, before) = (fs::read(&path).unwrap(), flips);
        for at in 0..bytes.len() {
            if bytes[at] == text.as_bytes()[0] && bytes[at..].starts_with(text.as_bytes()) {
                bytes[at] ^= 1;
                flips += 1;
            }
        }
        if flips > before {
            fs::write(path, bytes).unwrap();
        }
    }
    assert!(flips > 0, "no file has {text:?}");
}

/// Does `harm` to a stopped follower's store, and then has it serve the stream.
async fn recovers_from(harm: impl FnOnce(&Path)) -> Cluster {
    let mut cluster = filled(100).await;
    let leader = cluster.leader("S").await.unwrap();
    let (js, victim) = (through(&cluster, leader).await, (leader + 1) % 3);
    settled(&js, 3).await;
    cluster.stop(victim).await;
    harm(cluster.store_dir(victim));
    cluster.restart(victim).await.unwrap();
    cluster.ready().await.unwrap();
    make_leader(&cluster, victim).await;
    for index in 0..3 {
        assert_holds(&through(&cluster, index).await, 100).await;
    }
    fill(&js, 101..=101).await;
    cluster
}

/// nats-server's issue 7549.
#[tokio::test]
async fn a_flipped_bit_in_a_message_is_mended_from_a_peer() {
    recovers_from(|store| flip(store, &body(50))).await.shutdown().await;
}

/// nats-server's issue 7556.
#[tokio::test]
async fn flipped_bits_in_every_copy_of_a_streams_settings_delete_nothing() {
    recovers_from(|store| flip(store, "s.>")).await.shutdown().await;
}

#[tokio::test]
async fn a_server_with_an_empty_disk_is_filled() {
    recovers_from(|store| fs::remove_dir_all(store).unwrap()).await.shutdown().await;
}

#[tokio::test]
async fn a_single_replica_whose_disk_is_emptied_stops_and_does_not_begin_again() {
    let mut cluster = Cluster::start(3).await.unwrap();
    let js = through(&cluster, 0).await;
    js.create_stream(stream::Config { num_replicas: 1, ..limits() }).await.unwrap();
    publish(&js, "s.a", "kept").await;
    let holder = cluster.leader("S").await.unwrap();
    // By the end of another creation, the catalog has heard that the first stream has begun.
    let js = through(&cluster, (holder + 1) % 3).await;
    js.create_stream(stream::Config { name: "T".into(), num_replicas: 3, ..Default::default() })
        .await
        .unwrap();
    cluster.stop(holder).await;
    fs::remove_dir_all(cluster.store_dir(holder)).unwrap();
    cluster.restart(holder).await.unwrap();
    eventually("S says that it has stopped", async || {
        let info: Value = js.request("STREAM.INFO.S", &json!({})).await.ok()?;
        assert_eq!(info["state"]["messages"], Value::Null);
        (info["error"]["err_code"] == 10194).then_some(())
    })
    .await;
    js.delete_stream("S").await.unwrap();
    cluster.shutdown().await;
}
