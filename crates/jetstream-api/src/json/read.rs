//! Reads JSON as forgivingly as nats-server does, since clients have come to rely on it: a field's
//! name may be in any case, `null` leaves a field unset, and bytes that are not UTF-8 are replaced.

use std::fmt::Display;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::Value;

use crate::MAX_REQUEST_BYTES;

/// Why JSON could not be read. The text is one line: whatever it quotes is escaped.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ReadError(String);

impl de::Error for ReadError {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn unknown_variant(word: &str, _: &'static [&'static str]) -> Self {
        Self(format!("can not unmarshal {:?}", format!("{word:?}")))
    }
}

pub(crate) fn parse(body: &[u8]) -> Result<Value, ReadError> {
    serde_json::from_str(&String::from_utf8_lossy(body)).map_err(|error| {
        if error.is_eof() {
            ReadError("unexpected end of JSON input".to_owned())
        } else {
            de::Error::custom(error)
        }
    })
}

/// [`parse`], for what a client has sent.
pub(crate) fn parse_bounded(body: &[u8]) -> Result<Value, ReadError> {
    if body.len() > MAX_REQUEST_BYTES {
        return Err(ReadError(format!("request is larger than {MAX_REQUEST_BYTES} bytes")));
    }
    gnatwire_proto::check_json_parts(body).map_err(|error| ReadError(error.to_string()))?;
    parse(body)
}

/// With `strict`, a field that `T` does not have is an error.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value, strict: bool) -> Result<T, ReadError> {
    T::deserialize(Reader { value, strict, field: "request" })
}

pub(crate) fn leniently<T: DeserializeOwned>(body: &[u8]) -> Result<T, ReadError> {
    decode(&parse_bounded(body)?, false)
}

/// The field of `object` that would be read as `name`.
pub(crate) fn member<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let mut members = object.as_object()?.iter().rev();
    members
        .find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null())
        .map(|(_, value)| value)
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    value: &'a Value,
    strict: bool,
    /// The nearest field's name, for errors. It is one of ours, never the client's text.
    field: &'static str,
}

impl Reader<'_> {
    fn mismatch(self, wanted: &str) -> ReadError {
        let found = match self.value {
            Value::Null => "null".to_owned(),
            Value::Bool(_) => "bool".to_owned(),
            Value::Number(number) => format!("number {number}"),
            Value::String(_) => "string".to_owned(),
            Value::Array(_) => "array".to_owned(),
            Value::Object(_) => "object".to_owned(),
        };
        ReadError(format!("json: cannot unmarshal {found} into {} of type {wanted}", self.field))
    }
}

impl<'de> IntoDeserializer<'de, ReadError> for Reader<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Defines methods that read one plain type. In a list or a map, `null` is that type's zero.
macro_rules! scalars {
    ($($method:ident $visit:ident $name:literal $get:expr;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
            let found = if self.value.is_null() { Some(Default::default()) } else { $get(self.value) };
            visitor.$visit(found.ok_or_else(|| self.mismatch($name))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.value {
            Value::Array(_) => self.deserialize_seq(visitor),
            // Only flattened structs come this way, so `null` is an unset field.
            Value::Object(members) => {
                let set = members.iter().filter(|(_, value)| !value.is_null());
                let set = set.map(|(key, value)| (key.as_str(), Self { value, ..self }));
                visitor.visit_map(MapDeserializer::new(set))
            }
            plain => plain.deserialize_any(visitor).map_err(de::Error::custom),
        }
    }

    scalars! {
        deserialize_bool visit_bool "bool" Value::as_bool;
        deserialize_i32 visit_i32 "int32" |value: &Value| i32::try_from(value.as_i64()?).ok();
        deserialize_i64 visit_i64 "int64" Value::as_i64;
        deserialize_u64 visit_u64 "uint64" Value::as_u64;
        deserialize_string visit_str "string" Value::as_str;
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        let items = self.value.as_array().ok_or_else(|| self.mismatch("array"))?;
        visitor.visit_seq(SeqDeserializer::new(items.iter().map(|value| Self { value, ..self })))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        let members = self.value.as_object().ok_or_else(|| self.mismatch("object"))?;
        let members = members.iter().map(|(key, value)| (key.as_str(), Self { value, ..self }));
        visitor.visit_map(MapDeserializer::new(members))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        if !self.value.is_object() && !self.value.is_null() {
            return Err(self.mismatch("object"));
        }
        let mut set: Vec<(&str, Self)> = Vec::new();
        for (key, value) in self.value.as_object().into_iter().flatten() {
            match fields.iter().find(|field| field.eq_ignore_ascii_case(key)) {
                Some(&field) if !value.is_null() => {
                    set.retain(|(earlier, _)| *earlier != field);
                    set.push((field, Self { value, field, ..self }));
                }
                None if self.strict => {
                    return Err(ReadError(format!("json: unknown field {key:?}")));
                }
                _ => {}
            }
        }
        visitor.visit_map(MapDeserializer::new(set.into_iter()))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u32 u128 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct enum identifier ignored_any
    }
}
