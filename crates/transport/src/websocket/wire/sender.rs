//! The half of a WebSocket that writes. Each write becomes one binary frame.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;
use tokio::io::AsyncWrite;

use super::frame::{BINARY, CLOSE, Header, PONG, apply_mask};
use super::random;
use crate::Writer;

pub(super) const NORMAL: u16 = 1000;
pub(super) const PROTOCOL_ERROR: u16 = 1002;
/// The most payload in a frame, and so the most that waits for a slow socket. With its header it
/// fits one write of the TLS layer.
const LONGEST_FRAME: usize = 120 << 10;
/// The most slices in a frame, with its header.
const MOST_SLICES: usize = 65;

#[derive(Debug)]
pub(crate) struct Sender(Arc<Mutex<State>>);

/// The reading half's way to write.
#[derive(Debug)]
pub(super) struct Replies(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    inner: Writer,
    masks: bool,
    /// Frames, or the end of one, that have been accepted. Empty, it holds no memory.
    unsent: Vec<u8>,
    /// How much of `unsent` has gone.
    sent: usize,
    pong: Option<Vec<u8>>,
    closed: bool,
    /// The writing half's task, while it waits for the socket.
    waiting: Option<Waker>,
}

impl Sender {
    pub(super) fn new(inner: Writer, masks: bool) -> Self {
        let (unsent, sent, pong, closed, waiting) = (Vec::new(), 0, None, false, None);
        Self(Arc::new(Mutex::new(State { inner, masks, unsent, sent, pong, closed, waiting })))
    }

    pub(super) fn replies(&self) -> Replies {
        Replies(Arc::clone(&self.0))
    }

    fn poll<T>(
        &self,
        cx: &mut Context<'_>,
        step: impl FnOnce(&mut State, &mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let mut state = self.0.lock();
        let polled = step(&mut state, cx);
        state.waiting = polled.is_pending().then(|| cx.waker().clone());
        polled
    }
}

impl Replies {
    /// Answers `ping`, or goes on with an earlier answer. A failure is left for the writer to meet.
    pub(super) fn poll_pong(&self, cx: &mut Context<'_>, ping: Option<Vec<u8>>) -> Poll<()> {
        let mut state = self.0.lock();
        if ping.is_some() {
            state.pong = ping;
        }
        state.poll_reply(cx)
    }

    /// Makes one try at the closing frame. Nothing can be written after it.
    pub(super) fn close(&self, cx: &mut Context<'_>, status: u16) {
        let mut state = self.0.lock();
        if state.close(status).is_ok() {
            let _ = state.poll_reply(cx);
        }
    }
}

impl State {
    fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let polled = self.poll_flush(cx).map(drop);
        // A socket remembers one writer's waker, and this may have replaced that of another task.
        if let Some(writer) = self.waiting.take_if(|writer| !writer.will_wake(cx.waker())) {
            writer.wake();
        }
        polled
    }

    fn close(&mut self, status: u16) -> io::Result<()> {
        if std::mem::replace(&mut self.closed, true) {
            return Ok(());
        }
        self.queue(CLOSE, &[IoSlice::new(&status.to_be_bytes())])
    }

    fn queue(&mut self, opcode: u8, payload: &[IoSlice<'_>]) -> io::Result<()> {
        let mask = self.masks.then(random).transpose()?;
        let len = payload.iter().map(|slice| slice.len()).sum();
        let header = Header::new(opcode, len, mask);
        self.unsent.reserve(header.as_bytes().len() + len);
        self.unsent.extend_from_slice(header.as_bytes());
        let start = self.unsent.len();
        payload.iter().for_each(|slice| self.unsent.extend_from_slice(slice));
        if let Some(mut mask) = mask {
            apply_mask(&mut self.unsent[start..], &mut mask);
        }
        Ok(())
    }

    /// Writes what was accepted, and then any pong.
    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            while self.sent < self.unsent.len() {
                match ready!(Pin::new(&mut self.inner).poll_write(cx, &self.unsent[self.sent..]))? {
                    0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                    written => self.sent += written,
                }
            }
            (self.unsent, self.sent) = (Vec::new(), 0);
            match self.pong.take() {
                Some(payload) if !self.closed => self.queue(PONG, &[IoSlice::new(&payload)])?,
                _ => return Poll::Ready(Ok(())),
            }
        }
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    /// Unmasked payload goes straight from the caller's slices; only what the socket leaves of the
    /// frame is copied.
    fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        from: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.closed {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        ready!(self.poll_drain(cx))?;
        let (mut frame, mut count, mut len) = ([IoSlice::new(&[]); MOST_SLICES], 1, 0);
        for slice in from.iter().filter(|slice| !slice.is_empty()).take(MOST_SLICES - 1) {
            frame[count] = IoSlice::new(&slice[..slice.len().min(LONGEST_FRAME - len)]);
            len += frame[count].len();
            count += 1;
        }
        if len == 0 {
            return Poll::Ready(Ok(0));
        }
        if self.masks {
            self.queue(BINARY, &frame[1..count])?;
            let _ = self.poll_drain(cx)?;
            return Poll::Ready(Ok(len));
        }
        let header = Header::new(BINARY, len, None);
        frame[0] = IoSlice::new(header.as_bytes());
        let mut rest = &mut frame[..count];
        let written = ready!(Pin::new(&mut self.inner).poll_write_vectored(cx, rest))?;
        IoSlice::advance_slices(&mut rest, written);
        rest.iter().for_each(|slice| self.unsent.extend_from_slice(slice));
        Poll::Ready(Ok(len))
    }
}

impl AsyncWrite for Sender {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll(cx, |state, cx| state.poll_frame(cx, slices))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(cx, State::poll_flush)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(cx, |state, cx| {
            state.close(NORMAL)?;
            ready!(state.poll_drain(cx))?;
            Pin::new(&mut state.inner).poll_shutdown(cx)
        })
    }
}
