use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use gnatwire_proto::{Token, TokenBuf};
use gnatwire_subject::Filter;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::mailbox::Mailbox;
use super::{Client, SubscriptionError};
use crate::Message;
use crate::routing::{Attachment, Receiver};

/// A mailbox, and its one subscription in the index.
pub(super) struct Tap {
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) attachment: Attachment,
}

/// An in-process receiver has one subscription, so any id will do.
pub(super) fn with_sid<T>(use_it: impl FnOnce(Token<'_>) -> T) -> T {
    use_it(TokenBuf::from(1).as_token())
}

impl Tap {
    /// Leaves the index first, so that every message routed here is in the mailbox when it ends.
    pub(super) fn drain(&self) {
        self.attachment.clear();
        self.mailbox.close();
    }
}

/// Messages for one filter, as a [`Stream`]. Dropping it unsubscribes.
///
/// Messages wait in a queue of `max_pending` bytes. When that is nearly full, publishers are slowed
/// for up to `max_stall`. When it overflows, the stream yields what it holds, then
/// [`SubscriptionError::SlowConsumer`], and ends; the client's other subscriptions go on. It also
/// ends, after what it holds, when it is drained or the server shuts down.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = gnatwire_core::Broker::new(Default::default())?.client();
/// let mut orders = client.subscribe("orders.*").await?;
/// client.publish("orders.new", "1 teapot").await?;
/// orders.drain().await;
/// while let Some(order) = orders.next().await {
///     assert_eq!(order?.payload, "1 teapot");
/// }
/// # Ok(()) }
/// ```
#[must_use = "dropping a subscription unsubscribes"]
pub struct Subscription {
    pub(super) client: Client,
    pub(super) filter: Filter,
    pub(super) tap: Arc<Tap>,
    /// Its key among the client's subscriptions.
    pub(super) key: usize,
    /// Held until the stream has ended, for [`Client::drained`].
    pub(super) unread: Option<TaskTrackerToken>,
    pub(super) yielded: u64,
    pub(super) limit: u64,
}

impl Subscription {
    /// The next message, or `None` at the end. It is the same as `StreamExt::next`, and cancel safe.
    pub async fn next(&mut self) -> Option<Result<Message, SubscriptionError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The subjects that it receives.
    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// How many messages wait to be read.
    pub fn pending(&self) -> usize {
        self.tap.mailbox.len()
    }

    /// Limits how many messages may wait. Without this, only their bytes are limited. Either
    /// limit can be passed by what one read from a publisher's socket brings.
    pub fn set_max_pending_messages(&mut self, messages: usize) {
        self.tap.mailbox.set_limits(Some(messages), None);
    }

    /// Limits the memory that waiting messages may take, in place of the server's `max_pending`.
    /// Each counts its subjects, headers and payload, and about 100 bytes more.
    pub fn set_max_pending_bytes(&mut self, bytes: usize) {
        self.tap.mailbox.set_limits(None, Some(bytes));
    }

    /// Ends the stream once it has yielded `count` messages in all.
    pub async fn unsubscribe_after(&mut self, count: u64) {
        self.limit = self.limit.min(count);
        if self.yielded >= self.limit {
            self.unread = None;
        }
        with_sid(|sid| self.tap.attachment.edit().unsubscribe(sid, self.limit));
    }

    /// Stops new messages. The stream ends after those that already wait, so a member of a queue
    /// group can leave without losing one.
    pub async fn drain(&mut self) {
        self.tap.drain();
    }
}

impl Stream for Subscription {
    type Item = Result<Message, SubscriptionError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = match self.yielded < self.limit {
            true => ready!(self.tap.mailbox.poll_next(cx)),
            false => None,
        };
        self.yielded += u64::from(next.is_some());
        if !matches!(next, Some(Ok(_))) || self.yielded >= self.limit {
            self.unread = None;
        }
        Poll::Ready(next)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.tap.drain();
        self.client.forget(self.key);
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("filter", &self.filter).finish_non_exhaustive()
    }
}
