//! Storing a message: it is rewritten, [checked](super::checks), appended, and answered.

use gnatwire_jetstream_api::{ApiError, ErrorCode, Retention, header};
use gnatwire_store::{Sequence, StoreError, Time};

use super::lifetime::Lifetime;
use super::{Context, Stream};
use crate::headers;
use crate::outbox::Purpose;
use crate::packet::Packet;

/// Which earlier messages a publish replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rollup {
    Subject,
    All,
    /// The one whose expiry a marker tells of.
    Message(Sequence),
}

/// Where a message comes from, which decides what its headers may ask for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Sender {
    #[default]
    Client,
    /// An atomic batch that is being committed.
    Batch,
    Schedule,
    Source,
    /// It keeps this sequence and time.
    Mirror(Sequence, Time),
}

/// How a message differs from a client's plain publish.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Allowance {
    pub sender: Sender,
    /// On top of the usual limit.
    pub header_bytes: usize,
    /// What the stream itself has added, and `max_msg_size` does not count.
    pub added_bytes: usize,
    /// Whether it takes the room of a message that is removed once it is stored.
    pub has_room: bool,
    pub ahead: Ahead,
}

/// What the earlier messages of an atomic batch will have added.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Ahead {
    pub messages: u64,
    pub bytes: u64,
    pub on_subject: u64,
}

/// A publish that has passed its checks.
#[derive(Default)]
pub(super) struct Accepted<'a> {
    pub id: &'a [u8],
    pub rollup: Option<Rollup>,
    pub lifetime: Option<Lifetime>,
    /// When it is first due, if it is a schedule.
    pub due: Option<Time>,
    /// The subject of a schedule that it ends.
    pub ends: &'a [u8],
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
pub(super) enum NotStored {
    Duplicate(Sequence),
    Refused(ApiError),
    /// The state may hold half a decision, and must be dropped.
    Broken(Box<StoreError>),
}

pub(super) type Outcome = Result<Sequence, NotStored>;

impl<E: Into<ApiError>> From<E> for NotStored {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

impl NotStored {
    /// The refusal, if it is one.
    pub(super) fn refusal(self) -> Result<Option<ApiError>, StoreError> {
        match self {
            Self::Duplicate(_) => Ok(None),
            Self::Refused(error) => Ok(Some(error)),
            Self::Broken(error) => Err(*error),
        }
    }
}

pub(super) fn store_failed(why: impl std::fmt::Display) -> ApiError {
    ErrorCode::StreamStoreFailed.with(why)
}

/// The parts of a message that the stream has made up.
#[derive(Default)]
pub(super) struct Draft {
    subject: Vec<u8>,
    headers: Vec<u8>,
    payload: Vec<u8>,
}

impl Stream {
    /// A client's message on one of the stream's subjects.
    #[inline]
    pub(super) fn take_publish(
        &mut self,
        packet: &Packet<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        if packet.reply.ends_with(b".$FI") {
            self.take_fast(packet, cx)
        } else if self.config.allow_atomic
            && let id @ [_, ..] = headers::value(packet.headers, header::BATCH_ID)
        {
            self.take_atomic(id, packet, cx)
        } else {
            self.publish(packet, &Allowance::default(), cx)
        }
    }

    #[inline]
    pub(super) fn publish(
        &mut self,
        packet: &Packet<'_>,
        allowance: &Allowance,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        let outcome = self.admit(packet, allowance, cx);
        self.answer_publish(packet, outcome, None)
    }

    /// Stores a message, or says why not.
    #[inline]
    pub(super) fn admit(
        &mut self,
        packet: &Packet<'_>,
        allowance: &Allowance,
        cx: &mut Context<'_>,
    ) -> Outcome {
        if self.transform.is_none() && !self.config.allow_msg_counter {
            return self.decide(packet, allowance, cx);
        }
        let mut draft = std::mem::take(&mut self.scratch.draft);
        let outcome = match self.rewrite(packet, allowance.sender, |_| None, &mut draft, cx) {
            Ok(message) => self.decide(&message, allowance, cx),
            Err(error) => Err(error.into()),
        };
        self.scratch.draft = draft;
        outcome
    }

    /// The message as it would be stored. `newer` gives a subject's last message, if that has yet to
    /// be stored.
    pub(super) fn rewrite<'a, 'b>(
        &mut self,
        packet: &Packet<'a>,
        sender: Sender,
        newer: impl FnOnce(&[u8]) -> Option<Packet<'b>>,
        Draft { subject, headers, payload }: &'a mut Draft,
        cx: &mut Context<'_>,
    ) -> Result<Packet<'a>, ApiError> {
        let mut message = *packet;
        if self
            .transform
            .as_ref()
            .is_some_and(|it| it.apply(packet.subject, || cx.env.random(), subject))
        {
            message.subject = subject;
        }
        if self.config.allow_msg_counter {
            self.count(&message, sender, newer(message.subject), headers, payload)?;
            (message.headers, message.payload) = (headers, payload);
        }
        Ok(message)
    }

    #[inline]
    fn decide(
        &mut self,
        message: &Packet<'_>,
        allowance: &Allowance,
        cx: &mut Context<'_>,
    ) -> Outcome {
        let mut accepted = self.check(message, allowance, cx)?;
        let mut time = cx.now;
        if let Sender::Mirror(seq, original) = allowance.sender {
            self.store.skip_to(seq);
            time = original;
        }
        self.keep(message, &mut accepted, time, cx)
    }

    /// Stores a message that has passed its checks, with headers that say how it is treated.
    #[inline]
    pub(super) fn keep(
        &mut self,
        message: &Packet<'_>,
        accepted: &mut Accepted<'_>,
        time: Time,
        cx: &mut Context<'_>,
    ) -> Outcome {
        let raised = accepted.lifetime.and_then(|asked| self.raised_lifetime(asked));
        if raised.is_none() && accepted.due.is_none() {
            return self.keep_as_it_is(message, accepted, time, cx);
        }
        accepted.lifetime = raised.map(Lifetime::Seconds).or(accepted.lifetime);
        let seconds = raised.map(|seconds| seconds.to_string());
        let ttl = seconds.iter().map(|seconds| (header::TTL, seconds.as_bytes()));
        let added: Vec<_> =
            ttl.chain(accepted.due.map(|_| (header::ROLLUP, &b"sub"[..]))).collect();
        let mut headers = std::mem::take(&mut self.scratch.headers);
        headers::rewrite(message.headers, |_| false, &added, &mut headers);
        let kept =
            self.keep_as_it_is(&Packet { headers: &headers, ..*message }, accepted, time, cx);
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
    fn keep_as_it_is(
        &mut self,
        message: &Packet<'_>,
        accepted: &Accepted<'_>,
        time: Time,
        cx: &mut Context<'_>,
    ) -> Outcome {
        let appended = self.append(message, accepted, time, cx).map_err(store_failed)?;
        match self.follow_append(message, accepted, appended, cx) {
            Ok(()) => Ok(appended.seq),
            Err(error) => Err(NotStored::Broken(error.into())),
        }
    }

    /// Changes nothing if it fails.
    #[inline]
    pub(super) fn append(
        &mut self,
        message: &Packet<'_>,
        accepted: &Accepted<'_>,
        time: Time,
        cx: &mut Context<'_>,
    ) -> Result<Appended, StoreError> {
        let Packet { subject, headers, payload, .. } = *message;
        let previous = self.previous_for_republish(subject, cx)?;
        // A message that nobody wants still takes a sequence and a time.
        let (headers, payload) =
            if accepted.is_wanted { (headers, payload) } else { (&[][..], &[][..]) };
        Ok(Appended { seq: self.store.append(time, subject, headers, payload)?, previous })
    }

    /// Tells the consumers, and removes what the new message displaces.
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
        if is_wanted && let Some(due) = accepted.due {
            self.schedules.add(seq, due, &mut self.marks, &mut self.store);
        }
        if !accepted.ends.is_empty() {
            self.trim_subject(accepted.ends, 0, cx)?;
        }
        if let Some(most) = self.config.max_msgs_per_subject {
            self.trim_subject(subject, most, cx)?;
        }
        self.trim(cx)?;
        accepted.rollup.map_or(Ok(()), |rollup| self.roll_up(rollup, subject, seq, cx))
    }

    /// Answers a publish, which may end a `batch` of so many messages. Fails if the stream is broken.
    #[inline]
    pub(super) fn answer_publish(
        &mut self,
        message: &Packet<'_>,
        outcome: Outcome,
        batch: Option<(&str, u64)>,
    ) -> Result<(), StoreError> {
        if let Some(reply) = message.reply().filter(|_| !self.config.no_ack) {
            let (text, value) = (&mut self.scratch.text, self.scratch.value.as_str());
            let value = (self.config.allow_msg_counter && !value.is_empty()).then_some(value);
            text.clear();
            match &outcome {
                Ok(seq) if value.is_none() && batch.is_none() => self.pub_acks.stored(seq.0, text),
                Ok(seq) => self.pub_acks.stored_with(seq.0, value, batch, text),
                Err(NotStored::Duplicate(seq)) => self.pub_acks.duplicate(seq.0, text),
                Err(NotStored::Refused(error)) => self.pub_acks.refused(error, text),
                Err(NotStored::Broken(error)) => self.pub_acks.refused(&store_failed(error), text),
            }
            self.out.answer(Purpose::PubAck, reply, &[], text);
        }
        outcome.map(drop).or_else(|why| why.refusal().map(drop))
    }
}
