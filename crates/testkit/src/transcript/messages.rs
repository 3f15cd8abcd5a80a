//! The steps that send and expect whole messages, which spare a transcript from counting bytes.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Action, text};

/// The reply subject of a connection's requests.
pub(super) fn inbox(connection: &str) -> String {
    format!("inbox.{connection}")
}

/// `SUBJECT [[Name: value]]... [BODY] [=> RESPONSE | -> MESSAGE]`.
pub(super) fn publish(
    text: &str,
    reply: Option<String>,
    round: Option<usize>,
) -> Result<Vec<Action>> {
    let (text, expectation) = if let Some((text, response)) = text.split_once(" => ") {
        (text, Some(self::response(&expand(response, round))?))
    } else if let Some((text, message)) = text.split_once(" -> ") {
        (text, Some(self::message(message, round)?))
    } else {
        (text, None)
    };
    let (subject, mut rest) = text.split_once(' ').unwrap_or((text, ""));
    ensure!(!subject.is_empty(), "the subject is missing");
    let mut headers = Vec::new();
    while let Some(opened) = rest.trim_start().strip_prefix('[') {
        let header;
        (header, rest) = opened.split_once(']').context("a header's [ is not closed")?;
        headers.push(expand(header, round));
    }
    let body = text::decode(&format!("{}\\", rest.trim_start()), round)?;
    let publish = Action::Publish { subject: expand(subject, round), reply, headers, body };
    Ok([publish].into_iter().chain(expectation).collect())
}

/// `PATTERN [as NAME]`. A message has no status unless the pattern says so.
pub(super) fn message(text: &str, round: Option<usize>) -> Result<Action> {
    let (pattern, keep_reply_as) = match text.rsplit_once("} as ") {
        Some((pattern, name)) => (format!("{pattern}}}"), Some(name.to_owned())),
        None => (text.to_owned(), None),
    };
    let pattern = unless_stated("status", &expand(&pattern, round))?;
    Ok(Action::Message { pattern, keep_reply_as })
}

/// An error's code, with its description if given, or a pattern for a JSON body. That has no error
/// unless the pattern says so.
fn response(text: &str) -> Result<Action> {
    let (code, description) = text.split_once(' ').unwrap_or((text, "*"));
    let body = match code.parse::<u32>() {
        Ok(code) => json!({"error": {"err_code": code, "description": description}}),
        Err(_) => unless_stated("error", text)?,
    };
    Ok(Action::Message { pattern: json!({"json": body}), keep_reply_as: None })
}

fn unless_stated(absent: &str, pattern: &str) -> Result<Value> {
    let mut fields: super::Object = serde_json::from_str(pattern).context("bad JSON")?;
    fields.entry(absent).or_insert(Value::Null);
    Ok(fields.into())
}

/// Only `\i` is an escape outside bodies.
fn expand(text: &str, round: Option<usize>) -> String {
    round.map_or_else(|| text.to_owned(), |round| text.replace(r"\i", &format!("{round:04}")))
}
