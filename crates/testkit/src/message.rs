//! Messages, to and from frames.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

/// A message that a server delivered.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The subject that it shows.
    pub subject: String,
    /// Where to answer.
    pub reply: Option<String>,
    /// What follows the version in the header block, such as `404 No Messages`.
    pub status: Option<String>,
    /// Names and values, in order.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub payload: Vec<u8>,
}

impl Message {
    /// Reads one whole `MSG` or `HMSG` frame.
    pub(crate) fn parse(frame: &[u8]) -> Result<Self> {
        Self::split(frame).with_context(|| format!("`{}` is not a message", frame.escape_ascii()))
    }

    fn split(frame: &[u8]) -> Option<Self> {
        let (line, rest) = frame.split_at(frame.iter().position(|&byte| byte == b'\n')? + 1);
        let words: Vec<&str> = str::from_utf8(line).ok()?.split_ascii_whitespace().collect();
        let (subject, reply, header_size) = match words[..] {
            ["MSG", subject, _, _] => (subject, None, "0"),
            ["MSG", subject, _, reply, _] => (subject, Some(reply), "0"),
            ["HMSG", subject, _, size, _] => (subject, None, size),
            ["HMSG", subject, _, reply, size, _] => (subject, Some(reply), size),
            _ => return None,
        };
        let (block, payload) =
            rest.strip_suffix(b"\r\n")?.split_at_checked(header_size.parse().ok()?)?;
        let mut lines = str::from_utf8(block).ok()?.lines().filter(|line| !line.is_empty());
        let status = lines.next().map_or(Some(""), |line| line.strip_prefix("NATS/1.0"))?.trim();
        let header = |line: &str| {
            line.split_once(':').map(|(name, value)| (name.to_owned(), value.trim().to_owned()))
        };
        Some(Self {
            subject: subject.into(),
            reply: reply.map(Into::into),
            status: (!status.is_empty()).then(|| status.into()),
            headers: lines.map(header).collect::<Option<_>>()?,
            payload: payload.into(),
        })
    }

    /// The body, if it is a JSON object.
    pub fn json(&self) -> Option<Value> {
        serde_json::from_slice(&self.payload).ok().filter(Value::is_object)
    }

    /// An object of `subject`, `reply`, `status`, `headers`, and `json` or `text`, without those
    /// that are empty. The values of a repeated header are joined by commas.
    pub(crate) fn to_value(&self) -> Value {
        let mut headers = Map::new();
        for (name, value) in &self.headers {
            let earlier = headers.get(name).and_then(Value::as_str);
            let joined = earlier.map_or_else(|| value.clone(), |first| format!("{first},{value}"));
            headers.insert(name.clone(), joined.into());
        }
        let json = self.json();
        let is_text = json.is_none() && !self.payload.is_empty();
        let fields = [
            ("subject", json!(self.subject)),
            ("reply", json!(self.reply)),
            ("status", json!(self.status)),
            ("headers", json!((!headers.is_empty()).then_some(headers))),
            ("json", json!(json)),
            ("text", json!(is_text.then(|| String::from_utf8_lossy(&self.payload)))),
        ];
        fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }
}

/// The `PUB` frame, or with any header lines the `HPUB` frame.
pub(crate) fn publish(
    subject: &str,
    reply: Option<&str>,
    headers: &[String],
    body: &[u8],
) -> Vec<u8> {
    let route = reply.map_or_else(|| subject.to_owned(), |reply| format!("{subject} {reply}"));
    let head = if headers.is_empty() {
        format!("PUB {route} {}\r\n", body.len())
    } else {
        let block = format!("NATS/1.0\r\n{}\r\n\r\n", headers.join("\r\n"));
        format!("HPUB {route} {} {}\r\n{block}", block.len(), block.len() + body.len())
    };
    [head.as_bytes(), body, b"\r\n"].concat()
}

/// How many bytes a control line announces, if it is a message's.
pub(crate) fn payload_size(line: &[u8]) -> Option<u32> {
    let arguments = line.strip_prefix(b"MSG ").or_else(|| line.strip_prefix(b"HMSG "))?;
    let last = arguments.trim_ascii_end().rsplit(|&byte| byte == b' ').next()?;
    str::from_utf8(last).ok()?.parse().ok()
}
