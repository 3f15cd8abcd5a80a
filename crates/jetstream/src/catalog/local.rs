//! The catalog of one server, kept as notes in a log of its own. Memory streams are left out of
//! that log, so they are gone after a restart.
//!
//! A note is a letter (`B`, `P`, `D` or `F`, for the change) and a log id of 16 bytes; a `P` goes on
//! with the time of creation in 8 bytes, and the stream's [`identity`]. A checkpoint has each id's
//! last note.

use std::collections::{BTreeMap, BTreeSet};

use gnatwire_jetstream_api::StorageKind;
use gnatwire_store::{BadNote, Folder, LogId, Replay, Store, StoreError, Time};

use super::{Catalog, Change, Entries, Entry, identity};

pub(crate) const CATALOG_LOG: LogId = LogId(0);
/// A checkpoint waits for one more change for each this many streams.
const STREAMS_PER_CHANGE: usize = 64;

pub(crate) struct LocalCatalog {
    folder: Folder,
    /// Absent after a failed write, until it can be opened again.
    store: Option<Store>,
    committed: u64,
    /// Streams created, updated or deleted since the last checkpoint.
    changes: usize,
    state: Folded,
}

#[derive(Default)]
struct Folded {
    entries: Entries,
    /// The ids that have changed since the last checkpoint.
    changed: BTreeSet<LogId>,
}

impl LocalCatalog {
    pub(crate) fn open(folder: Folder) -> Result<Self, StoreError> {
        let mut state = Folded::default();
        let store = match folder.logs()?.contains(&CATALOG_LOG) {
            true => folder.open_log(CATALOG_LOG, None, &mut state)?,
            false => folder.create(CATALOG_LOG)?,
        };
        let committed = store.open_index().saturating_sub(1);
        let mut catalog = Self { folder, store: Some(store), committed, changes: 0, state };
        catalog.tidy(true);
        Ok(catalog)
    }

    /// The account and the name of each stream that a folder lists. Its log must not be open.
    pub(crate) fn names(folder: &Folder) -> Result<BTreeMap<LogId, (String, String)>, StoreError> {
        let mut state = Folded::default();
        folder.open_log(CATALOG_LOG, None, &mut state)?;
        Ok(state
            .entries
            .all()
            .map(|it| (it.id, (it.account.clone(), it.config.name.clone())))
            .collect())
    }

    /// Takes the store, opened again without whatever a failed write left in it.
    fn take_store(&mut self) -> Result<Store, StoreError> {
        if let Some(store) = self.store.take() {
            return Ok(store);
        }
        let mut replayed = Folded::default();
        let store = self.folder.open_log(CATALOG_LOG, Some(self.committed), &mut replayed)?;
        self.state.changed.append(&mut replayed.changed);
        Ok(store)
    }

    fn write(&mut self, change: &Change) -> Result<(), StoreError> {
        let mut store = self.take_store()?;
        let note = encode(change);
        let adds = match change {
            Change::Put(_) => true,
            Change::Begin(id) => !self.state.entries.begun().contains(id),
            Change::Doom(_) | Change::Forget(_) => false,
        };
        if !adds {
            store.note_frees_space();
        } else if let Err(error) = store.check_room(2 * note.len()) {
            self.store = Some(store);
            return Err(error);
        }
        store.note(&note);
        if let Some(write) = store.seal(true) {
            match store.finish_write(write.run()) {
                Ok(index) => self.committed = index,
                Err(error) => {
                    drop(store);
                    self.store = self.take_store().ok();
                    return Err(error);
                }
            }
        }
        store.set_committed(self.committed);
        self.store = Some(store);
        Ok(())
    }

    /// The log is whole without upkeep, so its failure is no failure of a change.
    ///
    /// A note's two copies share a sector, and a checkpoint's do not. So checkpoints come much sooner
    /// than replay alone would call for.
    fn tidy(&mut self, checkpoint: bool) {
        let Some(store) = &mut self.store else { return };
        if checkpoint {
            store.checkpoint(self.state.take_changed());
            self.changes = 0;
        }
        loop {
            // Changes are rare, so every moment is an idle one.
            let Some(job) = store.upkeep(true) else { return };
            if let Err(error) = store.finish_upkeep(job.run()) {
                tracing::warn!("The list of streams cannot tidy its files: {error}");
                self.store.take_if(|_| !error.is_transient());
                return;
            }
        }
    }
}

impl Catalog for LocalCatalog {
    fn entries(&self) -> &Entries {
        &self.state.entries
    }

    fn commit(&mut self, change: Change) -> Result<(), StoreError> {
        let entry = match &change {
            Change::Put(entry) => Some(&**entry),
            other => self.state.entries.with_id(other.id()),
        };
        if let Some(id) = entry.filter(|e| e.config.storage == StorageKind::Memory).map(|e| e.id) {
            // It has no files to wait for.
            let is_listed = matches!(change, Change::Put(_));
            self.state.entries.apply(if is_listed { change } else { Change::Forget(id) });
            return Ok(());
        }
        self.write(&change)?;
        // The others are followed at once by one of these.
        let is_final = matches!(change, Change::Put(_) | Change::Forget(_));
        self.state.apply(change);
        if is_final {
            self.changes += 1;
            self.tidy(self.changes > self.state.entries.count() / STREAMS_PER_CHANGE);
        }
        Ok(())
    }

    fn close(&mut self) {
        self.tidy(true);
    }
}

impl Folded {
    fn apply(&mut self, change: Change) {
        self.changed.insert(change.id());
        self.entries.apply(change);
    }

    fn take_changed(&mut self) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
        let blob = |id| match self.entries.with_id(id) {
            Some(entry) => Some(encode(&Change::Put(Box::new(entry.clone())))),
            None if self.entries.begun().contains(&id) => Some(encode(&Change::Begin(id))),
            None => self.entries.doomed().contains(&id).then(|| encode(&Change::Doom(id))),
        };
        let changed = std::mem::take(&mut self.changed);
        changed.into_iter().map(|id| (id.0.to_be_bytes().to_vec(), blob(id))).collect()
    }
}

impl Replay for Folded {
    fn restore(&mut self, _key: &[u8], blob: &[u8]) -> Result<(), BadNote> {
        self.entries.apply(decode(blob)?);
        Ok(())
    }

    fn note(&mut self, note: &[u8]) -> Result<(), BadNote> {
        self.apply(decode(note)?);
        Ok(())
    }
}

fn encode(change: &Change) -> Vec<u8> {
    let letter = match change {
        Change::Begin(_) => b'B',
        Change::Put(_) => b'P',
        Change::Doom(_) => b'D',
        Change::Forget(_) => b'F',
    };
    let mut note = [&[letter][..], &change.id().0.to_le_bytes()].concat();
    if let Change::Put(entry) = change {
        note.extend_from_slice(&entry.created.0.to_le_bytes());
        identity::write(&entry.account, &entry.config, &mut note);
    }
    note
}

fn decode(note: &[u8]) -> Result<Change, BadNote> {
    let cut_short = || BadNote::new("a stream's entry is cut short");
    let (letter, rest) = note.split_first().ok_or_else(cut_short)?;
    let (id, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let id = LogId(u128::from_le_bytes(*id));
    match letter {
        b'P' => {
            let (created, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
            let created = Time(u64::from_le_bytes(*created));
            let (account, config) = identity::read(rest)?;
            Ok(Change::Put(Box::new(Entry { id, account, created, revision: 0, config })))
        }
        b'B' => Ok(Change::Begin(id)),
        b'D' => Ok(Change::Doom(id)),
        b'F' => Ok(Change::Forget(id)),
        _ => Err(BadNote::new("a change of an unknown kind")),
    }
}
