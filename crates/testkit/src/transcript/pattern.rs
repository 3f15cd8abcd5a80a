//! Matching JSON against the part of it that a transcript cares about.

use anyhow::{Result, ensure};
use serde_json::Value;

/// Checks that `got` has at least the fields of `pattern`, at every depth. `null` is an absent
/// field, `"*"` is any value, and within a longer string `*` is any text. Arrays match item by item.
pub(super) fn check(path: &str, pattern: &Value, got: &Value) -> Result<()> {
    let matches = match (pattern, got) {
        (Value::Object(fields), Value::Object(_)) => {
            let field = |(name, wanted)| check(&format!("{path}.{name}"), wanted, &got[name]);
            return fields.iter().try_for_each(field);
        }
        (Value::Array(wanted), Value::Array(items)) if wanted.len() == items.len() => {
            let item = |index| check(&format!("{path}[{index}]"), &wanted[index], &items[index]);
            return (0..items.len()).try_for_each(item);
        }
        (Value::String(wanted), Value::String(text)) => glob(wanted, text),
        _ if pattern == "*" => !got.is_null(),
        _ => pattern == got,
    };
    ensure!(matches, "expected {path} to be {pattern}, got {got}");
    Ok(())
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(start).is_some_and(|text| {
        (0..=text.len()).filter_map(|skip| text.get(skip..)).any(|rest| glob(pattern, rest))
    })
}
