//! Reading a peer's JSON: as leniently as Go does, and in bounded memory.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// An object of one member takes a hundred times its text, and a bare `0` sixteen times. These keep
/// a tree under 32 MiB.
const MOST_CONTAINERS: usize = 32 << 10;
const MOST_ITEMS: usize = 128 << 10;

/// The JSON of a handshake cannot be read. It quotes none of it, as that may hold a credential.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// It is not a JSON object, or is nested too deep.
    #[error("not a JSON object of under 128 levels, at byte {0}")]
    Syntax(usize),
    /// A field has a value of the wrong type.
    #[error("a JSON field has the wrong type")]
    Type,
    /// It has too many parts.
    #[error("JSON has over {MOST_CONTAINERS} objects and lists, or over {MOST_ITEMS} items")]
    TooManyParts,
}

/// Refuses JSON whose tree would take too much memory. It allocates nothing, and judges no syntax.
#[doc(hidden)]
pub fn check_json_parts(json: &[u8]) -> Result<(), JsonError> {
    if json.len() <= MOST_CONTAINERS {
        return Ok(());
    }
    let (mut containers, mut commas, mut in_string) = (0, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'{' | b'[', false) => containers += 1,
            (b',', false) => commas += 1,
            _ => {}
        }
    }
    let fits = containers <= MOST_CONTAINERS && commas < MOST_ITEMS;
    if fits { Ok(()) } else { Err(JsonError::TooManyParts) }
}

/// Reads an object over the fields of `base`, as peers have come to expect of Go: keys in any case,
/// `null` for "absent", and bad UTF-8 replaced.
pub(crate) fn read_over<T: DeserializeOwned>(
    mut base: Map<String, Value>,
    json: &[u8],
) -> Result<T, JsonError> {
    check_json_parts(json)?;
    let object: Option<Map<String, Value>> = serde_json::from_str(&String::from_utf8_lossy(json))
        .map_err(|error| JsonError::Syntax(error.column()))?;
    base.extend(tidy(object.unwrap_or_default()));
    serde_json::from_value(Value::Object(base)).map_err(|_| JsonError::Type)
}

fn tidy(object: Map<String, Value>) -> Map<String, Value> {
    let fields = object.into_iter().filter_map(|(key, value)| match value {
        Value::Null => None,
        Value::Object(inner) => Some((key.to_ascii_lowercase(), Value::Object(tidy(inner)))),
        value => Some((key.to_ascii_lowercase(), value)),
    });
    fields.collect()
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Gives a handshake's type its JSON, and with an `operation` its whole frame.
macro_rules! json_line {
    ($type:ident $(, $operation:literal)?) => {
        impl $type {
            /// Reads the JSON of a frame. Unknown fields are ignored.
            pub fn from_json(json: &[u8]) -> Result<Self, $crate::JsonError> {
                $crate::json::read_over(serde_json::Map::new(), json)
            }

            /// The JSON for a frame, on one line.
            pub fn to_json(&self) -> String {
                // Plain structs of strings and numbers always serialise.
                serde_json::to_string(self).unwrap_or_default()
            }
            $(
            /// The whole frame, with its line end.
            pub fn to_frame(&self) -> Vec<u8> {
                format!("{} {}\r\n", $operation, self.to_json()).into_bytes()
            }
            )?
        }
    };
}
pub(crate) use json_line;

#[cfg(test)]
mod tests {
    use super::*;

    fn list(item: &str, count: usize) -> Vec<u8> {
        format!("[{}]", vec![item; count].join(",")).into_bytes()
    }

    #[test]
    fn parts_are_counted_up_to_each_limit() {
        assert_eq!(check_json_parts(&list("{}", MOST_CONTAINERS - 1)), Ok(()));
        assert_eq!(check_json_parts(&list("{}", MOST_CONTAINERS)), Err(JsonError::TooManyParts));
        assert_eq!(check_json_parts(&list("0", MOST_ITEMS)), Ok(()));
        assert_eq!(check_json_parts(&list("0", MOST_ITEMS + 1)), Err(JsonError::TooManyParts));
    }

    #[test]
    fn text_in_strings_is_no_part_and_hides_none() {
        assert_eq!(check_json_parts(&list(r#""{[,\"{[,""#, MOST_ITEMS)), Ok(()));
        let behind_an_escape = list(r#""\\",{}"#, MOST_CONTAINERS);
        assert_eq!(check_json_parts(&behind_an_escape), Err(JsonError::TooManyParts));
    }
}
