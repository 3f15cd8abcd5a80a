//! Work off the commit path, handed out one job at a time.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::Store;
use super::checkpoint::Saving;
use super::compaction::{Compacted, Compaction, InProgress};
use super::journal::Zeroing;
use super::reclaim::Retired;
use crate::files::head::{self, Mark};
use crate::files::log_files::{LogFiles, Part, segment_name};
use crate::format::Magic;
use crate::index::page::Page;
use crate::{StoreError, Time};

/// Index pages are saved once this much of them waits.
const UNSAVED_BYTES: usize = 128 << 10;
/// After a transient failure, this many calls of `upkeep` pass before the next job.
const REST: u32 = 64;
/// A busy log saves its mark after this many batches, or once its messages' times have moved on by
/// this much. Those are what the loss of its newest segment's end can take unnoticed.
const MARK_BATCHES: u64 = 256;
const MARK_INTERVAL: Duration = Duration::from_secs(1);
/// What a job frees, when files are deleted gradually.
const DELETION_STEP: u64 = 256 << 10;

#[derive(Default)]
pub(super) struct Upkeep {
    job_out: bool,
    rest: u32,
    /// Whether anything has happened since idle work last ran out.
    pub(super) stirred: bool,
    /// Bytes written and removed since the segments were last reviewed.
    pub(super) churn: u64,
    pub(super) review_due: bool,
    /// Whether the last review passed over a compaction that would not have fitted on the disk.
    pub(super) lacks_room: bool,
    /// The mark last handed out, and the newest message's time then. One that fails must not keep
    /// other jobs waiting.
    pub(super) last_mark: (Mark, Time),
    pub(super) packs_made: u64,
    pub(super) compacting: Option<InProgress>,
    pub(super) retired: Vec<Retired>,
    /// Shared with each [reader of the checkpoint](Store::as_of_checkpoint), whose files must stay.
    pub(super) readers: Arc<()>,
}

impl Upkeep {
    pub(super) fn is_resting(&self) -> bool {
        self.rest > 0
    }

    #[inline]
    pub(super) fn removed(&mut self, seq: u64, size: u64) {
        self.churn += size;
        if let Some(compacting) = &mut self.compacting {
            compacting.removed(seq, size);
        }
    }

    /// Whether a compaction may be copying some of these messages, and must hear of each that goes.
    pub(super) fn is_copying(&self, sequences: &Range<u64>) -> bool {
        self.compacting.as_ref().is_some_and(|it| it.overlaps(sequences))
    }

    /// What failed for want of space may well work now.
    pub(super) fn after_purge(&mut self) {
        (self.rest, self.review_due) = (0, true);
    }

    fn deleted(&mut self, segments: &[u64]) {
        self.retired.retain(|it| !segments.contains(&it.id));
        self.review_due |= self.lacks_room;
    }

    pub(super) fn after_refusal(&mut self) {
        self.stirred = true;
    }
}

/// Upkeep that blocks. [`run`](Self::run) it on any thread, beside any [`Write`](crate::Write).
#[must_use = "the store does no more upkeep until this has been run and finished"]
pub struct Job {
    files: Arc<LogFiles>,
    task: Task,
}

enum Task {
    Zero(Zeroing),
    SavePages(Vec<UnsavedPage>),
    Checkpoint(Saving),
    Compact(Compaction),
    /// A segment or pack, and its length.
    Compress(u64, u64),
    Delete(Vec<u64>),
    /// One step of deleting a segment. The job says whether it was the last.
    Shorten {
        segment: u64,
        is_gone: bool,
    },
    Mark(Mark),
}

struct UnsavedPage {
    segment: u64,
    first: u64,
    offset: u64,
    page: Arc<Page>,
}

/// How a [`Job`] went, for [`Store::finish_upkeep`].
#[must_use = "the store does no more upkeep until this has been finished"]
pub struct JobDone {
    task: Task,
    result: io::Result<Option<Compacted>>,
}

impl Job {
    /// Does the work. It blocks.
    pub fn run(mut self) -> JobDone {
        let files = &*self.files;
        let result = files.guarded(|| {
            match &mut self.task {
                Task::Compact(compaction) => return compaction.run(files).map(Some),
                Task::Compress(segment, len) => files.compress(*segment, *len)?,
                Task::Zero(zeroing) => zeroing.run(files)?,
                Task::SavePages(pages) => save_pages(files, pages)?,
                Task::Checkpoint(saving) => saving.run(files)?,
                Task::Mark(mark) => head::write_mark(files, *mark)?,
                Task::Delete(segments) => delete(files, segments)?,
                Task::Shorten { segment, is_gone } => {
                    if !files.shorten_segment(*segment, DELETION_STEP)? {
                        delete(files, &[*segment])?;
                        *is_gone = true;
                    }
                }
            }
            Ok(None)
        });
        // A job may have freed space, or have failed after drawing on the reserve.
        files.shared.reserve.recoup();
        JobDone { task: self.task, result }
    }
}

fn delete(files: &LogFiles, segments: &[u64]) -> io::Result<()> {
    segments.iter().try_for_each(|&segment| files.remove_segment(segment))?;
    files.shared.reserve.recoup();
    files.sync_dir()
}

fn save_pages(files: &LogFiles, pages: &[UnsavedPage]) -> io::Result<()> {
    if files.shared.reserve.is_scarce() {
        return Ok(());
    }
    pages.chunk_by(|a, b| a.segment == b.segment).try_for_each(|pages| {
        let file = files.create(&segment_name(pages[0].segment, Part::Index))?;
        file.write_at(0, &Magic::Index.stamp(files.id))?;
        pages.iter().try_for_each(|it| file.write_at(it.offset, &it.page.encode()))
    })
}

impl Store {
    /// The next job that is due: making space ready, saving index pages and checkpoints, compacting,
    /// erasing, compressing. With `idle`, also what is best left for a quiet moment.
    ///
    /// At most one job is out at a time. Ask after each write and each job, and look at
    /// [`wants_checkpoint`](Self::wants_checkpoint) in between, as giving space back waits for those.
    pub fn upkeep(&mut self, idle: bool) -> Option<Job> {
        if self.files.is_none() || self.stopped || self.upkeep.job_out {
            return None;
        }
        if self.upkeep.is_resting() {
            self.upkeep.rest = if idle { 0 } else { self.upkeep.rest - 1 };
            return None;
        }
        self.refresh_first_time();
        let task = self.next_task(idle);
        if idle && task.is_none() {
            self.journal.release_spare_memory();
            self.pages.release_spare_memory();
            (self.windows, self.superseded) = Default::default();
            self.upkeep.stirred =
                self.checkpoints.asked || self.checkpoints.is_busy() || self.upkeep.lacks_room;
        }
        self.upkeep.job_out = task.is_some();
        Some(Job { task: task?, files: self.files.clone()? })
    }

    fn next_task(&mut self, idle: bool) -> Option<Task> {
        let scarce = self.files.as_ref()?.shared.reserve.is_scarce();
        let (mark, (last, then)) = (self.journal.synced_mark(), self.upkeep.last_mark);
        if mark.index > last.index
            && (mark.segment != last.segment
                || mark.index - last.index >= MARK_BATCHES
                || self.last_time.since(then) >= MARK_INTERVAL)
        {
            return Some(self.begin_mark(mark));
        }
        let mut deletable = self.deletable();
        if let Some(segments) = deletable.take_if(|_| idle || scarce || !self.deletes_gradually()) {
            return Some(Task::Delete(segments));
        }
        if !(scarce || idle)
            && let Some(zeroing) = self.zeroing()
        {
            return Some(Task::Zero(zeroing));
        }
        let victims = self.review(idle, scarce);
        let quiet = idle && victims.is_none();
        // Damage before the floor costs only the messages that it hits, so even a small log takes a
        // checkpoint when idle, as long as those do not outweigh its batches.
        let worthwhile = self.checkpoints.replay_cost > self.checkpoints.last_frame_len;
        self.checkpoints.asked |=
            self.retired_await_checkpoint(quiet || scarce) || (quiet && !scarce && worthwhile);
        if self.wants_checkpoint()
            && !self.checkpoints.notes_outstanding
            && self.open_batch_len() == 0
        {
            self.checkpoint(Vec::new());
        }

        // Pages go first, so that those that a checkpoint names are in their files.
        if (idle || self.checkpoints.pending.is_some() || self.pages.unsaved_bytes >= UNSAVED_BYTES)
            && let Some(pages) = self.unsaved_pages()
        {
            return Some(Task::SavePages(pages));
        }
        let (journal, settled) = (&self.journal, self.settled());
        if let Some(mut saving) = self.checkpoints.begin_saving(settled) {
            saving.unsynced_segment =
                journal.unsynced_segment.filter(|_| journal.synced < saving.index);
            saving.frees = self.retired_len();
            return Some(Task::Checkpoint(saving));
        }
        // On a full disk, what has been copied must be deleted before more is.
        if let Some(victims) = victims.filter(|_| !scarce || self.upkeep.retired.is_empty()) {
            return Some(Task::Compact(self.begin_compaction(victims)));
        }
        if idle && journal.marked.index < mark.index {
            return Some(self.begin_mark(mark));
        }
        if let Some(&segment) = deletable.iter().flatten().next() {
            return Some(Task::Shorten { segment, is_gone: false });
        }
        self.compressible().filter(|_| !scarce).map(|(segment, len)| Task::Compress(segment, len))
    }

    fn begin_mark(&mut self, mark: Mark) -> Task {
        self.upkeep.last_mark = (mark, self.last_time);
        Task::Mark(mark)
    }

    /// The last batch that is both written and committed.
    pub(super) fn settled(&self) -> u64 {
        self.journal.written.min(self.journal.committed)
    }

    /// Those whose messages are written, and which can therefore be built again if the save fails.
    fn unsaved_pages(&mut self) -> Option<Vec<UnsavedPage>> {
        let mut ready = Vec::new();
        self.pages.unsaved_bytes = 0;
        for first in std::mem::take(&mut self.pages.unsaved) {
            let at = self.pages.position(first);
            let card = self.pages.cards.get(at).filter(|card| card.sequences.start == first);
            let Some((card, page)) = card.and_then(|it| Some((it, it.page.clone()?))) else {
                continue;
            };
            if card.span.end <= self.journal.written_len(card.segment) {
                ready.push(UnsavedPage {
                    segment: card.segment,
                    first,
                    offset: card.slot.offset,
                    page,
                });
            } else {
                self.pages.unsaved.push(first);
            }
        }
        (!ready.is_empty()).then_some(ready)
    }

    /// Takes a job back. After an error that [is transient](StoreError::is_transient) the store carries
    /// on, and tries again later. Any other error stops it.
    pub fn finish_upkeep(&mut self, done: JobDone) -> Result<(), StoreError> {
        self.upkeep.job_out = false;
        let succeeded = done.result.is_ok();
        let mut result = done.result.map_err(StoreError::from);
        match done.task {
            Task::SavePages(pages) => self.release_pages(pages),
            Task::Checkpoint(saving) => {
                self.checkpoints.saving = false;
                match succeeded {
                    true => {
                        self.checkpoints.saved(&saving);
                        self.history.forget_memberships(saving.index);
                        self.history.raise_floor(saving.history_floor);
                        self.compression.checkpointed(saving.segment);
                    }
                    false => self.checkpoints.failed(),
                }
            }
            Task::Compact(_) => result = self.finish_compaction(result).map(|()| None),
            Task::Delete(ids) if succeeded => self.upkeep.deleted(&ids),
            Task::Shorten { segment, is_gone: true } => self.upkeep.deleted(&[segment]),
            Task::Mark(mark) if succeeded => self.journal.marked = mark,
            Task::Compress(segment, _) if succeeded => {
                self.compression.compressed(segment);
                self.files.iter().for_each(|files| files.reopen(segment));
            }
            Task::Zero(_)
            | Task::Delete(_)
            | Task::Shorten { .. }
            | Task::Mark(_)
            | Task::Compress(..) => {}
        }
        result.map(drop).inspect_err(|error| match error.is_transient() {
            true => (self.upkeep.rest, self.upkeep.stirred) = (REST, true),
            false => self.stopped = true,
        })
    }

    /// Saves the index pages that wait, here and now. They can be built again if that fails.
    pub(super) fn flush_pages(&mut self, files: &LogFiles) {
        if let Some(pages) = self.unsaved_pages() {
            let _ = save_pages(files, &pages);
            self.release_pages(pages);
        }
    }

    fn release_pages(&mut self, pages: Vec<UnsavedPage>) {
        for UnsavedPage { first, page, .. } in pages {
            let at = self.pages.position(first);
            if let (Some(files), Some(card)) = (&self.files, self.pages.cards.get_mut(at))
                && card.page.take_if(|held| Arc::ptr_eq(held, &page)).is_some()
            {
                files.cache_page(card, page);
            }
        }
    }

    /// Whether `upkeep(true)` has anything to do, if only to free buffers.
    pub fn has_idle_work(&self) -> bool {
        let holds_memory = self.pages.holds_spare_memory() || !self.windows.is_empty();
        self.files.is_some() && !self.stopped && (self.upkeep.stirred || holds_memory)
    }
}

impl Task {
    fn name(&self) -> &'static str {
        match self {
            Self::Zero(_) => "prepare space",
            Self::SavePages(_) => "save index pages",
            Self::Checkpoint(_) => "save a checkpoint",
            Self::Compact(_) => "compact",
            Self::Compress(..) => "compress",
            Self::Delete(_) | Self::Shorten { .. } => "delete segments",
            Self::Mark(_) => "save the synced-up-to mark",
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.task.name()).finish()
    }
}

impl fmt::Debug for JobDone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JobDone")
            .field(&self.task.name())
            .field(&self.result.as_ref().err())
            .finish()
    }
}
