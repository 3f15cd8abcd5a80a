//! The message ids of the duplicate window.
//!
//! Each id has a record of its own in the log, so it outlives its message and a restart. In memory,
//! ids lie in order of time in runs, which are freed and checkpointed whole; a table points into them.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use gnatwire_store::{BadNote, Sequence, Time};
use hashbrown::HashTable;

pub(super) const TAG: u8 = b'D';

const RUN_BYTES: usize = 64 << 10;

/// An id, as it stands in a note and in a run: time, sequence, the id's length, and the id.
#[derive(Debug, Clone, Copy)]
struct Entry<'a> {
    time: Time,
    seq: Sequence,
    id: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Headers are under 64 KiB, so an id's length fits.
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.time.0.to_le_bytes());
        out.extend_from_slice(&self.seq.0.to_le_bytes());
        out.extend_from_slice(&(self.id.len() as u16).to_le_bytes());
        out.extend_from_slice(self.id);
    }

    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (time, rest) = bytes.split_first_chunk()?;
        let (seq, rest) = rest.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (id, rest) = rest.split_at_checked(u16::from_le_bytes(*len).into())?;
        *bytes = rest;
        Some(Self {
            time: Time(u64::from_le_bytes(*time)),
            seq: Sequence(u64::from_le_bytes(*seq)),
            id,
        })
    }
}

#[derive(Debug, Default)]
struct Run {
    entries: Vec<u8>,
    newest: Time,
}

/// Where an entry is: its run's number, then 16 bits for its offset there.
type Place = u64;

#[derive(Debug, Default)]
struct Runs {
    first_number: u64,
    runs: VecDeque<Run>,
}

impl Runs {
    fn end(&self) -> u64 {
        self.first_number + self.runs.len() as u64
    }

    fn get(&self, number: u64) -> Option<&Run> {
        self.runs.get(usize::try_from(number.checked_sub(self.first_number)?).ok()?)
    }

    fn entry(&self, place: Place) -> Option<Entry<'_>> {
        Entry::take(&mut self.get(place >> 16)?.entries.get(usize::from(place as u16)..)?)
    }

    fn id(&self, place: Place) -> &[u8] {
        self.entry(place).map_or(&[], |entry| entry.id)
    }
}

#[derive(Debug, Default)]
pub(super) struct Dedupe {
    runs: Runs,
    table: HashTable<Place>,
    hasher: foldhash::fast::RandomState,
    /// Ids of this time and earlier have expired.
    horizon: Time,
    /// The newest id as an entry, which stays when it expires.
    newest: Vec<u8>,
    /// The numbers of the runs in the last checkpoint.
    saved: std::ops::Range<u64>,
    has_grown: bool,
    /// The size of all runs.
    bytes: u64,
}

impl Dedupe {
    /// The sequence of the message that had this id, if that is within the window.
    pub(super) fn find(&self, id: &[u8]) -> Option<Sequence> {
        let place =
            self.table.find(self.hasher.hash_one(id), |&place| self.runs.id(place) == id)?;
        self.runs.entry(*place).filter(|entry| entry.time > self.horizon).map(|entry| entry.seq)
    }

    /// The id of the message at `last`, the stream's last sequence; empty if it had none.
    pub(super) fn id_of_last(&self, last: Sequence) -> &[u8] {
        let newest = Entry::take(&mut &self.newest[..]);
        newest.filter(|entry| entry.seq == last).map_or(&[], |entry| entry.id)
    }

    /// Remembers an id, and writes its record to `note`.
    pub(super) fn insert(&mut self, id: &[u8], seq: Sequence, time: Time, note: &mut Vec<u8>) {
        // A clock that has been set back must not make it expire at once.
        let entry = Entry { time: time.max(Time(self.horizon.0.saturating_add(1))), seq, id };
        note.push(TAG);
        entry.encode(note);
        self.add(entry);
    }

    pub(super) fn replay(&mut self, mut entry: &[u8]) -> Result<(), BadNote> {
        self.add(Entry::take(&mut entry).ok_or_else(cut_short)?);
        Ok(())
    }

    fn add(&mut self, entry: Entry<'_>) {
        if self.runs.runs.back().is_none_or(|run| run.entries.len() >= RUN_BYTES) {
            self.runs.runs.back_mut().into_iter().for_each(|full| full.entries.shrink_to_fit());
            self.runs.runs.push_back(Run::default());
        }
        self.append(entry);
        self.newest.clear();
        entry.encode(&mut self.newest);
        self.has_grown = true;
    }

    /// Adds an entry to the last run, in which it must start within the first 64 KiB.
    fn append(&mut self, entry: Entry<'_>) {
        let number = self.runs.end().saturating_sub(1);
        let Some(run) = self.runs.runs.back_mut() else { return };
        let place = number << 16 | run.entries.len() as u64;
        let before = run.entries.len();
        entry.encode(&mut run.entries);
        self.bytes += (run.entries.len() - before) as u64;
        run.newest = run.newest.max(entry.time);

        let Self { runs, table, hasher, .. } = self;
        let is_same = |&other: &Place| runs.id(other) == entry.id;
        table
            .entry(hasher.hash_one(entry.id), is_same, |&p| hasher.hash_one(runs.id(p)))
            .insert(place);
    }

    /// What its ids count for against the server's limit.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn horizon(&self) -> Time {
        self.horizon
    }

    /// Lets the ids of `time` and earlier expire.
    pub(super) fn forget_until(&mut self, time: Time) {
        self.horizon = self.horizon.max(time);
        while self.next_to_free().is_some_and(|newest| newest <= self.horizon) {
            self.free_oldest();
        }
    }

    /// The time whose expiry next frees memory.
    pub(super) fn next_to_free(&self) -> Option<Time> {
        self.runs.runs.front().map(|run| run.newest)
    }

    fn free_oldest(&mut self) {
        let Some(run) = self.runs.runs.pop_front() else { return };
        let number = self.runs.first_number;
        self.runs.first_number += 1;
        self.bytes -= run.entries.len() as u64;
        let mut rest = &run.entries[..];
        while let Some(entry) = Entry::take(&mut rest) {
            // Whichever entry of this run is found, it has to go.
            let hash = self.hasher.hash_one(entry.id);
            while let Ok(found) = self.table.find_entry(hash, |place| place >> 16 == number) {
                found.remove();
            }
        }
        if self.table.is_empty() {
            self.table = HashTable::new();
        }
    }

    /// Takes a checkpoint's blob. `number` is its key without the tag.
    pub(super) fn restore(&mut self, number: &[u8], mut blob: &[u8]) -> Result<(), BadNote> {
        if number.is_empty() {
            self.newest = blob.to_vec();
            return Ok(());
        }
        let number = u64::from_be_bytes(number.try_into().map_err(|_| cut_short())?);
        if self.runs.runs.is_empty() {
            (self.runs.first_number, self.saved.start) = (number, number);
        }
        if number != self.runs.end() || number >> 47 != 0 {
            return Err(BadNote::new("a run of message ids is missing"));
        }
        self.runs.runs.push_back(Run::default());
        self.saved.end = number + 1;
        while !blob.is_empty() {
            self.append(Entry::take(&mut blob).ok_or_else(cut_short)?);
        }
        Ok(())
    }

    /// Gives `note` a record for each id that has not expired.
    pub(super) fn export(&self, note: &mut dyn FnMut(&[u8])) {
        let mut record = Vec::new();
        for run in &self.runs.runs {
            let mut rest = &run.entries[..];
            for entry in
                std::iter::from_fn(|| Entry::take(&mut rest)).filter(|it| it.time > self.horizon)
            {
                record.clear();
                record.push(TAG);
                entry.encode(&mut record);
                note(&record);
            }
        }
    }

    /// Adds the blobs that have changed since the last call.
    pub(super) fn checkpoint(&mut self, changed: &mut Vec<(Vec<u8>, Option<Vec<u8>>)>) {
        let key = |number: u64| [&[TAG][..], &number.to_be_bytes()].concat();
        let live = self.runs.first_number..self.runs.end();
        let saved = std::mem::replace(&mut self.saved, live.clone());
        changed.extend((saved.start..saved.end.min(live.start)).map(|number| (key(number), None)));
        if std::mem::take(&mut self.has_grown) {
            changed.push((vec![TAG], Some(self.newest.clone())));
            for number in saved.end.saturating_sub(1).max(live.start)..live.end {
                changed.push((key(number), self.runs.get(number).map(|run| run.entries.clone())));
            }
        }
    }
}

fn cut_short() -> BadNote {
    BadNote::new("a message id's record is cut short")
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used)]
    use std::collections::{BTreeMap, HashMap};

    use super::*;

    #[test]
    fn ids_are_known_for_the_window_whatever_checkpoints_and_restarts_come_between() {
        const WINDOW: u64 = 900;
        let mut rng = fastrand::Rng::with_seed(3272);
        let (mut dedupe, mut model) = (Dedupe::default(), HashMap::new());
        let (mut blobs, mut notes) = (BTreeMap::new(), Vec::<Vec<u8>>::new());
        let mut now = WINDOW;
        for seq in 1..20_000 {
            now += if rng.u32(..3000) == 0 { 2 * WINDOW } else { 1 };
            dedupe.forget_until(Time(now - WINDOW));
            let id = format!("{:0200}", rng.u32(..1500)).into_bytes();
            let known = model.get(&id).filter(|&&(_, time)| time > now - WINDOW);
            assert_eq!(dedupe.find(&id), known.map(|&(seq, _)| Sequence(seq)));
            if known.is_none() {
                dedupe.insert(&id, Sequence(seq), Time(now), notes.push_mut(Vec::new()));
                assert_eq!(dedupe.id_of_last(Sequence(seq)), id);
                model.insert(id, (seq, now));
            }
            if rng.u32(..300) == 0 {
                let mut changed = Vec::new();
                dedupe.checkpoint(&mut changed);
                blobs.extend(changed);
                blobs.retain(|_, blob| blob.is_some());
                assert!(blobs.len() <= 6, "expired runs leave the checkpoint");
                notes.clear();
            } else if rng.u32(..500) == 0 {
                dedupe = Dedupe::default();
                for (key, blob) in &blobs {
                    dedupe.restore(&key[1..], blob.as_ref().unwrap()).unwrap();
                }
                notes.iter().for_each(|note| dedupe.replay(&note[1..]).unwrap());
            }
        }
    }
}
