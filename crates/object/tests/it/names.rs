use std::time::Duration;

use gnatwire_jetstream_api::StorageKind;
use gnatwire_object::{self as object, Config, Error, Event, Metadata, Watch};
use tokio::io::AsyncReadExt;

use crate::{PATIENCE, Server, names, read, stored_ids};

async fn next(watch: &mut Watch) -> String {
    match tokio::time::timeout(PATIENCE, watch.next()).await.unwrap().unwrap().unwrap() {
        Event::Put(info) => format!("+{}", info.name()),
        Event::Deleted(info) => format!("-{}", info.name()),
        Event::CaughtUp => "mark".to_owned(),
        other => format!("{other:?}"),
    }
}

#[tokio::test]
async fn buckets_are_created_opened_listed_and_deleted() {
    let (server, bucket) = Server::start().await;
    assert_eq!(bucket.stream().cached_info().config.subjects, ["$O.b.C.>", "$O.b.M.>"]);
    let mut config = Config::new("b");
    config.description = Some("other".into());
    let other = object::create_bucket(&server.context, config.clone()).await;
    assert!(matches!(other, Err(Error::BucketExists(_))));
    let same = object::open_or_create_bucket(&server.context, config).await.unwrap();
    assert_eq!(same.status().await.unwrap().config, Config::new("b"));
    assert_eq!(object::bucket_names(&server.context).await.unwrap(), ["b"]);
    object::delete_bucket(&server.context, "b").await.unwrap();
    let opened = object::open_bucket(&server.context, "b").await;
    assert!(matches!(opened, Err(Error::BucketNotFound(_))));
}

#[tokio::test]
async fn a_deleted_object_is_gone_with_its_chunks() {
    let (_server, bucket) = Server::start().await;
    assert!(names(&bucket).await.is_empty());
    let gone = bucket.put("gone", &b"1"[..]).await.unwrap();
    let kept = bucket.put("kept", &b"2"[..]).await.unwrap();
    bucket.delete("gone").await.unwrap();
    bucket.delete("gone").await.unwrap();
    assert!(matches!(bucket.delete("never").await, Err(Error::NotFound(_))));
    assert_eq!(bucket.info("gone").await.unwrap(), None);
    assert!(matches!(bucket.get_by_id(&gone.id).await, Err(Error::IdNotFound(_))));
    assert_eq!(names(&bucket).await, ["kept"]);
    assert_eq!(stored_ids(&bucket).await, [kept.id]);
}

#[tokio::test]
async fn an_id_finds_its_object_after_a_rename() {
    let (_server, bucket) = Server::start().await;
    let put = bucket.put(Metadata::new("draft").description("d"), &b"text"[..]).await.unwrap();
    bucket.put("taken", &b"other"[..]).await.unwrap();
    assert!(matches!(bucket.rename("draft", "taken").await, Err(Error::Exists(_))));
    bucket.rename("draft", "final").await.unwrap();
    assert_eq!(names(&bucket).await, ["taken", "final"]);
    // Using the old name again does not touch what it used to have.
    bucket.put("draft", &b"next"[..]).await.unwrap();

    let (mut object, mut text) = (bucket.get_by_id(&put.id).await.unwrap(), String::new());
    object.read_to_string(&mut text).await.unwrap();
    assert_eq!(text, "text");
    assert_eq!(object.info().metadata, Metadata::new("final").description("d"));
}

#[tokio::test]
async fn new_metadata_leaves_the_content() {
    let (_server, bucket) = Server::start().await;
    bucket.put(Metadata::new("o").description("d"), &b"text"[..]).await.unwrap();
    let metadata = Metadata::new("o").pair("state", "checked");
    bucket.update_metadata("o", metadata.clone()).await.unwrap();
    assert_eq!(bucket.info("o").await.unwrap().unwrap().metadata, metadata);
    assert_eq!(read(&bucket, "o").await.unwrap(), b"text");
    assert!(matches!(bucket.update_metadata("none", metadata).await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn a_watch_reports_what_is_there_then_a_mark_then_changes() {
    let (_server, bucket) = Server::start().await;
    bucket.put("a", &b"1"[..]).await.unwrap();
    let (mut all, mut updates) =
        (bucket.watch().await.unwrap(), bucket.watch_updates().await.unwrap());
    assert_eq!(next(&mut all).await, "+a");
    bucket.rename("a", "b").await.unwrap();
    for wanted in ["mark", "+b", "-a"] {
        assert_eq!(next(&mut all).await, wanted);
        assert_eq!(next(&mut updates).await, wanted);
    }
}

#[tokio::test]
async fn a_link_leads_to_whatever_has_its_targets_name() {
    let (server, bucket) = Server::start().await;
    let other = server.bucket(Config::new("other")).await;
    let target = other.put("target", &b"1"[..]).await.unwrap();
    let link = bucket.link("link", &target).await.unwrap();
    other.put("target", &b"2"[..]).await.unwrap();
    assert_eq!(read(&bucket, "link").await.unwrap(), b"2");
    assert_eq!(bucket.get_by_id(&link.id).await.unwrap().info().bucket, "other");

    assert!(matches!(bucket.link("second", &link).await, Err(Error::Invalid(_))));
    let plain = bucket.put("plain", &b"3"[..]).await.unwrap();
    assert!(matches!(other.link("target", &plain).await, Err(Error::Exists(_))));

    bucket.link_bucket("link", &other).await.unwrap();
    let whole = bucket.get("link").await;
    assert!(matches!(whole, Err(Error::BucketLink { bucket, .. }) if bucket == "other"));
    bucket.delete("link").await.unwrap();
    assert_eq!(read(&other, "target").await.unwrap(), b"2");
}

#[tokio::test]
async fn a_cycle_of_links_is_an_error() {
    let (_server, bucket) = Server::start().await;
    let a = bucket.put("a", &b"1"[..]).await.unwrap();
    let b = bucket.put("b", &b"2"[..]).await.unwrap();
    for (name, target) in [("a", &b), ("b", &a)] {
        bucket.delete(name).await.unwrap();
        bucket.link(name, target).await.unwrap();
    }
    assert!(matches!(bucket.get("a").await, Err(Error::TooManyLinks(_))));
}

#[tokio::test]
async fn writes_go_under_the_prefix_of_the_context() {
    let (server, near) = Server::start().await;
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
    let bucket = object::open_bucket(&far, "b").await.unwrap();
    bucket.put("o", &b"content"[..]).await.unwrap();
    assert!(writes.try_recv().unwrap().starts_with("$O.b.C."));
    assert!(writes.try_recv().unwrap().starts_with("$O.b.M."));
    assert_eq!(read(&near, "o").await.unwrap(), b"content");
}

#[test]
fn setters_set_their_fields() {
    let (ttl, memory) = (Duration::from_secs(9), StorageKind::Memory);
    let config = Config::new("b").description("d").ttl(ttl).max_bytes(5).storage(memory);
    let config = config.replicas(3).metadata("k", "v");
    assert_eq!((config.description.as_deref(), &*config.metadata["k"]), (Some("d"), "v"));
    assert_eq!((config.ttl, config.max_bytes), (Some(ttl), Some(5)));
    assert_eq!((config.storage, config.replicas), (memory, 3));
}
