//! Cuts the bytes from a server into checked messages and control lines.

use std::io::{self, Read};

use anyhow::{Result, bail, ensure};

use super::delivery::Delivery;
use super::frame::{MessageId, Template};

/// The buffer starts small, for the sake of idle connections, and doubles when a read fills it.
const FIRST_BUFFER: usize = 1024;
const LARGEST_BUFFER: usize = 256 * 1024;
const LONGEST_LINE: usize = 64 * 1024;

/// Something that a server may send. Anything else, `-ERR` included, fails the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Message(MessageId),
    Info,
    Ping,
    Pong,
}

/// One connection's received bytes.
#[derive(Debug)]
pub(crate) struct Inbox {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    expected: Option<Template>,
}

impl Inbox {
    /// An inbox that accepts no messages yet.
    pub(crate) fn new() -> Self {
        Self { buffer: vec![0; FIRST_BUFFER], start: 0, end: 0, expected: None }
    }

    /// Accepts messages that match `template` from now on.
    pub(crate) fn accept(&mut self, template: Template) {
        self.expected = Some(template);
    }

    /// Reads once, and returns the number of bytes. Take every event before reading again.
    pub(crate) fn fill(&mut self, mut source: impl Read) -> io::Result<usize> {
        if self.end == self.buffer.len() && self.buffer.len() < LARGEST_BUFFER {
            self.buffer.resize(self.buffer.len() * 2, 0);
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let count = source.read(&mut self.buffer[self.end..])?;
        self.end += count;
        Ok(count)
    }

    /// The next event, if all of it has arrived.
    #[inline]
    pub(crate) fn next_event(&mut self) -> Result<Option<Event>> {
        let bytes = &self.buffer[self.start..self.end];
        if let Some(template) = &mut self.expected
            && bytes.starts_with(b"MSG ")
            && let Some(frame) = bytes.get(..template.len())
        {
            self.start += frame.len();
            return Ok(Some(Event::Message(template.check(frame)?)));
        }
        self.next_line()
    }

    /// Hands over each whole message, up to the next control line. Returns that, if it has arrived.
    #[inline]
    pub(crate) fn deliveries(
        &mut self,
        mut deliver: impl FnMut(Delivery<'_>) -> Result<()>,
    ) -> Result<Option<Event>> {
        loop {
            let bytes = &self.buffer[self.start..self.end];
            if !bytes.starts_with(b"MSG ") && !bytes.starts_with(b"HMSG ") {
                return self.next_line();
            }
            let Some(delivery) = Delivery::cut(bytes)? else { return Ok(None) };
            self.start += delivery.len();
            deliver(delivery)?;
        }
    }

    #[cold]
    fn next_line(&mut self) -> Result<Option<Event>> {
        let bytes = &self.buffer[self.start..self.end];
        let Some(end) = bytes.iter().position(|byte| *byte == b'\n') else {
            ensure!(bytes.len() < LONGEST_LINE, "the server sent an endless line");
            return Ok(None);
        };
        let line = &bytes[..=end];
        let awaits_payload = |template: &Template| template.line_len() == line.len();
        let event = match line {
            b"PING\r\n" => Event::Ping,
            b"PONG\r\n" => Event::Pong,
            _ if line.starts_with(b"INFO ") => Event::Info,
            _ if line.starts_with(b"MSG ")
                && self.expected.as_ref().is_some_and(awaits_payload) =>
            {
                return Ok(None);
            }
            _ => bail!("the server sent \"{}\"", line[..line.len().min(200)].escape_ascii()),
        };
        self.start += line.len();
        Ok(Some(event))
    }
}
