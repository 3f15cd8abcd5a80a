//! The second seam: which streams exist, whose they are, and the config that each is to have.
//!
//! [`Entries`] is a fold over committed [`Change`]s, and checks what no single stream can: names
//! and overlapping subjects. One catalog has the streams of all accounts, served or not.
//! A [`Catalog`] commits changes, here to a log of its own.
//!
//! A log's id is recorded as begun before its directory is made, and as doomed before it is removed.
//! Only a doomed log, or a begun one that is still blank, is ever deleted: the loss of a later record
//! must not cost a stream its data.

mod adoption;
mod entries;
pub(crate) mod identity;
mod local;
mod register;

use gnatwire_store::StoreError;

pub(crate) use entries::{Change, Entries, Entry, Label};
use local::CATALOG_LOG;
pub(crate) use local::LocalCatalog;
pub(crate) use register::Register;

pub(crate) trait Catalog: Send {
    /// The committed state.
    fn entries(&self) -> &Entries;

    /// Blocks until `change` is committed and applied. After an error it has not been applied; it
    /// may still be found after a restart, unless a later change was committed.
    fn commit(&mut self, change: Change) -> Result<(), StoreError>;

    /// Blocks until its files are as they should be left for the next start.
    fn close(&mut self);
}
