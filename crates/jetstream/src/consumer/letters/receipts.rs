//! The target's side: the last letter that it stored from each slot of each consumer.
//!
//! A note's body is a number that orders the sources by use, and then the slot, sequence, time and
//! stamp of one letter. A blob's is the same, for every slot of a source.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gnatwire_store::{BadNote, Sequence, Time};

use super::format::{Postmark, RECEIPT, Stamp};
use crate::consumer::codec::{Reader, put};
use crate::consumer::limits::{LETTER_SLOTS, MAX_LETTER_SOURCES};
use crate::consumer::{Consumers, notes};
use crate::outbox::{After, Outbox, Purpose};
use crate::packet::Packet;
use crate::turn::Turn;

#[derive(Debug, Default)]
struct Source {
    used: u64,
    slots: Vec<((Sequence, Time), Stamp)>,
}

#[derive(Debug, Default)]
pub(in crate::consumer) struct Receipts {
    sources: BTreeMap<Arc<str>, Source>,
    by_use: BTreeMap<u64, Arc<str>>,
    /// The sources whose blobs the next checkpoint has to write or remove.
    unsaved: BTreeSet<Arc<str>>,
}

fn put_slot(out: &mut Vec<u8>, slot: usize, ((seq, time), stamp): ((Sequence, Time), Stamp)) {
    [slot as u64, seq.0, time.0, stamp.term, stamp.count]
        .into_iter()
        .for_each(|number| put(out, number));
}

impl Source {
    fn encode(&self, body: &mut Vec<u8>) {
        put(body, self.used);
        self.slots.iter().enumerate().for_each(|(slot, &letter)| put_slot(body, slot, letter));
    }
}

impl Receipts {
    /// Applies the body of a blob.
    pub(in crate::consumer) fn restore(
        &mut self,
        name: &str,
        mut body: Reader<'_>,
    ) -> Result<(), BadNote> {
        let source = self.sources.entry(name.into()).or_default();
        self.by_use.remove(&source.used);
        source.used = body.number()?;
        self.by_use.insert(source.used, name.into());
        while !body.is_empty() {
            let slot = usize::try_from(body.number()?).ok().filter(|&slot| slot < LETTER_SLOTS);
            let slot = slot.ok_or_else(|| BadNote::new("a dead letter's slot is out of range"))?;
            source.slots.resize(source.slots.len().max(slot + 1), Default::default());
            let message = (Sequence(body.number()?), Time(body.number()?));
            source.slots[slot] = (message, Stamp { term: body.number()?, count: body.number()? });
        }
        Ok(())
    }

    /// Applies the body of a note.
    pub(in crate::consumer) fn note(
        &mut self,
        name: &str,
        body: Reader<'_>,
    ) -> Result<(), BadNote> {
        self.restore(name, body)?;
        self.unsaved.insert(name.into());
        if self.sources.len() > MAX_LETTER_SOURCES
            && let Some((_, oldest)) = self.by_use.pop_first()
        {
            self.sources.remove(&oldest);
            self.unsaved.insert(oldest);
        }
        Ok(())
    }

    /// Gives `note` a record for each source.
    pub(in crate::consumer) fn export(&self, note: &mut dyn FnMut(&[u8])) {
        let mut record = Vec::new();
        for (name, source) in &self.sources {
            notes::begin_note(&mut record, notes::RECEIPT, name);
            source.encode(&mut record);
            note(&record);
        }
    }

    /// The sources that have changed since the last call, each with its body, if it is remembered.
    pub(in crate::consumer) fn checkpoint(
        &mut self,
    ) -> impl Iterator<Item = (Arc<str>, Option<Vec<u8>>)> {
        std::mem::take(&mut self.unsaved).into_iter().map(|name| {
            let body = self.sources.get(&name).map(|source| {
                let mut body = Vec::new();
                source.encode(&mut body);
                body
            });
            (name, body)
        })
    }
}

impl Postmark<'_> {
    /// Tells the letter's consumer that it is stored, once that is committed.
    pub(crate) fn send_receipt(&self, out: &mut Outbox) {
        let to = self.subject();
        out.push(
            After::Visible,
            Purpose::Letter,
            Packet { reply: RECEIPT, ..Packet::to(to.as_bytes()) },
        );
    }
}

impl Consumers {
    /// Whether this stream has stored the letter before.
    pub(crate) fn knows_letter(&self, postmark: &Postmark<'_>) -> bool {
        let source = self.receipts.sources.get(postmark.source().as_str());
        source.is_some_and(|source| source.slots.iter().any(|it| it.0 == postmark.message))
    }

    /// Whether its slot has since brought another letter, so that its consumer is done with it.
    pub(crate) fn is_overtaken(&self, postmark: &Postmark<'_>) -> bool {
        let source = self.receipts.sources.get(postmark.source().as_str());
        source.and_then(|it| it.slots.get(postmark.slot)).is_some_and(|it| postmark.stamp < it.1)
    }

    /// Call in the batch that stores the letter.
    pub(crate) fn remember_letter(&mut self, postmark: &Postmark<'_>, turn: &mut Turn<'_>) {
        let (name, note) = (postmark.source(), &mut self.scratch.bytes);
        notes::begin_note(note, notes::RECEIPT, &name);
        let body = note.len();
        put(
            note,
            self.receipts.by_use.last_key_value().map_or(1, |(used, _)| used.saturating_add(1)),
        );
        put_slot(note, postmark.slot, (postmark.message, postmark.stamp));
        turn.store.note(note);
        // It was written just above, and a postmark's slot is in range.
        let _ = self.receipts.note(&name, Reader(&note[body..]));
    }
}

#[cfg(test)]
mod tests {
    use super::{MAX_LETTER_SOURCES, Reader, Receipts, put};

    #[test]
    fn the_source_that_has_been_quiet_longest_is_forgotten() {
        let mut receipts = Receipts::default();
        for (used, name) in (1..).zip([0, 1, 0].into_iter().chain(2..=MAX_LETTER_SOURCES)) {
            let mut body = Vec::new();
            put(&mut body, used);
            assert!(receipts.note(&name.to_string(), Reader(&body)).is_ok());
        }
        let gone = receipts.checkpoint().filter(|(_, body)| body.is_none());
        assert_eq!(gone.map(|(name, _)| name.to_string()).collect::<Vec<_>>(), ["1"]);
        assert_eq!(receipts.sources.len(), MAX_LETTER_SOURCES);
    }
}
