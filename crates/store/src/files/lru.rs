//! A cache that drops what was used least recently.

use std::collections::BTreeMap;

/// An open log, one of its segments, and something in that.
pub(crate) type Key = (u64, u64, u64);

struct Cached<V> {
    value: V,
    weight: usize,
    used: u64,
}

pub(crate) struct Lru<V> {
    entries: BTreeMap<Key, Cached<V>>,
    by_use: BTreeMap<u64, Key>,
    clock: u64,
    weight: usize,
    budget: usize,
}

impl<V: Clone> Lru<V> {
    pub(crate) fn new(budget: usize) -> Self {
        Self { entries: BTreeMap::new(), by_use: BTreeMap::new(), clock: 0, weight: 0, budget }
    }

    pub(crate) fn get(&mut self, key: Key) -> Option<V> {
        let cached = self.entries.get_mut(&key)?;
        if cached.used != self.clock {
            self.by_use.remove(&cached.used);
            self.clock += 1;
            cached.used = self.clock;
            self.by_use.insert(self.clock, key);
        }
        Some(cached.value.clone())
    }

    pub(crate) fn insert(&mut self, key: Key, value: V, weight: usize) {
        self.remove(key);
        self.clock += 1;
        self.weight += weight;
        self.entries.insert(key, Cached { value, weight, used: self.clock });
        self.by_use.insert(self.clock, key);
        while self.weight > self.budget && self.evict() {}
    }

    /// Drops the stalest entry, if there is one.
    pub(crate) fn evict(&mut self) -> bool {
        let stalest = self.by_use.values().next().copied();
        stalest.inspect(|&key| self.remove(key)).is_some()
    }

    pub(crate) fn remove(&mut self, key: Key) {
        if let Some(cached) = self.entries.remove(&key) {
            self.by_use.remove(&cached.used);
            self.weight -= cached.weight;
        }
    }

    pub(crate) fn remove_between(&mut self, from: Key, to: Key) {
        while let Some((&key, _)) = self.entries.range(from..=to).next() {
            self.remove(key);
        }
    }
}
