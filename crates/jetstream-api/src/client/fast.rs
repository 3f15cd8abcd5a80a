//! Publishing many messages with few answers, at the pace that the stream sets.

use std::fmt;

use gnatwire_core::{Message, Subject, Subscription, ToSubject};
use tokio::time::timeout;

use super::{Context, Error, Publish};
use crate::{BatchFlow, PubAck, read_response};

/// The most messages between two acks, and how many acks may be outstanding.
const FLOW: u64 = 500;
const ACKS_AHEAD: u64 = 4;

/// Messages for one stream, which are stored in order and without a gap. It is not atomic: after an
/// error, those up to [`stored`](Self::stored) are there, and some later ones may be.
///
/// ```
/// use gnatwire_jetstream_api::client::Publish;
/// # use gnatwire_jetstream_api::StreamConfig;
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
/// # fn main() { with_jetstream!(jetstream, {
///
/// jetstream.create_stream(StreamConfig::new("samples").allow_batched(true)).await?;
/// let mut batch = jetstream.fast_batch().await?;
/// for sample in 0..5000 {
///     batch.add("samples", Publish::new(sample.to_string())).await?;
/// }
/// assert_eq!(batch.commit().await?.count, 5000);
/// # }) }
/// ```
#[must_use = "only its commit says that all was stored"]
pub struct FastBatch {
    context: Context,
    inbox: Subscription,
    prefix: String,
    /// That of the last message, to which the commit goes.
    subject: Option<Subject>,
    sent: u64,
    acked: u64,
    /// 0 until the stream has said how fast to go.
    flow: u64,
    failure: Option<Error>,
}

impl Context {
    /// Begins a fast batch. Its stream needs `allow_batched`, and ends it after 10 idle seconds.
    pub async fn fast_batch(&self) -> Result<FastBatch, Error> {
        let prefix = format!("{}.{}", self.client().new_inbox(), self.batch_id());
        let inbox = self.client().subscribe(format!("{prefix}.>")).await?;
        let (context, subject, failure) = (self.clone(), None, None);
        Ok(FastBatch { context, inbox, prefix, subject, sent: 0, acked: 0, flow: 0, failure })
    }
}

impl FastBatch {
    /// Sends a message, and waits if the stream is too far behind.
    pub async fn add(&mut self, subject: impl ToSubject, publish: Publish) -> Result<(), Error> {
        let subject = subject.to_subject()?;
        self.send(subject.clone(), publish, u8::from(self.sent > 0)).await?;
        (self.subject, self.sent) = (Some(subject), self.sent + 1);
        while self.inbox.pending() > 0 || self.sent >= self.acked + ACKS_AHEAD * self.flow {
            if self.hear().await?.is_some() {
                return Err(self.fail(Error::BadAnswer("the stream has ended the batch")));
            }
        }
        Ok(())
    }

    /// How many of its messages are known to be stored.
    pub fn stored(&self) -> u64 {
        self.acked
    }

    /// Ends the batch, and waits until all of it is stored.
    pub async fn commit(&mut self) -> Result<PubAck, Error> {
        let subject =
            self.subject.clone().ok_or(Error::InvalidRequest("a batch needs a message"))?;
        self.send(subject, Publish::default(), 3).await?;
        loop {
            if let Some(ack) = self.hear().await? {
                self.acked = ack.count;
                self.fail(Error::InvalidRequest("the batch has been committed"));
                return Ok(ack);
            }
        }
    }

    async fn send(
        &mut self,
        subject: Subject,
        publish: Publish,
        operation: u8,
    ) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let reply = format!("{}.{FLOW}.fail.{}.{operation}.$FI", self.prefix, self.sent + 1);
        let (headers, payload) = publish.into_parts()?;
        let mut message = Message::new(subject, payload);
        (message.reply, message.headers) = (Some(Subject::new(&reply)?), headers);
        Ok(self.context.client().publish_message(message).await?)
    }

    fn fail(&mut self, error: Error) -> Error {
        self.failure.insert(error).clone()
    }

    /// Takes the stream's next word, and returns it if it is the last.
    async fn hear(&mut self) -> Result<Option<PubAck>, Error> {
        let answer = match timeout(self.context.timeout(), self.inbox.next()).await {
            Ok(Some(Ok(answer))) if answer.headers.status().is_none() => Ok(answer.payload),
            Ok(Some(Ok(_))) => Err(Error::NoStream),
            Ok(Some(Err(_))) => Err(Error::BadAnswer("more answers than were asked for")),
            Ok(None) => Err(Error::Closed),
            Err(_) => Err(Error::TimedOut),
        };
        let word = answer.and_then(|body| match serde_json::from_slice(&body) {
            Ok(BatchFlow::Ack { seq, msgs }) => {
                (self.acked, self.flow) = (seq, msgs.max(1).into());
                Ok(None)
            }
            Ok(BatchFlow::Gap { last_seq, .. }) => Err(Error::BatchGap { from: last_seq }),
            Ok(BatchFlow::Err { error, .. }) => Err(error.into()),
            Err(_) => Ok(Some(read_response(&body)?)),
        });
        word.map_err(|error| self.fail(error))
    }
}

impl fmt::Debug for FastBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut batch = f.debug_struct("FastBatch");
        batch.field("sent", &self.sent).field("stored", &self.acked).finish_non_exhaustive()
    }
}
