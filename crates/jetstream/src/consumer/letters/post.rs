//! The consumer's side: writing letters, sending them until they are stored, and saying why not.

use std::time::Duration;

use gnatwire_jetstream_api::{ApiError, Retention, StreamConfig};
use gnatwire_store::{Sequence, Store, StoreError};
use serde::Deserialize;

use super::book::Slot;
use super::format::{self, Postmark, RECEIPT, Reason};
use crate::consumer::limits::MAX_LETTER_HOPS;
use crate::consumer::machine::{Consumer, Logging};
use crate::consumer::progress::Event;
use crate::consumer::{Consumers, Id, Scratch};
use crate::outbox::{After, Purpose};
use crate::packet::Packet;
use crate::turn::Turn;

/// The wait for a receipt doubles from the first of these to the second.
const RETRY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// A consumer tells of each kind of trouble no more often than this.
const COMPLAINT_PACE: Duration = Duration::from_secs(10);
/// No store holds a longer subject.
const MAX_SUBJECT_BYTES: usize = u16::MAX as usize;

/// Why a letter has not been stored.
#[derive(Debug, Clone, Copy)]
pub(in crate::consumer) enum Trouble<'a> {
    Unanswered,
    Refused(&'a str),
    /// The letter is lost.
    Removed,
    /// There will be no letter: the message has been one too often.
    TooManyHops,
    /// There will be no letter: no stream could store it.
    SubjectTooLong,
}

impl Consumer {
    /// Makes an unsettled message a letter, if it has dead letters. Returns whether it has.
    pub(in crate::consumer) fn condemn(
        &mut self,
        seq: Sequence,
        reason: Reason<'_>,
        turn: &Turn<'_>,
    ) -> bool {
        if self.settings.extensions.dead_letter.is_none() {
            return false;
        }
        let reason = reason.text();
        self.progress.condemn(seq, reason.as_bytes());
        if self.logging == Logging::Events {
            self.journal.record_letter(seq, reason.as_bytes());
        }
        self.active_at = turn.now;
        true
    }

    /// If dead letters have been turned off, those that wait stay in the stream, given up.
    pub(in crate::consumer) fn recall_letters(&mut self, turn: &Turn<'_>) {
        if self.settings.extensions.dead_letter.is_none() {
            for seq in self.progress.letters.sequences().collect::<Vec<_>>() {
                self.record(Event::Exhausted, seq, turn.now);
            }
        }
    }

    /// Sends the letters that are due.
    pub(in crate::consumer) fn post(
        &mut self,
        scratch: &mut Scratch,
        turn: &mut Turn<'_>,
    ) -> Result<(), StoreError> {
        for number in 0..self.progress.letters.slots.len() {
            let slot = self.progress.letters.slots.get_mut(number).and_then(Option::as_mut);
            let Some(slot) = slot.filter(|slot| slot.due <= turn.now) else { continue };
            if turn.out.is_full() {
                break;
            }
            let Slot { seq, tries, is_refused, .. } = *slot;
            let due = turn.now + RETRY.0.saturating_mul(2_u32.saturating_pow(tries)).min(RETRY.1);
            *slot = Slot { seq, tries: tries.saturating_add(1), due, is_refused: false };
            self.send_letter(seq, number, scratch, turn)?;
            if tries > 0 && !is_refused && self.progress.letters.contains(seq) {
                self.complain(seq, Trouble::Unanswered, turn);
            }
        }
        Ok(())
    }

    fn send_letter(
        &mut self,
        seq: Sequence,
        slot: usize,
        scratch: &mut Scratch,
        turn: &mut Turn<'_>,
    ) -> Result<(), StoreError> {
        let Some(message) = turn.store.load(seq)? else {
            // The read found it damaged, and removed it.
            self.forget_removed(seq, turn);
            return Ok(());
        };
        let prefix = self.settings.extensions.dead_letter.as_deref().unwrap_or_default();
        let subject = [prefix.as_bytes(), b".", message.subject].concat();
        let hops = format::hops(message.headers);
        let obstacle = (hops >= MAX_LETTER_HOPS)
            .then_some(Trouble::TooManyHops)
            .or((subject.len() > MAX_SUBJECT_BYTES).then_some(Trouble::SubjectTooLong));
        if let Some(obstacle) = obstacle {
            self.record(Event::Exhausted, seq, turn.now);
            self.complain(seq, obstacle, turn);
            return Ok(());
        }
        let (stream, consumer) = (&turn.config.name[..], &*self.name);
        let deliveries = self.progress.unsettled(seq).unwrap_or_default();
        let [mut first, mut second, mut third] = [itoa::Buffer::new(); 3];
        let gained = [
            stream.as_bytes(),
            consumer.as_bytes(),
            first.format(seq.0).as_bytes(),
            second.format(deliveries).as_bytes(),
            self.progress.letters.reason(seq),
            third.format(hops + 1).as_bytes(),
        ];
        format::write_headers(message.headers, gained, &mut scratch.bytes);
        let postmark = Postmark {
            stream,
            consumer,
            created: self.created,
            slot,
            message: (seq, message.time),
            stamp: scratch.stamp.advance(turn.now),
        };
        let reply = postmark.subject();
        let (reply, headers, payload) = (reply.as_bytes(), &scratch.bytes[..], message.payload);
        let letter = Packet { reply, headers, payload, ..Packet::to(&subject) };
        turn.out.push(After::Everything, Purpose::Letter, letter);
        Ok(())
    }

    /// Tells the operator, now and then, why a letter has not been stored.
    pub(in crate::consumer) fn complain(
        &mut self,
        seq: Sequence,
        trouble: Trouble<'_>,
        turn: &Turn<'_>,
    ) {
        let letters = &mut self.progress.letters;
        let [unanswered, refused, removed, looping, too_long] = &mut letters.complained_at;
        let (last, why) = match trouble {
            Trouble::Unanswered => {
                (unanswered, "no stream has answered; one must capture its subject")
            }
            Trouble::Refused(why) => (refused, why),
            Trouble::Removed => {
                (removed, "the message has left its stream, so the letter is dropped")
            }
            Trouble::TooManyHops => {
                (looping, "it has been a dead letter too often, so it stays in its stream")
            }
            Trouble::SubjectTooLong => {
                (too_long, "the letter's subject would be too long, so it stays in its stream")
            }
        };
        if turn.now.since(*last) >= COMPLAINT_PACE {
            *last = turn.now;
            tracing::warn!(
                "Consumer {:?} of stream {:?} has not stored the dead letter of message {seq} under {:?} ({} waiting): {}",
                self.name,
                turn.config.name,
                self.settings.extensions.dead_letter.as_deref().unwrap_or_default(),
                letters.len(),
                why.escape_debug(),
            );
        }
    }
}

impl Consumers {
    /// Whether the letter is of a message of this very stream, which its receipt will remove.
    pub(crate) fn letter_frees_room(
        &mut self,
        postmark: &Postmark<'_>,
        stream: &StreamConfig,
        store: &mut Store,
    ) -> Result<bool, StoreError> {
        let seq = postmark.message.0;
        let named = self.roster.find(postmark.consumer.as_bytes());
        let is_sender = |id: Id| {
            self.roster.get(id).is_some_and(|consumer| {
                consumer.created == postmark.created && consumer.progress.letters.contains(seq)
            })
        };
        if !named.is_some_and(is_sender) || postmark.stream != stream.name {
            return Ok(false);
        }
        Ok(match stream.retention {
            Retention::WorkQueue => true,
            // Consumers that all have a letter of it would otherwise wait for each other.
            Retention::Interest => store.meta(seq)?.is_some_and(|meta| {
                let mut readers =
                    self.roster.matching(meta.subject).filter_map(|id| self.roster.get(id));
                readers.all(|reader| reader.progress.letters.contains(seq) || !reader.claims(seq))
            }),
            _ => false,
        })
    }

    /// What a stream has sent to a letter's reply subject: a receipt, or else a PubAck, which counts
    /// only for its error.
    pub(crate) fn letter_answered(&mut self, answer: &Packet<'_>, turn: &mut Turn<'_>) {
        #[derive(Deserialize)]
        struct Refusal {
            stream: String,
            error: ApiError,
        }
        let Some(postmark) = Postmark::parse(answer.subject) else { return };
        let Some(id) = self.roster.find(postmark.consumer.as_bytes()) else { return };
        let Some(consumer) = self.roster.get_mut(id) else { return };
        let seq = postmark.message.0;
        let slot = consumer.progress.letters.slots.get_mut(postmark.slot).and_then(Option::as_mut);
        let Some(slot) =
            slot.filter(|slot| slot.seq == seq && consumer.created == postmark.created)
        else {
            return;
        };
        if answer.reply == RECEIPT {
            consumer.tally.dead_letters += 1;
            consumer.record(Event::Settled, seq, turn.now);
            self.scratch
                .settled
                .extend((turn.config.retention != Retention::Limits).then_some(seq));
            self.agenda.wake(id);
            self.release_settled(turn);
        } else if let Ok(Refusal { stream, error }) = serde_json::from_slice(answer.payload) {
            slot.is_refused = true;
            consumer.complain(
                seq,
                Trouble::Refused(&format!("stream {stream} refused it: {error}")),
                turn,
            );
        }
    }
}
