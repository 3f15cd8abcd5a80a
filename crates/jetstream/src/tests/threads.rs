//! The real threads, timer and disk, through the public API.

use std::time::Duration;

use gnatwire_core::{Broker, Client};
use serde_json::{Value, json};

use super::rig::{assert_ok, body};
use crate::{JetStream, Options, Quota, StartError, Storage};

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
    let start = || JetStream::start(&broker, options.clone());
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
    let jetstream = JetStream::start(&broker, Options::default()).await.unwrap();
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

#[tokio::test(flavor = "multi_thread")]
async fn accounts_come_and_go_while_a_thousand_others_idle_or_work() {
    let (mut accounts, mut options) = (gnatwire_core::Options::default(), Options::temporary());
    for name in (0..1000).map(|n| n.to_string()) {
        accounts.accounts.insert(name.clone(), Default::default());
        options = options.account(name, Quota::default());
    }
    let broker = Broker::new(accounts).unwrap();
    let jetstream = JetStream::start(&broker, options).await.unwrap();
    assert_eq!(jetstream.stats().accounts, 1000);
    assert_eq!(std::fs::read_dir(jetstream.store_dir()).unwrap().count(), 3, "none has a file");

    let ask =
        async |client: &gnatwire_core::Client, subject: &'static str, request: &'static str| {
            super::rig::body(&client.request(subject, request).await.unwrap())
        };
    let mut busy = tokio::task::JoinSet::new();
    for client in (0..12).map(|n| broker.client_in(&n.to_string()).unwrap()) {
        busy.spawn(async move {
            for _ in 0..3 {
                ask(&client, "$JS.API.STREAM.CREATE.S", r#"{"name":"S","max_bytes":99}"#).await;
                assert_eq!(ask(&client, "S", "x").await["seq"], 1);
                assert_eq!(ask(&client, "$JS.API.STREAM.DELETE.S", "").await["success"], true);
            }
        });
    }
    for seq in 1..=5 {
        assert!(broker.provide_accounts([("guest".into(), Default::default())].into()).is_empty());
        jetstream.set_account("guest", Some(Quota::default())).await.unwrap();
        let client = broker.client_in("guest").unwrap();
        ask(&client, "$JS.API.STREAM.CREATE.S", r#"{"name":"S"}"#).await;
        assert_eq!(ask(&client, "S", "x").await["seq"], seq);
        // Its return may be the first that JetStream hears of this.
        assert!(broker.provide_accounts(Default::default()).is_empty());
    }
    busy.join_all().await;
    while jetstream.serves("guest") {
        tokio::task::yield_now().await;
    }
    jetstream.set_account("guest", None).await.unwrap();
    let stats = jetstream.stats();
    assert_eq!((stats.accounts, stats.streams, stats.file, stats.reserved_file), (1000, 0, 0, 0));
    jetstream.shutdown().await;
}
