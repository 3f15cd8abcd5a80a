//! Appending and removing. Each public method records a change and then applies it, by the private
//! one that replay also calls.

use gnatwire_subject::Filter;

use super::Store;
use crate::format::control::Control;
use crate::format::message;
use crate::{Removed, Sequence, StoreError, Stored, Time};

/// Sequences are below this.
pub(super) const SEQUENCE_LIMIT: u64 = 1 << 63;
/// What replaying a removal costs, in bytes of log that would take as long.
const REMOVAL_COST: u64 = 128;
/// Likewise a subject's first message, which makes room in the subject map.
const SUBJECT_COST: u64 = 128;

impl Store {
    /// Adds a message at the next sequence. If `time` is before the last message's, that is used.
    ///
    /// Call [`check_room`](Self::check_room) first, or a full disk will fail the write instead.
    pub fn append(
        &mut self,
        time: Time,
        subject: &[u8],
        headers: &[u8],
        payload: &[u8],
    ) -> Result<Sequence, StoreError> {
        self.check_running()?;
        let (seq, time) = (Sequence(self.last + 1), time.max(self.last_time));
        let message = Stored { seq, time, subject, headers, payload };
        let len = message::len(&message);
        if subject.len() > u16::MAX.into() || !self.batch_has_room(len) {
            return Err(StoreError::TooLarge);
        }
        if seq.0 >= SEQUENCE_LIMIT {
            return Err(StoreError::SequencesExhausted);
        }
        let offset = self.record_message(&message);
        self.admit(&message, offset);
        Ok(seq)
    }

    /// Removes a message, if it is there. With `erase`, upkeep then rewrites the files that held it:
    /// see [`is_erasing`](Self::is_erasing).
    pub fn remove(&mut self, seq: Sequence, erase: bool) -> Result<Option<Removed>, StoreError> {
        self.check_running()?;
        let removed = self.take(seq.0, erase)?;
        match removed {
            Some(_) if erase => {
                self.history.last_erasure = self.open_index();
                self.record(Control::Erase { seq: seq.0 });
            }
            Some(_) => self.record(Control::Remove { first: seq.0, count: 1 }),
            None => {}
        }
        Ok(removed)
    }

    /// Removes the messages before `below` that `filter` matches, or all of them, and counts them. It
    /// takes one small record, however many they are.
    ///
    /// If the index cannot be read, the older ones may have been removed when the error comes.
    pub fn purge(&mut self, filter: Option<&Filter>, below: Sequence) -> Result<u64, StoreError> {
        self.check_running()?;
        let (mut reached, mut count) = (0, 0);
        let result = self.take_all(filter, below.0, &mut reached, &mut count);
        if count > 0 {
            let filter = filter.map_or(&[][..], |filter| filter.as_bytes());
            self.record(Control::Purge { below: reached, filter });
            self.upkeep.after_purge();
        }
        result.map(|()| count)
    }

    /// Makes `next` the next sequence, unless that is passed already. Sequences end at 2^63 - 1.
    pub fn skip_to(&mut self, next: Sequence) {
        let (first, next) = (self.last + 1, next.0.min(SEQUENCE_LIMIT));
        if next > first {
            self.record(Control::Skip { first, count: next - first });
            self.last = next - 1;
        }
    }

    /// Records something of the caller's own, which [`Replay::note`](crate::Replay::note) gets back
    /// until a [`checkpoint`](Self::checkpoint) stands in for it. A batch's notes may total 1 GiB; more
    /// stops the store.
    pub fn note(&mut self, note: &[u8]) {
        if self.batch_has_room(note.len()) {
            self.record(Control::Note(note));
            self.checkpoints.notes_outstanding = true;
        } else {
            self.stopped = true;
        }
    }

    pub(super) fn check_running(&self) -> Result<(), StoreError> {
        if self.stopped { Err(StoreError::Stopped) } else { Ok(()) }
    }

    /// Indexes a message whose record is at `offset` of the newest segment.
    #[inline]
    pub(super) fn admit(&mut self, message: &Stored<'_>, offset: u64) {
        let size = self.size_of(message.subject, message.headers, message.payload);
        self.index_message(message, offset, size);
        if self.live.len() == 0 {
            self.first_time = (message.seq.0, message.time);
        }
        self.live.push(message.seq.0);
        let subjects = self.subjects.len();
        if let Some(sole) = self.subjects.add(message.subject, message.seq.0, size) {
            self.superseded.insert(message.subject, sole);
        } else if self.subjects.len() > subjects {
            self.checkpoints.replay_cost += SUBJECT_COST;
        }
        self.bytes += size;
        (self.last, self.last_time) = (message.seq.0, message.time);
    }

    pub(super) fn take(&mut self, seq: u64, erase: bool) -> Result<Option<Removed>, StoreError> {
        let known = self.superseded.take(seq).filter(|_| !erase && self.live.contains(seq));
        let (card, removed) = match known {
            Some(removed) => (self.pages.position(seq), removed),
            None => {
                let Some((card, entry)) = self.locate(seq)? else { return Ok(None) };
                let subject = smallvec::SmallVec::from_slice(self.page(card).subject(entry.name));
                if erase && self.files.is_none() {
                    self.wipe(card, entry);
                }
                (card, Removed { subject, size: entry.size.into() })
            }
        };
        let was_only = self.subjects.remove(&removed.subject, seq);
        if erase && self.files.is_some() {
            // A subject with no other message must not outlive it in older checkpoints.
            self.checkpoints.appendable &= !was_only;
            self.upkeep.review_due = true;
            if let Some(segment) = self.segment_mut(self.pages.cards[card].segment) {
                segment.erasures += 1;
            }
        }
        self.strike(card, seq, removed.size);
        if self.files.is_none() {
            self.tidy(card, erase);
        }
        self.checkpoints.replay_cost += REMOVAL_COST + self.pages.take_read_cost();
        self.refresh_first_time();
        Ok(Some(removed))
    }

    /// Takes a message out of everything but the subjects.
    pub(super) fn strike(&mut self, card: usize, seq: u64, size: u64) {
        self.live.remove(seq);
        self.bytes = self.bytes.saturating_sub(size);
        self.release_entries(card, 1, size);
        self.upkeep.removed(seq, size);
    }

    /// If the page cannot be read now, the next removal or upkeep tries again.
    #[inline]
    pub(super) fn refresh_first_time(&mut self) {
        while let Some(first) = self.live.first().filter(|&first| first != self.first_time.0) {
            match self.locate(first) {
                Ok(Some((_, entry))) => self.first_time = (first, entry.time),
                Ok(None) if !self.live.contains(first) => {}
                _ => return,
            }
        }
    }
}
