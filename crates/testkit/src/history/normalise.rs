//! Takes out of an answer what two sound servers need not agree on.

use serde_json::Value;

use crate::Message;

/// Times, and the server's name.
const VOLATILE: [&str; 8] =
    ["created", "ts", "time", "first_ts", "last_ts", "last_active", "Nats-Time-Stamp", "leader"];

/// A message, without times, or the server's name and version.
pub(super) fn message(message: &Message) -> Value {
    let mut value = message.to_value();
    if let Some(reply) = &message.reply {
        // An ack subject ends with the time and the number pending.
        let mut tokens: Vec<&str> = reply.split('.').collect();
        if let [.., time, _] = &mut tokens[..] {
            *time = "<time>";
        }
        value["reply"] = tokens.join(".").into();
    }
    scrub(&mut value);
    value
}

pub(super) fn scrub(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| {
                !name.starts_with("_nats.") && !VOLATILE.contains(&name.as_str())
            });
            fields.values_mut().for_each(scrub);
        }
        Value::Array(items) => items.iter_mut().for_each(scrub),
        _ => {}
    }
}

/// One line for each place where the two differ.
pub(super) fn differences(path: &str, left: &Value, right: &Value, lines: &mut Vec<String>) {
    match (left, right) {
        (Value::Object(ours), Value::Object(theirs)) => {
            for name in ours.keys().chain(theirs.keys().filter(|name| !ours.contains_key(*name))) {
                differences(&format!("{path}.{name}"), &left[name], &right[name], lines);
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, (left, right)) in ours.iter().zip(theirs).enumerate() {
                differences(&format!("{path}[{index}]"), left, right, lines);
            }
        }
        _ if left == right => {}
        _ => lines.push(format!("{path}: {left} against {right}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_times_and_the_version_are_lost() {
        let body = r#"{"a":[{"ts":"now","seq":3}],"metadata":{"_nats.ver":"2","k":"v"}}"#;
        let frame = format!("MSG s.a 1 $JS.ACK.S.A.1.2.3.999.4 {}\r\n{body}\r\n", body.len());
        assert_eq!(
            message(&Message::parse(frame.as_bytes()).unwrap()),
            json!({
                "subject": "s.a",
                "reply": "$JS.ACK.S.A.1.2.3.<time>.4",
                "json": {"a": [{"seq": 3}], "metadata": {"k": "v"}},
            })
        );
    }

    #[test]
    fn differences_are_named_by_their_path() {
        let mut lines = Vec::new();
        differences("", &json!({"a": [1, 2], "b": 0}), &json!({"a": [1, 3], "c": 0}), &mut lines);
        assert_eq!(lines, [".a[1]: 2 against 3", ".b: 0 against null", ".c: null against 0"]);
    }
}
