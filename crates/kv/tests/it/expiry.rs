use std::fs;
use std::path::Path;
use std::time::Duration;

use gnatwire_jetstream::Options;
use gnatwire_kv::{self as kv, Error, WatchOptions};

use crate::{Server, change, eventually, initial, keys};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn a_buckets_ttl_removes_values() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.ttl = Some(SECOND / 10)).await;
    bucket.put("k", "1").await.unwrap();
    eventually(async || bucket.entry("k").await.unwrap().is_none()).await;
    bucket.create("k", "2").await.unwrap();
}

#[tokio::test]
async fn a_watch_learns_that_a_key_has_expired() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.marker_ttl = Some(60 * SECOND)).await;
    bucket.put("kept", "1").await.unwrap();
    let mut watch = bucket.watch_with(WatchOptions::new().updates_only()).await.unwrap();
    initial(&mut watch).await;
    bucket.create_with_ttl("lease", "2", SECOND).await.unwrap();
    assert_eq!(change(&mut watch).await, "Put lease=2");
    assert_eq!(change(&mut watch).await, "Purge lease=");
    assert_eq!(keys(&bucket).await, ["kept"]);
    bucket.create("lease", "3").await.unwrap();
}

#[tokio::test]
async fn a_ttl_on_a_key_names_the_setting_that_it_needs() {
    let server = Server::start().await;
    let bucket = server.bucket(|_| {}).await;
    assert!(matches!(bucket.create_with_ttl("k", "v", SECOND).await, Err(Error::TtlDisabled(_))));
}

/// What a crash would leave, if the server is at rest.
fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.file_type().unwrap().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// nats-server's issue 8505.
#[tokio::test]
async fn a_purged_key_stays_gone_after_its_marker_expires_and_the_server_restarts() {
    let (stopped, crashed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let server = Server::with(Options::directory(stopped.path())).await;
    let bucket = server.bucket(|config| config.marker_ttl = Some(SECOND)).await;
    bucket.put("kept", "v").await.unwrap();
    for value in ["1", "2", "3", "4"] {
        bucket.put("k", value).await.unwrap();
    }
    let purged = bucket.purge_with_ttl("k", SECOND).await.unwrap();
    eventually(async || bucket.entry("k").await.unwrap().is_none()).await;
    copy(stopped.path(), crashed.path());
    server.engine.shutdown().await;

    for directory in [&stopped, &crashed] {
        let server = Server::with(Options::directory(directory.path())).await;
        let bucket = kv::open_bucket(&server.context, "b").await.unwrap();
        assert_eq!(bucket.entry("k").await.unwrap(), None);
        assert_eq!(keys(&bucket).await, ["kept"]);
        assert!(bucket.create("k", "5").await.unwrap() > purged);
        server.engine.shutdown().await;
    }
}
