//! The streams that exist, and whether there is room for another.

use std::collections::{BTreeMap, BTreeSet};

use gnatwire_jetstream_api::{ApiError, ErrorCode, StorageKind, StreamConfig};
use gnatwire_store::{LogId, Time};
use gnatwire_subject::Filter;

/// The most streams in an account.
const MAX_STREAMS: usize = 100_000;

/// One stream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub id: LogId,
    pub created: Time,
    pub config: StreamConfig,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Change {
    /// This log is being made for a stream that does not exist yet.
    Begin(LogId),
    /// A stream exists, as this entry says.
    Put(Box<Entry>),
    /// This log belongs to no stream, and whatever there is of it is to be deleted.
    Doom(LogId),
    /// A log that was begun or doomed is no longer in the folder.
    Forget(LogId),
}

impl Change {
    pub(super) fn id(&self) -> LogId {
        match self {
            Self::Put(entry) => entry.id,
            Self::Begin(id) | Self::Doom(id) | Self::Forget(id) => *id,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Entries {
    by_name: BTreeMap<String, (Entry, Vec<Filter>)>,
    names: BTreeMap<LogId, String>,
    begun: BTreeSet<LogId>,
    doomed: BTreeSet<LogId>,
}

impl Entries {
    pub(super) fn apply(&mut self, change: Change) {
        self.begun.remove(&change.id());
        self.doomed.remove(&change.id());
        match change {
            Change::Put(entry) => {
                self.names.insert(entry.id, entry.config.name.clone());
                let subjects = filters(&entry.config);
                self.by_name.insert(entry.config.name.clone(), (*entry, subjects));
            }
            Change::Begin(id) => {
                self.unlist(id);
                self.begun.insert(id);
            }
            Change::Doom(id) => {
                self.unlist(id);
                self.doomed.insert(id);
            }
            Change::Forget(_) => {}
        }
    }

    fn unlist(&mut self, id: LogId) {
        if let Some(name) = self.names.remove(&id) {
            self.by_name.remove(&name);
        }
    }

    pub(super) fn count(&self) -> usize {
        self.by_name.len()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Entry> {
        self.by_name.get(name).map(|(entry, _)| entry)
    }

    pub(crate) fn with_id(&self, id: LogId) -> Option<&Entry> {
        self.get(self.names.get(&id)?)
    }

    /// The streams that take a subject of `filter`, or all of them, in the order of their names.
    pub(crate) fn matching<'a>(
        &'a self,
        filter: Option<&Filter>,
    ) -> impl Iterator<Item = &'a Entry> {
        let overlaps = move |subjects: &[Filter]| {
            filter.is_none_or(|filter| subjects.iter().any(|subject| subject.overlaps(filter)))
        };
        self.by_name
            .values()
            .filter(move |(_, subjects)| overlaps(subjects))
            .map(|(entry, _)| entry)
    }

    pub(crate) fn begun(&self) -> &BTreeSet<LogId> {
        &self.begun
    }

    pub(crate) fn doomed(&self) -> &BTreeSet<LogId> {
        &self.doomed
    }

    /// The sum of the `max_bytes` of the streams on `storage`.
    pub(crate) fn reserved(&self, storage: StorageKind) -> u64 {
        let configs = self.matching(None).map(|entry| &entry.config);
        let sizes = configs.filter(|config| config.storage == storage).filter_map(|c| c.max_bytes);
        sizes.fold(0, u64::saturating_add)
    }

    /// Whether a stream, new or not, can have `config` beside the others. `limit` is the server's,
    /// for its kind of storage.
    pub(crate) fn admit(&self, config: &StreamConfig, limit: u64) -> Result<(), ApiError> {
        let is_other = |entry: &Entry| entry.config.name != config.name;
        if filters(config).iter().any(|subject| self.matching(Some(subject)).any(is_other)) {
            return Err(ErrorCode::StreamSubjectOverlap.into());
        }
        let old = self.get(&config.name);
        if old.is_none() && self.by_name.len() >= MAX_STREAMS {
            return Err(ErrorCode::MaximumStreamsLimit.into());
        }
        let had = old.and_then(|old| old.config.max_bytes).unwrap_or(0);
        let more = config.max_bytes.unwrap_or(0).saturating_sub(had);
        let is_over = more > 0 && self.reserved(config.storage).saturating_add(more) > limit;
        match config.storage {
            _ if !is_over && (limit > 0 || old.is_some()) => Ok(()),
            StorageKind::Memory => Err(ErrorCode::MemoryResourcesExceeded.into()),
            StorageKind::File => Err(ErrorCode::StorageResourcesExceeded.into()),
        }
    }
}

/// The config has been admitted, so all its subjects are filters.
fn filters(config: &StreamConfig) -> Vec<Filter> {
    config.subjects.iter().filter_map(|subject| Filter::new(subject).ok()).collect()
}
