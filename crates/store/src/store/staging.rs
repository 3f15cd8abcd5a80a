//! The messages that a replica has been sent ahead of a capture. They wait in files of their own, in
//! the form of packs, and the log is as it was until the capture is installed.

use std::io;

use super::Store;
use super::changes::SEQUENCE_LIMIT;
use crate::files::log_files::LogFiles;
use crate::files::reserve::Need;
use crate::files::{if_present, read_rest};
use crate::format::{Magic, STAMP_LEN, message};
use crate::{Records, Sequence, StoreError};

#[derive(Default)]
pub(super) struct Staging {
    /// For each file, in order, the sequence that its messages come after. That is also its name.
    pub(super) files: Vec<u64>,
    /// The sequence up to which messages have come, and the last file's length; `None` until that
    /// has been read.
    end: Option<(u64, u64)>,
}

pub(super) fn name(after: u64) -> String {
    format!("{after:020}.fill")
}

impl Staging {
    /// What a log's directory, which has these `names` in order, holds of an earlier fill.
    pub(super) fn found(names: &[String]) -> Self {
        let after = |it: &String| {
            let after = it.strip_suffix(".fill")?.parse().ok();
            after.filter(|&after| after < SEQUENCE_LIMIT && name(after) == *it)
        };
        Self { files: names.iter().filter_map(after).collect(), end: None }
    }

    /// Finds the end, cutting off whatever a crash left of the last file.
    pub(super) fn end(&mut self, files: &LogFiles) -> io::Result<(u64, u64)> {
        let (None, Some(&after)) = (self.end, self.files.last()) else {
            return Ok(self.end.unwrap_or_default());
        };
        let file = files.create(&name(after))?;
        let bytes = read_rest(&*file, STAMP_LEN as u64)?;
        let last = message::run(&bytes, after + 1..SEQUENCE_LIMIT, files.salt).last();
        let len = last.map_or(0, |last| (STAMP_LEN + message::end_of(Some(&last))) as u64);
        file.truncate(len)?;
        Ok(*self.end.insert((last.map_or(after, |it| it.1.seq.0), len)))
    }

    /// Adds `records`, which are all that there are after `after` up to `through`.
    fn push(
        &mut self,
        files: &LogFiles,
        after: u64,
        through: u64,
        records: &[u8],
    ) -> io::Result<()> {
        let (_, mut len) = self.end(files)?;
        if !records.is_empty() {
            if self.files.is_empty() || len >= files.shared.options.segment_len().max(1) {
                self.sync(files)?;
                self.files.push(after);
                len = 0;
            }
            // Should this fail, the end is found again.
            self.end = None;
            let (reserve, name) = (&files.shared.reserve, name(self.files[self.files.len() - 1]));
            let file = reserve.draw(Need::Copying, || files.create(&name))?;
            if len == 0 {
                reserve.draw(Need::Copying, || file.write_at(0, &Magic::Pack.stamp(files.id)))?;
                len = STAMP_LEN as u64;
            }
            reserve.draw(Need::Copying, || file.write_at(len, records))?;
        }
        self.end = Some((through, len + records.len() as u64));
        Ok(())
    }

    pub(super) fn sync(&self, files: &LogFiles) -> io::Result<()> {
        let Some(&after) = self.files.last() else { return Ok(()) };
        if let Some(file) = if_present(files.open(&name(after)))? {
            files.sync_segment(&*file)?;
        }
        files.sync_dir()
    }

    /// Removes the file that should hold `seq`, and all later ones.
    pub(super) fn drop_from(&mut self, files: &LogFiles, seq: u64) -> io::Result<()> {
        let kept = self.files.partition_point(|&after| after < seq).saturating_sub(1);
        self.end = None;
        while let Some(&after) = self.files.get(kept..).and_then(<[_]>::last) {
            files.remove(&name(after))?;
            self.files.pop();
        }
        Ok(())
    }
}

#[doc(hidden)]
impl Store {
    /// The sequence after which a fill must send messages: those up to it are in the checkpoint, or
    /// have been staged. That survives a restart, but for what a power cut takes of the last file.
    pub fn staged_through(&mut self) -> Result<Sequence, StoreError> {
        self.check_running()?;
        let Some(files) = &self.files else { return Ok(Sequence(self.last)) };
        let (through, _) = files.guarded(|| self.staging.end(files))?;
        Ok(Sequence(through.max(self.checkpoints.last)))
    }

    /// Keeps another replica's [`records`](Self::records) for [`install`](Self::install), and returns
    /// the new [`staged_through`](Self::staged_through). Those that would leave a gap are passed over.
    /// It blocks.
    pub fn stage(&mut self, records: &Records) -> Result<Sequence, StoreError> {
        self.stage_bytes(records.after.0, records.through.0, &records.bytes).map(Sequence)
    }

    pub(super) fn stage_bytes(
        &mut self,
        after: u64,
        through: u64,
        bytes: &[u8],
    ) -> Result<u64, StoreError> {
        let Sequence(staged) = self.staged_through()?;
        let Some(files) = self.files.as_ref().filter(|_| (after..through).contains(&staged)) else {
            return Ok(staged);
        };
        let (mut start, mut end) = (0, 0);
        for (at, found) in message::run(bytes, after + 1..through.saturating_add(1), files.salt) {
            end = at + message::len(&found);
            if found.seq.0 <= staged {
                start = end;
            }
        }
        if end != bytes.len() || through >= SEQUENCE_LIMIT {
            return Err(StoreError::BadBatch("the messages are malformed, or are of another log"));
        }
        files.guarded(|| self.staging.push(files, staged, through, &bytes[start..]))?;
        Ok(through)
    }

    /// Batches are coming again, so no fill will be finished.
    #[inline]
    pub(super) fn drop_staging(&mut self) {
        self.staging.end = None;
        if let Some(files) = self.files.as_ref().filter(|_| !self.staging.files.is_empty()) {
            // The next batch tries again.
            let _ = files.guarded(|| self.staging.drop_from(files, 0));
        }
    }
}
