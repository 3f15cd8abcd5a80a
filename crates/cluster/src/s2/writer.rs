use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use minlz::s2::Encoder;
use tokio::io::AsyncWrite;

use super::{COMPRESSED, Level, OPENING, UNCOMPRESSED, checksum};
use crate::Compression;

/// The most bytes in a block that is written here, and so the most that one write takes.
const BLOCK: usize = 128 << 10;
/// Less than this is not worth compressing.
const SMALLEST_PACKED: usize = 128;
/// `s2_best` clears megabytes of tables for each block, which only a large one repays.
const SMALLEST_BEST: usize = 16 << 10;

/// What the links of one thread share, so that an idle link holds nothing.
#[derive(Default)]
struct Workshop {
    encoder: Encoder,
    chunk: Vec<u8>,
}

thread_local! {
    static WORKSHOP: RefCell<Workshop> = RefCell::default();
}

/// Writes an S2 stream: each write becomes a chunk at once. It holds at most one chunk, which a
/// flush or the next write sends.
#[derive(Debug)]
pub(crate) struct Writer<W> {
    inner: W,
    level: Level,
    unsent: Vec<u8>,
    sent: usize,
    is_open: bool,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub(crate) fn new(inner: W, level: Level) -> Self {
        Self { inner, level, unsent: Vec::new(), sent: 0, is_open: false }
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(rest @ [_, ..]) = self.unsent.get(self.sent..) {
            match ready!(Pin::new(&mut self.inner).poll_write(cx, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                len => self.sent += len,
            }
        }
        (self.unsent, self.sent) = (Vec::new(), 0);
        Poll::Ready(Ok(()))
    }
}

impl Workshop {
    /// Makes `chunk` of the start of `parts`. Returns how many of their bytes it holds.
    fn pack(&mut self, opening: &[u8], parts: &[IoSlice<'_>], mode: Compression) -> usize {
        let Self { encoder, chunk } = self;
        chunk.clear();
        chunk.extend_from_slice(opening);
        chunk.extend_from_slice(&[0; 8]);
        let start = chunk.len();
        for part in parts {
            let room = BLOCK - (chunk.len() - start);
            chunk.extend_from_slice(part.get(..room).unwrap_or(part));
        }

        let block = chunk.split_at(start).1;
        let (size, sum) = (block.len(), checksum(block));
        let packed = match mode {
            _ if size < SMALLEST_PACKED => None,
            Compression::Fast => Some(encoder.encode(block)),
            Compression::Best if size >= SMALLEST_BEST => Some(encoder.encode_best(block)),
            Compression::Better | Compression::Best => Some(encoder.encode_better(block)),
            _ => None,
        };
        let mut kind = UNCOMPRESSED;
        if let Some(packed) = packed.filter(|packed| packed.len() < size) {
            kind = COMPRESSED;
            chunk.truncate(start);
            chunk.extend_from_slice(&packed);
        }
        let [a, b, c, ..] = (chunk.len() - start + sum.len()).to_le_bytes();
        chunk[start - 8..start].copy_from_slice([[kind, a, b, c], sum].as_flattened());
        size
    }
}

impl<W: AsyncWrite + Unpin> AsyncWrite for Writer<W> {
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
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        ready!(this.poll_drain(cx))?;
        if parts.iter().all(|part| part.is_empty()) {
            return Poll::Ready(Ok(0));
        }
        let opening = if std::mem::replace(&mut this.is_open, true) { &[] } else { OPENING };
        WORKSHOP.with_borrow_mut(|workshop| {
            let taken = workshop.pack(opening, parts, this.level.mode());
            let sent = match Pin::new(&mut this.inner).poll_write(cx, &workshop.chunk)? {
                Poll::Ready(len) => len,
                Poll::Pending => 0,
            };
            this.unsent = workshop.chunk.get(sent..).unwrap_or_default().to_vec();
            Poll::Ready(Ok(taken))
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        ready!(this.poll_drain(cx))?;
        Pin::new(&mut this.inner).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        ready!(this.poll_drain(cx))?;
        Pin::new(&mut this.inner).poll_shutdown(cx)
    }
}
