//! Buckets and objects cross between the in-process crates and async-nats on a socket.

use async_nats::jetstream as theirs;
use futures_util::{StreamExt, TryStreamExt};
use gnatwire::jetstream::{Context, Options};
use gnatwire::{Server, kv, object};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{connect, listening};

async fn both() -> (Server, Context, theirs::Context) {
    let server = listening().jetstream(Options::temporary()).start().await.unwrap();
    let (ours, theirs) = (Context::new(server.client()), theirs::new(connect(&server).await));
    (server, ours, theirs)
}

/// Two chunks and a bit.
fn content() -> Vec<u8> {
    (0..300_000_u32).map(|n| (n % 251) as u8).collect()
}

async fn read(mut object: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut content = Vec::new();
    object.read_to_end(&mut content).await.unwrap();
    content
}

#[tokio::test]
async fn async_nats_reads_a_bucket_written_in_process() {
    let (server, ours, theirs) = both().await;
    let mut config = kv::Config::new("b");
    config.history = 5;
    let ours = kv::create_bucket(&ours, config).await.unwrap();
    let revision = ours.put("a/b=c.d", "1").await.unwrap();
    ours.put("deleted", "2").await.unwrap();
    ours.delete("deleted").await.unwrap();
    ours.purge("purged").await.unwrap();

    let theirs = theirs.get_key_value("b").await.unwrap();
    let entry = theirs.entry("a/b=c.d").await.unwrap().unwrap();
    assert_eq!((&entry.value[..], entry.revision), (&b"1"[..], revision.get()));
    let history = theirs.history("deleted").await.unwrap().map_ok(|entry| entry.operation);
    let history: Vec<_> = history.try_collect().await.unwrap();
    assert_eq!(history, [theirs::kv::Operation::Put, theirs::kv::Operation::Delete]);
    let purged = theirs.entry("purged").await.unwrap().unwrap();
    assert_eq!(purged.operation, theirs::kv::Operation::Purge);
    let keys: Vec<_> = theirs.keys().await.unwrap().try_collect().await.unwrap();
    assert_eq!(keys, ["a/b=c.d"]);

    let theirs_won = theirs.update("a/b=c.d", "3".into(), revision.get()).await.unwrap();
    let Err(kv::Error::Conflict { current, .. }) = ours.update("a/b=c.d", "4", revision).await
    else {
        panic!("both updates won");
    };
    assert_eq!(current, kv::Revision::new(theirs_won));
    server.shutdown().await;
}

#[tokio::test]
async fn a_bucket_written_by_async_nats_is_watched_in_process() {
    let (server, ours, theirs) = both().await;
    let config = theirs::kv::Config { bucket: "b".into(), history: 3, ..Default::default() };
    let theirs = theirs.create_key_value(config).await.unwrap();
    theirs.put("k", "1".into()).await.unwrap();

    let ours = kv::open_bucket(&ours, "b").await.unwrap();
    assert_eq!(ours.status().await.unwrap().config.history, 3);
    assert_eq!(ours.get("k").await.unwrap().unwrap(), "1");
    let mut watch = ours.watch(">").await.unwrap();
    let mut next = async || match watch.next().await.unwrap().unwrap() {
        kv::Event::Entry(entry) => Some(entry.operation),
        kv::Event::CaughtUp => None,
        other => panic!("{other:?}"),
    };
    assert_eq!([next().await, next().await], [Some(kv::Operation::Put), None]);
    theirs.delete("k").await.unwrap();
    assert_eq!(next().await, Some(kv::Operation::Delete));
    theirs.purge("k").await.unwrap();
    assert_eq!(next().await, Some(kv::Operation::Purge));
    ours.create("k", "2").await.unwrap();
    server.shutdown().await;
}

#[tokio::test]
async fn async_nats_reads_objects_written_in_process() {
    let (server, ours, theirs) = both().await;
    let ours = object::create_bucket(&ours, object::Config::new("b")).await.unwrap();
    let metadata = object::Metadata::new("draft").description("d").header("X", "1").pair("k", "v");
    ours.put(metadata, &content()[..]).await.unwrap();
    let info = ours.rename("draft", "q3/report?.csv").await.unwrap();
    ours.link("latest", &info).await.unwrap();

    let theirs = theirs.get_object_store("b").await.unwrap();
    let listed = theirs.list().await.unwrap().map(|info| info.unwrap().name);
    assert_eq!(listed.collect::<Vec<_>>().await, ["q3/report?.csv", "latest"]);
    // Its put purges the chunks that the old name's record names.
    theirs.put("draft", &mut &b"next"[..]).await.unwrap();
    let object = theirs.get("latest").await.unwrap();
    assert_eq!(object.info.description.as_deref(), Some("d"));
    assert_eq!(object.info.metadata["k"], "v");
    assert_eq!(object.info.headers.as_ref().unwrap().get("X").unwrap().as_str(), "1");
    assert!(read(object).await == content());
    server.shutdown().await;
}

#[tokio::test]
async fn objects_written_by_async_nats_are_read_in_process() {
    let (server, ours, theirs) = both().await;
    let config = theirs::object_store::Config { bucket: "b".into(), ..Default::default() };
    let theirs = theirs.create_object_store(config).await.unwrap();
    let mut headers = async_nats::HeaderMap::new();
    headers.insert("X", "1");
    let metadata = theirs::object_store::ObjectMetadata {
        name: "q3/report?.csv".into(),
        headers: Some(headers),
        ..Default::default()
    };
    let info = theirs.put(metadata, &mut &content()[..]).await.unwrap();
    theirs.add_link("latest", &info).await.unwrap();
    theirs.put("empty", &mut &b""[..]).await.unwrap();

    let ours = object::open_bucket(&ours, "b").await.unwrap();
    let object = ours.get_by_id(&info.nuid.parse().unwrap()).await.unwrap();
    assert_eq!(object.info().metadata, object::Metadata::new(&info.name).header("X", "1"));
    assert!(read(object).await == content());
    assert!(read(ours.get("latest").await.unwrap()).await == content());
    assert_eq!(read(ours.get("empty").await.unwrap()).await, b"");
    theirs.delete(&info.name).await.unwrap();
    assert!(matches!(ours.get("latest").await, Err(object::Error::NotFound(_))));
    server.shutdown().await;
}
