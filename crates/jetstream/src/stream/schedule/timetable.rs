//! When a schedule is due.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use gnatwire_jetstream_api::{ErrorCode, header};
use gnatwire_store::Time;
use jiff::tz::TimeZone;

use crate::headers::value;
use crate::stream::lifetime::nanoseconds;
use crate::stream::{time_of, timestamp};

const MAX_PATTERN_BYTES: usize = 512;
/// Noon on the first day of 2028.
const LEAP_YEAR: Time = Time(1_830_340_800_000_000_000);
const DAY: Duration = Duration::from_secs(86_400);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

pub(super) enum Timetable {
    At(Time),
    Every(Duration),
    Cron(Box<Cron>, TimeZone),
}

impl Timetable {
    /// From a schedule's header block.
    pub(super) fn read(block: &[u8]) -> Result<Self, ErrorCode> {
        let invalid = ErrorCode::MessageSchedulesPatternInvalid;
        let pattern = str::from_utf8(value(block, header::SCHEDULE)).map_err(|_| invalid)?;
        let zone = value(block, header::SCHEDULE_TIME_ZONE);
        if pattern.len() > MAX_PATTERN_BYTES || !pattern.is_ascii() {
            return Err(invalid);
        }
        let read = match pattern.split_once(' ') {
            Some(("@at", time)) if zone.is_empty() => time.parse().ok().map(time_of).map(Self::At),
            Some(("@every", span)) if zone.is_empty() => {
                let span = nanoseconds(span).and_then(|span| span.try_into().ok());
                span.map(Duration::from_nanos)
                    .filter(|&it| it >= SHORTEST_INTERVAL)
                    .map(Self::Every)
            }
            _ => {
                let zone = read_zone(zone).ok_or(ErrorCode::MessageSchedulesTimeZoneInvalid)?;
                read_cron(pattern).map(|cron| Self::Cron(Box::new(cron), zone))
            }
        };
        read.ok_or(invalid)
    }

    /// When a schedule that is stored `now` is first due; `None` if never.
    pub(super) fn first(&self, now: Time) -> Option<Time> {
        if let Self::At(time) = self { Some(*time) } else { self.after(now, now) }
    }

    /// The time after the one that was `due`. Those that have passed by `now` are left out.
    pub(super) fn after(&self, due: Time, now: Time) -> Option<Time> {
        match self {
            Self::At(_) => None,
            Self::Every(span) => Some(if due + *span > now { due } else { now } + *span),
            Self::Cron(cron, zone) => {
                let whole = Time(now.0 - now.0 % 1_000_000_000);
                let next = cron
                    .find_next_occurrence(&timestamp(whole).to_zoned_datetime(zone.clone()), false);
                Some(time_of(next.ok()?.timestamp())).filter(|&next| next > now)
            }
        }
    }
}

fn read_zone(name: &[u8]) -> Option<TimeZone> {
    match str::from_utf8(name).ok()? {
        "" | "UTC" => Some(TimeZone::UTC),
        "Local" => Some(TimeZone::system()),
        name => TimeZone::get(name).ok(),
    }
}

fn read_cron(pattern: &str) -> Option<Cron> {
    let pattern = match pattern {
        "@yearly" | "@annually" => "0 0 0 1 1 *",
        "@monthly" => "0 0 0 1 * *",
        "@weekly" => "0 0 0 * * 0",
        "@daily" | "@midnight" => "0 0 0 * * *",
        "@hourly" => "0 0 * * * *",
        _ if pattern.contains('@') => return None,
        _ => pattern,
    };
    let parser = CronParser::builder().seconds(Seconds::Required).year(Year::Disallowed);
    let parser = parser.sloppy_ranges(true).build();
    // To search for a day that never comes takes long, so one must be in this leap year.
    let days: Vec<_> = pattern.split_whitespace().skip(3).collect();
    let days = parser.parse(&format!("* * * {}", days.join(" "))).ok()?;
    let noon = |day: u32| timestamp(LEAP_YEAR + DAY * day).to_zoned_datetime(TimeZone::UTC);
    (0..366).find(|&day| days.is_time_matching(&noon(day)).unwrap_or(false))?;
    parser.parse(pattern).ok()
}

#[cfg(test)]
mod tests {
    use super::{Timetable, time_of, timestamp};

    #[test]
    fn the_first_time_of_each_kind_of_pattern() {
        let now = time_of("2030-03-30T12:00:00.5Z".parse().unwrap());
        for (headers, first) in [
            ("@at 2009-11-10T23:00:00+01:00", Some("2009-11-10T22:00:00Z")),
            ("@every 1m30s", Some("2030-03-30T12:01:30.5Z")),
            ("* * * * * *", Some("2030-03-30T12:00:01Z")),
            ("@weekly", Some("2030-03-31T00:00:00Z")),
            ("0 30 4 1,15 * fri", Some("2030-04-01T04:30:00Z")),
            ("0 5/20 9-17 ? jan-mar *", Some("2030-03-30T12:05:00Z")),
            ("0 0 0 29 2 *", Some("2032-02-29T00:00:00Z")),
            ("0 0 0 31 12 *", Some("2030-12-31T00:00:00Z")),
            ("0 0 0 30 2 *", None),
            ("* * * * *", None),
            ("@every 999ms", None),
            ("@at tomorrow", None),
            ("@every 5s\r\nNats-Schedule-Time-Zone: UTC", None),
            ("@daily\r\nNats-Schedule-Time-Zone: ../../etc/passwd", None),
        ] {
            let block = format!("NATS/1.0\r\nNats-Schedule: {headers}\r\n\r\n");
            let due = Timetable::read(block.as_bytes()).ok().and_then(|it| it.first(now));
            assert_eq!(due.map(|due| timestamp(due).to_string()).as_deref(), first, "{headers}");
        }
    }
}
