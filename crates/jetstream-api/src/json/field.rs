//! The wire's conventions for single fields, for `#[serde(with)]`.
//!
//! A negative number reads as "none". Where nats-server refuses one instead,
//! [`read_request`](crate::read_request) does so before it gets here.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Most numbers on the wire are signed.
pub(crate) fn saturate(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn above_zero(number: i64) -> Option<u64> {
    u64::try_from(number).ok().filter(|&number| number > 0)
}

pub(crate) fn count<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    Ok(usize::try_from(i64::deserialize(from)?.max(0)).unwrap_or(usize::MAX))
}

/// Defines a module that stores `$type` as `$wire`.
macro_rules! convention {
    ($(#[$doc:meta])* $name:ident: $type:ty as $wire:ty, $write:expr, $read:expr) => {
        $(#[$doc])*
        pub(crate) mod $name {
            use super::*;

            pub(crate) fn serialize<S: Serializer>(value: &$type, to: S) -> Result<S::Ok, S::Error> {
                let write: fn(&$type) -> $wire = $write;
                write(value).serialize(to)
            }

            pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<$type, D::Error> {
                let read: fn($wire) -> Result<$type, String> = $read;
                read(<$wire>::deserialize(from)?).map_err(D::Error::custom)
            }
        }
    };
}

convention! {
    /// None is empty.
    text: Option<String> as String,
    |text| text.clone().unwrap_or_default(),
    |text| Ok(Some(text).filter(|text| !text.is_empty()))
}

convention! {
    /// None is -1.
    limit: Option<u64> as i64,
    |limit| limit.map_or(-1, saturate),
    |number| Ok(above_zero(number))
}

convention! {
    /// None is -1, and 0 allows nothing.
    allowance: Option<u64> as i64,
    |limit| limit.map_or(-1, saturate),
    |number| Ok(u64::try_from(number).ok())
}

convention! {
    /// None is -1, in 32 bits.
    limit32: Option<u64> as i32,
    |limit| limit.map_or(-1, |limit| limit.try_into().unwrap_or(i32::MAX)),
    |number| Ok(above_zero(number.into()))
}

convention! {
    /// None is 0.
    positive: Option<u64> as i64,
    |number| number.map_or(0, saturate),
    |number| Ok(above_zero(number))
}

convention! {
    /// None is 0, and there is no sign.
    sequence: Option<u64> as u64,
    |number| number.unwrap_or(0),
    |number| Ok(Some(number).filter(|&number| number > 0))
}

fn from_nanoseconds(number: i64) -> Duration {
    Duration::from_nanos(above_zero(number).unwrap_or(0))
}

convention! {
    nanoseconds: Duration as i64,
    |span| saturate(span.as_nanos()),
    |number| Ok(from_nanoseconds(number))
}

convention! {
    /// Nanoseconds, and none is 0.
    duration: Option<Duration> as i64,
    |span| span.map_or(0, |span| saturate(span.as_nanos())),
    |number| Ok(above_zero(number).map(Duration::from_nanos))
}

convention! {
    /// As `duration`, but a negative one has run out already, which is not the same as no end.
    timeout: Option<Duration> as i64,
    |span| span.map_or(0, |span| saturate(span.as_nanos())),
    |number| Ok((number != 0).then(|| from_nanoseconds(number.max(1))))
}

convention! {
    durations: Vec<Duration> as Vec<i64>,
    |spans| spans.iter().map(|span| saturate(span.as_nanos())).collect(),
    |numbers| Ok(numbers.into_iter().map(from_nanoseconds).collect())
}

const ZERO_TIME: &str = "0001-01-01T00:00:00Z";
const ZERO_TIME_SECOND: i64 = -62_135_596_800;

/// Reads RFC 3339, and none of the other forms that `Timestamp` knows.
fn parse_time(text: &str) -> Result<Timestamp, String> {
    let shape = b"0000-00-00T00:00:00";
    let fits =
        |(want, got): (&u8, u8)| if *want == b'0' { got.is_ascii_digit() } else { *want == got };
    let well_formed = text.len() > shape.len()
        && shape.iter().zip(text.bytes()).all(fits)
        && (text.ends_with('Z') || matches!(text.as_bytes(), [.., b'+' | b'-', _, _, b':', _, _]));
    let parsed = match text.parse::<Timestamp>() {
        // Clients write "for ever" as the last day there is, which a `Timestamp` stops just short of.
        Err(_) if text.starts_with("9999-12-3") => Some(Timestamp::MAX),
        // An offset can reach back before the year 0, which RFC 3339 could not write again.
        Ok(time) if time.as_second() < ZERO_TIME_SECOND => ZERO_TIME.parse().ok(),
        parsed => parsed.ok(),
    };
    parsed.filter(|_| well_formed).ok_or_else(|| format!("parsing time {text:?}: not RFC 3339"))
}

convention! {
    time: Timestamp as String,
    Timestamp::to_string,
    |text| parse_time(&text)
}

convention! {
    /// None is the start of the year 1.
    time_or_zero: Option<Timestamp> as String,
    |time| time.map_or_else(|| ZERO_TIME.to_owned(), |time| time.to_string()),
    |text| Ok(Some(parse_time(&text)?).filter(|time| time.as_second() != ZERO_TIME_SECOND))
}

convention! {
    /// None is absent.
    optional_time: Option<Timestamp> as Option<String>,
    |time| time.map(|time| time.to_string()),
    |text| text.as_deref().map(parse_time).transpose()
}

convention! {
    bytes: Vec<u8> as String,
    |bytes| base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes),
    |text| base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text).map_err(|error| error.to_string())
}

/// An empty list is `null`.
pub(crate) mod null_if_empty {
    use super::*;

    pub(crate) fn serialize<S: Serializer, T: Serialize>(
        list: &[T],
        to: S,
    ) -> Result<S::Ok, S::Error> {
        Some(list).filter(|list| !list.is_empty()).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
        from: D,
    ) -> Result<Vec<T>, D::Error> {
        Ok(Option::deserialize(from)?.unwrap_or_default())
    }
}
