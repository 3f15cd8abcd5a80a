//! Work queues. Every message that had a PubAck must reach a worker, and then leave its queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use async_nats::jetstream::Context;
use async_nats::jetstream::stream::{Config, External, RetentionPolicy, Source};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::ledger::{Actor, Ledger};
use crate::load::{
    Publisher, STALL, await_deliveries, await_steps, connect, durable, patiently, publish,
    subscribe,
};

/// Large messages take a log through many segments for little processor time.
const PUBLISHER: Publisher =
    Publisher { in_flight: 4, rest: Duration::from_millis(250), ballast: 16 << 10 };
const WORKERS: usize = 2;

pub(crate) struct Queue {
    name: &'static str,
    js: Context,
    ledger: Arc<Ledger>,
    is_over: Arc<AtomicBool>,
    publisher: JoinHandle<()>,
}

impl Queue {
    /// On the cluster, with its workers.
    pub(crate) async fn replicated(hubs: &[String]) -> Result<Self> {
        let queue = Self::start("JOBS", hubs).await?;
        queue.add_workers(hubs, queue.name).await?;
        Ok(queue)
    }

    /// On the leaf. The workers read a stream of the cluster's that sources it, whose sequences are
    /// the queue's as long as each message is copied once and in order.
    pub(crate) async fn forwarded(leaf: &[String], hubs: &[String]) -> Result<Self> {
        let queue = Self::start("OUTBOX", leaf).await?;
        // With `Source::domain`, async-nats also sends that field, which the API does not have.
        let external = Some(External { api_prefix: "$JS.leaf.API".into(), delivery_prefix: None });
        let source = Source { name: queue.name.into(), external, ..Default::default() };
        let config = Config {
            name: "INBOX".into(),
            sources: Some(vec![source]),
            max_age: STALL * 4,
            num_replicas: hubs.len(),
            ..Default::default()
        };
        let js = connect(hubs, 0).await?;
        patiently(async || Ok(js.create_stream(&config).await?)).await?;
        queue.add_workers(hubs, &config.name).await?;
        Ok(queue)
    }

    async fn start(name: &'static str, urls: &[String]) -> Result<Self> {
        let config = Config {
            name: name.into(),
            subjects: vec![format!("{name}.*")],
            retention: RetentionPolicy::WorkQueue,
            num_replicas: urls.len(),
            ..Default::default()
        };
        let js = connect(urls, 2).await?;
        patiently(async || Ok(js.create_stream(&config).await?)).await?;
        let (ledger, is_over) = (Arc::<Ledger>::default(), Arc::<AtomicBool>::default());
        let publisher =
            tokio::spawn(publish(js.clone(), name, 0, PUBLISHER, ledger.clone(), is_over.clone()));
        Ok(Self { name, js, ledger, is_over, publisher })
    }

    async fn add_workers(&self, hubs: &[String], stream: &str) -> Result<()> {
        for first in 0..WORKERS {
            let consumer = durable(hubs, first, stream, "workers").await?;
            tokio::spawn(subscribe(consumer, self.ledger.clone()));
        }
        Ok(())
    }

    pub(crate) async fn await_progress(&self) -> Result<()> {
        await_steps(&self.ledger, [Actor::Publishers, Actor::Subscriber]).await.context(self.name)
    }

    pub(crate) async fn finish(self) -> Result<()> {
        let Self { name, js, ledger, is_over, publisher } = self;
        is_over.store(true, Ordering::Relaxed);
        timeout(STALL, publisher)
            .await
            .context("a publish never got its PubAck")
            .context(name)??;
        await_deliveries(&ledger, Actor::Subscriber).await.context(name)?;
        patiently(async || {
            let left = js.get_stream(name).await?.cached_info().state.messages;
            ensure!(left == 0, "{name} keeps {left} messages that are done");
            Ok(())
        })
        .await?;
        ledger.verdict().context(name)?;
        println!("{name}: {}", ledger.summary());
        Ok(())
    }
}
