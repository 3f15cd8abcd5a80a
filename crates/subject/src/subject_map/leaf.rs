//! A run of neighbouring subjects, packed into three allocations.

use std::cmp::Ordering;

#[derive(Clone)]
pub(super) struct Leaf<V> {
    /// What all the subjects start with, then the rest of each, in order.
    text: Vec<u8>,
    prefix_len: usize,
    /// Where each suffix ends, counted from the end of the prefix.
    ends: Vec<u32>,
    values: Vec<V>,
}

impl<V> Leaf<V> {
    pub(super) fn new() -> Self {
        Self { text: Vec::new(), prefix_len: 0, ends: Vec::new(), values: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn prefix(&self) -> &[u8] {
        &self.text[..self.prefix_len]
    }

    #[inline]
    pub(super) fn suffix(&self, at: usize) -> &[u8] {
        &self.text[self.start(at)..self.start(at + 1)]
    }

    pub(super) fn subject(&self, at: usize) -> Vec<u8> {
        [self.prefix(), self.suffix(at)].concat()
    }

    pub(super) fn value(&self, at: usize) -> &V {
        &self.values[at]
    }

    pub(super) fn value_mut(&mut self, at: usize) -> &mut V {
        &mut self.values[at]
    }

    #[inline]
    fn start(&self, at: usize) -> usize {
        self.prefix_len + at.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }

    /// Where `subject` is, or where it would go.
    #[inline]
    pub(super) fn search(&self, subject: &[u8]) -> Result<usize, usize> {
        let Some(suffix) = subject.strip_prefix(self.prefix()) else {
            return Err(if subject < self.prefix() { 0 } else { self.len() });
        };
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            // Suffixes mostly differ in their first bytes, where a loop beats a call to memcmp.
            match self.suffix(middle).iter().cmp(suffix) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => return Ok(middle),
            }
        }
        Err(low)
    }

    /// As [`search`](Self::search), but quicker for a subject that comes after all the others.
    #[inline]
    pub(super) fn search_from_end(&self, subject: &[u8]) -> Result<usize, usize> {
        match subject.strip_prefix(self.prefix()).zip(self.len().checked_sub(1)) {
            Some((suffix, last)) if self.suffix(last).iter().lt(suffix) => Err(self.len()),
            _ => self.search(subject),
        }
    }

    pub(super) fn insert(&mut self, at: usize, subject: &[u8], value: V) {
        if self.ends.is_empty() {
            subject.clone_into(&mut self.text);
            self.prefix_len = subject.len();
        } else if !subject.starts_with(self.prefix()) {
            self.repack(shared_len(self.prefix(), subject));
        }
        let suffix = &subject[self.prefix_len..];
        // Doubling would leave a quarter of the map's memory unused.
        if self.ends.len() == self.ends.capacity() {
            self.ends.reserve_exact(8);
            self.values.reserve_exact(8);
        }
        if self.text.capacity() - self.text.len() < suffix.len() {
            self.text.reserve_exact(suffix.len() + self.text.len() / 8 + 16);
        }
        let start = self.start(at);
        self.text.extend_from_slice(suffix);
        if at < self.len() {
            let end = self.text.len() - suffix.len();
            self.text.copy_within(start..end, start + suffix.len());
            self.text[start..start + suffix.len()].copy_from_slice(suffix);
        }
        self.ends.insert(at, (start - self.prefix_len) as u32);
        self.ends[at..].iter_mut().for_each(|end| *end += suffix.len() as u32);
        self.values.insert(at, value);
    }

    pub(super) fn remove(&mut self, at: usize) -> V {
        let len = self.text.drain(self.start(at)..self.start(at + 1)).len();
        self.ends.remove(at);
        self.ends[at..].iter_mut().for_each(|end| *end -= len as u32);
        self.values.remove(at)
    }

    /// Moves the entries from `at` on to a new leaf. Both must end up with some.
    pub(super) fn split_off(&mut self, at: usize) -> Self {
        let (cut, base) = (self.start(at), self.ends[at - 1]);
        let mut upper = Self {
            text: [self.prefix(), &self.text[cut..]].concat(),
            prefix_len: self.prefix_len,
            ends: self.ends.drain(at..).map(|end| end - base).collect(),
            values: self.values.split_off(at),
        };
        self.text.truncate(cut);
        self.tighten();
        upper.tighten();
        upper
    }

    /// Takes in a leaf whose subjects all come after ours.
    pub(super) fn absorb(&mut self, mut upper: Self) {
        for (at, value) in std::mem::take(&mut upper.values).into_iter().enumerate() {
            self.insert(self.len(), &upper.subject(at), value);
        }
    }

    fn tighten(&mut self) {
        self.repack(self.prefix_len + shared_len(self.suffix(0), self.suffix(self.len() - 1)));
        self.ends.shrink_to_fit();
        self.values.shrink_to_fit();
    }

    /// Stores the subjects again with a prefix of `len` bytes, which they must all share.
    fn repack(&mut self, len: usize) {
        let returned = self.prefix().get(len..).unwrap_or_default();
        let taken = len.saturating_sub(self.prefix_len);
        let suffixes = self.text.len() - self.prefix_len;
        let size = len + suffixes + self.len() * returned.len() - self.len() * taken;
        let mut text = Vec::with_capacity(size);
        text.extend_from_slice(&self.text[..len]);
        let mut ends = Vec::with_capacity(self.ends.capacity());
        for at in 0..self.len() {
            text.extend_from_slice(returned);
            text.extend_from_slice(&self.suffix(at)[taken..]);
            ends.push((text.len() - len) as u32);
        }
        (self.text, self.ends, self.prefix_len) = (text, ends, len);
    }
}

fn shared_len(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
