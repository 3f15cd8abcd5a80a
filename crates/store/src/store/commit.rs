//! Group commit: one write and one sync for whatever the open batch has gathered.

use std::sync::Arc;
use std::{fmt, io};

use smallvec::SmallVec;

use super::Store;
use super::journal::Closed;
use crate::files::head::Mark;
use crate::files::log_files::{LogFiles, Part};
use crate::files::{head, if_present};
use crate::{Batch, DiskFile, StoreError};

/// A larger buffer is not kept for the next batch.
const MAX_SPARE_BUFFER: usize = 8 << 20;

/// A sealed batch on its way to the disk. [`run`](Self::run) it on any thread.
#[must_use = "the store seals nothing more until this has been run and finished"]
pub struct Write {
    files: Option<Arc<LogFiles>>,
    batches: SmallVec<[Arc<Closed>; 1]>,
    index: u64,
    sync: bool,
    /// Whether to say in `head` that it was synced, so that a replica notices if it is lost.
    note_mark: bool,
    unsynced_segment: Option<u64>,
}

/// How a [`Write`] went, for [`Store::finish_write`].
#[derive(Debug)]
#[must_use = "the store seals nothing more until this has been finished"]
pub struct Written {
    index: u64,
    batches: usize,
    /// The segment that is left unsynced.
    result: io::Result<Option<u64>>,
}

impl Write {
    /// The index of the last batch that it covers.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// The batches that it writes, for other replicas. Their bytes are shared, not copied.
    #[doc(hidden)]
    pub fn batches(&self) -> impl Iterator<Item = Batch> {
        self.batches.iter().map(|closed| closed.export())
    }

    /// Writes, and syncs if asked to. It blocks.
    pub fn run(self) -> Written {
        let result = self.files.as_ref().map_or(Ok(None), |it| it.guarded(|| self.write(it)));
        Written { index: self.index, batches: self.batches.len(), result }
    }

    fn write(&self, files: &LogFiles) -> io::Result<Option<u64>> {
        let (mut unsynced, mut held) = (self.unsynced_segment, None);
        let sync = |segment, held: Option<Arc<dyn DiskFile>>| {
            let reopened = || if_present(files.cached(segment, Part::Data, LogFiles::open));
            // If it is gone, a checkpoint has made it needless.
            held.map_or_else(reopened, |file| Ok(Some(file)))?
                .map_or(Ok(()), |file| files.sync_segment(&*file))
        };
        let need = self.batches.iter().map(|batch| batch.need).max().unwrap_or_default();
        for batch in &self.batches {
            let segment = batch.at.segment;
            if let Some(earlier) = unsynced.replace(segment).filter(|&earlier| earlier != segment) {
                sync(earlier, held.take())?;
            }
            let reserve = &files.shared.reserve;
            let file = match &batch.file {
                Some(file) => Arc::clone(file),
                None => {
                    reserve.draw(need, || files.cached(segment, Part::Data, LogFiles::create))?
                }
            };
            let end = batch.at.offset + batch.bytes.len() as u64;
            let ample = if reserve.is_scarce() { end } else { batch.ample };
            reserve.draw(need, || batch.space.grow(&*file, end, ample))?;
            *batch.space.claimed.lock() = end;
            reserve.draw(need, || file.write_at(batch.at.offset, &batch.bytes))?;
            if batch.at.offset == 0 {
                files.sync_dir()?;
            }
            held = Some(file);
        }
        match unsynced {
            Some(segment) if self.sync => {
                sync(segment, held)?;
                if self.note_mark && !files.in_memory {
                    // The batch is safe without it, and upkeep saves a mark of its own.
                    let _ = head::note_mark(files, Mark { index: self.index, segment });
                }
                Ok(None)
            }
            unsynced => Ok(unsynced),
        }
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Write").field("index", &self.index).field("sync", &self.sync).finish()
    }
}

impl Store {
    /// Ends the open batch and hands out its write; changes made meanwhile form the next batch. With
    /// `sync`, the write also makes all earlier batches durable.
    ///
    /// `None` if there is nothing to do, or if a write is out. After a crash a batch is there whole or
    /// not at all, so seal only between changes that may be parted.
    pub fn seal(&mut self, sync: bool) -> Option<Write> {
        if self.journal.write_out || self.stopped {
            return None;
        }
        self.close_batch();
        let journal = &mut self.journal;
        journal.release_room();
        if journal.closed == if sync { journal.synced } else { journal.written } {
            return None;
        }
        journal.write_out = true;
        Some(Write {
            files: self.files.clone(),
            batches: journal.unwritten.iter().cloned().collect(),
            index: journal.closed,
            sync,
            note_mark: self.has_peers,
            unsynced_segment: journal.unsynced_segment,
        })
    }

    /// Takes a write back, and returns the index of the last batch written.
    ///
    /// An error stops the store: after a failed sync nobody knows what the disk holds, and trying
    /// again could report success for data that is gone. Open the log again.
    pub fn finish_write(&mut self, done: Written) -> Result<u64, StoreError> {
        let journal = &mut self.journal;
        journal.write_out = false;
        journal.unsynced_segment = done.result.inspect_err(|_| self.stopped = true)?;
        journal.written = done.index;
        if journal.unsynced_segment.is_none() {
            journal.synced = done.index;
        }
        let last = journal.unwritten.drain(..done.batches.min(journal.unwritten.len())).next_back();
        if let Some(Closed { bytes, .. }) = last.and_then(Arc::into_inner)
            && let Ok(mut bytes) = bytes.try_into_mut()
            && bytes.capacity() <= MAX_SPARE_BUFFER
        {
            bytes.clear();
            journal.spare_buffer = bytes.into();
        }
        self.upkeep.stirred = true;
        self.check_running().map(|()| done.index)
    }

    /// Says that the batches up to `index` will never be discarded. Checkpoints and compaction do not
    /// go past it.
    pub fn set_committed(&mut self, index: u64) {
        self.journal.committed = self.journal.committed.max(index.min(self.journal.closed));
        self.history.commit(self.journal.committed);
    }

    /// Makes every change so far durable, does the upkeep that is due, and returns the index of the last
    /// batch. It blocks, and is for those who hand out no [`Write`] or [`Job`](crate::Job) themselves.
    pub fn commit(&mut self) -> Result<u64, StoreError> {
        self.drive(false)
    }

    /// As [`commit`](Self::commit), and then does the upkeep that waits for a quiet moment. Call it
    /// now and then, and before dropping the store.
    pub fn settle(&mut self) -> Result<u64, StoreError> {
        self.drive(true)
    }

    fn drive(&mut self, idle: bool) -> Result<u64, StoreError> {
        loop {
            if let Some(write) = self.seal(true) {
                self.finish_write(write.run())?;
            }
            self.set_committed(self.journal.synced);
            let Some(job) = self.upkeep(idle) else { break };
            match self.finish_upkeep(job.run()) {
                Err(error) if error.is_transient() => break,
                result => result?,
            }
        }
        self.check_running().map(|()| self.journal.synced)
    }
}
