//! One consumer, and the ways to read it.

use std::sync::Arc;

use super::priority::Standing;
use super::puller::{Plan, Puller};
use super::{Context, Error, Fetch, Messages, Prefetch};
use crate::ConsumerInfo;

/// A handle on a consumer. Clones are cheap, and dropping it changes nothing. Any number of tasks
/// may read one consumer, and each message goes to one of them.
#[derive(Debug, Clone)]
pub struct Consumer {
    pub(super) context: Context,
    pub(super) info: Arc<ConsumerInfo>,
    pub(super) standing: Arc<Standing>,
}

impl Consumer {
    pub(super) fn new(context: Context, info: ConsumerInfo) -> Self {
        Self { context, info: Arc::new(info), standing: Arc::default() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// Its settings and progress when this handle was made.
    pub fn cached_info(&self) -> &ConsumerInfo {
        &self.info
    }

    /// Its settings and progress now.
    pub async fn info(&self) -> Result<ConsumerInfo, Error> {
        self.context.ask(self.operation("INFO")).await
    }

    /// Its messages, without end, with the default [`Prefetch`].
    pub async fn messages(&self) -> Result<Messages, Error> {
        self.messages_with(Prefetch::new()).await
    }

    /// As [`messages`](Self::messages), with limits of your own. A message's ack wait runs while it
    /// is buffered, so slow work wants a small buffer.
    ///
    /// ```
    /// use gnatwire_jetstream_api::client::Prefetch;
    /// # use gnatwire_jetstream_api::{ConsumerConfig, StreamConfig};
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// # let jobs = jetstream.create_stream(StreamConfig::new("jobs")).await?;
    /// # jetstream.publish("jobs", "resize").await?.await?;
    ///
    /// let workers = jobs.create_consumer(ConsumerConfig::durable("workers")).await?;
    /// let mut messages = workers.messages_with(Prefetch::new().max_messages(4)).await?;
    /// let job = messages.next().await.unwrap()?;
    /// assert_eq!(job.info().deliveries, 1);
    /// job.double_ack().await?;
    /// # }) }
    /// ```
    pub async fn messages_with(&self, prefetch: Prefetch) -> Result<Messages, Error> {
        Puller::start(self.clone(), Plan::Endless(prefetch.checked()?)).await.map(Messages)
    }

    /// One batch of messages.
    ///
    /// ```
    /// use gnatwire_jetstream_api::client::Fetch;
    /// # use gnatwire_jetstream_api::{ConsumerConfig, StreamConfig};
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// # let jobs = jetstream.create_stream(StreamConfig::new("jobs")).await?;
    /// # jetstream.publish("jobs", "resize").await?.await?;
    /// # let workers = jobs.create_consumer(ConsumerConfig::durable("workers")).await?;
    ///
    /// let mut batch = workers.fetch(Fetch::new(10)).await?;
    /// while let Some(job) = batch.next().await {
    ///     job?.ack().await?;
    /// }
    /// assert_eq!(workers.info().await?.ack_floor.stream_seq, 1);
    /// # }) }
    /// ```
    pub async fn fetch(&self, fetch: Fetch) -> Result<Messages, Error> {
        Puller::start(self.clone(), Plan::Once(fetch.checked()?)).await.map(Messages)
    }

    pub(super) fn operation(&self, verb: &str) -> String {
        format!("CONSUMER.{verb}.{}.{}", self.info.stream_name, self.info.name)
    }
}
