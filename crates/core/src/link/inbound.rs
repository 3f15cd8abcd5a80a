//! Reading. Bytes land in a buffer that the thread lends, and are parsed there. A connection keeps
//! only what a turn leaves over, so its memory follows the bytes that it has sent.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncRead, ReadBuf};

use crate::routing::Stall;

/// The size of a thread's read buffer.
pub(super) const READ_BUFFER: usize = 256 << 10;
/// The start of a frame is copied back before the next read up to this size. A longer one is
/// completed where it is, so that a large payload can be shared without being copied again.
const MOST_CARRIED: usize = 8 << 10;

/// Bytes to be parsed.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Input<'a> {
    /// What the last turn left, and what has been read since.
    pub bytes: &'a [u8],
    /// The same bytes, if they are one frame in a buffer of its own.
    pub frame: Option<&'a Bytes>,
}

/// How far parsing got.
#[derive(Debug)]
pub struct Parsed {
    /// The bytes that were taken.
    pub len: usize,
    /// What follows them.
    pub rest: Rest,
    /// What to wait on before the next turn, for a receiver that is falling behind.
    pub stall: Option<Stall>,
}

/// What follows the bytes that were parsed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rest {
    /// Nothing, or part of a protocol line.
    #[default]
    Unsized,
    /// Part of a frame that says it has this length.
    Sized(usize),
    /// Frames for which the turn had no time.
    Postponed,
}

#[derive(Debug, Default)]
pub(super) struct Inbound {
    kept: Vec<u8>,
    /// How much of `kept` has been parsed already.
    start: usize,
    rest: Rest,
}

impl Inbound {
    /// Starts with bytes that a handshake has read too many.
    pub(super) fn new(unread: Vec<u8>) -> Self {
        let rest = if unread.is_empty() { Rest::Unsized } else { Rest::Postponed };
        Self { kept: unread, start: 0, rest }
    }

    /// Whether the next turn has work without reading.
    pub(super) fn has_postponed(&self) -> bool {
        self.rest == Rest::Postponed
    }

    /// Reads at most `most` bytes, and lets `parse` take what it can. Returns the number of bytes
    /// that were new to it, which is 0 at the end of the stream.
    pub(super) fn poll_turn(
        &mut self,
        cx: &mut Context<'_>,
        reader: &mut (impl AsyncRead + Unpin),
        buffer: &mut [u8],
        most: usize,
        parse: impl FnOnce(Input<'_>) -> (usize, Rest),
    ) -> Poll<io::Result<usize>> {
        if self.has_postponed() {
            return Poll::Ready(Ok(self.parse_kept(parse).max(1)));
        }
        if self.kept.len() > MOST_CARRIED {
            return self.poll_long_frame(cx, reader, most, parse);
        }
        let carried = self.kept.len();
        let end = buffer.len().min(carried.saturating_add(most));
        let mut unfilled = ReadBuf::new(&mut buffer[carried..end]);
        ready!(Pin::new(reader).poll_read(cx, &mut unfilled))?;
        let read = unfilled.filled().len();
        if read > 0 {
            buffer[..carried].copy_from_slice(&self.kept);
            let bytes = &buffer[..carried + read];
            let (len, rest) = parse(Input { bytes, frame: None });
            *self = Self { kept: bytes[len..].to_vec(), start: 0, rest };
        }
        Poll::Ready(Ok(read))
    }

    fn poll_long_frame(
        &mut self,
        cx: &mut Context<'_>,
        reader: &mut (impl AsyncRead + Unpin),
        most: usize,
        parse: impl FnOnce(Input<'_>) -> (usize, Rest),
    ) -> Poll<io::Result<usize>> {
        let have = self.kept.len();
        let announced = match self.rest {
            Rest::Sized(len) => len,
            _ => usize::MAX,
        };
        if self.kept.capacity() == have {
            // Room for a few times what has come, never for all that was announced.
            self.kept
                .reserve_exact(announced.saturating_sub(have).clamp(1, have.saturating_mul(3)));
        }
        let most = most.min(self.kept.capacity() - have).min(announced.saturating_sub(have).max(1));
        let mut unfilled = (&mut self.kept).limit(most);
        let read = ready!(tokio_util::io::poll_read_buf(Pin::new(reader), cx, &mut unfilled))?;
        if self.kept.len() == announced {
            let frame = Bytes::from(std::mem::take(&mut self.kept));
            let (len, rest) = parse(Input { bytes: &frame, frame: Some(&frame) });
            *self = Self { kept: frame[len..].to_vec(), start: 0, rest };
        } else if read > 0 {
            self.parse_kept(parse);
        }
        Poll::Ready(Ok(read))
    }

    fn parse_kept(&mut self, parse: impl FnOnce(Input<'_>) -> (usize, Rest)) -> usize {
        let (len, rest) = parse(Input { bytes: &self.kept[self.start..], frame: None });
        self.start += len;
        self.rest = rest;
        if rest != Rest::Postponed && self.start > 0 {
            *self = Self { kept: self.kept[self.start..].to_vec(), start: 0, rest };
        }
        len
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    /// Feeds `bytes` of a frame that says it has `announced`, and says whether it is now whole.
    fn feed(inbound: &mut Inbound, mut bytes: &[u8], announced: usize) -> bool {
        let (mut buffer, mut whole) = (vec![0; READ_BUFFER], false);
        while !bytes.is_empty() {
            let cx = &mut Context::from_waker(Waker::noop());
            let turn = inbound.poll_turn(cx, &mut bytes, &mut buffer, READ_BUFFER, |input| {
                if input.bytes.len() < announced {
                    return (0, Rest::Sized(announced));
                }
                assert!(input.frame.is_some(), "a long frame is shared, not copied");
                whole = true;
                (announced, Rest::Unsized)
            });
            assert!(matches!(turn, Poll::Ready(Ok(1..))));
        }
        whole
    }

    #[test]
    fn memory_follows_the_bytes_received_and_not_the_size_announced() {
        let (mut inbound, announced) = (Inbound::default(), 4 << 20);
        let mut received = 0;
        while received < announced {
            let piece = (received + 10).min(announced - received);
            received += piece;
            let whole = feed(&mut inbound, &vec![0; piece], announced);
            assert_eq!(whole, received == announced);
            assert!(inbound.kept.capacity() <= 4 * received);
        }
        assert_eq!(inbound.kept.capacity(), 0);
    }
}
