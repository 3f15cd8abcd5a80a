//! One spelling for claims that the reference library reads alike, so that none is overlooked.

use serde_json::{Map, Value};

/// Objects whose keys are data, and not the names of fields.
const TABLES: &[&str] = &["mappings", "revocations", "tiered_limits"];

/// Fields in lower case, without nulls, and laid out as in version 2.
pub(super) fn of(mut claims: Value) -> Result<Value, &'static str> {
    tidy(&mut claims, false)?;
    if let Value::Object(claims) = &mut claims
        && claims.contains_key("type")
    {
        upgrade(claims);
    }
    Ok(claims)
}

/// serde_json has bounded the depth.
fn tidy(value: &mut Value, is_table: bool) -> Result<(), &'static str> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| tidy(item, false))?,
        Value::Object(fields) => {
            for (mut key, mut value) in std::mem::take(fields) {
                if !is_table {
                    key.make_ascii_lowercase();
                }
                tidy(&mut value, !is_table && TABLES.contains(&key.as_str()))?;
                if !value.is_null() && fields.insert(key, value).is_some() {
                    return Err("it has a claim twice");
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn upgrade(claims: &mut Map<String, Value>) {
    let moved = ["type", "tags", "issuer_account"].map(|key| (key, claims.remove(key)));
    let Value::Object(body) = claims.entry("nats").or_insert_with(|| Map::new().into()) else {
        return;
    };
    if let Some(kind) = body.remove("type") {
        body.insert("kind".into(), kind);
    }
    body.extend(moved.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    if body.get("type").is_some_and(|kind| kind == "user") {
        // An absent limit was none, where now it is zero.
        for limit in ["subs", "payload"] {
            body.entry(limit).or_insert((-1).into());
        }
    }
}
