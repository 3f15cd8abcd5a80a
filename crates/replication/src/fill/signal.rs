//! What the two ends of a fill say. Each signal is a kind, a round, numbers, and perhaps bytes.

use bytes::{BufMut, Bytes};
use gnatwire_store::{Records, Sequence};

use crate::wire::{Malformed, Reader};

/// A part of the capture as of batch `index`. An empty one only asks for an answer.
#[derive(Debug)]
pub(super) struct Piece {
    pub index: u64,
    pub term: u64,
    pub total: u64,
    pub offset: u64,
    pub bytes: Bytes,
}

#[derive(Debug)]
pub(super) enum Signal {
    Probe,
    Records(Records),
    Piece(Piece),
    /// The answer to any of those: the sequence staged, and how much of the capture has come.
    Progress {
        staged: u64,
        received: u64,
    },
    /// The answer to a piece, once the log durably has its batch.
    Holds {
        index: u64,
    },
}

impl Signal {
    /// An answer repeats the `round` of what it answers.
    pub(super) fn encode(&self, round: u64) -> Bytes {
        let (kind, numbers, bytes): (u8, &[u64], &[u8]) = match self {
            Self::Probe => (0, &[], &[]),
            Self::Records(it) => (1, &[it.after.0, it.through.0], &it.bytes),
            Self::Piece(it) => (2, &[it.index, it.term, it.total, it.offset], &it.bytes),
            Self::Progress { staged, received } => (3, &[*staged, *received], &[]),
            Self::Holds { index } => (4, &[*index], &[]),
        };
        let mut out = Vec::with_capacity(9 + 8 * numbers.len() + bytes.len());
        out.put_u8(kind);
        [round].iter().chain(numbers).for_each(|&number| out.put_u64_le(number));
        out.put_slice(bytes);
        out.into()
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<(u64, Self), Malformed> {
        let from = &mut Reader(Bytes::copy_from_slice(bytes));
        let (kind, round) = (from.u8()?, from.u64()?);
        let signal = match kind {
            0 => Self::Probe,
            1 => {
                let (after, through) = (Sequence(from.u64()?), Sequence(from.u64()?));
                Self::Records(Records { after, through, bytes: from.rest() })
            }
            2 => Self::Piece(Piece {
                index: from.count()?,
                term: from.count()?,
                total: from.count()?,
                offset: from.count()?,
                bytes: from.rest(),
            }),
            3 => Self::Progress { staged: from.u64()?, received: from.count()? },
            4 => Self::Holds { index: from.count()? },
            _ => return Err(Malformed),
        };
        from.end((round, signal))
    }
}
