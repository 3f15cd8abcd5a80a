//! The object store, against the real engine.
#![allow(clippy::unwrap_used, clippy::panic)]

mod content;
mod foreign;
mod names;
mod races;

use std::time::Duration;

use futures_util::TryStreamExt;
use gnatwire_core::Broker;
use gnatwire_jetstream::{JetStream, Options};
use gnatwire_jetstream_api::client::Context;
use gnatwire_object::{Bucket, Config, Error, Id};
use tokio::io::AsyncReadExt;

const PATIENCE: Duration = Duration::from_secs(60);
const CHUNK: usize = 64;

struct Server {
    context: Context,
    _engine: JetStream,
    _broker: Broker,
}

impl Server {
    /// With the bucket `b`.
    async fn start() -> (Self, Bucket) {
        let broker = Broker::new(Default::default()).unwrap();
        let engine = JetStream::start(&broker, Options::temporary()).await;
        let context = Context::new(broker.client()).with_timeout(PATIENCE);
        let server = Self { context, _engine: engine.unwrap(), _broker: broker };
        let bucket = server.bucket(Config::new("b")).await;
        (server, bucket)
    }

    async fn bucket(&self, config: Config) -> Bucket {
        gnatwire_object::create_bucket(&self.context, config).await.unwrap().with_chunk_size(CHUNK)
    }
}

fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

async fn read(bucket: &Bucket, name: &str) -> Result<Vec<u8>, Error> {
    let (mut object, mut content) = (bucket.get(name).await?, Vec::new());
    let reading = tokio::time::timeout(PATIENCE, object.read_to_end(&mut content));
    reading.await.unwrap().map_err(|error| error.downcast::<Error>().unwrap())?;
    Ok(content)
}

async fn names(bucket: &Bucket) -> Vec<String> {
    bucket.list().await.unwrap().map_ok(|info| info.metadata.name).try_collect().await.unwrap()
}

/// The ids that have chunks, sorted.
async fn stored_ids(bucket: &Bucket) -> Vec<Id> {
    let subjects = bucket.stream().subjects("$O.*.C.>").await.unwrap();
    subjects.keys().map(|subject| subject.rsplit('.').next().unwrap().parse().unwrap()).collect()
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let polling = async { while !holds().await {} };
    tokio::time::timeout(PATIENCE, polling).await.unwrap();
}
