//! Repairing damaged messages from the other members, and the scrub that finds those nobody reads.
//!
//! A replica asks every member for what it cannot read, and writes the first good copy over its own.
//! Only committed messages are asked for or given, as others may differ between replicas. A message is
//! logged as lost only by the leader, and only when every member has said that it has no good copy.

mod scrub;
mod signal;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use gnatwire_store::{Sequence, Store, StoreError, Time};

use scrub::Scrub;
use signal::{MAX_ASKED, Signal};

/// An answer takes no more records once it has this many bytes.
const MAX_ANSWER: usize = 256 << 10;
/// How long answers are waited for. It doubles while nothing is repaired.
const PATIENCE: Duration = Duration::from_millis(100);
const MAX_PATIENCE: Duration = Duration::from_millis(1600);

/// One replica's part in repairs: it asks, answers and scrubs.
#[derive(Debug)]
pub(crate) struct Repair {
    nonce: u64,
    asked: Vec<Sequence>,
    /// Of those, the ones that each member has no good copy of.
    lacking: BTreeMap<u64, Vec<Sequence>>,
    /// When to ask again; `None` while nothing is damaged.
    ask_at: Option<Time>,
    patience: Duration,
    has_patched: bool,
    scrub: Scrub,
}

impl Repair {
    pub(crate) fn new(seed: u64, now: Time) -> Self {
        Self {
            nonce: seed,
            asked: Vec::new(),
            lacking: BTreeMap::new(),
            ask_at: None,
            patience: PATIENCE,
            has_patched: false,
            scrub: Scrub::new(seed, now),
        }
    }

    /// When it must be polled. It must also be after a message, and when the store has new damage.
    pub(crate) fn deadline(&self) -> Option<Time> {
        self.ask_at.into_iter().chain([self.scrub.deadline()]).min()
    }

    /// Scrubs a little if that is due, and asks `peers`, the other members, for what is damaged. If
    /// this replica `leads`, it may add to the open batch. An error means that the store has failed.
    pub(crate) fn poll(
        &mut self,
        store: &mut Store,
        peers: &[u64],
        leads: bool,
        now: Time,
        send: &mut dyn FnMut(u64, Bytes),
    ) -> Result<(), StoreError> {
        unless_transient(self.scrub.poll(store, now))?;
        if leads && !self.asked.is_empty() && peers.iter().all(|it| self.lacking.contains_key(it)) {
            let lacks = |peer, seq| self.lacking.get(peer).is_some_and(|it| it.contains(seq));
            let hopeless = self.asked.iter().filter(|seq| peers.iter().all(|it| lacks(it, seq)));
            let hopeless: Vec<_> = hopeless.copied().collect();
            self.lacking.clear();
            unless_transient(store.give_up(&hopeless))?;
        }
        if !store.has_damage() {
            (self.asked, self.ask_at, self.patience) = (Vec::new(), None, PATIENCE);
            return Ok(());
        }
        if std::mem::take(&mut self.has_patched) {
            (self.ask_at, self.patience) = (None, PATIENCE);
        }
        // The second fails after the clock has been set back.
        if self.ask_at.is_some_and(|at| now < at && at <= now + MAX_PATIENCE) {
            return Ok(());
        }
        self.ask_at = Some(now + self.patience);
        self.patience = (2 * self.patience).min(MAX_PATIENCE);

        // Damage comes in runs, and a read finds only the first of each.
        if let Some(last) = store.damaged().last().filter(|last| !self.asked.contains(last)) {
            unless_transient(store.scrub(last, MAX_ANSWER).map(drop))?;
        }

        // It goes round, so that messages which nobody can give do not keep the others waiting.
        let (after, end) = (self.asked.last().copied(), store.committed_sequence());
        let due = |after: Option<Sequence>| {
            let later = store.damaged().skip_while(|&seq| Some(seq) <= after);
            later.take_while(|&seq| seq <= end).take(MAX_ASKED).collect::<Vec<_>>()
        };
        let asked = Some(due(after)).filter(|it| !it.is_empty()).unwrap_or_else(|| due(None));
        if asked != self.asked {
            (self.nonce, self.asked) = (self.nonce.wrapping_add(1), asked);
            self.lacking.clear();
        }
        if !self.asked.is_empty() {
            let ask = Signal::Ask(self.asked.clone()).encode(self.nonce);
            peers.iter().for_each(|&peer| send(peer, ask.clone()));
        }
        Ok(())
    }

    /// Takes in a message from another member. An error means that the store has failed.
    pub(crate) fn receive(
        &mut self,
        store: &mut Store,
        from: u64,
        bytes: &[u8],
        send: &mut dyn FnMut(u64, Bytes),
    ) -> Result<(), StoreError> {
        match Signal::decode(bytes) {
            Ok((nonce, Signal::Ask(asked))) => {
                unless_transient(answer(store, asked).map(|it| send(from, it.encode(nonce))))
            }
            Ok((nonce, Signal::Answer { lacks, records })) => {
                if nonce == self.nonce && self.lacking.len() < MAX_ANSWERERS {
                    self.lacking.insert(from, lacks);
                }
                if records.is_empty() || !store.has_damage() {
                    return Ok(());
                }
                unless_transient(store.patch(&records).map(|count| self.has_patched |= count > 0))
            }
            Err(_) => Ok(()),
        }
    }
}

/// More than any group has members.
const MAX_ANSWERERS: usize = 64;

/// It says nothing of a message that it has but does not know to be committed.
fn answer(store: &mut Store, asked: Vec<Sequence>) -> Result<Signal, StoreError> {
    let (mut lacks, mut records) = (Vec::new(), Vec::new());
    for seq in asked {
        if records.len() >= MAX_ANSWER {
            break;
        }
        match store.copy_record(seq, &mut records) {
            Ok(true) => {}
            Ok(false) if store.contains(seq) => {}
            Ok(false) | Err(StoreError::AwaitsRepair(_)) => lacks.push(seq),
            Err(error) => return Err(error),
        }
    }
    Ok(Signal::Answer { lacks, records: records.into() })
}

/// Whatever failed for now is tried again at the next deadline.
fn unless_transient(result: Result<(), StoreError>) -> Result<(), StoreError> {
    result.or_else(|error| if error.is_transient() { Ok(()) } else { Err(error) })
}
