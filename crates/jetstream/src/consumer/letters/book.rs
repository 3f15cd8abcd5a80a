//! A consumer's letters that no stream has stored yet. Slots are given out the same way in a replay.

use std::collections::{BTreeMap, BTreeSet};

use gnatwire_store::{BadNote, Sequence, Time};

use crate::consumer::codec::{Reader, put, put_bytes, put_near};
use crate::consumer::limits::LETTER_SLOTS;

#[derive(Debug)]
struct Letter {
    reason: Box<[u8]>,
    slot: Option<usize>,
}

/// A letter on its way. Only `seq` is logged: after a restart it is sent again at once.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    pub seq: Sequence,
    pub tries: u32,
    pub due: Time,
    /// Whether a stream has answered the last try with an error.
    pub is_refused: bool,
}

impl Slot {
    fn new(seq: Sequence) -> Self {
        Self { seq, tries: 0, due: Time(0), is_refused: false }
    }
}

#[derive(Debug, Default)]
pub(in crate::consumer) struct Book {
    letters: BTreeMap<Sequence, Letter>,
    /// Those that wait for a slot.
    queue: BTreeSet<Sequence>,
    /// The last is taken.
    pub(super) slots: Vec<Option<Slot>>,
    /// When the log last heard of each kind of trouble.
    pub(super) complained_at: [Time; 5],
}

impl Book {
    #[inline]
    pub(in crate::consumer) fn len(&self) -> usize {
        self.letters.len()
    }

    #[inline]
    pub(in crate::consumer) fn contains(&self, seq: Sequence) -> bool {
        self.letters.contains_key(&seq)
    }

    pub(in crate::consumer) fn sequences(&self) -> impl Iterator<Item = Sequence> {
        self.letters.keys().copied()
    }

    pub(super) fn reason(&self, seq: Sequence) -> &[u8] {
        self.letters.get(&seq).map_or(&[], |letter| &letter.reason)
    }

    /// When the next is to be sent.
    pub(in crate::consumer) fn deadline(&self) -> Option<Time> {
        self.slots.iter().flatten().map(|slot| slot.due).min()
    }

    pub(in crate::consumer) fn add(&mut self, seq: Sequence, reason: &[u8]) {
        if !self.contains(seq) {
            let slot = self.take_slot(seq);
            self.letters.insert(seq, Letter { reason: reason.into(), slot });
            self.queue.extend(slot.is_none().then_some(seq));
        }
    }

    /// The lowest free one, so that a target seldom has more than a few to remember.
    fn take_slot(&mut self, seq: Sequence) -> Option<usize> {
        let free = self.slots.iter().position(Option::is_none).unwrap_or(self.slots.len());
        (free < LETTER_SLOTS).then(|| self.fill(free, seq))?;
        Some(free)
    }

    fn fill(&mut self, slot: usize, seq: Sequence) {
        self.slots.resize(self.slots.len().max(slot + 1), None);
        self.slots[slot] = Some(Slot::new(seq));
    }

    #[inline]
    pub(in crate::consumer) fn remove(&mut self, seq: Sequence) {
        if !self.letters.is_empty()
            && let Some(letter) = self.letters.remove(&seq)
        {
            self.queue.remove(&seq);
            letter.slot.into_iter().for_each(|slot| self.pass_on(slot));
        }
    }

    fn pass_on(&mut self, slot: usize) {
        let next = self.queue.pop_first();
        if let Some(letter) = next.and_then(|next| self.letters.get_mut(&next)) {
            letter.slot = Some(slot);
        }
        self.slots[slot] = next.map(Slot::new);
        while self.slots.pop_if(|last| last.is_none()).is_some() {}
    }

    pub(in crate::consumer) fn encode(&self, out: &mut Vec<u8>) {
        put(out, self.letters.len() as u64);
        let mut base = 0;
        for (seq, letter) in &self.letters {
            put_near(out, &mut base, seq.0);
            put(out, letter.slot.unwrap_or(LETTER_SLOTS) as u64);
            put_bytes(out, &letter.reason);
        }
    }

    pub(in crate::consumer) fn decode(reader: &mut Reader<'_>) -> Result<Self, BadNote> {
        let (mut book, mut base) = (Self::default(), 0);
        for _ in 0..reader.number()? {
            let seq = Sequence(reader.near(&mut base)?);
            let slot = usize::try_from(reader.number()?).ok().filter(|&slot| slot < LETTER_SLOTS);
            let is_taken = |slot| book.slots.get(slot).is_some_and(Option::is_some);
            if book.contains(seq) || slot.is_some_and(is_taken) {
                return Err(BadNote::new("two dead letters share a sequence or a slot"));
            }
            match slot {
                Some(slot) => book.fill(slot, seq),
                None => _ = book.queue.insert(seq),
            }
            book.letters.insert(seq, Letter { reason: reader.bytes()?.into(), slot });
        }
        Ok(book)
    }
}
