//! A client connection on a raw socket.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::delivery::Delivery;
use super::frame::{MessageId, Template};
use super::inbox::{Event, Inbox};
use super::socket::Socket;

/// How long the server may keep the generator waiting before the run fails.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

/// What today's client libraries ask for.
const CONNECT: &[u8] = b"CONNECT {\"verbose\":false,\"pedantic\":false,\"protocol\":1,\
    \"echo\":true,\"headers\":true,\"no_responders\":true,\"lang\":\"rust\",\"version\":\"0\"}\r\n";

/// A connection that answers the server's pings, and skips its `INFO` updates.
///
/// It starts out blocking, for [`receive`](Self::receive) and [`flush`](Self::flush). Set it
/// non-blocking to [`exchange`](Self::exchange) on many from one thread.
#[derive(Debug)]
pub(crate) struct Connection {
    socket: Socket,
    inbox: Inbox,
    /// What the socket has not taken yet. The workload's window bounds it.
    unsent: Vec<u8>,
}

impl Connection {
    /// Waits for `INFO` and sends `CONNECT`.
    pub(crate) fn open(server: SocketAddr) -> Result<Self> {
        Self::open_as(server, CONNECT)
    }

    /// The same, with another `CONNECT`.
    pub(crate) fn open_as(server: SocketAddr, connect: &[u8]) -> Result<Self> {
        let mut connection = Self::greeted(server)?;
        connection.send(connect)?;
        Ok(connection)
    }

    /// As [`open`](Self::open), with TLS if an authority is given.
    pub(crate) fn open_with(server: SocketAddr, authority: Option<&str>) -> Result<Self> {
        let mut connection = Self::greeted(server)?;
        authority.map(|authority| connection.socket.secure(authority)).transpose()?;
        connection.send(CONNECT)?;
        Ok(connection)
    }

    fn greeted(server: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect_timeout(&server, PATIENCE)
            .with_context(|| format!("cannot connect to {server}"))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        // Close with a reset: thousands of sockets in TIME_WAIT would use up later runs' ports.
        rustix::net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
        let mut connection =
            Self { socket: Socket::new(socket), inbox: Inbox::new(), unsent: Vec::new() };
        ensure!(connection.wait()? == Event::Info, "the server did not begin with INFO");
        Ok(connection)
    }

    /// Subscribes with sid 1 to `filter`, which may end in a queue name, and waits until it holds.
    pub(crate) fn subscribed(server: SocketAddr, filter: &str) -> Result<Self> {
        Self::open(server)?.subscribe(filter, 1)
    }

    /// The same on this connection, with any sid.
    pub(crate) fn subscribe(mut self, filter: &str, sid: usize) -> Result<Self> {
        self.send(format!("SUB {filter} {sid}\r\n").as_bytes())?;
        self.flush()?;
        Ok(self)
    }

    /// Accepts messages that match `template` from now on.
    pub(crate) fn accept(&mut self, template: Template) {
        self.inbox.accept(template);
    }

    pub(crate) fn set_nonblocking(&self, nonblocking: bool) -> Result<()> {
        Ok(self.socket.tcp.set_nonblocking(nonblocking)?)
    }

    /// Writes whole frames, and keeps what the socket does not take for later.
    pub(crate) fn send(&mut self, frames: &[u8]) -> Result<()> {
        let written = if self.is_backed_up() { 0 } else { Self::write(&mut self.socket, frames)? };
        self.unsent.extend_from_slice(&frames[written..]);
        Ok(())
    }

    /// Whether the socket has yet to take something that was sent.
    pub(crate) fn is_backed_up(&self) -> bool {
        !self.unsent.is_empty() || self.socket.is_backed_up()
    }

    /// Waits for one message.
    pub(crate) fn receive(&mut self) -> Result<MessageId> {
        loop {
            match self.wait()? {
                Event::Message(id) => return Ok(id),
                Event::Pong => bail!("the server sent a PONG that nobody asked for"),
                Event::Info | Event::Ping => {}
            }
        }
    }

    /// Waits until the server has handled everything sent so far. No message may arrive meanwhile.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.send(b"PING\r\n")?;
        loop {
            match self.wait()? {
                Event::Message(id) => bail!("one message too many: {id:?}"),
                Event::Pong => return Ok(()),
                Event::Info | Event::Ping => {}
            }
        }
    }

    /// What to poll for before [`exchange`](Self::exchange).
    pub(crate) fn interest(&self) -> PollFd<'_> {
        let write = if self.is_backed_up() { PollFlags::OUT } else { PollFlags::empty() };
        PollFd::new(&self.socket.tcp, PollFlags::IN | write)
    }

    /// Sleeps until one of `connections` is ready, or for `time`. Returns those that are.
    pub(crate) fn ready<'a>(
        connections: impl IntoIterator<Item = &'a Self>,
        time: Duration,
    ) -> Result<Vec<usize>> {
        let (mut interests, time) = (
            connections.into_iter().map(Self::interest).collect::<Vec<_>>(),
            Timespec::try_from(time)?,
        );
        rustix::io::retry_on_intr(|| poll(&mut interests, Some(&time)))?;
        Ok((0..interests.len()).filter(|&index| !interests[index].revents().is_empty()).collect())
    }

    /// Writes once if need be, reads once, and hands each message that arrived to `deliver`.
    pub(crate) fn exchange(
        &mut self,
        mut deliver: impl FnMut(MessageId) -> Result<()>,
    ) -> Result<()> {
        if self.is_backed_up() {
            self.write_unsent()?;
        }
        loop {
            self.read()?;
            while let Some(event) = self.inbox.next_event()? {
                match event {
                    Event::Message(id) => deliver(id)?,
                    Event::Ping => self.send(b"PONG\r\n")?,
                    Event::Pong => bail!("the server sent a PONG that nobody asked for"),
                    Event::Info => {}
                }
            }
            if !self.socket.has_more {
                return Ok(());
            }
        }
    }

    /// As [`exchange`](Self::exchange), for messages of any length. Returns whether any bytes arrived.
    pub(crate) fn exchange_deliveries(
        &mut self,
        mut deliver: impl FnMut(Delivery<'_>) -> Result<()>,
    ) -> Result<bool> {
        if self.is_backed_up() {
            self.write_unsent()?;
        }
        let arrived = self.read()?;
        while let Some(event) = self.inbox.deliveries(&mut deliver)? {
            match event {
                Event::Ping => self.send(b"PONG\r\n")?,
                Event::Info => {}
                Event::Pong | Event::Message(_) => bail!("nobody asked for {event:?}"),
            }
        }
        Ok(arrived)
    }

    /// Blocks until the next event.
    fn wait(&mut self) -> Result<Event> {
        loop {
            while self.is_backed_up() {
                ensure!(self.write_unsent()?, "the server read nothing for {PATIENCE:?}");
            }
            if let Some(event) = self.inbox.next_event()? {
                if event == Event::Ping {
                    self.send(b"PONG\r\n")?;
                }
                return Ok(event);
            }
            ensure!(self.read()?, "the server sent nothing for {PATIENCE:?}");
        }
    }

    /// Returns whether anything arrived.
    fn read(&mut self) -> Result<bool> {
        loop {
            match self.inbox.fill(&mut self.socket) {
                Ok(0) => bail!("the server closed the connection"),
                Ok(_) => return Ok(true),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error).context("cannot read from the server"),
            }
        }
    }

    /// Returns whether the socket took anything.
    fn write_unsent(&mut self) -> Result<bool> {
        let written = Self::write(&mut self.socket, &self.unsent)?;
        self.unsent.drain(..written);
        Ok(written > 0)
    }

    fn write(socket: &mut Socket, bytes: &[u8]) -> Result<usize> {
        loop {
            match socket.write(bytes) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(0),
                result => return result.context("cannot write to the server"),
            }
        }
    }
}
