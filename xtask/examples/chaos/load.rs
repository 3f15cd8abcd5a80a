//! The clients. Each has a connection of its own, begins on another server, and fails over as any
//! async-nats client does. The soak runs them too.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, Context, Message, kv, stream};
use futures_util::StreamExt;
use futures_util::future::join_all;
use gnatwire_testkit::ProcessCluster;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::ledger::{ACTORS, Actor, Id, Ledger};

pub(crate) const STREAM: &str = "LOG";
const BUCKET: &str = "state";
/// Without progress for this long while nothing is wrong, a client has stalled.
pub(crate) const STALL: Duration = Duration::from_secs(30);
const REQUEST_LIMIT: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
pub(crate) struct Publisher {
    /// How many messages it sends at once, and how long it rests after their PubAcks.
    pub(crate) in_flight: u64,
    pub(crate) rest: Duration,
    /// Bytes that are added to each.
    pub(crate) ballast: usize,
}

pub(crate) struct Load {
    pub(crate) ledger: Arc<Ledger>,
    urls: Vec<String>,
    admin: Context,
    limit: Option<u32>,
    is_over: Arc<AtomicBool>,
    publishers: JoinSet<()>,
}

impl Load {
    /// The stream keeps its newest `limit` messages.
    pub(crate) async fn start(
        urls: Vec<String>,
        paces: &[Publisher],
        limit: Option<u32>,
    ) -> Result<Self> {
        let (admin, num_replicas) = (connect(&urls, 0).await?, urls.len());
        let (name, subjects) = (STREAM.into(), vec!["log.*".into()]);
        let max_messages = limit.map_or(0, i64::from);
        let config =
            stream::Config { name, subjects, num_replicas, max_messages, ..Default::default() };
        patiently(async || Ok(admin.create_stream(&config).await?)).await?;
        let config = kv::Config { bucket: BUCKET.into(), num_replicas: 3, ..Default::default() };
        patiently(async || Ok(admin.create_key_value(config.clone()).await?)).await?;

        let (ledger, is_over) = (Arc::<Ledger>::default(), Arc::<AtomicBool>::default());
        let mut publishers = JoinSet::new();
        for (number, &pace) in (0..).zip(paces) {
            let js = connect(&urls, number as usize).await?;
            publishers.spawn(publish(js, "log", number, pace, ledger.clone(), is_over.clone()));
        }
        tokio::spawn(fetch(durable(&urls, 1, STREAM, "C1").await?, ledger.clone()));
        tokio::spawn(subscribe(durable(&urls, 2, STREAM, "C2").await?, ledger.clone()));
        tokio::spawn(put_and_get(bucket(&urls, 0).await?, bucket(&urls, 1).await?, ledger.clone()));
        let load = Self { ledger, urls, admin, limit, is_over, publishers };
        load.await_progress().await?;
        Ok(load)
    }

    /// Waits until every client has got further.
    pub(crate) async fn await_progress(&self) -> Result<()> {
        await_steps(&self.ledger, ACTORS).await
    }

    async fn info(&self, stream: &str) -> Result<Value> {
        let info: Value = self.admin.request(format!("STREAM.INFO.{stream}"), &json!({})).await?;
        ensure!(info["cluster"]["leader"].is_string(), "{stream} has no leader: {info}");
        Ok(info)
    }

    /// The number of the server that leads the stream.
    pub(crate) async fn leader(&self) -> Result<usize> {
        let info = patiently(async || self.info(STREAM).await).await?;
        let leader = info["cluster"]["leader"].as_str().and_then(ProcessCluster::index);
        leader.with_context(|| format!("no server of ours leads: {info}"))
    }

    /// Waits until every replica has been seen to be current.
    pub(crate) async fn await_replicas(&self) -> Result<()> {
        for stream in [STREAM.to_owned(), format!("KV_{BUCKET}")] {
            patiently(async || {
                let cluster = self.info(&stream).await?["cluster"].take();
                let mut replicas = cluster["replicas"].as_array().into_iter().flatten();
                ensure!(replicas.all(|it| it["current"] == true), "{stream} lags: {cluster}");
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Stops publishing, lets the consumers finish, and reads the stream from each replica in turn.
    pub(crate) async fn finish(&mut self) -> Result<()> {
        self.is_over.store(true, Ordering::Relaxed);
        let publishers = std::mem::take(&mut self.publishers).join_all();
        timeout(STALL, publishers).await.context("a publish never got its PubAck")?;
        for consumer in [Actor::Fetcher, Actor::Subscriber] {
            await_deliveries(&self.ledger, consumer).await?;
        }
        for server in 0..self.urls.len() {
            self.make_leader(server).await?;
            let stream = self.read_all(server).await;
            stream
                .and_then(|it| self.ledger.compare(&it, self.limit))
                .with_context(|| format!("on n{server}"))?;
        }
        self.ledger.verdict()
    }

    async fn make_leader(&self, server: usize) -> Result<()> {
        let wish = json!({"placement": {"preferred": ProcessCluster::name(server)}});
        patiently(async || {
            if self.leader().await? == server {
                return Ok(());
            }
            let operation = format!("STREAM.LEADER.STEPDOWN.{STREAM}");
            let answer: Value = self.admin.request(operation, &wish).await?;
            sleep(RETRY_PAUSE * 10).await;
            Err(anyhow!("n{server} does not become the leader; the last answer was {answer}"))
        })
        .await
    }

    async fn read_all(&self, server: usize) -> Result<Vec<(u64, Id)>> {
        let mut js = connect(&self.urls, server).await?;
        js.set_timeout(STALL);
        let stream = js.get_stream(STREAM).await?;
        let reader = stream.create_consumer(pull::OrderedConfig::default()).await?;
        let (mut messages, mut found) = (reader.messages().await?, Vec::new());
        while (found.len() as u64) < stream.cached_info().state.messages {
            let next = timeout(STALL, messages.next()).await.ok().flatten();
            let message =
                next.with_context(|| format!("reading stalled after {}", found.len()))??;
            found.push(identify(&message)?);
        }
        Ok(found)
    }
}

/// Waits until each of `actors` has got further.
pub(crate) async fn await_steps<const N: usize>(ledger: &Ledger, actors: [Actor; N]) -> Result<()> {
    for (actor, before) in actors.map(|actor| (actor, ledger.steps(actor))) {
        let outcome = patiently(async || {
            ensure!(ledger.steps(actor) > before + 10, "{actor:?} stalled for {STALL:?}");
            Ok(())
        });
        let outcome = outcome.await;
        ledger.verdict().and(outcome)?;
    }
    Ok(())
}

/// Waits until `consumer` has had every message.
pub(crate) async fn await_deliveries(ledger: &Ledger, consumer: Actor) -> Result<()> {
    let mut missing = ledger.undelivered(consumer);
    while let Some(sequence) = missing {
        missing = patiently(async || {
            let next = ledger.undelivered(consumer);
            ensure!(next != missing, "{consumer:?} never got message {sequence}");
            Ok(next)
        })
        .await?;
    }
    Ok(())
}

pub(crate) async fn connect(urls: &[String], first: usize) -> Result<Context> {
    let mut urls = urls.to_vec();
    let first = first % urls.len();
    urls.rotate_left(first);
    let options = async_nats::ConnectOptions::new()
        .retain_servers_order()
        .ignore_discovered_servers()
        .connection_timeout(REQUEST_LIMIT)
        .ping_interval(REQUEST_LIMIT)
        .reconnect_delay_callback(|_| RETRY_PAUSE)
        .request_timeout(Some(REQUEST_LIMIT));
    let mut js =
        jetstream::new(patiently(async || Ok(options.clone().connect(&urls).await?)).await?);
    js.set_timeout(REQUEST_LIMIT);
    Ok(js)
}

pub(crate) async fn durable(
    urls: &[String],
    first: usize,
    stream: &str,
    name: &str,
) -> Result<PullConsumer> {
    let (js, durable_name) = (connect(urls, first).await?, Some(name.to_owned()));
    let config = pull::Config { durable_name, ack_wait: REQUEST_LIMIT * 2, ..Default::default() };
    patiently(async || Ok(js.create_consumer_on_stream(config.clone(), stream).await?)).await
}

pub(crate) async fn bucket(urls: &[String], first: usize) -> Result<kv::Store> {
    let js = connect(urls, first).await?;
    patiently(async || Ok(js.get_key_value(BUCKET).await?)).await
}

/// Tries until it works, for as long as it takes to stall.
pub(crate) async fn patiently<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + STALL;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => sleep(RETRY_PAUSE).await,
            outcome => return outcome,
        }
    }
}

/// A message's id, and then up to 2 kB that follow from it.
fn body((publisher, number): Id) -> String {
    format!("{publisher} {number} ").repeat(1 + (number * number % 211) as usize)
}

fn identify(message: &Message) -> Result<(u64, Id)> {
    let sequence = message.info().map_err(|error| anyhow!(error))?.stream_sequence;
    let text = String::from_utf8_lossy(&message.payload);
    let text = text.split_once('\n').map_or(&*text, |(text, _ballast)| text);
    let mut words = text.split(' ');
    let mut id = || Some((words.next()?.parse().ok()?, words.next()?.parse().ok()?));
    let id = id().filter(|&id| body(id) == text);
    Ok((sequence, id.with_context(|| format!("message {sequence} is damaged: {text:?}"))?))
}

/// Repeats each message, under one id, until it has a PubAck.
pub(crate) async fn publish(
    js: Context,
    prefix: &'static str,
    publisher: u32,
    Publisher { in_flight, rest, ballast }: Publisher,
    ledger: Arc<Ledger>,
    is_over: Arc<AtomicBool>,
) {
    let (subject, ballast) = (format!("{prefix}.{publisher}"), "\n".repeat(ballast));
    for first in (0..).step_by(in_flight as usize) {
        if is_over.load(Ordering::Relaxed) {
            return;
        }
        let ids = (first..first + in_flight).map(|number| (publisher, number));
        join_all(ids.map(|id| publish_one(&js, &subject, id, &ballast, &ledger))).await;
        sleep(rest).await;
    }
}

async fn publish_one(js: &Context, subject: &str, id: Id, ballast: &str, ledger: &Ledger) {
    loop {
        let message = PublishMessage::build()
            .payload((body(id) + ballast).into())
            .message_id(format!("{id:?}"));
        if let Ok(sent) = js.send_publish(subject.to_owned(), message).await
            && let Ok(ack) = sent.await
        {
            return ledger.acknowledged(ack.sequence, id);
        }
        sleep(RETRY_PAUSE).await;
    }
}

fn record(ledger: &Ledger, consumer: Actor, message: &Message) -> Option<u64> {
    let (sequence, id) =
        identify(message).map_err(|error| ledger.violate(error.to_string())).ok()?;
    ledger.delivered(consumer, sequence, id);
    Some(sequence)
}

/// Pulls batches and has its acks confirmed. No later pull may bring such a message again.
async fn fetch(consumer: PullConsumer, ledger: Arc<Ledger>) {
    let mut confirmed = HashSet::new();
    loop {
        let mut batch = Vec::new();
        let gather = async {
            let Ok(mut messages) = consumer.fetch().max_messages(200).messages().await else {
                return;
            };
            while let Some(Ok(message)) = messages.next().await {
                batch.extend(record(&ledger, Actor::Fetcher, &message).map(|at| (at, message)));
            }
        };
        // What has come by then is the batch.
        let _ = timeout(REQUEST_LIMIT, gather).await;
        if let Some((sequence, _)) = batch.iter().find(|(it, _)| confirmed.contains(it)) {
            ledger.violate(format!("message {sequence} came again after its ack was confirmed"));
        }
        let acks = batch.iter().map(|(_, message)| timeout(REQUEST_LIMIT, confirm(message)));
        let acks = join_all(acks).await.into_iter().zip(&batch);
        confirmed.extend(acks.filter(|(ack, _)| *ack == Ok(true)).map(|(_, (it, _))| *it));
        sleep(RETRY_PAUSE).await;
    }
}

/// An answer with a status, such as "no responders", confirms nothing.
async fn confirm(message: &Message) -> bool {
    let Some(subject) = message.reply.clone() else { return false };
    let answer = message.context.client().request(subject, "+ACK".into()).await;
    answer.is_ok_and(|answer| answer.status.is_none())
}

/// Keeps one subscription open, as most programs do, and makes another only if the client ends it.
pub(crate) async fn subscribe(consumer: PullConsumer, ledger: Arc<Ledger>) {
    loop {
        let open = consumer.stream().heartbeat(REQUEST_LIMIT).expires(REQUEST_LIMIT * 3);
        if let Ok(mut messages) = open.messages().await {
            while let Some(next) = messages.next().await {
                let Ok(message) = next else {
                    sleep(RETRY_PAUSE).await;
                    continue;
                };
                record(&ledger, Actor::Subscriber, &message);
                // It comes again if this is lost.
                let _ = message.ack().await;
            }
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Writes a key through one connection, and then reads it through another.
async fn put_and_get(writer: kv::Store, reader: kv::Store, ledger: Arc<Ledger>) {
    let mut newest = 0;
    loop {
        if let Ok(revision) = writer.put("key", "value".into()).await {
            if revision <= newest {
                ledger.violate(format!("a put made revision {revision} after {newest}"));
            }
            newest = revision;
        }
        if let Ok(entry) = reader.entry("key").await {
            let revision = entry.map_or(0, |entry| entry.revision);
            if revision < newest {
                ledger.violate(format!("a get gave revision {revision} after {newest}"));
            }
            newest = revision;
            ledger.step(Actor::Bucket);
        }
        sleep(RETRY_PAUSE).await;
    }
}
