//! The embedding program of `cargo xtask interop mixed`: `embedded_leaf HUB_URL [DOMAIN]`.
//!
//! It runs a leaf with no port and no JetStream, and uses its hub's streams and buckets in process.

use std::env;

use anyhow::{Context as _, Result, bail, ensure};
use gnatwire::jetstream::{ConsumerConfig, Context, Fetch, Publish, Stream, StreamConfig};
use gnatwire::kv::{Event, Operation};
use gnatwire::links::{LeafOptions, Remote};
use gnatwire::{Server, kv, object};
use tokio::io::AsyncReadExt;

const ORDERS: u64 = 100;

#[tokio::main]
async fn main() -> Result<()> {
    let hub = env::args().nth(1).context("usage: embedded_leaf HUB_URL [DOMAIN]")?;
    let leaf = LeafOptions::default().remote(Remote::new(hub.parse()?));
    let server = Server::builder().leafnodes(leaf).start().await?;
    server.links().wait_for_remotes().await;
    let mut context = Context::new(server.client());
    if let Some(domain) = env::args().nth(2) {
        context = context.with_domain(&domain)?;
    }

    let stream = publish(&context).await.context("publishing")?;
    pull(&stream).await.context("pulling")?;
    push(&stream).await.context("being pushed to")?;
    values(&context).await.context("using a key-value bucket")?;
    objects(&context).await.context("using an object store")?;
    server.shutdown().await;
    Ok(())
}

async fn publish(context: &Context) -> Result<Stream> {
    let stream = context.create_stream(StreamConfig::new("ORDERS").subjects(["orders.*"])).await?;
    for (number, is_duplicate) in (1..=ORDERS).map(|number| (number, false)).chain([(7, true)]) {
        let order = Publish::new(number.to_string()).message_id(number.to_string());
        let ack = context.send_publish(format!("orders.{number}"), order).await?.await?;
        ensure!((ack.seq, ack.duplicate) == (number, is_duplicate), "{number} got {ack:?}");
    }
    Ok(stream)
}

/// A delivery travels on the inbox's subject, and must show the one that it was stored under.
fn check_order(message: &gnatwire::Message, number: u64) -> Result<()> {
    let is_right = message.subject.to_string() == format!("orders.{number}")
        && message.payload == number.to_string();
    ensure!(is_right, "order {number} came as {message:?}");
    Ok(())
}

async fn pull(stream: &Stream) -> Result<()> {
    let consumer = stream.create_consumer(ConsumerConfig::durable("pull")).await?;
    let mut first = consumer.fetch(Fetch::new(1)).await?;
    first.next().await.context("nothing was fetched")??.nak().await?;
    let mut orders = consumer.messages().await?;
    let mut deliveries = Vec::new();
    for _ in 0..ORDERS {
        let order = orders.next().await.context("the messages ended")??;
        let info = order.info();
        check_order(&order, info.stream_sequence)?;
        deliveries.push((info.stream_sequence, info.deliveries));
        order.double_ack().await?;
    }
    deliveries.sort_unstable();
    let wanted = (1..=ORDERS).map(|number| (number, if number == 1 { 2 } else { 1 }));
    ensure!(deliveries.iter().copied().eq(wanted), "the deliveries were {deliveries:?}");
    let info = consumer.info().await?;
    ensure!(info.ack_floor.stream_seq == ORDERS, "after the acks: {info:?}");
    Ok(())
}

async fn push(stream: &Stream) -> Result<()> {
    let client = stream.context().client();
    let mut orders = client.subscribe("deliver").await?;
    let mut config = ConsumerConfig::durable("push");
    config.deliver_subject = Some("deliver".into());
    let consumer = stream.create_consumer(config).await?;
    for number in 1..=ORDERS {
        let order = orders.next().await.context("the subscription ended")??;
        check_order(&order, number)?;
        client.request(order.reply.context("it has no ack subject")?, "+ACK").await?;
    }
    let info = consumer.info().await?;
    ensure!(info.ack_floor.stream_seq == ORDERS, "after the acks: {info:?}");
    Ok(())
}

async fn values(context: &Context) -> Result<()> {
    let bucket = kv::create_bucket(context, kv::Config::new("settings").history(5)).await?;
    let first = bucket.create("speed", "slow").await?;
    let mut watch = bucket.watch("speed").await?;
    let mut expect = async |wanted: Option<(Operation, &str)>| {
        match (watch.next().await.context("the watch ended")??, wanted) {
            (Event::CaughtUp, None) => {}
            (Event::Entry(entry), Some((operation, value)))
                if entry.operation == operation && entry.value == value => {}
            (event, _) => bail!("the watch gave {event:?}, not {wanted:?}"),
        }
        Ok(())
    };
    expect(Some((Operation::Put, "slow"))).await?;
    expect(None).await?;

    bucket.update("speed", "fast", first).await?;
    ensure!(bucket.update("speed", "stale", first).await.is_err(), "a stale update was taken");
    expect(Some((Operation::Put, "fast"))).await?;
    let value = bucket.get("speed").await?;
    ensure!(value.as_deref() == Some(b"fast"), "the value is {value:?}");
    bucket.delete("speed").await?;
    expect(Some((Operation::Delete, ""))).await?;
    ensure!(bucket.get("speed").await?.is_none(), "the key outlived its deletion");
    Ok(())
}

async fn objects(context: &Context) -> Result<()> {
    let bucket = object::create_bucket(context, object::Config::new("firmware")).await?;
    let image: Vec<u8> = (0..=250).cycle().take(3_000_000).collect();
    bucket.put("v2.bin", &image[..]).await?;
    let mut read = Vec::new();
    bucket.get("v2.bin").await?.read_to_end(&mut read).await?;
    ensure!(read == image, "the object came back changed");
    Ok(())
}
