//! The batches that can still be given to other replicas: their terms, where they are, and reading
//! them back. They reach as far back as the segments are whole, which may be before the checkpoint.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::Store;
use super::recovery::batches;
use crate::files::log_files::{LogFiles, PACK, Part};
use crate::files::read_up_to;
use crate::format::STAMP_LEN;
use crate::format::batch::{HEADER_LEN, Header, Position};
use crate::format::fields::{Fields, put_counted, put_number, put_numbers};
use crate::{Batch, Sequence, StoreError, Time};

/// The place of a batch is remembered once in this many bytes.
const STRIDE: u64 = 256 << 10;
const READ_AT_ONCE: u64 = 256 << 10;

/// A batch that is not known to be committed.
struct Tip {
    index: u64,
    last: u64,
    at: Position,
}

#[derive(Default)]
pub(super) struct History {
    /// The last batch that cannot be given out. It is committed.
    floor: u64,
    /// What `floor` rises to with the next checkpoint. Until that is durable, a replica that has been
    /// given the last one needs the batches after it.
    next_floor: u64,
    /// The first batch of each term, and the term, from that of `floor` on.
    terms: Vec<(u64, u64)>,
    /// Where some batches start: the one after `floor`, the first of each segment, and a few more.
    places: BTreeMap<u64, Position>,
    /// Where the last few reads ended, latest first.
    cursors: [(u64, Position); 4],
    hold: Option<u64>,
    tips: VecDeque<Tip>,
    /// The last sequence as of the last committed batch.
    pub(super) committed_last: u64,
    pub(super) members: Vec<(u64, Vec<u8>)>,
    /// The last batch that erased a message.
    pub(super) last_erasure: u64,
    /// The bytes of messages since the log was opened.
    appended: u64,
}

impl History {
    /// That of a log which starts after batch `index`.
    pub(super) fn after(index: u64, term: u64) -> Self {
        Self { floor: index, terms: vec![(index, term)], ..Self::default() }
    }

    pub(super) fn last_term(&self) -> u64 {
        self.terms.last().map_or(0, |&(_, term)| term)
    }

    /// Takes in the next batch, which starts `at`.
    pub(super) fn push(&mut self, header: &Header, at: Position) {
        let (index, last) = (header.index, header.sequences.end - 1);
        self.appended += u64::from(header.messages_len);
        if header.term != self.last_term() {
            self.terms.push((index, header.term));
        }
        if header.term == 0 {
            // No leader made it, so it is a single server's, and no other replica takes it as a batch.
            (self.floor, self.committed_last) = (index, last);
            self.places.clear();
            return;
        }
        let is_near = |it: &Position| it.segment == at.segment && at.offset < it.offset + STRIDE;
        if !self.places.values().next_back().is_some_and(is_near) {
            self.places.insert(index, at);
        }
        self.tips.push_back(Tip { index, last, at });
    }

    pub(super) fn commit(&mut self, index: u64) {
        while let Some(tip) = self.tips.pop_front_if(|tip| tip.index <= index) {
            self.committed_last = tip.last;
        }
        if self.tips.is_empty() {
            self.tips.shrink_to(64);
        }
    }

    pub(super) fn set_members(&mut self, index: u64, members: &[u8]) {
        self.members.pop_if(|last| last.0 == index);
        self.members.push((index, members.to_vec()));
    }

    /// Keeps the membership as of batch `index`, and all later ones.
    pub(super) fn forget_memberships(&mut self, index: u64) {
        let earlier = self.members.partition_point(|it| it.0 <= index);
        self.members.drain(..earlier.saturating_sub(1));
    }

    /// Lets the next checkpoint give up the batches up to the end of a segment, in a log whose last
    /// batch is `closed`.
    pub(super) fn forget_segment(&mut self, id: u64, closed: u64) {
        if id < PACK {
            let next = self.places.iter().find(|(_, at)| at.segment > id);
            self.next_floor = self.next_floor.max(next.map_or(closed, |(index, _)| index - 1));
        }
    }

    /// The floor that a checkpoint which is taken now has.
    pub(super) fn next_floor(&self) -> u64 {
        self.floor.max(self.next_floor)
    }

    /// The place of the batch after `floor` must be known, if there is such a batch.
    pub(super) fn raise_floor(&mut self, floor: u64) {
        if floor > self.floor {
            self.floor = floor;
            self.places = self.places.split_off(&(floor + 1));
            let earlier = self.terms.partition_point(|it| it.0 <= floor);
            self.terms.drain(..earlier.saturating_sub(1));
        }
    }

    /// The nearest batch up to `index` whose place is known.
    fn nearest(&self, index: u64) -> Option<(u64, Position)> {
        let place = self.places.range(..=index).next_back().map(|(&index, &at)| (index, at))?;
        let cursors = self.cursors.into_iter().filter(|it| it.0 > place.0 && it.0 <= index);
        cursors.max().or(Some(place))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let floor = self.next_floor();
        let earlier = self.terms.partition_point(|it| it.0 <= floor).saturating_sub(1);
        let terms = &self.terms[earlier..];
        put_numbers(out, &[floor, self.last_erasure, terms.len() as u64]);
        terms.iter().for_each(|&(index, term)| put_numbers(out, &[index, term]));
        for (&index, at) in self.places.range(floor + 1..) {
            if index == floor + 1 || at.offset == STAMP_LEN as u64 {
                put_numbers(out, &[index, at.segment, at.offset]);
            }
        }
        out.push(0);
        self.encode_members(out);
    }

    pub(super) fn encode_members(&self, out: &mut Vec<u8>) {
        put_number(out, self.members.last().map_or(0, |it| it.0));
        self.members.last().inspect(|it| put_counted(out, &it.1));
    }

    pub(super) fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let [floor, last_erasure, terms] = fields.numbers()?;
        let terms = (0..terms).map(|_| fields.numbers().map(<(u64, u64)>::from));
        let terms = terms.collect::<Option<_>>()?;
        let mut places = BTreeMap::new();
        while let index @ 1.. = fields.number()? {
            places.insert(index, Position { segment: fields.number()?, offset: fields.number()? });
        }
        let members = Self::decode_members(fields)?;
        Some(Self { floor, terms, places, members, last_erasure, ..Self::default() })
    }

    /// The numbers that [`decode`](Self::decode) has read, and that are later added to.
    pub(super) fn figures(&self) -> impl Iterator<Item = u64> {
        let places = self.places.iter().flat_map(|(&index, at)| [index, at.segment, at.offset]);
        places.chain([self.floor])
    }

    pub(super) fn decode_members(fields: &mut Fields<'_>) -> Option<Vec<(u64, Vec<u8>)>> {
        Some(match fields.number()? {
            0 => Vec::new(),
            index => vec![(index, fields.counted()?.to_vec())],
        })
    }
}

/// A stretch of a segment, which batches that are read from it share.
#[derive(Default)]
struct Stretch {
    at: Position,
    bytes: Bytes,
}

impl Stretch {
    /// `len` bytes from `at` on, or fewer if the file ends first.
    fn read(&mut self, files: &LogFiles, at: Position, len: usize) -> Result<Bytes, StoreError> {
        let end = self.at.offset + self.bytes.len() as u64;
        if at.segment != self.at.segment || at < self.at || at.offset + len as u64 > end {
            let file = files.cached(at.segment, Part::Data, LogFiles::open)?;
            let left = file.size()?.saturating_sub(at.offset);
            let bytes = read_up_to(&*file, at.offset, READ_AT_ONCE.max(len as u64).min(left))?;
            *self = Self { at, bytes: bytes.into() };
        }
        let start = (at.offset - self.at.offset) as usize;
        Ok(self.bytes.slice(start..self.bytes.len().min(start + len)))
    }
}

#[doc(hidden)]
impl Store {
    /// The oldest batch that [`batches`](Self::batches) gives out; all before it are committed. It may
    /// rise with any upkeep. Batches of term 0, which a single server wrote, are never given out.
    pub fn first_batch(&self) -> u64 {
        1 + if self.files.is_some() { self.history.floor } else { self.journal.closed }
    }

    /// The term of a batch from the one before [the first](Self::first_batch) to the last.
    pub fn term_of(&self, index: u64) -> Option<u64> {
        let History { floor, terms, .. } = &self.history;
        let run = terms.iter().rfind(|&&(first, _)| first <= index);
        (*floor..=self.journal.closed).contains(&index).then(|| run.map_or(0, |it| it.1))
    }

    /// The last sequence as of the last [committed](Self::committed) batch.
    pub fn committed_sequence(&self) -> Sequence {
        Sequence(self.history.committed_last)
    }

    /// How many bytes of messages have been appended since the log was opened.
    pub fn appended_bytes(&self) -> u64 {
        self.history.appended
    }

    /// Keeps the batches from `index` on from compaction, for a replica that lacks them. That ends
    /// when they exceed [`history_bytes`](crate::FolderOptions::history_bytes), when a message is
    /// erased, and when the disk is full.
    pub fn hold_from(&mut self, index: Option<u64>) {
        if self.history.hold != index {
            let before = self.held_segment();
            self.history.hold = index;
            if before.is_some() && self.held_segment() != before {
                (self.upkeep.review_due, self.upkeep.stirred) = (true, true);
            }
        }
    }

    /// The first segment that is held, once the history is cut to its limit.
    pub(super) fn held_segment(&mut self) -> Option<u64> {
        let (history, journal) = (&mut self.history, &self.journal);
        let kept = self.options.history_bytes / self.options.segment_len().max(1);
        let uncommitted = history.tips.front().map_or(journal.tail, |tip| tip.at);
        let oldest = journal.tail.segment.saturating_sub(kept).min(uncommitted.segment);
        history.forget_segment(oldest.saturating_sub(1), journal.closed);
        let hold =
            history.hold.filter(|&hold| hold > history.next_floor() && hold <= journal.closed)?;
        history.places.range(..=hold).next_back().map(|(_, at)| at.segment)
    }

    /// The batches from `from` on: as many as fit in `max_bytes`, and at least one. Those that are not
    /// yet written cost nothing; the others are read and verified.
    ///
    /// There are none if `from` is not between [the first](Self::first_batch) and the last. If a
    /// committed batch is found damaged, the first moves past it.
    pub fn batches(&mut self, from: u64, max_bytes: usize) -> Result<Vec<Batch>, StoreError> {
        self.check_running()?;
        let (mut found, mut room) = (Vec::new(), max_bytes);
        let Some(files) = self.files.clone().filter(|_| from >= self.first_batch()) else {
            return Ok(found);
        };
        let mut fits = |len: usize, is_first: bool| {
            // An empty batch must count for something too.
            let fits = is_first || len.max(HEADER_LEN) <= room;
            room = room.saturating_sub(len.max(HEADER_LEN));
            fits
        };
        let written = self.journal.written;
        if let Some((mut index, mut at)) = self.history.nearest(from).filter(|_| from <= written) {
            let (mut stretch, mut remembered) = (Stretch::default(), at);
            while index <= written {
                at = self.history.places.get(&index).copied().unwrap_or(at);
                let header = Header::decode(&stretch.read(&files, at, HEADER_LEN)?, at, files.salt);
                let header = header.filter(|it| (it.0, it.1.index) == (at.offset, index));
                let Some((_, header)) = header else { return self.abandon(&files, index, found) };
                let (term, len, portable) = (header.term, header.batch_len(), header.portable());
                if at.segment != remembered.segment || at.offset >= remembered.offset + STRIDE {
                    self.history.places.insert(index, at);
                    remembered = at;
                }
                if index >= from {
                    if !fits(portable.len(), found.is_empty()) {
                        self.history.cursors.rotate_right(1);
                        self.history.cursors[0] = (index, at);
                        return Ok(found);
                    }
                    let bytes = stretch.read(&files, at, len)?;
                    let body = bytes.get(HEADER_LEN..portable.end.max(HEADER_LEN));
                    let verify = |body| batches::Batch::verify(header, body, Time(0), files.salt);
                    if body.and_then(verify).is_none() {
                        return self.abandon(&files, index, found);
                    }
                    found.push(Batch { index, term, bytes: bytes.slice(portable) });
                }
                (index, at.offset) = (index + 1, at.offset + len as u64);
            }
        }
        let next = from + found.len() as u64;
        let queued = self.journal.unwritten.iter().filter(|closed| closed.index >= next);
        for batch in queued.map(|closed| closed.export()) {
            if batch.index != from + found.len() as u64
                || !fits(batch.bytes.len(), found.is_empty())
            {
                break;
            }
            found.push(batch);
        }
        Ok(found)
    }

    /// Batch `index` is damaged. The replica that wants it will need a fill, unless it is uncommitted:
    /// then this log must be opened again, which gives it up.
    fn abandon(
        &mut self,
        files: &LogFiles,
        index: u64,
        earlier: Vec<Batch>,
    ) -> Result<Vec<Batch>, StoreError> {
        let (history, committed) = (&mut self.history, self.journal.committed);
        if !earlier.is_empty() {
            return Ok(earlier);
        }
        if index > committed {
            self.stopped = true;
            return Err(StoreError::damaged(
                &files.dir,
                format!("batch {index} fails its checksum"),
            ));
        }
        tracing::warn!(log = %files.dir.display(), index, "an old batch is damaged");
        history.places.extend(history.tips.front().map(|tip| (tip.index, tip.at)));
        let next = history.places.range(index + 1..).next();
        history.raise_floor(next.map_or(committed, |(index, _)| index - 1));
        (self.checkpoints.asked, self.upkeep.stirred) = (true, true);
        Ok(earlier)
    }
}
