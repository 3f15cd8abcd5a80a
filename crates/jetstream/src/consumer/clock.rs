//! Times and durations as the API has them.

use std::time::Duration;

use gnatwire_store::Time;
use jiff::{SignedDuration, Timestamp};

pub(super) fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_nanosecond(time.0.into()).unwrap_or(Timestamp::MAX)
}

/// The nearest [`Time`].
pub(super) fn time(timestamp: Timestamp) -> Time {
    Time(timestamp.as_nanosecond().max(0).try_into().unwrap_or(u64::MAX))
}

/// The earlier of two deadlines.
pub(super) fn earlier(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    one.into_iter().chain(other).min()
}

/// Reads a positive duration such as `1m30s`.
pub(super) fn parse_duration(text: &[u8]) -> Option<Duration> {
    str::from_utf8(text).ok()?.parse::<SignedDuration>().ok()?.try_into().ok()
}
