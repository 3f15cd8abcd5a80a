//! Bytes on disk. `docs/storage.md` has the same layouts as tables.

pub(crate) mod batch;
pub(crate) mod control;
pub(crate) mod fields;
pub(crate) mod message;

use std::path::Path;

use crate::{LogId, StoreError};
use fields::Fields;

/// The format that this release writes, and the newest that it reads.
pub(crate) const VERSION: u32 = 1;
pub(crate) const STAMP_LEN: usize = 32;
/// No length, offset or count of batches or files gets this far, so adding to one cannot overflow.
pub(crate) const FIGURE_LIMIT: u64 = 1 << 60;

#[inline]
pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    // A fuzzer could get no change past a real one.
    if cfg!(fuzzing) { 0x5a5a_5a5a } else { crc_fast::crc32_iscsi(bytes) }
}

/// Mixed into a log's checksums, so that neither another log's bytes nor a payload made to look like
/// a record is taken for one.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Salt(u32);

impl Salt {
    pub(crate) fn of(id: LogId) -> Self {
        Self(checksum(&id.0.to_le_bytes()))
    }
}

/// What a file is. Its first eight bytes say so.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Magic {
    Folder,
    Reserve,
    Head,
    Ballot,
    Owner,
    Segment,
    Pack,
    Compressed,
    Index,
    Checkpoint,
}

impl Magic {
    fn bytes(self) -> &'static [u8; 8] {
        match self {
            Self::Folder => b"gnatSTOR",
            Self::Reserve => b"gnatRSRV",
            Self::Head => b"gnatHEAD",
            Self::Ballot => b"gnatVOTE",
            Self::Owner => b"gnatNAME",
            Self::Segment => b"gnatSEGM",
            Self::Pack => b"gnatPACK",
            Self::Compressed => b"gnatS2BK",
            Self::Index => b"gnatINDX",
            Self::Checkpoint => b"gnatCKPT",
        }
    }

    /// How every file starts, in every version: magic, version, log id, checksum.
    pub(crate) fn stamp(self, id: LogId) -> Vec<u8> {
        sealed([&self.bytes()[..], &VERSION.to_le_bytes(), &id.0.to_le_bytes()].concat())
    }

    /// The version and log id, if `bytes` start with an intact stamp of this kind.
    pub(crate) fn read(self, bytes: &[u8]) -> Option<(u32, LogId)> {
        let mut fields = Fields(unsealed(bytes.get(..STAMP_LEN)?)?.strip_prefix(self.bytes())?);
        Some((fields.u32()?, LogId(u128::from_le_bytes(fields.array()?))))
    }

    /// Whether the stamp is intact. One of a newer format, or of another log, is an error.
    pub(crate) fn check(self, bytes: &[u8], id: LogId, path: &Path) -> Result<bool, StoreError> {
        match self.read(bytes) {
            Some((found, _)) if found > VERSION => {
                Err(StoreError::Newer { path: path.to_owned(), found })
            }
            Some((_, owner)) if owner != id => {
                Err(StoreError::damaged(path, format!("it belongs to log {owner}")))
            }
            stamp => Ok(stamp.is_some()),
        }
    }
}

/// `bytes`, then their checksum.
pub(crate) fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend_from_slice(&checksum(&bytes).to_le_bytes());
    bytes
}

pub(crate) fn unsealed(bytes: &[u8]) -> Option<&[u8]> {
    let (body, sum) = bytes.split_last_chunk()?;
    (checksum(body) == u32::from_le_bytes(*sum)).then_some(body)
}
