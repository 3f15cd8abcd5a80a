//! The way out to one connection.
//!
//! At most one thread at a time has the right to write. A publisher that finds the queue empty takes
//! that right and writes its stage straight to the socket, so the connection's own task is woken only
//! for what did not fit. Everyone else appends to the queue, and so never waits for a system call.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use gnatwire_proto::{MessageRef, ServerFrame};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::io::AsyncWrite;
use tokio::time::Instant;

use super::CloseReason;
use super::peer::Label;
use super::send_queue::{self, SendQueue};
use super::trace::FirstLine;
use crate::Options;
use crate::routing::{Delivery, FULL_WEIGHT, Fill, Handover, Pressure, Receiver, Stage};
use crate::stats::Counters;

/// The most buffers in one vectored write.
const MOST_SLICES: usize = 64;

pub(super) type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub(crate) struct Outlet {
    pub(super) label: Label,
    pub(crate) counters: Counters,
    /// Whether the client understands headers.
    pub(super) headers: AtomicBool,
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
    max_pending: usize,
    max_stall: Duration,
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
    pub(super) fn new(label: Label, writer: Writer, options: &Options) -> Self {
        let outlet = Self {
            label,
            counters: Counters::default(),
            headers: AtomicBool::new(false),
            largest_stage: AtomicUsize::new(0),
            state: Mutex::default(),
            writer: Mutex::new(Some(writer)),
            task: OnceLock::new(),
        };
        outlet.configure(options);
        outlet
    }

    pub(super) fn configure(&self, options: &Options) {
        self.largest_stage.store(options.max_pending.saturating_add(2 * FULL_WEIGHT), Relaxed);
        let mut state = self.state.lock();
        (state.max_pending, state.max_stall) = (options.max_pending, options.max_stall);
    }

    pub(super) fn set_task(&self, waker: &Waker) {
        self.task.get_or_init(|| waker.clone());
    }

    pub(crate) fn wake(&self) {
        if let Some(task) = self.task.get() {
            task.wake_by_ref();
        }
    }

    /// The bytes that wait, and when a message was last accepted.
    pub(super) fn backlog(&self) -> (usize, Option<Instant>) {
        let state = self.state.lock();
        (state.queue.len(), state.last_delivery)
    }

    pub(super) fn closing(&self) -> Option<CloseReason> {
        self.state.lock().closing
    }

    /// Takes no more deliveries, and has the task close the connection. The first reason stands.
    pub(crate) fn request_close(&self, reason: CloseReason) {
        self.state.lock().close(reason);
        self.wake();
    }

    /// Queues a frame from the connection's own task, which flushes before it sleeps.
    pub(super) fn send(&self, frame: ServerFrame<'_>) {
        let mut bytes = Vec::new();
        self.encode(frame, &mut bytes);
        let mut state = self.state.lock();
        if state.closing.is_some_and(CloseReason::abandons_output) {
            return;
        }
        state.queue.push(&bytes);
        if state.fill() == Fill::Over {
            state.close(CloseReason::SlowConsumerPending);
        }
    }

    pub(super) fn encode(&self, frame: ServerFrame<'_>, out: &mut Vec<u8>) {
        let start = out.len();
        frame.encode(out);
        self.trace(&out[start..]);
    }

    fn trace(&self, frame: &[u8]) {
        tracing::trace!("{} - ->> [{}]", self.label, FirstLine(frame));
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
        Fill::of(self.queue.len(), self.max_pending)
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
        self.pressure.grew(fill, self.max_stall).map_or(Handover::Done, Handover::Behind)
    }
}

impl Receiver for Outlet {
    fn encoding(&self) -> Option<&'static str> {
        let name = if self.headers.load(Relaxed) { "HMSG" } else { "MSG" };
        // Each connection traces its own deliveries.
        (!tracing::enabled!(tracing::Level::TRACE)).then_some(name)
    }

    #[inline]
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        if stage.encoded_len() > self.largest_stage.load(Relaxed) {
            return;
        }
        let (mut message, start) = (delivery.envelope.shown(), stage.bytes().len());
        let stripped;
        if !message.headers.is_empty() && !self.headers.load(Relaxed) {
            stripped = MessageRef { headers: &[], ..*message };
            message = &stripped;
        }
        message.encode_delivery_head(delivery.sid, stage.bytes());
        if tracing::level_enabled!(tracing::Level::TRACE) {
            self.trace(&stage.bytes()[start..]);
        }
        stage.put_payload(delivery.envelope);
        stage.bytes().extend_from_slice(b"\r\n");
    }

    fn accept(&self, stage: &mut Stage, may_write: bool) -> Handover {
        if stage.encoded_len() > self.largest_stage.load(Relaxed) {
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

    fn complete(&self, stage: &mut Stage) -> Handover {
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

    fn is_behind(&self) -> bool {
        self.state.lock().fill() > Fill::Low
    }

    fn close(&self) {
        self.request_close(CloseReason::ServerShutdown);
    }
}
