//! JetStream's settings.

use std::path::PathBuf;
use std::time::Duration;

use crate::Limits;

/// JetStream's settings. Start from [`Options::directory`] or [`Options::temporary`], and set fields.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Where file streams are kept.
    pub storage: Storage,
    /// The most bytes in all memory streams. `None` is three quarters of the machine's memory, and 0
    /// allows no memory stream.
    pub max_memory: Option<u64>,
    /// The most bytes in all file streams. `None` is three quarters of what the disk has room for at
    /// the start, and 0 allows no file stream.
    pub max_file: Option<u64>,
    /// The most bytes of message ids in all duplicate windows, each counting 18 more than its length.
    /// Past it, publishes with a new id are refused until old ones expire. The memory that they take
    /// peaks at about four times this. 256 MiB.
    pub max_duplicate_bytes: u64,
    /// What an acknowledgement promises.
    pub durability: Durability,
    /// Whether an API request with an unknown field is refused. It is by default.
    pub strict: bool,
    /// Bounds on what streams and consumers may ask for.
    pub limits: Limits,
    /// The server's name, which stream information gives as the leader.
    pub server_name: String,
}

impl Options {
    /// The defaults, with file streams in `jetstream` under `path`.
    pub fn directory(path: impl Into<PathBuf>) -> Self {
        Self::new(Storage::Directory(path.into()))
    }

    /// The defaults, with file streams in a directory that is removed when JetStream stops.
    pub fn temporary() -> Self {
        Self::new(Storage::Temporary)
    }

    /// The defaults, with file streams in `storage`.
    pub fn new(storage: Storage) -> Self {
        Self {
            storage,
            max_memory: None,
            max_file: None,
            max_duplicate_bytes: 256 << 20,
            durability: Durability::default(),
            strict: true,
            limits: Limits::default(),
            server_name: String::new(),
        }
    }
}

impl Default for Options {
    /// The defaults, with temporary storage.
    fn default() -> Self {
        Self::new(Storage::Temporary)
    }
}

/// Where file streams are kept.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// In `jetstream` under this directory, which is made if it is missing.
    Directory(PathBuf),
    /// In a new temporary directory, which is removed when JetStream stops.
    Temporary,
}

/// What an acknowledgement promises.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// The change has been synced to the disk, so it survives a power cut.
    #[default]
    Always,
    /// The change has been written, so it survives the end of the process. It is synced within this
    /// time.
    Interval(Duration),
}
