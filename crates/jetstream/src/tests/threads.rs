//! The real threads, timer and disk, through the public API.

use std::time::Duration;

use gnatwire_core::{Broker, Client};
use serde_json::{Value, json};

use super::rig::{assert_ok, body};
use crate::{JetStream, Options, StartError, Storage};

async fn api(client: &Client, subject: &str, request: Value) -> Value {
    let answer =
        body(&client.request(format!("$JS.API.{subject}"), request.to_string()).await.unwrap());
    assert_ok(&answer);
    answer
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_publishers_lose_nothing_and_a_shutdown_frees_the_directory() {
    let dir = tempfile::tempdir().unwrap();
    let options = Options::new(Storage::Directory(dir.path().to_owned()));
    let broker = Broker::new(Default::default()).unwrap();
    let start = || JetStream::start(broker.default_account(), options.clone());
    let (jetstream, client) = (start().await.unwrap(), broker.client());
    assert!(matches!(start().await, Err(StartError::Folder(_))));

    let mut publishers = tokio::task::JoinSet::new();
    for name in ["A", "B", "C"] {
        api(&client, &format!("STREAM.CREATE.{name}"), json!({"name": name})).await;
        for client in [broker.client(), broker.client(), broker.client()] {
            publishers.spawn(async move {
                for _ in 0..20 {
                    for _ in 0..49 {
                        client.publish(name, "unacknowledged").await.unwrap();
                    }
                    assert_ok(&body(&client.request(name, "acknowledged").await.unwrap()));
                }
            });
        }
    }
    publishers.join_all().await;
    client.publish("A", "just before the end").await.unwrap();
    jetstream.shutdown().await;
    assert!(!broker.default_account().has_interest("A"));

    let jetstream = start().await.unwrap();
    assert_eq!(jetstream.stats().messages, 9001);
    jetstream.shutdown().await;
}

#[tokio::test]
async fn the_timer_ends_a_pull_and_temporary_storage_leaves_nothing() {
    let broker = Broker::new(Default::default()).unwrap();
    let jetstream = JetStream::start(broker.default_account(), Options::default()).await.unwrap();
    let client = broker.client();
    api(&client, "STREAM.CREATE.S", json!({"name": "S"})).await;
    api(&client, "CONSUMER.CREATE.S.c", json!({"stream_name": "S", "config": {"name": "c"}})).await;
    let pull = json!({"batch": 1, "expires": Duration::from_millis(5).as_nanos()}).to_string();
    let end = client.request("$JS.API.CONSUMER.MSG.NEXT.S.c", pull).await.unwrap();
    assert_eq!(end.headers.status(), Some(408));

    let root = jetstream.store_dir().parent().unwrap().to_owned();
    assert!(root.exists());
    jetstream.shutdown().await;
    assert!(!root.exists());
}
