//! Reading a stream in order, through consumers that are replaced whenever one fails.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::puller::{PATIENCE, Plan, Puller, backoff};
use super::{Error, Message, Prefetch, Stream, tidy_up};
use crate::{ConsumerConfig, DeliverPolicy, ErrorCode};

/// The server deletes a consumer that is left behind, or whose reader pauses, after this long.
const INACTIVE_THRESHOLD: Duration = Duration::from_secs(300);

/// What [`Stream::ordered`] reads.
#[derive(Debug, Clone)]
#[must_use]
pub struct Ordered {
    config: ConsumerConfig,
    prefetch: Prefetch,
}

impl Default for Ordered {
    fn default() -> Self {
        let config =
            ConsumerConfig { mem_storage: true, num_replicas: 1, ..ConsumerConfig::default() };
        Self { config: config.max_deliver(1), prefetch: Prefetch::new().max_messages(2048) }
    }
}

impl Ordered {
    /// Every message from the oldest on, buffering up to 2,048 messages and 8 MiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only what matches one of `filters`.
    pub fn filters(self, filters: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { config: self.config.filter_subjects(filters), ..self }
    }

    /// Where to start.
    pub fn deliver(self, policy: DeliverPolicy) -> Self {
        Self { config: self.config.deliver_policy(policy), ..self }
    }

    /// Starts at this sequence.
    pub fn start_sequence(self, sequence: u64) -> Self {
        Self { config: self.config.start_sequence(sequence), ..self }
    }

    /// Starts at the first message stored at or after `time`.
    pub fn start_time(self, time: Timestamp) -> Self {
        Self { config: self.config.start_time(time), ..self }
    }

    /// Leaves out the payloads. The header `Nats-Msg-Size` has their sizes.
    pub fn headers_only(self) -> Self {
        Self { config: self.config.headers_only(true), ..self }
    }

    /// How far to read ahead.
    pub fn prefetch(self, prefetch: Prefetch) -> Self {
        Self { prefetch, ..self }
    }
}

impl Stream {
    /// Reads the stream in order, each message once, with no acknowledgements.
    ///
    /// ```
    /// use gnatwire_jetstream_api::client::Ordered;
    /// # use gnatwire_jetstream_api::StreamConfig;
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// # let orders = jetstream.create_stream(StreamConfig::new("ORDERS").subjects(["orders.>"])).await?;
    /// # jetstream.publish("orders.eu.new", "1 teapot").await?.await?;
    ///
    /// let mut history = orders.ordered(Ordered::new().filters(["orders.eu.>"])).await?;
    /// assert_eq!(history.pending_at_start(), 1);
    /// assert_eq!(history.next().await.unwrap()?.payload, "1 teapot");
    /// # }) }
    /// ```
    pub async fn ordered(&self, ordered: Ordered) -> Result<OrderedMessages, Error> {
        let ordered = Ordered { prefetch: ordered.prefetch.checked()?, ..ordered };
        // Not the cached info: this handle may be older than the stream that has its name now.
        let info = self.info().await?;
        let reader = Reader::open(self, ordered.clone()).await?;
        // "New" is to mean the same later on.
        let resume_at =
            (ordered.config.deliver_policy == DeliverPolicy::New).then_some(reader.first);
        Ok(OrderedMessages {
            stream: self.clone(),
            ordered,
            created: info.created,
            horizon: info.state.last_seq,
            resume_at,
            is_repeating: false,
            pending_at_start: reader.pending,
            state: State::Reading(Box::new(reader)),
        })
    }
}

/// One of the consumers.
struct Reader {
    puller: Puller,
    /// Where it starts in the stream, and how many messages it had ahead of it.
    first: u64,
    pending: u64,
    _lease: Lease,
}

impl Reader {
    async fn open(stream: &Stream, ordered: Ordered) -> Result<Self, Error> {
        let Ordered { mut config, prefetch } = ordered;
        let inbox = stream.context().client().new_inbox();
        let name = format!("ordered-{}", inbox.tokens().next_back().unwrap_or_default());
        let limit = stream.cached_info().config.consumer_limits.inactive_threshold;
        config.inactive_threshold = Some(INACTIVE_THRESHOLD.min(limit.unwrap_or(Duration::MAX)));
        config.name = Some(name.clone());
        // Taken first, in case this is cancelled while the server creates the consumer.
        let lease = Lease { stream: stream.clone(), name };
        let consumer = stream.create_consumer(config).await?;
        let info = consumer.cached_info();
        let (first, pending) = (info.delivered.stream_seq.saturating_add(1), info.num_pending);
        let puller = Puller::start(consumer, Plan::Gapless(prefetch)).await?;
        Ok(Self { puller, first, pending, _lease: lease })
    }

    /// Opens one on the stream that was made at `created`, and on no other of its name.
    async fn open_on(stream: &Stream, created: Timestamp, ordered: Ordered) -> Result<Self, Error> {
        let reader = Self::open(stream, ordered).await?;
        // Asked second, so that the stream cannot be replaced unseen between the two.
        match stream.info().await?.created == created {
            true => Ok(reader),
            false => Err(Error::Api(ErrorCode::StreamNotFound.into())),
        }
    }

    async fn reopen(
        stream: Stream,
        created: Timestamp,
        ordered: Ordered,
    ) -> Result<Box<Self>, Error> {
        let mut failures = 0;
        loop {
            match Self::open_on(&stream, created, ordered.clone()).await {
                Err(error) if error.is_passing() && failures < PATIENCE => failures += 1,
                Err(Error::Unavailable) => return Err(Error::Closed),
                outcome => return outcome.map(Box::new),
            }
            tokio::time::sleep(backoff(failures)).await;
        }
    }
}

/// Deletes a consumer when it is dropped.
struct Lease {
    stream: Stream,
    name: String,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (stream, name) = (self.stream.clone(), std::mem::take(&mut self.name));
        tidy_up(async move { drop(stream.delete_consumer(name).await) });
    }
}

enum State {
    Reading(Box<Reader>),
    Reopening(BoxFuture<'static, Result<Box<Reader>, Error>>),
    Ended,
}

/// A stream's messages in order, as an endless [`Stream`](futures_util::Stream).
///
/// After a gap, a missed heartbeat or the loss of its consumer, it goes on with a new consumer from
/// where it was. Any error is its last item: the server has stopped, say, or the stream has been
/// deleted, even if another has taken its name.
/// Dropping it deletes its consumer.
#[must_use = "dropping this deletes its consumer"]
pub struct OrderedMessages {
    stream: Stream,
    ordered: Ordered,
    /// When the stream was made, and its last sequence when this was opened.
    created: Timestamp,
    horizon: u64,
    /// Where to go on, if not where the first consumer was asked to start.
    resume_at: Option<u64>,
    /// Whether the consumer goes through the last of each subject anew. Only what it has from
    /// `resume_at` to `horizon` is wanted.
    is_repeating: bool,
    pending_at_start: u64,
    state: State,
}

impl OrderedMessages {
    /// The next message, or `None` at the end. It is the same as `StreamExt::next`, and cancel safe.
    pub async fn next(&mut self) -> Option<Result<Message, Error>> {
        poll_fn(|cx| futures_util::Stream::poll_next(Pin::new(&mut *self), cx)).await
    }

    /// How many messages matched when it was opened. Some may be removed before they are read.
    pub fn pending_at_start(&self) -> u64 {
        self.pending_at_start
    }

    /// The stream's last sequence just before it was opened.
    pub(super) fn horizon(&self) -> u64 {
        self.horizon
    }

    fn reopen(&mut self) {
        let mut ordered = self.ordered.clone();
        if ordered.config.deliver_policy == DeliverPolicy::LastPerSubject {
            self.is_repeating = *self.resume_at.get_or_insert(1) <= self.horizon;
        }
        if let Some(sequence) = self.resume_at.filter(|_| !self.is_repeating) {
            ordered = ordered.start_sequence(sequence);
        }
        let opening = Reader::reopen(self.stream.clone(), self.created, ordered);
        self.state = State::Reopening(opening.boxed());
    }
}

impl futures_util::Stream for OrderedMessages {
    type Item = Result<Message, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let last = loop {
            match &mut self.state {
                State::Reading(reader) => match ready!(reader.puller.poll_next(cx)) {
                    Some(Ok(message)) => {
                        let sequence = message.info().stream_sequence;
                        if self.is_repeating && sequence > self.horizon {
                            // Every message since the opening is due, and this consumer skips some.
                            self.resume_at = Some(self.horizon + 1);
                            self.reopen();
                        } else if !self.is_repeating || Some(sequence) >= self.resume_at {
                            self.resume_at = Some(sequence.saturating_add(1));
                            return Poll::Ready(Some(Ok(message)));
                        }
                    }
                    Some(Err(Error::TimedOut | Error::ConsumerDeleted)) => self.reopen(),
                    last => break last,
                },
                State::Reopening(opening) => match ready!(opening.poll_unpin(cx)) {
                    Ok(reader) => self.state = State::Reading(reader),
                    Err(error) => break Some(Err(error)),
                },
                State::Ended => break None,
            }
        };
        self.state = State::Ended;
        Poll::Ready(last)
    }
}

impl fmt::Debug for OrderedMessages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OrderedMessages")
            .field("stream", &self.stream.name())
            .finish_non_exhaustive()
    }
}
