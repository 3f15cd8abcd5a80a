//! A consumer's messages as a stream, and how many to ask for.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::puller::Puller;
use super::{Error, Message};

/// How far a stream of messages reads ahead. The consumer's own limits on a pull also apply.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Prefetch {
    pub(super) messages: usize,
    pub(super) bytes: usize,
    pub(super) expires: Duration,
    pub(super) heartbeat: Duration,
}

impl Default for Prefetch {
    fn default() -> Self {
        let (expires, heartbeat) = (Duration::from_secs(30), Duration::from_secs(5));
        Self { messages: 200, bytes: 8 << 20, expires, heartbeat }
    }
}

impl Prefetch {
    /// 200 messages and 8 MiB, in pulls that last 30 seconds and have a heartbeat every 5.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most messages that are buffered or asked for.
    pub fn max_messages(self, messages: usize) -> Self {
        Self { messages, ..self }
    }

    /// The most bytes that are buffered or asked for. A larger message is taken by itself.
    pub fn max_bytes(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    /// How long each pull lasts before it is renewed.
    pub fn expires(self, expires: Duration) -> Self {
        Self { expires, ..self }
    }

    /// How often an idle consumer shows that it is alive: twice in each pull at least. After two
    /// missed heartbeats the pull counts as lost.
    pub fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { heartbeat, ..self }
    }

    pub(super) fn checked(self) -> Result<Self, Error> {
        check_amounts(self.messages, self.bytes)?;
        match self.expires.min(self.heartbeat) < Duration::from_millis(10) {
            true => Err(Error::InvalidRequest("expires and heartbeat must be at least 10 ms")),
            false => Ok(self),
        }
    }
}

/// What [`Consumer::fetch`](super::Consumer::fetch) asks for.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Fetch {
    pub(super) messages: usize,
    pub(super) bytes: usize,
    pub(super) expires: Option<Duration>,
}

impl Fetch {
    /// Up to `max_messages` of those that are ready now, and up to 32 MiB.
    pub fn new(max_messages: usize) -> Self {
        Self { messages: max_messages, bytes: 32 << 20, expires: None }
    }

    /// The most bytes. It is an error if the first message alone has more.
    pub fn max_bytes(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    /// Waits up to this long for the batch to fill.
    pub fn expires(self, expires: Duration) -> Self {
        Self { expires: Some(expires).filter(|wait| !wait.is_zero()), ..self }
    }

    pub(super) fn checked(self) -> Result<Self, Error> {
        check_amounts(self.messages, self.bytes).map(|()| self)
    }
}

fn check_amounts(messages: usize, bytes: usize) -> Result<(), Error> {
    match messages.min(bytes) {
        0 => Err(Error::InvalidRequest("max_messages and max_bytes must be at least 1")),
        _ => Ok(()),
    }
}

/// A consumer's messages, as a [`Stream`](futures_util::Stream).
///
/// That of [`fetch`](super::Consumer::fetch) ends with its batch. That of
/// [`messages`](super::Consumer::messages) asks for more whenever its buffer is half empty, and
/// rides out lost pulls and a busy server. If the server keeps failing, it yields the error now and
/// then, and goes on trying.
///
/// Either ends, after what it holds, with [`Error::ConsumerDeleted`] or [`Error::Closed`], or
/// without an error when its client is drained. Dropping it withdraws its pull, and naks the
/// messages that it holds, so that another worker gets them at once.
#[must_use = "dropping this withdraws its pull"]
pub struct Messages(pub(super) Puller);

impl Messages {
    /// The next message, or `None` at the end. It is the same as `StreamExt::next`, and cancel safe.
    pub async fn next(&mut self) -> Option<Result<Message, Error>> {
        poll_fn(|cx| self.0.poll_next(cx)).await
    }
}

impl futures_util::Stream for Messages {
    type Item = Result<Message, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next(cx)
    }
}

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages").field("consumer", &self.0.name()).finish_non_exhaustive()
    }
}
