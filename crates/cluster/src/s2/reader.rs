use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};

use super::{COMPRESSED, Level, OPENING, UNCOMPRESSED, checksum};

/// What a chunk may take beyond the size of its block.
const OVERHEAD: usize = 32;

/// Reads an S2 stream. It holds at most a chunk, a read and a block, and nothing while idle.
#[derive(Debug)]
pub(crate) struct Reader<R> {
    inner: R,
    level: Level,
    input: Backlog,
    /// The part of a block that did not fit the caller's buffer.
    output: Backlog,
    is_open: bool,
}

#[derive(Debug, Default)]
struct Backlog {
    bytes: Vec<u8>,
    taken: usize,
}

impl Backlog {
    fn rest(&self) -> &[u8] {
        self.bytes.get(self.taken..).unwrap_or_default()
    }

    fn append(&mut self, more: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend_from_slice(more);
    }

    fn release_if_empty(&mut self) {
        if self.rest().is_empty() {
            *self = Self::default();
        }
    }
}

fn corrupt(problem: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("bad S2 stream: {problem}"))
}

impl<R> Reader<R> {
    /// `unread` is the start of the stream, if that was read along with the handshake.
    pub(crate) fn new(inner: R, unread: Vec<u8>, level: Level) -> Self {
        let input = Backlog { bytes: unread, taken: 0 };
        Self { inner, level, input, output: Backlog::default(), is_open: false }
    }

    /// Unpacks the next chunk into `buf`, or into `output`. Returns false if it is not whole yet.
    fn unpack(&mut self, buf: &mut ReadBuf<'_>, largest: usize) -> io::Result<bool> {
        let input = self.input.rest();
        if !(self.is_open || input.starts_with(OPENING) || OPENING.starts_with(input)) {
            return Err(corrupt("it does not start as one"));
        }
        let [kind, a, b, c, rest @ ..] = input else { return Ok(false) };
        let len = usize::from(*a) | usize::from(*b) << 8 | usize::from(*c) << 16;
        if len > largest + OVERHEAD {
            return Err(corrupt("a chunk is too large"));
        }
        let Some(body) = rest.get(..len) else { return Ok(false) };
        match *kind {
            COMPRESSED | UNCOMPRESSED => {
                let (sum, data) = body.split_first_chunk().ok_or_else(|| corrupt("no checksum"))?;
                let is_packed = *kind == COMPRESSED;
                let size = match minlz::s2::decode_len(data) {
                    _ if !is_packed => data.len(),
                    Ok((size, _)) => size,
                    Err(_) => return Err(corrupt("a block has no size")),
                };
                if size > largest {
                    return Err(corrupt("a block is too large"));
                }
                if size <= buf.remaining() {
                    expand(data, is_packed, sum, buf.initialize_unfilled_to(size))?;
                    buf.advance(size);
                } else {
                    let mut bytes = vec![0; size];
                    expand(data, is_packed, sum, &mut bytes)?;
                    self.output = Backlog { bytes, taken: 0 };
                }
            }
            0xff if input.starts_with(OPENING) => self.is_open = true,
            // Padding, and other chunks that a reader may skip.
            0x80..=0xfe => {}
            _ => return Err(corrupt("an unknown kind of chunk")),
        }
        self.input.taken += 4 + len;
        Ok(true)
    }
}

fn expand(data: &[u8], is_packed: bool, sum: &[u8; 4], block: &mut [u8]) -> io::Result<()> {
    if is_packed {
        minlz::s2::decode_into(block, data).map_err(|_| corrupt("a block is damaged"))?;
    } else {
        block.copy_from_slice(data);
    }
    if checksum(block) == *sum { Ok(()) } else { Err(corrupt("a checksum is wrong")) }
}

impl<R: AsyncRead + Unpin> AsyncRead for Reader<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let (before, largest) = (buf.remaining(), this.level.largest_block());
        while buf.remaining() > 0 {
            let ready = this.output.rest();
            if !ready.is_empty() {
                let len = ready.len().min(buf.remaining());
                buf.put_slice(ready.split_at(len).0);
                this.output.taken += len;
                this.output.release_if_empty();
                continue;
            }
            let has_read = buf.remaining() < before;
            match this.unpack(buf, largest) {
                Ok(true) => continue,
                // What came before a bad chunk is good. The next call meets it again.
                Ok(false) | Err(_) if has_read => break,
                Ok(false) => {}
                Err(error) => return Poll::Ready(Err(error)),
            }

            // The caller's buffer is empty, and serves as scratch space.
            this.input.release_if_empty();
            let mut scratch = ReadBuf::new(buf.initialize_unfilled());
            ready!(Pin::new(&mut this.inner).poll_read(cx, &mut scratch))?;
            match scratch.filled() {
                [] if this.input.rest().is_empty() => break,
                [] => return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
                more => this.input.append(more),
            }
        }
        Poll::Ready(Ok(()))
    }
}
