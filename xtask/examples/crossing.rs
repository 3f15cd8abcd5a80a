//! The embedding program of `cargo xtask interop crossing`: `crossing STORE_DIR [--no-pairs]`.
//!
//! It fills the buckets named `rust` in process, prints the server's URL, and waits for its standard
//! input to close. By then a client has checked those, changed a key and an object in them, and
//! written the same contents to buckets named `client`. All of that is then checked in process.
//! `--no-pairs` is for a client that cannot give an object pairs of its own.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::{env, io};

use anyhow::{Context as _, Result, ensure};
use gnatwire::jetstream::{Context, Options};
use gnatwire::kv::Operation::{self, Delete, Purge, Put};
use gnatwire::{Server, kv, object};
use tokio::io::AsyncReadExt;

const OURS: &str = "rust";
const THEIRS: &str = "client";
/// It has every kind of punctuation that a key may have.
const KEY: &str = "a/b=c.d-e_f";
const BINARY: &[u8] = b"\x00\xff\r\n";
/// Its base64 has padding, and differs between the two alphabets. It is ASCII, because the Node
/// client encodes a name as Latin-1 where the others use UTF-8.
const REPORT: &str = "q3/report ???>>>.bin";

#[tokio::main]
async fn main() -> Result<()> {
    let usage = "usage: crossing STORE_DIR [--no-pairs]";
    let store = env::args_os().nth(1).context(usage)?;
    let has_pairs = env::args_os().nth(2).is_none_or(|flag| flag != "--no-pairs");
    let builder = Server::builder().listen("127.0.0.1:0").jetstream(Options::directory(store));
    let server = builder.start().await?;
    let context = Context::new(server.client());

    write_values(&context).await.context("writing values")?;
    write_objects(&context).await.context("writing objects")?;
    println!("{}", server.url().context("the server has no URL")?);
    tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await??;

    check_values(&context).await.context("checking the client's values")?;
    check_objects(&context, has_pairs).await.context("checking the client's objects")?;
    check_changes(&context).await.context("checking the client's changes")?;
    server.shutdown().await;
    Ok(())
}

async fn write_values(context: &Context) -> Result<()> {
    let mut config = kv::Config::new(OURS);
    config.history = 5;
    let bucket = kv::create_bucket(context, config).await?;
    let first = bucket.create(KEY, "one").await?;
    bucket.update(KEY, BINARY, first).await?;
    bucket.put("deleted", "kept").await?;
    bucket.delete("deleted").await?;
    bucket.put("purged", "lost").await?;
    bucket.purge("purged").await?;
    bucket.put("empty", "").await?;
    Ok(())
}

async fn check_values(context: &Context) -> Result<()> {
    let bucket = kv::open_bucket(context, THEIRS).await?;
    equal(bucket.status().await?.config.history, 5)?;
    check_history(&bucket, KEY, &[(1, Put, b"one"), (2, Put, BINARY)]).await?;
    check_history(&bucket, "deleted", &[(3, Put, b"kept"), (4, Delete, b"")]).await?;
    check_history(&bucket, "purged", &[(6, Purge, b"")]).await?;
    check_history(&bucket, "empty", &[(7, Put, b"")]).await?;
    for (key, value) in
        [(KEY, Some(BINARY)), ("deleted", None), ("purged", None), ("empty", Some(&[]))]
    {
        equal(bucket.get(key).await?.as_deref(), value).context(key)?;
    }
    let (mut keys, mut listed) = (bucket.keys().await?, Vec::new());
    while let Some(key) = keys.next().await {
        listed.push(key?.to_string());
    }
    equal(listed, [KEY, "empty"])
}

async fn check_history(
    bucket: &kv::Bucket,
    key: &'static str,
    want: &[(u64, Operation, &[u8])],
) -> Result<()> {
    let history = bucket.history(key).await?;
    let got = history.iter().map(|entry| (entry.revision.get(), entry.operation, &*entry.value));
    equal(got.collect::<Vec<_>>(), want).context(key)
}

/// Two chunks and a bit.
fn report() -> Vec<u8> {
    (0..=250).cycle().take(300_000).collect()
}

fn report_metadata() -> object::Metadata {
    let metadata = object::Metadata::new(REPORT).description("Résumé ✓");
    metadata.header("X-Tag", "a").header("X-Tag", "b").pair("owner", "finance")
}

async fn write_objects(context: &Context) -> Result<()> {
    let bucket = object::create_bucket(context, object::Config::new(OURS)).await?;
    let info = bucket.put(report_metadata(), &report()[..]).await?;
    bucket.put("empty", tokio::io::empty()).await?;
    bucket.link("latest", &info).await?;
    bucket.put("deleted", &b"lost"[..]).await?;
    Ok(bucket.delete("deleted").await?)
}

async fn check_objects(context: &Context, has_pairs: bool) -> Result<()> {
    let bucket = object::open_bucket(context, THEIRS).await?;
    let (mut list, mut infos) = (bucket.list().await?, BTreeMap::new());
    while let Some(info) = list.next().await.transpose()? {
        infos.insert(info.name().to_owned(), info);
    }
    equal(infos.keys().collect::<Vec<_>>(), ["empty", "latest", REPORT])?;
    equal(bucket.info("deleted").await?, None)?;

    let (info, mut metadata) = (&infos[REPORT], report_metadata());
    metadata.pairs.retain(|_, _| has_pairs);
    equal(&info.metadata, &metadata)?;
    equal((info.size, info.chunks), (300_000, 3))?;
    ensure!(info.digest.is_some(), "the report's digest was not understood");
    ensure!(read(bucket.get(REPORT).await?).await? == report(), "the report differs");
    ensure!(read(bucket.get_by_id(&info.id).await?).await? == report(), "it differs by id");

    let link = infos["latest"].link.as_ref().context("latest is no link")?;
    equal((&*link.bucket, link.name.as_deref()), (THEIRS, Some(REPORT)))?;
    ensure!(read(bucket.get("latest").await?).await? == report(), "it differs through the link");
    equal(read(bucket.get("empty").await?).await?, b"")
}

/// The client has updated our key at our revision, and replaced the object that our link leads to.
async fn check_changes(context: &Context) -> Result<()> {
    let bucket = kv::open_bucket(context, OURS).await?;
    check_history(&bucket, KEY, &[(1, Put, b"one"), (2, Put, BINARY), (8, Put, b"three")]).await?;
    let bucket = object::open_bucket(context, OURS).await?;
    equal(read(bucket.get("latest").await?).await?, b"short")?;
    // Four records and the new chunk: the client found our chunks, and removed them.
    equal(bucket.stream().info().await?.state.messages, 5)
}

async fn read(mut object: object::Object) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    object.read_to_end(&mut content).await?;
    Ok(content)
}

fn equal<Got: PartialEq<Want> + Debug, Want: Debug>(got: Got, want: Want) -> Result<()> {
    ensure!(got == want, "got {got:?}, want {want:?}");
    Ok(())
}
