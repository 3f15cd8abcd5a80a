//! What clients have been told of one stream's messages, and whether it can all be true.
//!
//! Each message that is published has a number of its own, which its payload bears.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::script::Verdict;

/// Messages are spread over this many subjects, by their number.
pub(crate) const SUBJECTS: u64 = 3;

#[derive(Default)]
pub(crate) struct Ledger {
    /// For each number, the highest sequence that had been acknowledged when it was first sent.
    floors: Vec<u64>,
    numbers: BTreeMap<u64, u64>,
    sequences: BTreeMap<u64, u64>,
    acknowledged: BTreeSet<u64>,
    /// What somebody has asked to remove, whatever the answer was.
    asked: Vec<Removal>,
    /// What has been confirmed as removed, and at which moment.
    removed: Vec<(Removal, u64)>,
    delivered: BTreeSet<u64>,
    /// The sequences whose acks have been confirmed, and at which moment.
    confirmed: BTreeMap<u64, u64>,
}

/// Some sequences, on one subject or on all.
#[derive(Debug, Clone)]
pub(crate) struct Removal {
    pub sequences: Range<u64>,
    pub subject: Option<u64>,
}

impl Removal {
    pub(crate) fn of(sequence: u64) -> Self {
        Self { sequences: sequence..sequence + 1, subject: None }
    }

    fn covers(&self, sequence: u64, number: u64) -> bool {
        self.sequences.contains(&sequence) && self.subject.is_none_or(|it| it == number % SUBJECTS)
    }
}

impl Ledger {
    /// The number of a message that is about to be published.
    pub(crate) fn next_number(&mut self) -> u64 {
        self.floors.push(self.last_acknowledged());
        self.floors.len() as u64 - 1
    }

    pub(crate) fn last_acknowledged(&self) -> u64 {
        self.acknowledged.last().copied().unwrap_or_default()
    }

    pub(crate) fn acknowledged(&self) -> &BTreeSet<u64> {
        &self.acknowledged
    }

    pub(crate) fn number_at(&self, sequence: u64) -> Option<u64> {
        self.numbers.get(&sequence).copied()
    }

    /// Somebody has been told that this message has this sequence.
    fn saw(&mut self, sequence: u64, number: u64) -> Verdict {
        let floor = *self.floors.get(number as usize).ok_or("a message was never published")?;
        let (earlier, first) = (
            *self.numbers.entry(sequence).or_insert(number),
            *self.sequences.entry(number).or_insert(sequence),
        );
        if earlier != number {
            Err(format!("lost write: sequence {sequence} was message {earlier}, and is {number}"))
        } else if first != sequence {
            Err(format!("doubled write: message {number} has sequences {first} and {sequence}"))
        } else if sequence <= floor {
            Err(format!(
                "lost write: message {number} is at {sequence}, but was sent after {floor}"
            ))
        } else {
            Ok(())
        }
    }

    pub(crate) fn published(&mut self, sequence: u64, number: u64) -> Verdict {
        self.acknowledged.insert(sequence);
        self.saw(sequence, number)
    }

    pub(crate) fn asks_to_remove(&mut self, removal: Removal) {
        self.asked.push(removal);
    }

    pub(crate) fn has_removed(&mut self, removal: Removal, moment: u64) {
        self.removed.push((removal, moment));
    }

    /// A read that was sent at the moment `began` has found this message.
    pub(crate) fn found(&mut self, sequence: u64, number: u64, began: u64) -> Verdict {
        self.saw(sequence, number)?;
        match self.removed.iter().any(|(it, at)| *at < began && it.covers(sequence, number)) {
            true => Err(format!("revived message: sequence {sequence} had been removed")),
            false => Ok(()),
        }
    }

    /// A read has not found a message that was known when it began.
    pub(crate) fn missed(&self, sequence: u64) -> Verdict {
        let number = self.number_at(sequence).unwrap_or_default();
        match self.asked.iter().any(|removal| removal.covers(sequence, number)) {
            true => Ok(()),
            false => Err(format!("lost write: sequence {sequence}, message {number}, is missing")),
        }
    }

    /// A pull that was sent at the moment `began` has got this message.
    pub(crate) fn delivered(&mut self, sequence: u64, number: u64, began: u64) -> Verdict {
        self.delivered.insert(sequence);
        if self.confirmed.get(&sequence).is_some_and(|&at| at < began) {
            return Err(format!("redelivery: the ack of sequence {sequence} had been confirmed"));
        }
        self.found(sequence, number, began)
    }

    pub(crate) fn confirmed(&mut self, sequence: u64, moment: u64) {
        self.confirmed.entry(sequence).or_insert(moment);
    }

    /// Judges all that the stream holds, as sequences and numbers, when nothing changes it any more.
    pub(crate) fn holds(&mut self, contents: &BTreeMap<u64, u64>) -> Verdict {
        contents.iter().try_for_each(|(&seq, &number)| self.found(seq, number, u64::MAX))?;
        let mut absent = self.numbers.keys().filter(|seq| !contents.contains_key(seq));
        absent.try_for_each(|&sequence| self.missed(sequence))
    }

    /// The consumer says that it has nothing left.
    pub(crate) fn is_consumed(&self) -> Verdict {
        let mut left = self.numbers.keys().filter(|seq| !self.delivered.contains(seq));
        match left.find(|&&sequence| self.missed(sequence).is_err()) {
            Some(sequence) => Err(format!("skipped message: {sequence} was never delivered")),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Messages 0, 1 and 2 are acknowledged at sequences 1, 2 and 3.
    fn three() -> Ledger {
        let mut ledger = Ledger::default();
        for sequence in 1..=3 {
            let number = ledger.next_number();
            ledger.published(sequence, number).unwrap();
        }
        ledger
    }

    #[track_caller]
    fn assert_finds(verdict: Verdict, what: &str) {
        assert!(verdict.as_ref().is_err_and(|why| why.starts_with(what)), "{verdict:?}");
    }

    #[test]
    fn a_message_may_be_absent_only_if_its_removal_was_asked_for() {
        let (mut ledger, contents) = (three(), BTreeMap::from([(1, 0), (3, 2)]));
        assert_finds(ledger.holds(&contents), "lost write");
        ledger.asks_to_remove(Removal { sequences: 0..4, subject: Some(0) });
        assert_finds(ledger.holds(&contents), "lost write");
        ledger.asks_to_remove(Removal::of(2));
        ledger.holds(&contents).unwrap();
    }

    #[test]
    fn a_message_has_one_sequence_and_a_sequence_one_message() {
        assert_finds(three().published(4, 2), "doubled write");
        let mut ledger = three();
        let number = ledger.next_number();
        assert_finds(ledger.published(3, number), "lost write");
    }

    #[test]
    fn what_is_confirmed_as_removed_stays_away_from_later_reads() {
        let mut ledger = three();
        ledger.has_removed(Removal::of(2), 10);
        ledger.found(2, 1, 9).unwrap();
        assert_finds(ledger.found(2, 1, 11), "revived message");
    }

    #[test]
    fn a_confirmed_ack_is_not_delivered_to_a_later_pull() {
        let mut ledger = three();
        ledger.confirmed(1, 10);
        ledger.delivered(1, 0, 9).unwrap();
        assert_finds(ledger.delivered(1, 0, 11), "redelivery");
    }

    #[test]
    fn a_consumer_that_is_done_has_delivered_everything() {
        let mut ledger = three();
        ledger.delivered(1, 0, 1).and(ledger.delivered(3, 2, 1)).unwrap();
        assert_finds(ledger.is_consumed(), "skipped message");
        ledger.delivered(2, 1, 1).and(ledger.is_consumed()).unwrap();
    }
}
