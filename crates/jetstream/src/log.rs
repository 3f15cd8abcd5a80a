//! The log of a stream on a lone server: a batch is committed when its write ends.

use std::sync::Arc;
use std::time::Duration;

use gnatwire_jetstream_api::PersistMode;
use gnatwire_store::{LogId, Replay, Store, StoreError, Time};

use crate::Durability;
use crate::catalog::Entry;
use crate::seam::{Event, Fold, Log, Sealed, Status, StepDownError};
use crate::shell::Engine;

/// How soon a stream with `persist_mode: async` is synced, on a server that otherwise always syncs.
const ASYNC_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct LoneLog {
    engine: Arc<Engine>,
    id: LogId,
    durability: Durability,
    /// A new stream's store, until it is opened.
    new_store: Option<Store>,
    elected: bool,
    /// The last batch that was written, until that has been reported.
    written: Option<u64>,
    /// The last that was reported. Later ones were answered with errors, and go at a reopening.
    committed: Option<u64>,
    write_out: bool,
    /// When the oldest batch that has not been synced must be.
    sync_due: Option<Time>,
}

impl LoneLog {
    pub(crate) fn new(engine: &Arc<Engine>, entry: &Entry, new_store: Option<Store>) -> Self {
        let durability = match engine.options.durability {
            Durability::Always if entry.config.persist_mode == PersistMode::Async => {
                Durability::Interval(ASYNC_INTERVAL)
            }
            server => server,
        };
        Self {
            engine: Arc::clone(engine),
            id: entry.id,
            durability,
            new_store,
            elected: false,
            written: None,
            committed: None,
            write_out: false,
            sync_due: None,
        }
    }
}

impl Log for LoneLog {
    fn open(&mut self, fold: &mut dyn Fold, _now: Time) -> Result<Store, StoreError> {
        let store = match self.new_store.take() {
            Some(store) => store,
            None => {
                let folder = self.engine.folder.lock().clone().ok_or(StoreError::Stopped)?;
                folder.open_log(self.id, self.committed, fold)?
            }
        };
        self.written = Some(store.open_index().saturating_sub(1));
        (self.elected, self.write_out, self.sync_due) = (false, false, None);
        Ok(store)
    }

    fn poll(
        &mut self,
        _store: &mut Store,
        _fold: &mut dyn Replay,
        _now: Time,
    ) -> Result<Option<Event>, StoreError> {
        if let Some(index) = self.written.take() {
            self.committed = Some(index);
            return Ok(Some(Event::Committed(index)));
        }
        Ok((!std::mem::replace(&mut self.elected, true)).then_some(Event::Elected { term: 0 }))
    }

    fn take(&mut self, store: &mut Store, now: Time, flush: bool) -> Option<Sealed> {
        let due = flush || self.sync_due.is_some_and(|due| due <= now);
        let sealed = if let (Durability::Interval(interval), false) = (self.durability, due) {
            let write = store.seal(false)?;
            self.sync_due.get_or_insert(now + interval);
            Sealed { write, syncs: false }
        } else {
            self.sync_due = None;
            Sealed { write: store.seal(true)?, syncs: true }
        };
        self.write_out = true;
        Some(sealed)
    }

    fn written(&mut self, index: u64, _now: Time) {
        (self.written, self.write_out) = (Some(index), false);
    }

    fn barrier(&mut self) -> u64 {
        0
    }

    fn deadline(&self) -> Option<Time> {
        self.sync_due.filter(|_| !self.write_out)
    }

    fn status(&self, _now: Time) -> Option<Status> {
        None
    }

    fn step_down(&mut self, _preferred: Option<&str>) -> Result<(), StepDownError> {
        Err(StepDownError::NoSuccessor)
    }
}
