//! Why an operation failed.

use std::io;
use std::path::{Path, PathBuf};

/// Why a [`Folder`](crate::Folder) could not be opened. After a refusal the directory is as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FolderError {
    /// Another process, or another `Folder` of this one, holds the lock.
    #[error("the store directory {0} is in use by another server")]
    InUse(PathBuf),
    /// The directory holds nats-server's files.
    #[error(
        "the store directory {0} holds nats-server's data, which has another format; \
         it was left untouched: choose another directory, and see docs/migrating.md for how \
         to copy the streams"
    )]
    NatsServer(PathBuf),
    /// A later release wrote the directory.
    #[error(
        "the store directory {path} has format version {found}, and this release reads up to \
         {supported}; it was left untouched"
    )]
    #[non_exhaustive]
    Newer {
        /// The directory.
        path: PathBuf,
        /// Its format version.
        found: u32,
        /// The newest that this release reads.
        supported: u32,
    },
    /// The disk failed, or the directory's marker file is damaged.
    #[error("cannot use the store directory {path}: {source}")]
    #[non_exhaustive]
    Io {
        /// The directory.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

/// Why an operation on a log failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The disk has no room. Nothing changed; a later try may work.
    #[error("no space left on the disk: {0}")]
    Full(#[source] io::Error),
    /// No file could be opened. Nothing changed; a later try may work.
    #[error("out of file descriptors: {0}")]
    NoDescriptors(#[source] io::Error),
    /// Any other failure of the disk.
    #[error("disk error: {0}")]
    Io(#[source] io::Error),
    /// Data that cannot be done without fails its checksum in every copy, or is missing.
    #[error("{path} is damaged: {what}")]
    #[non_exhaustive]
    Damaged {
        /// The file or directory.
        path: PathBuf,
        /// What is wrong with it.
        what: String,
    },
    /// A later release wrote this file.
    #[error("{path} has format version {found}, which is newer than this release")]
    #[non_exhaustive]
    Newer {
        /// The file.
        path: PathBuf,
        /// Its format version.
        found: u32,
    },
    /// The layer above refused one of its own records.
    #[error(transparent)]
    BadNote(#[from] BadNote),
    /// What another replica sent is malformed, or does not follow on from this log. Nothing changed.
    #[error("a replica's data was refused: {0}")]
    BadBatch(&'static str),
    /// This message is damaged here, and other replicas should have it. Nothing changed; a later try
    /// works once it has been repaired.
    #[error("message {0} is damaged, and awaits repair from another replica")]
    AwaitsRepair(crate::Sequence),
    /// A subject over 65,535 bytes, or a message over 1 GiB.
    #[error("the message is too large to store")]
    TooLarge,
    /// The last sequence has been given out.
    #[error("the log has run out of sequence numbers")]
    SequencesExhausted,
    /// An earlier write or sync failed, so the disk's contents are unknown. Open the log again.
    #[error("the log has stopped after a failed write; open it again")]
    Stopped,
}

impl StoreError {
    /// Whether nothing was harmed, and the same call may work once space or descriptors are free, or
    /// a repair is made. From [`Store::finish_write`](crate::Store::finish_write), every error stops the store.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Full(_) | Self::NoDescriptors(_) | Self::AwaitsRepair(_))
    }

    pub(crate) fn damaged(path: &Path, what: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), what: what.into() }
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        if crate::files::reserve::is_full(&error) {
            Self::Full(error)
        } else if crate::disk::is_out_of_descriptors(&error) {
            Self::NoDescriptors(error)
        } else {
            Self::Io(error)
        }
    }
}

/// A note or blob that [`Replay`](crate::Replay) cannot make sense of, and why.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a record in the log cannot be understood: {0}")]
pub struct BadNote(String);

impl BadNote {
    /// From any text or error.
    pub fn new(why: impl std::fmt::Display) -> Self {
        Self(why.to_string())
    }
}
