//! One log. Each file beside this one adds one job to [`Store`].

mod capture;
mod changes;
mod checkpoint;
mod commit;
mod compaction;
mod compression;
mod damage;
mod history;
mod in_memory;
mod install;
mod journal;
mod pages;
mod prefetch;
mod purge;
mod reads;
mod reclaim;
mod recovery;
mod repair;
mod replica;
mod rescue;
mod search;
mod staging;
mod upkeep;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub use capture::{Capture, Capturing, Records};
pub use commit::{Write, Written};
pub(crate) use recovery::Opening;
pub use recovery::Replay;
pub use replica::{Batch, Digest};
pub use rescue::Rescued;
pub use upkeep::{Job, JobDone};

use crate::files::log_files::LogFiles;
use crate::format::message;
use crate::index::sequence_set::SequenceSet;
use crate::index::subjects::Subjects;
use crate::index::superseded::Superseded;
use crate::{FolderOptions, Lost, Sequence, State, Time};

/// A log of messages with its indexes, on disk or in memory.
///
/// A change is visible at once and joins the open batch; it is durable when that batch has been
/// written and synced. [`commit`](Self::commit) does that and blocks. To keep working meanwhile, use
/// [`seal`](Self::seal) and [`upkeep`](Self::upkeep), which hand the blocking parts out as values.
/// Dropping a store is as safe as a crash: it loses what was not committed, and nothing else.
///
/// Reads take `&mut self` for the caches, and may block on the disk.
pub struct Store {
    /// `None` in memory.
    files: Option<Arc<LogFiles>>,
    options: FolderOptions,

    live: SequenceSet,
    subjects: Subjects,
    superseded: Superseded,
    bytes: u64,
    last: u64,
    last_time: Time,
    /// The sequence whose time this is. It lags `live.first()` only after a failed read.
    first_time: (u64, Time),
    lost: Lost,
    newly_lost: Vec<Sequence>,

    pages: pages::Pages,
    windows: reads::Windows,
    /// In the order of their messages.
    segments: Vec<Segment>,
    journal: journal::Journal,
    checkpoints: checkpoint::Checkpoints,
    upkeep: upkeep::Upkeep,
    compression: compression::Compression,
    history: history::History,
    /// Whether other replicas have this log too, so that damage is repaired and not logged as lost.
    has_peers: bool,
    wounds: repair::Wounds,
    staging: staging::Staging,
    captures: Vec<capture::Request>,
    stopped: bool,
}

/// A file of messages, with its index file.
#[derive(Debug, Clone, Copy)]
struct Segment {
    id: u64,
    /// Where its last batch or record ends.
    len: u64,
    index_len: u64,
    /// Its last batch; 0 if that is known to be committed.
    last_batch: u64,
    /// How many erased messages it still holds.
    erasures: u64,
}

impl Store {
    /// A store in memory. It answers as one on disk does, but for [`size_of`](Self::size_of). Its
    /// [`Write`]s do nothing, and it needs no upkeep.
    pub fn memory() -> Self {
        Self::new(None)
    }

    pub(crate) fn new(files: Option<Arc<LogFiles>>) -> Self {
        Self {
            options: files.as_ref().map(|files| files.shared.options).unwrap_or_default(),
            files,
            live: SequenceSet::default(),
            subjects: Subjects::default(),
            superseded: Superseded::default(),
            bytes: 0,
            last: 0,
            last_time: Time(0),
            first_time: (0, Time(0)),
            lost: Lost::default(),
            newly_lost: Vec::new(),
            pages: pages::Pages::default(),
            windows: reads::Windows::default(),
            segments: Vec::new(),
            journal: journal::Journal::new(),
            checkpoints: checkpoint::Checkpoints::default(),
            upkeep: upkeep::Upkeep::default(),
            compression: compression::Compression::default(),
            history: history::History::default(),
            has_peers: false,
            wounds: repair::Wounds::default(),
            staging: staging::Staging::default(),
            captures: Vec::new(),
            stopped: false,
        }
    }

    /// The store in figures.
    pub fn state(&self) -> State {
        let first = self.live.first();
        State {
            messages: self.live.len(),
            bytes: self.bytes,
            first: Sequence(first.unwrap_or(if self.last == 0 { 0 } else { self.last + 1 })),
            first_time: first.map_or(Time(0), |_| self.first_time.1),
            last: Sequence(self.last),
            last_time: self.last_time,
            subjects: self.subjects.len() as u64,
            deleted: first.map_or(0, |first| self.last + 1 - first - self.live.len()),
        }
    }

    /// What a message counts for in [`State::bytes`]: what nats-server counts in the same kind of store.
    #[inline]
    pub fn size_of(&self, subject: &[u8], headers: &[u8], payload: &[u8]) -> u64 {
        match &self.files {
            Some(files) => files.size_of(subject, headers, payload),
            None => message::memory_size(subject, headers, payload),
        }
    }

    /// Whether there is a message at `seq`.
    #[inline]
    pub fn contains(&self, seq: Sequence) -> bool {
        self.live.contains(seq.0)
    }

    /// The runs of sequences from the first message to [`State::last`] that have no message.
    pub fn deleted(&self) -> impl Iterator<Item = RangeInclusive<Sequence>> {
        let mut from = self.live.first();
        std::iter::from_fn(move || {
            let start = Some(self.live.next_absent(from?)).filter(|&start| start <= self.last)?;
            from = self.live.next(start);
            Some(Sequence(start)..=Sequence(from.map_or(self.last, |next| next - 1)))
        })
    }

    fn segment_mut(&mut self, id: u64) -> Option<&mut Segment> {
        self.segments.iter_mut().rev().find(|segment| segment.id == id)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dir = self.files.as_ref().map(|files| &files.dir);
        f.debug_struct("Store").field("dir", &dir).field("state", &self.state()).finish()
    }
}
