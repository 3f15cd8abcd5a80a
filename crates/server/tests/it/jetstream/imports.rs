//! The account `edge` uses the JetStream of the account `hub`, through imports.

use std::time::Duration;

use async_nats::jetstream::consumer::push;
use async_nats::jetstream::{self as theirs, stream};
use futures_util::{StreamExt, TryStreamExt};
use gnatwire::jetstream::{ConsumerConfig, Context, ErrorCode, Ordered, StreamConfig};
use gnatwire::{Server, kv, object};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::fixture::{Host, host};
use super::steps::{create, durable, eventually, fetch, limits, next, publish, pull, text, texts};

const CONFIG: &str = r#"
accounts {
  hub {
    users: [{user: hub, password: hub}]
    jetstream: enabled
    exports: [
      {service: "$JS.API.>", response_type: stream}, {service: "$JS.ACK.>"}, {service: "$JS.FC.>"}
      {service: "s.>"}, {service: "$KV.>"}, {service: "$O.>"}, {stream: "_INBOX.edge.>"}
    ]
  }
  edge {
    users: [{user: edge, password: edge}]
    imports: [
      {service: {account: hub, subject: "$JS.API.>"}, to: "hub.API.>"}
      {service: {account: hub, subject: "$JS.ACK.>"}}
      {service: {account: hub, subject: "$JS.FC.>"}}
      {service: {account: hub, subject: "s.>"}}
      {service: {account: hub, subject: "$KV.>"}, to: "hub.API.$KV.>"}
      {service: {account: hub, subject: "$O.>"}}
      {service: {account: hub, subject: "$O.>"}, to: "hub.API.$O.>"}
      {stream: {account: hub, subject: "_INBOX.edge.>"}}
    ]
  }
  guest {
    imports: [{service: {account: hub, subject: "$JS.API.>"}}]
  }
}
"#;

async fn start() -> (TempDir, Host) {
    let dir = TempDir::new().unwrap();
    let server = host(&dir, CONFIG).await;
    (dir, server)
}

async fn login(server: &Server, user: &str) -> async_nats::Client {
    let options = async_nats::ConnectOptions::with_user_and_password(user.into(), user.into());
    options
        .custom_inbox_prefix(format!("_INBOX.{user}"))
        .connect(server.url().unwrap())
        .await
        .unwrap()
}

async fn edge() -> (TempDir, Host, theirs::Context) {
    let (dir, server) = start().await;
    let js = theirs::with_prefix(login(&server, "edge").await, "hub.API");
    (dir, server, js)
}

async fn typed_edge() -> (TempDir, Host, Context) {
    let (dir, server) = start().await;
    let js = Context::new(server.client_in("edge").unwrap()).with_prefix("hub.API").unwrap();
    (dir, server, js)
}

/// Enough for flow control to be needed.
fn content() -> Vec<u8> {
    (0..5_000_000_u32).map(|n| (n % 251) as u8).collect()
}

async fn read(mut object: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut content = Vec::new();
    let reading = object.read_to_end(&mut content);
    tokio::time::timeout(Duration::from_secs(30), reading).await.unwrap().unwrap();
    content
}

#[tokio::test]
async fn async_nats_publishes_pulls_acks_and_gets() {
    let (_dir, server, js) = edge().await;
    let consumer = create(&js, stream::Config { allow_direct: true, ..limits() }, durable()).await;
    for (seq, text) in (1..).zip(["a", "b", "c"]) {
        assert_eq!(publish(&js, "s.x", text).await, seq);
    }
    let first = pull(&consumer).await;
    assert_eq!((first.subject.as_str(), text(&first), &first.headers), ("s.x", "a", &None));
    first.double_ack().await.unwrap();
    let rest = fetch(&consumer).await;
    assert_eq!(texts(&rest), ["b", "c"]);
    rest[0].ack().await.unwrap();
    rest[1].ack_with(theirs::AckKind::Nak(None)).await.unwrap();
    assert_eq!(text(&pull(&consumer).await), "c");
    assert_eq!(consumer.get_info().await.unwrap().ack_floor.stream_sequence, 2);

    let stored = js.get_stream("S").await.unwrap().direct_get(2).await.unwrap();
    assert_eq!((&stored.payload[..], stored.headers.get("Nats-Request-Info")), (&b"b"[..], None));
    server.shutdown().await;
}

#[tokio::test]
async fn a_push_consumer_follows_a_subscriber_behind_an_import() {
    let (_dir, server, js) = edge().await;
    let config = push::Config {
        durable_name: Some("C".into()),
        deliver_subject: "_INBOX.edge.push".into(),
        ..Default::default()
    };
    let stream = js.create_stream(limits()).await.unwrap();
    let consumer = stream.create_consumer(config).await.unwrap();
    for sent in ["a", "b"] {
        publish(&js, "s.x", sent).await;
        let mut messages = consumer.messages().await.unwrap();
        let message = next(&mut messages).await.unwrap();
        assert_eq!((message.subject.as_str(), text(&message)), ("s.x", sent));
        message.double_ack().await.unwrap();
        drop(messages);
        let is_unbound = async || (!consumer.get_info().await.unwrap().push_bound).then_some(());
        eventually("the consumer is unbound", is_unbound).await;
    }
    server.shutdown().await;
}

#[tokio::test]
async fn a_pull_whose_client_has_left_is_given_nothing() {
    let (_dir, server, js) = edge().await;
    let consumer = create(&js, limits(), durable()).await;
    let client = server.client_in("edge").unwrap();
    let inbox = client.subscribe("gone").await.unwrap();
    client.publish_with_reply("hub.API.CONSUMER.MSG.NEXT.S.C", "gone", "1").await.unwrap();
    assert_eq!(consumer.get_info().await.unwrap().num_waiting, 1);
    drop(inbox);
    publish(&js, "s.x", "a").await;
    assert_eq!(pull(&consumer).await.info().unwrap().delivered, 1);
    server.shutdown().await;
}

#[tokio::test]
async fn async_nats_uses_buckets_and_objects() {
    let (_dir, server, js) = edge().await;
    let config = theirs::kv::Config { bucket: "b".into(), ..Default::default() };
    js.create_key_value(config).await.unwrap();
    let bucket = js.get_key_value("b").await.unwrap();
    bucket.put("k", "1".into()).await.unwrap();
    assert_eq!(bucket.get("k").await.unwrap().unwrap(), "1");
    let mut watch =
        bucket.watch_with_history("k").await.unwrap().map_ok(|entry| entry.value).boxed();
    assert_eq!(next(&mut watch).await.unwrap(), "1");
    bucket.update("k", "2".into(), 1).await.unwrap();
    assert_eq!(next(&mut watch).await.unwrap(), "2");

    let config = theirs::object_store::Config { bucket: "o".into(), ..Default::default() };
    let objects = js.create_object_store(config).await.unwrap();
    objects.put("large", &mut &content()[..]).await.unwrap();
    assert!(read(objects.get("large").await.unwrap()).await == content());
    server.shutdown().await;
}

#[tokio::test]
async fn the_typed_client_publishes_consumes_and_gets() {
    let (_dir, server, js) = typed_edge().await;
    let config = StreamConfig::new("S").subjects(["s.>"]).allow_direct(true);
    let stream = js.create_stream(config).await.unwrap();
    let consumer = stream.create_consumer(ConsumerConfig::durable("C")).await.unwrap();
    let mut messages = consumer.messages().await.unwrap();
    let mut ordered = stream.ordered(Ordered::new()).await.unwrap();
    for seq in 1..=500 {
        assert_eq!(js.publish("s.x", seq.to_string()).await.unwrap().await.unwrap().seq, seq);
        next(&mut messages).await.unwrap().double_ack().await.unwrap();
        assert_eq!(next(&mut ordered).await.unwrap().payload, seq.to_string());
    }
    assert_eq!(consumer.info().await.unwrap().ack_floor.stream_seq, 500);
    assert_eq!(stream.get_last_message("s.x").await.unwrap().unwrap().payload, "500");
    assert_eq!(server.jetstream_in("hub").unwrap().stream_names().await.unwrap(), ["S"]);
    server.shutdown().await;
}

#[tokio::test]
async fn the_typed_client_uses_buckets_and_objects() {
    let (_dir, server, js) = typed_edge().await;
    let bucket = kv::create_bucket(&js, kv::Config::new("b")).await.unwrap();
    let mut watch = bucket.watch(">").await.unwrap();
    assert!(matches!(next(&mut watch).await, Ok(kv::Event::CaughtUp)));
    bucket.put("k", "1").await.unwrap();
    assert!(matches!(next(&mut watch).await, Ok(kv::Event::Entry(entry)) if entry.value == "1"));
    assert_eq!(bucket.get("k").await.unwrap().unwrap(), "1");

    let objects = object::create_bucket(&js, object::Config::new("o")).await.unwrap();
    objects.put("large", &content()[..]).await.unwrap();
    assert!(read(objects.get("large").await.unwrap()).await == content());
    server.shutdown().await;
}

#[tokio::test]
async fn an_import_without_a_prefix_answers_in_place_of_the_refusal_and_is_audited() {
    let (_dir, server) = start().await;
    let context = |account| Context::new(server.client_in(account).unwrap());
    let refused = context("edge").account_info().await.unwrap_err();
    assert_eq!(refused.code(), Some(ErrorCode::NotEnabledForAccount));
    assert!(server.jetstream().is_none() && server.jetstream_in("guest").is_none());

    let hub = server.client_in("hub").unwrap();
    let mut audits = hub.subscribe("$JS.EVENT.ADVISORY.API").await.unwrap();
    context("guest").create_stream(StreamConfig::new("S")).await.unwrap();
    let audit: Value = serde_json::from_slice(&next(&mut audits).await.unwrap().payload).unwrap();
    assert_eq!(audit["client"]["acc"], "guest");
    server.shutdown().await;
}
