//! A small blocking client, for tests that work with messages rather than bytes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::message::{self, Message};

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_LINE: u64 = 1 << 20;
const INBOX: &str = "_INBOX.testkit";

/// A connection with one inbox. No call waits for more than ten seconds.
#[derive(Debug)]
pub struct Client {
    socket: BufReader<TcpStream>,
}

impl Client {
    /// Connects, with headers and "no responders" on.
    ///
    /// # Errors
    /// When the server cannot be reached.
    pub fn connect(addr: SocketAddr) -> Result<Self> {
        let mut socket = TcpStream::connect_timeout(&addr, PATIENCE).context("cannot connect")?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let options = r#"{"verbose":false,"headers":true,"no_responders":true}"#;
        socket.write_all(format!("CONNECT {options}\r\nSUB {INBOX} 1\r\n").as_bytes())?;
        Ok(Self { socket: BufReader::new(socket) })
    }

    /// Publishes with the inbox as the reply subject, and returns the next message. Each of
    /// `headers` is a line such as `Name: value`.
    ///
    /// # Errors
    /// As for [`receive`](Self::receive).
    pub fn request(&mut self, subject: &str, headers: &[String], body: &str) -> Result<Message> {
        self.send(subject, headers, body)?;
        self.receive().with_context(|| format!("no answer on {subject}"))
    }

    /// As [`request`](Self::request), without waiting.
    ///
    /// # Errors
    /// When the connection is broken.
    pub fn send(&mut self, subject: &str, headers: &[String], body: &str) -> Result<()> {
        let frame = message::publish(subject, Some(INBOX), headers, body.as_bytes());
        self.socket.get_mut().write_all(&frame).context("cannot send")
    }

    /// Calls `$JS.API.{operation}`, and returns the response.
    ///
    /// # Errors
    /// When there is none, or it reports an error.
    pub fn api(&mut self, operation: &str, body: &str) -> Result<Value> {
        let answer = self.request(&format!("$JS.API.{operation}"), &[], body)?;
        let response = answer.json().filter(|response| response.get("error").is_none());
        response.with_context(|| format!("{operation} was answered with {}", answer.to_value()))
    }

    /// The next message.
    ///
    /// # Errors
    /// When none comes, or the server sends an error or closes.
    pub fn receive(&mut self) -> Result<Message> {
        loop {
            let mut frame = Vec::new();
            let read = (&mut self.socket).take(MAX_LINE).read_until(b'\n', &mut frame);
            ensure!(read.context("nothing came")? > 0, "the server closed the connection");
            if let Some(size) = message::payload_size(&frame) {
                (&mut self.socket).take(u64::from(size) + 2).read_to_end(&mut frame)?;
                return Message::parse(&frame);
            } else if frame == b"PING\r\n" {
                self.socket.get_mut().write_all(b"PONG\r\n")?;
            } else if !frame.starts_with(b"INFO ") {
                bail!("the server sent `{}`", frame.escape_ascii());
            }
        }
    }
}
