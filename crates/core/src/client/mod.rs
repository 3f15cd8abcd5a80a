//! The in-process client. It routes as a connection does, but passes `Bytes` and never encodes.

mod error;
mod inbox;
mod mailbox;
mod request;
mod subscription;

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use gnatwire_proto::{Headers, RequestInfo};
use gnatwire_subject::{Filter, Subject, ToFilter, ToSubject};
use parking_lot::Mutex;
use slab::Slab;
use tokio_util::task::TaskTracker;

pub use self::error::{ClosedError, PublishError, RequestError, SubscribeError, SubscriptionError};
use self::inbox::Inbox;
use self::mailbox::Mailbox;
pub use self::request::{Replies, Request};
pub use self::subscription::Subscription;
use self::subscription::{Tap, with_sid};
use crate::access::Guard;
use crate::accounts::Scratch;
use crate::routing::{Account, Attachment, Envelope, Kind, Membership, Origin, Receiver, Stall};
use crate::stats::Counters;
use crate::{Broker, Message, Violation, random};

/// A NATS client inside the server's process. It shares subjects with socket clients, needs no
/// port, and never copies a payload for another in-process client.
///
/// Clones are cheap and are the same client. A message has been routed when `publish` returns, so
/// each task's messages arrive in its order. Its methods need a tokio runtime with a timer.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = gnatwire_core::Broker::new(Default::default())?.client();
/// let mut greetings = client.subscribe("greet.*").await?;
/// client.publish("greet.joe", "hello").await?;
/// assert_eq!(greetings.next().await.unwrap()?.subject, "greet.joe");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    broker: Broker,
    account: Arc<Account>,
    guard: Guard,
    counters: Arc<Counters>,
    registry_key: usize,
    taps: Mutex<Slab<Arc<Tap>>>,
    /// Counts the subscriptions that have not been read to their end. Draining closes it.
    unread: TaskTracker,
    /// Opened by the first request.
    inbox: OnceLock<Result<Inbox, PublishError>>,
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.broker.shared().registry.retire_in_process(self.registry_key);
    }
}

impl Client {
    pub(crate) fn new(broker: Broker, account: Arc<Account>, guard: Guard) -> Self {
        let counters = Arc::new(Counters::default());
        let registry_key =
            broker.shared().registry.add_in_process(Arc::clone(&account), Arc::clone(&counters));
        let (taps, unread, inbox) = Default::default();
        Self(Arc::new(Inner {
            broker,
            account,
            guard,
            counters,
            registry_key,
            taps,
            unread,
            inbox,
        }))
    }

    /// The name of its account.
    pub fn account(&self) -> &str {
        self.0.account.name()
    }

    /// Sends a message to every subscriber of `subject`, and to one member of each queue group.
    ///
    /// It waits only while a receiver is falling behind, and by then the message has been routed.
    pub async fn publish(
        &self,
        subject: impl ToSubject,
        payload: impl Into<Bytes>,
    ) -> Result<(), PublishError> {
        self.publish_message(Message::new(subject.to_subject()?, payload)).await
    }

    /// As [`publish`](Self::publish), asking for answers on `reply`.
    pub async fn publish_with_reply(
        &self,
        subject: impl ToSubject,
        reply: impl ToSubject,
        payload: impl Into<Bytes>,
    ) -> Result<(), PublishError> {
        let message = Message::new(subject.to_subject()?, payload);
        self.publish_message(Message { reply: Some(reply.to_subject()?), ..message }).await
    }

    /// As [`publish`](Self::publish), with headers.
    pub async fn publish_with_headers(
        &self,
        subject: impl ToSubject,
        headers: Headers,
        payload: impl Into<Bytes>,
    ) -> Result<(), PublishError> {
        self.publish_message(Message { headers, ..Message::new(subject.to_subject()?, payload) })
            .await
    }

    /// As [`publish`](Self::publish), for a whole [`Message`].
    pub async fn publish_message(&self, message: Message) -> Result<(), PublishError> {
        self.send(message).await.map(|_| ())
    }

    /// Answers `request` on its reply subject.
    pub async fn respond(
        &self,
        request: &Message,
        payload: impl Into<Bytes>,
    ) -> Result<(), PublishError> {
        self.publish(request.reply.as_ref().ok_or(PublishError::NoReplySubject)?, payload).await
    }

    /// Receives every message that matches `filter` from now on.
    pub async fn subscribe(&self, filter: impl ToFilter) -> Result<Subscription, SubscribeError> {
        self.open_subscription(filter, None)
    }

    /// Joins a queue group: each message that matches `filter` goes to one of its members, at random.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = gnatwire_core::Broker::new(Default::default())?.client();
    /// let first = client.queue_subscribe("jobs", "workers").await?;
    /// let second = client.queue_subscribe("jobs", "workers").await?;
    /// client.publish("jobs", "resize").await?;
    /// assert_eq!(first.pending() + second.pending(), 1);
    /// # Ok(()) }
    /// ```
    pub async fn queue_subscribe(
        &self,
        filter: impl ToFilter,
        queue: impl AsRef<str>,
    ) -> Result<Subscription, SubscribeError> {
        let name = queue.as_ref();
        let queue =
            Membership::new(name).ok_or_else(|| SubscribeError::InvalidQueue(name.into()))?;
        self.open_subscription(filter, Some(queue))
    }

    /// A unique subject to receive replies on.
    pub fn new_inbox(&self) -> Subject {
        Subject::from_wire(format!("_INBOX.{}", random::name(22)).as_bytes())
    }

    /// Confirms that the server has acted on everything sent so far. In process that holds as soon
    /// as each call returns, so this only lets other tasks run, and reports a server that has gone.
    pub async fn flush(&self) -> Result<(), ClosedError> {
        tokio::task::yield_now().await;
        if self.0.account.is_closed() { Err(ClosedError) } else { Ok(()) }
    }

    /// [Drains](Subscription::drain) all the client's subscriptions, and refuses new ones. It can
    /// still publish, so that requests which have arrived can be answered.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = gnatwire_core::Broker::new(Default::default())?.client();
    /// let mut jobs = client.subscribe("jobs").await?;
    /// tokio::spawn(async move { while let Some(_job) = jobs.next().await {} });
    ///
    /// client.drain().await;
    /// client.drained().await; // The worker has had every job.
    /// # Ok(()) }
    /// ```
    pub async fn drain(&self) {
        let taps: Vec<_> = {
            let taps = self.0.taps.lock();
            self.0.unread.close();
            taps.iter().map(|(_, tap)| Arc::clone(tap)).collect()
        };
        taps.iter().for_each(|tap| tap.drain());
    }

    /// Waits until [`drain`](Self::drain) has been called, and each subscription has been read to
    /// its end or dropped.
    pub async fn drained(&self) {
        self.0.unread.wait().await;
    }

    /// Publishes, and says whether anybody was there.
    async fn send(&self, message: Message) -> Result<bool, PublishError> {
        tokio::task::coop::consume_budget().await;
        let (heard, stall) = self.route(&message)?;
        if let Some(stall) = stall {
            self.0.counters.stalled();
            Box::pin(stall.wait()).await;
        }
        Ok(heard)
    }

    fn route(&self, message: &Message) -> Result<(bool, Option<Stall>), PublishError> {
        let Inner { broker, account, guard, counters, .. } = &*self.0;
        let (options, mut envelope) = (broker.shared().options.load(), Envelope::owned(message));
        let max = account.limits().max_payload.unwrap_or(usize::MAX).min(options.max_payload);
        let size = message.size();
        if size > max {
            return Err(PublishError::TooLarge { size, max });
        }
        let len = message.subject.len() + message.reply.as_deref().map_or(0, str::len);
        if len > options.max_control_line {
            return Err(PublishError::SubjectTooLong { len, max: options.max_control_line });
        }

        let (mut batch, mut scratch) = (account.batch(Origin::new(Kind::Client)), None);
        if batch.is_closed() {
            return Err(PublishError::Closed);
        }
        let mut is_kept = true;
        if let Some(ingress) = batch.ingress() {
            match ingress.admit(message.borrowed(), scratch.insert(Scratch::default())) {
                Some(admitted) if admitted == message.borrowed() => {}
                Some(admitted) => envelope = Envelope::within(admitted, Some(&message.payload)),
                None => is_kept = false,
            }
        }
        guard.check_publish(message.subject.as_bytes(), envelope.shown())?;
        counters.published(1, size as u64);
        let heard = !is_kept || batch.publish(&envelope);
        let outcome = batch.finish_as(&|| {
            let mut info = RequestInfo::default();
            (info.server, info.kind) = (broker.name().to_owned(), "Client".to_owned());
            info
        });
        Ok((heard && outcome.unheard.is_empty(), outcome.stall))
    }

    fn open_subscription(
        &self,
        filter: impl ToFilter,
        queue: Option<Membership>,
    ) -> Result<Subscription, SubscribeError> {
        let filter = filter.to_filter()?;
        let mut taps = self.0.taps.lock();
        if self.0.account.is_closed() {
            return Err(SubscribeError::Closed);
        } else if self.0.unread.is_closed() {
            return Err(SubscribeError::Drained);
        }
        let mailbox = self.new_mailbox();
        let attachment = self.attach(Arc::clone(&mailbox) as _, filter.clone(), queue)?;
        let tap = Arc::new(Tap { mailbox, attachment });
        let (key, unread) = (taps.insert(Arc::clone(&tap)), Some(self.0.unread.token()));
        let client = self.clone();
        Ok(Subscription { client, filter, tap, key, unread, yielded: 0, limit: u64::MAX })
    }

    /// Subscribes `receiver` under the client's permissions.
    fn attach(
        &self,
        receiver: Arc<dyn Receiver>,
        filter: Filter,
        queue: Option<Membership>,
    ) -> Result<Attachment, Violation> {
        let Inner { broker, account, guard, .. } = &*self.0;
        guard.check_subscribe(&filter, queue.as_ref().map(Membership::name), &broker.options())?;
        let attachment = account.attach(receiver, Kind::Client);
        let mut edit = attachment.edit();
        edit.screen(guard.screen());
        with_sid(|sid| edit.subscribe(sid, filter, queue));
        drop(edit);
        Ok(attachment)
    }

    fn new_mailbox(&self) -> Arc<Mailbox> {
        let Inner { broker, counters, guard, .. } = &*self.0;
        Mailbox::new(&broker.shared().options.load(), Arc::clone(counters), guard.permits())
    }

    fn forget(&self, key: usize) {
        self.0.taps.lock().remove(key);
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("server", &self.0.broker.name()).finish_non_exhaustive()
    }
}
