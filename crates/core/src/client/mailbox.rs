//! The bounded queue between publishers and one in-process reader.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::Mutex;

use super::SubscriptionError;
use crate::access::Permits;
use crate::routing::{Delivery, Fill, Handover, Pressure, Receiver, Stage};
use crate::stats::Counters;
use crate::{Message, Options};

/// A queue that has emptied keeps room for this many messages, and gives back the rest.
const KEPT_CAPACITY: usize = 4096;

pub(super) struct Mailbox {
    state: Mutex<State>,
    counters: Arc<Counters>,
    /// Where the requests that it is given are noted, if its client may answer only those.
    permits: Option<Arc<Permits>>,
}

struct State {
    queue: VecDeque<Message>,
    bytes: usize,
    max_messages: usize,
    max_bytes: usize,
    max_stall: Duration,
    pressure: Pressure,
    reader: Option<Waker>,
    /// No more messages are taken.
    ended: bool,
    /// It ended by reaching a limit, and its reader has yet to learn that.
    overflowed: bool,
}

impl State {
    fn fill(&self) -> Fill {
        Fill::of(self.bytes, self.max_bytes).max(Fill::of(self.queue.len(), self.max_messages))
    }

    fn end(&mut self) {
        self.ended = true;
        self.pressure.shrank(Fill::Low);
    }
}

impl Mailbox {
    pub(super) fn new(
        options: &Options,
        counters: Arc<Counters>,
        permits: Option<Arc<Permits>>,
    ) -> Arc<Self> {
        let state = State {
            queue: VecDeque::new(),
            bytes: 0,
            max_messages: usize::MAX,
            max_bytes: options.max_pending,
            max_stall: options.max_stall,
            pressure: Pressure::default(),
            reader: None,
            ended: false,
            overflowed: false,
        };
        Arc::new(Self { state: Mutex::new(state), counters, permits })
    }

    pub(super) fn set_limits(&self, messages: Option<usize>, bytes: Option<usize>) {
        let mut state = self.state.lock();
        state.max_messages = messages.unwrap_or(state.max_messages);
        state.max_bytes = bytes.unwrap_or(state.max_bytes);
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().queue.len()
    }

    pub(super) fn put(&self, messages: impl Iterator<Item = Message>) -> Handover {
        let mut state = self.state.lock();
        // A batch is taken whole or not at all. Its reader has had no chance at any of it, and its
        // publisher has yet to be asked to pause, so cutting it short would punish a prompt reader.
        let is_full = state.bytes >= state.max_bytes || state.queue.len() >= state.max_messages;
        if is_full && !state.queue.is_empty() && !state.ended {
            state.overflowed = true;
            self.counters.overflowed();
            state.end();
        }
        let (mut count, mut size) = (0, 0);
        for message in messages.take(if state.ended { 0 } else { usize::MAX }) {
            (count, size) = (count + 1, size + message.size() as u64);
            state.bytes += message.footprint();
            if let (Some(permits), Some(reply)) = (&self.permits, &message.reply) {
                permits.grant(reply.as_bytes());
            }
            state.queue.push_back(message);
        }
        self.counters.delivered(count, size);

        let (fill, max_stall) = (state.fill(), state.max_stall);
        let handover = match state.ended {
            true => Handover::Closed,
            false => state.pressure.grew(fill, max_stall).map_or(Handover::Done, Handover::Behind),
        };
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
        handover
    }

    /// The next message; then, if it overflowed, the error; then `None`.
    pub(super) fn poll_next(
        &self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Message, SubscriptionError>>> {
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        let mut state = self.state.lock();
        if let Some(message) = state.queue.pop_front() {
            state.bytes -= message.footprint();
            let fill = state.fill();
            state.pressure.shrank(fill);
            budget.made_progress();
            return Poll::Ready(Some(Ok(message)));
        }
        state.queue.shrink_to(KEPT_CAPACITY);
        if !state.ended {
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let overflowed = std::mem::take(&mut state.overflowed);
        Poll::Ready(overflowed.then_some(Err(SubscriptionError::SlowConsumer)))
    }
}

impl Receiver for Mailbox {
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        stage.messages().push(delivery.envelope.message().clone());
    }

    fn accept(&self, stage: &mut Stage, _may_write: bool) -> Handover {
        self.put(stage.messages().drain(..))
    }

    fn is_behind(&self) -> bool {
        self.state.lock().fill() > Fill::Low
    }

    fn close(&self) {
        let mut state = self.state.lock();
        state.end();
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
    }
}
