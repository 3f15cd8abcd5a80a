//! Checking the data of a server that is not running, and salvaging a stream that it cannot open.
//!
//! ```no_run
//! let findings = gnatwire_jetstream::offline::check("/var/lib/gnatwire".as_ref(), &mut |_, _| {})?;
//! for finding in findings.iter().filter(|finding| !finding.is_sound()) {
//!     println!("{} is damaged", finding.log);
//! }
//! # Ok::<(), gnatwire_jetstream::offline::Error>(())
//! ```

mod check;
mod salvage;

use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub use check::{Finding, check};
use gnatwire_store::{FolderError, LogId, StoreError};
pub use salvage::{Salvage, salvage};

use crate::catalog::{CATALOG_LOG, Label, is_metadata_log};

/// Why a store could not be checked or salvaged. Nothing in it has changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The directory is in use, or is no store of this release.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// The disk failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// What was asked for cannot be salvaged, for this reason.
    #[error("{0}")]
    Refused(String),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Store(error.into())
    }
}

/// One log of a store.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Log {
    id: LogId,
    stream: Option<(String, String)>,
}

impl Log {
    /// The name of its directory.
    pub fn id(&self) -> String {
        self.id.to_string()
    }

    /// The account and the name of its stream, if it is a stream's and those are known.
    pub fn stream(&self) -> Option<(&str, &str)> {
        self.stream.as_ref().map(|(account, name)| (account.as_str(), name.as_str()))
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stream() {
            Some((account, name)) => write!(f, "stream {}", Label(account, name)),
            None if self.id == CATALOG_LOG => f.write_str("the list of streams"),
            None if is_metadata_log(self.id) => f.write_str("the cluster's metadata"),
            None => write!(f, "log {}", self.id),
        }
    }
}

/// Takes a `store_dir`, or the `jetstream` directory in it.
fn locate(dir: &Path) -> PathBuf {
    Some(dir.join("jetstream")).filter(|inner| inner.is_dir()).unwrap_or_else(|| dir.to_owned())
}

/// Adds a sequence to runs in ascending order.
fn extend_runs(runs: &mut Vec<RangeInclusive<u64>>, seq: u64) {
    match runs.last_mut() {
        Some(run) if run.end() + 1 == seq => *run = *run.start()..=seq,
        _ => runs.push(seq..=seq),
    }
}
