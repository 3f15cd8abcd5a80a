//! Whether a stream takes a message. Every check comes before the first change, in nats-server's
//! order, so a refused message leaves no trace.

use std::time::Duration;

use gnatwire_jetstream_api::advisory::OutOfStorage;
use gnatwire_jetstream_api::{ApiError, Discard, ErrorCode};
use gnatwire_store::{Sequence, StoreError, Time};

use super::instructions::Instructions;
use super::lifetime::Lifetime;
use super::publish::{Accepted, Allowance, NotStored, Rollup, Sender, store_failed};
use super::{Context, Stream};
use crate::packet::Packet;
use crate::{api, headers};

const MAX_HEADER_BYTES: usize = u16::MAX as usize;
const COMPLAINT_PACE: Duration = Duration::from_secs(60);

impl Stream {
    #[inline]
    pub(super) fn check<'a>(
        &mut self,
        message: &Packet<'a>,
        allowance: &Allowance,
        cx: &mut Context<'_>,
    ) -> Result<Accepted<'a>, NotStored> {
        if self.config.sealed {
            return Err(ErrorCode::StreamSealed.into());
        }
        let size = message.headers.len() + message.payload.len();
        let own_size = size.saturating_sub(allowance.added_bytes) as u64;
        if self.config.max_msg_size.is_some_and(|most| own_size > most) {
            return Err(ErrorCode::StreamMessageExceedsMaximum.into());
        }
        let accepted = match (message.headers.len(), allowance.sender) {
            (0, _) => Accepted::default(),
            (len, _) if len > MAX_HEADER_BYTES + allowance.header_bytes => {
                return Err(ErrorCode::StreamHeaderExceedsMaximum.into());
            }
            (_, Sender::Source | Sender::Mirror(..)) => {
                self.read_copy(message, allowance.sender)?
            }
            (_, sender) => self.check_headers(message, sender, cx)?,
        };
        let held = self.store.state().bytes + allowance.ahead.bytes;
        if held >= cx.room {
            return Err(ErrorCode::InsufficientResources.into());
        }
        if cx.owner.room != u64::MAX && !allowance.has_room {
            self.check_quota(message, held, cx)?;
        }
        let is_wanted = self.is_wanted(message.subject);
        if !accepted.id.is_empty() && !cx.env.has_room_for_ids() {
            // Forgetting an id early would let its duplicate in without a word.
            let why = "the duplicate windows are full: shorten duplicate_window, or raise \
                       max_duplicate_bytes";
            return Err(store_failed(why).into());
        }
        if is_wanted && self.config.discard == Discard::New {
            self.check_fits(message, accepted.rollup, allowance)?;
        }
        // An id's record is kept twice.
        let room = self.store.check_room(message.subject.len() + size + 2 * accepted.id.len());
        room.map_err(|error| self.out_of_room(&error, cx))?;
        Ok(Accepted { is_wanted, ..accepted })
    }

    fn check_quota(
        &self,
        message: &Packet<'_>,
        held: u64,
        cx: &Context<'_>,
    ) -> Result<(), ErrorCode> {
        cx.owner.limits.ok_or(ErrorCode::NoLimits)?;
        let size = self.store.size_of(message.subject, message.headers, message.payload);
        if held + size > cx.owner.room { Err(ErrorCode::AccountResourcesExceeded) } else { Ok(()) }
    }

    /// Says whether the log may hear of a refusal, which it does only now and then.
    pub(super) fn may_complain(&mut self, now: Time) -> bool {
        let is_due = now.since(self.complained_at) >= COMPLAINT_PACE;
        self.complained_at = if is_due { now } else { self.complained_at };
        is_due
    }

    /// Tells the operator, now and then, that publishes are refused.
    #[cold]
    pub(super) fn out_of_room(&mut self, error: &StoreError, cx: &mut Context<'_>) -> ApiError {
        if self.may_complain(cx.now) {
            tracing::error!("Stream {} is refusing messages: {error}", self.label());
            if matches!(error, StoreError::Full(_)) {
                let mut event = OutOfStorage::default();
                event.server.clone_from(&cx.options.server_name);
                event.stream = Some(self.config.name.clone());
                api::advise(event, &mut self.out, cx);
            }
        }
        store_failed(error)
    }

    fn check_headers<'a>(
        &mut self,
        message: &Packet<'a>,
        sender: Sender,
        cx: &Context<'_>,
    ) -> Result<Accepted<'a>, NotStored> {
        let asked = Instructions::read(message.headers);
        if !asked.stream.is_empty() && asked.stream != self.config.name.as_bytes() {
            return Err(ErrorCode::StreamNotMatch.into());
        }
        asked.check_supported(&self.config, sender)?;

        let expect = |expected: &[u8], actual: Sequence| match headers::number(expected) {
            Some(expected) if expected == actual.0 => Ok(()),
            _ => Err(ErrorCode::StreamWrongLastSequence.with(actual)),
        };
        if !asked.last_subject_sequence.is_empty() {
            let last = match asked.sequence_subject {
                [] => self.store.subject(message.subject).map(|state| state.map(|s| s.last)),
                filter => self.last_matching(filter),
            };
            expect(asked.last_subject_sequence, last.map_err(store_failed)?.unwrap_or_default())?;
        } else if !asked.sequence_subject.is_empty() {
            return Err(ErrorCode::StreamExpectedLastSeqPerSubjectInvalid.into());
        }
        let last = self.store.state().last;
        if !asked.last_sequence.is_empty() {
            expect(asked.last_sequence, last)?;
        }
        self.check_id(asked.id)?;
        if !asked.last_id.is_empty() && asked.last_id != self.dedupe.id_of_last(last) {
            let actual = String::from_utf8_lossy(self.dedupe.id_of_last(last));
            return Err(ErrorCode::StreamWrongLastMsgId.with(actual).into());
        }
        let rollup = self.check_rollup(asked.rollup)?;
        let lifetime = self.check_lifetime(asked.ttl)?;
        let mut accepted = Accepted { id: asked.id, rollup, lifetime, ..Accepted::default() };
        if self.config.allow_msg_schedules {
            self.check_schedule(message, &asked, sender, &mut accepted, cx.now)?;
        }
        Ok(accepted)
    }

    fn check_id(&self, id: &[u8]) -> Result<(), NotStored> {
        let is_checked = !id.is_empty() && self.config.duplicate_window.is_some();
        let earlier = is_checked.then(|| self.dedupe.find(id)).flatten();
        earlier.map_or(Ok(()), |earlier| Err(NotStored::Duplicate(earlier)))
    }

    /// Another stream has taken this message, so what this one does not allow has no effect, and is
    /// no reason to refuse it. A mirror leaves out no duplicate.
    fn read_copy<'a>(
        &self,
        message: &Packet<'a>,
        sender: Sender,
    ) -> Result<Accepted<'a>, NotStored> {
        let asked = Instructions::read(message.headers);
        if sender == Sender::Source {
            self.check_id(asked.id)?;
        }
        let fits = asked.id.len() <= MAX_HEADER_BYTES;
        let has_lifetime = self.config.allow_msg_ttl && Lifetime::parse(asked.ttl).is_some();
        Ok(Accepted {
            id: if self.config.duplicate_window.is_some() && fits { asked.id } else { &[] },
            rollup: self.check_rollup(asked.rollup).unwrap_or_default(),
            lifetime: self.check_lifetime(if has_lifetime { asked.ttl } else { &[] })?,
            ..Accepted::default()
        })
    }

    fn check_lifetime(&self, value: &[u8]) -> Result<Option<Lifetime>, ApiError> {
        if value.is_empty() {
            return Ok(None);
        }
        let lifetime = Lifetime::parse(value).ok_or(ErrorCode::MessageTtlInvalid)?;
        if self.deadlines.is_full() {
            return Err(store_failed("maximum messages with a TTL exceeded"));
        }
        Ok(Some(lifetime))
    }

    fn check_rollup(&self, value: &[u8]) -> Result<Option<Rollup>, ApiError> {
        if value.is_empty() {
            Ok(None)
        } else if !self.config.allow_rollup || self.config.deny_purge {
            Err(ErrorCode::StreamRollupFailed.with("rollup not permitted"))
        } else if value.eq_ignore_ascii_case(b"sub") {
            Ok(Some(Rollup::Subject))
        } else if value.eq_ignore_ascii_case(b"all") {
            Ok(Some(Rollup::All))
        } else {
            let value = String::from_utf8_lossy(value).to_lowercase();
            Err(ErrorCode::StreamRollupFailed.with(format_args!("rollup value invalid: {value:?}")))
        }
    }

    /// With `discard: new`, a full stream takes only a message that replaces one of its subject.
    fn check_fits(
        &mut self,
        message: &Packet<'_>,
        rollup: Option<Rollup>,
        allowance: &Allowance,
    ) -> Result<(), ApiError> {
        let (mut replaced, ahead) = (None, allowance.ahead);
        if let Some(most) = self.config.max_msgs_per_subject {
            let state = self.store.subject(message.subject).map_err(store_failed)?;
            let (count, first) = state.map_or((0, Sequence(0)), |state| (state.count, state.first));
            replaced = (count + ahead.on_subject >= most).then_some(first);
        }
        if replaced.is_some() && self.config.discard_new_per_subject && rollup.is_none() {
            return Err(store_failed("maximum messages per subject exceeded"));
        }
        // A letter is larger than its message, so to count its bytes would keep both waiting.
        if allowance.has_room {
            return Ok(());
        }
        let state = self.store.state();
        let messages = state.messages + ahead.messages;
        if replaced.is_none() && self.config.max_msgs.is_some_and(|most| messages >= most) {
            return Err(store_failed("maximum messages exceeded"));
        }
        let size = self.store.size_of(message.subject, message.headers, message.payload);
        if self.config.max_bytes.is_some_and(|most| state.bytes + ahead.bytes + size > most) {
            let freed = match replaced {
                Some(seq) => self.store.meta(seq).map_err(store_failed)?.map(|meta| meta.size),
                None => None,
            };
            if freed.is_none_or(|freed| freed < size) {
                return Err(store_failed("maximum bytes exceeded"));
            }
        }
        Ok(())
    }
}
