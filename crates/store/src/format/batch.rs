//! A batch: one entry of the log. Header, messages, control records, those again, the header again.

use std::ops::Range;

use super::fields::Fields;
use super::{Salt, checksum};

pub(crate) const HEADER_LEN: usize = 64;
/// The kind of a batch of messages and control records.
pub(crate) const RECORDS: u32 = 1;
/// From here on, a header is the same on every replica.
pub(crate) const PORTABLE: usize = 16;
const LEADING: [u8; 4] = *b"\xf1gw[";
const TRAILING: [u8; 4] = *b"\xf1gw]";

/// A place in the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) segment: u64,
    pub(crate) offset: u64,
}

#[derive(Debug, Clone)]
pub(crate) struct Header {
    pub(crate) kind: u32,
    pub(crate) index: u64,
    pub(crate) term: u64,
    /// Every batch up to this index had been synced when this one was sealed.
    pub(crate) synced: u64,
    /// The sequences that it gives out or skips.
    pub(crate) sequences: Range<u64>,
    pub(crate) messages_len: u32,
    pub(crate) controls_len: u32,
    pub(crate) controls_sum: u32,
}

impl Header {
    /// The length of the whole batch.
    pub(crate) fn batch_len(&self) -> usize {
        2 * HEADER_LEN + self.messages_len as usize + 2 * self.controls_len as usize
    }

    /// Both copies, for a batch that starts at `start`.
    pub(crate) fn encode(&self, start: Position, salt: Salt) -> [[u8; HEADER_LEN]; 2] {
        let mut bytes = [0; HEADER_LEN];
        bytes[8..16].copy_from_slice(&self.synced.to_le_bytes());
        let wide = [self.index, self.term, self.sequences.start, self.sequences.end];
        for (field, value) in bytes[PORTABLE..48].chunks_exact_mut(8).zip(wide) {
            field.copy_from_slice(&value.to_le_bytes());
        }
        let narrow = [self.kind, self.messages_len, self.controls_len, self.controls_sum];
        for (field, value) in bytes[48..].chunks_exact_mut(4).zip(narrow) {
            field.copy_from_slice(&value.to_le_bytes());
        }
        [LEADING, TRAILING].map(|magic| {
            bytes[..4].copy_from_slice(&magic);
            let sum = placed_checksum(&bytes, start, salt);
            bytes[4..8].copy_from_slice(&sum.to_le_bytes());
            bytes
        })
    }

    /// Either copy, if `bytes` start with an intact one that was written at `at`; and the offset at
    /// which its batch starts.
    pub(crate) fn decode(bytes: &[u8], at: Position, salt: Salt) -> Option<(u64, Self)> {
        let bytes = bytes.first_chunk::<HEADER_LEN>()?;
        let mut fields = Fields(bytes);
        let magic = fields.array().filter(|magic| [LEADING, TRAILING].contains(magic))?;
        let (sum, synced) = (fields.u32()?, fields.u64()?);
        let header = Self { synced, ..Self::decode_portable(&mut fields)? };
        let before = if magic == LEADING { 0 } else { header.batch_len() - HEADER_LEN };
        let start = Position { offset: at.offset.checked_sub(before as u64)?, ..at };
        (placed_checksum(bytes, start, salt) == sum).then_some((start.offset, header))
    }

    /// The part that replicas share, unchecked.
    pub(crate) fn decode_portable(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            synced: 0,
            index: fields.u64()?,
            term: fields.u64()?,
            sequences: fields.u64()?..fields.u64()?,
            kind: fields.u32()?,
            messages_len: fields.u32()?,
            controls_len: fields.u32()?,
            controls_sum: fields.u32()?,
        })
    }

    /// Which of the batch's bytes replicas exchange: none of an empty one.
    pub(crate) fn portable(&self) -> Range<usize> {
        match self.messages_len as usize + self.controls_len as usize {
            0 => 0..0,
            len => PORTABLE..HEADER_LEN + len,
        }
    }

    /// Every intact copy of a header in `bytes`, which lie at `at`.
    pub(crate) fn scan(
        bytes: &[u8],
        at: Position,
        salt: Salt,
    ) -> impl Iterator<Item = (u64, Self)> {
        memchr::memchr_iter(LEADING[0], bytes).filter_map(move |skip| {
            Self::decode(&bytes[skip..], Position { offset: at.offset + skip as u64, ..at }, salt)
        })
    }
}

/// The position is in the checksum, so a header is valid only where it was written.
fn placed_checksum(header: &[u8; HEADER_LEN], start: Position, salt: Salt) -> u32 {
    let mut bytes = [0; 76];
    bytes[..4].copy_from_slice(&header[..4]);
    bytes[4..60].copy_from_slice(&header[8..]);
    bytes[60..68].copy_from_slice(&start.segment.to_le_bytes());
    bytes[68..].copy_from_slice(&start.offset.to_le_bytes());
    checksum(&bytes) ^ salt.0
}
