//! The second seam: which streams exist, whose they are, and the config that each is to have.
//!
//! [`Entries`] is a fold over committed [`Change`]s, and checks what no single stream can: names
//! and overlapping subjects. One catalog has the streams of all accounts, served or not.
//! A [`Catalog`] commits changes, here to a log of its own. In a cluster a [`Directory`] takes its
//! place, and never blocks.
//!
//! A log's id is recorded as begun before its directory is made, and as doomed before it is removed.
//! Only a doomed log, or a begun one that is still blank, is ever deleted: the loss of a later record
//! must not cost a stream its data.

mod adoption;
mod directory;
mod entries;
mod figures;
pub(crate) mod identity;
mod local;
mod lone;
mod overlap;
mod register;

use gnatwire_store::{LogId, StoreError};

pub use directory::Directory;
pub(crate) use entries::Change;
pub use entries::{Entries, Entry, Label};
pub use figures::Figures;
pub(crate) use local::{CATALOG_LOG, LocalCatalog};
pub(crate) use lone::Lone;
pub(crate) use register::Register;

/// The upper half of the id of a cluster's metadata log.
const METADATA: u128 = u64::from_be_bytes(*b"metadata") as u128;

/// The log of the metadata group that has the number `group`.
pub fn metadata_log(group: u64) -> LogId {
    LogId(METADATA << 64 | u128::from(group))
}

/// Whether this is the log of some cluster's metadata.
pub fn is_metadata_log(id: LogId) -> bool {
    id.0 >> 64 == METADATA
}

/// An id for a new stream's log, from two random numbers.
pub fn stream_log(random: [u64; 2]) -> LogId {
    LogId(u128::from(random[0] | 1 << 63) << 64 | u128::from(random[1]) | 1)
}

pub(crate) trait Catalog: Send {
    /// The committed state.
    fn entries(&self) -> &Entries;

    /// Blocks until `change` is committed and applied. After an error it has not been applied; it
    /// may still be found after a restart, unless a later change was committed.
    fn commit(&mut self, change: Change) -> Result<(), StoreError>;

    /// Blocks until its files are as they should be left for the next start.
    fn close(&mut self);
}
