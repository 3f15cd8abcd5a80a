//! The log as the library sees it. It asks synchronously and panics at an error, so it is answered
//! from memory: entries that are not there are "temporarily unavailable" until the leader reads them.

use std::collections::VecDeque;

use gnatwire_store::{Batch, Store};
use raft::eraftpb::{Entry, Snapshot};
use raft::{GetEntriesContext, RaftState, Storage, StorageError};

use crate::wire::note::MAX_ENTRIES;

/// What an entry counts for beside its bytes.
const ENTRY_WEIGHT: usize = 128;

pub(super) struct View {
    initial: RaftState,
    /// The store's first batch. Recent entries may reach further back.
    first_stored: u64,
    last: u64,
    /// Each term with its first index, in order. The first covers the entry before the first.
    terms: VecDeque<(u64, u64)>,
    /// A leader's newest entries, up to `last`. They share their bytes with the store's writes.
    recent: VecDeque<Entry>,
    recent_weight: usize,
    /// Older entries, for the one append that is being made.
    pub fetched: Vec<Entry>,
}

pub(super) fn entry_of(Batch { index, term, bytes }: Batch) -> Entry {
    Entry { index, term, data: bytes, ..Entry::default() }
}

pub(super) fn batch_of(entry: &Entry) -> Batch {
    Batch { index: entry.index, term: entry.term, bytes: entry.data.clone() }
}

pub(super) fn weight(entry: &Entry) -> usize {
    ENTRY_WEIGHT + entry.data.len()
}

impl View {
    pub(super) fn new(store: &Store, initial: RaftState) -> Self {
        let (first_stored, last) = (store.first_batch().max(1), store.last_batch());
        let (mut terms, mut from) = (VecDeque::new(), first_stored - 1);
        while from <= last {
            let (term, mut beyond) = (store.term_of(from), last + 1);
            terms.push_back((from, term.unwrap_or(0)));
            while beyond - from > 1 {
                let middle = from.midpoint(beyond);
                *(if store.term_of(middle) == term { &mut from } else { &mut beyond }) = middle;
            }
            from = beyond;
        }
        let (recent, fetched) = Default::default();
        Self { initial, first_stored, last, terms, recent, recent_weight: 0, fetched }
    }

    pub(super) fn first(&self) -> u64 {
        self.first_stored.min(self.first_recent())
    }

    /// Entries before this one have to be read from the store.
    pub(super) fn first_recent(&self) -> u64 {
        self.last + 1 - self.recent.len() as u64
    }

    pub(super) fn term_of(&self, index: u64) -> Option<u64> {
        let run = self.terms.iter().rfind(|&&(from, _)| from <= index);
        run.filter(|_| (self.first() - 1..=self.last).contains(&index)).map(|&(_, term)| term)
    }

    /// Adds the next entry, which the store has. Only a leader `keeps` it.
    pub(super) fn push(&mut self, entry: Entry, keeps: bool) {
        if self.terms.back().is_none_or(|&(_, term)| term != entry.term) {
            self.terms.push_back((entry.index, entry.term));
        }
        self.last = entry.index;
        if keeps {
            self.recent_weight += weight(&entry);
            self.recent.push_back(entry);
        } else {
            (self.recent, self.recent_weight) = Default::default();
        }
    }

    /// Lets go of the entries up to `sent`, and of older ones until the rest weigh `most`.
    pub(super) fn trim(&mut self, sent: u64, most: usize) {
        while let Some(entry) =
            self.recent.pop_front_if(|entry| entry.index <= sent || self.recent_weight > most)
        {
            self.recent_weight -= weight(&entry);
        }
    }

    pub(super) fn follow_compaction(&mut self, store: &Store) {
        self.first_stored = store.first_batch().max(self.first_stored);
        while self.terms.get(1).is_some_and(|&(from, _)| from < self.first()) {
            self.terms.pop_front();
        }
    }

    pub(super) fn shrink(&mut self) {
        self.recent.shrink_to_fit();
    }
}

impl Storage for View {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(self.initial.clone())
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        context: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        // All that cannot wait looks for the library's own changes of membership, and there are none.
        if !context.can_async() {
            return Ok(Vec::new());
        }
        let (recent, fetched) = match low.checked_sub(self.first_recent()) {
            Some(skipped) => (self.recent.len().min(skipped as usize), &[][..]),
            None if self.fetched.first().is_some_and(|entry| entry.index == low) => {
                (self.recent.len(), &self.fetched[..])
            }
            None => return Err(StorageError::LogTemporarilyUnavailable.into()),
        };
        let (most, mut size) = (max_size.into().unwrap_or(u64::MAX), 0);
        let fits = |entry: &&Entry| {
            size += entry.data.len() as u64;
            entry.index < high && (entry.index == low || size <= most)
        };
        let all = self.recent.range(recent..).chain(fetched);
        Ok(all.take(MAX_ENTRIES).take_while(fits).cloned().collect())
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        self.term_of(index).ok_or(StorageError::Compacted.into())
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.first())
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last)
    }

    /// A follower that is too far behind gets a fill, of which the library knows nothing.
    fn snapshot(&self, _: u64, _: u64) -> raft::Result<Snapshot> {
        Err(StorageError::SnapshotTemporarilyUnavailable.into())
    }
}
