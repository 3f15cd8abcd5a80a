use std::time::Duration;

use futures_util::TryStreamExt;
use gnatwire_kv::{Bucket, Error, Key, Operation, Revision};
use tokio::task::JoinSet;

use crate::{Server, keys, show};

async fn history(bucket: &Bucket, key: &str) -> Vec<String> {
    bucket.history(key).await.unwrap().iter().map(show).collect()
}

#[tokio::test]
async fn a_delete_keeps_the_history_and_a_purge_does_not() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.history = 3).await;
    assert!(history(&bucket, "k").await.is_empty());
    for value in ["1", "2", "3"] {
        bucket.put("k", value).await.unwrap();
    }
    let deleted = bucket.delete("k").await.unwrap();
    assert_eq!(bucket.get("k").await.unwrap(), None);
    let entry = bucket.entry("k").await.unwrap().unwrap();
    assert_eq!((entry.operation, entry.revision), (Operation::Delete, deleted));
    assert_eq!(bucket.history("k").await.unwrap().last(), Some(&entry));
    assert_eq!(history(&bucket, "k").await, ["Put k=2", "Put k=3", "Delete k="]);

    bucket.purge("k").await.unwrap();
    assert_eq!(history(&bucket, "k").await, ["Purge k="]);
}

#[tokio::test]
async fn an_empty_value_is_a_value() {
    let server = Server::start().await;
    let bucket = server.bucket(|_| {}).await;
    bucket.put("k", "").await.unwrap();
    assert_eq!(bucket.get("k").await.unwrap().unwrap(), "");
    assert_eq!(keys(&bucket).await, ["k"]);
}

#[tokio::test]
async fn a_revision_is_found_only_under_its_own_key() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.history = 2).await;
    let first = bucket.put("a", "1").await.unwrap();
    bucket.put("a", "2").await.unwrap();
    assert_eq!(bucket.entry_at("a", first).await.unwrap().unwrap().value, "1");
    assert_eq!(bucket.entry_at("b", first).await.unwrap(), None);
    assert_eq!(bucket.entry_at("a", Revision::new(9).unwrap()).await.unwrap(), None);
}

#[tokio::test]
async fn create_works_only_while_the_key_has_no_value() {
    let server = Server::start().await;
    let bucket = server.bucket(|_| {}).await;
    let first = bucket.create("k", "1").await.unwrap();
    let again = bucket.create("k", "2").await;
    assert!(matches!(again, Err(Error::Exists { current, .. }) if current == first));
    bucket.delete("k").await.unwrap();
    bucket.create("k", "3").await.unwrap();
    bucket.purge("k").await.unwrap();
    bucket.create("k", "4").await.unwrap();
    assert_eq!(bucket.get("k").await.unwrap().unwrap(), "4");
}

#[tokio::test]
async fn a_stale_revision_changes_nothing_and_learns_the_current_one() {
    let server = Server::start().await;
    let bucket = server.bucket(|_| {}).await;
    let stale = bucket.put("k", "1").await.unwrap();
    let fresh = bucket.update("k", "2", stale).await.unwrap();
    for lost in [
        bucket.update("k", "3", stale).await,
        bucket.delete_at("k", stale).await,
        bucket.purge_at("k", stale).await,
    ] {
        assert_eq!(lost.unwrap_err().to_string(), r#"key "k" has changed: it is at revision 2"#);
    }
    let absent = bucket.update("other", "1", stale).await;
    assert!(matches!(absent, Err(Error::Conflict { current: None, .. })));
    assert_eq!(bucket.get("k").await.unwrap().unwrap(), "2");
    let deleted = bucket.delete_at("k", fresh).await.unwrap();
    bucket.purge_at("k", deleted).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn of_many_racing_writers_exactly_one_wins() {
    let server = Server::start().await;
    let bucket = server.bucket(|_| {}).await;
    let mut base = None;
    // Creates on a new key, updates, then creates after a delete, and so on.
    for round in 0..12 {
        let mut writers = JoinSet::new();
        for writer in 0..32 {
            let (bucket, value) = (bucket.clone(), format!("{round}.{writer}"));
            writers.spawn(async move {
                let written = match base {
                    Some(base) => bucket.update("k", value.clone(), base).await,
                    None => bucket.create("k", value.clone()).await,
                };
                written.map(|revision| (revision, value))
            });
        }
        let (won, lost): (Vec<_>, _) =
            writers.join_all().await.into_iter().partition(Result::is_ok);
        let [Ok((revision, value))] = &won[..] else { panic!("{won:?}") };
        assert_eq!(bucket.get("k").await.unwrap().unwrap(), value);
        for loss in lost {
            match loss.unwrap_err() {
                Error::Conflict { current, .. } if base.is_some() => {
                    assert_eq!(current, Some(*revision));
                }
                Error::Exists { current, .. } if base.is_none() => assert_eq!(current, *revision),
                other => panic!("{other}"),
            }
        }
        base = base.xor(Some(*revision));
        if base.is_none() {
            bucket.delete("k").await.unwrap();
        }
    }
}

#[tokio::test]
async fn an_invalid_key_or_pattern_is_refused_with_a_hint() {
    let server = Server::start().await;
    let bucket = server.bucket(|_| {}).await;
    let error = bucket.put("feature:antispam", "on").await.unwrap_err().to_string();
    assert!(error.ends_with(r#"try "feature.antispam""#), "{error}");
    let error = bucket.watch("config/*").await.unwrap_err().to_string();
    assert!(error.ends_with(r#"try "config.*""#), "{error}");
    assert!(matches!(bucket.get("*").await, Err(Error::InvalidKey(_))));
    assert!(matches!(bucket.purge(">").await, Err(Error::InvalidKey(_))));
    assert_eq!(bucket.status().await.unwrap().entries, 0);
}

#[tokio::test]
async fn the_longest_key_works_in_the_longest_bucket() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.name = "n".repeat(252)).await;
    let key = "k".repeat(2048);
    bucket.put(&key, "v").await.unwrap();
    assert_eq!(bucket.get(&key).await.unwrap().unwrap(), "v");
    assert_eq!(bucket.history(&key).await.unwrap().len(), 1);
}

#[tokio::test]
async fn an_odd_key_from_a_plain_publish_can_be_listed_and_deleted() {
    let server = Server::start().await;
    let bucket = server.bucket(|_| {}).await;
    server.context.publish("$KV.b.a:b", "v").await.unwrap().await.unwrap();
    let listed: Vec<Key> = bucket.keys().await.unwrap().try_collect().await.unwrap();
    assert_eq!(listed, ["a:b"]);
    assert_eq!(bucket.get(&listed[0]).await.unwrap().unwrap(), "v");
    bucket.delete(&listed[0]).await.unwrap();
    assert!(keys(&bucket).await.is_empty());
}

#[tokio::test]
async fn compaction_removes_old_markers_and_nothing_else() {
    let server = Server::start().await;
    let bucket = server.bucket(|config| config.history = 4).await;
    for key in ["deleted", "purged", "revived"] {
        bucket.put(key, "1").await.unwrap();
        bucket.delete(key).await.unwrap();
    }
    bucket.purge("purged").await.unwrap();
    bucket.put("revived", "2").await.unwrap();
    assert_eq!(bucket.compact(Duration::from_secs(3600)).await.unwrap(), 0);
    assert_eq!(bucket.compact(Duration::ZERO).await.unwrap(), 2);
    let status = bucket.status().await.unwrap();
    assert_eq!((status.keys, status.entries), (1, 3));
}
