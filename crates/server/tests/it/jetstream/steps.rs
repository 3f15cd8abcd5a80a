//! What the tests do as a client. The stream is `S`, on `s.>`, and its consumer is `C`.

use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::stream::{self, RetentionPolicy};
use async_nats::jetstream::{self, Context, Message};
use futures_util::{Stream, StreamExt, TryStreamExt};
use tokio::time::{interval, timeout};

const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn connect(url: &str) -> Context {
    let mut js = jetstream::new(async_nats::connect(url).await.unwrap());
    js.set_timeout(PATIENCE);
    js
}

pub(super) fn limits() -> stream::Config {
    let (name, subjects) = ("S".into(), vec!["s.>".into()]);
    stream::Config { name, subjects, num_replicas: super::REPLICAS, ..Default::default() }
}

pub(super) fn work_queue() -> stream::Config {
    stream::Config { retention: RetentionPolicy::WorkQueue, ..limits() }
}

/// With explicit acks.
pub(super) fn durable() -> pull::Config {
    pull::Config { durable_name: Some("C".into()), ..Default::default() }
}

pub(super) async fn create(
    js: &Context,
    stream: stream::Config,
    consumer: pull::Config,
) -> PullConsumer {
    js.create_stream(stream).await.unwrap().create_consumer(consumer).await.unwrap()
}

pub(super) async fn consumer(js: &Context) -> PullConsumer {
    js.get_consumer_from_stream("C", "S").await.unwrap()
}

pub(super) async fn state(js: &Context) -> stream::State {
    js.get_stream("S").await.unwrap().cached_info().state.clone()
}

pub(super) async fn publish(js: &Context, subject: &str, text: &str) -> u64 {
    let ack = js.publish(subject.to_owned(), text.to_owned().into()).await.unwrap();
    ack.await.unwrap().sequence
}

pub(super) async fn publish_with(
    js: &Context,
    subject: &str,
    header: [&str; 2],
    text: &str,
) -> PublishAck {
    let mut headers = HeaderMap::new();
    headers.insert(header[0], header[1]);
    let ack = js.publish_with_headers(subject.to_owned(), headers, text.to_owned().into());
    ack.await.unwrap().await.unwrap()
}

/// Waits for one message.
pub(super) async fn pull(consumer: &PullConsumer) -> Message {
    let batch = consumer.batch().max_messages(1).expires(PATIENCE).messages();
    next(&mut batch.await.unwrap()).await.unwrap()
}

/// What the consumer has now, without waiting.
pub(super) async fn fetch(consumer: &PullConsumer) -> Vec<Message> {
    let batch = consumer.fetch().max_messages(500).messages().await.unwrap();
    timeout(PATIENCE, batch.try_collect()).await.unwrap().unwrap()
}

pub(super) async fn next<T>(items: &mut (impl Stream<Item = T> + Unpin)) -> T {
    timeout(PATIENCE, items.next()).await.unwrap().unwrap()
}

pub(super) fn text(message: &Message) -> &str {
    str::from_utf8(&message.payload).unwrap()
}

pub(super) fn texts(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(text).collect()
}

/// Polls `probe` until it gives a value. A request is lost if a link or a leader goes while it is on
/// its way, so a probe that hangs is given up, and made again.
pub(super) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        let mut ticks = interval(Duration::from_millis(2));
        loop {
            ticks.tick().await;
            if let Ok(Some(value)) = timeout(PATIENCE / 2, probe()).await {
                return value;
            }
        }
    };
    let outcome = timeout(4 * PATIENCE, poll).await;
    outcome.map_err(|_| format!("waited in vain until {what}")).unwrap()
}
