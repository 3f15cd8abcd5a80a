//! Opening a log: the last checkpoint, then the batches after it, then whatever a crash left behind.

pub(super) mod batches;
mod window;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::Store;
use super::journal::BLOCK;
use super::staging::Staging;
use crate::files::head::Mark;
use crate::files::log_files::{LogFiles, PACK, Part, TEMPORARY, parse_segment_name, segment_name};
use crate::files::reserve::{Need, is_full};
use crate::files::{head, if_present, read_rest, read_up_to};
use crate::format::batch::{Header, Position};
use crate::format::{Magic, STAMP_LEN};
use crate::{BadNote, Sequence, StoreError};
use batches::{Batch, Condition, Suspects, Verdict, judge};
use window::Window;

/// Gets the caller's own state back when a log is opened: first each blob of the last checkpoint, in
/// the order of their keys, then each note since. `()` ignores them all.
pub trait Replay {
    /// A blob that was given to [`Store::checkpoint`].
    fn restore(&mut self, key: &[u8], blob: &[u8]) -> Result<(), BadNote>;
    /// A note that was given to [`Store::note`].
    fn note(&mut self, note: &[u8]) -> Result<(), BadNote>;
}

impl Replay for () {
    fn restore(&mut self, _: &[u8], _: &[u8]) -> Result<(), BadNote> {
        Ok(())
    }

    fn note(&mut self, _: &[u8]) -> Result<(), BadNote> {
        Ok(())
    }
}

/// Whose log it is, which decides what damage to it means.
pub(crate) enum Opening<'a> {
    /// A single server's. All that it holds is committed.
    Lone,
    /// That of a replica which is its log's only voter.
    Alone,
    /// That of a replica which has peers. A damaged end is given up, once this has recorded that.
    WithPeers(&'a mut dyn FnMut() -> Result<(), StoreError>),
}

struct Recovery<'a> {
    store: Store,
    files: &'a LogFiles,
    replay: &'a mut dyn Replay,
    /// The segments and packs that have a file.
    present: BTreeSet<u64>,
    up_to: u64,
    /// The highest synced-up-to mark seen, and whether the rest of the log has been searched for more.
    mark: u64,
    searched: bool,
    /// The index and offset of the batches in the newest segment that no mark covers.
    unmarked: VecDeque<(u64, u64)>,
    suspects: Suspects,
    /// The highest mark in `head`, durable or not.
    head_mark: Mark,
    /// Whether a replica may have had batches beyond those folded in, and have said so to others.
    lost_tail: bool,
}

impl Store {
    pub(crate) fn recover(
        files: Arc<LogFiles>,
        up_to: Option<u64>,
        replay: &mut dyn Replay,
        mut opening: Opening<'_>,
    ) -> Result<Self, StoreError> {
        let names = if_present(files.shared.insisting(|disk| disk.list(&files.dir)))?;
        let names =
            names.ok_or_else(|| StoreError::damaged(&files.dir, "the directory is missing"))?;
        let mut store = Self::new(Some(Arc::clone(&files)));
        let head_mark;
        (store.journal.marked, head_mark) = head::read(&files)?;
        store.has_peers = matches!(opening, Opening::WithPeers(_));
        store.staging = Staging::found(&names);
        store.load_checkpoint(&files)?;

        let parts = names.iter().filter_map(|name| parse_segment_name(name));
        let mut recovery = Recovery {
            files: &files,
            replay,
            present: parts.filter(|it| it.1 == Part::Data).map(|it| it.0).collect(),
            up_to: up_to.unwrap_or(u64::MAX),
            mark: head_mark.index,
            head_mark,
            lost_tail: false,
            searched: false,
            unmarked: VecDeque::new(),
            suspects: Suspects::default(),
            store,
        };
        recovery.check_checkpoint()?;
        let short = recovery.short_files()?;
        for (key, blob) in &recovery.store.checkpoints.blobs {
            recovery.replay.restore(key, blob)?;
        }
        let floor = recovery.store.journal.tail.segment;
        recovery.fold()?;
        if let Opening::WithPeers(record_loss) = &mut opening
            && (recovery.lost_tail || short.iter().any(|&(segment, _)| segment == floor))
        {
            record_loss()?;
        }
        recovery.cut_tail(&names)?;
        recovery.clear_leftovers(&names)?;
        recovery.raise_mark()?;
        let mut store = recovery.finish();
        if !matches!(opening, Opening::Lone) {
            store.journal.committed = store.checkpoints.index.max(store.first_batch() - 1);
        }
        store.set_committed(store.journal.committed);
        short.into_iter().try_for_each(|(segment, size)| store.lose_beyond(segment, size))?;
        Ok(store)
    }

    /// Lists as lost the messages that a file of `size` bytes no longer holds.
    fn lose_beyond(&mut self, segment: u64, size: u64) -> Result<(), StoreError> {
        let cut = self.pages.cards.iter().filter(|it| it.segment == segment && it.span.end > size);
        let suspects: Vec<_> = cut.flat_map(|it| self.live.members(it.sequences.clone())).collect();
        suspects.into_iter().try_for_each(|seq| match self.load(Sequence(seq)) {
            Err(StoreError::AwaitsRepair(_)) => Ok(()),
            result => result.map(drop),
        })
    }
}

impl Recovery<'_> {
    fn damaged(&self, segment: u64, what: String) -> StoreError {
        StoreError::damaged(&self.files.dir.join(segment_name(segment, Part::Data)), what)
    }

    fn check_checkpoint(&self) -> Result<(), StoreError> {
        let (store, index) = (&self.store, self.store.journal.closed);
        if let Some(segment) = store.segments.iter().find(|it| !self.present.contains(&it.id)) {
            return Err(self.damaged(segment.id, "the file is missing".into()));
        }
        // A new replica has packs and nothing else while its first capture is being installed.
        let is_new = store.has_peers && self.head_mark.index == 0;
        let has_packs = self.present.range(PACK..).next().is_some();
        if index == 0 && !self.present.contains(&1) && has_packs && !is_new {
            return Err(StoreError::damaged(&self.files.dir, "the checkpoint is missing"));
        }
        let mark = self.head_mark;
        if !store.has_peers
            && mark.index.min(self.up_to) > index
            && !self.present.contains(&mark.segment)
        {
            let what = format!("the file is missing, and held synced batch {}", mark.index);
            return Err(self.damaged(mark.segment, what));
        }
        if index > self.up_to {
            let why = format!("batch {index} is in a checkpoint, and cannot be discarded");
            return Err(std::io::Error::new(std::io::ErrorKind::InvalidInput, why).into());
        }
        Ok(())
    }

    /// The segments and packs that are shorter than the checkpoint says, with their sizes.
    fn short_files(&self) -> Result<Vec<(u64, u64)>, StoreError> {
        let mut short = Vec::new();
        for segment in &self.store.segments {
            let name = segment_name(segment.id, Part::Data);
            let (size, expected) = (self.files.open(&name)?.size()?, segment.len);
            if size < expected {
                let file = self.files.dir.join(name);
                tracing::error!(file = %file.display(), size, expected, "a file has been cut short");
                short.push((segment.id, size));
            }
        }
        Ok(short)
    }

    /// A segment from `at` on; nothing if it has no file.
    fn read(&self, at: Position) -> Result<Vec<u8>, StoreError> {
        let name = segment_name(at.segment, Part::Data);
        let Some(file) = if_present(self.files.open(&name))? else { return Ok(Vec::new()) };
        let bytes = read_rest(&*file, at.offset)?;
        if at.offset == 0 {
            self.check_stamp(at.segment, &bytes)?;
        }
        Ok(bytes)
    }

    /// A damaged stamp is no loss: the checksums of what follows hold the log and the segment.
    fn check_stamp(&self, segment: u64, bytes: &[u8]) -> Result<(), StoreError> {
        let path = self.files.dir.join(segment_name(segment, Part::Data));
        Magic::Segment.check(bytes, self.files.id, &path).map(drop)
    }

    /// Applies batches until the log ends, is cut, or has reached `up_to`.
    fn fold(&mut self) -> Result<(), StoreError> {
        let (mut base, mut previous_end) = (self.store.journal.tail, None);
        loop {
            let file = if_present(self.files.open(&segment_name(base.segment, Part::Data)))?;
            let mut window = Window::new(file.as_deref())?;
            if file.is_some() && base.offset == 0 {
                self.check_stamp(base.segment, window.get(0, STAMP_LEN as u64)?)?;
            }

            let mut at = Position { offset: base.offset.max(STAMP_LEN as u64), ..base };
            loop {
                let index = self.store.journal.closed + 1;
                if index > self.up_to {
                    return Ok(());
                }
                let (next_seq, salt) = (self.store.last + 1, self.files.salt);
                let found = Batch::read(window.batch(at, salt)?, at, index, next_seq, salt);
                if let Some(batch) = found.filter(|batch| batch.condition() == Condition::Intact) {
                    at.offset = self.apply(&batch, at)?;
                    continue;
                }
                let size = window.size().max(base.offset);
                let rest = window.rest(at.offset)?;
                let found = Batch::read(rest, at, index, next_seq, salt);
                let condition = found.as_ref().map_or(Condition::Missing, Batch::condition);
                let goes_on =
                    condition == Condition::Missing && self.present.contains(&(at.segment + 1));
                if goes_on && (rest.is_empty() || self.starts_with(at.segment + 1, index)?) {
                    break;
                }
                let synced = condition != Condition::Intact && self.was_synced(index, rest, at)?;
                if self.store.has_peers && condition != Condition::Intact {
                    let torn = found.is_none_or(|batch| batch.looks_torn(rest, at.offset));

                    self.lost_tail = synced || !torn || !self.is_own_size(size, at);
                    return Ok(());
                }
                match (judge(condition, synced), found) {
                    (Verdict::Apply, Some(batch)) => at.offset = self.apply(&batch, at)?,
                    (Verdict::Stop(why), _) => {
                        // If this segment starts with a later batch, the one before has lost its end.
                        let first = Header::scan(&self.read(base)?, base, salt).next();
                        let starts_later = first.is_some_and(|(offset, header)| {
                            offset == STAMP_LEN as u64 && header.index > index
                        });
                        let at = previous_end.filter(|_| starts_later).unwrap_or(at);
                        let what = format!("batch {index}, at offset {}, {why}", at.offset);
                        return Err(self.damaged(at.segment, what));
                    }
                    _ => return Ok(()),
                }
            }
            previous_end = Some(at);
            base = Position { segment: base.segment + 1, offset: 0 };
        }
    }

    /// Whether the store would have left the last segment with this `size`, its batches ending at
    /// `end`. If not, something else has cut it short.
    fn is_own_size(&self, size: u64, end: Position) -> bool {
        size.is_multiple_of(BLOCK)
            || size >= self.store.options.segment_len()
            || (size == end.offset && self.head_mark.index >= self.store.journal.closed)
    }

    /// Whether batch `index` is the first of `segment`, so that what precedes it is only unused space.
    fn starts_with(&self, segment: u64, index: u64) -> Result<bool, StoreError> {
        let start = Position { segment, offset: 0 };
        let first = Header::scan(&self.read(start)?, start, self.files.salt).next();
        Ok(first
            .is_some_and(|(offset, header)| (offset, header.index) == (STAMP_LEN as u64, index)))
    }

    /// Whether any mark covers the batch that should be at `at`: the head's, or a later batch's.
    fn was_synced(&mut self, index: u64, rest: &[u8], at: Position) -> Result<bool, StoreError> {
        if index > self.mark && !std::mem::replace(&mut self.searched, true) {
            let salt = self.files.salt;
            let highest =
                |bytes: &[u8], at| Header::scan(bytes, at, salt).map(|it| it.1.synced).max();
            self.mark = self.mark.max(highest(rest, at).unwrap_or(0));
            for &segment in self.present.range(at.segment + 1..PACK) {
                let start = Position { segment, offset: 0 };
                self.mark = self.mark.max(highest(&self.read(start)?, start).unwrap_or(0));
            }
        }
        Ok(index <= self.mark)
    }

    /// Returns where the batch ends.
    fn apply(&mut self, batch: &Batch<'_>, at: Position) -> Result<u64, StoreError> {
        let (header, store) = (&batch.header, &mut self.store);
        if store.journal.tail.segment != at.segment {
            store.journal.tail = Position { segment: at.segment, offset: 0 };
            self.unmarked.clear();
        }
        store.enter_segment(at.segment);
        (store.journal.closed, store.journal.term) = (header.index, header.term);
        let end = at.offset + header.batch_len() as u64;
        store.advance(end);
        store.history.push(header, at);
        store.replay_batch(batch, at.offset, self.replay, &mut self.suspects)?;

        self.mark = self.mark.max(header.synced);
        self.unmarked.push_back((header.index, at.offset));
        while self.unmarked.pop_front_if(|batch| batch.0 <= self.mark).is_some() {}
        Ok(end)
    }

    /// Leaves nothing but zeros after the last batch applied, and makes that batch durable.
    fn cut_tail(&mut self, names: &[String]) -> Result<(), StoreError> {
        let (files, journal) = (self.files, &mut self.store.journal);
        let tail = journal.tail;
        if self.head_mark.index > journal.closed {
            journal.marked = journal.mark_at_tail();
            head::lower_marks(files, journal.marked)?;
        }
        // From the end, so that a crash here leaves no gap.
        let later = names.iter().filter_map(|name| Some(parse_segment_name(name)?.0));
        let later: BTreeSet<_> = later.filter(|id| (tail.segment + 1..PACK).contains(id)).collect();
        for segment in later.into_iter().rev() {
            files.remove_segment(segment)?;
            files.sync_dir()?;
        }

        let mut size = 0;
        if let Some(file) = if_present(files.open(&segment_name(tail.segment, Part::Data)))? {
            let ragged = !Window::new(Some(&*file))?.is_zero_from(tail.offset)?;
            if ragged {
                let (log, last) = (files.dir.display(), journal.closed);
                tracing::warn!(%log, last, "cut off the end of the log, which was not committed");
                file.truncate(tail.offset)?;
            }
            // After a failed sync, bytes can be read that no later sync would write.
            if let Some(&(_, offset)) = self.unmarked.front() {
                let from = if offset == STAMP_LEN as u64 { 0 } else { offset };
                let bytes = read_up_to(&*file, from, tail.offset - from)?;
                files.shared.reserve.draw(Need::Freeing, || file.write_at(from, &bytes))?;
            }
            size = file.size()?;
            if ragged || !self.unmarked.is_empty() {
                file.sync()?;
                drop(file);
                files.sync_dir()?;
            }
        }
        journal.resume(tail, size, self.store.last);
        Ok(())
    }

    /// All that was folded in is about to be relied on, so it must never pass for a torn write.
    fn raise_mark(&mut self) -> Result<(), StoreError> {
        let journal = &mut self.store.journal;
        let mark = journal.mark_at_tail();
        if journal.marked.index < mark.index {
            match head::write_mark(self.files, mark) {
                Ok(()) => journal.marked = mark,
                // The log must open so that it can be purged. Upkeep tries again.
                Err(error) if is_full(&error) => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.store.upkeep.last_mark = (journal.marked, self.store.last_time);
        Ok(())
    }

    /// Deals with the files that no checkpoint in use lists.
    fn clear_leftovers(&mut self, names: &[String]) -> Result<(), StoreError> {
        for name in names.iter().filter(|name| name.ends_with(TEMPORARY)) {
            self.files.remove(name)?;
        }
        let store = &mut self.store;
        let ids = names.iter().filter_map(|name| Some(parse_segment_name(name)?.0));
        let mut unlisted: BTreeSet<_> = ids.collect();
        for segment in &store.segments {
            unlisted.remove(&segment.id);
        }
        for id in unlisted {
            if id > PACK | store.upkeep.packs_made {
                self.files.remove_segment(id)?;
                self.files.sync_dir()?;
            } else if id >= PACK || id < store.journal.tail.segment {
                // The other copy of the checkpoint may still list it, and it may hold erased bytes.
                store.retire(id, 0, true);
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Store {
        let store = &mut self.store;
        // Losses found on the way were recorded in a batch that `resume` dropped.
        store.checkpoints.asked |= !store.newly_lost.is_empty();
        self.suspects.report(store);
        if store.journal.tail.offset >= store.options.segment_len() {
            store.roll();
        }
        store.refresh_first_time();
        (store.upkeep.stirred, store.upkeep.review_due) = (true, true);
        self.store
    }
}
