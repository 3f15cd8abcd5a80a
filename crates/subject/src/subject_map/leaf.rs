//! A run of neighbouring subjects, packed into three allocations.

use std::cmp::Ordering;

#[derive(Clone)]
pub(super) struct Leaf<V> {
    /// What all the subjects start with, then the rest of each, in order.
    text: Vec<u8>,
    prefix_len: usize,
    slots: Vec<Slot>,
    values: Vec<V>,
}

#[derive(Clone, Copy)]
struct Slot {
    /// See [`head`].
    head: u32,
    /// Where the suffix ends, counted from the end of the prefix.
    end: u32,
}

/// A suffix's first four bytes, as a number that sorts as they do.
#[inline]
fn head(suffix: &[u8]) -> u32 {
    u32::from_be_bytes(std::array::from_fn(|at| suffix.get(at).copied().unwrap_or(0)))
}

impl<V> Leaf<V> {
    pub(super) fn new() -> Self {
        Self { text: Vec::new(), prefix_len: 0, slots: Vec::new(), values: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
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
        self.prefix_len + at.checked_sub(1).map_or(0, |before| self.slots[before].end as usize)
    }

    /// Where `subject` is, or where it would go.
    #[inline]
    pub(super) fn search(&self, subject: &[u8]) -> Result<usize, usize> {
        let Some(suffix) = subject.strip_prefix(self.prefix()) else {
            return Err(if subject < self.prefix() { 0 } else { self.len() });
        };
        // Counting has no branch to mispredict, and fetches all the slots from memory at once.
        let head = head(suffix);
        let mut low =
            self.slots.iter().map(|slot| u32::from(slot.head < head)).sum::<u32>() as usize;
        let mut high = low + self.slots[low..].iter().take_while(|slot| slot.head == head).count();
        while low < high {
            let middle = low.midpoint(high);
            // Suffixes are mostly short, and then a loop beats a call to memcmp.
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
        if self.slots.is_empty() {
            subject.clone_into(&mut self.text);
            self.prefix_len = subject.len();
        } else if !subject.starts_with(self.prefix()) {
            self.repack(shared_len(self.prefix(), subject));
        }
        let suffix = &subject[self.prefix_len..];
        // Doubling would leave a quarter of the map's memory unused.
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(8);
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
        self.slots.insert(at, Slot { head: head(suffix), end: (start - self.prefix_len) as u32 });
        self.slots[at..].iter_mut().for_each(|slot| slot.end += suffix.len() as u32);
        self.values.insert(at, value);
    }

    pub(super) fn remove(&mut self, at: usize) -> V {
        let len = self.text.drain(self.start(at)..self.start(at + 1)).len();
        self.slots.remove(at);
        self.slots[at..].iter_mut().for_each(|slot| slot.end -= len as u32);
        self.values.remove(at)
    }

    /// Moves the entries from `at` on to a new leaf. Both must end up with some.
    pub(super) fn split_off(&mut self, at: usize) -> Self {
        let (cut, base) = (self.start(at), self.slots[at - 1].end);
        let mut upper = Self {
            text: [self.prefix(), &self.text[cut..]].concat(),
            prefix_len: self.prefix_len,
            slots: self
                .slots
                .drain(at..)
                .map(|slot| Slot { end: slot.end - base, ..slot })
                .collect(),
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
        self.slots.shrink_to_fit();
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
        let mut slots = Vec::with_capacity(self.slots.capacity());
        for at in 0..self.len() {
            let start = text.len();
            text.extend_from_slice(returned);
            text.extend_from_slice(&self.suffix(at)[taken..]);
            slots.push(Slot { head: head(&text[start..]), end: (text.len() - len) as u32 });
        }
        (self.text, self.slots, self.prefix_len) = (text, slots, len);
    }
}

fn shared_len(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
