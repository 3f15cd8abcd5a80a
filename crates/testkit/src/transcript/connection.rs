//! A raw client connection that compares what arrives with what should.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::text::show;
use super::{Object, pattern};
use crate::message::{Message, payload_size};

/// The longest that any one step waits.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
const MAX_LINE: u64 = 1 << 20;
const PING: &[u8] = b"PING\r\n";
const PONG: &[u8] = b"PONG\r\n";

#[derive(Debug)]
pub(super) struct Connection {
    socket: BufReader<TcpStream>,
    /// What is left of a frame that an expectation has matched in part.
    unmatched: VecDeque<u8>,
}

impl Connection {
    pub(super) fn open(addr: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect_timeout(&addr, PATIENCE).context("cannot connect")?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { socket: BufReader::new(socket), unmatched: VecDeque::new() })
    }

    /// A server may hang up in mid-write. Whether it should have is for the next expectation to say.
    pub(super) fn send(&mut self, bytes: &[u8]) -> Result<()> {
        match self.socket.get_mut().write_all(bytes) {
            Err(error) if !is_hang_up(&error) => Err(error).context("cannot send"),
            _ => Ok(()),
        }
    }

    pub(super) fn drip(&mut self, bytes: &[u8]) -> Result<()> {
        for byte in bytes.chunks(1) {
            self.send(byte)?;
            thread::yield_now();
        }
        Ok(())
    }

    pub(super) fn expect(&mut self, expected: &[u8]) -> Result<()> {
        let mut rest = expected;
        while !rest.is_empty() {
            let frame = self
                .frame(rest.starts_with(PING))
                .with_context(|| format!("expected {}", show(rest)))?;
            let same = frame.iter().zip(rest).take_while(|(got, wanted)| got == wanted).count();
            ensure!(
                same == frame.len().min(rest.len()),
                "expected {}, got {} (they differ at byte {same})",
                show(rest),
                show(&frame)
            );
            rest = &rest[same..];
            self.unmatched = frame.into();
            self.unmatched.drain(..same);
        }
        Ok(())
    }

    pub(super) fn expect_any_order(&mut self, frames: &[Vec<u8>]) -> Result<()> {
        let mut missing: Vec<&[u8]> = frames.iter().map(Vec::as_slice).collect();
        while !missing.is_empty() {
            let wanted = || format!("expected any frame of {}", show(&missing.concat()));
            let frame = self.frame(false).with_context(wanted)?;
            let Some(index) = missing.iter().position(|candidate| *candidate == frame) else {
                bail!("{}, got {}", wanted(), show(&frame));
            };
            missing.remove(index);
        }
        Ok(())
    }

    /// Expects an INFO with these fields, where `"*"` is any value and `null` is an absent field.
    pub(super) fn expect_info(&mut self, fields: &Object) -> Result<()> {
        let frame = self.frame(false).context("expected INFO")?;
        let info: Object = frame
            .strip_prefix(b"INFO ")
            .and_then(|rest| serde_json::from_slice(rest.strip_suffix(b"\r\n")?).ok())
            .with_context(|| format!("expected INFO, got {}", show(&frame)))?;
        for (key, wanted) in fields {
            let got = info.get(key).unwrap_or(&Value::Null);
            let matches = if wanted == "*" { !got.is_null() } else { got == wanted };
            ensure!(matches, "expected INFO with {key:?}: {wanted}, got {got}");
        }
        Ok(())
    }

    pub(super) fn expect_message(&mut self, wanted: &Value) -> Result<Message> {
        let frame = self.frame(false).with_context(|| format!("expected {wanted}"))?;
        let message = Message::parse(&frame)?;
        let got = message.to_value();
        pattern::check("", wanted, &got).map_err(|error| anyhow!("{error}, in {got}"))?;
        Ok(message)
    }

    pub(super) fn expect_closed(&mut self) -> Result<()> {
        match self.next_frame(false).context("expected the server to close")? {
            Some(frame) => bail!("expected the server to close, got {}", show(&frame)),
            None => Ok(()),
        }
    }

    /// A round trip that shows that nothing else has arrived.
    pub(super) fn sync(&mut self) -> Result<()> {
        self.send(PING)?;
        let frame = self.frame(false).context("expected an open connection")?;
        ensure!(frame == PONG, "expected nothing more, got {}", show(&frame));
        Ok(())
    }

    /// All that arrives before the answer to a PING.
    pub(super) fn collect(&mut self) -> Result<Vec<u8>> {
        self.send(PING)?;
        let deadline = Instant::now() + PATIENCE;
        let mut arrived = Vec::new();
        loop {
            let frame = self.frame(false).context("expected an open connection")?;
            if frame == PONG {
                return Ok(arrived);
            }
            ensure!(Instant::now() < deadline, "no PONG came in {PATIENCE:?}");
            arrived.extend(frame);
        }
    }

    fn frame(&mut self, want_ping: bool) -> Result<Vec<u8>> {
        self.next_frame(want_ping)?.context("the server closed the connection")
    }

    /// The next frame, or `None` once closed. A server pings when it likes, so a PING that nobody
    /// is waiting for is passed over.
    fn next_frame(&mut self, want_ping: bool) -> Result<Option<Vec<u8>>> {
        if !self.unmatched.is_empty() {
            return Ok(Some(std::mem::take(&mut self.unmatched).into()));
        }
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let mut frame = Vec::new();
            match self.read_frame(&mut frame) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) =>
                {
                    ensure!(frame.is_empty(), "only {} came in {PATIENCE:?}", show(&frame));
                    break;
                }
                Err(error) if !is_hang_up(&error) => return Err(error.into()),
                _ if frame == PING && !want_ping => {}
                _ => return Ok(Some(frame).filter(|frame| !frame.is_empty())),
            }
        }
        bail!("nothing came in {PATIENCE:?}")
    }

    fn read_frame(&mut self, frame: &mut Vec<u8>) -> io::Result<()> {
        (&mut self.socket).take(MAX_LINE).read_until(b'\n', frame)?;
        if let Some(size) = payload_size(frame) {
            (&mut self.socket).take(u64::from(size) + 2).read_to_end(frame)?;
        }
        Ok(())
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset)
}
