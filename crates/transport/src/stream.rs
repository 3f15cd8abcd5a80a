use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use crate::{Address, HandshakeError, TlsSession};

/// The first byte of every TLS connection.
pub(crate) const TLS_HANDSHAKE: u8 = 0x16;

/// A connection: TCP, perhaps with TLS, perhaps with WebSocket on top.
///
/// What is written may wait in a bounded buffer until the stream is flushed.
#[derive(Debug)]
pub struct Stream {
    pub(crate) reader: Reader,
    pub(crate) writer: Writer,
    pub(crate) tls: Option<Box<TlsSession>>,
}

/// The half of a [`Stream`] that reads.
#[derive(Debug)]
pub struct Reader(pub(crate) ReadLayer);

/// The half of a [`Stream`] that writes.
#[derive(Debug)]
pub struct Writer(pub(crate) WriteLayer);

#[derive(Debug)]
pub(crate) enum ReadLayer {
    Tcp(OwnedReadHalf),
    #[cfg(feature = "tls")]
    Tls(Box<crate::tls::Decrypter>),
    #[cfg(feature = "websocket")]
    WebSocket(Box<crate::websocket::Receiver>),
}

#[derive(Debug)]
pub(crate) enum WriteLayer {
    Tcp(OwnedWriteHalf),
    #[cfg(feature = "tls")]
    Tls(Box<crate::tls::Encrypter>),
    #[cfg(feature = "websocket")]
    WebSocket(crate::websocket::Sender),
}

/// Evaluates `$body` with `$top` bound to whichever layer is on top.
macro_rules! on_top {
    ($kind:ident, $layer:expr, $top:ident => $body:expr) => {
        match $layer {
            $kind::Tcp($top) => $body,
            #[cfg(feature = "tls")]
            $kind::Tls($top) => $body,
            #[cfg(feature = "websocket")]
            $kind::WebSocket($top) => $body,
        }
    };
}

impl Stream {
    /// Resolves the name, and tries its addresses in turn. The caller sets the time limit.
    pub async fn dial(address: &Address) -> io::Result<Self> {
        let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
        socket.set_nodelay(true)?;
        Ok(socket.into())
    }

    /// Splits the stream, so that one task can read while another writes.
    pub fn into_split(self) -> (Reader, Writer) {
        (self.reader, self.writer)
    }

    /// What the TLS handshake agreed, if there was one.
    pub fn tls(&self) -> Option<&TlsSession> {
        self.tls.as_deref()
    }

    /// Whether the bytes go in WebSocket frames.
    pub fn is_websocket(&self) -> bool {
        match self.reader.0 {
            #[cfg(feature = "websocket")]
            ReadLayer::WebSocket(_) => true,
            _ => false,
        }
    }

    /// The other end.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        let peer = self.reader.socket().peer_addr()?;
        Ok(SocketAddr::new(peer.ip().to_canonical(), peer.port()))
    }

    /// This end.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.reader.socket().local_addr()
    }

    /// Waits for the peer's next byte, leaves it unread, and says whether it begins a TLS handshake.
    /// A peer that hangs up first gives [`io::ErrorKind::UnexpectedEof`]. It is safe to cancel.
    pub async fn starts_tls(&self) -> io::Result<bool> {
        let mut first = [0];
        match self.reader.socket().peek(&mut first).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(first == [TLS_HANDSHAKE]),
        }
    }

    pub(crate) fn into_socket(self) -> Result<TcpStream, HandshakeError> {
        let socket = match (self.reader.0, self.writer.0) {
            (ReadLayer::Tcp(reader), WriteLayer::Tcp(writer)) => reader.reunite(writer).ok(),
            #[cfg(any(feature = "tls", feature = "websocket"))]
            _ => None,
        };
        socket.ok_or_else(|| HandshakeError::refused("TLS can start only on plain TCP"))
    }
}

impl From<TcpStream> for Stream {
    fn from(socket: TcpStream) -> Self {
        let (reader, writer) = socket.into_split();
        let (reader, writer) = (ReadLayer::Tcp(reader), WriteLayer::Tcp(writer));
        Self { reader: Reader(reader), writer: Writer(writer), tls: None }
    }
}

impl Reader {
    pub(crate) fn socket(&self) -> &TcpStream {
        match &self.0 {
            ReadLayer::Tcp(half) => half.as_ref(),
            #[cfg(feature = "tls")]
            ReadLayer::Tls(half) => half.socket(),
            #[cfg(feature = "websocket")]
            ReadLayer::WebSocket(half) => half.socket(),
        }
    }
}

impl AsyncRead for Reader {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        on_top!(ReadLayer, &mut self.0, top => Pin::new(top).poll_read(cx, buf))
    }
}

impl AsyncWrite for Writer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        on_top!(WriteLayer, &mut self.0, top => Pin::new(top).poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        on_top!(WriteLayer, &mut self.0, top => Pin::new(top).poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_top!(WriteLayer, &mut self.0, top => Pin::new(top).poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_top!(WriteLayer, &mut self.0, top => Pin::new(top).poll_shutdown(cx))
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(cx, buf)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(cx)
    }
}
