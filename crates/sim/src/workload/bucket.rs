//! Clients of a KV bucket, who send what the KV libraries send.

use std::rc::Rc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{Stream, messages};
use crate::check::keys::{self, Act, Call, Entry};
use crate::client::{Refusal, Request};
use crate::script::Verdict;
use crate::trace::say;

pub(super) const KEYS: usize = 2;
const NO_MESSAGE_FOUND: u64 = 10037;
const WRONG_LAST_SEQUENCE: u64 = 10071;

/// What a write does besides storing its value. A marker has a value here too, to tell it by.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Put,
    Delete,
    Purge,
}

pub(super) async fn client(stream: Rc<Stream>, until: Duration) -> Verdict {
    let (sim, mut known) = (&stream.sim, [0; KEYS]);
    while sim.now() < until {
        let key = sim.number(..KEYS as u64) as usize;
        let seen = match sim.number(..20) {
            0..6 => read(&stream, key, true, None).await,
            6..9 => read(&stream, key, false, None).await,
            9..13 => write(&stream, key, Change::Put, None).await,
            13 => write(&stream, key, Change::Put, Some(0)).await,
            14..17 => write(&stream, key, Change::Put, Some(known[key])).await,
            17 => write(&stream, key, Change::Delete, Some(known[key])).await,
            18 => write(&stream, key, Change::Delete, None).await,
            _ => write(&stream, key, Change::Purge, None).await,
        };
        if let Ok(revision) = seen {
            known[key] = revision;
        }
        if seen.is_err() || sim.chance(60) {
            sim.linger(0..2 * stream.plan.rest).await;
        }
    }
    Ok(())
}

fn record(stream: &Stream, key: usize, began: u64, act: Act) {
    stream.keys.borrow_mut()[key].push(Call { began, ended: stream.sim.moment(), act });
}

fn subject(stream: &Stream, key: usize) -> String {
    format!("{}.key{key}", stream.name())
}

/// Returns the revision that the key has, whether or not this write made it.
pub(crate) async fn write(
    stream: &Stream,
    key: usize,
    change: Change,
    expected: Option<u64>,
) -> Result<u64, Refusal> {
    let (sim, value) = (&stream.sim, stream.values.get() + 1);
    stream.values.set(value);
    let mut headers = match change {
        Change::Put => vec![],
        Change::Delete => vec![("KV-Operation", "DEL".into())],
        Change::Purge => vec![("KV-Operation", "PURGE".into()), ("Nats-Rollup", "sub".into())],
    };
    headers.extend(expected.map(|it| ("Nats-Expected-Last-Subject-Sequence", it.to_string())));
    let request = Request::new(&subject(stream, key), format!("{value:.<80}")).headers(&headers);
    let began = sim.moment();
    let why = match sim.call(request).await {
        Ok(ack) => {
            let entry = Entry { revision: ack["seq"].as_u64().unwrap_or_default(), value };
            record(stream, key, began, Act::Write { entry, expected });
            return Ok(entry.revision);
        }
        Err(why) => why,
    };
    if let Refusal::Api { code: WRONG_LAST_SEQUENCE, description } = &why
        && let Some(current) = description.rsplit(' ').next().and_then(|it| it.parse().ok())
    {
        record(
            stream,
            key,
            began,
            Act::Conflict { expected: expected.unwrap_or(current), current },
        );
        return Ok(current);
    } else if why != Refusal::NoResponders {
        record(stream, key, began, Act::Unanswered { value, expected });
    }
    Err(why)
}

/// Gets the key, through one server or any, and returns its revision.
pub(crate) async fn read(
    stream: &Stream,
    key: usize,
    direct: bool,
    server: Option<usize>,
) -> Result<u64, Refusal> {
    let (sim, subject) = (&stream.sim, subject(stream, key));
    let mut request = match direct {
        true => Request::new(&format!("$JS.API.DIRECT.GET.{}.{subject}", stream.name()), ""),
        false => stream.api("STREAM.MSG.GET", &json!({"last_by_subj": subject})),
    };
    server.inspect(|&server| request = request.clone().through(server));
    let began = sim.moment();
    let answer = if direct {
        let answer = sim.ask(request).await;
        answer.map(|it| entry(messages::header(&it, "Nats-Sequence").ok(), &it.payload))
    } else {
        stream.exists(sim.call(request).await).map(|it| {
            let data = STANDARD.decode(it["message"]["data"].as_str().unwrap_or_default());
            entry(it["message"]["seq"].as_u64(), &data.unwrap_or_default())
        })
    };
    let entry = match answer {
        Err(Refusal::Status(404) | Refusal::Api { code: NO_MESSAGE_FOUND, .. }) => Entry::default(),
        answer => answer?,
    };
    record(stream, key, began, Act::Read(entry));
    Ok(entry.revision)
}

/// What cannot be understood becomes an entry that nobody wrote, which the checker rejects.
fn entry(revision: Option<u64>, payload: &[u8]) -> Entry {
    let value = String::from_utf8_lossy(payload).trim_end_matches('.').parse();
    Entry { revision: revision.unwrap_or(u64::MAX), value: value.unwrap_or_default() }
}

/// Reads and writes each key once more, and judges its history.
pub(crate) async fn verify(stream: &Stream) -> Verdict {
    let sim = &stream.sim;
    for key in 0..KEYS {
        let subject = subject(stream, key);
        sim.persist(&subject, async || read(stream, key, true, None).await).await?;
        sim.persist(&subject, async || write(stream, key, Change::Put, None).await).await?;
        let history = &stream.keys.borrow()[key];
        keys::check(history).map_err(|why| {
            history.iter().for_each(|call| say!(Requests, "{call:?}"));
            format!("{why} on {subject}")
        })?;
    }
    Ok(())
}
