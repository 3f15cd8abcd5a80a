use std::time::Duration;

use gnatwire_jetstream_api::{Discard, ErrorCode, StorageKind, StreamConfig};
use gnatwire_kv::{self as kv, Config, Error};

use crate::Server;

#[tokio::test]
async fn a_bucket_is_a_stream_with_the_shared_layout() {
    let server = Server::start().await;
    server.bucket(|config| config.history = 5).await;
    let stream = server.context.get_stream("KV_b").await.unwrap();
    let config = &stream.cached_info().config;
    assert_eq!(config.subjects, ["$KV.b.>"]);
    assert_eq!((config.max_msgs_per_subject, config.discard), (Some(5), Discard::New));
    assert!(config.allow_rollup && config.allow_direct && config.deny_delete);
}

#[tokio::test]
async fn buckets_are_created_opened_listed_and_deleted() {
    let server = Server::start().await;
    let context = &server.context;
    assert!(matches!(kv::open_bucket(context, "b").await, Err(Error::BucketNotFound(_))));
    let bucket = server.bucket(|config| config.history = 2).await;
    bucket.put("k", "v").await.unwrap();

    let other = kv::create_bucket(context, Config::new("b")).await;
    assert!(matches!(other, Err(Error::BucketExists(_))));
    let same = kv::open_or_create_bucket(context, Config::new("b")).await.unwrap();
    assert_eq!(same.get("k").await.unwrap().unwrap(), "v");
    context.create_stream(StreamConfig::new("ORDERS")).await.unwrap();
    assert_eq!(kv::bucket_names(context).await.unwrap(), ["b"]);

    kv::delete_bucket(context, "b").await.unwrap();
    assert!(matches!(bucket.get("k").await, Err(Error::BucketNotFound(_))));
    assert!(matches!(bucket.put("k", "v").await, Err(Error::BucketNotFound(_))));
}

#[tokio::test]
async fn the_status_gives_settings_that_an_update_takes() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.history = 3).await;
    for key in ["a", "a", "a", "b"] {
        bucket.put(key, "v").await.unwrap();
    }
    let status = bucket.status().await.unwrap();
    assert_eq!((status.keys, status.entries), (2, 4));

    let mut config = status.config;
    (config.history, config.ttl) = (1, Some(Duration::from_secs(100)));
    config.metadata.insert("owner".into(), "mail".into());
    kv::update_bucket(&server.context, config.clone()).await.unwrap();
    let status = bucket.status().await.unwrap();
    assert_eq!((status.config, status.entries), (config, 2));
}

#[tokio::test]
async fn bad_names_and_settings_are_refused() {
    let server = Server::start().await;
    for name in ["", "a.b", "*", "a b", &"n".repeat(253)] {
        let created = kv::create_bucket(&server.context, Config::new(name)).await;
        assert!(matches!(created, Err(Error::InvalidBucketName(_))), "{name}");
    }
    let changes: [fn(&mut Config); 4] = [
        |config| config.history = 0,
        |config| config.history = 65,
        |config| config.ttl = Some(Duration::ZERO),
        |config| config.max_bytes = Some(0),
    ];
    for change in changes {
        let mut config = Config::new("b");
        change(&mut config);
        let created = kv::create_bucket(&server.context, config).await;
        assert!(matches!(created, Err(Error::InvalidConfig(_))));
    }
    server.context.create_stream(StreamConfig::new("KV_plain")).await.unwrap();
    assert!(matches!(kv::open_bucket(&server.context, "plain").await, Err(Error::NotABucket(_))));
}

#[tokio::test]
async fn a_value_above_the_limit_is_refused_and_the_old_one_stays() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.max_value_size = Some(4)).await;
    bucket.put("k", "four").await.unwrap();
    let Err(Error::JetStream(error)) = bucket.put("k", "five!").await else { panic!() };
    assert_eq!(error.code(), Some(ErrorCode::StreamMessageExceedsMaximum));
    assert_eq!(bucket.get("k").await.unwrap().unwrap(), "four");
}

#[tokio::test]
async fn writes_go_under_the_prefix_of_the_context() {
    let server = Server::start().await;
    let client = server.context.client().clone();
    let mut requests = client.subscribe("FAR.>").await.unwrap();
    let (seen, mut writes) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(Ok(mut request)) = requests.next().await {
            let mut subject = request.subject.replacen("FAR.", "", 1);
            match subject.starts_with('$') {
                true => seen.send(subject.clone()).unwrap(),
                false => subject.insert_str(0, "$JS.API."),
            }
            request.subject = subject.parse().unwrap();
            client.publish_message(request).await.unwrap();
        }
    });
    let far = server.context.clone().with_prefix("FAR").unwrap();
    let bucket = kv::create_bucket(&far, Config::new("b")).await.unwrap();
    bucket.put("k", "v").await.unwrap();
    assert_eq!(writes.try_recv().unwrap(), "$KV.b.k");
    assert_eq!(bucket.get("k").await.unwrap().unwrap(), "v");
}

#[test]
fn setters_set_their_fields() {
    let (ttl, marker) = (Duration::from_secs(9), Duration::from_secs(2));
    let config = Config::new("b").description("d").history(3).ttl(ttl).marker_ttl(marker);
    let config = config.max_value_size(4).max_bytes(5).replicas(6).metadata("k", "v");
    let config = config.storage(StorageKind::Memory).republish(Default::default());
    assert_eq!((config.description.as_deref(), &*config.metadata["k"]), (Some("d"), "v"));
    assert_eq!((config.history, config.ttl, config.marker_ttl), (3, Some(ttl), Some(marker)));
    assert_eq!((config.max_value_size, config.max_bytes, config.replicas), (Some(4), Some(5), 6));
    assert_eq!((config.storage, config.republish), (StorageKind::Memory, Some(Default::default())));
}
