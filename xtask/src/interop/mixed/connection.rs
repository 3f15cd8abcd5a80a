//! A blocking client with any number of subscriptions.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, bail, ensure};

use super::PATIENCE;

/// A message, to send or as it arrived.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Message {
    pub(super) subject: String,
    pub(super) reply: String,
    /// The whole header block, or nothing.
    pub(super) headers: String,
    pub(super) body: String,
}

impl Message {
    pub(super) fn new(subject: impl Into<String>, body: impl ToString) -> Self {
        Self { subject: subject.into(), body: body.to_string(), ..Self::default() }
    }

    pub(super) fn is_no_responders(&self) -> bool {
        self.headers.starts_with("NATS/1.0 503")
    }

    pub(super) fn frame(&self) -> String {
        let Self { subject, reply, headers, body } = self;
        let size = headers.len() + body.len();
        match headers.len() {
            0 => format!("PUB {subject} {reply} {size}\r\n{body}\r\n"),
            head => format!("HPUB {subject} {reply} {head} {size}\r\n{headers}{body}\r\n"),
        }
    }
}

/// A message, and the id of the subscription that it was for.
pub(super) type Delivery = (String, Message);

#[derive(Debug)]
pub(super) struct Connection(BufReader<TcpStream>);

impl Connection {
    /// Logs in as the user that is named after `account`.
    pub(super) fn open(address: SocketAddr, account: &str) -> Result<Self> {
        let socket = TcpStream::connect_timeout(&address, PATIENCE)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let mut connection = Self(BufReader::new(socket));
        let options = serde_json::json!({
            "verbose": false, "headers": true, "no_responders": true,
            "user": account, "pass": "secret",
        });
        connection.send(&format!("CONNECT {options}\r\n"))?;
        Ok(connection)
    }

    pub(super) fn send(&mut self, text: &str) -> Result<()> {
        self.0.get_mut().write_all(text.as_bytes()).context("cannot send")
    }

    /// The next message.
    pub(super) fn receive(&mut self) -> Result<Delivery> {
        self.next()?.context("a PONG came that nobody asked for")
    }

    /// Waits until the server has dealt with all that was sent, and returns what came meanwhile.
    pub(super) fn sync(&mut self) -> Result<Vec<Delivery>> {
        self.send("PING\r\n")?;
        std::iter::from_fn(|| self.next().transpose()).collect()
    }

    /// The next message, or `None` for a PONG.
    fn next(&mut self) -> Result<Option<Delivery>> {
        loop {
            let mut line = String::new();
            let read = self.0.read_line(&mut line).context("nothing came")?;
            ensure!(read > 0, "the server closed the connection");
            let (subject, id, reply, head, size) =
                match *line.split_whitespace().collect::<Vec<_>>() {
                    ["MSG", subject, id, size] => (subject, id, "", "0", size),
                    ["MSG", subject, id, reply, size] => (subject, id, reply, "0", size),
                    ["HMSG", subject, id, head, size] => (subject, id, "", head, size),
                    ["HMSG", subject, id, reply, head, size] => (subject, id, reply, head, size),
                    ["PONG"] => return Ok(None),
                    ["PING"] => {
                        self.send("PONG\r\n")?;
                        continue;
                    }
                    ["INFO", ..] => continue,
                    _ => bail!("the server sent {line:?}"),
                };
            let mut content = String::new();
            (&mut self.0).take(size.parse::<u64>()? + 2).read_to_string(&mut content)?;
            let head = head.parse()?;
            let parts = content.strip_suffix("\r\n").and_then(|text| text.split_at_checked(head));
            let (headers, body) = parts.with_context(|| format!("{line:?} has wrong sizes"))?;
            let [subject, reply, headers, body] = [subject, reply, headers, body].map(String::from);
            return Ok(Some((id.into(), Message { subject, reply, headers, body })));
        }
    }
}
