use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;

use super::frame::{Decoder, End};
use super::sender::{NORMAL, PROTOCOL_ERROR, Replies};
use crate::Reader;

/// How many reads that bring no payload are made before other tasks get the thread.
const MOST_EMPTY_READS: usize = 8;

/// The half of a WebSocket that reads. It answers pings and closes by itself.
#[derive(Debug)]
pub(crate) struct Receiver {
    inner: Reader,
    /// Frames that came with the HTTP head.
    unread: Bytes,
    decoder: Decoder,
    replies: Replies,
    /// A reply waits for room in the socket.
    replying: bool,
}

impl Receiver {
    pub(super) fn new(inner: Reader, unread: Vec<u8>, needs_masks: bool, replies: Replies) -> Self {
        let decoder = Decoder::new(needs_masks);
        Self { inner, unread: unread.into(), decoder, replies, replying: false }
    }

    pub(crate) fn socket(&self) -> &TcpStream {
        self.inner.socket()
    }

    fn poll_frames(&mut self, cx: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            self.unread = Bytes::new();
            return Pin::new(&mut self.inner).poll_read(cx, out);
        }
        let len = self.unread.len().min(out.remaining());
        out.put_slice(&self.unread[..len]);
        self.unread.advance(len);
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Receiver {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = out.filled().len();
        for _ in 0..MOST_EMPTY_READS {
            // The end waits until the payload before it has been handed over.
            if let Some(end) = self.decoder.end {
                self.replies.close(cx, if end == End::Closed { NORMAL } else { PROTOCOL_ERROR });
                return Poll::Ready(match end {
                    End::Closed => Ok(()),
                    End::Violation(cause) => Err(io::Error::new(ErrorKind::InvalidData, cause)),
                });
            }
            if self.replying {
                self.replying = self.replies.poll_pong(cx, None).is_pending();
            }
            ready!(self.poll_frames(cx, out))?;
            if out.filled().len() == start {
                return Poll::Ready(Ok(()));
            }
            let len = self.decoder.decode(&mut out.filled_mut()[start..]);
            out.set_filled(start + len);
            if let Some(ping) = self.decoder.ping.take() {
                self.replying = self.replies.poll_pong(cx, Some(ping)).is_pending();
            }
            if len > 0 {
                return Poll::Ready(Ok(()));
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
