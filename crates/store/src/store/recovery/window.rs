//! A segment, read a part at a time. Opening then takes the memory of a batch and not of a segment,
//! which the allocator would keep for each thread that has ever opened a log.

use std::io;

use crate::DiskFile;
use crate::files::read_up_to;
use crate::format::Salt;
use crate::format::batch::{HEADER_LEN, Header, Position};

const STEP: u64 = 128 << 10;

pub(super) struct Window<'a> {
    /// A segment without a file is empty.
    file: Option<&'a dyn DiskFile>,
    size: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl<'a> Window<'a> {
    pub(super) fn new(file: Option<&'a dyn DiskFile>) -> io::Result<Self> {
        let size = file.map_or(Ok(0), DiskFile::size)?;
        Ok(Self { file, size, start: 0, bytes: Vec::new() })
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    /// `len` bytes, or fewer if the file ends first.
    pub(super) fn get(&mut self, offset: u64, len: u64) -> io::Result<&[u8]> {
        let len = len.min(self.size.saturating_sub(offset));
        let Some(file) = self.file.filter(|_| len > 0) else { return Ok(&[]) };
        if offset < self.start || offset + len > self.start + self.bytes.len() as u64 {
            self.bytes = Vec::new();
            self.bytes = read_up_to(file, offset, len.max(STEP).min(self.size - offset))?;
            self.start = offset;
        }
        let rest = &self.bytes[(offset - self.start) as usize..];
        Ok(&rest[..rest.len().min(len as usize)])
    }

    /// The batch that a header at `at` announces; nothing if there is no such header.
    pub(super) fn batch(&mut self, at: Position, salt: Salt) -> io::Result<&[u8]> {
        let header = Header::decode(self.get(at.offset, HEADER_LEN as u64)?, at, salt);
        let header = header.filter(|(start, _)| *start == at.offset);
        self.get(at.offset, header.map_or(0, |(_, header)| header.batch_len() as u64))
    }

    /// All from `offset` on; nothing if that is only unused space.
    pub(super) fn rest(&mut self, offset: u64) -> io::Result<&[u8]> {
        let len = if self.is_zero_from(offset)? { 0 } else { u64::MAX };
        self.get(offset, len)
    }

    pub(super) fn is_zero_from(&mut self, offset: u64) -> io::Result<bool> {
        for offset in (offset..self.size).step_by(STEP as usize) {
            if !is_zero(self.get(offset, STEP)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(super) fn is_zero(bytes: &[u8]) -> bool {
    const ZEROS: [u8; 4096] = [0; 4096];
    bytes.chunks(ZEROS.len()).all(|chunk| *chunk == ZEROS[..chunk.len()])
}
