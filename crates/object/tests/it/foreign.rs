//! Records that a faulty or hostile client has written.

use futures_util::StreamExt;
use gnatwire_object::{Bucket, Damage, Error};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::{CHUNK, Server, bytes, read, stored_ids};

/// Where the record of `o` is.
const SUBJECT: &str = "$O.b.M.bw==";

async fn record(bucket: &Bucket) -> Value {
    let stored = bucket.stream().get_last_message(SUBJECT).await.unwrap().unwrap();
    serde_json::from_slice(&stored.payload).unwrap()
}

async fn forge(server: &Server, honest: &Value, field: &str, value: Value) {
    let mut forged = honest.clone();
    forged[field] = value;
    server.context.publish(SUBJECT, forged.to_string()).await.unwrap().await.unwrap();
}

#[tokio::test]
async fn content_that_is_not_as_recorded_is_never_read_to_its_end() {
    let (server, bucket) = Server::start().await;
    for size in [CHUNK, 3 * CHUNK] {
        bucket.put("o", &bytes(1, size)[..]).await.unwrap();
        let honest = record(&bucket).await;
        for (field, value, wanted) in [
            ("digest", json!(format!("SHA-256={}=", "A".repeat(43))), Damage::Digest),
            ("digest", json!("MD5=€"), Damage::Digest),
            ("digest", Value::Null, Damage::Digest),
            ("size", json!(size - 1), Damage::Size),
            ("size", json!(u64::MAX), Damage::Size),
            ("chunks", json!(0), Damage::Size),
            ("chunks", json!(u64::MAX), Damage::MissingChunks),
            ("nuid", json!("nothing"), Damage::MissingChunks),
        ] {
            forge(&server, &honest, field, value).await;
            let error = match bucket.get("o").await {
                Ok(mut object) => {
                    object.read_exact(&mut vec![0; size]).await.unwrap_err().downcast().unwrap()
                }
                Err(error) => error,
            };
            assert!(
                matches!(error, Error::Damaged { damage, .. } if damage == wanted),
                "{field}: {error}"
            );
        }
    }
}

#[tokio::test]
async fn a_bad_record_harms_no_other_object_and_can_be_replaced() {
    let (server, bucket) = Server::start().await;
    let victim = bucket.put("victim", &b"safe"[..]).await.unwrap();
    bucket.put("o", &b""[..]).await.unwrap();
    let honest = record(&bucket).await;
    for (field, value) in [
        ("nuid", json!(">")),
        ("nuid", json!("*")),
        ("nuid", json!("")),
        ("nuid", json!("a b\r\nPUB x 0")),
        ("name", json!("victim")),
        ("size", json!(-1)),
        ("headers", json!([[1]])),
        ("options", json!({"link": {"bucket": "*", "name": "victim"}})),
    ] {
        forge(&server, &honest, field, value.clone()).await;
        let got = bucket.get("o").await;
        assert!(matches!(got, Err(Error::BadRecord { name, .. }) if name == "o"), "{value}");
        assert!(matches!(bucket.rename("o", "p").await, Err(Error::BadRecord { .. })));
        let listed: Vec<_> = bucket.list().await.unwrap().collect().await;
        assert!(matches!(listed[..], [Ok(_), Err(Error::BadRecord { .. })]));
        bucket.delete("o").await.unwrap();

        forge(&server, &honest, field, value).await;
        bucket.put("o", &b""[..]).await.unwrap();
        assert_eq!(read(&bucket, "victim").await.unwrap(), b"safe");
    }
    assert_eq!(stored_ids(&bucket).await, [victim.id]);
}

#[tokio::test]
async fn a_link_without_an_id_as_the_node_client_writes_it_works() {
    let (server, bucket) = Server::start().await;
    bucket.put("target", &b"text"[..]).await.unwrap();
    let link =
        json!({"name": "o", "bucket": "b", "options": {"link": {"bucket": "b", "name": "target"}}});
    forge(&server, &link, "deleted", json!(true)).await;
    assert_eq!(bucket.info("o").await.unwrap(), None);

    forge(&server, &link, "deleted", json!(false)).await;
    assert_eq!(read(&bucket, "o").await.unwrap(), b"text");
    let info = bucket.info("o").await.unwrap().unwrap();
    assert_eq!(bucket.info_by_id(&info.id).await.unwrap().as_ref(), Some(&info));
    bucket.rename("o", "p").await.unwrap();
    assert_eq!(bucket.info("p").await.unwrap().unwrap().id, info.id);
    bucket.delete("p").await.unwrap();
    assert_eq!(read(&bucket, "target").await.unwrap(), b"text");
}

#[tokio::test]
async fn the_bucket_that_a_record_claims_is_ignored() {
    let (server, bucket) = Server::start().await;
    bucket.put("o", &b"text"[..]).await.unwrap();
    forge(&server, &record(&bucket).await, "bucket", json!("other.>")).await;
    assert_eq!(bucket.info("o").await.unwrap().unwrap().bucket, "b");
    assert_eq!(read(&bucket, "o").await.unwrap(), b"text");
}
