//! A connection during its handshake. Everything here is bounded in bytes and in time.

use std::fmt::Display;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use gnatwire_auth::Verifier;
use gnatwire_core::CloseReason;
use gnatwire_core::stats::TlsInfo;
use gnatwire_proto::{Decoded, Dialect, Limits, Line, LinkConnect, LinkFrame, LinkInfo};
use gnatwire_transport::{Stream, TlsAcceptor, TlsConnector, TlsSession};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout, timeout_at};

use crate::link::LONGEST_LINE;
use crate::reason::quote;
use crate::s2::{self, Level};
use crate::{Authorization, LinkKind, Peer, Reason};

/// What a stranger may send before it has been authenticated.
const STRANGER_BUDGET: usize = 32 << 10;
const READ_STEP: usize = 4 << 10;
/// How long a peer that is refused has to take the reason.
const FAREWELL: Duration = Duration::from_millis(500);

pub(crate) type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub(crate) type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub(crate) struct Wire {
    io: Io,
    unread: Vec<u8>,
    /// How many more bytes may be read.
    budget: usize,
    deadline: Instant,
    /// Pings whose pongs have not been read.
    pings: u64,
    dialled: bool,
    local: IpAddr,
    remote: SocketAddr,
    tls: Option<TlsSession>,
    websocket: bool,
    level: Option<Level>,
}

enum Io {
    Whole(Stream),
    Compressed(Reader, Writer),
}

/// What is left of a wire when its link takes over.
pub(crate) struct Parts {
    pub(crate) reader: Reader,
    pub(crate) writer: Writer,
    pub(crate) unread: Vec<u8>,
    pub(crate) pings: u64,
    pub(crate) level: Option<Level>,
}

/// What a peer can open with.
pub(crate) enum Greeting {
    Info(Box<LinkInfo>),
    Connect(Box<LinkConnect>),
}

enum Opening {
    Info(Vec<u8>),
    Connect(Vec<u8>),
}

impl Wire {
    /// A connection that came in. The peer has `time` for the whole handshake.
    pub(crate) fn accepted(stream: Stream, time: Duration) -> Self {
        Self::new(stream, time, false, STRANGER_BUDGET)
    }

    /// A connection that this server made.
    pub(crate) fn dialled(stream: Stream, time: Duration) -> Self {
        Self::new(stream, time, true, LONGEST_LINE)
    }

    fn new(stream: Stream, time: Duration, dialled: bool, budget: usize) -> Self {
        // Only a connection that is already reset has no addresses, and its first read says so.
        let known = |address: io::Result<SocketAddr>| match address {
            Ok(address) => SocketAddr::new(address.ip().to_canonical(), address.port()),
            Err(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        };
        Self {
            unread: Vec::new(),
            budget,
            deadline: Instant::now() + time,
            pings: 0,
            dialled,
            local: known(stream.local_addr()).ip(),
            remote: known(stream.peer_addr()),
            tls: stream.tls().cloned(),
            websocket: stream.is_websocket(),
            level: None,
            io: Io::Whole(stream),
        }
    }

    /// The address of this server that the peer talks to.
    pub(crate) fn local_ip(&self) -> IpAddr {
        self.local
    }

    pub(crate) fn remote(&self) -> SocketAddr {
        self.remote
    }

    pub(crate) fn tls(&self) -> Option<&TlsSession> {
        self.tls.as_ref()
    }

    /// The other end, which has said `info` about itself.
    pub(crate) fn peer(&self, kind: LinkKind, info: &LinkInfo) -> Peer {
        Peer {
            link: 0,
            kind,
            server_id: quote(info.server_id.as_bytes()),
            server_name: quote(info.server_name.as_bytes()),
            cluster: quote(info.cluster.as_bytes()),
            version: quote(info.version.as_bytes()),
            address: self.remote,
            dialled: self.dialled,
            configured: false,
            is_hub: false,
            account: None,
            tls: self.tls().map(|tls| TlsInfo::new(tls.version, tls.cipher)),
            websocket: self.websocket,
        }
    }

    /// Lets a peer that has been authenticated send more.
    pub(crate) fn trust(&mut self) {
        self.budget = LONGEST_LINE;
        self.level.iter().for_each(|level| level.limit_blocks(None));
    }

    /// Waits for `work`, but not beyond the handshake's deadline.
    pub(crate) fn within<F: Future>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<F::Output, Reason>> + use<F> {
        let work = timeout_at(self.deadline, work);
        async { work.await.map_err(|_| Reason::Timeout) }
    }

    /// Whether `connect` has the user and password that are `wanted`, if any are.
    pub(crate) async fn admits(
        &mut self,
        wanted: Option<&Authorization>,
        verifier: &Verifier,
        connect: &LinkConnect,
    ) -> Result<bool, Reason> {
        let Some(wanted) = wanted else { return Ok(true) };
        let presented = (&*connect.user, &connect.pass);
        self.within(wanted.admits(verifier, presented, self.remote().ip())).await
    }

    /// Puts a layer such as TLS around the stream. That has a time limit of its own, and does not
    /// count against the handshake's.
    pub(crate) async fn upgrade<F, E>(self, layer: impl FnOnce(Stream) -> F) -> Result<Self, Reason>
    where
        F: Future<Output = Result<Stream, E>>,
        E: Display,
    {
        // Bytes that came in the clear must not pass for part of what follows.
        let (Io::Whole(stream), true) = (self.io, self.unread.is_empty()) else {
            return Err(Reason::Protocol("the peer sent frames in place of TLS".to_owned()));
        };
        let time = self.deadline.saturating_duration_since(Instant::now());
        let stream = layer(stream).await.map_err(|error| Reason::Transport(error.to_string()))?;
        Ok(Self::new(stream, time, self.dialled, self.budget))
    }

    pub(crate) async fn accept_tls(self, acceptor: &TlsAcceptor) -> Result<Self, Reason> {
        if !acceptor.admits(self.remote.ip()) {
            return Err(Reason::Refused("too many TLS handshakes from this address".to_owned()));
        }
        self.upgrade(|stream| acceptor.accept(stream)).await
    }

    pub(crate) async fn connect_tls(
        self,
        connector: &TlsConnector,
        host: &str,
    ) -> Result<Self, Reason> {
        self.upgrade(|stream| connector.connect(stream, host)).await
    }

    /// Makes both directions S2 streams from here on. `level` is what this side writes at.
    pub(crate) fn compress(self, level: Level) -> Self {
        let Io::Whole(stream) = self.io else { return self };
        let (reader, writer) = stream.into_split();
        level.limit_blocks((self.budget <= STRANGER_BUDGET).then_some(STRANGER_BUDGET));
        let reader = Box::new(s2::Reader::new(reader, self.unread, level.clone()));
        let io = Io::Compressed(reader, Box::new(s2::Writer::new(writer, level.clone())));
        Self { io, unread: Vec::new(), level: Some(level), ..self }
    }

    pub(crate) async fn send(&mut self, bytes: &[u8]) -> Result<(), Reason> {
        let (deadline, writer) = (self.deadline, self.io.writer());
        let written = timeout_at(deadline, async {
            writer.write_all(bytes).await?;
            writer.flush().await
        });
        written.await.map_err(|_| Reason::Timeout)?.map_err(|_| CloseReason::WriteError.into())
    }

    /// Reads the `INFO` that must come next.
    pub(crate) async fn info(&mut self) -> Result<LinkInfo, Reason> {
        match self.opening().await? {
            Opening::Info(json) => LinkInfo::from_json(&json).map_err(|e| unreadable("INFO", e)),
            Opening::Connect(_) => Err(Reason::Protocol("CONNECT in place of INFO".to_owned())),
        }
    }

    /// Reads the `CONNECT` that must come next.
    pub(crate) async fn connect(&mut self) -> Result<LinkConnect, Reason> {
        match self.opening().await? {
            Opening::Connect(json) => {
                LinkConnect::from_json(&json).map_err(|e| unreadable("CONNECT", e))
            }
            Opening::Info(_) => Err(Reason::Protocol("INFO in place of CONNECT".to_owned())),
        }
    }

    /// Reads whichever of the two comes next.
    pub(crate) async fn greeting(&mut self) -> Result<Greeting, Reason> {
        match self.opening().await? {
            Opening::Info(json) => LinkInfo::from_json(&json).map(|x| Greeting::Info(x.into())),
            Opening::Connect(json) => {
                LinkConnect::from_json(&json).map(|x| Greeting::Connect(x.into()))
            }
        }
        .map_err(|error| unreadable("handshake", error))
    }

    /// Finds out whether the peer has taken what was sent so far. None of the protocols says so; but
    /// a peer that refuses sends `-ERR` or closes, and so anything else will do.
    pub(crate) async fn confirm(&mut self) -> Result<(), Reason> {
        const REFUSAL: &[u8] = b"-ERR";
        // If the peer has closed, what it said before that is the better reason.
        let sent = self.send(b"PING\r\n").await;
        self.pings += 1;
        while self.unread.len() < REFUSAL.len() {
            self.fill().await?;
        }
        if self.unread.starts_with(REFUSAL) {
            self.opening().await?;
        }
        sent
    }

    /// As [`confirm`](Self::confirm), for a peer that has nothing else to say: its pong is read.
    pub(crate) async fn round_trip(&mut self) -> Result<(), Reason> {
        self.confirm().await?;
        while self.pings > 0 {
            if self.step().await?.is_some() {
                return Err(Reason::Protocol("a handshake frame out of turn".to_owned()));
            }
        }
        Ok(())
    }

    /// Tells the peer `text` in an `-ERR`, closes, and passes `reason` through.
    pub(crate) async fn refuse(mut self, text: &str, reason: Reason) -> Reason {
        let mut frame = Vec::new();
        LinkFrame::Error(Line::first_of(text)).encode(Dialect::Route, &mut frame);
        let farewell = async {
            self.io.writer().write_all(&frame).await?;
            self.io.writer().shutdown().await?;
            // Closing with unread bytes resets the connection, which can destroy the words above.
            let mut rest = self.io.reader().take(STRANGER_BUDGET as u64);
            tokio::io::copy(&mut rest, &mut tokio::io::sink()).await
        };
        let _ = timeout(FAREWELL, farewell).await;
        reason
    }

    pub(crate) fn into_parts(mut self) -> Parts {
        self.trust();
        let (reader, writer): (Reader, Writer) = match self.io {
            Io::Compressed(reader, writer) => (reader, writer),
            Io::Whole(stream) => {
                let (reader, writer) = stream.into_split();
                (Box::new(reader), Box::new(writer))
            }
        };
        Parts { reader, writer, unread: self.unread, pings: self.pings, level: self.level }
    }

    async fn opening(&mut self) -> Result<Opening, Reason> {
        loop {
            if let Some(opening) = self.step().await? {
                return Ok(opening);
            }
        }
    }

    /// Reads one frame.
    async fn step(&mut self) -> Result<Option<Opening>, Reason> {
        loop {
            let limits = Limits::new(LONGEST_LINE, 0);
            let (frame, len) = match LinkFrame::decode(&self.unread, Dialect::Route, limits) {
                Ok(Decoded::Frame(frame, len)) => (frame, len),
                Ok(Decoded::Incomplete(_)) => {
                    self.fill().await?;
                    continue;
                }
                // A TLS record starts with its type, from 20 to 23.
                Err(_) if matches!(self.unread[..], [20..=23, ..]) => {
                    let problem = "the peer speaks TLS, which is not set up here";
                    return Err(Reason::Transport(problem.to_owned()));
                }
                Err(error) => return Err(unreadable("handshake", error)),
            };
            let is_ping = frame == LinkFrame::Ping;
            let opening = match frame {
                LinkFrame::Info(json) => Some(Opening::Info(json.to_vec())),
                LinkFrame::Connect(json) => Some(Opening::Connect(json.to_vec())),
                LinkFrame::Error(text) => return Err(Reason::PeerError(quote(&text))),
                LinkFrame::Pong => {
                    self.pings = self.pings.saturating_sub(1);
                    None
                }
                LinkFrame::Ping | LinkFrame::Ok => None,
                _ => return Err(Reason::Protocol("traffic before the handshake".to_owned())),
            };
            self.unread.drain(..len);
            if is_ping {
                self.send(b"PONG\r\n").await?;
            }
            return Ok(opening);
        }
    }

    async fn fill(&mut self) -> Result<(), Reason> {
        if self.budget == 0 {
            return Err(Reason::Protocol("the handshake is too long".to_owned()));
        }
        // Each read has the line parsed again, so a long one is read in growing steps.
        let step = self.budget.min(READ_STEP.max(self.unread.len()));
        self.unread.reserve(step);
        let mut reader = self.io.reader().take(step as u64);
        match timeout_at(self.deadline, reader.read_buf(&mut self.unread)).await {
            Ok(Ok(0)) => return Err(Reason::PeerClosed),
            Ok(Ok(len)) => self.budget -= len,
            // That is how TLS 1.3 tells the side that dialled that its certificate is not trusted.
            Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                return Err(Reason::Transport(error.to_string()));
            }
            Ok(Err(_)) => return Err(CloseReason::ReadError.into()),
            Err(_) => return Err(Reason::Timeout),
        }
        Ok(())
    }
}

impl Io {
    fn reader(&mut self) -> &mut (dyn AsyncRead + Send + Unpin) {
        match self {
            Self::Whole(stream) => stream,
            Self::Compressed(reader, _) => reader,
        }
    }

    fn writer(&mut self) -> &mut (dyn AsyncWrite + Send + Unpin) {
        match self {
            Self::Whole(stream) => stream,
            Self::Compressed(_, writer) => writer,
        }
    }
}

fn unreadable(what: &str, error: impl Display) -> Reason {
    Reason::Protocol(format!("the peer's {what} cannot be read: {error}"))
}
