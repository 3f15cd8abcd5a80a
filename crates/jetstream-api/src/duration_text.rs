//! Durations in the text of errors and statuses.

use std::fmt;
use std::time::Duration;

/// Shows a duration as nats-server does: `250ms`, `1.5s`, `1h0m0s`.
///
/// ```
/// use std::time::Duration;
///
/// let text = gnatwire_jetstream_api::DurationText(Duration::from_secs(90));
/// assert_eq!(text.to_string(), "1m30s");
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DurationText(pub Duration);

impl fmt::Display for DurationText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, nanos) = (self.0.as_secs(), u64::from(self.0.subsec_nanos()));
        if seconds >= 3600 {
            write!(f, "{}h", seconds / 3600)?;
        }
        if seconds >= 60 {
            write!(f, "{}m", seconds / 60 % 60)?;
        }
        let (decimals, unit) = match (seconds, nanos) {
            (0, 1..1_000) => (0, "ns"),
            (0, 1_000..1_000_000) => (3, "µs"),
            (0, 1_000_000..) => (6, "ms"),
            _ => (9, "s"),
        };
        let (amount, scale) = (seconds % 60 * 1_000_000_000 + nanos, 10_u64.pow(decimals));
        let fraction = format!(".{:0width$}", amount % scale, width = decimals as usize);
        write!(
            f,
            "{}{}{unit}",
            amount / scale,
            fraction.trim_end_matches('0').trim_end_matches('.')
        )
    }
}
