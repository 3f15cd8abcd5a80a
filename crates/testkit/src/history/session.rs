//! One server's part in a history.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::normalise;
use super::step::{Step, resolve};
use crate::{Client, ServerProcess, Stop};

/// A step in terms of the protocol.
#[derive(Debug)]
pub(super) struct Request {
    subject: String,
    headers: Vec<String>,
    body: String,
    /// The answer ends with so many messages, or with a status.
    most: usize,
}

impl Request {
    fn api(operation: &str, body: String) -> Self {
        Self { subject: format!("$JS.API.{operation}"), headers: Vec::new(), body, most: 1 }
    }

    pub(super) fn create_stream(config: &Value) -> Self {
        Self::api("STREAM.CREATE.S", config.to_string())
    }

    pub(super) fn show(&self) -> String {
        let headers = self.headers.iter().map(|line| format!(" [{line}]"));
        format!("{}{} {}", self.subject, headers.collect::<String>(), self.body)
    }
}

/// What a server says of the stream and its consumers.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Description {
    pub(super) stream: Value,
    /// By name.
    pub(super) consumers: Vec<Value>,
}

impl Description {
    pub(super) fn to_value(&self) -> Value {
        json!({"stream": self.stream, "consumers": self.consumers})
    }

    /// The `index`-th consumer, counting round.
    pub(super) fn consumer(&self, index: usize) -> Option<&Value> {
        self.consumers.get(index.checked_rem(self.consumers.len())?)
    }
}

#[derive(Debug)]
pub(super) struct Session {
    client: Client,
    server: ServerProcess,
    /// The ack subjects of the deliveries that have had no final answer, oldest first.
    open: Vec<String>,
    /// Whether the consumer that was pulled last does.
    expects_acks: bool,
}

impl Session {
    pub(super) fn start(program: &Path) -> Result<Self> {
        let server = ServerProcess::start(program, &["-js", "-sd", "store"], None)?;
        Ok(Self {
            client: Client::connect(server.addr())?,
            server,
            open: Vec::new(),
            expects_acks: false,
        })
    }

    pub(super) fn restart(&mut self, stop: Stop) -> Result<()> {
        self.server.restart(stop)?;
        self.client = Client::connect(self.server.addr())?;
        Ok(())
    }

    pub(super) fn log(&self) -> String {
        self.server.log()
    }

    /// What to send for `step`, unless it has nothing to act on.
    pub(super) fn request_for(&mut self, step: &Step, now: &Description) -> Option<Request> {
        let last = now.stream["state"]["last_seq"].as_u64()?;
        let api = |operation: &str, body: &Value| {
            Request::api(operation, resolve(&body.to_string(), last))
        };
        let name_of = |index: usize| now.consumer(index)?["name"].as_str();
        Some(match step {
            Step::Publish { subject, headers, body } => {
                let headers = headers.iter().map(|line| resolve(line, last)).collect();
                Request { subject: (*subject).into(), headers, body: body.clone(), most: 1 }
            }
            Step::Delete(body) => api("STREAM.MSG.DELETE.S", body),
            Step::Purge(body) => api("STREAM.PURGE.S", body),
            Step::Get(body) => api("STREAM.MSG.GET.S", body),
            Step::DirectGet(body) => {
                let is_batch = body.get("batch").or(body.get("multi_last")).is_some();
                Request { most: if is_batch { usize::MAX } else { 1 }, ..api("DIRECT.GET.S", body) }
            }
            Step::Update(fields) => {
                let mut config = now.stream["config"].clone();
                config.as_object_mut()?.extend(fields.as_object()?.clone());
                api("STREAM.UPDATE.S", &config)
            }
            Step::CreateConsumer { name, config } => {
                let mut body = json!({"stream_name": "S", "action": "create", "config": config});
                body["config"]["durable_name"] = (*name).into();
                api(&format!("CONSUMER.CREATE.S.{name}"), &body)
            }
            Step::DeleteConsumer { consumer } => {
                let name = name_of(*consumer)?;
                self.open.retain(|subject| !subject.contains(&format!(".S.{name}.")));
                Request::api(&format!("CONSUMER.DELETE.S.{name}"), String::new())
            }
            Step::Pull { consumer, batch } => {
                let operation = format!("CONSUMER.MSG.NEXT.S.{}", name_of(*consumer)?);
                let info = now.consumer(*consumer)?;
                self.expects_acks = info["config"]["ack_policy"] != "none";
                let batch = &(*batch).min(room(info)?);
                Request {
                    most: *batch,
                    ..api(&operation, &json!({"batch": batch, "no_wait": true}))
                }
            }
            Step::Ack { pick, body } => {
                let index = pick.checked_rem(self.open.len())?;
                let is_final = *body != "+WPI";
                let subject =
                    if is_final { self.open.remove(index) } else { self.open[index].clone() };
                Request { subject, headers: Vec::new(), body: (*body).into(), most: 1 }
            }
            Step::Restart(_) => return None,
        })
    }

    /// The messages that answer `request`, normalised.
    pub(super) fn answer(&mut self, request: &Request) -> Result<Value> {
        let Request { subject, headers, body, most } = request;
        let mut messages = vec![self.client.request(subject, headers, body)?];
        while messages.len() < *most && messages.iter().all(|message| message.status.is_none()) {
            messages.push(self.client.receive()?);
        }
        if self.expects_acks {
            self.open.extend(messages.iter().filter_map(|message| message.reply.clone()));
        }
        Ok(messages.iter().map(normalise::message).collect())
    }

    pub(super) fn describe(&mut self) -> Result<Description> {
        // Consumers first: their info waits for earlier acks, which may remove messages.
        let mut list = self.client.api("CONSUMER.LIST.S", "")?;
        let details = r#"{"deleted_details":true,"subjects_filter":">"}"#;
        let mut stream = self.client.api("STREAM.INFO.S", details)?;
        normalise::scrub(&mut list);
        normalise::scrub(&mut stream);
        let consumers = list["consumers"].as_array().cloned().unwrap_or_default();
        Ok(Description { stream, consumers })
    }
}

/// How many messages a pull may ask for, if any. One that `max_ack_pending` cuts short is never
/// answered by nats-server, even with `no_wait`.
fn room(consumer: &Value) -> Option<usize> {
    let limit = consumer["config"]["max_ack_pending"].as_u64().unwrap_or(u64::from(u16::MAX));
    let room = limit.checked_sub(consumer["num_ack_pending"].as_u64()?)?;
    usize::try_from(room).ok().filter(|room| *room > 0)
}
