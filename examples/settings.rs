//! Service settings and feature flags that follow a bucket: `cargo run --example settings`.

use anyhow::{Context, Result};
use gnatwire::Server;
use gnatwire::jetstream::Options;
use gnatwire::kv::{self, Bucket, Entry, Event, Operation};
use tokio::sync::watch;

#[derive(Debug, Clone, PartialEq)]
struct Settings {
    retries: u32,
    antispam: bool,
}

impl Settings {
    const DEFAULT: Self = Self { retries: 3, antispam: false };

    /// A deleted key goes back to its default.
    fn apply(&mut self, entry: &Entry) -> Result<()> {
        let value =
            (entry.operation == Operation::Put).then(|| String::from_utf8_lossy(&entry.value));
        match entry.key.as_str() {
            "mail.retries" => {
                self.retries = value.map_or(Ok(Self::DEFAULT.retries), |it| it.parse())?;
            }
            "mail.feature.antispam" => {
                self.antispam = value.map_or(Ok(Self::DEFAULT.antispam), |it| it.parse())?;
            }
            _ => {}
        }
        Ok(())
    }

    /// A value that makes no sense leaves the setting as it was.
    fn apply_or_warn(&mut self, entry: &Entry) {
        if let Err(error) = self.apply(entry) {
            eprintln!("ignoring revision {} of {:?}: {error}", entry.revision, entry.key);
        }
    }
}

/// Loads the settings and keeps them up to date. The service reads them without a request.
async fn follow(bucket: &Bucket) -> Result<watch::Receiver<Settings>> {
    let mut changes = bucket.watch("mail.>").await?;
    let mut settings = Settings::DEFAULT;
    // The mark says that all the stored values are in, so the service never starts on half of them.
    while let Event::Entry(entry) = changes.next().await.context("the watch has ended")?? {
        settings.apply_or_warn(&entry);
    }
    let (current, receiver) = watch::channel(settings);
    tokio::spawn(async move {
        while let Some(Ok(Event::Entry(entry))) = changes.next().await {
            current.send_modify(|settings| settings.apply_or_warn(&entry));
        }
    });
    Ok(receiver)
}

async fn run() -> Result<Settings> {
    let server = Server::builder().jetstream(Options::temporary()).start().await?;
    let jetstream = server.jetstream().context("JetStream is off")?;
    let bucket = kv::create_bucket(&jetstream, kv::Config::new("settings").history(10)).await?;
    let revision = bucket.put("mail.retries", "5").await?;

    let mut settings = follow(&bucket).await?;
    println!("started with {:?}", *settings.borrow());

    // Two operators edit the same revision. The second is told, and overwrites nothing.
    bucket.update("mail.retries", "8", revision).await?;
    if let Err(conflict) = bucket.update("mail.retries", "1", revision).await {
        println!("{conflict}");
    }

    // With a listener, `nats kv put settings mail.feature.antispam true` does the same.
    bucket.put("mail.feature.antispam", "true").await?;
    let now = settings.wait_for(|settings| settings.antispam).await?.clone();
    server.shutdown().await;
    Ok(now)
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("now {:?}", run().await?);
    Ok(())
}

#[tokio::test]
async fn the_service_sees_the_winning_edit_and_the_flag() -> Result<()> {
    assert_eq!(run().await?, Settings { retries: 8, antispam: true });
    Ok(())
}
