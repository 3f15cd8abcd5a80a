//! The space ahead of the log's end: allocating it before a batch needs it, and zeroing it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::BLOCK;
use crate::files::log_files::{LogFiles, Part, segment_name};
use crate::files::reserve::Need;
use crate::format::batch::Position;
use crate::{DiskFile, Store, StoreError};

/// Room for a batch's headers, and for the records that come with a message.
const SLACK: u64 = 512;
const MAX_GROWTH: u64 = 4 << 20;
const MAX_ZEROED_AHEAD: u64 = 1 << 20;
/// A batch waits for at most one write of this size.
const ZEROS_AT_ONCE: usize = 64 << 10;

/// The space of one segment, which its writes and the job that zeroes it both use.
#[derive(Default)]
pub(in crate::store) struct Space {
    /// Zeros must not go below this. The job holds the lock while it writes some.
    pub(in crate::store) claimed: Mutex<u64>,
    pub(in crate::store) allocated: AtomicU64,
}

impl Space {
    /// If `end` is not yet allocated, allocates up to `ample`, or failing that just up to `end`.
    pub(in crate::store) fn grow(
        &self,
        file: &dyn DiskFile,
        end: u64,
        ample: u64,
    ) -> io::Result<()> {
        let allocated = self.allocated.load(Relaxed);
        if end > allocated {
            // Where allocating means writing zeros, it must not race with a batch.
            let _claimed = self.claimed.lock();
            let end = match ample > end && file.allocate(allocated, ample).is_ok() {
                true => ample,
                false => file.allocate(allocated, end).map(|()| end)?,
            };
            self.allocated.fetch_max(end, Relaxed);
        }
        Ok(())
    }
}

/// Writes zeros ahead of the log, so that a sync of a small batch there has no metadata to write.
pub(in crate::store) struct Zeroing {
    segment: u64,
    from: u64,
    to: u64,
    space: Arc<Space>,
}

impl Zeroing {
    pub(in crate::store) fn run(&self, files: &LogFiles) -> io::Result<()> {
        let file = files.open(&segment_name(self.segment, Part::Data))?;
        self.space.grow(&*file, self.to, self.to)?;
        let (zeros, mut at) = (vec![0; ZEROS_AT_ONCE], self.from);
        while at < self.to {
            let claimed = self.space.claimed.lock();
            at = at.max(*claimed);
            let end = (at + 1).next_multiple_of(ZEROS_AT_ONCE as u64).min(self.to);
            if end > at {
                file.write_at(at, &zeros[..(end - at) as usize])?;
            }
            at = end;
        }
        files.sync_segment(&*file)
    }
}

impl Store {
    /// Makes sure that the open batch can be written with `bytes` more in it. An error that
    /// [is transient](StoreError::is_transient) changes nothing, so the caller can refuse its request.
    ///
    /// Removals and small notes need no check: they may draw on the folder's reserve.
    #[inline]
    pub fn check_room(&mut self, bytes: usize) -> Result<(), StoreError> {
        self.check_running()?;
        let journal = &self.journal;
        let batch = (journal.buffer.len() + 2 * journal.controls.len()) as u64;
        let end = (journal.tail.offset + batch + SLACK).saturating_add(bytes as u64);
        if self.files.is_none() || journal.room.as_ref().is_some_and(|room| end <= room.1) {
            return Ok(());
        }
        if !self.batch_has_room(bytes) {
            return Err(StoreError::TooLarge);
        }
        self.make_room(end).map_err(|error| {
            self.journal.room = None;
            self.upkeep.after_refusal();
            error.into()
        })
    }

    /// Says that the open batch records the deletion of something that takes space. On a full disk it
    /// may then use the last of the reserve, as a batch with a purge does.
    #[doc(hidden)]
    pub fn note_frees_space(&mut self) {
        self.journal.need = Need::Freeing;
    }

    fn make_room(&mut self, end: u64) -> io::Result<()> {
        let Some(files) = &self.files else { return Ok(()) };
        let (shared, space) = (&files.shared, &self.journal.space);
        let file = files.guarded(|| {
            shared.refill_reserve()?;
            let file = files.cached(self.journal.tail.segment, Part::Data, |files, name| {
                shared.evicting(|disk| disk.create(&files.dir.join(name)))
            })?;
            if end > space.allocated.load(Relaxed) {
                shared.reserve.observe(space.grow(&*file, end, self.ample(end)))?;
            }
            Ok(file)
        })?;
        self.journal.room = Some((file, space.allocated.load(Relaxed)));
        Ok(())
    }

    /// How far to prepare the segment: by half the log's recent size, so that a small log stays small.
    fn ahead(&self, most: u64) -> u64 {
        let recent = self.segments.iter().rev().take(2).map(|segment| segment.len).sum::<u64>();
        let end = self.journal.tail.offset + (recent / 2).clamp(1, most);
        end.next_multiple_of(BLOCK).min(self.options.segment_len())
    }

    /// How far to allocate when `end` is needed.
    pub(super) fn ample(&self, end: u64) -> u64 {
        self.ahead(MAX_GROWTH).max(end.next_multiple_of(BLOCK).min(self.options.segment_len()))
    }

    /// The job that keeps zeros ahead of small synced batches, if it is due.
    pub(in crate::store) fn zeroing(&mut self) -> Option<Zeroing> {
        let journal = &self.journal;
        let (Position { segment, offset }, to) = (journal.tail, self.ahead(MAX_ZEROED_AHEAD));
        let from = journal.zeroed.max(offset);
        let due = to >= from + (from - offset).max(2 * BLOCK).min(self.options.segment_len() / 4)
            && to > from
            && self.files.as_ref().is_some_and(|files| !files.in_memory)
            && journal.has_small_batches()
            && journal.unsynced_segment.is_none()
            && journal.written_len(segment) > 0;
        due.then(|| {
            self.journal.zeroed = to;
            Zeroing { segment, from, to, space: Arc::clone(&self.journal.space) }
        })
    }
}
