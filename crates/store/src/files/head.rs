//! The `head` file: a log's id, and how far it is known to be synced. Both are there twice, a sector
//! apart.

use std::io;

use super::log_files::{LogFiles, Part};
use super::{if_present, read_up_to};
use crate::format::fields::Fields;
use crate::format::{Magic, STAMP_LEN, sealed, unsealed};
use crate::{DiskFile, LogId, StoreError};

pub(crate) const NAME: &str = "head";
const COPIES: [usize; 2] = [0, 512];
const MARK: usize = STAMP_LEN;
/// A second mark, which a replica writes after every sync and does not wait for.
const RECENT: usize = MARK + MARK_LEN;
const MARK_LEN: usize = 20;
const COPY_LEN: usize = RECENT + MARK_LEN;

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

    fn decode(copy: &[u8], at: usize) -> Option<Self> {
        let mut fields = Fields(unsealed(copy.get(at..at + MARK_LEN)?)?);
        Some(Self { index: fields.u64()?, segment: fields.u64()? })
    }
}

/// The contents for a new log.
pub(crate) fn initial(id: LogId) -> Vec<u8> {
    let copy = [Magic::Head.stamp(id), Mark::default().encode().repeat(2)].concat();
    [&copy[..], &[0; COPIES[1] - COPY_LEN], &copy].concat()
}

fn read_copies(file: &dyn DiskFile) -> io::Result<[Vec<u8>; 2]> {
    let bytes = read_up_to(file, 0, (COPIES[1] + COPY_LEN) as u64)?;
    Ok(COPIES.map(|at| bytes.get(at..at + COPY_LEN).unwrap_or_default().to_vec()))
}

/// The synced-up-to mark that was made durable, and the highest of any kind.
pub(crate) fn read(files: &LogFiles) -> Result<(Mark, Mark), StoreError> {
    let (path, file) = (files.dir.join(NAME), if_present(files.open(NAME))?);
    let file = file.ok_or_else(|| StoreError::damaged(&path, "the file is missing"))?;
    let copies = read_copies(&*file)?;
    let mut stamped = false;
    for copy in &copies {
        stamped |= Magic::Head.check(copy, files.id, &path)?;
    }
    if !stamped {
        return Err(StoreError::damaged(&path, "both copies fail their checksums"));
    }
    // One sync covers both marks, so a power cut may tear both. The batches have marks of their own.
    let highest =
        |at| copies.iter().filter_map(|it| Mark::decode(it, at)).max().unwrap_or_default();
    Ok((highest(MARK), highest(MARK).max(highest(RECENT))))
}

pub(crate) fn write_mark(files: &LogFiles, mark: Mark) -> io::Result<()> {
    let file = files.open(NAME)?;
    for at in COPIES {
        file.write_at((at + MARK) as u64, &mark.encode())?;
    }
    file.sync()
}

/// Takes back every higher mark, before the batches that they cover are discarded.
pub(crate) fn lower_marks(files: &LogFiles, mark: Mark) -> io::Result<()> {
    files.open(NAME)?.write_at(RECENT as u64, &mark.encode())?;
    write_mark(files, mark)
}

/// Writes a mark without syncing it. It outlives the process, and often the power.
pub(crate) fn note_mark(files: &LogFiles, mark: Mark) -> io::Result<()> {
    // No segment has the number 0.
    let file = files.cached(0, Part::Data, |files, _| files.open(NAME))?;
    file.write_at(RECENT as u64, &mark.encode())
}
