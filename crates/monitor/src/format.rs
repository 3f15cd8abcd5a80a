//! Times, spelled as nats-server's tools parse them.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

pub(crate) fn timestamp(time: SystemTime) -> Timestamp {
    time.try_into().unwrap_or_default()
}

pub(crate) fn between(from: SystemTime, to: SystemTime) -> Duration {
    to.duration_since(from).unwrap_or_default()
}

/// Whole seconds, from the largest unit that is not zero: `2d0h5m1s`.
pub(crate) fn uptime(time: Duration) -> String {
    let total = time.as_secs();
    let (days, hours, minutes) = (total / 86_400, total / 3600 % 24, total / 60 % 60);
    let larger = [(days / 365, 'y'), (days % 365, 'd'), (hours, 'h'), (minutes, 'm')];
    let parts = larger.into_iter().skip_while(|&(count, _)| count == 0).chain([(total % 60, 's')]);
    parts.map(|(count, unit)| format!("{count}{unit}")).collect()
}

/// Whole microseconds, as a Go duration: `294µs`, `1.016ms`.
pub(crate) fn rtt(time: Duration) -> String {
    format!("{:?}", Duration::new(time.as_secs(), time.subsec_micros() * 1000))
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn as_nanos<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_i64(time.as_nanos().try_into().unwrap_or(i64::MAX))
}

pub(crate) fn as_some_nanos<S: Serializer>(
    time: &Option<Duration>,
    to: S,
) -> Result<S::Ok, S::Error> {
    as_nanos(&time.unwrap_or_default(), to)
}

pub(crate) fn as_seconds<S: Serializer>(time: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.as_secs_f64()).serialize(to)
}

pub(crate) fn as_uptime<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&uptime(*time))
}

pub(crate) fn as_rtt<S: Serializer>(time: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
    time.map(rtt).serialize(to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_in_nats_server() {
        let uptimes = [0, 61, 3600, 2 * 86_400 + 301, 366 * 86_400].map(Duration::from_secs);
        assert_eq!(uptimes.map(uptime), ["0s", "1m1s", "1h0m0s", "2d0h5m1s", "1y1d0h0m0s"]);
        let rtts = [294_400, 1_016_923, 2_500_000_000].map(Duration::from_nanos);
        assert_eq!(rtts.map(rtt), ["294µs", "1.016ms", "2.5s"]);
    }
}
