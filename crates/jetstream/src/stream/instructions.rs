//! The headers that a stream reads from a publish.

use gnatwire_jetstream_api::{API_LEVEL, ApiError, ErrorCode, StreamConfig, header};

use super::lifetime::Lifetime;
use super::publish::Sender;
use crate::headers::{fields, number, value};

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
    pub batch: &'a [u8],
    pub increment: &'a [u8],
    pub schedule: &'a [u8],
    pub scheduler: &'a [u8],
    pub schedule_next: &'a [u8],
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
                header::SCHEDULER => &mut found.scheduler,
                header::SCHEDULE_NEXT => &mut found.schedule_next,
                _ => continue,
            };
            if field.is_empty() {
                *field = value;
            }
        }
        found
    }

    /// Refuses what needs a feature that the stream does not have.
    pub(super) fn check_supported(
        &self,
        config: &StreamConfig,
        sender: Sender,
    ) -> Result<(), ApiError> {
        let ttl = !config.allow_msg_ttl && Lifetime::parse(self.ttl).is_some();
        let features = [
            (self.batch, sender == Sender::Batch, ErrorCode::AtomicPublishDisabled),
            (self.increment, config.allow_msg_counter, ErrorCode::MessageIncrDisabled),
            (self.ttl, !ttl, ErrorCode::MessageTtlDisabled),
            (self.schedule, config.allow_msg_schedules, ErrorCode::MessageSchedulesDisabled),
            (
                self.scheduler,
                config.allow_msg_schedules,
                ErrorCode::MessageSchedulesSchedulerInvalid,
            ),
            (
                self.schedule_next,
                config.allow_msg_schedules,
                ErrorCode::MessageSchedulesSchedulerInvalid,
            ),
        ];
        let asked = features.into_iter().find(|(value, is_on, _)| !value.is_empty() && !is_on);
        asked.map_or(Ok(()), |(.., error)| Err(error.into()))
    }
}

/// Whether a header speaks only to the stream that its message was first published to.
pub(super) fn is_for_first_stream(name: &[u8]) -> bool {
    name.starts_with(b"Nats-Expected-") || name.starts_with(b"Nats-Batch-")
}

/// Whether a request says that it needs a later server than this.
pub(crate) fn requires_newer_api(block: &[u8]) -> bool {
    let level = value(block, header::REQUIRED_API_LEVEL);
    !level.is_empty() && number(level).is_none_or(|level| level > API_LEVEL.into())
}
