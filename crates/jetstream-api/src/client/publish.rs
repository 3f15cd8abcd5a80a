//! Publishing to a stream, and the stream's answer.

use std::fmt;
use std::pin::Pin;
use std::task::{self, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Shared;
use gnatwire_core::{Bytes, Headers, Request, ToSubject};

use super::window::Answer;
use super::{Context, Error};
use crate::{DurationText, PubAck, header, read_response};

/// A message for [`Context::send_publish`], with what it asks of the stream.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Publish {
    payload: Bytes,
    headers: Headers,
    /// Set over `headers` when it is sent, which is where a bad value can be reported.
    instructions: Vec<(&'static str, String)>,
}

/// Which earlier messages a message replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rollup {
    /// Those of its subject.
    Subject,
    /// All in the stream.
    All,
}

impl Publish {
    /// A message with this payload.
    pub fn new(payload: impl Into<Bytes>) -> Self {
        Self { payload: payload.into(), ..Self::default() }
    }

    /// Sends these headers with it. What the other methods set takes precedence, in any order.
    pub fn headers(self, headers: Headers) -> Self {
        Self { headers, ..self }
    }

    /// A repeat of this id within the stream's duplicate window is acknowledged, but not stored.
    pub fn message_id(self, id: impl Into<String>) -> Self {
        self.instruct(header::MSG_ID, id.into())
    }

    /// Stores it only in the stream of this name.
    pub fn expected_stream(self, name: impl Into<String>) -> Self {
        self.instruct(header::EXPECTED_STREAM, name.into())
    }

    /// Stores it only if this is the stream's last sequence.
    pub fn expected_last_sequence(self, sequence: u64) -> Self {
        self.instruct(header::EXPECTED_LAST_SEQUENCE, sequence.to_string())
    }

    /// Stores it only if this is the last sequence of its subject, or 0 and the subject has none.
    pub fn expected_last_subject_sequence(self, sequence: u64) -> Self {
        self.instruct(header::EXPECTED_LAST_SUBJECT_SEQUENCE, sequence.to_string())
    }

    /// Stores it only if the stream's last message had this id.
    pub fn expected_last_message_id(self, id: impl Into<String>) -> Self {
        self.instruct(header::EXPECTED_LAST_MSG_ID, id.into())
    }

    /// Replaces earlier messages. The stream needs `allow_rollup`.
    pub fn rollup(self, rollup: Rollup) -> Self {
        let value = match rollup {
            Rollup::Subject => "sub",
            Rollup::All => "all",
        };
        self.instruct(header::ROLLUP, value.to_owned())
    }

    /// Removes it after this long, a second at least. The stream needs `allow_msg_ttl`.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.instruct(header::TTL, DurationText(ttl).to_string())
    }

    /// Its headers, with the instructions set, and its payload.
    pub(super) fn into_parts(self) -> Result<(Headers, Bytes), Error> {
        let Self { payload, mut headers, instructions } = self;
        for (name, value) in instructions {
            headers.insert(name, &value)?;
        }
        Ok((headers, payload))
    }

    pub(super) fn instruct(mut self, name: &'static str, value: String) -> Self {
        self.instructions.push((name, value));
        self
    }
}

impl Context {
    /// Publishes to whichever stream captures `subject`. The first `await` sends the message, and
    /// the second waits until it is stored.
    ///
    /// To pipeline, gather the futures and await them later. A task's messages are stored in the
    /// order that it sent them. Sending waits while [too many](Self::with_max_in_flight) are
    /// unanswered, whether or not their futures are kept.
    ///
    /// ```
    /// # use gnatwire_jetstream_api::StreamConfig;
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// # jetstream.create_stream(StreamConfig::new("ORDERS").subjects(["orders.>"])).await?;
    /// assert_eq!(jetstream.publish("orders.new", "1 teapot").await?.await?.seq, 1);
    ///
    /// let mut acks = Vec::new();
    /// for cups in 1..=100 {
    ///     acks.push(jetstream.publish("orders.new", format!("{cups} cups")).await?);
    /// }
    /// for ack in acks {
    ///     ack.await?;
    /// }
    /// # }) }
    /// ```
    pub async fn publish(
        &self,
        subject: impl ToSubject,
        payload: impl Into<Bytes>,
    ) -> Result<PubAckFuture, Error> {
        self.send_publish(subject, Publish::new(payload)).await
    }

    /// As [`publish`](Self::publish), with headers.
    pub async fn publish_with_headers(
        &self,
        subject: impl ToSubject,
        headers: Headers,
        payload: impl Into<Bytes>,
    ) -> Result<PubAckFuture, Error> {
        self.send_publish(subject, Publish::new(payload).headers(headers)).await
    }

    /// As [`publish`](Self::publish), with an id, conditions or a lifetime.
    ///
    /// ```
    /// use gnatwire_jetstream_api::client::Publish;
    /// # use gnatwire_jetstream_api::StreamConfig;
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// # jetstream.create_stream(StreamConfig::new("ORDERS").subjects(["orders.>"])).await?;
    ///
    /// let order = Publish::new("1 teapot").message_id("order-17");
    /// jetstream.send_publish("orders.new", order.clone()).await?.await?;
    /// assert!(jetstream.send_publish("orders.new", order).await?.await?.duplicate);
    /// # }) }
    /// ```
    pub async fn send_publish(
        &self,
        subject: impl ToSubject,
        publish: Publish,
    ) -> Result<PubAckFuture, Error> {
        let (subject, (headers, payload)) = (subject.to_subject()?, publish.into_parts()?);
        let size = headers.as_wire().len() + payload.len();
        self.window.room_for(size).await;
        let request = Request::new(payload).headers(headers).timeout(self.timeout());
        match self.client().request_many(subject, request).await {
            Ok(replies) => Ok(PubAckFuture(self.window.enter(replies, size))),
            Err(error) => Err(Error::of_request(error, Error::NoStream)),
        }
    }
}

/// A stream's answer to a message that has been sent. Dropping it does not take the message back.
#[must_use = "only this says whether the message was stored"]
pub struct PubAckFuture(pub(super) Shared<Answer>);

impl Future for PubAckFuture {
    type Output = Result<PubAck, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let body = ready!(self.0.poll_unpin(cx))?;
        let ack = read_plain(&body).map_or_else(|| read_response::<PubAck>(&body), Ok)?;
        Poll::Ready(match ack.stream.is_empty() {
            true => Err(Error::BadAnswer("a subscriber that is no stream answered the publish")),
            false => Ok(ack),
        })
    }
}

impl fmt::Debug for PubAckFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PubAckFuture").finish_non_exhaustive()
    }
}

/// Reads the usual answer without building a JSON tree.
fn read_plain(body: &[u8]) -> Option<PubAck> {
    let (stream, rest) =
        str::from_utf8(body).ok()?.strip_prefix(r#"{"stream":""#)?.split_once('"')?;
    let seq = rest.strip_prefix(r#","seq":"#)?.strip_suffix('}')?.parse().ok()?;
    (!stream.contains('\\')).then(|| PubAck { stream: stream.to_owned(), seq, ..PubAck::default() })
}
