//! A Bloom filter over the tokens of a page's subjects, which lets a search skip the page unread.
//!
//! A token is hashed with its position, so a filter with wildcards can ask for those that it does name.

use gnatwire_subject::Filter;
use smallvec::{SmallVec, smallvec};

use crate::format::fields::{Fields, put_number};

const WORDS: usize = 16;

/// A power of two of words.
#[derive(Debug, Clone)]
pub(crate) struct Summary(SmallVec<[u64; 2]>);

/// What a subject must have to match one filter.
#[derive(Debug)]
pub(crate) struct Probe(SmallVec<[u64; 8]>);

/// FNV-1a and a final mix. Checkpoints hold summaries, so this is part of the format.
fn hash(position: usize, token: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let hash = token.iter().fold(0xcbf2_9ce4_8422_2325 ^ (position as u64) << 32, step);
    (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Probe {
    pub(crate) fn of(filter: &Filter) -> Self {
        let named = filter.tokens().enumerate().filter(|(_, token)| !matches!(*token, "*" | ">"));
        Self(named.map(|(position, token)| hash(position, token.as_bytes())).collect())
    }

    pub(crate) fn of_subject(subject: &[u8]) -> Self {
        Self(hashes(subject).collect())
    }
}

fn hashes(subject: &[u8]) -> impl Iterator<Item = u64> {
    subject.split(|&byte| byte == b'.').enumerate().map(|(position, token)| hash(position, token))
}

impl Summary {
    /// One that rules nothing out.
    pub(crate) fn unknown() -> Self {
        Self(smallvec![u64::MAX])
    }

    /// The smallest that still rules out most of what `subjects` lack.
    pub(crate) fn of<'a>(subjects: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut words = [0u64; WORDS];
        for (word, bit) in subjects.flat_map(hashes).flat_map(|hash| bits(hash, WORDS)) {
            words[word] |= bit;
        }
        let set = words.iter().map(|word| word.count_ones() as usize).sum::<usize>();
        let len = (set / 8).next_power_of_two().clamp(2, WORDS);
        let folded = |at| words[at..].iter().step_by(len).fold(0, |all, word| all | word);
        Self((0..len).map(folded).collect())
    }

    pub(crate) fn may_hold(&self, probe: &Probe) -> bool {
        let mut wanted = probe.0.iter().flat_map(|&hash| bits(hash, self.0.len()));
        wanted.all(|(word, bit)| self.0[word] & bit != 0)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put_number(out, self.0.len() as u64);
        out.extend(self.0.iter().flat_map(|word| word.to_le_bytes()));
    }

    pub(crate) fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let len = fields.number().filter(|len| len.is_power_of_two())?;
        (0..len).map(|_| fields.u64()).collect::<Option<_>>().map(Self)
    }
}

fn bits(hash: u64, words: usize) -> [(usize, u64); 2] {
    [hash >> 48, hash >> 32].map(|bit| ((bit / 64) as usize & (words - 1), 1 << (bit % 64)))
}
