//! A connection's task: it reads, writes, keeps time, and closes with care.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use super::inbound::{Inbound, READ_BUFFER};
use super::outlet::{Flush, Outlet, Writer};
use super::peer::Label;
use super::session::Session;
use super::{Arrival, CloseReason, Peer};
use crate::broker::Shared;
use crate::routing::Kind;

/// How many reads and writes a connection makes before other tasks get the thread.
const TURNS_PER_POLL: usize = 3;
/// The most that is read between two pauses for a slow subscriber.
const STALLED_READ: usize = 16 << 10;
/// How long a closing connection has to take what was queued for it.
const FAREWELL: Duration = Duration::from_secs(2);
/// A closing connection that has sent nothing for this long is taken to have finished.
const QUIET: Duration = Duration::from_millis(10);

pub(crate) struct Driver<R> {
    reader: R,
    inbound: Inbound,
    session: Session,
    pause: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    /// The last turn ended in a pause, so the next one should read little.
    throttled: bool,
    /// Since when the socket has taken nothing of what waits for it.
    blocked_since: Option<Instant>,
    retired: bool,
}

/// Registers a connection and queues its greeting.
pub(crate) fn open<R>(
    shared: Arc<Shared>,
    reader: R,
    writer: Writer,
    arrival: Arrival,
) -> Driver<R> {
    let (now, options) = (Instant::now(), shared.options.load_full());
    let label = Label { id: shared.registry.next_id(), address: arrival.peer };
    let outlet = Arc::new(Outlet::new(label, writer, &options));
    let attachment = shared.account.attach(Arc::clone(&outlet) as _, Kind::Client);
    let peer = Arc::new(Peer::new(outlet, attachment, now));
    tracing::debug!("{peer} - Client connection created");
    if !shared.registry.admit(&peer, options.max_connections) {
        peer.outlet.request_close(CloseReason::MaxConnections);
    }
    Driver {
        reader,
        inbound: Inbound::default(),
        session: Session::new(shared, peer, arrival, now),
        pause: None,
        throttled: false,
        blocked_since: None,
        retired: false,
    }
}

impl<R: AsyncRead + Unpin> Driver<R> {
    #[expect(clippy::manual_async_fn, reason = "an async fn would hold the driver twice")]
    pub(crate) fn run(mut self) -> impl Future<Output = ()> {
        async move {
            let mut timer = pin!(sleep_until(self.session.keep_alive(Instant::now())));
            let reason = loop {
                match poll_fn(|cx| self.poll_serve(cx, timer.as_mut())).await {
                    Some(reason) => break reason,
                    None => tokio::task::yield_now().await,
                }
            };
            if reason == CloseReason::WriteError {
                let _ = Box::pin(timeout(FAREWELL, self.finish_reading())).await;
            }
            self.retire(reason);
            if !reason.abandons_output() {
                if let Some(text) = reason.error_text() {
                    self.session.send_error(text);
                }
                let time = FAREWELL.min(self.session.options.write_deadline);
                // Whether it works or not, the connection ends. The box keeps it out of idle tasks.
                let _ = Box::pin(timeout(time, self.bid_farewell())).await;
            }
        }
    }

    /// Serves until the connection is to close, or, with `None`, until it has had its share of time.
    fn poll_serve(
        &mut self,
        cx: &mut Context<'_>,
        mut timer: Pin<&mut Sleep>,
    ) -> Poll<Option<CloseReason>> {
        self.session.peer.outlet.set_task(cx.waker());
        for _ in 0..TURNS_PER_POLL {
            if let Some(reason) = self.session.peer.outlet.closing() {
                return Poll::Ready(Some(reason));
            }
            let now = Instant::now();
            self.session.refresh();
            let read = self.poll_read(cx, now).is_ready();
            let ping_due = self.session.keep_alive(now);
            let (wrote, write_due) = self.write(now);

            // Traffic only ever puts the deadline off. Letting the timer fire early, and setting it
            // again then, keeps that off the hot path.
            let due = write_due.map_or(ping_due, |write_due| write_due.min(ping_due));
            if due < timer.deadline() || timer.deadline() <= now {
                timer.as_mut().reset(due);
            }
            if !read && !wrote && timer.as_mut().poll(cx).is_pending() {
                return self
                    .session
                    .peer
                    .outlet
                    .closing()
                    .map_or(Poll::Pending, |reason| Poll::Ready(Some(reason)));
            }
        }
        Poll::Ready(None)
    }

    /// One turn of reading and routing.
    fn poll_read(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<()> {
        if let Some(pause) = &mut self.pause {
            // The silence is of our making, and must not make the client look stale.
            self.session.keepalive.heard(now);
            ready!(pause.as_mut().poll(cx));
            self.pause = None;
        }
        let Self { inbound, reader, session, .. } = self;
        let most = if self.throttled { STALLED_READ } else { usize::MAX / 2 };
        let buffer = session.shared.read_buffers.get_or_default().take();
        let mut buffer = buffer.unwrap_or_else(|| vec![0; READ_BUFFER].into());
        let read =
            inbound.poll_turn(cx, reader, &mut buffer, most, |in_| session.receive(in_, now));
        session.shared.read_buffers.get_or_default().set(Some(buffer));

        match ready!(read) {
            Ok(0) => session.end_input(CloseReason::ClientClosed),
            Ok(_) => {}
            Err(_) => session.end_input(CloseReason::ReadError),
        }
        let stall = session.stall.take();
        self.throttled = stall.is_some();
        if let Some(stall) = stall {
            session.peer.outlet.counters.stalled();
            self.pause = Some(Box::pin(stall.wait()));
        }
        Poll::Ready(())
    }

    /// One try at writing. Says whether to try again, and by when the socket must take something.
    fn write(&mut self, now: Instant) -> (bool, Option<Instant>) {
        let outlet = &self.session.peer.outlet;
        let flush = outlet.flush();
        self.blocked_since = (flush == Flush::Blocked).then(|| self.blocked_since.unwrap_or(now));
        let due = self.blocked_since.map(|since| since + self.session.options.write_deadline);
        if due.is_some_and(|due| due <= now) {
            outlet.request_close(CloseReason::SlowConsumerDeadline);
        }
        (flush == Flush::Progress, due)
    }

    /// A client that publishes and leaves without reading makes our next write fail. What it sent
    /// before that is still routed.
    async fn finish_reading(&mut self) {
        while !self.session.input_ended {
            let turn = poll_fn(|cx| match self.poll_read(cx, Instant::now()) {
                Poll::Pending if self.pause.is_some() => Poll::Pending,
                turn => Poll::Ready(turn),
            });
            if tokio::task::unconstrained(turn).await.is_pending() {
                return;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Writes what is queued, ends our half of the stream, and reads off what the peer still sends.
    /// Closing a socket with unread bytes resets it, which can destroy our last words on their way.
    async fn bid_farewell(&mut self) -> io::Result<()> {
        let outlet = &self.session.peer.outlet;
        poll_fn(|_| {
            loop {
                match outlet.flush() {
                    Flush::Progress => {}
                    Flush::Blocked | Flush::Busy => return Poll::Pending,
                    Flush::Idle | Flush::Failed => return Poll::Ready(()),
                }
            }
        })
        .await;
        let mut writer = outlet.take_writer().ok_or(io::ErrorKind::NotConnected)?;
        poll_fn(|cx| Pin::new(&mut writer).poll_shutdown(cx)).await?;

        let mut discarded = [0; 4096];
        loop {
            let mut unfilled = ReadBuf::new(&mut discarded);
            let read = poll_fn(|cx| Pin::new(&mut self.reader).poll_read(cx, &mut unfilled));
            timeout(QUIET, read).await??;
            if unfilled.filled().is_empty() {
                return Ok(());
            }
        }
    }
}

impl<R> Driver<R> {
    /// Takes the connection out of routing and out of the count, once.
    fn retire(&mut self, reason: CloseReason) {
        if std::mem::replace(&mut self.retired, true) {
            return;
        }
        let Session { shared, peer, options, .. } = &self.session;
        peer.outlet.request_close(reason);
        let last = peer.info();
        peer.attachment.clear();
        match reason {
            CloseReason::SlowConsumerPending => tracing::warn!(
                "{peer} - Slow Consumer Detected: MaxPending of {} Exceeded",
                options.max_pending
            ),
            CloseReason::SlowConsumerDeadline => tracing::warn!(
                "{peer} - Slow Consumer Detected: WriteDeadline of {:?} exceeded with {} bytes",
                options.write_deadline,
                last.pending_bytes
            ),
            CloseReason::MaxConnections => tracing::error!("{peer} - maximum connections exceeded"),
            _ => {}
        }
        tracing::debug!("{peer} - Client connection closed: {reason}");
        shared.registry.retire(last, reason, options.max_closed_clients);
        self.inbound = Inbound::default();
    }
}

/// The runtime may drop the task at any point.
impl<R> Drop for Driver<R> {
    fn drop(&mut self) {
        self.retire(CloseReason::ServerShutdown);
        self.session.peer.outlet.take_writer();
    }
}
