//! Schedules (ADR-51): a stored message that makes others, later or again and again.
//!
//! A schedule's next time is a [mark](super::marks), and changes in the batch that holds the message
//! that it has made. So it fires once, whatever restarts or elections come between. Nobody says when
//! a schedule's message goes: its mark stays until it is due or swept away.

mod fire;
mod timetable;

use std::collections::BTreeSet;
use std::time::Duration;

use gnatwire_jetstream_api::{ApiError, ErrorCode, header};
use gnatwire_store::{Sequence, Store, Time};
use gnatwire_subject::{Filter, Subject};

use self::timetable::Timetable;
use super::Stream;
use super::instructions::Instructions;
use super::lifetime::Lifetime;
use super::marks::{Kind, Marks};
use super::publish::{Accepted, Rollup, Sender, store_failed};
use crate::headers::value;
use crate::packet::Packet;

/// The most schedules in one stream. Each takes about 250 bytes of memory.
const MAX_SCHEDULES: usize = if cfg!(test) { 512 } else { 1 << 20 };
const FULL_PACE: Duration = Duration::from_secs(5);
/// `Nats-Schedule-Next` says this where a schedule ends.
const ENDED: &[u8] = b"purge";

/// The leader's view of the marks.
#[derive(Default)]
pub(super) struct Schedules {
    queue: BTreeSet<(Time, Sequence)>,
    /// How many the last sweep left, and when that was.
    kept: usize,
    swept_at: Time,
}

impl Schedules {
    pub(super) fn recover(marks: &Marks) -> Self {
        let read = |(seq, value): (&[u8], &[u64])| {
            Some((Time(*value.first()?), Sequence(u64::from_be_bytes(seq.try_into().ok()?))))
        };
        Self { queue: marks.of(Kind::Schedule).filter_map(read).collect(), ..Self::default() }
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.queue.first().map(|first| first.0)
    }

    pub(super) fn add(&mut self, seq: Sequence, due: Time, marks: &mut Marks, store: &mut Store) {
        marks.set(Kind::Schedule, &seq.0.to_be_bytes(), &[due.0], store);
        self.queue.insert((due, seq));
    }

    /// Forgets those whose messages have gone, once their number has doubled or reached the limit.
    fn sweep(&mut self, now: Time, marks: &mut Marks, store: &mut Store) {
        let len = self.queue.len();
        if len > 2 * self.kept + 128 || (len >= MAX_SCHEDULES && now >= self.swept_at + FULL_PACE) {
            let gone: Vec<_> = self.queue.extract_if(.., |it| !store.contains(it.1)).collect();
            gone.into_iter().for_each(|(_, seq)| forget(seq, marks, store));
            (self.kept, self.swept_at) = (self.queue.len(), now);
        }
    }
}

fn forget(seq: Sequence, marks: &mut Marks, store: &mut Store) {
    marks.set(Kind::Schedule, &seq.0.to_be_bytes(), &[], store);
}

impl Stream {
    /// Notes in `accepted` whether the message is a schedule, or ends one.
    pub(super) fn check_schedule<'a>(
        &mut self,
        message: &Packet<'a>,
        asked: &Instructions<'a>,
        sender: Sender,
        accepted: &mut Accepted<'a>,
        now: Time,
    ) -> Result<(), ApiError> {
        let Instructions { scheduler, schedule_next, .. } = *asked;
        if schedule_next == ENDED && Subject::is_valid(scheduler) && scheduler != message.subject {
            // Whoever may publish must not be able to remove any other message.
            let last = self.store.subject(scheduler).map_err(store_failed)?.map(|it| it.last.0);
            if last.is_some_and(|seq| self.marks.get(Kind::Schedule, &seq.to_be_bytes()).is_empty())
            {
                return Err(ErrorCode::MessageSchedulesSchedulerInvalid.into());
            }
            accepted.ends = scheduler;
        } else if sender != Sender::Schedule && scheduler.len() + schedule_next.len() > 0 {
            return Err(ErrorCode::MessageSchedulesSchedulerInvalid.into());
        }
        if !asked.schedule.is_empty() {
            let first = Timetable::read(message.headers)?.first(now);
            accepted.due = Some(first.ok_or(ErrorCode::MessageSchedulesPatternInvalid)?);
            self.check_firing(message)?;
            if accepted.rollup.replace(Rollup::Subject) == Some(Rollup::All) {
                return Err(ErrorCode::MessageSchedulesRollupInvalid.into());
            } else if self.schedules.queue.len() >= MAX_SCHEDULES {
                return Err(store_failed("maximum schedules exceeded"));
            }
        }
        Ok(())
    }

    /// Checks what a schedule says about the messages that it is to make.
    fn check_firing(&self, message: &Packet<'_>) -> Result<(), ErrorCode> {
        let [target, source, ttl, rollup] = [
            header::SCHEDULE_TARGET,
            header::SCHEDULE_SOURCE,
            header::SCHEDULE_TTL,
            header::SCHEDULE_ROLLUP,
        ]
        .map(|name| value(message.headers, name));
        let is_other_own = |subject: &[u8]| {
            let mut own = self.config.subjects.iter().filter_map(|own| Filter::new(own).ok());
            Subject::is_valid(subject)
                && subject != message.subject
                && own.any(|it| it.matches(subject))
        };
        Err(if !is_other_own(target) {
            ErrorCode::MessageSchedulesTargetInvalid
        } else if !source.is_empty() && (source == target || !is_other_own(source)) {
            ErrorCode::MessageSchedulesSourceInvalid
        } else if !ttl.is_empty() && Lifetime::parse(ttl).is_none() {
            ErrorCode::MessageSchedulesTtlInvalid
        } else if !ttl.is_empty() && !self.config.allow_msg_ttl {
            ErrorCode::MessageTtlDisabled
        } else if !matches!(rollup, b"" | b"sub") {
            ErrorCode::MessageSchedulesRollupInvalid
        } else {
            return Ok(());
        })
    }
}
