//! The way out to one connection.
//!
//! At most one thread at a time has the right to write. A publisher that finds the queue empty takes
//! that right and writes its stage straight to the socket, so the connection's own task is woken only
//! for what did not fit. Everyone else appends to the queue, and so never waits for a system call.

use std::fmt;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::io::AsyncWrite;
use tokio::time::Instant;

use super::send_queue::{self, SendQueue};
use crate::options::LONGEST_TIME;
use crate::routing::{FULL_WEIGHT, Fill, Handover, Pressure, Stage};
use crate::stats::{Counters, Traffic};
use crate::{CloseReason, Options};

/// The most buffers in one vectored write.
const MOST_SLICES: usize = 64;

type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// How far a peer may fall behind. The fields are as in [`Options`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct OutletLimits {
    /// The most bytes that wait for it.
    pub max_pending: usize,
    /// How long it may slow its publishers.
    pub max_stall: Duration,
    /// How long it may take no bytes.
    pub write_deadline: Duration,
}

impl From<&Options> for OutletLimits {
    fn from(&Options { max_pending, max_stall, write_deadline, .. }: &Options) -> Self {
        Self { max_pending, max_stall, write_deadline }
    }
}

/// The way out to one peer. Any thread may write to it, and none waits for the peer. A
/// [`Receiver`](crate::routing::Receiver) passes its methods of the same names on to it.
pub struct Outlet {
    label: Box<str>,
    pub(crate) counters: Counters,
    /// A stage beyond this cannot fit the queue, so it stops growing. Without that, one message for
    /// a million subscriptions would be copied a million times before the limit was looked at.
    largest_stage: AtomicUsize,
    state: Mutex<State>,
    /// Locked only by whoever has the right to write, and to be taken away at the end.
    writer: Mutex<Option<Writer>>,
    /// The connection's task. Every write is polled in its name, so it is the one to be woken when
    /// the socket has room again.
    task: OnceLock<Waker>,
}

#[derive(Default)]
struct State {
    queue: SendQueue,
    /// Somebody has the right to write.
    writing: bool,
    /// The writer holds bytes of its own, as TLS does.
    unflushed: bool,
    closing: Option<CloseReason>,
    pressure: Pressure,
    last_delivery: Option<Instant>,
    limits: OutletLimits,
}

/// What came of the connection's own try at writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flush {
    /// Nothing waits.
    Idle,
    /// Some bytes went, and more wait.
    Progress,
    /// None could go. The task is woken when that changes.
    Blocked,
    /// A publisher is writing, and wakes the task if it leaves anything.
    Busy,
    Failed,
}

/// What came of one write.
struct Written {
    len: usize,
    flushed: bool,
}

impl Outlet {
    /// Wraps a stream's writing half. `label` starts the log lines about it.
    pub fn new(
        writer: impl AsyncWrite + Send + Unpin + 'static,
        label: String,
        limits: OutletLimits,
    ) -> Arc<Self> {
        let outlet = Self {
            label: label.into(),
            counters: Counters::default(),
            largest_stage: AtomicUsize::new(0),
            state: Mutex::default(),
            writer: Mutex::new(Some(Box::new(writer))),
            task: OnceLock::new(),
        };
        outlet.configure(limits);
        Arc::new(outlet)
    }

    /// What starts the log lines about it.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Changes its limits.
    pub fn configure(&self, limits: OutletLimits) {
        self.largest_stage.store(limits.max_pending.saturating_add(2 * FULL_WEIGHT), Relaxed);
        self.state.lock().limits = limits;
    }

    pub(super) fn set_task(&self, waker: &Waker) {
        self.task.get_or_init(|| waker.clone());
    }

    /// Gives the [protocol](super::Protocol) a turn.
    pub fn wake(&self) {
        if let Some(task) = self.task.get() {
            task.wake_by_ref();
        }
    }

    /// The bytes that wait, and when a message was last accepted.
    pub(crate) fn backlog(&self) -> (usize, Option<Instant>) {
        let state = self.state.lock();
        (state.queue.len(), state.last_delivery)
    }

    /// The bytes that wait.
    pub fn pending(&self) -> usize {
        self.backlog().0
    }

    /// What the peer has sent and been sent.
    pub fn traffic(&self) -> Traffic {
        self.counters.read()
    }

    /// Counts messages that the peer has sent.
    pub fn published(&self, messages: u64, bytes: u64) {
        self.counters.published(messages, bytes);
    }

    /// Whether it takes no more deliveries.
    pub fn is_closing(&self) -> bool {
        self.closing().is_some()
    }

    pub(super) fn write_deadline(&self) -> Duration {
        self.state.lock().limits.write_deadline.min(LONGEST_TIME)
    }

    pub(super) fn closing(&self) -> Option<CloseReason> {
        self.state.lock().closing
    }

    /// Takes no more deliveries, and has the task close the connection. The first reason stands.
    pub fn request_close(&self, reason: CloseReason) {
        self.state.lock().close(reason);
        self.wake();
    }

    /// Queues whole frames, and has the task write them.
    pub fn send(&self, frames: &[u8]) {
        self.queue(frames);
        self.wake();
    }

    /// The same from the protocol's own turn, after which the task writes anyway.
    pub fn queue(&self, frames: &[u8]) {
        let mut state = self.state.lock();
        if state.closing.is_some_and(CloseReason::abandons_output) {
            return;
        }
        state.queue.push(frames);
        if state.fill() == Fill::Over {
            state.close(CloseReason::SlowConsumerPending);
        }
    }

    /// Makes one try at writing the queue. Only the connection's own task calls this.
    pub(super) fn flush(&self) -> Flush {
        let mut chunks = {
            let mut state = self.state.lock();
            if state.writing {
                return Flush::Busy;
            } else if !state.has_work() {
                return Flush::Idle;
            }
            state.writing = true;
            state.queue.lend()
        };
        let only_flushing = chunks.is_empty();
        let written = self.write(chunks.iter().map(|chunk| &chunk[..]));
        let len = written.as_ref().map_or(0, |written| written.len);
        send_queue::advance(&mut chunks, len);

        let mut state = self.state.lock();
        state.queue.take_back(chunks, len);
        let fill = state.fill();
        state.pressure.shrank(fill);
        match state.end_write(written) {
            Err(()) => Flush::Failed,
            Ok(()) if !state.has_work() => Flush::Idle,
            Ok(()) if len > 0 || (only_flushing && !state.unflushed) => Flush::Progress,
            Ok(()) => Flush::Blocked,
        }
    }

    /// Takes the writer away, so that the stream closes however long this outlet lives on.
    pub(super) fn take_writer(&self) -> Option<Writer> {
        self.writer.lock().take()
    }

    /// One write, and a flush. The caller has the right to write.
    fn write<'a>(&self, pieces: impl Iterator<Item = &'a [u8]>) -> io::Result<Written> {
        let slices: SmallVec<[IoSlice<'_>; MOST_SLICES]> =
            pieces.filter(|piece| !piece.is_empty()).take(MOST_SLICES).map(IoSlice::new).collect();
        let cx = &mut Context::from_waker(self.task.get().unwrap_or(Waker::noop()));
        let mut writer = self.writer.lock();
        let mut writer = Pin::new(writer.as_mut().ok_or(io::ErrorKind::NotConnected)?);
        let len = match &slices[..] {
            [] => Poll::Pending,
            [only] => writer.as_mut().poll_write(cx, only)?,
            many => writer.as_mut().poll_write_vectored(cx, many)?,
        };
        let len = match len {
            Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
            Poll::Ready(len) => len,
            Poll::Pending => 0,
        };
        Ok(Written { len, flushed: writer.poll_flush(cx)?.is_ready() })
    }
}

impl State {
    fn fill(&self) -> Fill {
        Fill::of(self.queue.len(), self.limits.max_pending)
    }

    fn has_work(&self) -> bool {
        !self.queue.is_empty() || self.unflushed
    }

    fn close(&mut self, reason: CloseReason) {
        self.closing.get_or_insert(reason);
        self.pressure.shrank(Fill::Low);
    }

    /// Gives up the right to write.
    fn end_write(&mut self, written: io::Result<Written>) -> Result<(), ()> {
        self.writing = false;
        let written = written.map_err(|_| self.close(CloseReason::WriteError))?;
        self.unflushed = !written.flushed;
        Ok(())
    }

    /// What to tell the publisher whose stage has just been queued.
    fn judge(&mut self) -> Handover {
        let fill = self.fill();
        if fill == Fill::Over {
            self.close(CloseReason::SlowConsumerPending);
        }
        if self.closing.is_some() {
            return Handover::Done;
        }
        self.pressure.grew(fill, self.limits.max_stall).map_or(Handover::Done, Handover::Behind)
    }
}

impl Outlet {
    /// Whether `stage` is worth adding to. One that is not closes the outlet when it is accepted.
    #[inline]
    pub fn has_room(&self, stage: &Stage) -> bool {
        stage.encoded_len() <= self.largest_stage.load(Relaxed)
    }

    /// Takes a stage of encoded bytes.
    pub fn accept(&self, stage: &mut Stage, may_write: bool) -> Handover {
        if !self.has_room(stage) {
            self.request_close(CloseReason::SlowConsumerPending);
        }
        let now = (stage.deliveries > 0).then(Instant::now);
        let mut state = self.state.lock();
        // The task of a closing connection ends its subscriptions itself.
        if state.closing.is_some() || stage.encoded_len() == 0 {
            return Handover::Done;
        }
        self.counters.delivered(stage.deliveries, stage.delivered_bytes);
        state.last_delivery = now.or(state.last_delivery);
        let was_idle = !state.writing && !state.has_work();
        if was_idle && may_write {
            state.writing = true;
            return Handover::Reserved;
        }
        state.queue.push_stage(stage, 0);
        let handover = state.judge();
        let wake = was_idle || state.closing.is_some();
        drop(state);
        if wake {
            self.wake();
        }
        handover
    }

    /// Writes a stage for which [`accept`](Self::accept) has reserved the right.
    pub fn complete(&self, stage: &mut Stage) -> Handover {
        let written = self.write(stage.pieces().map(|piece| piece.as_slice()));
        let len = written.as_ref().map_or(0, |written| written.len);
        let mut unsent = SendQueue::default();
        if len < stage.encoded_len() {
            unsent.push_stage(stage, len);
        }

        let mut state = self.state.lock();
        state.queue.prepend(unsent);
        // A failure closes the outlet, which the task is woken for.
        let _ = state.end_write(written);
        let handover = state.judge();
        let wake = state.has_work() || state.closing.is_some();
        drop(state);
        if wake {
            self.wake();
        }
        handover
    }

    /// Whether over half of its queue is in use.
    pub fn is_behind(&self) -> bool {
        self.state.lock().fill() > Fill::Low
    }
}

impl fmt::Debug for Outlet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outlet").field(&self.label).finish()
    }
}
