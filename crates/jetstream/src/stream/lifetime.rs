//! The `Nats-TTL` header, and the markers that stand in for what has expired (ADR-43).

use std::io::Write;
use std::time::Duration;

use gnatwire_jetstream_api::{DurationText, header};
use gnatwire_store::Time;

use crate::headers;

const SECOND: u128 = 1_000_000_000;

/// How long a message asks to stay.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lifetime {
    /// At least one. Fractions are dropped, as nats-server drops them.
    Seconds(u64),
    /// Not even `max_age` removes it.
    Forever,
}

impl Lifetime {
    /// Reads `never`, a number of seconds, or a duration such as `1h30m`.
    pub(super) fn parse(value: &[u8]) -> Option<Self> {
        let text = str::from_utf8(value).ok()?;
        let seconds = if text.eq_ignore_ascii_case("never") {
            return Some(Self::Forever);
        } else if value.iter().all(u8::is_ascii_digit) {
            text.parse().ok()?
        } else {
            u64::try_from(nanoseconds(text)? / SECOND).ok()?
        };
        (seconds > 0).then_some(Self::Seconds(seconds))
    }

    /// When a message that was stored at `time` expires.
    pub(super) fn end(self, time: Time) -> Option<Time> {
        match self {
            Self::Seconds(seconds) => Some(time + Duration::from_secs(seconds)),
            Self::Forever => None,
        }
    }
}

/// Adds up terms such as `1.5h` and `30m`, if the sum fits in 63 bits.
pub(super) fn nanoseconds(text: &str) -> Option<u128> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut sum) = (text.strip_prefix('+').unwrap_or(text), 0_u128);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let whole = if whole.is_empty() { 0 } else { whole.parse::<u64>().ok()? };
        let digits = fraction.bytes().rev().map(|digit| u128::from(digit - b'0'));
        sum += u128::from(whole) * unit + digits.fold(0, |part, digit| (part + digit * unit) / 10);
        rest = tail;
    }
    i64::try_from(sum).is_ok().then_some(sum)
}

/// Makes `out` the header block of a marker.
pub(super) fn write_marker(seconds: u64, out: &mut Vec<u8>) {
    out.clear();
    let ttl = DurationText(Duration::from_secs(seconds));
    // A `Vec` takes any bytes.
    let _ = write!(
        out,
        "NATS/1.0\r\n{}: MaxAge\r\n{}: {ttl}\r\n{}: sub\r\n\r\n",
        header::MARKER_REASON,
        header::TTL,
        header::ROLLUP
    );
}

/// Whether a message already says that its subject is gone, and so leaves no marker behind.
pub(super) fn is_marker(block: &[u8]) -> bool {
    headers::fields(block).any(|(name, value)| {
        (name == header::MARKER_REASON.as_bytes() && !value.is_empty())
            || (name == b"KV-Operation" && value == b"PURGE")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lifetimes_are_read_as_nats_server_reads_them() {
        let good = [("1", 1), ("1.9s", 1), ("+2s", 2), ("1000ms", 1), (".5m", 30), ("1h1m", 3660)];
        for (text, seconds) in good {
            assert_eq!(
                Lifetime::parse(text.as_bytes()),
                Some(Lifetime::Seconds(seconds)),
                "{text}"
            );
        }
        assert_eq!(Lifetime::parse(b"NEVER"), Some(Lifetime::Forever));
        let bad = "0|-1|+1|-5s|0s|999ms|1.5|PT1S|1 s|1d|1H|s|.s|1.2.3s|1s1|+|é|2562048h|99999999999999999999";
        for text in bad.split('|') {
            assert_eq!(Lifetime::parse(text.as_bytes()), None, "{text}");
        }
    }
}
