//! The two checkpoint files. Each is a chain of frames: one whole checkpoint, then changes to it.
//!
//! A frame goes to the first file, and only when that is synced to the second. So at every moment
//! one file is whole, and at rest either can stand in for the other.

use std::io;

use super::log_files::LogFiles;
use super::reserve::Need;
use super::{if_present, read_up_to};
use crate::format::fields::Fields;
use crate::format::{FIGURE_LIMIT, Magic, STAMP_LEN, checksum, unsealed};
use crate::{DiskFile, StoreError};

pub(crate) const NAMES: [&str; 2] = ["checkpoint.a", "checkpoint.b"];
/// A frame's length and generation.
const PREAMBLE: usize = 16;

/// Appends a frame, whose body `fill` writes.
pub(crate) fn put_frame(out: &mut Vec<u8>, generation: u64, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[[0; 8], generation.to_le_bytes()].concat());
    fill(out);
    let len = (out.len() + 4 - start) as u64;
    out[start..start + 8].copy_from_slice(&len.to_le_bytes());
    out.extend_from_slice(&checksum(&out[start..]).to_le_bytes());
}

/// Writes `bytes` at `offset` of both files; at 0, it replaces them.
pub(crate) fn write(files: &LogFiles, offset: u64, bytes: &[u8], need: Need) -> io::Result<()> {
    NAMES.into_iter().try_for_each(|name| {
        if offset == 0 {
            return files.replace(name, bytes.len() as u64, need, |file| file.write_at(0, bytes));
        }
        let file = files.open(name)?;
        files.shared.reserve.draw(need, || file.write_at(offset, bytes))?;
        file.sync()
    })
}

/// How much of a file is intact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    /// That of the last intact frame, or 0.
    pub(crate) generation: u64,
    pub(crate) first_frame_len: u64,
    pub(crate) len: u64,
    /// Whether something unreadable follows.
    ragged: bool,
}

fn walk(
    file: &dyn DiskFile,
    mut visit: impl FnMut(&[u8]) -> Result<(), StoreError>,
) -> Result<Extent, StoreError> {
    let (size, mut extent) = (file.size()?, Extent { len: STAMP_LEN as u64, ..Extent::default() });
    loop {
        let preamble = read_up_to(file, extent.len, PREAMBLE as u64)?;
        let mut fields = Fields(&preamble);
        let Some((len, generation)) = fields.u64().zip(fields.u64()) else { break };
        let follows = extent.generation == 0 || generation == extent.generation + 1;
        if !follows || generation >= FIGURE_LIMIT || len > size.saturating_sub(extent.len) {
            break;
        }
        let frame = read_up_to(file, extent.len, len)?;
        let Some(body) = unsealed(&frame).and_then(|frame| frame.get(PREAMBLE..)) else { break };
        visit(body)?;
        if extent.generation == 0 {
            extent.first_frame_len = len;
        }
        (extent.generation, extent.len) = (generation, extent.len + len);
    }
    Ok(Extent { ragged: extent.len != size || extent.generation == 0, ..extent })
}

/// Gives `apply` the frames of the better file. Returns its extent, and whether the other is the
/// same, so that frames may be appended to both.
pub(crate) fn read(
    files: &LogFiles,
    mut apply: impl FnMut(&[u8]) -> Option<()>,
) -> Result<(Extent, bool), StoreError> {
    let mut extents = [Extent::default(); 2];
    for (name, extent) in NAMES.into_iter().zip(&mut extents) {
        if let Some(file) = if_present(files.open(name))? {
            let stamp = read_up_to(&*file, 0, STAMP_LEN as u64)?;
            let stamped = Magic::Checkpoint.check(&stamp, files.id, &files.dir.join(name))?;
            *extent = walk(&*file, |_| Ok(()))?;
            extent.ragged |= !stamped;
        }
    }
    let [a, b] = extents;
    let (name, best) = if b.generation > a.generation { (NAMES[1], b) } else { (NAMES[0], a) };
    let path = files.dir.join(name);
    // No power cut tears the same frame in both.
    if a.ragged && b.ragged && a.generation == b.generation {
        return Err(StoreError::damaged(
            &path,
            "both copies of the checkpoint fail their checksums",
        ));
    }
    let malformed = || StoreError::damaged(&path, "a checkpoint is malformed");
    if best.generation > 0 {
        let applied = walk(&*files.open(name)?, |body| apply(body).ok_or_else(malformed))?;
        if applied.generation != best.generation {
            return Err(malformed());
        }
    }
    Ok((best, a == b))
}
