//! A segment or pack that will not change again, compressed in blocks. It reads as the plain file
//! did, so offsets, indexes and checksums hold as they are.
//!
//! It is a stamp, a table, the blocks, the table again, and the plain length. The table is the plain
//! length, where each block ends, and a checksum. A block that cannot be decoded reads as zeros.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::log_files::{COMPRESSED, LogFiles, Part, segment_name};
use super::reserve::Need;
use super::{if_present, read_up_to};
use crate::DiskFile;
use crate::format::{Magic, STAMP_LEN, sealed, unsealed};

const BLOCK: u64 = 32 << 10;

fn table_len(plain_len: u64) -> u64 {
    8 + 8 * plain_len.div_ceil(BLOCK) + 4
}

#[derive(Debug)]
pub(super) struct Compressed {
    file: Arc<dyn DiskFile>,
    plain_len: u64,
    /// Where the first block starts, and then where each ends.
    bounds: Vec<u64>,
    /// The block that was last read, and its number.
    last: Mutex<(Vec<u8>, Option<u64>)>,
}

impl Compressed {
    /// With both tables damaged it reads as empty.
    pub(super) fn open(file: Arc<dyn DiskFile>) -> io::Result<Self> {
        let size = file.size()?;
        let mut table = read_table(&*file, STAMP_LEN as u64, size, |_| Some(STAMP_LEN as u64))?;
        if table.is_none() {
            let end = size.saturating_sub(8);
            table = read_table(&*file, end, size, |len| end.checked_sub(len))?;
        }
        let mut bounds = table.unwrap_or_else(|| vec![0]);
        let plain_len = bounds[0];
        bounds[0] = STAMP_LEN as u64 + table_len(plain_len);
        Ok(Self { file, plain_len, bounds, last: Mutex::default() })
    }

    fn decode(&self, number: u64, block: &mut Vec<u8>) -> io::Result<()> {
        block.clear();
        block.resize(BLOCK.min(self.plain_len - number * BLOCK) as usize, 0);
        let Some(&[start, end]) = self.bounds.get(number as usize..number as usize + 2) else {
            return Ok(());
        };
        let bytes = read_up_to(&*self.file, start, end.saturating_sub(start).min(2 * BLOCK))?;
        let fits = minlz::s2::decode_len(&bytes).is_ok_and(|(len, _)| len == block.len());
        if !fits || minlz::s2::decode_into(block, &bytes).is_err() {
            block.fill(0);
        }
        Ok(())
    }
}

/// The numbers of the table whose plain length is at `length_at`, and which `starts` where that says.
fn read_table(
    file: &dyn DiskFile,
    length_at: u64,
    size: u64,
    starts: impl FnOnce(u64) -> Option<u64>,
) -> io::Result<Option<Vec<u64>>> {
    let Ok(plain_len) = read_up_to(file, length_at, 8)?.try_into() else { return Ok(None) };
    let len = table_len(u64::from_le_bytes(plain_len));
    let Some(start) = starts(len).filter(|_| len <= size) else { return Ok(None) };
    let bytes = read_up_to(file, start, len)?;
    let body = unsealed(&bytes).filter(|body| body.starts_with(&plain_len));
    Ok(body.map(|body| body.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()))
}

impl DiskFile for Compressed {
    fn size(&self) -> io::Result<u64> {
        Ok(self.plain_len)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut last, mut done) = (self.last.lock(), 0);
        let (block, held) = &mut *last;
        while done < buffer.len()
            && let Some(at) = offset.checked_add(done as u64).filter(|&at| at < self.plain_len)
        {
            if held.take() != Some(at / BLOCK) {
                self.decode(at / BLOCK, block)?;
            }
            *held = Some(at / BLOCK);
            let part = &block[(at % BLOCK) as usize..];
            let len = part.len().min(buffer.len() - done);
            buffer[done..done + len].copy_from_slice(&part[..len]);
            done += len;
        }
        Ok(done)
    }

    fn write_at(&self, _offset: u64, _bytes: &[u8]) -> io::Result<()> {
        Err(read_only())
    }

    fn allocate(&self, _start: u64, _end: u64) -> io::Result<()> {
        Err(read_only())
    }

    fn truncate(&self, _size: u64) -> io::Result<()> {
        Err(read_only())
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.file.try_lock()
    }
}

fn read_only() -> io::Error {
    io::Error::other("a compressed file cannot be changed")
}

impl LogFiles {
    /// Puts a compressed file in the place of the first `len` bytes of a plain one, if there is one.
    /// A crash in between leaves both, and the plain one counts.
    pub(crate) fn compress(&self, segment: u64, len: u64) -> io::Result<()> {
        let name = segment_name(segment, Part::Data);
        let Some(plain) = if_present(self.open_plain(&name))? else { return Ok(()) };
        let (len, mut encoder) = (len.min(plain.size()?), minlz::s2::Encoder::new());
        let start = STAMP_LEN as u64 + table_len(len);
        let (mut table, mut blocks) = (len.to_le_bytes().to_vec(), Vec::new());
        for at in (0..len).step_by(BLOCK as usize) {
            blocks.extend(encoder.encode(&read_up_to(&*plain, at, BLOCK.min(len - at))?));
            table.extend((start + blocks.len() as u64).to_le_bytes());
        }
        let (stamp, table) = (Magic::Compressed.stamp(self.id), sealed(table));
        let bytes = [&stamp[..], &table, &blocks, &table, &len.to_le_bytes()].concat();
        let fill = |file: &dyn DiskFile| file.write_at(0, &bytes);
        self.replace(&format!("{name}{COMPRESSED}"), bytes.len() as u64, Need::Copying, fill)?;
        self.remove(&name)?;
        self.sync_dir()
    }

    /// Makes a file plain again, so that it can be written to.
    pub(crate) fn decompress(&self, segment: u64) -> io::Result<()> {
        let name = segment_name(segment, Part::Data);
        if if_present(self.open_plain(&name))?.is_none() {
            let bytes = super::read_rest(&*self.open(&name)?, 0)?;
            self.replace(&name, bytes.len() as u64, Need::Copying, |file| {
                file.write_at(0, &bytes)
            })?;
            self.remove(&format!("{name}{COMPRESSED}"))?;
        }
        self.reopen(segment);
        Ok(())
    }
}
