//! The end of the log: the open batch, and those on their way to the disk.

mod space;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use self::space::Space;
pub(super) use self::space::Zeroing;
use super::{Segment, Store};
use crate::files::head::Mark;
use crate::files::reserve::Need;
use crate::format::batch::{self, Header, Position};
use crate::format::control::{Control, Controls};
use crate::format::{Magic, STAMP_LEN, checksum, message};
use crate::{Batch, DiskFile, Stored};

/// A batch of this size should be sealed before more joins it.
const FULL_BATCH: usize = 4 << 20;
pub(super) const BLOCK: u64 = 4096;
/// Up to this size, a batch is quicker to sync over zeros even counting the time to write those.
const SMALL_BATCH: u64 = 16 << 10;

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

impl Store {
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
