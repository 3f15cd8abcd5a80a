//! A connection's task: it reads, writes, keeps time, and closes with care.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use thread_local::ThreadLocal;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use super::inbound::{Inbound, READ_BUFFER};
use super::outlet::Flush;
use super::{Outlet, Parsed, Protocol, Rest};
use crate::Broker;
use crate::CloseReason;

/// How many reads and writes a connection makes before other tasks get the thread.
const TURNS_PER_POLL: usize = 3;
/// The most that is read between two pauses for a slow subscriber.
const STALLED_READ: usize = 16 << 10;
/// How long a closing connection has to take what was queued for it.
const FAREWELL: Duration = Duration::from_secs(2);
/// A closing connection that has sent nothing for this long is taken to have finished.
const QUIET: Duration = Duration::from_millis(10);

/// A stream is read into its thread's buffer, and so needs none of its own while idle.
pub(crate) type ReadBuffers = ThreadLocal<Cell<Option<Box<[u8]>>>>;

struct Driver<R, P: Protocol> {
    reader: R,
    buffers: Arc<ReadBuffers>,
    inbound: Inbound,
    outlet: Arc<Outlet>,
    protocol: P,
    pause: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    /// The last turn ended in a pause, so the next one should read little.
    throttled: bool,
    /// Since when the socket has taken nothing of what waits for it.
    blocked_since: Option<Instant>,
    /// The stream has ended, or has had a frame after which nothing can be trusted.
    input_ended: bool,
    retired: bool,
}

/// Speaks `protocol` over a stream until it closes, and says why it did. `unread` is what a
/// handshake has read beyond its end. The future wants a task of its own.
pub fn drive<R: AsyncRead + Unpin, P: Protocol>(
    broker: &Broker,
    reader: R,
    unread: Vec<u8>,
    outlet: Arc<Outlet>,
    protocol: P,
) -> impl Future<Output = CloseReason> + use<R, P> {
    let mut driver = Driver {
        reader,
        buffers: Arc::clone(&broker.shared().read_buffers),
        inbound: Inbound::new(unread),
        outlet,
        protocol,
        pause: None,
        throttled: false,
        blocked_since: None,
        input_ended: false,
        retired: false,
    };
    async move {
        let mut timer = pin!(sleep_until(driver.protocol.keep_alive(Instant::now())));
        let reason = loop {
            match poll_fn(|cx| driver.poll_serve(cx, timer.as_mut())).await {
                Some(reason) => break reason,
                None => tokio::task::yield_now().await,
            }
        };
        if reason == CloseReason::WriteError {
            let _ = Box::pin(timeout(FAREWELL, driver.finish_reading())).await;
        }
        driver.retire(reason);
        if !reason.abandons_output() {
            let time = FAREWELL.min(driver.outlet.write_deadline());
            // Whether it works or not, the connection ends. The box keeps it out of idle tasks.
            let _ = Box::pin(timeout(time, driver.bid_farewell())).await;
        }
        reason
    }
}

impl<R: AsyncRead + Unpin, P: Protocol> Driver<R, P> {
    /// Serves until the connection is to close, or, with `None`, until it has had its share of time.
    fn poll_serve(
        &mut self,
        cx: &mut Context<'_>,
        mut timer: Pin<&mut Sleep>,
    ) -> Poll<Option<CloseReason>> {
        self.outlet.set_task(cx.waker());
        for _ in 0..TURNS_PER_POLL {
            if let Some(reason) = self.outlet.closing() {
                return Poll::Ready(Some(reason));
            }
            let now = Instant::now();
            let read = self.poll_read(cx, now).is_ready();
            let ping_due = self.protocol.keep_alive(now);
            let (wrote, write_due) = self.write(now);

            // Traffic only ever puts the deadline off. Letting the timer fire early, and setting it
            // again then, keeps that off the hot path.
            let due = write_due.map_or(ping_due, |write_due| write_due.min(ping_due));
            if due < timer.deadline() || timer.deadline() <= now {
                timer.as_mut().reset(due);
            }
            if !read && !wrote && timer.as_mut().poll(cx).is_pending() {
                return self.outlet.closing().map_or(Poll::Pending, |why| Poll::Ready(Some(why)));
            }
        }
        Poll::Ready(None)
    }

    /// One turn of reading and routing.
    fn poll_read(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<()> {
        ready!(self.protocol.poll_ready(cx, now));
        if let Some(pause) = &mut self.pause {
            self.protocol.held_back(now);
            ready!(pause.as_mut().poll(cx));
            self.pause = None;
        }
        let Self { inbound, reader, protocol, buffers, .. } = self;
        let most = if self.throttled { STALLED_READ } else { usize::MAX };
        let most = most.min(protocol.read_limit());
        let buffer = buffers.get_or_default().take();
        let mut buffer = buffer.unwrap_or_else(|| vec![0; READ_BUFFER].into());
        let mut outcome = Ok(None);
        let read = inbound.poll_turn(cx, reader, &mut buffer, most, |input| {
            let parsed = protocol.receive(input, now);
            let taken = parsed.as_ref().map(|parsed| (parsed.len, parsed.rest));
            let taken = taken.unwrap_or((input.bytes.len(), Rest::Unsized));
            outcome = parsed.map(|Parsed { stall, .. }| stall);
            taken
        });
        buffers.get_or_default().set(Some(buffer));

        let stall = match ready!(read) {
            Ok(0) => Err(CloseReason::ClientClosed),
            Ok(_) => outcome,
            Err(_) => Err(CloseReason::ReadError),
        };
        self.throttled = matches!(stall, Ok(Some(_)));
        match stall {
            Ok(None) => {}
            Ok(Some(stall)) => {
                self.outlet.counters.stalled();
                self.pause = Some(Box::pin(stall.wait()));
            }
            Err(reason) => {
                self.input_ended = true;
                self.outlet.request_close(reason);
            }
        }
        Poll::Ready(())
    }

    /// One try at writing. Says whether to try again, and by when the socket must take something.
    fn write(&mut self, now: Instant) -> (bool, Option<Instant>) {
        let flush = self.outlet.flush();
        self.blocked_since = (flush == Flush::Blocked).then(|| self.blocked_since.unwrap_or(now));
        let due = self.blocked_since.map(|since| since + self.outlet.write_deadline());
        if due.is_some_and(|due| due <= now) {
            self.outlet.request_close(CloseReason::SlowConsumerDeadline);
        }
        (flush == Flush::Progress, due)
    }

    /// A client that publishes and leaves without reading makes our next write fail. What it sent
    /// before that is still routed.
    async fn finish_reading(&mut self) {
        while !self.input_ended {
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
        let outlet = &self.outlet;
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

impl<R, P: Protocol> Driver<R, P> {
    /// Tells the protocol of the end, once.
    fn retire(&mut self, reason: CloseReason) {
        if !std::mem::replace(&mut self.retired, true) {
            self.outlet.request_close(reason);
            self.protocol.closed(reason);
            self.inbound = Inbound::default();
        }
    }
}

/// The runtime may drop the task at any point.
impl<R, P: Protocol> Drop for Driver<R, P> {
    fn drop(&mut self) {
        self.retire(CloseReason::ServerShutdown);
        self.outlet.take_writer();
    }
}
