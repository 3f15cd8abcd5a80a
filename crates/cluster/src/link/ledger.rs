//! Our interest, against what one peer has been told of it. It does no I/O.
//!
//! A change only marks its key. What the peer is told is worked out when there is room to tell it,
//! so any number of changes to a key cost one line at most, and a weight is always absolute.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::key::Key;
use super::rules::Asks;

/// Below this size, queues and tables are not worth tidying.
const SMALL: usize = 1024;

#[derive(Default)]
pub(super) struct Ledger {
    tallies: HashMap<Key, Tally>,
    /// Keys that have changed, oldest first. They go ahead of the backlog, as a request may be
    /// about to follow the subscription for its reply.
    changes: VecDeque<Key>,
    /// Keys that were there before the peer was.
    backlog: VecDeque<Key>,
    /// The length of `changes` at which those that have been undone are swept out.
    sweep_at: usize,
    asks: Option<Asks>,
}

#[derive(Default)]
struct Tally {
    /// The sum of the subscriptions' weights.
    weight: u64,
    /// What the peer believes: 0 is no interest, and 1 is any outside a queue group.
    told: u32,
    is_queued: bool,
}

impl Ledger {
    pub(super) fn add(&mut self, key: Key, weight: u32, is_backlog: bool) {
        let tally = self.tallies.entry(key.clone()).or_default();
        tally.weight += u64::from(weight);
        if tally.mark(&key) {
            self.enqueue(key, is_backlog);
        }
    }

    pub(super) fn remove(&mut self, key: Key, weight: u32) {
        let Entry::Occupied(mut entry) = self.tallies.entry(key.clone()) else { return };
        let tally = entry.get_mut();
        tally.weight = tally.weight.saturating_sub(weight.into());
        if tally.mark(&key) {
            self.enqueue(key, false);
        } else if tally.is_void() {
            entry.remove();
        }
    }

    /// Withdraws all interest in `account`.
    pub(super) fn forget(&mut self, account: &str) {
        self.tallies.retain(|key, tally| {
            if *key.scope.account == *account {
                tally.weight = 0;
                self.backlog.extend(tally.mark(key).then(|| key.clone()));
            }
            !tally.is_void()
        });
    }

    pub(super) fn set_asks(&mut self, asks: Option<Asks>) {
        self.asks = asks;
        for (key, tally) in &mut self.tallies {
            if !std::mem::replace(&mut tally.is_queued, true) {
                self.backlog.push_back(key.clone());
            }
        }
    }

    pub(super) fn is_settled(&self) -> bool {
        self.changes.is_empty() && self.backlog.is_empty()
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Takes the next key that is queued, with the weight that the peer must now be told, if any.
    pub(super) fn next(&mut self, with_backlog: bool) -> Option<(Key, Option<u32>)> {
        let key = self.changes.pop_front();
        let key = key.or_else(|| if with_backlog { self.backlog.pop_front() } else { None })?;
        let tally = self.tallies.get_mut(&key)?;
        let (weight, queue) = (tally.due(&key), key.scope.queue.as_deref());
        let is_asked = weight > 0 && self.asks.as_ref().is_none_or(|asks| asks(&key.filter, queue));
        let weight = if is_asked { weight } else { 0 };
        tally.is_queued = false;
        let is_news = std::mem::replace(&mut tally.told, weight) != weight;
        if tally.is_void() {
            self.tallies.remove(&key);
        }
        if self.is_settled() {
            self.release_memory();
        }
        Some((key, is_news.then_some(weight)))
    }

    fn enqueue(&mut self, key: Key, is_backlog: bool) {
        if is_backlog {
            return self.backlog.push_back(key);
        }
        self.changes.push_back(key);
        // Subscriptions that come and go while the link is blocked must not pile up.
        if self.changes.len() > self.sweep_at.max(SMALL) {
            self.changes.retain(|key| {
                let is_undone = self.tallies.get(key).is_none_or(|t| t.weight == 0 && t.told == 0);
                if is_undone {
                    self.tallies.remove(key);
                }
                !is_undone
            });
            self.sweep_at = 2 * self.changes.len();
        }
    }

    fn release_memory(&mut self) {
        self.sweep_at = 0;
        self.changes.shrink_to(SMALL);
        self.backlog.shrink_to(0);
        if self.tallies.capacity() > SMALL.max(8 * self.tallies.len()) {
            self.tallies.shrink_to(2 * self.tallies.len());
        }
    }
}

impl Tally {
    fn due(&self, key: &Key) -> u32 {
        let most = if key.scope.queue.is_some() { u32::MAX } else { 1 };
        u32::try_from(self.weight).map_or(most, |weight| weight.min(most))
    }

    /// Says whether `key` must now be put in a queue.
    fn mark(&mut self, key: &Key) -> bool {
        let must = !self.is_queued && self.due(key) != self.told;
        self.is_queued |= must;
        must
    }

    fn is_void(&self) -> bool {
        self.weight == 0 && self.told == 0 && !self.is_queued
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use gnatwire_subject::Filter;

    use super::super::key::Scope;
    use super::*;

    fn key(account: &str, filter: &str, queue: Option<&str>) -> Key {
        Scope::of(account).key(Filter::new(filter).unwrap(), queue, None)
    }

    fn drain(ledger: &mut Ledger) -> Vec<(String, u32)> {
        let all = std::iter::from_fn(|| ledger.next(true));
        all.filter_map(|(key, weight)| Some((key.filter.to_string(), weight?))).collect()
    }

    #[test]
    fn changes_are_coalesced_and_go_ahead_of_the_backlog() {
        let mut ledger = Ledger::default();
        ledger.add(key("A", "old", None), 1, true);
        for _ in 0..3 {
            ledger.add(key("A", "plain", None), 1, false);
            ledger.add(key("A", "work", Some("q")), 2, false);
        }
        ledger.add(key("A", "brief", None), 1, false);
        ledger.remove(key("A", "brief", None), 1);
        let expected = [("plain", 1), ("work", 6), ("old", 1)].map(|(f, w)| (f.to_owned(), w));
        assert_eq!(drain(&mut ledger), expected);
    }

    #[test]
    fn churn_behind_a_blocked_link_takes_bounded_memory() {
        let mut ledger = Ledger::default();
        for inbox in 0..20_000 {
            ledger.add(key("A", &format!("inbox.{inbox}"), None), 1, false);
            ledger.remove(key("A", &format!("inbox.{inbox}"), None), 1);
            assert!(ledger.tallies.len() <= SMALL + 1 && ledger.changes.len() <= SMALL + 1);
        }
        assert_eq!(drain(&mut ledger), []);
    }

    #[test]
    fn the_peer_ends_up_believing_what_is_so() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut ledger, mut live) = (Ledger::default(), Vec::<(Key, u32)>::new());
            let (mut believed, mut hidden) = (HashMap::default(), String::new());
            for step in 0..400 {
                match rng.u8(..20) {
                    0..8 => {
                        let queue = rng.bool().then_some("q");
                        let key = key(["A", "B"][rng.usize(..2)], &rng.u8(..4).to_string(), queue);
                        let weight = if rng.u8(..9) == 0 { u32::MAX } else { rng.u32(1..4) };
                        ledger.add(key.clone(), weight, rng.bool());
                        live.push((key, weight));
                    }
                    8..15 if !live.is_empty() => {
                        let (key, weight) = live.swap_remove(rng.usize(..live.len()));
                        ledger.remove(key, weight);
                    }
                    15 => {
                        ledger.forget("B");
                        live.retain(|(key, _)| &*key.scope.account != "B");
                    }
                    16 => {
                        hidden = rng.u8(..5).to_string();
                        let hidden = hidden.clone();
                        ledger.set_asks(Some(Arc::new(move |f, _| f.to_string() != hidden)));
                    }
                    _ => {}
                }
                for _ in 0..if step == 399 { usize::MAX } else { rng.usize(..2) } {
                    let Some((key, weight)) = ledger.next(true) else { break };
                    believed.extend(weight.map(|weight| (key, weight)));
                }
            }
            believed.retain(|_, weight| *weight > 0);
            let mut expected = HashMap::<Key, u32>::default();
            for (key, weight) in live.iter().filter(|(key, _)| key.filter.to_string() != hidden) {
                let sum = expected.entry(key.clone()).or_default();
                *sum = if key.scope.queue.is_some() { sum.saturating_add(*weight) } else { 1 };
            }
            assert_eq!(believed, expected, "seed {seed}");

            live.into_iter().for_each(|(key, weight)| ledger.remove(key, weight));
            assert_eq!(drain(&mut ledger).len(), expected.len());
            assert!(ledger.tallies.is_empty(), "seed {seed}");
        }
    }
}
