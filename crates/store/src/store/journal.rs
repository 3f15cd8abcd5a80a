//! The end of the log: the open batch, those on their way to the disk, and the space ahead of them.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Segment, Store};
use crate::files::head::Mark;
use crate::files::log_files::{LogFiles, Part, segment_name};
use crate::files::reserve::Need;
use crate::format::batch::{self, Header, Position};
use crate::format::control::{Control, Controls};
use crate::format::{Magic, STAMP_LEN, checksum, message};
use crate::{Batch, DiskFile, StoreError, Stored};

/// A batch of this size should be sealed before more joins it.
const FULL_BATCH: usize = 4 << 20;
/// Room for a batch's headers, and for the records that come with a message.
const SLACK: u64 = 512;
pub(super) const BLOCK: u64 = 4096;
const MAX_GROWTH: u64 = 4 << 20;
/// Up to this size, a batch is quicker to sync over zeros even counting the time to write those.
const SMALL_BATCH: u64 = 16 << 10;
const MAX_ZEROED_AHEAD: u64 = 1 << 20;
/// A batch waits for at most one write of this size.
const ZEROS_AT_ONCE: usize = 64 << 10;

/// The space of one segment, which its writes and the job that zeroes it both use.
#[derive(Default)]
pub(super) struct Space {
    /// Zeros must not go below this. The job holds the lock while it writes some.
    pub(super) claimed: Mutex<u64>,
    pub(super) allocated: AtomicU64,
}

impl Space {
    /// If `end` is not yet allocated, allocates up to `ample`, or failing that just up to `end`.
    pub(super) fn grow(&self, file: &dyn DiskFile, end: u64, ample: u64) -> io::Result<()> {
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

/// A batch that is complete, and where it goes. The first of a segment starts with the stamp.
pub(super) struct Closed {
    pub(super) at: Position,
    pub(super) bytes: Bytes,
    pub(super) index: u64,
    term: u64,
    portable: Range<usize>,
    pub(super) space: Arc<Space>,
    /// How far to allocate, should the batch not fit.
    pub(super) ample: u64,
    pub(super) need: Need,
    pub(super) file: Option<Arc<dyn DiskFile>>,
}

impl Closed {
    pub(super) fn export(&self) -> Batch {
        Batch { index: self.index, term: self.term, bytes: self.bytes.slice(self.portable.clone()) }
    }
}

pub(super) struct Journal {
    /// Where the open batch will go.
    pub(super) tail: Position,
    /// Its header and messages; empty until it has a record.
    buffer: Vec<u8>,
    controls: Controls,
    /// How deep into the reserve it may go.
    pub(super) need: Need,
    /// In memory nothing is encoded, and this stands for the length.
    unencoded: usize,
    first_seq: u64,
    pub(super) term: u64,
    pub(super) roll_wanted: bool,

    /// The index of the last batch that has reached each stage.
    pub(super) closed: u64,
    pub(super) written: u64,
    pub(super) synced: u64,
    pub(super) committed: u64,
    /// What `head` says.
    pub(super) marked: Mark,
    /// The segment of the last batch known to be synced, and then the first batch of each later one.
    synced_segment: u64,
    segment_starts: VecDeque<Mark>,
    pub(super) unwritten: VecDeque<Arc<Closed>>,
    pub(super) write_out: bool,
    /// The segment that holds the batches written and not synced.
    pub(super) unsynced_segment: Option<u64>,
    pub(super) spare_buffer: Vec<u8>,

    space: Arc<Space>,
    /// Held from `check_room` until the batch closes, with how far the segment was then allocated.
    room: Option<(Arc<dyn DiskFile>, u64)>,
    zeroed: u64,
    typical_batch: u64,
}

impl Journal {
    pub(super) fn new() -> Self {
        Self {
            tail: Position { segment: 1, offset: 0 },
            buffer: Vec::new(),
            controls: Controls::default(),
            need: Need::default(),
            unencoded: 0,
            first_seq: 1,
            term: 0,
            roll_wanted: false,
            closed: 0,
            written: 0,
            synced: 0,
            marked: Mark::default(),
            synced_segment: 0,
            segment_starts: VecDeque::new(),
            committed: 0,
            unwritten: VecDeque::new(),
            write_out: false,
            unsynced_segment: None,
            spare_buffer: Vec::new(),
            space: Arc::default(),
            room: None,
            zeroed: 0,
            typical_batch: 0,
        }
    }

    /// Carries on after recovery, at `tail` of a segment whose file has `size` bytes.
    pub(super) fn resume(&mut self, tail: Position, size: u64, last_seq: u64) {
        let (index, term, marked) = (self.closed, self.term, self.marked);
        *self = Self { tail, term, marked, first_seq: last_seq + 1, ..Self::new() };
        (self.closed, self.written, self.synced, self.committed) = (index, index, index, index);
        self.space = Arc::new(Space { claimed: tail.offset.into(), allocated: size.into() });
        self.synced_segment = self.mark_at_tail().segment;
    }

    /// The mark that covers every closed batch.
    pub(super) fn mark_at_tail(&self) -> Mark {
        Mark { index: self.closed, segment: self.tail.segment - u64::from(self.tail.offset == 0) }
    }

    /// The mark that `head` could be given now.
    pub(super) fn synced_mark(&mut self) -> Mark {
        while let Some(start) = self.segment_starts.pop_front_if(|it| it.index <= self.synced) {
            self.synced_segment = start.segment;
        }
        Mark { index: self.synced, segment: self.synced_segment }
    }

    /// Whether small batches can be written for a while without taking more of the disk.
    pub(super) fn has_space_ahead(&self) -> bool {
        self.space.allocated.load(Relaxed) > self.tail.offset + BLOCK
    }

    pub(super) fn has_small_batches(&self) -> bool {
        (1..=SMALL_BATCH).contains(&self.typical_batch)
    }

    /// How much of a segment can be read from its file.
    #[inline]
    pub(super) fn written_len(&self, segment: u64) -> u64 {
        let mut starts = self.unwritten.iter().map(|batch| batch.at).chain([self.tail]);
        starts.find(|start| start.segment == segment).map_or(u64::MAX, |start| start.offset)
    }

    /// The rest of the unwritten batch that holds `at`.
    #[inline]
    pub(super) fn unwritten_at(&self, at: Position) -> &[u8] {
        let closed = self.unwritten.iter().rev().map(|batch| (batch.at, &batch.bytes[..]));
        let holder =
            [(self.tail, &self.buffer[..])].into_iter().chain(closed).find(|it| it.0 <= at);
        let rest =
            holder.and_then(|(start, bytes)| bytes.get((at.offset - start.offset) as usize..));
        rest.unwrap_or_default()
    }

    pub(super) fn release_room(&mut self) {
        self.room = None;
    }

    pub(super) fn release_spare_memory(&mut self) {
        self.spare_buffer = Vec::new();
        if self.buffer.is_empty() {
            (self.buffer, self.controls, self.room) = (Vec::new(), Controls::default(), None);
        }
    }
}

/// Writes zeros ahead of the log, so that a sync of a small batch there has no metadata to write.
pub(super) struct Zeroing {
    segment: u64,
    from: u64,
    to: u64,
    space: Arc<Space>,
}

impl Zeroing {
    pub(super) fn run(&self, files: &LogFiles) -> io::Result<()> {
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
    fn ample(&self, end: u64) -> u64 {
        self.ahead(MAX_GROWTH).max(end.next_multiple_of(BLOCK).min(self.options.segment_len()))
    }

    /// The job that keeps zeros ahead of small synced batches, if it is due.
    pub(super) fn zeroing(&mut self) -> Option<Zeroing> {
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

    /// The index that the open batch will have. Batches count from 1.
    pub fn open_index(&self) -> u64 {
        self.journal.closed + 1
    }

    /// About how many bytes the open batch holds; 0 only if it is empty.
    #[inline]
    pub fn open_batch_len(&self) -> usize {
        self.journal.buffer.len() + self.journal.controls.len() + self.journal.unencoded
    }

    /// Whether the open batch has reached 4 MiB, and should be sealed before it takes more.
    #[inline]
    pub fn is_batch_full(&self) -> bool {
        self.open_batch_len() >= FULL_BATCH
    }

    /// Sets the term that batches carry, from the open one on.
    #[doc(hidden)]
    pub fn set_term(&mut self, term: u64) {
        self.journal.term = term;
    }

    #[inline]
    pub(super) fn batch_has_room(&self, bytes: usize) -> bool {
        let encoded = self.journal.buffer.len() + self.journal.controls.len();
        bytes <= message::MAX_LEN && encoded <= message::MAX_LEN
    }

    /// Returns where in the segment the record will be.
    #[inline]
    pub(super) fn record_message(&mut self, message: &Stored<'_>) -> u64 {
        let Some(salt) = self.files.as_ref().map(|files| files.salt) else {
            self.journal.unencoded = self.journal.unencoded.saturating_add(message::len(message));
            return 0;
        };
        if self.journal.buffer.is_empty() {
            self.begin_batch();
        }
        let offset = self.journal.tail.offset + self.journal.buffer.len() as u64;
        message::encode(&mut self.journal.buffer, message, Some(salt));
        offset
    }

    #[inline]
    pub(super) fn record(&mut self, control: Control<'_>) {
        if self.files.is_none() {
            self.journal.unencoded = self.journal.unencoded.saturating_add(8);
            return;
        }
        if self.journal.buffer.is_empty() {
            self.begin_batch();
        }
        self.journal.need = self.journal.need.max(control.need());
        self.journal.controls.push(control);
    }

    /// Opens a batch with another replica's `messages`, and returns where its header will be.
    pub(super) fn begin_copy(&mut self, messages: &[u8], controls_len: usize) -> u64 {
        let len = STAMP_LEN + 2 * batch::HEADER_LEN + messages.len() + 2 * controls_len;
        self.journal.buffer.reserve(len);
        self.begin_batch();
        self.journal.buffer.extend_from_slice(messages);
        self.journal.tail.offset.max(STAMP_LEN as u64)
    }

    fn begin_batch(&mut self) {
        if self.journal.buffer.capacity() == 0 {
            self.journal.buffer.reserve((self.journal.typical_batch as usize).min(FULL_BATCH));
        }
        if let (Some(files), 0) = (&self.files, self.journal.tail.offset) {
            self.journal.buffer.extend(Magic::Segment.stamp(files.id));
            self.enter_segment(self.journal.tail.segment);
        }
        self.journal.buffer.extend_from_slice(&[0; batch::HEADER_LEN]);
    }

    /// Lists the segment, if it is new.
    pub(super) fn enter_segment(&mut self, id: u64) {
        if self.segments.last().is_none_or(|last| last.id != id) {
            self.close_page();
            let index_len = STAMP_LEN as u64;
            self.segments.push(Segment { id, len: 0, index_len, last_batch: 0, erasures: 0 });
        }
    }

    /// Ends the open batch, if it holds anything, and queues it for the next write.
    pub(super) fn close_batch(&mut self) {
        if self.open_batch_len() > 0 {
            let mut controls = std::mem::take(&mut self.journal.controls);
            self.close_with(controls.finish());
            controls.clear();
            self.journal.controls = controls;
        }
    }

    /// Ends the open batch, whose control records these are.
    pub(super) fn close_with(&mut self, controls: &[u8]) {
        self.superseded.clear();
        let ample =
            self.ample(self.journal.tail.offset + (self.open_batch_len() + controls.len()) as u64);
        let journal = &mut self.journal;
        journal.closed += 1;
        journal.unencoded = 0;
        let Some(files) = &self.files else { return };

        let mut bytes =
            std::mem::replace(&mut journal.buffer, std::mem::take(&mut journal.spare_buffer));
        let at = journal.tail;
        let lead = if at.offset == 0 { STAMP_LEN } else { 0 };
        let header = Header {
            kind: batch::RECORDS,
            index: journal.closed,
            term: journal.term,
            // A write syncs the old segment before it touches a new one.
            synced: if at.offset == 0 { journal.closed - 1 } else { journal.synced },
            sequences: std::mem::replace(&mut journal.first_seq, self.last + 1)..self.last + 1,
            messages_len: (bytes.len() - lead - batch::HEADER_LEN) as u32,
            controls_len: controls.len() as u32,
            controls_sum: checksum(controls),
        };
        let start = Position { offset: at.offset + lead as u64, ..at };
        let [leading, trailing] = header.encode(start, files.salt);
        bytes[lead..lead + batch::HEADER_LEN].copy_from_slice(&leading);
        [controls, controls, &trailing].into_iter().for_each(|part| bytes.extend_from_slice(part));

        let len = bytes.len() as u64;
        let (space, file) = (Arc::clone(&journal.space), journal.room.take().map(|room| room.0));
        let need = std::mem::take(&mut journal.need);
        let (index, term, portable) = (header.index, header.term, header.portable());
        let (bytes, portable) = (bytes.into(), lead + portable.start..lead + portable.end);
        let closed = Closed { at, bytes, index, term, portable, space, ample, need, file };
        journal.unwritten.push_back(Arc::new(closed));
        self.history.push(&header, start);
        if at.offset == 0 {
            journal.segment_starts.push_back(Mark { index: journal.closed, segment: at.segment });
        }
        journal.typical_batch = (7 * journal.typical_batch + len) / 8;
        self.advance(at.offset + len);
        if self.journal.roll_wanted || self.journal.tail.offset >= self.options.segment_len() {
            self.roll();
        }
    }

    /// The last batch ends at `end` of the newest segment.
    pub(super) fn advance(&mut self, end: u64) {
        let len = end - std::mem::replace(&mut self.journal.tail.offset, end);
        if let Some(segment) = self.segments.last_mut() {
            (segment.len, segment.last_batch) = (end, self.journal.closed);
        }
        self.checkpoints.replay_cost += len;
        self.upkeep.churn += len;
        self.upkeep.stirred = true;
    }

    /// Moves on to a new segment: now, or if a batch is open, after it.
    pub(super) fn roll(&mut self) {
        let journal = &mut self.journal;
        journal.roll_wanted = !journal.buffer.is_empty();
        if journal.roll_wanted || journal.tail.offset == 0 {
            return;
        }
        journal.tail = Position { segment: journal.tail.segment + 1, offset: 0 };
        (journal.space, journal.room, journal.zeroed) = (Arc::default(), None, 0);
        self.close_page();
        self.upkeep.review_due = true;
    }
}
