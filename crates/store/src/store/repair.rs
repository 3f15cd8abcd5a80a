//! Damaged messages of a log that has other replicas. They stay in the state, which must not differ
//! between replicas, and cannot be read until a peer's copy has been written over them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::Store;
use super::damage::MAX_LISTED;
use crate::files::log_files::{LogFiles, Part};
use crate::files::read_up_to;
use crate::files::reserve::Need;
use crate::format::batch::{HEADER_LEN, Header, Position};
use crate::format::message;
use crate::{Sequence, StoreError, Stored};

/// Either set may name messages that have since been removed.
#[derive(Default)]
pub(super) struct Wounds {
    damaged: BTreeSet<u64>,
    /// Those whose index page had to be built without them, so that not even their subjects are known.
    holes: BTreeSet<u64>,
}

#[doc(hidden)]
impl Store {
    /// Says whether this is its log's only voter. If so, a damaged message is [lost](Self::lost) as on
    /// a single server; if not, it awaits a [`patch`](Self::patch).
    pub fn set_alone(&mut self, alone: bool) {
        self.has_peers = !alone && self.files.is_some();
        if alone {
            for seq in std::mem::take(&mut self.wounds).holes {
                let card = self.pages.position(seq);
                self.forget_page(card);
            }
        }
    }

    /// Whether any message awaits repair.
    pub fn has_damage(&self) -> bool {
        self.damaged().next().is_some()
    }

    /// The messages that are known to await repair, in order; at most 65,536 at a time.
    pub fn damaged(&self) -> impl Iterator<Item = Sequence> {
        let Wounds { damaged, holes } = &self.wounds;
        damaged.union(holes).copied().filter(|&seq| self.live.contains(seq)).map(Sequence)
    }

    /// Notes that a message is damaged, and returns the error for whoever wanted it.
    pub(super) fn wound(&mut self, seq: u64) -> StoreError {
        let damaged = &mut self.wounds.damaged;
        if damaged.insert(seq) {
            if let Some(files) = self.files.as_ref().filter(|_| damaged.len() == 1) {
                tracing::error!(log = %files.dir.display(), seq, "a message is damaged");
            }
            if damaged.len() > MAX_LISTED {
                let other = damaged.iter().rev().copied().find(|&other| other != seq);
                damaged.remove(&other.unwrap_or(seq));
            }
        }
        StoreError::AwaitsRepair(Sequence(seq))
    }

    /// Forgets the damage to messages that have been removed.
    pub(super) fn forget_removed_damage(&mut self) {
        self.wounds.damaged.retain(|&seq| self.live.contains(seq));
        self.wounds.holes.retain(|&seq| self.live.contains(seq));
    }

    pub(super) fn note_holes(&mut self, holes: &[u64]) -> Result<(), StoreError> {
        self.forget_removed_damage();
        self.wounds.holes.extend(holes);
        match self.wounds.holes.len() > MAX_LISTED {
            true => Err(self.condemn("too many messages are damaged")),
            false => Ok(()),
        }
    }

    /// Stops the store, and has its next opening start afresh.
    pub(super) fn condemn(&mut self, why: &str) -> StoreError {
        self.stopped = true;
        let Some(files) = &self.files else { return StoreError::Stopped };
        files.shared.condemned.lock().insert(files.id);
        StoreError::damaged(&files.dir, why)
    }

    /// As [`fetch`](Self::fetch), for a search, which must not pass over a message.
    #[inline]
    pub(super) fn fetch_whole(&mut self, at: usize) -> Result<(), StoreError> {
        self.fetch(at)?;
        let Some(card) = self.pages.cards.get(at).filter(|_| !self.wounds.holes.is_empty()) else {
            return Ok(());
        };
        let mut holes = self.wounds.holes.range(card.sequences.clone());
        let hole = holes.find(|&&seq| self.live.contains(seq));
        hole.map_or(Ok(()), |&seq| Err(StoreError::AwaitsRepair(Sequence(seq))))
    }

    /// Removes a message that the log says has gone, which cannot wait for a repair. Returns whether
    /// it was there, and its place known.
    #[inline]
    pub(super) fn discard(&mut self, seq: u64, erase: bool) -> Result<bool, StoreError> {
        match self.take(seq, erase) {
            Err(StoreError::AwaitsRepair(_)) => self.recount(Some(&[seq])).map(|_| false),
            result => result.map(|removed| removed.is_some()),
        }
    }

    /// Lists as [lost](Self::lost) damaged messages that no replica has, in the open batch.
    pub fn give_up(&mut self, sequences: &[Sequence]) -> Result<(), StoreError> {
        self.check_running()?;
        let mut holes = Vec::new();
        for &Sequence(seq) in sequences {
            if self.wounds.holes.contains(&seq) {
                holes.push(seq);
            } else if self.wounds.damaged.contains(&seq) {
                self.lose(seq)?;
            }
        }
        if !holes.is_empty() {
            let missing = self.recount(Some(&holes))?;
            missing.into_iter().for_each(|(seq, size)| self.report_loss(seq, size));
        }
        self.upkeep.review_due = true;
        Ok(())
    }

    /// Verifies messages from `from` on, about `max_bytes` of them, and returns where to go on; `None`
    /// at the end. Any that are [damaged](Self::damaged) are noted.
    pub fn scrub(
        &mut self,
        from: Sequence,
        max_bytes: usize,
    ) -> Result<Option<Sequence>, StoreError> {
        let (mut from, mut read) = (from.0, 0);
        while let Some(seq) = self.live.next(from).filter(|_| self.has_peers) {
            if read > max_bytes {
                return Ok(Some(Sequence(seq)));
            }
            read += match self.load(Sequence(seq)) {
                Err(StoreError::AwaitsRepair(_)) => 1 << 10,
                result => result?.map_or(1, |found| message::len(&found)),
            };
            from = seq + 1;
        }
        Ok(None)
    }

    /// Adds to `out` the record of a message, for another replica's [`patch`](Self::patch). False if
    /// there is no such message, or it is not known to be committed.
    pub fn copy_record(&mut self, seq: Sequence, out: &mut Vec<u8>) -> Result<bool, StoreError> {
        if seq > self.committed_sequence() {
            return Ok(false);
        }
        self.push_record(seq.0, out)
    }

    pub(super) fn push_record(&mut self, seq: u64, out: &mut Vec<u8>) -> Result<bool, StoreError> {
        let record = self.record_at(seq)?;
        let record = record.and_then(|bytes| bytes.get(..message::len(&message::decode(bytes)?)));
        Ok(record.inspect(|record| out.extend_from_slice(record)).is_some())
    }

    /// Writes another replica's `records`, which are in order, over those that are damaged here and
    /// committed, and counts those. It blocks. An error that is not transient stops the store.
    pub fn patch(&mut self, records: &[u8]) -> Result<u64, StoreError> {
        self.check_running()?;
        let Some(files) = self.files.clone() else { return Ok(0) };
        let result = self.patch_all(&files, records);
        self.windows = super::reads::Windows::default();
        (self.upkeep.review_due, self.upkeep.stirred) = (true, true);
        self.refresh_first_time();
        result.inspect_err(|error| self.stopped |= !error.is_transient())
    }

    fn patch_all(&mut self, files: &LogFiles, records: &[u8]) -> Result<u64, StoreError> {
        let (mut patched, mut segments) = (0, BTreeSet::new());
        for (at, found) in message::run(records, 0..self.history.committed_last + 1, files.salt) {
            let (seq, record) = (found.seq.0, &records[at..at + message::len(&found)]);
            let Wounds { damaged, holes } = &self.wounds;
            if !(self.live.contains(seq) && (damaged.contains(&seq) || holes.contains(&seq))) {
                continue;
            }
            let card = self.pages.position(seq);
            let Some(offset) = self.place_of(files, card, &found, record)? else { continue };
            let segment = self.pages.cards[card].segment;
            self.compression.decompressed(segment);
            files.guarded(|| {
                if !segments.contains(&segment) {
                    files.decompress(segment)?;
                }
                let file = files.cached(segment, Part::Data, LogFiles::open)?;
                files.shared.reserve.draw(Need::Routine, || file.write_at(offset, record))
            })?;
            segments.insert(segment);
            self.wounds.damaged.remove(&seq);
            if self.wounds.holes.remove(&seq) {
                self.forget_page(card);
            }
            patched += 1;
            files.shared.patched.fetch_add(1, Relaxed);
        }
        for segment in segments {
            let file = files.cached(segment, Part::Data, LogFiles::open)?;
            files.guarded(|| files.sync_segment(&*file))?;
            tracing::info!(log = %files.dir.display(), segment, "repaired damage from a replica");
        }
        Ok(patched)
    }

    /// Where in its segment the record of a damaged message goes; `None` if it is not that message's,
    /// or an earlier one must be placed first.
    fn place_of(
        &mut self,
        files: &LogFiles,
        at: usize,
        found: &Stored<'_>,
        record: &[u8],
    ) -> Result<Option<u64>, StoreError> {
        self.fetch(at)?;
        let (page, card, seq) = (self.page(at), &self.pages.cards[at], found.seq.0);
        if let Some(entry) = page.find(seq) {
            let size = files.size_of(found.subject, found.headers, found.payload);
            let known = (entry.time, u64::from(entry.size), page.subject(entry.name));
            let is_same = known == (found.time, size, found.subject);
            return Ok(is_same.then(|| card.span.start + u64::from(entry.offset)));
        }
        // It lay between the intact records on either side.
        let (file, rank) =
            (files.cached(card.segment, Part::Data, LogFiles::open)?, page.rank(seq));
        let before = rank.checked_sub(1).and_then(|rank| page.entry(rank));
        let from = card.span.start + before.map_or(0, |it| it.offset.into());
        let end =
            page.entry(rank).map_or(card.span.end, |it| card.span.start + u64::from(it.offset));
        let mut bytes = read_up_to(&*file, from, end - from)?;
        bytes.resize((end - from) as usize, 0);
        let skip = before.and_then(|_| message::decode(&bytes)).map_or(0, |it| message::len(&it));
        let gap = Position { segment: card.segment, offset: from + skip as u64 };
        let earlier: Range<u64> = before.map_or(card.sequences.start, |it| it.seq + 1)..seq;
        let is_first = self.live.count(earlier) == 0;
        match best_fit(files, &bytes[skip..], gap, record) {
            Some(offset) => Ok(Some(gap.offset + offset as u64)),
            None if !is_first => Ok(None),
            None if record.len() <= bytes.len() - skip => Ok(Some(gap.offset)),
            None => Err(self.condemn("a damaged message's place cannot be found")),
        }
    }
}

/// Where in `gap`, which lies `at`, most of `record` still is: at either end, or first in a batch.
fn best_fit(files: &LogFiles, gap: &[u8], at: Position, record: &[u8]) -> Option<usize> {
    let batches = Header::scan(gap, at, files.salt).filter_map(|it| it.0.checked_sub(at.offset));
    let batches = batches.map(|start| start as usize + HEADER_LEN);
    let places = [0, gap.len().checked_sub(record.len())?].into_iter().chain(batches);
    let differences = |place: usize| {
        let there = gap.get(place..place + record.len())?;
        Some((there.iter().zip(record).filter(|(a, b)| a != b).count(), place))
    };
    places.filter_map(differences).min().filter(|it| it.0 <= 4).map(|it| it.1)
}
