//! Dead letters: what their headers say, and sending them back.

use std::collections::BTreeMap;

use gnatwire_core::{Headers, PublishError, Subject, ToSubject};

use super::{Error, Publish, StoredMessage, Stream};
use crate::{ErrorCode, header};

const STREAM: &str = "Gnatwire-Stream";
const CONSUMER: &str = "Gnatwire-Consumer";
const SEQUENCE: &str = "Gnatwire-Sequence";
const DELIVERIES: &str = "Gnatwire-Deliveries";
const REASON: &str = "Gnatwire-Reason";
const HOPS: &str = "Gnatwire-Hops";

const MAX_FAILURES_NAMED: usize = 1000;

/// Where a dead letter came from, and why. [`ConsumerConfig::dead_letter`] turns them on.
///
/// [`ConsumerConfig::dead_letter`]: crate::ConsumerConfig::dead_letter
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The stream that held the message.
    pub stream: String,
    /// The consumer that gave it up.
    pub consumer: String,
    /// Its sequence in that stream.
    pub sequence: u64,
    /// How often it had been delivered.
    pub deliveries: u64,
    /// Why it was given up: `max_deliver`, `terminated`, or `terminated: ` and the worker's reason.
    pub reason: String,
}

impl DeadLetter {
    /// Reads the `Gnatwire-` headers. `None` if they are not those of a dead letter.
    pub fn from_headers(headers: &Headers) -> Option<Self> {
        Some(Self {
            stream: headers.get(STREAM)?.to_owned(),
            consumer: headers.get(CONSUMER)?.to_owned(),
            sequence: headers.get(SEQUENCE)?.parse().ok()?,
            deliveries: headers.get(DELIVERIES)?.parse().ok()?,
            reason: headers.get(REASON)?.to_owned(),
        })
    }
}

/// What [`Stream::redrive`] did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Redriven {
    /// How many letters went back.
    pub sent: u64,
    /// The first 1,000 that were refused, by sequence in the stream that still holds them, and why.
    pub failed: BTreeMap<u64, Error>,
    /// How many were refused in all.
    pub failed_count: u64,
}

enum Outcome {
    Sent,
    Refused(Error),
    NoLetter,
}

impl StoredMessage {
    /// Where it came from and why, if it is a dead letter.
    pub fn dead_letter(&self) -> Option<DeadLetter> {
        DeadLetter::from_headers(&self.headers)
    }
}

impl Stream {
    /// Sends this stream's dead letters under `prefix` back to their subjects, oldest first.
    /// Those that arrive meanwhile stay, so a message that fails again does not go round.
    /// Every consumer of the original subject sees a new message.
    ///
    /// Each loses its `Gnatwire-` headers, and is removed from here once it is stored there. One
    /// that is refused stays, is named in the result, and holds up none behind it. A request that
    /// gets no answer ends the call with its error.
    ///
    /// Each has a message id that is the same on every attempt, so repeating the call after a crash
    /// doubles nothing within the other stream's duplicate window. A letter that has no room for
    /// the id goes without it, and can be doubled.
    ///
    /// ```
    /// # use gnatwire_jetstream_api::{ConsumerConfig, StreamConfig};
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// let dead = jetstream.create_stream(StreamConfig::new("DEAD").subjects(["dead.>"])).await?;
    /// // Once the fault is mended, `dead.orders.new` goes back to `orders.new`.
    /// println!("{} sent back", dead.redrive("dead").await?.sent);
    /// # }) }
    /// ```
    pub async fn redrive(&self, prefix: impl ToSubject) -> Result<Redriven, Error> {
        let prefix = prefix.to_subject()?;
        let (filter, last) = (format!("{prefix}.>"), self.last_removable().await?);
        let (mut next, mut redriven) = (1, Redriven::default());
        while let Some(letter) = self.get_next_message(&filter, next).await?
            && letter.sequence <= last
        {
            next = letter.sequence.saturating_add(1);
            match self.send_back(&prefix, &letter).await? {
                Outcome::Sent => redriven.sent += 1,
                Outcome::Refused(error) => {
                    redriven.failed_count += 1;
                    if redriven.failed.len() < MAX_FAILURES_NAMED {
                        redriven.failed.insert(letter.sequence, error);
                    }
                }
                Outcome::NoLetter => {}
            }
        }
        Ok(redriven)
    }

    /// As [`redrive`](Self::redrive), for the one at `sequence` in this stream. Returns whether a
    /// dead letter under `prefix` was there. A refusal is an error.
    pub async fn redrive_message(
        &self,
        prefix: impl ToSubject,
        sequence: u64,
    ) -> Result<bool, Error> {
        let prefix = prefix.to_subject()?;
        self.last_removable().await?;
        let Some(letter) = self.get_message(sequence).await? else { return Ok(false) };
        match self.send_back(&prefix, &letter).await? {
            Outcome::Sent => Ok(true),
            Outcome::Refused(error) => Err(error),
            Outcome::NoLetter => Ok(false),
        }
    }

    /// The last sequence, unless letters would stay here after they were sent back.
    async fn last_removable(&self) -> Result<u64, Error> {
        let info = self.info().await?;
        match info.config.deny_delete || info.config.sealed {
            true => {
                Err(Error::InvalidRequest("dead letters cannot leave a stream that denies deletes"))
            }
            false => Ok(info.state.last_seq),
        }
    }

    async fn send_back(&self, prefix: &Subject, letter: &StoredMessage) -> Result<Outcome, Error> {
        let original =
            letter.subject.strip_prefix(prefix.as_str()).and_then(|it| it.strip_prefix('.'));
        let Some(original) = original.filter(|_| letter.dead_letter().is_some()) else {
            return Ok(Outcome::NoLetter);
        };
        match self.publish_again(&Subject::from_wire(original.as_bytes()), letter).await {
            Ok(()) => {}
            Err(error @ (Error::TimedOut | Error::Closed)) => return Err(error),
            Err(error) => return Ok(Outcome::Refused(error)),
        }
        match self.delete_message(letter.sequence).await {
            // A limit or another caller may have removed it first.
            Err(error) if self.get_message(letter.sequence).await?.is_some() => Err(error),
            _ => Ok(Outcome::Sent),
        }
    }

    async fn publish_again(&self, subject: &Subject, letter: &StoredMessage) -> Result<(), Error> {
        let mut headers = letter.headers.clone();
        let marks = [STREAM, CONSUMER, SEQUENCE, DELIVERIES, REASON, HOPS];
        for name in marks.into_iter().chain([header::EXPECTED_STREAM, header::MSG_ID]) {
            headers.remove(name);
        }
        if headers.iter().next().is_none() {
            // Even an empty block counts toward the size.
            headers = Headers::default();
        }
        let plain = Publish::new(letter.payload.clone()).headers(headers);
        // The time tells it from a letter of an earlier stream of this name.
        let id =
            format!("redrive.{}.{}.{}", self.name(), letter.sequence, letter.time.as_nanosecond());
        match self.store(subject, plain.clone().message_id(id)).await {
            Err(error) if is_about_size(&error) => self.store(subject, plain).await,
            outcome => outcome,
        }
    }

    async fn store(&self, subject: &Subject, publish: Publish) -> Result<(), Error> {
        self.context().send_publish(subject, publish).await?.await.map(drop)
    }
}

fn is_about_size(error: &Error) -> bool {
    matches!(error, Error::Publish(PublishError::TooLarge { .. }))
        || matches!(
            error.code(),
            Some(ErrorCode::StreamMessageExceedsMaximum | ErrorCode::StreamHeaderExceedsMaximum)
        )
}
