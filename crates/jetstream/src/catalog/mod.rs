//! The second seam: which streams exist, and the config that each is to have.
//!
//! [`Entries`] is a fold over committed [`Change`]s, and checks what no single stream can: names,
//! overlapping subjects and reservations. A [`Catalog`] commits changes, here to a log of its own.
//!
//! A log's id is doomed before its directory is made, and again before it is removed. So after a
//! crash every directory is a stream's, or known to be rubbish, or not ours to delete.

mod entries;
mod local;

use gnatwire_store::StoreError;

pub(crate) use entries::{Change, Entries, Entry};
pub(crate) use local::{CATALOG_LOG, LocalCatalog};

pub(crate) trait Catalog: Send {
    /// The committed state.
    fn entries(&self) -> &Entries;

    /// Blocks until `change` is committed and applied. After an error it has not been applied; it
    /// may still be found after a restart, unless a later change was committed.
    fn commit(&mut self, change: Change) -> Result<(), StoreError>;
}
