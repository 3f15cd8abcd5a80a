//! The times of day at which a user may be connected.

use gnatwire_core::access::Denial;
use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;

use super::refuse;
use crate::jwt::Seconds;
use crate::jwt::claims::Window;

/// When the window that is open `now` closes. `None` if there are no windows at all.
pub(super) fn closing(
    windows: &[Window],
    location: &str,
    now: Seconds,
) -> Result<Option<Seconds>, Denial> {
    if windows.is_empty() {
        return Ok(None);
    }
    let zone = match location {
        "" | "Local" => TimeZone::system(),
        "UTC" => TimeZone::UTC,
        name => TimeZone::get(name).or_else(|_| refuse("the user JWT's time zone is unknown"))?,
    };
    match windows.iter().filter_map(|window| end_if_open(window, &zone, now)).max() {
        Some(end) => Ok(Some(end)),
        None => refuse("the user JWT does not allow this time of day"),
    }
}

fn end_if_open(window: &Window, zone: &TimeZone, now: Seconds) -> Option<Seconds> {
    let time = |text| Time::strptime("%H:%M:%S", text).ok();
    let (start, end) = (time(&window.start)?, time(&window.end)?);
    let local = zone.to_datetime(Timestamp::from_second(now).ok()?);
    let (today, time) = (local.date(), local.time());
    let last_day = match (start <= time, time < end) {
        (true, true) => today,
        // It spans midnight.
        (true, false) if end < start => today.tomorrow().ok()?,
        (false, true) if end < start => today,
        _ => return None,
    };
    // Of a time that the clocks pass twice, the next.
    let end = zone.to_ambiguous_timestamp(last_day.to_datetime(end));
    let ends = [end.compatible(), end.later()].into_iter().flatten();
    ends.map(Timestamp::as_second).find(|&end| end > now)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Seconds = 3600;

    fn at(hour: Seconds, start: &str, end: &str, zone: &str) -> Option<Seconds> {
        let window = Window { start: start.into(), end: end.into() };
        closing(&[window], zone, hour * HOUR).ok().flatten().map(|end| end / HOUR)
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end() {
        let ends = [8, 9, 16, 17].map(|hour| at(hour, "09:00:00", "17:00:00", "UTC"));
        assert_eq!(ends, [None, Some(17), Some(17), None]);
    }

    #[test]
    fn a_window_may_span_midnight() {
        let ends = [1, 2, 21, 23].map(|hour| at(hour, "22:00:00", "02:00:00", "UTC"));
        assert_eq!(ends, [Some(2), None, None, Some(26)]);
    }

    #[test]
    fn a_window_that_cannot_be_read_is_shut() {
        assert_eq!(at(10, "9", "17:00:00", "UTC"), None);
        assert_eq!(at(10, "09:00:00", "25:00:00", "UTC"), None);
        assert_eq!(at(10, "09:00:00", "17:00:00", "../Nowhere"), None);
    }
}
