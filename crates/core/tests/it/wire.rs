//! A protocol client on an in-memory stream.

use gnatwire_core::{Arrival, Broker};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

pub(crate) struct Wire(pub(crate) BufReader<DuplexStream>);

impl Wire {
    /// Connects, and reads the greeting.
    pub(crate) async fn open(broker: &Broker) -> (Self, String) {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let (reader, writer) = tokio::io::split(theirs);
        broker.serve(reader, writer, Arrival::default());
        let mut wire = Self(BufReader::new(ours));
        let info = wire.line().await;
        (wire, info)
    }

    /// Connects as `user`, and sends `then`.
    pub(crate) async fn login(broker: &Broker, user: &str, then: &str) -> Self {
        let (mut wire, _) = Self::open(broker).await;
        wire.send(hello(user) + then).await;
        wire.sync().await;
        wire
    }

    /// Sends `bytes`, and returns the lines that come before the answer to a ping, but empty ones.
    pub(crate) async fn ask(&mut self, bytes: impl AsRef<[u8]>) -> Vec<String> {
        self.send([bytes.as_ref(), b"PING\r\n"].concat()).await;
        let mut lines = Vec::new();
        while !self.0.fill_buf().await.unwrap().is_empty() {
            match self.frame().await {
                pong if pong == "PONG" => return lines,
                line => lines.extend((!line.is_empty()).then_some(line)),
            }
        }
        lines.into_iter().chain(["closed".to_owned()]).collect()
    }

    /// Connects through a pipe that holds `capacity` bytes each way, and sends `then`.
    pub(crate) async fn connect(broker: &Broker, capacity: usize, then: &str) -> Self {
        let (ours, theirs) = tokio::io::duplex(capacity);
        let (reader, writer) = tokio::io::split(theirs);
        broker.serve(reader, writer, Arrival::default());
        let mut wire = Self(BufReader::new(ours));
        assert!(wire.line().await.starts_with("INFO {"));
        wire.send(
            "CONNECT {\"verbose\":false,\"pedantic\":false,\"headers\":true,\"protocol\":1}\r\n",
        )
        .await;
        wire.sync().await;
        assert!(wire.line().await.contains("\"connect_info\":true"));
        wire.send(then).await;
        wire.sync().await;
        wire
    }

    pub(crate) async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    /// The next line without its end; empty once the stream has closed.
    pub(crate) async fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        line.trim_end().to_owned()
    }

    /// The same, answering pings.
    pub(crate) async fn frame(&mut self) -> String {
        loop {
            match self.line().await {
                ping if ping == "PING" => self.send("PONG\r\n").await,
                line => return line,
            }
        }
    }

    /// The payload of the next frame, which must be a message.
    pub(crate) async fn payload(&mut self) -> Vec<u8> {
        let line = self.frame().await;
        assert!(line.starts_with("MSG "), "{line:?}");
        let size: usize = line.rsplit(' ').next().unwrap().parse().unwrap();
        let mut payload = vec![0; size + 2];
        self.0.read_exact(&mut payload).await.unwrap();
        assert_eq!(payload.split_off(size), b"\r\n");
        payload
    }

    /// Checks that the server has acted on all that was sent, and has nothing to say.
    pub(crate) async fn sync(&mut self) {
        self.send("PING\r\n").await;
        assert_eq!(self.frame().await, "PONG");
    }
}

pub(crate) fn hello(user: &str) -> String {
    let terms = r#""verbose":false,"pedantic":false,"headers":true,"no_responders":true"#;
    format!("CONNECT {{{terms},\"user\":\"{user}\"}}\r\n")
}

pub(crate) fn publish(subject: &str, payload: &[u8]) -> Vec<u8> {
    [format!("PUB {subject} {}\r\n", payload.len()).as_bytes(), payload, b"\r\n"].concat()
}
