//! A report that is stored while it is being made, and read line by line:
//! `cargo run --example report`.

use anyhow::{Context, Result};
use gnatwire::Server;
use gnatwire::jetstream::Options;
use gnatwire::object::{self, Metadata};
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt};

const ORDERS: u64 = 30_000;

async fn write_report(mut out: impl AsyncWrite + Unpin) -> Result<()> {
    for order in 1..=ORDERS {
        out.write_all(format!("order-{order},{}\n", order % 3).as_bytes()).await?;
    }
    Ok(out.shutdown().await?)
}

async fn run() -> Result<u64> {
    let server = Server::builder().jetstream(Options::temporary()).start().await?;
    let jetstream = server.jetstream().context("JetStream is off")?;
    let reports = object::create_bucket(&jetstream, object::Config::new("reports")).await?;

    // The report is never whole in memory. If making it fails, the put is dropped and leaves nothing.
    let (writer, reader) = tokio::io::duplex(64 << 10);
    let metadata = Metadata::new("sales/q3.csv").header("Content-Type", "text/csv");
    let storing = async { Ok(reports.put(metadata, reader).await?) };
    let ((), stored) = tokio::try_join!(write_report(writer), storing)?;
    println!("stored {} bytes in {} chunks, with id {}", stored.size, stored.chunks, stored.id);

    // A link gives readers one name for whichever report is the newest.
    reports.link("sales/latest.csv", &stored).await?;

    let mut lines = reports.get("sales/latest.csv").await?.lines();
    let mut teapots = 0;
    while let Some(line) = lines.next_line().await? {
        teapots += line.split_once(',').context("no quantity")?.1.parse::<u64>()?;
    }
    server.shutdown().await;
    Ok(teapots)
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("{} teapots sold", run().await?);
    Ok(())
}

#[tokio::test]
async fn every_line_of_the_report_comes_back() -> Result<()> {
    assert_eq!(run().await?, ORDERS);
    Ok(())
}
