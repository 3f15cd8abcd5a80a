//! An established TLS connection, as two halves.
//!
//! tokio-rustls makes the handshake, but its stream has no halves, and it reads the socket 4 KiB at a
//! time. Here each half owns its side of the socket and the two share only rustls's state. One
//! system call reads up to 64 KiB, outside the lock; one writes all the records of a batch. An idle
//! connection holds rustls's 4 KiB buffer and none of ours.

use std::io::{self, BufRead, ErrorKind, IoSlice, Write};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use rustls::Connection;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use crate::KeyPin;
use crate::tls::sides::Current;

/// The most ciphertext that is read at once.
const LARGEST_READ: usize = 64 << 10;
/// A read may take this much however little the caller wants, as a record is useless until whole.
const SMALLEST_READ: usize = 4 << 10;
/// The most ciphertext that waits for a slow socket.
const MOST_UNSENT: usize = 128 << 10;

#[derive(Debug)]
struct Shared {
    connection: Mutex<Connection>,
    key: Option<KeyPin>,
    current: Current,
}

impl Shared {
    /// Asked before every read and write, so nothing passes once a reload has removed the pin.
    fn check_pin(&self) -> io::Result<()> {
        let loaded = self.current.load();
        let pins = &loaded.options.pinned_certs;
        let cause = match self.key {
            _ if pins.is_empty() => return Ok(()),
            Some(key) if pins.contains(&key) => return Ok(()),
            Some(key) => format!("the peer's key {key} is not in pinned_certs"),
            None => "the peer showed no certificate, and there are pinned_certs".to_owned(),
        };
        Err(io::Error::new(ErrorKind::PermissionDenied, cause))
    }
}

pub(super) fn split(
    socket: TcpStream,
    mut connection: Connection,
    key: Option<KeyPin>,
    current: Current,
) -> io::Result<(Decrypter, Encrypter)> {
    connection.set_buffer_limit(Some(MOST_UNSENT));
    let shared = Arc::new(Shared { connection: Mutex::new(connection), key, current });
    shared.check_pin()?;
    let (reader, writer) = socket.into_split();
    Ok((
        Decrypter {
            socket: reader,
            shared: Arc::clone(&shared),
            unread: Bytes::new(),
            grown: true,
        },
        Encrypter { socket: writer, shared },
    ))
}

#[derive(Debug)]
pub(crate) struct Decrypter {
    socket: OwnedReadHalf,
    shared: Arc<Shared>,
    /// Ciphertext for which the caller's buffer had no room.
    unread: Bytes,
    /// rustls may have enlarged its buffer for a long record.
    grown: bool,
}

impl Decrypter {
    pub(crate) fn socket(&self) -> &TcpStream {
        self.socket.as_ref()
    }

    /// Decrypts until `input` is used up or `out` is full. Says whether the peer has ended its side.
    fn decrypt(&self, input: &mut &[u8], out: &mut ReadBuf<'_>) -> io::Result<bool> {
        let mut connection = self.shared.connection.lock();
        while out.remaining() > 0 {
            let mut plaintext = connection.reader();
            match plaintext.fill_buf() {
                Ok([]) => return Ok(true),
                Ok(chunk) => {
                    let len = chunk.len().min(out.remaining());
                    out.put_slice(&chunk[..len]);
                    plaintext.consume(len);
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) if input.is_empty() => break,
                Err(_) => {
                    connection.read_tls(input)?;
                    if let Err(error) = connection.process_new_packets() {
                        // The alert tells the peer why, if the socket takes it at once.
                        let socket = self.socket();
                        let _ =
                            connection.write_tls(&mut Sink(|all| socket.try_write_vectored(all)));
                        return Err(io::Error::new(ErrorKind::InvalidData, error));
                    }
                }
            }
        }
        Ok(false)
    }

    /// rustls shrinks its buffer only as it is about to read.
    fn rest(&mut self) {
        struct Nothing;
        impl io::Read for Nothing {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(ErrorKind::WouldBlock.into())
            }
        }
        if std::mem::take(&mut self.grown) {
            let _ = self.shared.connection.lock().read_tls(&mut Nothing);
        }
    }
}

impl AsyncRead for Decrypter {
    /// Many clients close the socket with no `close_notify`. That is an ordinary end here, as NATS
    /// frames carry their own lengths and a cut one is never delivered.
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (this, start) = (self.get_mut(), out.filled().len());
        this.shared.check_pin()?;
        let mut unread = &this.unread[..];
        let mut ended = this.decrypt(&mut unread, out)?;
        match unread.len() {
            0 => this.unread = Bytes::new(),
            left => this.unread.advance(this.unread.len() - left),
        }
        // tokio's budget ends this loop for a peer that sends records with nothing in them.
        while !ended && out.filled().len() == start && out.remaining() > 0 {
            let mut space = [MaybeUninit::uninit(); LARGEST_READ];
            let most = out.remaining().clamp(SMALLEST_READ, LARGEST_READ);
            let mut read = ReadBuf::uninit(&mut space[..most]);
            if Pin::new(&mut this.socket).poll_read(cx, &mut read)?.is_pending() {
                this.rest();
                return Poll::Pending;
            }
            let mut input = read.filled();
            this.grown = true;
            ended = input.is_empty() || this.decrypt(&mut input, out)?;
            this.unread = Bytes::copy_from_slice(input);
        }
        Poll::Ready(Ok(()))
    }
}

#[derive(Debug)]
pub(crate) struct Encrypter {
    socket: OwnedWriteHalf,
    shared: Arc<Shared>,
}

/// Writes the records that wait.
fn poll_send(
    connection: &mut Connection,
    socket: &mut OwnedWriteHalf,
    cx: &mut Context<'_>,
) -> Poll<io::Result<()>> {
    let mut sink = Sink(|slices| match Pin::new(&mut *socket).poll_write_vectored(cx, slices) {
        Poll::Ready(written) => written,
        Poll::Pending => Err(ErrorKind::WouldBlock.into()),
    });
    while connection.wants_write() {
        match connection.write_tls(&mut sink) {
            Ok(0) => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Poll::Pending,
            Err(error) => return Poll::Ready(Err(error)),
        }
    }
    Poll::Ready(Ok(()))
}

impl AsyncWrite for Encrypter {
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
        let Self { socket, shared } = self.get_mut();
        shared.check_pin()?;
        let mut connection = shared.connection.lock();
        ready!(poll_send(&mut connection, socket, cx))?;
        let taken = connection.writer().write_vectored(slices)?;
        // What the socket leaves goes with the next write or flush.
        let _ = poll_send(&mut connection, socket, cx)?;
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, shared } = self.get_mut();
        poll_send(&mut shared.connection.lock(), socket, cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // rustls sends it once, however often it is asked.
        self.shared.connection.lock().send_close_notify();
        ready!(self.as_mut().poll_flush(cx))?;
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

/// A vectored write that does not wait, in the form that rustls takes.
struct Sink<F: FnMut(&[IoSlice<'_>]) -> io::Result<usize>>(F);

impl<F: FnMut(&[IoSlice<'_>]) -> io::Result<usize>> Write for Sink<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
