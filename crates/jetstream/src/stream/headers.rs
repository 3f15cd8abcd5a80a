//! The headers that a stream reads from a publish, and those that it adds to a copy.

use std::io::Write;

use gnatwire_jetstream_api::{API_LEVEL, ApiError, ErrorCode, StreamConfig, header};
use gnatwire_store::{Sequence, Time};

use super::lifetime::Lifetime;
use super::timestamp;

/// What a publish asks of the stream. A value is empty where its header is absent.
#[derive(Debug, Default)]
pub(super) struct Instructions<'a> {
    pub id: &'a [u8],
    pub stream: &'a [u8],
    pub last_sequence: &'a [u8],
    pub last_id: &'a [u8],
    pub last_subject_sequence: &'a [u8],
    pub sequence_subject: &'a [u8],
    pub rollup: &'a [u8],
    pub ttl: &'a [u8],
    batch: &'a [u8],
    increment: &'a [u8],
    schedule: &'a [u8],
    scheduler: &'a [u8],
}

impl<'a> Instructions<'a> {
    /// Where a header is repeated, the first counts.
    pub(super) fn read(block: &'a [u8]) -> Self {
        let mut found = Self::default();
        for (name, value) in fields(block).filter(|(name, _)| name.starts_with(b"Nats-")) {
            let field = match str::from_utf8(name).unwrap_or_default() {
                header::MSG_ID => &mut found.id,
                header::EXPECTED_STREAM => &mut found.stream,
                header::EXPECTED_LAST_SEQUENCE => &mut found.last_sequence,
                header::EXPECTED_LAST_MSG_ID => &mut found.last_id,
                header::EXPECTED_LAST_SUBJECT_SEQUENCE => &mut found.last_subject_sequence,
                header::EXPECTED_LAST_SUBJECT_SEQUENCE_SUBJECT => &mut found.sequence_subject,
                header::ROLLUP => &mut found.rollup,
                header::BATCH_ID => &mut found.batch,
                header::INCR => &mut found.increment,
                header::TTL => &mut found.ttl,
                header::SCHEDULE => &mut found.schedule,
                "Nats-Scheduler" | "Nats-Schedule-Next" => &mut found.scheduler,
                _ => continue,
            };
            if field.is_empty() {
                *field = value;
            }
        }
        found
    }

    /// Refuses what needs a feature that the stream does not have.
    pub(super) fn check_supported(&self, config: &StreamConfig) -> Result<(), ApiError> {
        let ttl = !config.allow_msg_ttl && Lifetime::parse(self.ttl).is_some();
        let features = [
            (self.batch, ErrorCode::AtomicPublishDisabled),
            (self.increment, ErrorCode::MessageIncrDisabled),
            (if ttl { self.ttl } else { &[] }, ErrorCode::MessageTtlDisabled),
            (self.schedule, ErrorCode::MessageSchedulesDisabled),
            (self.scheduler, ErrorCode::MessageSchedulesSchedulerInvalid),
        ];
        let asked = features.into_iter().find(|(value, _)| !value.is_empty());
        asked.map_or(Ok(()), |(_, error)| Err(error.into()))
    }
}

/// The names and values of a header block, which need not be UTF-8.
pub(super) fn fields(block: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    block.split(|&byte| byte == b'\n').skip(1).filter_map(|line| {
        let (name, value) = line.split_at(memchr::memchr(b':', line)?);
        Some((name, value.get(1..)?.trim_ascii()))
    })
}

pub(super) fn number(value: &[u8]) -> Option<u64> {
    str::from_utf8(value).ok()?.parse().ok()
}

/// Whether a request says that it needs a later server than this.
pub(crate) fn requires_newer_api(block: &[u8]) -> bool {
    let level = fields(block).find(|(name, _)| *name == header::REQUIRED_API_LEVEL.as_bytes());
    level.is_some_and(|(_, level)| {
        !level.is_empty() && number(level).is_none_or(|level| level > API_LEVEL.into())
    })
}

/// Where a copy of a stored message came from.
pub(super) struct Provenance<'a> {
    pub stream: &'a str,
    pub subject: &'a [u8],
    pub seq: Sequence,
    pub time: Time,
}

impl Provenance<'_> {
    /// Makes `out` a header block: the message's `own` headers, these, and then `numbers`.
    pub(super) fn write(&self, own: &[u8], numbers: &[(&str, u64)], out: &mut Vec<u8>) {
        out.clear();
        // A block that does not end as it should is passed on as far as it goes.
        let own = own.strip_suffix(b"\r\n\r\n").unwrap_or_else(|| own.trim_ascii_end());
        out.extend_from_slice(if own.is_empty() { b"NATS/1.0" } else { own });
        put(out, header::STREAM, self.stream.as_bytes());
        put(out, header::SUBJECT, self.subject);
        put(out, header::SEQUENCE, itoa::Buffer::new().format(self.seq.0).as_bytes());
        put(out, header::TIME_STAMP, &[]);
        // A `Vec` takes any bytes.
        let _ = write!(out, "{}", timestamp(self.time));
        for &(name, number) in numbers {
            put(out, name, itoa::Buffer::new().format(number).as_bytes());
        }
        out.extend_from_slice(b"\r\n\r\n");
    }
}

fn put(out: &mut Vec<u8>, name: &str, value: &[u8]) {
    for part in [b"\r\n", name.as_bytes(), b": ", value] {
        out.extend_from_slice(part);
    }
}
