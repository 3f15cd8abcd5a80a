//! Runs tables of requests and answers. A row is `[context | ...] request => answer`.
//!
//! - Context is `limited` for a server with limits, `on {..}` for the settings of a consumer's
//!   stream, or `from {..}` for the settings that an update starts with.
//! - The answer is an error's number with its description, the number alone, or the fields that
//!   differ from what was requested and from the usual values below (`null` for an absent one).

use std::time::Duration;

use gnatwire_jetstream_api::{
    ApiError, ConsumerConfig, ConsumerRequest, StreamConfig, StreamRequest, read_request,
};
use serde_json::{Map, Value, json};

use crate::rules::{Limits, consumer, stream};

const USUAL_STREAM: &str = r#"{"name":"S","subjects":["S"],"retention":"limits","max_consumers":-1,
    "max_msgs":-1,"max_bytes":-1,"max_age":0,"max_msgs_per_subject":-1,"max_msg_size":-1,
    "discard":"old","storage":"file","num_replicas":1,"duplicate_window":120000000000,
    "compression":"none","allow_direct":false,"mirror_direct":false,"sealed":false,
    "deny_delete":false,"deny_purge":false,"allow_rollup_hdrs":false,"consumer_limits":{},
    "allow_msg_ttl":false}"#;
const USUAL_CONSUMER: &str = r#"{"deliver_policy":"all","ack_policy":"none","max_deliver":-1,
    "replay_policy":"instant","num_replicas":0}"#;

type Fields = Map<String, Value>;

fn fields(text: &str) -> Fields {
    serde_json::from_str(text).unwrap()
}

#[derive(Default)]
struct Row {
    limits: Limits,
    on: Fields,
    from: Option<Fields>,
    request: Fields,
}

impl Row {
    fn parse(text: &str) -> Self {
        let mut row = Self::default();
        for part in text.split(" | ") {
            if part == "limited" {
                row.limits.max_ack_pending = Some(100);
                row.limits.max_request_batch = Some(50);
                row.limits.duplicate_window = Some(Duration::from_secs(30));
            } else if let Some(stream) = part.strip_prefix("on ") {
                row.on = fields(stream);
            } else if let Some(old) = part.strip_prefix("from ") {
                row.from = Some(fields(old));
            } else {
                row.request = fields(part);
            }
        }
        row
    }

    fn stream(&self, settings: &Fields) -> Result<StreamConfig, ApiError> {
        let mut body = settings.clone();
        body.entry("name").or_insert(json!("S"));
        let request: StreamRequest = read_request(json!(body).to_string().as_bytes(), true)?;
        stream::admit(request.config, &self.limits, request.pedantic)
    }

    fn consumer(&self, settings: &Fields) -> Result<ConsumerConfig, ApiError> {
        let mut stream = self.on.clone();
        stream.insert("subjects".into(), json!(["a.>"]));
        let mut config = settings.clone();
        let body =
            json!({"stream_name": "S", "pedantic": config.remove("pedantic"), "config": config});
        let request: ConsumerRequest = read_request(body.to_string().as_bytes(), true)?;
        consumer::admit(
            request.config,
            &self.stream(&stream).unwrap(),
            &self.limits,
            request.pedantic,
        )
    }

    /// How `admitted` differs from the request laid over `usual`.
    fn changes(&self, usual: &str, mut admitted: Value) -> String {
        let metadata = admitted["metadata"].as_object_mut().unwrap();
        assert_eq!(metadata.remove("_nats.ver").unwrap(), gnatwire_core::NATS_VERSION);
        assert_eq!(metadata.remove("_nats.level").unwrap(), "4");
        if metadata["_nats.req.level"] == "0" {
            metadata.remove("_nats.req.level");
        }
        if metadata.is_empty() {
            admitted["metadata"] = Value::Null;
        }
        let mut expected = fields(usual);
        expected.extend(self.request.clone());
        expected.remove("pedantic");
        let keys = expected.keys().chain(admitted.as_object().unwrap().keys());
        let changed =
            keys.filter(|&key| admitted[key] != *expected.get(key).unwrap_or(&Value::Null));
        json!(changed.map(|key| (key.clone(), admitted[key].clone())).collect::<Fields>())
            .to_string()
    }
}

pub(super) fn stream_answer(row: &str) -> Result<String, ApiError> {
    let row = Row::parse(row);
    let new = row.stream(&row.request)?;
    match &row.from {
        Some(old) => stream::admit_update(&row.stream(old).unwrap(), &new)?,
        None => stream::admit_create(&new)?,
    }
    Ok(row.changes(USUAL_STREAM, json!(new)))
}

pub(super) fn consumer_answer(row: &str) -> Result<String, ApiError> {
    let row = Row::parse(row);
    let mut new = row.consumer(&row.request)?;
    if let Some(old) = &row.from {
        let old = row.consumer(old).unwrap();
        // As the consumers do: only a pause request changes a pause.
        new.pause_until = old.pause_until;
        consumer::refresh_metadata(&mut new);
        consumer::admit_update(&old, &new)?;
    }
    Ok(row.changes(USUAL_CONSUMER, json!(new)))
}

/// Fails with every row that `answer` gets wrong.
pub(super) fn check(table: &str, answer: fn(&str) -> Result<String, ApiError>) {
    let mut wrong = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (row, expected) = line.split_once(" => ").unwrap();
        let (got, is_right) = match answer(row) {
            Ok(changes) => {
                let is_right = expected.starts_with('{') && fields(&changes) == fields(expected);
                (changes, is_right)
            }
            Err(error) => {
                let got = format!("{} {}", error.err_code, error.description);
                let is_right = expected == got || expected == error.err_code.to_string();
                (got, is_right)
            }
        };
        if !is_right {
            wrong.push(format!("{line}\n     got {got}"));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
