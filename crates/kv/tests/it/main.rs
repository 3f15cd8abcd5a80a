//! Buckets, against the real engine.
#![allow(clippy::unwrap_used, clippy::panic)]

mod buckets;
mod expiry;
mod values;
mod watches;

use std::time::Duration;

use futures_util::TryStreamExt;
use gnatwire_core::Broker;
use gnatwire_jetstream::{JetStream, Options};
use gnatwire_jetstream_api::client::Context;
use gnatwire_kv::{Bucket, Config, Entry, Event, Watch};

const PATIENCE: Duration = Duration::from_secs(60);

struct Server {
    engine: JetStream,
    context: Context,
    _broker: Broker,
}

impl Server {
    async fn start() -> Self {
        Self::with(Options::temporary()).await
    }

    async fn with(options: Options) -> Self {
        let broker = Broker::new(Default::default()).unwrap();
        let engine = JetStream::start(&broker, options).await.unwrap();
        let context = Context::new(broker.client()).with_timeout(PATIENCE);
        Self { engine, context, _broker: broker }
    }

    /// The bucket `b`.
    async fn bucket(&self, change: impl FnOnce(&mut Config)) -> Bucket {
        let mut config = Config::new("b");
        change(&mut config);
        gnatwire_kv::create_bucket(&self.context, config).await.unwrap()
    }
}

async fn next(watch: &mut Watch) -> Event {
    tokio::time::timeout(PATIENCE, watch.next()).await.unwrap().unwrap().unwrap()
}

/// The next entry, as `Put key=value`.
async fn change(watch: &mut Watch) -> String {
    let Event::Entry(entry) = next(watch).await else { panic!("no entry") };
    show(&entry)
}

/// The entries up to the mark.
async fn initial(watch: &mut Watch) -> Vec<String> {
    let mut entries = Vec::new();
    while let Event::Entry(entry) = next(watch).await {
        entries.push(show(&entry));
    }
    entries
}

fn show(entry: &Entry) -> String {
    format!("{:?} {}={}", entry.operation, entry.key, String::from_utf8_lossy(&entry.value))
}

async fn keys(bucket: &Bucket) -> Vec<String> {
    bucket.keys().await.unwrap().map_ok(|key| key.to_string()).try_collect().await.unwrap()
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let polling = async { while !holds().await {} };
    tokio::time::timeout(PATIENCE, polling).await.unwrap();
}
