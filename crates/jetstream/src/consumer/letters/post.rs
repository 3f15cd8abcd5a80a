//! The consumer's side: writing letters, sending them until they are stored, and saying why not.

use std::time::Duration;

use gnatwire_jetstream_api::{ApiError, Retention};
use gnatwire_store::{Sequence, StoreError};
use serde::Deserialize;

use super::book::Slot;
use super::format::{self, Postmark, RECEIPT, Reason};
use crate::consumer::machine::{Consumer, Logging};
use crate::consumer::progress::Event;
use crate::consumer::{Consumers, Scratch};
use crate::outbox::{After, Purpose};
use crate::packet::Packet;
use crate::turn::Turn;

/// The wait for a receipt doubles from the first of these to the second.
const RETRY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// A consumer tells of each kind of trouble no more often than this.
const COMPLAINT_PACE: Duration = Duration::from_secs(10);

/// Why a letter has not been stored.
#[derive(Debug, Clone, Copy)]
pub(in crate::consumer) enum Trouble<'a> {
    Unanswered,
    Refused(&'a str),
    /// The letter is lost.
    Removed,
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
            if tries > 0 && !is_refused {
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
        let (stream, consumer) = (&turn.config.name[..], &*self.name);
        let deliveries = self.progress.unsettled(seq).unwrap_or_default();
        let (mut first, mut second) = (itoa::Buffer::new(), itoa::Buffer::new());
        let gained = [
            stream.as_bytes(),
            consumer.as_bytes(),
            first.format(seq.0).as_bytes(),
            second.format(deliveries).as_bytes(),
            self.progress.letters.reason(seq),
        ];
        format::write_headers(message.headers, gained, &mut scratch.bytes);
        let prefix = self.settings.extensions.dead_letter.as_deref().unwrap_or_default();
        let subject = [prefix.as_bytes(), b".", message.subject].concat();
        let postmark = Postmark {
            stream,
            consumer,
            created: self.created,
            slot,
            message: (seq, message.time),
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
        let [unanswered, refused, removed] = &mut letters.complained_at;
        let (last, why) = match trouble {
            Trouble::Unanswered => {
                (unanswered, "no stream has answered; one must capture its subject")
            }
            Trouble::Refused(why) => (refused, why),
            Trouble::Removed => {
                (removed, "the message has left its stream, so the letter is dropped")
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
