//! A part of the set, in whichever of three forms is smallest.

use std::ops::Range;

pub(super) const SPAN: u64 = 4096;
pub(super) const WORDS: usize = SPAN as usize / 64;
/// A list is smaller than a bitmap up to twice this; the gap keeps a chunk from flipping often.
const FEW: usize = 128;

/// The members among `SPAN` neighbouring sequences. Never empty.
#[derive(Debug, Clone)]
pub(super) enum Chunk {
    Run(Range<u16>),
    List(Vec<u16>),
    Bits(u16, Box<[u64; WORDS]>),
}

impl Chunk {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::List(list) => list.len(),
            Self::Bits(len, _) => usize::from(*len),
        }
    }

    /// The first member from `at` on.
    pub(super) fn next(&self, at: u16) -> Option<u16> {
        match self {
            Self::Run(run) => Some(at.max(run.start)).filter(|&at| at < run.end),
            Self::List(list) => list.get(list.partition_point(|&it| it < at)).copied(),
            Self::Bits(_, words) => (at / 64..WORDS as u16).find_map(|word| {
                let mask = if word == at / 64 { u64::MAX << (at % 64) } else { u64::MAX };
                let bits = words[usize::from(word)] & mask;
                (bits != 0).then(|| word * 64 + bits.trailing_zeros() as u16)
            }),
        }
    }

    pub(super) fn contains(&self, at: u16) -> bool {
        match self {
            Self::Run(run) => run.contains(&at),
            Self::List(list) => list.binary_search(&at).is_ok(),
            Self::Bits(_, words) => words[usize::from(at / 64)] >> (at % 64) & 1 == 1,
        }
    }

    /// How many members are below `at`, which may be `SPAN`.
    pub(super) fn rank(&self, at: u16) -> usize {
        match self {
            _ if u64::from(at) == SPAN => self.len(),
            Self::Run(run) => (run.start..at.min(run.end)).len(),
            Self::List(list) => list.partition_point(|&it| it < at),
            Self::Bits(_, words) => {
                let (whole, rest) = words.split_at(usize::from(at / 64));
                let partial = (rest[0] & !(u64::MAX << (at % 64))).count_ones();
                (whole.iter().map(|word| word.count_ones()).sum::<u32>() + partial) as usize
            }
        }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = u16> {
        std::iter::successors(self.next(0), |&at| self.next(at + 1))
    }

    pub(super) fn words(&self) -> [u64; WORDS] {
        let mut words = [0; WORDS];
        match self {
            Self::Run(run) => {
                let below = |end: u16, word: usize| {
                    let bits = usize::from(end).saturating_sub(word * 64) as u32;
                    !u64::MAX.unbounded_shl(bits)
                };
                words = std::array::from_fn(|word| below(run.end, word) & !below(run.start, word));
            }
            Self::List(list) => {
                list.iter().for_each(|at| words[usize::from(at / 64)] |= 1 << (at % 64));
            }
            Self::Bits(_, bits) => words = **bits,
        }
        words
    }

    /// What is left without the members of `other`, if anything is.
    pub(super) fn without(&self, other: &Self) -> Option<Self> {
        let (own, other) = (self.words(), other.words());
        let words: [u64; WORDS] = std::array::from_fn(|word| own[word] & !other[word]);
        let len = words.iter().map(|word| word.count_ones() as u16).sum();
        let mut left = Self::Bits(len, words.into());
        let first = left.next(0)?;
        if left.rank(first + len) == left.len() {
            left = Self::Run(first..first + len);
        } else if left.len() <= FEW {
            left.reshape();
        }
        Some(left)
    }

    /// Turns it into a list or a bitmap, whichever suits its size.
    pub(super) fn reshape(&mut self) {
        *self = if self.len() <= FEW {
            Self::List(self.members().collect())
        } else {
            Self::Bits(self.len() as u16, self.words().into())
        };
    }

    /// `at` is above every member.
    #[inline]
    pub(super) fn push(&mut self, at: u16) {
        match self {
            Self::Run(run) if run.end == at => run.end += 1,
            Self::List(list) if list.len() < 2 * FEW => list.push(at),
            Self::Bits(len, words) => {
                words[usize::from(at / 64)] |= 1 << (at % 64);
                *len += 1;
            }
            _ => {
                self.reshape();
                self.push(at);
            }
        }
    }

    /// `at` is a member.
    pub(super) fn remove(&mut self, at: u16) {
        match self {
            Self::Run(run) if run.start == at => run.start += 1,
            Self::Run(_) => {
                self.reshape();
                self.remove(at);
            }
            Self::List(list) => {
                list.remove(list.partition_point(|&it| it < at));
                list.shrink_to(2 * list.len() + 8);
            }
            Self::Bits(len, words) => {
                words[usize::from(at / 64)] &= !(1 << (at % 64));
                *len -= 1;
                if usize::from(*len) < FEW / 2 {
                    self.reshape();
                }
            }
        }
    }
}
