//! Replacing a replica's state with a capture. The new state is its own checkpoint, less what has been
//! removed since, plus the staged messages; it takes effect with one new checkpoint, which lists the
//! staged files as packs and whose floor is past every segment.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Store;
use super::capture::Captured;
use super::history::History;
use super::staging::{self, Staging};
use crate::StoreError;
use crate::files::head::{self, Mark};
use crate::files::log_files::{LogFiles, PACK, Part, parse_segment_name, segment_name};
use crate::files::reserve::Need;
use crate::files::{if_present, read_rest};
use crate::format::batch::Position;
use crate::format::{STAMP_LEN, message};

#[doc(hidden)]
impl Store {
    /// Whether the log has the batch of this index and term, or has committed that index.
    pub fn holds(&self, index: u64, term: u64) -> bool {
        index <= self.journal.committed || self.term_of(index) == Some(term)
    }

    /// Makes the bytes of a committed [`Capture`](crate::Capture) this log's state, durably and all at
    /// once. It blocks while it reads the staged messages.
    ///
    /// After [`StoreError::BadBatch`] or an error that [is transient](StoreError::is_transient), the
    /// store carries on. Otherwise it has stopped, and must be opened again. It then
    /// [`holds`](Self::holds) the captured batch; or else staged messages were missing, and
    /// [`staged_through`](Self::staged_through) says where to go on.
    pub fn install(&mut self, capture: &[u8]) -> Result<(), StoreError> {
        let refuse = |why| Err(StoreError::BadBatch(why));
        let Some(old) = self.files.clone() else { return refuse("this store keeps no batches") };
        let Some(capture) = Captured::decode(capture, old.id) else {
            return refuse("the capture is malformed, or is of another log");
        };
        if self.holds(capture.index, capture.term) || capture.last < self.history.committed_last {
            return refuse("the log is not behind the capture");
        }
        if self.stage_bytes(capture.after, capture.last, capture.records)? < capture.last {
            return refuse("the messages before the capture have not come");
        }
        old.guarded(|| self.staging.sync(&old))?;

        self.stopped = true;
        let files = LogFiles::new(&old.shared, old.id);
        let mut new = Self::new(Some(Arc::clone(&files)));
        new.has_peers = true;
        match files.guarded(|| Ok(new.rebuild(&files, capture, &mut self.staging)))? {
            Err(error @ (StoreError::AwaitsRepair(_) | StoreError::Damaged { .. })) => {
                Err(self.condemn(&error.to_string()))
            }
            Err(error) if error.is_transient() => Err(io::Error::other(error).into()),
            result => result,
        }
    }

    fn rebuild(
        &mut self,
        files: &LogFiles,
        capture: Captured<'_>,
        staging: &mut Staging,
    ) -> Result<(), StoreError> {
        self.load_checkpoint(files)?;
        // Which of the removals were erasures cannot be told, so all are taken to be.
        // Staged messages beyond the capture will come again, and no index would know these copies.
        let erase =
            capture.last_erasure > self.journal.closed || staging.end(files)?.0 > capture.last;
        self.keep_only(files, &capture, erase)?;

        // Files that the checkpoint does not list keep their numbers until they are deleted.
        let mut tail = Position { segment: self.journal.tail.segment + 1, offset: 0 };
        let names = files.shared.insisting(|disk| disk.list(&files.dir))?;
        for (id, _) in names.iter().filter_map(|name| parse_segment_name(name)) {
            match id.checked_sub(PACK) {
                Some(pack) => self.upkeep.packs_made = self.upkeep.packs_made.max(pack),
                None => tail.segment = tail.segment.max(id + 1),
            }
        }
        let mut packs = Vec::new();
        for &after in &staging.files {
            let pack = self.take_in(files, after, &capture, erase)?;
            packs.extend(pack.map(|pack| (after, pack)));
            self.journal.tail = tail;
            self.flush_pages(files);
        }
        if self.live.len() != capture.live.len() {
            let missing = capture.live.members(0..u64::MAX).find(|&seq| !self.live.contains(seq));
            staging.drop_from(files, missing.unwrap_or(0))?;
            return Ok(files.sync_dir()?);
        }
        let ((first, time), theirs) = (self.first_time, capture.first_time);
        let is_comparable = self.live.first() == Some(first) && first == theirs.0;
        if self.bytes != capture.size || (is_comparable && time != theirs.1) {
            return Err(StoreError::damaged(
                &files.dir,
                "its messages are not those of the others",
            ));
        }

        for (after, pack) in packs {
            let (from, to) = (staging::name(after), segment_name(pack, Part::Data));
            let rename = || files.shared.disk.rename(&files.dir.join(&from), &files.dir.join(&to));
            files.shared.reserve.draw(Need::Freeing, rename)?;
        }
        staging.drop_from(files, 0)?;
        files.sync_dir()?;
        if head::read(files)?.1.index > capture.index {
            // They cover batches that were never committed, and would be missed after the capture's.
            head::lower_marks(files, Mark::default())?;
        }
        self.journal.tail = tail;
        self.adopt(files, capture)
    }

    /// Removes the checkpoint's messages that the capture does not have.
    fn keep_only(
        &mut self,
        files: &LogFiles,
        capture: &Captured<'_>,
        erase: bool,
    ) -> Result<(), StoreError> {
        let wanted = capture.live.count(0..self.last + 1);
        if wanted == 0 {
            self.take_all(None, u64::MAX, &mut 0, &mut 0)?;
        }
        let mut from = 0;
        while let Some(seq) = self.live.next(from) {
            if !capture.live.contains(seq) && !self.discard(seq, erase)? && erase {
                self.segments.iter_mut().for_each(|segment| segment.erasures += 1);
            }
            from = seq + 1;
        }
        // The floor's segment may go on with messages that came after the checkpoint. No index knows
        // those copies, so a later erasure would miss them.
        let floor = self.journal.tail.segment;
        let suspects =
            self.segments.iter_mut().filter(|it| (erase && wanted == 0) || it.id == floor);
        suspects.for_each(|segment| segment.erasures += 1);
        match self.live.len() == wanted && self.last <= capture.last {
            true => Ok(()),
            false => Err(StoreError::damaged(&files.dir, "it lacks messages that others have")),
        }
    }

    /// Indexes the messages of a staged file that the capture has, as those of a new pack, if any.
    fn take_in(
        &mut self,
        files: &LogFiles,
        after: u64,
        capture: &Captured<'_>,
        erase: bool,
    ) -> Result<Option<u64>, StoreError> {
        let Some(file) = if_present(files.open(&staging::name(after)))? else { return Ok(None) };
        let (bytes, pack) =
            (read_rest(&*file, STAMP_LEN as u64)?, PACK | (self.upkeep.packs_made + 1));
        self.journal.tail = Position { segment: pack, offset: 0 };
        let mut taken = 0;
        for (at, found) in message::run(&bytes, after + 1..capture.last + 1, files.salt) {
            if found.seq.0 > self.last && capture.live.contains(found.seq.0) {
                self.enter_segment(pack);
                self.admit(&found, (STAMP_LEN + at) as u64);
                taken += message::len(&found);
            }
        }
        self.close_page();
        let Some(segment) = self.segment_mut(pack) else { return Ok(None) };
        segment.len = (STAMP_LEN + bytes.len()) as u64;
        segment.erasures = u64::from(erase && taken < bytes.len());
        self.upkeep.packs_made += 1;
        Ok(Some(pack))
    }

    /// Takes on the rest of the capture, and writes the checkpoint that puts it all into effect.
    fn adopt(&mut self, files: &LogFiles, capture: Captured<'_>) -> Result<(), StoreError> {
        self.history = History::after(capture.index, capture.term);
        (self.history.members, self.history.last_erasure) = (capture.members, capture.last_erasure);
        (self.journal.closed, self.lost) = (capture.index, capture.lost);
        (self.last, self.last_time) = (capture.last, capture.last_time);
        self.refresh_first_time();
        let checkpoints = &mut self.checkpoints;
        (checkpoints.blobs, checkpoints.appendable, checkpoints.asked) =
            (capture.blobs, false, true);
        self.checkpoint(Vec::new());
        let mut saving = self.checkpoints.begin_saving(u64::MAX).ok_or(StoreError::Stopped)?;
        saving.frees = u64::MAX;
        saving.run(files)?;
        files.shared.parent.as_ref().unwrap_or(&files.shared).installed.fetch_add(1, Relaxed);
        Ok(())
    }
}
