//! The first seam: when a stream's batch counts as committed, and whether this server may decide.
//!
//! A stream records its decisions in the store's open batch, and holds its outputs until the log
//! reports that batch committed. With one replica that is when the write ends; with several it is
//! when most of them have it, and the stream's code is the same.

use std::time::Duration;

use gnatwire_jetstream_api::{PersistMode, StreamConfig};
use gnatwire_store::{Store, Time, Write};

use crate::Durability;

/// How soon a stream with `persist_mode: async` is synced, on a server that otherwise always syncs.
const ASYNC_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) trait Log: Send {
    /// Takes the store's open batch, if there is one and no write is out. With `flush`, everything
    /// is synced, whether or not that is due.
    fn take(&mut self, store: &mut Store, now: Time, flush: bool) -> Option<Sealed>;

    /// The batches up to `index` have been written here, as [`take`](Self::take) asked.
    fn written(&mut self, index: u64, now: Time);

    /// The read barrier that outputs made until now must pass, so that a leader which has been
    /// deposed without knowing it tells nobody of stale state. Barrier 0 has always been passed.
    fn barrier(&mut self) -> u64;

    /// The next thing that has happened.
    fn poll(&mut self, now: Time) -> Option<Event>;

    /// When it wants a turn, even if the stream has no input.
    fn deadline(&self) -> Option<Time>;
}

/// A batch on its way to the disk.
pub(crate) struct Sealed {
    pub write: Write,
    /// Whether it waits for the disk, so that another thread should serve the stream meanwhile.
    pub syncs: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    /// This server may decide, and everything before its term is committed.
    Elected { term: u64 },
    /// The batches up to this one will never be lost.
    Committed(u64),
    /// This server was still the leader after it asked for this read barrier.
    #[cfg_attr(not(test), expect(dead_code, reason = "a lone replica needs no barrier"))]
    Passed(u64),
    /// This server may decide no more, and its batches that are not committed may be discarded.
    #[cfg_attr(not(test), expect(dead_code, reason = "a lone replica is never deposed"))]
    Deposed,
}

/// The log of a stream with one replica.
pub(crate) struct LoneLog {
    durability: Durability,
    elected: bool,
    committed: Option<u64>,
    /// When the oldest batch that has not been synced must be.
    sync_due: Option<Time>,
}

impl LoneLog {
    pub(crate) fn new(server: Durability, config: &StreamConfig) -> Self {
        let durability = match server {
            Durability::Always if config.persist_mode == PersistMode::Async => {
                Durability::Interval(ASYNC_INTERVAL)
            }
            server => server,
        };
        Self { durability, elected: false, committed: None, sync_due: None }
    }
}

impl Log for LoneLog {
    fn take(&mut self, store: &mut Store, now: Time, flush: bool) -> Option<Sealed> {
        let due = flush || self.sync_due.is_some_and(|due| due <= now);
        if let (Durability::Interval(interval), false) = (self.durability, due) {
            let write = store.seal(false)?;
            self.sync_due.get_or_insert(now + interval);
            return Some(Sealed { write, syncs: false });
        }
        self.sync_due = None;
        Some(Sealed { write: store.seal(true)?, syncs: true })
    }

    fn written(&mut self, index: u64, _now: Time) {
        self.committed = Some(index);
    }

    fn barrier(&mut self) -> u64 {
        0
    }

    fn poll(&mut self, _now: Time) -> Option<Event> {
        if !std::mem::replace(&mut self.elected, true) {
            return Some(Event::Elected { term: 0 });
        }
        self.committed.take().map(Event::Committed)
    }

    fn deadline(&self) -> Option<Time> {
        self.sync_due
    }
}
