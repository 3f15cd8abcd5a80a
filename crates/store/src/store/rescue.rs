//! Filling a store from a log that cannot be opened.
//!
//! First the log is opened as far as it is sound, and that state is copied. Then every file is searched
//! for the intact messages that came later, and for the batches that removed some.

use std::ops::RangeInclusive;
use std::sync::Arc;

use gnatwire_subject::Filter;

use super::changes::SEQUENCE_LIMIT;
use super::recovery::batches::Batch;
use super::{Opening, Store};
use crate::files::log_files::{LogFiles, PACK, Part, parse_segment_name, segment_name};
use crate::files::{chain, head, if_present, read_rest};
use crate::format::batch::{Header, Position};
use crate::format::control::Control;
use crate::format::message;
use crate::{Replay, Sequence, StoreError, Stored, Time};

/// The most runs of missing sequences that are listed.
const MAX_GAPS: usize = 1 << 16;

/// What [`Folder::rescue`](crate::Folder::rescue) could not bring over.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rescued {
    /// The state is exact as of this sequence, but for `missing`. Removals after it may have been lost.
    /// `None` if the checkpoint is gone, so that this holds for the whole log.
    pub sound_through: Option<Sequence>,
    /// The messages that should be there, and are not. Without a checkpoint that cannot be told.
    pub missing: Vec<RangeInclusive<Sequence>>,
    /// Whether batches are gone from the very end, so that their sequences will be given out again.
    pub has_lost_end: bool,
    /// The last batch before the damage.
    sound_batch: u64,
}

impl Rescued {
    fn miss(&mut self, first: u64, last: u64) {
        let is_full = self.missing.len() >= MAX_GAPS;
        match self.missing.last_mut() {
            _ if first > last || self.sound_through.is_none() => {}
            Some(run) if run.end().0 + 1 == first || is_full => {
                *run = *run.start()..=Sequence(last);
            }
            _ => self.missing.push(Sequence(first)..=Sequence(last)),
        }
    }
}

#[doc(hidden)]
impl Store {
    /// Appends a message of another log under its own sequence and time, and commits now and then.
    pub fn append_as(
        &mut self,
        seq: Sequence,
        time: Time,
        subject: &[u8],
        headers: &[u8],
        payload: &[u8],
    ) -> Result<(), StoreError> {
        if seq.0 <= self.last {
            return Err(StoreError::BadBatch("the messages are out of order"));
        }
        self.check_room(message::HEADER_LEN + subject.len() + headers.len() + payload.len())?;
        self.skip_to(seq);
        self.append(time, subject, headers, payload)?;
        if self.is_batch_full() {
            self.commit()?;
        }
        Ok(())
    }

    /// Makes `last` the last sequence, given out at `time`, unless that is passed already.
    pub fn end_at(&mut self, last: Sequence, time: Time) -> Result<(), StoreError> {
        if last.0 > self.last {
            // Only a message can carry a time.
            self.append_as(last, time, b"_", b"", b"")?;
            self.remove(last, false)?;
        }
        Ok(())
    }

    /// Lists as lost those messages that another log had lost, of `bytes` in all. None may be here.
    pub fn inherit_losses(&mut self, lost: &[Sequence], mut bytes: u64) -> Result<(), StoreError> {
        if lost.len() + self.lost.sequences.len() > super::damage::MAX_LISTED {
            return Err(StoreError::BadBatch("too many messages are listed as lost"));
        }
        for &seq in lost {
            if !(1..=self.last).contains(&seq.0) || self.contains(seq) {
                return Err(StoreError::BadBatch("a message that is listed as lost is not"));
            }
            let size = bytes.min(u32::MAX.into());
            bytes -= size;
            self.record(Control::Lose { seq: seq.0, size });
            self.list_loss(seq.0, size);
        }
        Ok(())
    }

    fn copy(&mut self, message: &Stored<'_>) -> Result<(), StoreError> {
        self.append_as(message.seq, message.time, message.subject, message.headers, message.payload)
    }

    /// `files` must be on an overlay.
    pub(crate) fn rescue_sound_part(
        &mut self,
        files: Arc<LogFiles>,
        replay: &mut dyn Replay,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Rescued, StoreError> {
        let mut rescued = Rescued::default();
        let mut old = match open_leniently(files, replay) {
            Ok(old) => old,
            Err(
                StoreError::Damaged { .. } | StoreError::BadNote(_) | StoreError::AwaitsRepair(_),
            ) => return Ok(rescued),
            Err(error) => return Err(error),
        };
        (rescued.sound_through, rescued.sound_batch) =
            (Some(Sequence(old.last)), old.journal.closed);
        let mut from = 0;
        while let Some(seq) = old.live.next(from) {
            match old.load(Sequence(seq)) {
                Ok(Some(found)) => {
                    progress(message::len(&found) as u64);
                    self.copy(&found)?;
                }
                Ok(None) | Err(StoreError::AwaitsRepair(_)) => rescued.miss(seq, seq),
                Err(error) => return Err(error),
            }
            from = seq + 1;
        }
        self.end_at(Sequence(old.last), old.last_time)?;
        old.lost.sequences.iter().for_each(|seq| self.record_loss(seq.0));
        Ok(rescued)
    }

    pub(crate) fn rescue_rest(
        &mut self,
        files: &LogFiles,
        rescued: &mut Rescued,
        replay: &mut dyn Replay,
        progress: &mut dyn FnMut(u64),
    ) -> Result<(), StoreError> {
        let names = if_present(files.shared.disk.list(&files.dir))?.unwrap_or_default();
        let parts = names.iter().filter_map(|name| parse_segment_name(name));
        let mut ids: Vec<_> = parts.filter(|it| it.1 == Part::Data).map(|it| it.0).collect();
        ids.dedup();
        let read = |id| read_rest(&*files.open(&segment_name(id, Part::Data))?, 0);
        let mut firsts = Vec::new();
        for &id in &ids {
            let bytes = read(id)?;
            let first = message::scan(&bytes, 1..SEQUENCE_LIMIT, files.salt).next();
            firsts.extend(first.map(|(_, first)| (first.seq, id)));
        }
        firsts.sort_unstable();
        for (_, id) in firsts {
            let bytes = read(id)?;
            for (_, found) in message::scan(&bytes, 1..SEQUENCE_LIMIT, files.salt) {
                if found.seq.0 > self.last {
                    progress(message::len(&found) as u64);
                    rescued.miss(self.last + 1, found.seq.0 - 1);
                    self.copy(&found)?;
                }
            }
        }
        let mut last_batch = rescued.sound_batch;
        for id in ids.into_iter().filter(|&id| id < PACK) {
            let (bytes, start) = (read(id)?, Position { segment: id, offset: 0 });
            for (offset, header) in Header::scan(&bytes, start, files.salt) {
                if header.index <= last_batch {
                    continue;
                }
                last_batch = header.index;
                let (rest, at) = (
                    bytes.get(offset as usize..).unwrap_or_default(),
                    Position { offset, ..start },
                );
                let end = header.sequences.end.saturating_sub(1);
                rescued.miss(self.last + 1, end);
                self.skip_to(Sequence(header.sequences.end));
                if let Some(batch) =
                    Batch::read(rest, at, header.index, header.sequences.start, files.salt)
                {
                    batch.controls().iter().try_for_each(|&it| self.redo(it, replay))?;
                }
            }
        }
        rescued.has_lost_end = head::read(files).map_or(true, |(_, mark)| mark.index > last_batch);
        let missing = rescued.missing.iter().flat_map(|run| run.start().0..=run.end().0);
        missing.take(super::damage::MAX_LISTED).for_each(|seq| self.record_loss(seq));
        self.commit().map(drop)
    }

    /// Does again what a batch of the damaged log did. Doing it twice does no harm.
    fn redo(&mut self, control: Control<'_>, replay: &mut dyn Replay) -> Result<(), StoreError> {
        match control {
            Control::Remove { first, count } => {
                while let Some(seq) = self.live.next(first).filter(|&it| it - first < count) {
                    self.remove(Sequence(seq), false)?;
                }
            }
            Control::Erase { seq } => drop(self.remove(Sequence(seq), true)?),
            Control::Purge { below, filter: [] } => drop(self.purge(None, Sequence(below))?),
            Control::Purge { below, filter } => {
                if let Some(Ok(filter)) = str::from_utf8(filter).ok().map(Filter::new) {
                    self.purge(Some(&filter), Sequence(below))?;
                }
            }
            // One that relies on a lost one is passed over.
            Control::Note(note) => drop(replay.note(note)),
            Control::Skip { .. } | Control::Lose { .. } | Control::Members(_) => {}
        }
        if self.is_batch_full() { self.commit().map(drop) } else { Ok(()) }
    }

    fn record_loss(&mut self, seq: u64) {
        self.record(Control::Lose { seq, size: 0 });
        self.list_loss(seq, 0);
    }
}

/// Opens a log up to its first damaged batch, with blanks for the files that are missing.
fn open_leniently(files: Arc<LogFiles>, replay: &mut dyn Replay) -> Result<Store, StoreError> {
    let mut listed = Store::new(Some(Arc::clone(&files)));
    match listed.load_checkpoint(&files) {
        // A log that still has its first batches can do without.
        Err(StoreError::Damaged { .. }) if files.open(&segment_name(1, Part::Data)).is_ok() => {
            listed.segments.clear();
            chain::NAMES.into_iter().try_for_each(|name| files.remove(name))?;
        }
        result => result?,
    }
    for name in listed.segments.iter().map(|segment| segment_name(segment.id, Part::Data)) {
        if files.open(&name).is_err() {
            files.create(&name)?;
        }
    }
    if matches!(head::read(&files), Err(StoreError::Damaged { .. })) {
        files.create(head::NAME)?.write_at(0, &head::initial(files.id))?;
    }
    Store::recover(files, None, replay, Opening::WithPeers(&mut || Ok(())))
}
