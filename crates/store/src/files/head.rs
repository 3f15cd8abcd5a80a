//! The `head` file: a log's id, its term and vote, and how far it is known to be synced. Each is
//! there twice, a sector apart.

use std::io;

use super::log_files::LogFiles;
use super::{if_present, read_up_to};
use crate::format::fields::Fields;
use crate::format::{Magic, STAMP_LEN, sealed, unsealed};
use crate::{DiskFile, LogId, StoreError};

pub(crate) const NAME: &str = "head";
const COPIES: [usize; 2] = [0, 512];
const VOTE: usize = STAMP_LEN;
const MARK: usize = VOTE + 20;
const COPY_LEN: usize = MARK + 20;

/// What a replica has promised in elections. A log that has taken part in none has the default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Vote {
    /// The latest term that it has seen.
    pub term: u64,
    /// Whom it voted for in that term, or 0.
    pub candidate: u64,
}

impl Vote {
    fn encode(self) -> Vec<u8> {
        sealed([self.term.to_le_bytes(), self.candidate.to_le_bytes()].concat())
    }

    fn decode(copy: &[u8]) -> Option<Self> {
        let mut fields = Fields(unsealed(copy.get(VOTE..MARK)?)?);
        Some(Self { term: fields.u64()?, candidate: fields.u64()? })
    }
}

/// How far the log is known to be synced. It is kept outside the segments, so that it outlives them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark {
    pub(crate) index: u64,
    /// The segment that batch `index` was written to.
    pub(crate) segment: u64,
}

impl Mark {
    fn encode(self) -> Vec<u8> {
        sealed([self.index.to_le_bytes(), self.segment.to_le_bytes()].concat())
    }

    fn decode(copy: &[u8]) -> Option<Self> {
        let mut fields = Fields(unsealed(copy.get(MARK..)?)?);
        Some(Self { index: fields.u64()?, segment: fields.u64()? })
    }
}

/// The contents for a new log.
pub(crate) fn initial(id: LogId) -> Vec<u8> {
    let copy = [Magic::Head.stamp(id), Vote::default().encode(), Mark::default().encode()].concat();
    [&copy[..], &[0; COPIES[1] - COPY_LEN], &copy].concat()
}

fn read_copies(file: &dyn DiskFile) -> io::Result<[Vec<u8>; 2]> {
    let bytes = read_up_to(file, 0, (COPIES[1] + COPY_LEN) as u64)?;
    Ok(COPIES.map(|at| bytes.get(at..at + COPY_LEN).unwrap_or_default().to_vec()))
}

/// The vote and the synced-up-to mark.
pub(crate) fn read(files: &LogFiles) -> Result<(Vote, Mark), StoreError> {
    let (path, file) = (files.dir.join(NAME), if_present(files.open(NAME))?);
    let file = file.ok_or_else(|| StoreError::damaged(&path, "the file is missing"))?;
    let copies = read_copies(&*file)?;
    let mut stamped = false;
    for copy in &copies {
        stamped |= Magic::Head.check(copy, files.id, &path)?;
    }
    let vote = copies.iter().find_map(|copy| Vote::decode(copy)).filter(|_| stamped);
    let vote =
        vote.ok_or_else(|| StoreError::damaged(&path, "both copies fail their checksums"))?;
    // One sync covers both marks, so a power cut may tear both. The batches have marks of their own.
    let marks = copies.iter().filter_map(|copy| Mark::decode(copy));
    Ok((vote, marks.max().unwrap_or_default()))
}

pub(crate) fn write_mark(files: &LogFiles, mark: Mark) -> io::Result<()> {
    let file = files.open(NAME)?;
    for at in COPIES {
        file.write_at((at + MARK) as u64, &mark.encode())?;
    }
    file.sync()
}

/// Writes one copy at a time, a damaged one first, so that one is always intact.
pub(crate) fn write_vote(files: &LogFiles, vote: Vote) -> io::Result<()> {
    let (file, mut order) = (files.open(NAME)?, COPIES);
    if Vote::decode(&read_copies(&*file)?[1]).is_none() {
        order.reverse();
    }
    order.into_iter().try_for_each(|at| {
        file.write_at((at + VOTE) as u64, &vote.encode())?;
        file.sync()
    })
}
