//! A broker with authentication, and clients on its wire.

use std::sync::Arc;
use std::time::Duration;

use gnatwire_auth::{Auth, Options, ServerKey};
use gnatwire_core::access::{Authenticator, Denial, Grant, Login};
use gnatwire_core::accounts::AccountOptions;
use gnatwire_core::{Arrival, Broker};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

/// Far longer than anything takes, so that a fault fails a test and does not hang it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const VIOLATION: &str = "-ERR 'Authorization Violation'";

pub(crate) struct Rig {
    pub(crate) broker: Broker,
    pub(crate) auth: Auth,
}

/// The broker's options for these, with the accounts `A` and `B` unless there is an operator.
pub(crate) fn core_options(options: &Options) -> gnatwire_core::Options {
    let mut core = gnatwire_core::Options::default();
    if options.operator.is_none() {
        core.accounts.extend(["A", "B"].map(|name| (name.to_owned(), AccountOptions::default())));
    }
    core.system_account = options.system_account().or(core.system_account);
    core
}

fn patient(mut options: Options) -> Options {
    options.timeout.get_or_insert(PATIENCE);
    options
}

impl Rig {
    pub(crate) async fn start(options: Options) -> Self {
        let key = ServerKey::generate();
        let broker = Broker::with_id(core_options(&options), key.id().to_owned()).unwrap();
        let auth = Auth::start(&broker, patient(options), key).await.unwrap();
        Self { broker, auth }
    }

    pub(crate) fn reload(&self, options: Options) {
        self.auth.prepare(patient(options), &self.broker.options()).unwrap().apply();
    }

    pub(crate) fn authenticator(&self) -> Arc<dyn Authenticator> {
        self.broker.authenticator().unwrap()
    }

    pub(crate) async fn judge(&self, login: &Login) -> Result<Grant, Denial> {
        self.authenticator().authenticate(login).await
    }

    /// Connects, and reads `INFO`.
    pub(crate) async fn open(&self) -> Wire {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (reader, writer) = tokio::io::split(far);
        self.broker.serve(reader, writer, Arrival::default());
        let mut wire = Wire { stream: BufReader::new(near), info: Value::Null };
        wire.info = serde_json::from_str(&wire.any_line().await["INFO ".len()..]).unwrap();
        wire
    }

    /// Logs in with the `CONNECT` fields that `fields` makes of the nonce.
    pub(crate) async fn login(&self, fields: impl FnOnce(&str) -> Value) -> Result<Wire, String> {
        let mut wire = self.open().await;
        let mut connect = fields(wire.info["nonce"].as_str().unwrap_or(""));
        connect["verbose"] = json!(false);
        wire.send(&format!("CONNECT {connect}\r\nPING\r\n")).await;
        match wire.line().await {
            line if line == "PONG" => Ok(wire),
            line => Err(line),
        }
    }

    pub(crate) async fn password(&self, user: &str, password: &str) -> Result<Wire, String> {
        self.login(|_| json!({"user": user, "pass": password})).await
    }
}

#[derive(Debug)]
pub(crate) struct Wire {
    stream: BufReader<DuplexStream>,
    pub(crate) info: Value,
}

impl Wire {
    async fn send(&mut self, text: &str) {
        // If the server has hung up, the next read says so.
        let _ = self.stream.write_all(text.as_bytes()).await;
    }

    async fn any_line(&mut self) -> String {
        let mut line = String::new();
        tokio::time::timeout(PATIENCE, self.stream.read_line(&mut line)).await.unwrap().unwrap();
        line.trim_end().to_owned()
    }

    /// The next line that the server sends of its own accord. It is empty at the end.
    pub(crate) async fn line(&mut self) -> String {
        loop {
            match self.any_line().await {
                line if line.starts_with("INFO ") || line == "PING" => {}
                line => return line,
            }
        }
    }

    /// Sends `frames`, and lists the errors and the subjects of the messages up to a `PONG`.
    pub(crate) async fn exchange(&mut self, frames: &str) -> Vec<String> {
        self.send(&format!("{frames}PING\r\n")).await;
        let mut seen = Vec::new();
        loop {
            let line = self.line().await;
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["PONG"] => return seen,
                [""] => return [seen, vec!["closed".to_owned()]].concat(),
                ["MSG", subject, .., size] => {
                    let mut payload = vec![0; size.parse::<usize>().unwrap() + 2];
                    self.stream.read_exact(&mut payload).await.unwrap();
                    seen.push(subject.to_owned());
                }
                _ => seen.push(line),
            }
        }
    }

    pub(crate) async fn is_open(&mut self) -> bool {
        self.exchange("").await.is_empty()
    }

    pub(crate) async fn may_publish(&mut self, subject: &str) -> bool {
        let seen = self.exchange(&format!("PUB {subject} 0\r\n\r\n")).await;
        assert!(seen.iter().all(|line| line.contains("Permissions Violation")), "{seen:?}");
        seen.is_empty()
    }
}
