use std::io;

use futures_util::FutureExt;
use gnatwire_object::{self as object, Config, Error, Metadata};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf};

use crate::{CHUNK, Server, bytes, eventually, read, stored_ids};

struct Broken;

impl AsyncRead for Broken {
    fn poll_read(
        self: std::pin::Pin<&mut Self>,
        _: &mut std::task::Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> std::task::Poll<io::Result<()>> {
        Err(io::ErrorKind::ConnectionReset.into()).into()
    }
}

#[tokio::test]
async fn content_of_any_size_comes_back_and_replaces_the_old_chunks() {
    let (_server, bucket) = Server::start().await;
    for size in [1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK, 3000 * CHUNK + 7, 0] {
        let content = bytes(size as u64, size);
        let info = bucket.put("o", &content[..]).await.unwrap();
        assert_eq!((info.size, info.chunks), (size as u64, size.div_ceil(CHUNK) as u64));
        assert!(read(&bucket, "o").await.unwrap() == content, "{size}");
        assert_eq!(stored_ids(&bucket).await, Vec::from_iter((size > 0).then_some(info.id)));
    }
    eventually(async || bucket.stream().info().await.unwrap().state.consumer_count == 0).await;
}

#[tokio::test]
async fn short_reads_still_make_full_chunks() {
    let (_server, bucket) = Server::start().await;
    let (mut writer, reader) = tokio::io::duplex(7);
    tokio::spawn(async move { writer.write_all(&bytes(1, 3 * CHUNK)).await.unwrap() });
    assert_eq!(bucket.put("o", reader).await.unwrap().chunks, 3);
    assert_eq!(read(&bucket, "o").await.unwrap(), bytes(1, 3 * CHUNK));
}

#[tokio::test]
async fn metadata_and_the_digest_are_recorded() {
    let (_server, bucket) = Server::start().await;
    let metadata = Metadata::new("a b.*.>\r\n€").description("d").header("X", "1").pair("k", "v");
    let put = bucket.put(metadata.clone(), &b"hello\n"[..]).await.unwrap();
    let info = bucket.info(&metadata.name).await.unwrap().unwrap();
    assert_eq!((info.metadata, info.id), (metadata, put.id));
    let digest = info.digest.unwrap().to_string();
    assert_eq!(digest, "SHA-256=WJG1tSLV3whtD_CxEPvZ0hu0_HFjrzTQgoai6Eb2vgM=");
}

#[tokio::test]
async fn a_failed_put_leaves_the_old_object_and_no_chunks() {
    let (server, _) = Server::start().await;
    let mut config = Config::new("small");
    config.max_bytes = Some(100_000);
    let bucket = server.bucket(config).await;
    let old = bucket.put("o", &b"old"[..]).await.unwrap();
    let content = bytes(1, 20 * CHUNK);

    let source_fails = bucket.put("o", AsyncReadExt::chain(&content[..], Broken)).await;
    assert!(matches!(source_fails, Err(Error::Source(_))));
    let bucket_fills = bucket.put("o", tokio::io::repeat(0)).await;
    assert!(matches!(bucket_fills, Err(Error::JetStream(_))));
    let huge = Metadata::new("o").description("d".repeat(2 << 20));
    assert!(matches!(bucket.put(huge, &content[..]).await, Err(Error::JetStream(_))));

    assert_eq!(stored_ids(&bucket).await, [old.id]);
    assert_eq!(read(&bucket, "o").await.unwrap(), b"old");
}

#[tokio::test]
async fn a_dropped_put_leaves_the_old_object_and_no_chunks() {
    let (_server, bucket) = Server::start().await;
    let old = bucket.put("o", &b"old"[..]).await.unwrap();
    let mut put = bucket.put("o", tokio::io::repeat(1)).boxed();
    tokio::select! {
        ended = &mut put => panic!("{ended:?}"),
        () = eventually(async || stored_ids(&bucket).await.len() == 2) => {}
    }
    assert_eq!(read(&bucket, "o").await.unwrap(), b"old");
    drop(put);
    eventually(async || stored_ids(&bucket).await == [old.id.clone()]).await;
    assert_eq!(read(&bucket, "o").await.unwrap(), b"old");
}

#[tokio::test]
async fn an_object_can_be_deleted_from_a_full_bucket() {
    let (server, bucket) = Server::start().await;
    bucket.put("o", &bytes(1, 20 * CHUNK)[..]).await.unwrap();
    let status = bucket.status().await.unwrap();
    let mut config = status.config;
    config.max_bytes = Some(status.bytes);
    object::update_bucket(&server.context, config).await.unwrap();
    bucket.delete("o").await.unwrap();
    assert!(matches!(bucket.get("o").await, Err(Error::NotFound(_))));
    assert_eq!(stored_ids(&bucket).await, []);
}

#[tokio::test]
async fn a_sealed_bucket_is_read_but_not_changed() {
    let (_server, bucket) = Server::start().await;
    let content = bytes(1, 3 * CHUNK);
    bucket.put("o", &content[..]).await.unwrap();
    bucket.seal().await.unwrap();
    assert!(bucket.status().await.unwrap().sealed);
    assert!(matches!(bucket.put("o", &b"new"[..]).await, Err(Error::Sealed(_))));
    assert!(matches!(bucket.rename("o", "p").await, Err(Error::Sealed(_))));
    assert!(matches!(bucket.delete("o").await, Err(Error::Sealed(_))));
    assert_eq!(read(&bucket, "o").await.unwrap(), content);
}

#[tokio::test]
async fn names_and_chunk_sizes_have_limits() {
    let (server, _) = Server::start().await;
    let bucket = server.bucket(Config::new("n".repeat(251))).await;
    bucket.put("n".repeat(2048), &bytes(1, 100)[..]).await.unwrap();
    assert_eq!(read(&bucket, &"n".repeat(2048)).await.unwrap(), bytes(1, 100));
    for (name, chunk_size) in [(0, 1), (2049, 1), (1, 0), (1, usize::MAX)] {
        let bucket = bucket.clone().with_chunk_size(chunk_size);
        assert!(matches!(bucket.put("n".repeat(name), &b"v"[..]).await, Err(Error::Invalid(_))));
    }
    let created = object::create_bucket(&server.context, Config::new("a.*")).await;
    assert!(matches!(created, Err(Error::InvalidBucketName(_))));
}
