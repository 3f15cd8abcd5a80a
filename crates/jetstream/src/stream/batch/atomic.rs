//! Atomic batches. Their messages wait in the leader's memory until the commit. All are checked
//! before the first is stored, and all go into one entry of the log.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use gnatwire_jetstream_api::advisory::{AbandonReason, BatchAbandoned};
use gnatwire_jetstream_api::{ApiError, ErrorCode, header};
use gnatwire_store::{Sequence, StoreError, Time};
use gnatwire_subject::Filter;

use super::read_id;
use crate::outbox::Purpose;
use crate::packet::{Packet, Packets};
use crate::stream::instructions::{Instructions, requires_newer_api};
use crate::stream::publish::{Accepted, Allowance, Draft, NotStored, Outcome, Sender};
use crate::stream::{Context, Stream};
use crate::turn::Staging;
use crate::{api, headers};

/// The most bytes in a batch of several messages.
const MAX_BYTES: usize = 32 << 20;
/// More than what a message's records take beside its own bytes.
const RECORD_BYTES: usize = 256;

#[derive(Default)]
struct Batch {
    messages: Packets,
    count: u64,
    expires: Time,
}

/// The batches that wait for their commit, by id.
#[derive(Default)]
pub(in crate::stream) struct AtomicBatches {
    waiting: BTreeMap<String, Batch>,
    bytes: u64,
}

impl AtomicBatches {
    pub(in crate::stream) fn staging(&self) -> Staging {
        Staging { batches: self.waiting.len() as u64, bytes: self.bytes }
    }

    pub(in crate::stream) fn deadline(&self) -> Option<Time> {
        self.waiting.values().map(|batch| batch.expires).min()
    }

    fn take(&mut self, id: &str) -> Option<Batch> {
        self.waiting.remove(id).inspect(|batch| self.bytes -= batch.messages.len() as u64)
    }
}

/// Why a batch ends early, and what an advisory is to say of that.
struct Failure(ApiError, Option<AbandonReason>);

impl Stream {
    pub(in crate::stream) fn take_atomic(
        &mut self,
        id: &[u8],
        packet: &Packet<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        let Some(id) = read_id(id) else {
            return self.answer_publish(
                packet,
                Err(ErrorCode::AtomicPublishInvalidBatchId.into()),
                None,
            );
        };
        match self.stage(id, packet, cx) {
            Ok(None) => {
                let reply = packet.reply().filter(|_| !self.config.no_ack);
                reply.into_iter().for_each(|to| self.out.answer(Purpose::PubAck, to, &[], &[]));
                Ok(())
            }
            Ok(Some(batch)) => {
                let outcome = self.commit_batch(&batch, cx);
                self.answer_publish(packet, outcome, Some((id, batch.count)))
            }
            Err(Failure(error, reason)) => {
                reason
                    .into_iter()
                    .for_each(|reason| self.advise_abandoned(id.to_owned(), reason, cx));
                self.answer_publish(packet, Err(error.into()), None)
            }
        }
    }

    /// Adds a message to its batch, and returns that if it is complete. A failure drops it.
    fn stage(
        &mut self,
        id: &str,
        packet: &Packet<'_>,
        cx: &Context<'_>,
    ) -> Result<Option<Batch>, Failure> {
        use AbandonReason::{Incomplete, Large, Unsupported};
        let (limits, room) = (&cx.options.limits.batch, cx.env.staging_room());
        let mut batch = self.atomic.take(id).unwrap_or_default();
        let has_begun = batch.count > 0;
        let fail = |code: ErrorCode, reason| Failure(code.into(), has_begun.then_some(reason));
        let place = headers::number(headers::value(packet.headers, header::BATCH_SEQUENCE));
        if place.ok_or_else(|| fail(ErrorCode::AtomicPublishMissingSeq, Incomplete))?
            != batch.count + 1
        {
            return Err(fail(ErrorCode::AtomicPublishIncompleteBatch, Incomplete));
        } else if requires_newer_api(packet.headers) {
            return Err(Failure(ErrorCode::RequiredApiLevel.into(), Some(Unsupported)));
        }
        let commits = match headers::value(packet.headers, header::BATCH_COMMIT) {
            b"eob" if has_begun => return Ok(Some(batch)),
            b"eob" => {
                return Err(Failure(
                    ErrorCode::AtomicPublishIncompleteBatch.into(),
                    Some(Incomplete),
                ));
            }
            value @ (b"" | b"1") => !value.is_empty(),
            _ => return Err(fail(ErrorCode::AtomicPublishInvalidBatchCommit, Incomplete)),
        };
        batch.messages.push(&Packet { reply: &[], route: &[], ..*packet });
        (batch.count, batch.expires) = (batch.count + 1, cx.now + limits.timeout);
        let too_large =
            |limit| Err(Failure(ErrorCode::AtomicPublishTooLargeBatch.with(limit), Some(Large)));
        if batch.count > limits.max_msgs {
            return too_large(limits.max_msgs.to_string());
        } else if has_begun && batch.messages.len() > MAX_BYTES {
            return too_large(format!("{MAX_BYTES} bytes"));
        } else if commits {
            return Ok(Some(batch));
        }
        let (others, bytes) = (self.atomic.staging(), batch.messages.len() as u64);
        let is_one_too_many = others.batches >= limits.max_inflight_per_stream.min(room.batches);
        if (is_one_too_many && !has_begun) || others.bytes + bytes > room.bytes {
            return Err(fail(ErrorCode::AtomicPublishTooManyInflight, Large));
        }
        self.atomic.bytes += bytes;
        self.atomic.waiting.insert(id.to_owned(), batch);
        Ok(None)
    }

    fn commit_batch(&mut self, batch: &Batch, cx: &mut Context<'_>) -> Outcome {
        let ready = self.rewrite_batch(batch, cx)?;
        let mut last = Sequence(0);
        for (message, mut accepted) in ready.iter().zip(self.check_batch(&ready, cx)?) {
            last = match self.keep(&message, &mut accepted, cx.now, cx) {
                // The part that is in the open batch must never be committed.
                Err(NotStored::Refused(error)) if last != Sequence(0) => {
                    return Err(NotStored::Broken(Box::new(io::Error::other(error).into())));
                }
                outcome => outcome?,
            };
        }
        Ok(last)
    }

    /// The messages as they would be stored. The last one says that it is the last.
    fn rewrite_batch(&mut self, batch: &Batch, cx: &mut Context<'_>) -> Result<Packets, ApiError> {
        let (mut ready, mut draft, mut ending) = (Packets::default(), Draft::default(), Vec::new());
        let mut lasts = BTreeMap::<Vec<u8>, usize>::new();
        for (place, mut message) in (1..).zip(batch.messages.iter()) {
            if place == batch.count
                && headers::value(message.headers, header::BATCH_COMMIT).is_empty()
            {
                headers::rewrite(
                    message.headers,
                    |_| false,
                    &[(header::BATCH_COMMIT, b"1")],
                    &mut ending,
                );
                message.headers = &ending;
                return self
                    .rewrite_into(&message, &mut ready, &mut lasts, &mut draft, cx)
                    .map(|()| ready);
            }
            self.rewrite_into(&message, &mut ready, &mut lasts, &mut draft, cx)?;
        }
        Ok(ready)
    }

    /// `lasts` says where in `ready` each counter's last message is.
    fn rewrite_into(
        &mut self,
        message: &Packet<'_>,
        ready: &mut Packets,
        lasts: &mut BTreeMap<Vec<u8>, usize>,
        draft: &mut Draft,
        cx: &mut Context<'_>,
    ) -> Result<(), ApiError> {
        let newer =
            |subject: &[u8]| Packet::take(&mut ready.as_bytes().get(*lasts.get(subject)?..)?);
        let message = self.rewrite(message, Sender::Batch, newer, draft, cx)?;
        if self.config.allow_msg_counter {
            lasts.insert(message.subject.to_vec(), ready.len());
        }
        ready.push(&message);
        Ok(())
    }

    /// Checks each message against the stream as it is, and all of them against its limits.
    fn check_batch<'a>(
        &mut self,
        ready: &'a Packets,
        cx: &mut Context<'_>,
    ) -> Result<Vec<Accepted<'a>>, NotStored> {
        let (mut all, mut ids, mut subjects) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
        let mut allowance = Allowance { sender: Sender::Batch, ..Allowance::default() };
        for message in ready.iter() {
            let asked = Instructions::read(message.headers);
            let ahead = self.store.state().last.0 + all.len() as u64;
            check_conditions(&asked, message.subject, &subjects, ahead)?;
            let earlier = subjects.entry(message.subject).or_default();
            allowance.ahead.on_subject = std::mem::replace(earlier, *earlier + 1);
            match self.check(&message, &allowance, cx) {
                Ok(accepted) if asked.id.is_empty() || ids.insert(asked.id) => all.push(accepted),
                Ok(_) | Err(NotStored::Duplicate(_)) => {
                    return Err(ErrorCode::AtomicPublishContainsDuplicateMessage.into());
                }
                Err(why) => return Err(why),
            }
            let stored =
                self.store.subject(message.subject).ok().flatten().map_or(0, |it| it.count);
            let most = self.config.max_msgs_per_subject.unwrap_or(u64::MAX);
            allowance.ahead.messages += u64::from(stored + allowance.ahead.on_subject < most);
            allowance.ahead.bytes +=
                self.store.size_of(message.subject, message.headers, message.payload);
        }
        let ids: usize = ids.iter().map(|id| id.len()).sum();
        let room = self.store.check_room(ready.len() + 2 * ids + RECORD_BYTES * all.len());
        room.map_err(|error| self.out_of_room(&error, cx))?;
        Ok(all)
    }

    /// Drops the batches that have waited too long, or may no longer be committed.
    #[inline]
    pub(in crate::stream) fn abandon_batches(&mut self, cx: &mut Context<'_>) {
        let is_over = |batch: &Batch| batch.expires <= cx.now || !self.config.allow_atomic;
        let over = self.atomic.waiting.iter().filter(|(_, batch)| is_over(batch));
        for id in over.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.atomic.take(&id);
            self.advise_abandoned(id, AbandonReason::Timeout, cx);
        }
    }

    fn advise_abandoned(&mut self, id: String, reason: AbandonReason, cx: &mut Context<'_>) {
        let mut event = BatchAbandoned::default();
        (event.stream, event.batch, event.reason) = (self.config.name.clone(), id, reason);
        api::advise(event, &mut self.out, cx);
    }
}

/// A condition is about the stream before the batch, so none may be about what the batch has
/// changed by then: the `earlier` subjects, and the `last` sequence.
fn check_conditions(
    asked: &Instructions<'_>,
    subject: &[u8],
    earlier: &BTreeMap<&[u8], u64>,
    last: u64,
) -> Result<(), ApiError> {
    if !asked.last_id.is_empty() {
        return Err(
            ErrorCode::AtomicPublishUnsupportedHeaderBatch.with(header::EXPECTED_LAST_MSG_ID)
        );
    }
    let is_about_last = !asked.last_sequence.is_empty() && !earlier.is_empty();
    if is_about_last && headers::number(asked.last_sequence) != Some(last) {
        return Err(ErrorCode::StreamWrongLastSequence.with(last));
    }
    let is_about_earlier = !asked.last_subject_sequence.is_empty() && {
        let about =
            if asked.sequence_subject.is_empty() { subject } else { asked.sequence_subject };
        match str::from_utf8(about).ok().and_then(|about| Filter::new(about).ok()) {
            Some(filter) if !filter.is_literal() => earlier.keys().any(|it| filter.matches(it)),
            _ => earlier.contains_key(about),
        }
    };
    match is_about_last || is_about_earlier {
        true => Err(ErrorCode::StreamWrongLastSequenceConstant.into()),
        false => Ok(()),
    }
}
