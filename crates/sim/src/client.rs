//! What clients do: requests through any server, with time-outs and retries.

use std::fmt;
use std::time::Duration;

use gnatwire_core::{Message, Subject};
use gnatwire_proto::Headers;
use serde_json::Value;

use crate::script::{Sim, Verdict, millis};
use crate::trace::say;
use crate::world::name;

const TIMEOUT: Duration = millis(700);
/// Once faults have stopped, anything must succeed within this time.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub(crate) struct Request {
    message: Message,
    system: bool,
    server: Option<usize>,
}

impl Request {
    pub(crate) fn new(subject: &str, payload: impl Into<Vec<u8>>) -> Self {
        let message = Message::new(Subject::from_wire(subject.as_bytes()), payload.into());
        Self { message, system: false, server: None }
    }

    /// For `$JS.API.` and then `subject`. Null is no body.
    pub(crate) fn api(subject: &str, body: &Value) -> Self {
        let payload = if body.is_null() { String::new() } else { body.to_string() };
        Self::new(&format!("$JS.API.{subject}"), payload)
    }

    pub(crate) fn headers(mut self, headers: &[(&str, String)]) -> Self {
        if !headers.is_empty() {
            let lines = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
            let block = format!("NATS/1.0\r\n{}\r\n", lines.collect::<String>());
            self.message.headers = Headers::from_wire(block.into());
        }
        self
    }

    /// Its reply subject has these tokens at the end.
    pub(crate) fn reply_ending(mut self, tokens: &str) -> Self {
        self.message.reply = Some(Subject::from_wire(tokens.as_bytes()));
        self
    }

    pub(crate) fn in_system_account(self) -> Self {
        Self { system: true, ..self }
    }

    /// Without this it goes through any server that is up.
    pub(crate) fn through(self, server: usize) -> Self {
        Self { server: Some(server), ..self }
    }
}

/// Why a request did not succeed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// Nobody got it, so it had no effect.
    NoResponders,
    TimedOut,
    Status(u16),
    Api {
        code: u64,
        description: String,
    },
}

impl Refusal {
    pub(crate) fn code(&self) -> Option<u64> {
        if let Self::Api { code, .. } = self { Some(*code) } else { None }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoResponders => f.write_str("no responders"),
            Self::TimedOut => f.write_str("no answer"),
            Self::Status(status) => write!(f, "status {status}"),
            Self::Api { code, description } => write!(f, "error {code}, {description}"),
        }
    }
}

/// Where the answers to one request arrive. Those that come after it is dropped are lost.
pub(crate) struct Inbox {
    sim: Sim,
    number: u64,
}

impl Inbox {
    pub(crate) async fn next(&self) -> Result<Message, Refusal> {
        let Self { sim, number } = self;
        let message = sim.wait_for(sim.now() + TIMEOUT, || sim.world().take_answer(*number)).await;
        say!(Requests, "#{number} < {}", message.as_ref().map_or("no answer".into(), describe));
        let message = message.ok_or(Refusal::TimedOut)?;
        match message.headers.status() {
            None => Ok(message),
            Some(503) if message.headers.description().is_none() => Err(Refusal::NoResponders),
            Some(status) => Err(Refusal::Status(status)),
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.sim.world().close_inbox(self.number);
        }
    }
}

impl Sim {
    pub(crate) fn send(&self, Request { message, system, server }: Request) -> Inbox {
        let any = || self.pick(self.all().filter(|&server| self.world().is_up(server)));
        let server = server.or_else(any).unwrap_or_default();
        let number = self.world().request(self.current(), server, system, message.clone());
        say!(Requests, "#{number} > {} {} {}", name(server), message.subject, describe(&message));
        Inbox { sim: self.clone(), number }
    }

    pub(crate) async fn ask(&self, request: Request) -> Result<Message, Refusal> {
        self.send(request).next().await
    }

    /// For a request that is answered in JSON.
    pub(crate) async fn call(&self, request: Request) -> Result<Value, Refusal> {
        let answer = self.ask(request).await?;
        let body: Value = serde_json::from_slice(&answer.payload).unwrap_or_else(|_| {
            self.world().fail(format!("an answer is not JSON: {answer:?}"));
            Value::Null
        });
        let Some(error) = body.get("error") else { return Ok(body) };
        let description = error["description"].as_str().unwrap_or_default().to_owned();
        Err(Refusal::Api { code: error["err_code"].as_u64().unwrap_or_default(), description })
    }

    /// Tries until it succeeds. If that takes too long, the cluster makes no progress.
    pub(crate) async fn persist<T, E: fmt::Display>(
        &self,
        what: &str,
        mut attempt: impl AsyncFnMut() -> Result<T, E>,
    ) -> Verdict<T> {
        let (deadline, mut wait) = (self.now() + PATIENCE, millis(20));
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(why) if self.now() >= deadline => {
                    return Err(format!("no progress: {what}: {why}"));
                }
                Err(_) => self.sleep(wait).await,
            }
            wait = millis(500).min(wait * 3 / 2);
        }
    }

    pub(crate) async fn insist(&self, request: Request) -> Verdict<Value> {
        self.persist(&request.message.subject, async || self.call(request.clone()).await).await
    }
}

fn describe(message: &Message) -> String {
    let headers = String::from_utf8_lossy(message.headers.as_wire()).replace("\r\n", " ");
    let payload = String::from_utf8_lossy(&message.payload);
    let reply = message.reply.as_deref().unwrap_or_default();
    let parts =
        [reply, headers.trim_start_matches("NATS/1.0").trim(), payload.trim_end_matches('.')];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
