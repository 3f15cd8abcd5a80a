//! Keeps a buffer of deliveries filled, from inside its reader's polls.
//!
//! Deliveries do not say which pull they answer, so one pull is out at a time, and the count of
//! what it may still bring is exact. What has arrived is moved to the buffer at once, which shows
//! that the pull has ended while there is still work in hand. The next goes out when the buffer is
//! half empty.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use gnatwire_core::{Headers, Subject, Subscription};
use tokio::time::{Sleep, sleep};

use super::context::json;
use super::message::ack_subject;
use super::{Consumer, Error, Fetch, Message, Prefetch, tidy_up};
use crate::{AckPolicy, ConsumerInfo, ErrorCode, PriorityPolicy, PullRequest, Status, header};

/// A pull to a consumer that has gone gets no answer. So after each pull, the first silence of this
/// length is followed by a look at the consumer.
const FIRST_SILENCE: Duration = Duration::from_millis(250);
/// A failure that may pass is reported when it has come this often in a row.
pub(super) const PATIENCE: u32 = 8;
/// What the inbox holds beyond the bytes asked for: statuses, and one message of any size.
const INBOX_SLACK: usize = 64 << 20;
/// More than a message weighs in the inbox beyond what a pull counts.
const MESSAGE_OVERHEAD: usize = 256;

/// The pause after `failures` in a row: from 25 ms, doubling to 1.6 s.
pub(super) fn backoff(failures: u32) -> Duration {
    match failures {
        0 => Duration::ZERO,
        _ => Duration::from_millis(25 << (failures - 1).min(6)),
    }
}

#[derive(Clone, Copy)]
pub(super) enum Plan {
    Once(Fetch),
    Endless(Prefetch),
    /// As `Endless`, but it ends with [`Error::TimedOut`] where a delivery may have been lost.
    Gapless(Prefetch),
}

/// The pull that is out.
struct Pull {
    /// What it may still bring.
    messages: usize,
    bytes: usize,
    served: bool,
    /// The longest that a live pull says nothing.
    max_silence: Duration,
    /// Whether the consumer has been seen to exist since it was sent.
    confirmed: bool,
}

/// The outcome of the one thing that is awaited beside the inbox.
enum Done {
    Sent(Result<(), Error>),
    Looked(Result<Box<ConsumerInfo>, Error>),
    InboxEnded { server_closed: bool },
}

pub(super) struct Puller {
    consumer: Consumer,
    plan: Plan,
    reply: Subject,
    /// Given up at the end, which withdraws the pull.
    inbox: Option<Subscription>,
    buffer: VecDeque<gnatwire_core::Message>,
    buffered_bytes: usize,
    pull: Option<Pull>,
    errand: Option<BoxFuture<'static, Done>>,
    silence: Pin<Box<Sleep>>,
    /// Something has happened since `silence` was set.
    stirred: bool,
    /// The next message did not fit into a pull.
    oversized: bool,
    /// The consumer sequence of the last delivery.
    delivered: u64,
    failures: u32,
    /// Yielded after the buffer.
    error: Option<Error>,
}

impl Puller {
    /// Subscribes, and sends the first pull.
    pub(super) async fn start(consumer: Consumer, plan: Plan) -> Result<Self, Error> {
        if consumer.cached_info().config.is_push() {
            return Err(Error::InvalidRequest("a push consumer cannot be pulled from"));
        }
        let (Plan::Once(Fetch { messages, bytes, .. })
        | Plan::Endless(Prefetch { messages, bytes, .. })
        | Plan::Gapless(Prefetch { messages, bytes, .. })) = plan;
        let reply = consumer.context.client().new_inbox();
        let mut inbox = consumer.context.client().subscribe(&reply).await?;
        // Twice what is asked for, so that the inbox never slows the stream that fills it.
        let asked = messages.saturating_mul(MESSAGE_OVERHEAD).saturating_add(bytes);
        inbox.set_max_pending_bytes(asked.min(usize::MAX / 16) * 2 + INBOX_SLACK);
        let mut puller = Self {
            consumer,
            plan,
            reply,
            inbox: Some(inbox),
            buffer: VecDeque::new(),
            buffered_bytes: 0,
            pull: None,
            errand: None,
            silence: Box::pin(sleep(FIRST_SILENCE)),
            stirred: true,
            oversized: false,
            delivered: 0,
            failures: 0,
            error: None,
        };
        puller.send_pull().await?;
        Ok(puller)
    }

    pub(super) fn name(&self) -> &str {
        self.consumer.name()
    }

    pub(super) fn poll_next(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Message, Error>>> {
        ready!(tokio::task::coop::poll_proceed(cx)).made_progress();
        loop {
            self.take_in(cx);
            if let Some(errand) = &mut self.errand {
                if let Poll::Ready(done) = errand.poll_unpin(cx) {
                    self.errand = None;
                    // What the server sent before its answer comes first.
                    self.take_in(cx);
                    self.finish(done);
                    continue;
                }
            } else if self.inbox.is_some() && self.pull.is_none() && self.wants_more() {
                self.errand = Some(self.send_pull().map(Done::Sent).boxed());
                continue;
            }
            if let Some(message) = self.buffer.pop_front() {
                self.buffered_bytes -= weight(&message);
                let context = &self.consumer.context;
                let message = Message::new(message, context.client().clone(), context.timeout());
                return Poll::Ready(Some(Ok(message)));
            } else if let Some(error) = self.error.take() {
                return Poll::Ready(Some(Err(error)));
            } else if self.errand.is_some() {
                return Poll::Pending;
            } else if self.inbox.is_none() {
                return Poll::Ready(None);
            }
            ready!(self.poll_silence(cx));
        }
    }

    /// Moves what has arrived into the buffer.
    fn take_in(&mut self, cx: &mut Context<'_>) {
        // Without a pull nothing is due, and the buffer cannot be made to grow.
        while (self.pull.is_some() || self.buffer.is_empty())
            && let Some(inbox) = &mut self.inbox
            && let Poll::Ready(next) = inbox.poll_next_unpin(cx)
        {
            self.stirred = true;
            match next {
                Some(Ok(message)) => match ack_subject(&message).map(|ack| ack.consumer_seq) {
                    Some(sequence) => self.on_delivery(message, sequence),
                    None => self.on_status(&message.headers),
                },
                Some(Err(_)) => self.end(Some(Error::BadAnswer("more than a pull asked for"))),
                None => {
                    self.end(None);
                    let client = self.consumer.context.client().clone();
                    let ask = async move { client.flush().await.is_err() };
                    self.errand =
                        Some(ask.map(|server_closed| Done::InboxEnded { server_closed }).boxed());
                }
            }
        }
    }

    fn on_delivery(&mut self, message: gnatwire_core::Message, sequence: u64) {
        if matches!(self.plan, Plan::Gapless(_)) && sequence.checked_sub(1) != Some(self.delivered)
        {
            return self.end(Some(Error::TimedOut));
        }
        if self.consumer.info.config.priority_policy == PriorityPolicy::PinnedClient {
            // The server's comes after any that the message had.
            let pin = message.headers.get_all(header::PIN_ID).last().map(str::to_owned);
            *self.consumer.standing.pin.lock() = pin;
        }
        let size = weight(&message);
        (self.delivered, self.failures) = (sequence, 0);
        self.buffered_bytes += size;
        self.buffer.push_back(message);
        if let Some(pull) = &mut self.pull {
            pull.messages -= 1;
            (pull.bytes, pull.served) = (pull.bytes.saturating_sub(size), true);
            if pull.messages == 0 || pull.bytes == 0 {
                self.pull_ended();
            }
        }
    }

    fn on_status(&mut self, headers: &Headers) {
        let Some(code) = headers.status() else { return };
        let is = |status: Status| {
            code == status.code && headers.description() == Some(status.description)
        };
        let is_once = matches!(self.plan, Plan::Once(_));
        match code {
            100 => {
                self.failures = 0;
                let last = headers.get(header::LAST_CONSUMER).and_then(|text| text.parse().ok());
                if matches!(self.plan, Plan::Gapless(_)) && last > Some(self.delivered) {
                    self.end(Some(Error::TimedOut));
                }
            }
            // Counting has shown that already, and another pull may be out by now.
            _ if is(Status::BATCH_COMPLETED) => {}
            404 | 408 => self.pull_ended(),
            423 => {
                *self.consumer.standing.pin.lock() = None;
                self.pull_ended();
            }
            _ if is(Status::MESSAGE_EXCEEDS_MAX_BYTES) => {
                self.oversized = self.pull.as_ref().is_some_and(|pull| !pull.served);
                match is_once && self.oversized {
                    true => self.end(Some(Error::status(headers))),
                    false => self.pull_ended(),
                }
            }
            _ if is(Status::CONSUMER_DELETED) => self.end(Some(Error::ConsumerDeleted)),
            _ if is(Status::SERVER_SHUTDOWN) => self.end(Some(Error::Closed)),
            503 if is_once => self.end(Some(Error::ConsumerDeleted)),
            _ if is_once || code == Status::BAD_REQUEST.code || is(Status::PUSH_BASED) => {
                self.end(Some(Error::status(headers)));
            }
            // Overload, a new leader, or limits that have changed.
            _ => {
                self.pull = None;
                self.retry(Error::status(headers));
            }
        }
    }

    fn pull_ended(&mut self) {
        self.pull = None;
        if matches!(self.plan, Plan::Once(_)) {
            self.end(None);
        }
    }

    fn wants_more(&self) -> bool {
        let (Plan::Endless(limits) | Plan::Gapless(limits)) = self.plan else { return false };
        match self.oversized {
            true => self.buffer.is_empty(),
            false => {
                self.buffer.len() <= limits.messages / 2 && self.buffered_bytes <= limits.bytes / 2
            }
        }
    }

    /// Counts a pull as out, and returns the sending of it.
    fn send_pull(&mut self) -> impl Future<Output = Result<(), Error>> + use<> {
        let (request, max_silence) = self.next_request();
        let bytes = request.max_bytes.map_or(usize::MAX, to_usize);
        let messages = request.batch;
        self.pull = Some(Pull { messages, bytes, served: false, max_silence, confirmed: false });
        (self.stirred, self.oversized) = (true, false);
        let (consumer, reply) = (self.consumer.clone(), self.reply.clone());
        async move {
            let subject = consumer.context.subject(consumer.operation("MSG.NEXT"))?;
            Ok(consumer.context.client().publish_with_reply(subject, reply, json(&request)).await?)
        }
    }

    /// A pull that fills the buffer, within the consumer's limits, and how long it may be silent.
    fn next_request(&self) -> (PullRequest, Duration) {
        let config = &self.consumer.cached_info().config;
        let mut request = PullRequest::default();
        self.consumer.standing.apply(config, &mut request);
        let cap = |expires: Duration| expires.min(config.max_expires.unwrap_or(Duration::MAX));
        let (messages, bytes, max_silence) = match self.plan {
            Plan::Once(Fetch { messages, bytes, expires }) => {
                (request.expires, request.no_wait) = (expires.map(cap), expires.is_none());
                let wait = request.expires.unwrap_or_default();
                (messages, bytes, wait.saturating_add(self.consumer.context.timeout()))
            }
            Plan::Endless(limits) | Plan::Gapless(limits) => {
                // The wire holds no more than 292 years, and must fit two heartbeats into them.
                let expires = cap(limits.expires).min(Duration::from_secs(u32::MAX.into()));
                // Only a new pull keeps a pin.
                let expires = config.priority_timeout.map_or(expires, |it| expires.min(it / 2));
                let heartbeat = limits.heartbeat.min(expires / 2);
                (request.expires, request.idle_heartbeat) = (Some(expires), Some(heartbeat));
                let messages = limits.messages - self.buffer.len();
                (messages, limits.bytes - self.buffered_bytes, heartbeat * 2)
            }
        };
        let most = |limit: Option<u64>| to_usize(limit.unwrap_or(i64::MAX.unsigned_abs()));
        (request.batch, request.max_bytes) = match self.oversized {
            true => (1, None),
            false => (
                messages.min(most(config.max_batch)),
                Some(bytes.min(most(config.max_bytes)) as u64),
            ),
        };
        (request, max_silence)
    }

    /// Ready when the pull has been silent for too long, and that has been acted on.
    fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(pull) = &self.pull else { return Poll::Ready(()) };
        if std::mem::take(&mut self.stirred) {
            let limit = if pull.confirmed { pull.max_silence } else { FIRST_SILENCE };
            self.silence.set(sleep(limit));
        }
        ready!(self.silence.poll_unpin(cx));
        match (pull.confirmed, self.plan) {
            (false, _) => self.look(),
            (true, Plan::Once(_) | Plan::Gapless(_)) => self.end(Some(Error::TimedOut)),
            // It stays out until the server answers, so that a stalled server gathers no pulls.
            (true, Plan::Endless(_)) => self.look(),
        }
        Poll::Ready(())
    }

    /// Asks the server about the consumer.
    fn look(&mut self) {
        let (consumer, pause) = (self.consumer.clone(), backoff(self.failures));
        self.errand = Some(Box::pin(async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            Done::Looked(consumer.info().await.map(Box::new))
        }));
    }

    fn retry(&mut self, error: Error) {
        self.failures = self.failures.wrapping_add(1);
        if self.failures.is_multiple_of(PATIENCE) {
            self.error = Some(error);
        }
        self.look();
    }

    fn finish(&mut self, done: Done) {
        match done {
            Done::Sent(Ok(())) | Done::InboxEnded { server_closed: false } => {}
            Done::InboxEnded { server_closed: true } => self.error = Some(Error::Closed),
            _ if self.inbox.is_none() => {}
            Done::Looked(Ok(info)) => self.on_info(*info),
            Done::Looked(Err(error)) | Done::Sent(Err(error)) => match error.code() {
                Some(ErrorCode::ConsumerNotFound | ErrorCode::StreamNotFound) => {
                    self.end(Some(Error::ConsumerDeleted));
                }
                _ if error == Error::Unavailable => self.end(Some(Error::Closed)),
                _ if error.is_passing() && !matches!(self.plan, Plan::Once(_)) => self.retry(error),
                _ => self.end(Some(error)),
            },
        }
    }

    fn on_info(&mut self, info: ConsumerInfo) {
        let is_blocked =
            info.config.max_ack_pending.get().is_some_and(|max| info.num_ack_pending >= max);
        self.consumer.info = info.into();
        let is_silent = !std::mem::replace(&mut self.stirred, true);
        match (&mut self.pull, self.plan) {
            // The server holds even a pull that will not wait, until an ack makes room.
            (_, Plan::Once(Fetch { expires: None, .. })) if is_silent && is_blocked => {
                self.end(None);
            }
            (Some(pull), _) if !pull.confirmed => pull.confirmed = true,
            // The server is alive, and has lost the pull.
            (Some(_), _) if is_silent => self.pull = None,
            _ => {}
        }
    }

    /// Withdraws the pull. What is in the buffer is still yielded, and then `error`.
    fn end(&mut self, error: Option<Error>) {
        (self.pull, self.errand, self.error) = (None, None, error);
        self.give_back(VecDeque::new());
    }

    /// Unsubscribes, and naks `unread` and what is left in the inbox.
    fn give_back(&mut self, unread: VecDeque<gnatwire_core::Message>) {
        let mut inbox = self.inbox.take();
        inbox.as_mut().and_then(|inbox| inbox.drain().now_or_never());
        let inbox = inbox.filter(|inbox| inbox.pending() > 0);
        let needs_acks = self.consumer.cached_info().config.ack_policy != AckPolicy::None;
        if !needs_acks || (unread.is_empty() && inbox.is_none()) {
            return;
        }
        let client = self.consumer.context.client().clone();
        tidy_up(async move {
            let mut unread = unread;
            if let Some(mut inbox) = inbox {
                while let Some(Ok(message)) = inbox.next().await {
                    unread.push_back(message);
                }
            }
            for message in unread.iter().filter(|message| ack_subject(message).is_some()) {
                // If this fails, the ack wait brings the message back.
                let _ = client.respond(message, "-NAK").await;
            }
        });
    }
}

impl Drop for Puller {
    fn drop(&mut self) {
        let unread = std::mem::take(&mut self.buffer);
        self.give_back(unread);
    }
}

/// What a delivery counts against a pull's `max_bytes`.
fn weight(message: &gnatwire_core::Message) -> usize {
    message.subject.len() + message.reply.as_deref().map_or(0, str::len) + message.size()
}

fn to_usize(number: u64) -> usize {
    number.try_into().unwrap_or(usize::MAX)
}
