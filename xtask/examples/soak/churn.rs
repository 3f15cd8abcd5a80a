//! Clients that come and go, on each server in turn. Each uses names that none has used before.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use async_nats::jetstream::consumer::{DeliverPolicy, pull, push};
use async_nats::jetstream::{self, Context, stream};
use futures_util::{StreamExt, TryStreamExt};

use crate::load::{STREAM, connect, patiently};
use crate::rounds::Round;

const SUBSCRIPTIONS: u64 = 10;
/// An abandoned consumer is removed after its last ack wait, and then its inactive threshold.
const LINGER: Duration = Duration::from_secs(2);
const SCRATCH: &str = "SCRATCH";
/// The consumers of [`STREAM`] that are meant to stay.
const DURABLES: usize = 2;

pub(crate) struct Churn(Vec<String>);

impl Churn {
    pub(crate) fn new(urls: &[String]) -> Self {
        Self(urls.to_vec())
    }
}

impl Round for Churn {
    const REST: Duration = Duration::from_millis(250);

    async fn play(&mut self, round: u64) -> Result<()> {
        let client = async_nats::connect(self.0[round as usize % self.0.len()].clone()).await?;
        // They end with the connection, which ends with the round.
        let mut subscriptions = Vec::new();
        for number in 0..SUBSCRIPTIONS {
            let subject = format!("churn.{round}.{number}.*");
            subscriptions.push(client.queue_subscribe(subject, format!("q{round}")).await?);
        }
        client.publish(format!("churn.{round}.0.x"), "".into()).await?;
        subscriptions[0].next().await.context("the subscription has ended")?;
        let js = jetstream::with_domain(client, "hub");
        // Neither count shares a factor with the number of servers, so each kind comes to each.
        match round % 3 {
            _ if round.is_multiple_of(25) => use_a_stream(&js, round).await,
            0 => abandon_a_push_consumer(&js, round).await,
            kind => use_a_pull_consumer(&js, round, kind == 1).await,
        }
    }
}

async fn use_a_pull_consumer(js: &Context, round: u64, is_deleted: bool) -> Result<()> {
    let name = format!("pull{round}");
    let config = pull::Config {
        name: Some(name.clone()),
        deliver_policy: DeliverPolicy::Last,
        ack_wait: LINGER,
        inactive_threshold: LINGER,
        ..Default::default()
    };
    let consumer = js.create_consumer_on_stream(config, STREAM).await?;
    // The message is never acknowledged, and the rest of the pull is left waiting.
    let mut messages = consumer.stream().max_messages_per_batch(5).messages().await?;
    messages.next().await.context("the pull has ended")??;
    if is_deleted {
        js.delete_consumer_from_stream(name, STREAM).await?;
    }
    Ok(())
}

async fn abandon_a_push_consumer(js: &Context, round: u64) -> Result<()> {
    let config = push::Config {
        deliver_subject: format!("pushed.{round}"),
        deliver_policy: DeliverPolicy::Last,
        ack_wait: LINGER,
        inactive_threshold: LINGER,
        ..Default::default()
    };
    let mut messages = js.create_consumer_on_stream(config, STREAM).await?.messages().await?;
    let message = messages.next().await.context("the subscription has ended")??;
    message.ack().await.map_err(|error| anyhow!(error))
}

/// Makes a replicated stream and writes to it, after deleting those of earlier rounds.
async fn use_a_stream(js: &Context, round: u64) -> Result<()> {
    let names: Vec<String> = js.stream_names().try_collect().await?;
    for name in names {
        if name.starts_with(SCRATCH) {
            js.delete_stream(name).await?;
        }
    }
    let name = format!("{SCRATCH}{round}");
    let config = stream::Config { name: name.clone(), num_replicas: 3, ..Default::default() };
    js.create_stream(config).await?;
    js.publish(name, "x".into()).await?.await?;
    Ok(())
}

/// Waits until the servers have removed every consumer that was left to them.
pub(crate) async fn await_no_trace(hubs: &[String]) -> Result<()> {
    let js = connect(hubs, 0).await?;
    patiently(async || {
        let count = js.get_stream(STREAM).await?.cached_info().state.consumer_count;
        ensure!(count == DURABLES, "{STREAM} still has {count} consumers");
        Ok(())
    })
    .await
}
