use gnatwire_object::{Damage, Error};
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;

use crate::{CHUNK, Server, bytes, names, read, stored_ids};

#[tokio::test(flavor = "multi_thread")]
async fn racing_puts_leave_one_whole_object_and_no_orphans() {
    let (_server, bucket) = Server::start().await;
    for _ in 0..3 {
        let mut puts = JoinSet::new();
        for seed in 0..16 {
            let bucket = bucket.clone();
            puts.spawn(
                async move { (bucket.put("o", &bytes(seed, 500)[..]).await.unwrap().id, seed) },
            );
        }
        let puts = puts.join_all().await;
        let left = bucket.info("o").await.unwrap().unwrap().id;
        let (_, seed) = puts.iter().find(|(id, _)| *id == left).unwrap();
        assert_eq!(read(&bucket, "o").await.unwrap(), bytes(*seed, 500));
        assert_eq!(stored_ids(&bucket).await, [left]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rename_that_races_a_put_or_a_delete_leaves_whole_objects_and_no_orphans() {
    let (_server, bucket) = Server::start().await;
    for round in 0..20 {
        bucket.put("a", &bytes(round, 200)[..]).await.unwrap();
        let rival = async {
            match round % 3 {
                0 => bucket.delete("a").await,
                1 => bucket.put("a", &b""[..]).await.map(drop),
                _ => bucket.rename("a", "c").await.map(drop),
            }
        };
        let outcomes = tokio::join!(async { bucket.rename("a", "b").await.map(drop) }, rival);
        for outcome in [outcomes.0, outcomes.1] {
            assert!(matches!(outcome, Ok(()) | Err(Error::Conflict(_) | Error::NotFound(_))));
        }
        for name in names(&bucket).await {
            read(&bucket, &name).await.unwrap();
            bucket.delete(&name).await.unwrap();
        }
        assert_eq!(stored_ids(&bucket).await, []);
    }
}

#[tokio::test]
async fn a_reader_whose_object_is_deleted_gets_an_error_not_a_short_object() {
    let (_server, bucket) = Server::start().await;
    // More chunks than a reader fetches ahead.
    bucket.put("o", &bytes(1, 5_000 * CHUNK)[..]).await.unwrap();
    let mut object = bucket.get("o").await.unwrap();
    bucket.delete("o").await.unwrap();
    for _ in 0..2 {
        let error = object.read_to_end(&mut Vec::new()).await.unwrap_err().downcast().unwrap();
        assert!(matches!(error, Error::Damaged { damage: Damage::MissingChunks, .. }));
    }
}
