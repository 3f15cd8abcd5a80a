//! The catalog together with the folder: making and deleting logs in step with their entries.

use std::collections::BTreeSet;

use gnatwire_jetstream_api::StorageKind;
use gnatwire_store::{Draft, Folder, LogId, Store, StoreError, Time};

use super::adoption::adopt_strays;
use super::{Catalog, Change, Entry};

pub(crate) struct Register {
    pub catalog: Box<dyn Catalog>,
    pub folder: Folder,
    /// Doomed logs whose streams have yet to let go of them.
    pub in_use: BTreeSet<LogId>,
    /// The accounts that had streams at the start, and have not been served since.
    pub dormant: BTreeSet<String>,
}

impl Register {
    /// Finishes what a crash interrupted.
    pub(crate) fn open(
        folder: Folder,
        mut catalog: Box<dyn Catalog>,
        now: Time,
    ) -> Result<Self, StoreError> {
        adopt_strays(&mut *catalog, &folder, now)?;
        let dormant = catalog.entries().accounts().map(str::to_owned).collect();
        let mut register = Self { catalog, folder, in_use: BTreeSet::new(), dormant };
        register.sweep();
        Ok(register)
    }

    /// Makes a new stream's store, or moves its `draft` in to be opened; and enters the stream.
    pub(crate) fn make(
        &mut self,
        entry: &Entry,
        draft: Option<Draft>,
    ) -> Result<Option<Store>, StoreError> {
        self.try_make(entry, draft).inspect_err(|_| self.sweep())
    }

    fn try_make(
        &mut self,
        entry: &Entry,
        draft: Option<Draft>,
    ) -> Result<Option<Store>, StoreError> {
        let store = match entry.config.storage {
            StorageKind::Memory => Some(Store::memory()),
            StorageKind::File => {
                self.catalog.commit(Change::Begin(entry.id))?;
                match draft {
                    Some(draft) => draft.publish().map(|()| None)?,
                    None => Some(self.folder.create(entry.id)?),
                }
            }
        };
        self.catalog.commit(Change::Put(Box::new(entry.clone())))?;
        Ok(store)
    }

    /// Deletes the logs that are doomed, and clears away those of creations that did not finish. What
    /// fails is tried again the next time.
    pub(crate) fn sweep(&mut self) {
        for id in self.catalog.entries().doomed() - &self.in_use {
            // A failed change may have reached the disk. Only this, committed after it, undoes it.
            let swept = self.catalog.commit(Change::Doom(id)).and_then(|()| {
                self.folder.delete(id)?;
                self.catalog.commit(Change::Forget(id))
            });
            if let Err(error) = swept {
                tracing::warn!("The files of a deleted stream remain in {id}: {error}");
            }
        }
        for id in self.catalog.entries().begun().clone() {
            let swept = self.catalog.commit(Change::Begin(id)).and_then(|()| {
                if self.folder.is_blank(id)? {
                    self.folder.delete(id)?;
                } else {
                    // The creation did finish, and it is the record of that which was lost.
                    let path = self.folder.set_aside(id)?;
                    tracing::warn!("Data of no known stream was moved to {path:?}");
                }
                self.catalog.commit(Change::Forget(id))
            });
            if let Err(error) = swept {
                tracing::warn!("The files of an unfinished stream remain in {id}: {error}");
            }
        }
    }
}
