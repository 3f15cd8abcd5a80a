//! Which sequences have a message: at most a bit each, and far less where few or all do.

mod chunk;

use std::collections::BTreeMap;
use std::ops::Range;

use self::chunk::{Chunk, SPAN, WORDS};
use crate::format::fields::{Fields, put_numbers};

#[derive(Debug, Clone, Default)]
pub(crate) struct SequenceSet {
    chunks: BTreeMap<u64, Chunk>,
    len: u64,
    /// From the first member to past the last one pushed. If `len` fills it, no chunk is needed.
    bounds: Range<u64>,
}

fn split(seq: u64) -> (u64, u16) {
    (seq / SPAN, (seq % SPAN) as u16)
}

impl SequenceSet {
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn first(&self) -> Option<u64> {
        (self.len > 0).then_some(self.bounds.start)
    }

    #[inline]
    fn is_dense(&self) -> bool {
        self.len == self.bounds.end - self.bounds.start
    }

    #[inline]
    pub(crate) fn contains(&self, seq: u64) -> bool {
        let (key, at) = split(seq);
        self.bounds.contains(&seq)
            && (self.is_dense() || self.chunks.get(&key).is_some_and(|chunk| chunk.contains(at)))
    }

    /// `seq` is above every member.
    #[inline]
    pub(crate) fn push(&mut self, seq: u64) {
        let (key, at) = split(seq);
        match self.chunks.last_entry() {
            Some(mut last) if *last.key() == key => last.get_mut().push(at),
            _ => drop(self.chunks.insert(key, Chunk::Run(at..at + 1))),
        }
        self.bounds = self.first().unwrap_or(seq)..seq + 1;
        self.len += 1;
    }

    /// `run` is above every member.
    pub(crate) fn push_run(&mut self, run: Range<u64>) {
        let mut from = run.start;
        while from < run.end {
            self.push(from);
            from += 1;
            let more = from.next_multiple_of(SPAN).min(run.end) - from;
            if let Some(Chunk::Run(last)) = self.chunks.values_mut().next_back() {
                last.end += more as u16;
                (from, self.len) = (from + more, self.len + more);
                self.bounds.end = from;
            }
        }
    }

    /// Removes the members that `other` has too.
    pub(crate) fn subtract(&mut self, other: &Self) {
        for (key, other) in &other.chunks {
            let Some(own) = self.chunks.remove(key) else { continue };
            let left = own.without(other);
            self.len -= (own.len() - left.as_ref().map_or(0, Chunk::len)) as u64;
            self.chunks.extend(left.map(|left| (*key, left)));
        }
        let first = self
            .chunks
            .first_key_value()
            .and_then(|(key, it)| Some(key * SPAN + u64::from(it.next(0)?)));
        self.bounds.start = first.unwrap_or(self.bounds.end);
    }

    pub(crate) fn remove(&mut self, seq: u64) -> bool {
        let (key, at) = split(seq);
        let Some(chunk) = self.chunks.get_mut(&key).filter(|it| it.contains(at)) else {
            return false;
        };
        if chunk.len() == 1 {
            self.chunks.remove(&key);
        } else {
            chunk.remove(at);
        }
        if seq == self.bounds.start {
            self.bounds.start = self.next(seq + 1).unwrap_or(self.bounds.end);
        }
        self.len -= 1;
        true
    }

    /// The first member from `from` on.
    #[inline]
    pub(crate) fn next(&self, from: u64) -> Option<u64> {
        if self.is_dense() {
            return Some(from.max(self.bounds.start)).filter(|&seq| seq < self.bounds.end);
        }
        self.chunks.range(from / SPAN..).find_map(|(key, chunk)| {
            let at = chunk.next(from.saturating_sub(key * SPAN) as u16)?;
            Some(key * SPAN + u64::from(at))
        })
    }

    /// The first sequence from `from` on that is not a member.
    pub(crate) fn next_absent(&self, mut from: u64) -> u64 {
        loop {
            let (key, at) = split(from);
            match self.chunks.get(&key) {
                Some(Chunk::Run(run)) if run.contains(&at) => from += u64::from(run.end - at),
                Some(chunk) if chunk.contains(at) => from += 1,
                _ => return from,
            }
        }
    }

    pub(crate) fn count(&self, range: Range<u64>) -> u64 {
        let (start, end) = (range.start.max(self.bounds.start), range.end.min(self.bounds.end));
        if start >= end || self.is_dense() {
            return end.saturating_sub(start);
        }
        let counts = self.chunks.range(start / SPAN..=end / SPAN).map(|(key, chunk)| {
            let rank = |seq: u64| chunk.rank(seq.saturating_sub(key * SPAN).min(SPAN) as u16);
            (rank(end) - rank(start)) as u64
        });
        counts.sum()
    }

    pub(crate) fn members(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        std::iter::successors(self.next(range.start), |seq| self.next(seq + 1))
            .take_while(move |&seq| seq < range.end)
    }

    /// A copy that is right within `range`, and may have members outside it.
    pub(crate) fn around(&self, range: Range<u64>) -> Self {
        let chunks = self.chunks.range(range.start / SPAN..=range.end / SPAN);
        Self::of(chunks.map(|(key, chunk)| (*key, chunk.clone())).collect())
    }

    fn of(chunks: BTreeMap<u64, Chunk>) -> Self {
        let first = chunks.first_key_value().and_then(|(key, it)| Some((key, it.next(0)?)));
        let last = chunks.last_key_value().and_then(|(key, it)| Some((key, it.members().last()?)));
        let join = |(key, at): (&u64, u16)| key * SPAN + u64::from(at);
        let bounds = first.zip(last).map_or(0..0, |(first, last)| join(first)..join(last) + 1);
        Self { len: chunks.values().map(|chunk| chunk.len() as u64).sum(), bounds, chunks }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put_numbers(out, &[self.chunks.len() as u64]);
        let mut previous = 0;
        for (&key, chunk) in &self.chunks {
            let step = key - std::mem::replace(&mut previous, key);
            match chunk {
                Chunk::Run(run) => put_numbers(out, &[step, 0, run.start.into(), run.end.into()]),
                Chunk::List(list) => {
                    put_numbers(out, &[step, 1, list.len() as u64]);
                    out.extend(list.iter().flat_map(|at| at.to_le_bytes()));
                }
                Chunk::Bits(_, words) => {
                    put_numbers(out, &[step, 2]);
                    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
                }
            }
        }
    }

    pub(crate) fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let (mut chunks, mut key) = (BTreeMap::new(), 0u64);
        for _ in 0..fields.number()? {
            key = key.checked_add(fields.number()?).filter(|&key| key < u64::MAX / SPAN)?;
            let chunk = match fields.number()? {
                0 => {
                    let [start, end] = fields.numbers().filter(|&[a, b]| a < b && b <= SPAN)?;
                    Chunk::Run(start as u16..end as u16)
                }
                1 => {
                    let members = 0..fields.number()?;
                    let list = members.map(|_| fields.u16().filter(|&at| u64::from(at) < SPAN));
                    let list: Option<Vec<_>> = list.collect();
                    Chunk::List(list.filter(|list| list.is_sorted_by(|a, b| a < b))?)
                }
                2 => {
                    let mut words = Box::new([0; WORDS]);
                    for word in words.iter_mut() {
                        *word = fields.u64()?;
                    }
                    Chunk::Bits(words.iter().map(|word| word.count_ones() as u16).sum(), words)
                }
                _ => return None,
            };
            if chunk.len() == 0 || chunks.insert(key, chunk).is_some() {
                return None;
            }
        }
        Some(Self::of(chunks))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_sorted_set_at_every_density() {
        for seed in 0..12 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut set, mut model) = (SequenceSet::default(), BTreeSet::new());
            let (stride, mut last) = ([1, 2, 40][seed as usize % 3], 0);
            for step in 0..20_000 {
                if rng.u32(..20_000) > step {
                    last += rng.u64(1..=stride);
                    set.push(last);
                    model.insert(last);
                } else {
                    let from = if seed % 4 == 0 { 0 } else { rng.u64(..=last) };
                    let seq = model.range(from..).next().copied().unwrap_or(from);
                    assert_eq!(set.remove(seq), model.remove(&seq));
                }
                if step % 1500 == 1499 {
                    let (mut gone, mut from) =
                        (SequenceSet::default(), rng.u64(..=last) * (seed % 2));
                    for _ in 0..rng.u8(..40) {
                        let run = from..from + rng.u64(..[3, 70, 5000][step as usize / 1500 % 3]);
                        model.extract_if(run.clone(), |_| true).for_each(drop);
                        from = run.end + rng.u64(..3);
                        gone.push_run(run);
                    }
                    set.subtract(&gone);
                }
                let probe = rng.u64(..last + 9);
                assert_eq!(set.contains(probe), model.contains(&probe));
                assert_eq!(set.next(probe), model.range(probe..).next().copied());
                assert_eq!((set.first(), set.len()), (model.first().copied(), model.len() as u64));
                if step % 500 == 0 {
                    let range = probe..probe + rng.u64(..9000);
                    let expected = model.range(range.clone());
                    assert_eq!(set.count(range.clone()), expected.clone().count() as u64);
                    assert!(set.around(range.clone()).members(range).eq(expected.copied()));
                    assert_eq!(
                        Some(set.next_absent(probe)),
                        (probe..).find(|s| !model.contains(s))
                    );
                    let mut bytes = Vec::new();
                    set.encode(&mut bytes);
                    set = SequenceSet::decode(&mut Fields(&bytes)).unwrap_or_default();
                }
            }
        }
    }
}
