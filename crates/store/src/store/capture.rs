//! Giving a replica that is too far behind for batches the log's state: first the committed messages,
//! in passes, and then a capture of everything else.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::Store;
use super::changes::SEQUENCE_LIMIT;
use super::damage::MAX_LISTED;
use super::history::History;
use crate::format::fields::{Fields, put_counted, put_number, put_numbers};
use crate::format::{sealed, unsealed};
use crate::index::sequence_set::SequenceSet;
use crate::{LogId, Lost, Sequence, StoreError, Time};

/// A capture is declined if it would hold more than this of messages that a pass could send.
const MAX_REST: u64 = 32 << 20;

/// All the messages that a log has between two sequences.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Records {
    /// They come after this.
    pub after: Sequence,
    /// They end with this, which need not have a message.
    pub through: Sequence,
    /// Their records, each with its checksum.
    pub bytes: Bytes,
}

/// A log's state as of one batch, less the messages that were sent before it. It must not be
/// [installed](Store::install) until that batch is committed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capture {
    /// The batch.
    pub index: u64,
    /// Its term.
    pub term: u64,
    /// The state, with a checksum.
    pub bytes: Bytes,
}

/// A capture that has been [asked for](Store::capture). Dropping it withdraws the request.
#[derive(Debug)]
pub struct Capturing(Arc<OnceLock<Capture>>);

impl Capturing {
    /// The capture, once it has been taken.
    pub fn get(&self) -> Option<&Capture> {
        self.0.get()
    }

    /// Whether it never will be: too much came meanwhile, a message could not be read, or the store is
    /// gone. Send more passes, and ask again.
    pub fn is_declined(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && self.get().is_none()
    }
}

pub(super) struct Request {
    after: u64,
    answer: Arc<OnceLock<Capture>>,
}

/// A capture, decoded.
pub(super) struct Captured<'a> {
    pub(super) index: u64,
    pub(super) term: u64,
    pub(super) after: u64,
    pub(super) last: u64,
    pub(super) last_time: Time,
    pub(super) last_erasure: u64,
    /// What the messages must add up to: their size, and the first one's sequence and time.
    pub(super) size: u64,
    pub(super) first_time: (u64, Time),
    pub(super) lost: Lost,
    pub(super) live: SequenceSet,
    pub(super) members: Vec<(u64, Vec<u8>)>,
    pub(super) blobs: BTreeMap<Vec<u8>, Vec<u8>>,
    pub(super) records: &'a [u8],
}

impl<'a> Captured<'a> {
    pub(super) fn decode(bytes: &'a [u8], id: LogId) -> Option<Self> {
        let fields = &mut Fields(unsealed(bytes)?.strip_prefix(&id.0.to_le_bytes())?);
        let [size, first, first_time] = fields.numbers()?;
        let [index, term, after, last, last_time, last_erasure, bytes, lost] = fields.numbers()?;
        let sequences = (0..lost).map(|_| fields.number().map(Sequence));
        let lost = Lost { sequences: sequences.collect::<Option<_>>()?, bytes };
        let (live, members) = (SequenceSet::decode(fields)?, History::decode_members(fields)?);
        let blobs = (0..fields.number()?)
            .map(|_| Some((fields.counted()?.to_vec(), fields.counted()?.to_vec())));
        let blobs = blobs.collect::<Option<_>>()?;
        let sound = index.max(last).max(bytes) < SEQUENCE_LIMIT
            && after <= last
            && last_erasure <= index
            && members.iter().all(|it| it.0 <= index)
            && (lost.sequences.len() <= MAX_LISTED && lost.sequences.is_sorted())
            && live.count(1..last + 1) == live.len();
        sound.then_some(Self {
            index,
            term,
            after,
            last,
            last_time: Time(last_time),
            last_erasure,
            size,
            first_time: (first, Time(first_time)),
            lost,
            live,
            members,
            blobs,
            records: fields.0,
        })
    }
}

#[doc(hidden)]
impl Store {
    /// The committed messages after `after`, until they reach `max_bytes`, for another replica to
    /// [`stage`](Self::stage).
    pub fn records(&mut self, after: Sequence, max_bytes: usize) -> Result<Records, StoreError> {
        let (end, mut bytes) = (self.history.committed_last.max(after.0), Vec::new());
        let mut through = after.0;
        while through < end && (bytes.is_empty() || bytes.len() < max_bytes) {
            let Some(seq) = self.live.next(through + 1).filter(|&seq| seq <= end) else {
                through = end;
                break;
            };
            match self.push_record(seq, &mut bytes) {
                Err(_) if !bytes.is_empty() => break,
                result => result?,
            };
            through = seq;
        }
        Ok(Records { after, through: Sequence(through), bytes: bytes.into() })
    }

    /// Asks for a capture with the messages after `after`. As it must reflect every note, it may wait
    /// for the next [`checkpoint`](Self::checkpoint), which it makes due.
    pub fn capture(&mut self, after: Sequence) -> Capturing {
        let answer = Arc::default();
        self.captures.retain(|request| Arc::strong_count(&request.answer) > 1);
        self.captures.push(Request { after: after.0, answer: Arc::clone(&answer) });
        // A single server's batches are not given out, so its first fill needs a checkpoint past them.
        let is_lone = self.checkpoints.index + 1 < self.first_batch();
        if self.checkpoints.notes_outstanding || self.open_batch_len() > 0 || is_lone {
            (self.checkpoints.asked, self.upkeep.stirred) = (true, true);
        } else {
            self.serve_captures();
        }
        Capturing(answer)
    }

    /// The log as of its durable checkpoint, which is committed, for a fill that cannot wait until a
    /// later batch is. It only reads, and takes as much memory again. No file is deleted while it lasts.
    ///
    /// `None` while a checkpoint is being written, or if the batches after it cannot be given out.
    pub fn as_of_checkpoint(&self) -> Result<Option<Self>, StoreError> {
        let is_usable =
            !self.checkpoints.saving && self.first_batch() <= self.checkpoints.index + 1;
        let Some(files) = self.files.as_ref().filter(|_| is_usable) else { return Ok(None) };
        let files = files.read_only();
        let mut past = Self::new(Some(Arc::clone(&files)));
        past.load_checkpoint(&files)?;
        past.journal.committed = past.journal.closed;
        past.upkeep.readers = Arc::clone(&self.upkeep.readers);
        (past.has_peers, past.stopped) = (true, true);
        Ok(Some(past))
    }

    /// No batch is open, and the blobs reflect every note.
    pub(super) fn serve_captures(&mut self) {
        for Request { after, answer } in std::mem::take(&mut self.captures) {
            if Arc::strong_count(&answer) > 1
                && let Some(capture) = self.take_capture(after.min(self.last))
            {
                answer.get_or_init(|| capture);
            }
        }
    }

    fn take_capture(&mut self, after: u64) -> Option<Capture> {
        let passable = after + 1..self.history.committed_last + 1;
        let cards = &self.pages.cards;
        let cards = &cards[cards.partition_point(|card| card.sequences.start < passable.start)..];
        let rest = cards.iter().take_while(|card| card.sequences.end <= passable.end);
        if rest.map(|card| card.live_bytes).sum::<u64>() > MAX_REST {
            return None;
        }
        // Reading may find a message to be lost, so it comes first.
        let (mut records, mut from) = (Vec::new(), after + 1);
        while let Some(seq) = self.live.next(from) {
            self.push_record(seq, &mut records).ok()?;
            from = seq + 1;
        }
        if self.open_batch_len() > 0 {
            return None;
        }
        let (index, term, lost) = (self.journal.closed, self.history.last_term(), &self.lost);
        let mut out = self.files.as_ref()?.id.0.to_le_bytes().to_vec();
        put_numbers(&mut out, &[self.bytes, self.first_time.0, self.first_time.1.0]);
        put_numbers(&mut out, &[index, term, after, self.last, self.last_time.0]);
        put_numbers(
            &mut out,
            &[self.history.last_erasure, lost.bytes, lost.sequences.len() as u64],
        );
        lost.sequences.iter().for_each(|seq| put_number(&mut out, seq.0));
        self.live.encode(&mut out);
        self.history.encode_members(&mut out);
        put_number(&mut out, self.checkpoints.blobs.len() as u64);
        self.blobs().flat_map(<[_; 2]>::from).for_each(|bytes| put_counted(&mut out, bytes));
        out.extend_from_slice(&records);
        Some(Capture { index, term, bytes: sealed(out).into() })
    }
}
