//! Making the message of a schedule that is due.

use std::time::Duration;

use gnatwire_jetstream_api::{ApiError, header};
use gnatwire_store::{Sequence, StoreError, Time};

use super::timetable::Timetable;
use super::{ENDED, forget};
use crate::headers::{self, value};
use crate::packet::Packet;
use crate::stream::instructions::is_for_first_stream;
use crate::stream::publish::{Allowance, NotStored, Sender, store_failed};
use crate::stream::{Context, Stream, timestamp};

/// A schedule whose message was refused is tried again after this long.
const RETRY: Duration = Duration::from_secs(1);

/// A copy of a stored message.
struct Held {
    subject: Vec<u8>,
    headers: Vec<u8>,
    payload: Vec<u8>,
}

enum Fired {
    Again(Time),
    Ended,
    Refused(ApiError),
}

/// Whether a header of the schedule, or of the message that it samples, is not passed on.
fn is_own(name: &[u8]) -> bool {
    is_for_first_stream(name)
        || name.starts_with(header::SCHEDULE.as_bytes())
        || [header::MSG_ID, header::MARKER_REASON].iter().any(|own| own.as_bytes() == name)
}

impl Stream {
    /// Whether there is room for what a schedule makes. A step follows when there is again. An
    /// archive can bring schedules to a stream that allows none, and those are never due.
    pub(in crate::stream) fn may_fire(&self) -> bool {
        let is_allowed = self.config.allow_msg_schedules && !self.config.sealed;
        is_allowed && !self.store.is_batch_full() && !self.out.is_full()
    }

    pub(in crate::stream) fn fire_schedules(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        self.schedules.sweep(cx.now, &mut self.marks, &mut self.store);
        while let Some(&(due, seq)) = self.schedules.queue.first().filter(|first| first.0 <= cx.now)
            && self.may_fire()
        {
            self.schedules.queue.pop_first();
            match self.fire(seq, due, cx)? {
                Fired::Again(next) => {
                    self.schedules.add(seq, next, &mut self.marks, &mut self.store);
                }
                Fired::Ended => forget(seq, &mut self.marks, &mut self.store),
                Fired::Refused(why) => {
                    self.schedules.queue.insert((cx.now + RETRY, seq));
                    if self.may_complain(cx.now) {
                        tracing::warn!(
                            "Schedule {seq} of stream {} has to wait: {why}",
                            self.label()
                        );
                    }
                }
            }
        }
        Ok(())
    }

    fn hold(&mut self, seq: Sequence) -> Result<Option<Held>, StoreError> {
        Ok(self.store.load(seq)?.map(|it| Held {
            subject: it.subject.to_vec(),
            headers: it.headers.to_vec(),
            payload: it.payload.to_vec(),
        }))
    }

    /// A schedule that still stands, and the message that it samples. Only a subject's last stands.
    fn read_schedule(&mut self, seq: Sequence) -> Result<Option<(Held, Option<Held>)>, StoreError> {
        let Some(schedule) = self.hold(seq)? else { return Ok(None) };
        if self.store.subject(&schedule.subject)?.is_none_or(|state| state.last != seq) {
            return Ok(None);
        }
        let sampled = self.store.subject(value(&schedule.headers, header::SCHEDULE_SOURCE))?;
        let sample = sampled.map(|state| self.hold(state.last)).transpose()?.flatten();
        Ok(Some((schedule, sample)))
    }

    fn fire(
        &mut self,
        seq: Sequence,
        due: Time,
        cx: &mut Context<'_>,
    ) -> Result<Fired, StoreError> {
        let (schedule, sample) = match self.read_schedule(seq) {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(Fired::Ended),
            Err(error) if error.is_transient() => return Ok(Fired::Refused(store_failed(error))),
            Err(error) => return Err(error),
        };
        let next = match Timetable::read(&schedule.headers) {
            Ok(timetable) => timetable.after(due, cx.now),
            // This server may lack a time zone that the last leader had.
            Err(error) => return Ok(Fired::Refused(error.into())),
        };
        let told = next.map(|next| format!("{:.0}", timestamp(next)));
        let asks = |name| value(&schedule.headers, name);
        let added = [
            (header::SCHEDULER, &schedule.subject[..]),
            (header::SCHEDULE_NEXT, told.as_ref().map_or(ENDED, String::as_bytes)),
            (header::TTL, asks(header::SCHEDULE_TTL)),
            (header::ROLLUP, asks(header::SCHEDULE_ROLLUP)),
        ];
        let (body, mut block) = (sample.as_ref().unwrap_or(&schedule), Vec::new());
        headers::rewrite(&body.headers, is_own, &added, &mut block);
        let to = Packet::to(asks(header::SCHEDULE_TARGET));
        let allowance = Allowance {
            sender: Sender::Schedule,
            header_bytes: block.len(),
            added_bytes: block.len(),
            // Where it is the last, it takes the place of its schedule.
            has_room: next.is_none() && sample.is_none(),
            ..Allowance::default()
        };
        let outcome =
            self.admit(&Packet { headers: &block, payload: &body.payload, ..to }, &allowance, cx);
        Ok(match outcome.map_or_else(NotStored::refusal, |_| Ok(None))? {
            Some(why) => Fired::Refused(why),
            None => next.map_or(Fired::Ended, Fired::Again),
        })
    }
}
