//! Dead letters: what their headers say, and sending them back.

use gnatwire_core::{Headers, Subject, ToSubject};

use super::{Error, Publish, StoredMessage, Stream};
use crate::header;

const STREAM: &str = "Gnatwire-Stream";
const CONSUMER: &str = "Gnatwire-Consumer";
const SEQUENCE: &str = "Gnatwire-Sequence";
const DELIVERIES: &str = "Gnatwire-Deliveries";
const REASON: &str = "Gnatwire-Reason";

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

impl StoredMessage {
    /// Where it came from and why, if it is a dead letter.
    pub fn dead_letter(&self) -> Option<DeadLetter> {
        DeadLetter::from_headers(&self.headers)
    }
}

impl Stream {
    /// Sends this stream's dead letters under `prefix` back to their subjects, oldest first, and
    /// returns how many. Those that arrive meanwhile stay, so a message that fails again does not
    /// go round. Every consumer of the original subject sees a new message.
    ///
    /// Each loses its `Gnatwire-` headers, and is removed from here once it is stored there. The
    /// first that cannot be stored ends the call with its error. Each has a message id that is the
    /// same on every attempt, so repeating the call after a crash doubles nothing within the other
    /// stream's duplicate window.
    ///
    /// ```
    /// # use gnatwire_jetstream_api::{ConsumerConfig, StreamConfig};
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// let dead = jetstream.create_stream(StreamConfig::new("DEAD").subjects(["dead.>"])).await?;
    /// // Once the fault is mended, `dead.orders.new` goes back to `orders.new`.
    /// println!("{} sent back", dead.redrive("dead").await?);
    /// # }) }
    /// ```
    pub async fn redrive(&self, prefix: impl ToSubject) -> Result<u64, Error> {
        let prefix = prefix.to_subject()?;
        let (filter, last) = (format!("{prefix}.>"), self.last_removable().await?);
        let (mut next, mut count) = (1, 0);
        while let Some(letter) = self.get_next_message(&filter, next).await?
            && letter.sequence <= last
        {
            next = letter.sequence.saturating_add(1);
            count += u64::from(self.send_back(&prefix, letter).await?);
        }
        Ok(count)
    }

    /// As [`redrive`](Self::redrive), for the one at `sequence` in this stream. Returns whether a
    /// dead letter under `prefix` was there.
    pub async fn redrive_message(
        &self,
        prefix: impl ToSubject,
        sequence: u64,
    ) -> Result<bool, Error> {
        let prefix = prefix.to_subject()?;
        self.last_removable().await?;
        match self.get_message(sequence).await? {
            Some(letter) => self.send_back(&prefix, letter).await,
            None => Ok(false),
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

    async fn send_back(&self, prefix: &Subject, letter: StoredMessage) -> Result<bool, Error> {
        let original =
            letter.subject.strip_prefix(prefix.as_str()).and_then(|it| it.strip_prefix('.'));
        let Some(original) = original.filter(|_| letter.dead_letter().is_some()) else {
            return Ok(false);
        };
        let mut headers = letter.headers.clone();
        for name in [STREAM, CONSUMER, SEQUENCE, DELIVERIES, REASON, header::EXPECTED_STREAM] {
            headers.remove(name);
        }
        // The time tells it from a letter of an earlier stream of this name.
        let id =
            format!("redrive.{}.{}.{}", self.name(), letter.sequence, letter.time.as_nanosecond());
        let publish = Publish::new(letter.payload.clone()).headers(headers).message_id(id);
        let original = Subject::from_wire(original.as_bytes());
        self.context().send_publish(original, publish).await?.await?;
        match self.delete_message(letter.sequence).await {
            // A limit or another caller may have removed it first.
            Err(error) if self.get_message(letter.sequence).await?.is_some() => Err(error),
            _ => Ok(true),
        }
    }
}
