//! The typed client, against the engine and against a scripted server.

mod consuming;
mod dead_letters;
mod managing;
mod ordered;
mod publishing;
mod script;
mod scripted;

use std::time::Duration;

use gnatwire_core::Broker;
use gnatwire_jetstream::{JetStream, Options};
use gnatwire_jetstream_api::client::{Consumer, Context, Stream};
use gnatwire_jetstream_api::{ConsumerConfig, StreamConfig};

/// A server with the stream `S`, which captures `s.>`.
struct Rig {
    broker: Broker,
    engine: JetStream,
    js: Context,
    stream: Stream,
}

impl Rig {
    async fn start() -> Self {
        let broker = Broker::new(Default::default()).unwrap();
        let engine = JetStream::start(&broker, Options::temporary()).await.unwrap();
        let js = Context::new(broker.client());
        let stream = js.create_stream(StreamConfig::new("S").subjects(["s.>"])).await.unwrap();
        Self { broker, engine, js, stream }
    }

    /// Stores a message of each size on `s.a`.
    async fn fill(&self, sizes: impl IntoIterator<Item = usize>) {
        let mut acks = Vec::new();
        for size in sizes {
            acks.push(self.js.publish("s.a", vec![b'x'; size]).await.unwrap());
        }
        for ack in acks {
            ack.await.unwrap();
        }
    }

    async fn consumer(&self) -> Consumer {
        self.stream.create_consumer(ConsumerConfig::durable("C")).await.unwrap()
    }

    async fn stop(&self) {
        self.engine.shutdown().await;
        self.broker.shutdown().await;
    }
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), future).await.unwrap()
}

async fn until(condition: impl AsyncFn() -> bool) {
    soon(async { while !condition().await {} }).await;
}
