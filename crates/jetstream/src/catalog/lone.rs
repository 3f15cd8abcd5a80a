//! The streams that a server had before it joined a cluster, until the cluster has taken them.

use gnatwire_store::{Folder, LogId, StoreError, Time};

use super::{CATALOG_LOG, Catalog, Change, Entry, LocalCatalog, Register, is_metadata_log};

pub(crate) struct Lone {
    folder: Folder,
    catalog: Option<Box<dyn Catalog>>,
}

impl Lone {
    pub(crate) fn open(folder: &Folder, now: Time) -> Result<Self, StoreError> {
        let (logs, mut lone) = (folder.logs()?, Self { folder: folder.clone(), catalog: None });
        if logs.contains(&CATALOG_LOG) {
            let catalog = Box::new(LocalCatalog::open(folder.clone())?);
            // Once it has joined, a log that is not listed here is a replica, and no stray.
            lone.catalog = Some(match logs.into_iter().any(is_metadata_log) {
                true => catalog,
                false => Register::open(folder.clone(), catalog, now)?.catalog,
            });
            lone.delete_if_empty()?;
        }
        Ok(lone)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.catalog.iter().flat_map(|catalog| catalog.entries().all())
    }

    /// Takes a stream off the list, and leaves its log as it is.
    pub(crate) fn release(&mut self, id: LogId) -> Result<(), StoreError> {
        if let Some(catalog) = &mut self.catalog {
            catalog.commit(Change::Forget(id))?;
        }
        self.delete_if_empty()
    }

    fn delete_if_empty(&mut self) -> Result<(), StoreError> {
        if self.entries().next().is_none() && self.catalog.take().is_some() {
            self.folder.delete(CATALOG_LOG)?;
        }
        Ok(())
    }
}
