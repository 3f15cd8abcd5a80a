//! What replicas say in a repair: a kind, a nonce, a count of sequences, those, and perhaps records.

use bytes::{BufMut, Bytes};
use gnatwire_store::Sequence;

use crate::wire::{Malformed, Reader};

/// The most messages asked for at once.
pub(super) const MAX_ASKED: usize = 256;

#[derive(Debug)]
pub(super) enum Signal {
    Ask(Vec<Sequence>),
    /// What it has no good copy of, and the records of some others.
    Answer {
        lacks: Vec<Sequence>,
        records: Bytes,
    },
}

impl Signal {
    pub(super) fn encode(&self, nonce: u64) -> Bytes {
        let (kind, sequences, records) = match self {
            Self::Ask(asked) => (0, asked, &[][..]),
            Self::Answer { lacks, records } => (1, lacks, &records[..]),
        };
        let mut out = vec![kind];
        out.put_u64_le(nonce);
        out.put_u32_le(sequences.len() as u32);
        sequences.iter().for_each(|seq| out.put_u64_le(seq.0));
        out.put_slice(records);
        out.into()
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<(u64, Self), Malformed> {
        let from = &mut Reader(Bytes::copy_from_slice(bytes));
        let (is_answer, nonce) = (from.flag()?, from.u64()?);
        let count = Some(from.len()?).filter(|&count| count <= MAX_ASKED).ok_or(Malformed)?;
        let sequences = (0..count).map(|_| from.u64().map(Sequence)).collect::<Result<_, _>>()?;
        let signal = match is_answer {
            true => Self::Answer { lacks: sequences, records: from.rest() },
            false => Self::Ask(sequences),
        };
        from.end((nonce, signal))
    }
}
