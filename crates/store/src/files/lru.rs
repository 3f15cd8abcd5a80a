//! A cache that drops what has not been used lately.
//!
//! A hit only marks its entry, so that every log can look at once. A marked entry whose turn has come goes
//! to the back of the queue instead.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// An open log, one of its segments, and something in that.
pub(crate) type Key = (u64, u64, u64);

struct Cached<V> {
    value: V,
    weight: usize,
    used: u64,
    is_marked: AtomicBool,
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

    pub(crate) fn get(&self, key: Key) -> Option<V> {
        let cached = self.entries.get(&key)?;
        cached.is_marked.store(true, Relaxed);
        Some(cached.value.clone())
    }

    /// Returns what had to make room, which is best dropped once the cache's lock is free.
    pub(crate) fn insert(&mut self, key: Key, value: V, weight: usize) -> Vec<V> {
        let mut evicted = Vec::from_iter(self.remove(key));
        while self.weight + weight > self.budget
            && let Some(stalest) = self.evict()
        {
            evicted.push(stalest);
        }
        if weight <= self.budget {
            self.clock += 1;
            self.weight += weight;
            self.entries
                .insert(key, Cached { value, weight, used: self.clock, is_marked: false.into() });
            self.by_use.insert(self.clock, key);
        }
        evicted
    }

    /// Takes the stalest entry out.
    pub(crate) fn evict(&mut self) -> Option<V> {
        while let Some((_, key)) = self.by_use.pop_first() {
            match self.entries.get_mut(&key).filter(|cached| cached.is_marked.swap(false, Relaxed))
            {
                Some(cached) => {
                    self.clock += 1;
                    cached.used = self.clock;
                    self.by_use.insert(self.clock, key);
                }
                None => return self.remove(key),
            }
        }
        None
    }

    pub(crate) fn remove(&mut self, key: Key) -> Option<V> {
        let cached = self.entries.remove(&key)?;
        self.by_use.remove(&cached.used);
        self.weight -= cached.weight;
        Some(cached.value)
    }

    pub(crate) fn remove_between(&mut self, from: Key, to: Key) {
        while let Some((&key, _)) = self.entries.range(from..=to).next() {
            self.remove(key);
        }
    }
}
