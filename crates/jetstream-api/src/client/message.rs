//! A delivery, and the ways to answer it.

use std::ops::Deref;
use std::time::Duration;

use gnatwire_core::{Bytes, Client, PublishError, Request};
use jiff::Timestamp;

use super::{DeadLetter, Error};
use crate::AckSubject;

/// A message that a consumer has delivered. It dereferences to the subject, headers and payload.
/// If it is dropped unanswered, it is delivered again when its ack wait ends.
#[derive(Debug, Clone)]
pub struct Message {
    message: gnatwire_core::Message,
    client: Client,
    timeout: Duration,
}

/// Where a delivery stands in its stream and consumer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct MessageInfo<'a> {
    /// The stream's name.
    pub stream: &'a str,
    /// The consumer's name.
    pub consumer: &'a str,
    /// The message's place in the stream.
    pub stream_sequence: u64,
    /// The delivery's place among the consumer's, repeats included.
    pub consumer_sequence: u64,
    /// How often the message has been delivered, this time included.
    pub deliveries: u64,
    /// How many matching messages were still undelivered.
    pub pending: u64,
    /// When the message was stored.
    pub time: Timestamp,
}

impl Message {
    /// `message` has a reply subject that [`AckSubject`] reads.
    pub(super) fn new(message: gnatwire_core::Message, client: Client, timeout: Duration) -> Self {
        Self { message, client, timeout }
    }

    /// Its sequences, time and count of deliveries.
    pub fn info(&self) -> MessageInfo<'_> {
        let ack = ack_subject(&self.message).unwrap_or_default();
        MessageInfo {
            stream: str::from_utf8(ack.stream).unwrap_or_default(),
            consumer: str::from_utf8(ack.consumer).unwrap_or_default(),
            stream_sequence: ack.stream_seq,
            consumer_sequence: ack.consumer_seq,
            deliveries: ack.deliveries,
            pending: ack.pending,
            time: Timestamp::from_nanosecond(ack.time.into()).unwrap_or_default(),
        }
    }

    /// Where it came from and why, if it is a dead letter.
    pub fn dead_letter(&self) -> Option<DeadLetter> {
        DeadLetter::from_headers(&self.headers)
    }

    /// The subject, headers and payload, to keep.
    pub fn into_inner(self) -> gnatwire_core::Message {
        self.message
    }

    /// Says that it is done. A crash just afterwards may still repeat it.
    pub async fn ack(&self) -> Result<(), Error> {
        self.answer("+ACK").await
    }

    /// Says that it is done, and waits until the server has stored that.
    pub async fn double_ack(&self) -> Result<(), Error> {
        let reply = self.reply.as_ref().ok_or(PublishError::NoReplySubject)?;
        let answer = self.client.send_request(reply, Request::new("+ACK").timeout(self.timeout));
        answer.await.map(drop).map_err(|error| Error::of_request(error, Error::ConsumerDeleted))
    }

    /// Asks for it to be delivered again now.
    pub async fn nak(&self) -> Result<(), Error> {
        self.answer("-NAK").await
    }

    /// Asks for it to be delivered again after `delay`.
    pub async fn nak_after(&self, delay: Duration) -> Result<(), Error> {
        let nanos = i64::try_from(delay.as_nanos()).unwrap_or(i64::MAX);
        self.answer(format!(r#"-NAK {{"delay":{nanos}}}"#)).await
    }

    /// Gives it up for good. If the consumer has dead letters, it becomes one.
    pub async fn term(&self) -> Result<(), Error> {
        self.answer("+TERM").await
    }

    /// As [`term`](Self::term), with a reason for the advisory and the dead letter.
    pub async fn term_with_reason(&self, reason: impl AsRef<str>) -> Result<(), Error> {
        self.answer(format!("+TERM {}", reason.as_ref())).await
    }

    /// Says that work on it goes on, which starts its ack wait again.
    pub async fn in_progress(&self) -> Result<(), Error> {
        self.answer("+WPI").await
    }

    async fn answer(&self, body: impl Into<Bytes>) -> Result<(), Error> {
        Ok(self.client.respond(&self.message, body).await?)
    }
}

impl Deref for Message {
    type Target = gnatwire_core::Message;

    fn deref(&self) -> &Self::Target {
        &self.message
    }
}

pub(super) fn ack_subject(message: &gnatwire_core::Message) -> Option<AckSubject<'_>> {
    AckSubject::parse(message.reply.as_ref()?.as_bytes())
}
