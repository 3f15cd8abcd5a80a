//! Deciding on a publish. Every check comes before the first change, in nats-server's order, so a
//! refused message leaves no trace.

use std::time::Duration;

use gnatwire_jetstream_api::advisory::OutOfStorage;
use gnatwire_jetstream_api::{ApiError, Discard, ErrorCode, Retention};
use gnatwire_store::{Sequence, StoreError};

use super::headers::{self, Instructions};
use super::lifetime::{self, Lifetime};
use super::{Context, Stream};
use crate::api;
use crate::outbox::Purpose;
use crate::packet::Packet;

const MAX_HEADER_BYTES: usize = u16::MAX as usize;
const COMPLAINT_PACE: Duration = Duration::from_secs(60);

/// Which earlier messages a publish replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rollup {
    Subject,
    All,
    /// The one whose expiry a marker tells of.
    Message(Sequence),
}

/// What a dead letter is allowed beyond a client's publish.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Allowance {
    /// On top of [`MAX_HEADER_BYTES`].
    pub header_bytes: usize,
    /// Whether it takes the room of a message that is removed once it is stored.
    pub has_room: bool,
}

/// A publish that has passed its checks.
#[derive(Default)]
pub(super) struct Accepted<'a> {
    pub id: &'a [u8],
    pub rollup: Option<Rollup>,
    pub lifetime: Option<Lifetime>,
    /// Whether the retention policy keeps it.
    pub is_wanted: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Appended {
    seq: Sequence,
    /// The subject's last sequence before it, if it is to be republished.
    previous: Option<Sequence>,
}

/// Why a publish is not stored.
enum NotStored {
    Duplicate(Sequence),
    Refused(ApiError),
}

impl<E: Into<ApiError>> From<E> for NotStored {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

fn store_failed(why: impl std::fmt::Display) -> ApiError {
    ErrorCode::StreamStoreFailed.with(why)
}

impl Stream {
    #[inline]
    pub(super) fn publish(
        &mut self,
        packet: &Packet<'_>,
        allowance: Allowance,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        let Some(transform) = &self.transform else { return self.decide(packet, allowance, cx) };
        let mut subject = std::mem::take(&mut self.scratch.subject);
        let renamed = transform.apply(packet.subject, || cx.env.random(), &mut subject);
        let message = if renamed { Packet { subject: &subject, ..*packet } } else { *packet };
        let decided = self.decide(&message, allowance, cx);
        self.scratch.subject = subject;
        decided
    }

    fn decide(
        &mut self,
        message: &Packet<'_>,
        allowance: Allowance,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        let mut accepted = match self.check(message, allowance, cx) {
            Ok(accepted) => accepted,
            Err(why) => {
                self.answer_publish(message, Err(&why));
                return Ok(());
            }
        };
        let Some(seconds) = accepted.lifetime.and_then(|asked| self.raised_lifetime(asked)) else {
            return self.keep(message, &accepted, cx);
        };
        accepted.lifetime = Some(Lifetime::Seconds(seconds));
        let mut headers = std::mem::take(&mut self.scratch.headers);
        lifetime::write_raised(message.headers, seconds, &mut headers);
        let kept = self.keep(&Packet { headers: &headers, ..*message }, &accepted, cx);
        self.scratch.headers = headers;
        kept
    }

    /// Where a subject has a history, a message lives at least as long as a marker. Otherwise it
    /// could go while an older marker stays, and would leave none of its own.
    fn raised_lifetime(&self, asked: Lifetime) -> Option<u64> {
        let least = self.marker_seconds().filter(|_| self.config.max_msgs_per_subject != Some(1));
        least.filter(|&least| asked < Lifetime::Seconds(least))
    }

    #[inline]
    pub(super) fn is_wanted(&mut self, subject: &[u8]) -> bool {
        self.config.retention != Retention::Interest || self.consumers.wants(subject)
    }

    #[inline]
    fn keep(
        &mut self,
        message: &Packet<'_>,
        accepted: &Accepted<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        match self.append(message, accepted, cx) {
            Ok(appended) => self.follow_append(message, accepted, appended, cx),
            Err(error) => {
                self.answer_publish(message, Err(&store_failed(error).into()));
                Ok(())
            }
        }
    }

    /// Changes nothing if it fails.
    #[inline]
    pub(super) fn append(
        &mut self,
        message: &Packet<'_>,
        accepted: &Accepted<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Appended, StoreError> {
        let Packet { subject, headers, payload, .. } = *message;
        let previous = self.previous_for_republish(subject, cx)?;
        // A message that nobody wants still takes a sequence and a time.
        let (headers, payload) =
            if accepted.is_wanted { (headers, payload) } else { (&[][..], &[][..]) };
        Ok(Appended { seq: self.store.append(cx.now, subject, headers, payload)?, previous })
    }

    /// Answers, tells the consumers, and removes what the new message displaces.
    #[inline]
    pub(super) fn follow_append(
        &mut self,
        message: &Packet<'_>,
        accepted: &Accepted<'_>,
        Appended { seq, previous }: Appended,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        let (subject, is_wanted) = (message.subject, accepted.is_wanted);
        self.out.visible_change();
        if is_wanted && let Some(previous) = previous {
            self.republish(message, seq, previous);
        }
        self.answer_publish(message, Ok(seq));
        if !accepted.id.is_empty() {
            self.scratch.text.clear();
            self.dedupe.insert(accepted.id, seq, cx.now, &mut self.scratch.text);
            self.store.note(&self.scratch.text);
        }
        if is_wanted && let Some(lifetime) = accepted.lifetime {
            let due = lifetime.end(self.store.state().last_time);
            self.scratch.text.clear();
            self.deadlines.insert(seq, due, &mut self.scratch.text);
            self.store.note(&self.scratch.text);
        }
        if is_wanted {
            self.consumers.stored(seq, subject);
        } else {
            self.store.remove(seq, false)?;
        }
        if let Some(most) = self.config.max_msgs_per_subject {
            self.trim_subject(subject, most, cx)?;
        }
        self.trim(cx)?;
        accepted.rollup.map_or(Ok(()), |rollup| self.roll_up(rollup, subject, seq, cx))
    }

    #[inline]
    fn answer_publish(&mut self, message: &Packet<'_>, outcome: Result<Sequence, &NotStored>) {
        let Some(reply) = message.reply().filter(|_| !self.config.no_ack) else { return };
        let text = &mut self.scratch.text;
        text.clear();
        match outcome {
            Ok(seq) => self.pub_acks.stored(seq.0, text),
            Err(NotStored::Duplicate(seq)) => self.pub_acks.duplicate(seq.0, text),
            Err(NotStored::Refused(error)) => self.pub_acks.refused(error, text),
        }
        self.out.answer(Purpose::PubAck, reply, &[], text);
    }

    #[inline]
    fn check<'a>(
        &mut self,
        message: &Packet<'a>,
        allowance: Allowance,
        cx: &mut Context<'_>,
    ) -> Result<Accepted<'a>, NotStored> {
        if self.config.sealed {
            return Err(ErrorCode::StreamSealed.into());
        }
        let size = message.headers.len() + message.payload.len();
        if self.config.max_msg_size.is_some_and(|most| size as u64 > most) {
            return Err(ErrorCode::StreamMessageExceedsMaximum.into());
        }
        // A fast batch is told by its reply subject, and must not be taken for single publishes.
        if message.reply.ends_with(b".$FI") {
            return Err(ErrorCode::BatchPublishDisabled.into());
        }
        let accepted = match message.headers.len() {
            0 => Accepted::default(),
            len if len <= MAX_HEADER_BYTES + allowance.header_bytes => {
                self.check_headers(message)?
            }
            _ => return Err(ErrorCode::StreamHeaderExceedsMaximum.into()),
        };
        let held = self.store.state().bytes;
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

    /// Tells the operator, now and then, that publishes are refused.
    #[cold]
    pub(super) fn out_of_room(&mut self, error: &StoreError, cx: &mut Context<'_>) -> ApiError {
        if cx.now.since(self.complained_at) >= COMPLAINT_PACE {
            self.complained_at = cx.now;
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

    fn check_headers<'a>(&mut self, message: &Packet<'a>) -> Result<Accepted<'a>, NotStored> {
        let asked = Instructions::read(message.headers);
        if !asked.stream.is_empty() && asked.stream != self.config.name.as_bytes() {
            return Err(ErrorCode::StreamNotMatch.into());
        }
        asked.check_supported(&self.config)?;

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
        if !asked.id.is_empty()
            && let Some(earlier) = self.dedupe.find(asked.id)
        {
            return Err(NotStored::Duplicate(earlier));
        }
        if !asked.last_id.is_empty() && asked.last_id != self.dedupe.id_of_last(last) {
            let actual = String::from_utf8_lossy(self.dedupe.id_of_last(last));
            return Err(ErrorCode::StreamWrongLastMsgId.with(actual).into());
        }
        let rollup = self.check_rollup(asked.rollup)?;
        let lifetime = self.check_lifetime(asked.ttl)?;
        Ok(Accepted { id: asked.id, rollup, lifetime, ..Accepted::default() })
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
        allowance: Allowance,
    ) -> Result<(), ApiError> {
        let mut replaced = None;
        if let Some(most) = self.config.max_msgs_per_subject {
            let state = self.store.subject(message.subject).map_err(store_failed)?;
            replaced = state.filter(|state| state.count >= most).map(|state| state.first);
        }
        if replaced.is_some() && self.config.discard_new_per_subject && rollup.is_none() {
            return Err(store_failed("maximum messages per subject exceeded"));
        }
        // A letter is larger than its message, so to count its bytes would keep both waiting.
        if allowance.has_room {
            return Ok(());
        }
        let state = self.store.state();
        if replaced.is_none() && self.config.max_msgs.is_some_and(|most| state.messages >= most) {
            return Err(store_failed("maximum messages exceeded"));
        }
        let size = self.store.size_of(message.subject, message.headers, message.payload);
        if self.config.max_bytes.is_some_and(|most| state.bytes + size > most) {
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
