use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use gnatwire_jetstream_api::{PurgeRequest, StorageKind};
use gnatwire_kv::{self as kv, Bucket, Error, Event, WatchOptions};

use crate::{Server, change, eventually, initial, keys, next};

/// Several times what a watch reads ahead.
const MANY: usize = 5_000;

async fn many_keys(server: &Server) -> Bucket {
    let bucket = server.bucket(|config| config.storage = StorageKind::Memory).await;
    let mut last = None;
    for n in 0..MANY {
        last = Some(server.context.publish(format!("$KV.b.k.{n}"), "v").await.unwrap());
    }
    last.unwrap().await.unwrap();
    bucket
}

#[tokio::test]
async fn a_watch_reports_the_latest_entries_then_a_mark_then_changes() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.history = 5).await;
    for (key, value) in [("f.a", "1"), ("f.a", "2"), ("other", "3"), ("f.b.deep", "4")] {
        bucket.put(key, value).await.unwrap();
    }
    bucket.delete("f.c").await.unwrap();
    let mut watch = bucket.watch("f.*").await.unwrap();
    assert_eq!(initial(&mut watch).await, ["Put f.a=2", "Delete f.c="]);

    bucket.put("other", "5").await.unwrap();
    bucket.put("f.d", "6").await.unwrap();
    bucket.purge("f.a").await.unwrap();
    assert_eq!(change(&mut watch).await, "Put f.d=6");
    assert_eq!(change(&mut watch).await, "Purge f.a=");
}

#[tokio::test]
async fn options_choose_the_initial_entries() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.history = 5).await;
    let first = bucket.put("a", "1").await.unwrap();
    bucket.put("a", "2").await.unwrap();
    bucket.put("b.x", "3").await.unwrap();
    let last = bucket.delete("c").await.unwrap();
    let new = WatchOptions::new;
    for (options, wanted) in [
        (new().with_history(), "Put a=1, Put a=2, Put b.x=3, Delete c="),
        (new().after(first).keys("a"), "Put a=2"),
        (new().after(last), ""),
        (new().updates_only(), ""),
        (new().keys("nothing.>"), ""),
        (new().without_deletes(), "Put a=2, Put b.x=3"),
        (new().without_values(), "Put a=, Put b.x=, Delete c="),
        (new().keys("b.x").keys("a").keys("b.>").keys("a"), "Put a=2, Put b.x=3"),
    ] {
        let mut watch = bucket.watch_with(options.clone()).await.unwrap();
        assert_eq!(initial(&mut watch).await.join(", "), wanted, "{options:?}");
    }
}

#[tokio::test]
async fn keys_leave_out_the_deleted_and_leave_no_consumer() {
    let server = Server::start().await;
    let bucket = server.bucket(|_| {}).await;
    assert!(keys(&bucket).await.is_empty());
    for key in ["a.1", "a.2", "b.1"] {
        bucket.put(key, "v").await.unwrap();
    }
    bucket.delete("a.2").await.unwrap();
    assert_eq!(keys(&bucket).await, ["a.1", "b.1"]);
    let some: Vec<_> = bucket.keys_matching("a.*").await.unwrap().try_collect().await.unwrap();
    assert_eq!(some, ["a.1"]);
    eventually(async || bucket.stream().info().await.unwrap().state.consumer_count == 0).await;
}

#[tokio::test]
async fn a_listing_ends_though_its_reader_rewrites_each_key() {
    let server = Server::start().await;
    let bucket = many_keys(&server).await;
    let (mut listing, mut count) = (bucket.keys().await.unwrap(), 0);
    while let Some(key) = listing.next().await {
        bucket.put(key.unwrap(), "new").await.unwrap();
        count += 1;
        assert!(count <= MANY);
    }
    assert_eq!(count, MANY);
}

#[tokio::test]
async fn a_listing_has_the_keys_that_were_rewritten_ahead_of_it() {
    let server = Server::start().await;
    let bucket = many_keys(&server).await;
    let listing = bucket.keys().await.unwrap();
    for n in [0, 1, 2, MANY - 2, MANY - 1] {
        bucket.put(format!("k.{n}"), "new").await.unwrap();
    }
    assert_eq!(listing.try_collect::<BTreeSet<_>>().await.unwrap().len(), MANY);
}

#[tokio::test]
async fn the_mark_comes_though_the_rest_of_the_initial_entries_vanish() {
    let server = Server::start().await;
    let bucket = many_keys(&server).await;
    let mut watch = bucket.watch(">").await.unwrap();
    assert_eq!(change(&mut watch).await, "Put k.0=v");
    bucket.stream().purge(PurgeRequest::all()).await.unwrap();
    assert!(initial(&mut watch).await.len() < MANY - 1);
}

#[tokio::test]
async fn a_watch_outlives_its_consumer_but_not_its_bucket() {
    let server = Server::start().await;
    let bucket = server.bucket(|_| {}).await;
    let mut watch = bucket.watch(">").await.unwrap();
    assert_eq!(next(&mut watch).await, Event::CaughtUp);
    for name in bucket.stream().consumer_names().await.unwrap() {
        bucket.stream().delete_consumer(name).await.unwrap();
    }
    bucket.put("k", "v").await.unwrap();
    assert_eq!(change(&mut watch).await, "Put k=v");

    kv::delete_bucket(&server.context, "b").await.unwrap();
    assert!(matches!(watch.next().await, Some(Err(Error::BucketNotFound(_)))));
    assert!(watch.next().await.is_none());
}

#[tokio::test]
async fn a_listing_that_loses_its_consumer_has_each_live_key_once() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.history = 5).await;
    let mut expected: Vec<String> = (0..2100).map(|n| format!("k{n}")).collect();
    for key in expected.iter().map(String::as_str).chain(["gone", "z", "z"]) {
        bucket.put(key, "v").await.unwrap();
    }
    bucket.delete("gone").await.unwrap();
    expected.push("z".into());
    let mut keys = bucket.keys().await.unwrap().map_ok(|key| key.to_string());
    assert_eq!(keys.try_next().await.unwrap().unwrap(), "k0");
    for name in bucket.stream().consumer_names().await.unwrap() {
        bucket.stream().delete_consumer(name).await.unwrap();
    }
    assert_eq!(keys.try_collect::<Vec<_>>().await.unwrap(), expected[1..]);
}
