//! What the clients have been told, and whether it all fits together.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

/// A message: its publisher, and which of that one's it is.
pub(crate) type Id = (u32, u64);

/// Who is expected to get on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Actor {
    Publishers,
    Fetcher,
    Subscriber,
    Bucket,
}

pub(crate) const ACTORS: [Actor; 4] =
    [Actor::Publishers, Actor::Fetcher, Actor::Subscriber, Actor::Bucket];

#[derive(Default)]
pub(crate) struct Ledger(Mutex<Books>);

#[derive(Default)]
struct Books {
    /// Each sequence that a PubAck or a delivery has named, and the reverse.
    messages: BTreeMap<u64, Id>,
    sequences: HashMap<Id, u64>,
    acknowledged: u64,
    delivered: BTreeMap<Actor, BTreeSet<u64>>,
    paces: BTreeMap<Actor, Pace>,
    violation: Option<String>,
}

struct Pace {
    steps: u64,
    last: Instant,
    /// Since they were last asked for, and of the whole run.
    recent_pause: Duration,
    longest_pause: Duration,
}

impl Books {
    fn place(&mut self, sequence: u64, id: Id) {
        let there = *self.messages.entry(sequence).or_insert(id);
        let at = *self.sequences.entry(id).or_insert(sequence);
        if there != id {
            self.violation
                .get_or_insert(format!("sequence {sequence} was {there:?}, and is {id:?}"));
        } else if at != sequence {
            self.violation.get_or_insert(format!("{id:?} is at both {at} and {sequence}"));
        }
    }

    fn step(&mut self, actor: Actor) {
        let (now, zero) = (Instant::now(), Duration::ZERO);
        let first = Pace { steps: 0, last: now, recent_pause: zero, longest_pause: zero };
        let pace = self.paces.entry(actor).or_insert(first);
        pace.recent_pause = pace.recent_pause.max(now - pace.last);
        pace.longest_pause = pace.longest_pause.max(pace.recent_pause);
        (pace.steps, pace.last) = (pace.steps + 1, now);
    }
}

impl Ledger {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn acknowledged(&self, sequence: u64, id: Id) {
        let mut books = self.books();
        books.place(sequence, id);
        books.acknowledged += 1;
        books.step(Actor::Publishers);
    }

    /// A redelivery is no progress.
    pub(crate) fn delivered(&self, to: Actor, sequence: u64, id: Id) {
        let mut books = self.books();
        books.place(sequence, id);
        if books.delivered.entry(to).or_default().insert(sequence) {
            books.step(to);
        }
    }

    pub(crate) fn step(&self, actor: Actor) {
        self.books().step(actor);
    }

    pub(crate) fn violate(&self, what: String) {
        self.books().violation.get_or_insert(what);
    }

    pub(crate) fn verdict(&self) -> Result<()> {
        self.books().violation.as_ref().map_or(Ok(()), |what| bail!("{what}"))
    }

    pub(crate) fn steps(&self, actor: Actor) -> u64 {
        self.books().paces.get(&actor).map_or(0, |pace| pace.steps)
    }

    /// The first message that `consumer` has not had.
    pub(crate) fn undelivered(&self, consumer: Actor) -> Option<u64> {
        let books = self.books();
        let had =
            |sequence| books.delivered.get(&consumer).is_some_and(|had| had.contains(sequence));
        books.messages.keys().find(|sequence| !had(sequence)).copied()
    }

    /// Holds a whole stream against what was acknowledged. Every publish was repeated until it had a
    /// PubAck, so the two must be the same, but for the oldest that its `limit` has removed.
    pub(crate) fn compare(&self, stream: &[(u64, Id)], limit: Option<u32>) -> Result<()> {
        let books = self.books();
        let removed = limit.map_or(0, |limit| books.acknowledged.saturating_sub(limit.into()));
        for ((&sequence, &id), found) in books.messages.iter().skip(removed as usize).zip(stream) {
            ensure!(*found == (sequence, id), "{id:?} was at {sequence}; the stream has {found:?}");
        }
        let (told, stored) = (books.acknowledged - removed, stream.len() as u64);
        ensure!(told == stored, "{told} acknowledged messages are due; the stream has {stored}");
        Ok(())
    }

    /// The longest pause of each actor since the last call.
    pub(crate) fn take_pauses(&self) -> String {
        let mut books = self.books();
        let pauses = books.paces.iter_mut();
        let pauses = pauses.map(|(actor, pace)| {
            format!("{actor:?} {:.2?}", std::mem::take(&mut pace.recent_pause))
        });
        format!("paused: {}", pauses.collect::<Vec<_>>().join(", "))
    }

    pub(crate) fn summary(&self) -> String {
        let books = self.books();
        let paces = books.paces.iter().map(|(actor, pace)| {
            format!("\n  {actor:?}: {} steps, longest pause {:.1?}", pace.steps, pace.longest_pause)
        });
        let paces: String = paces.collect();
        format!("none of {} acknowledged messages was lost{paces}", books.acknowledged)
    }
}
