//! Why an operation on a bucket failed.

use gnatwire_jetstream_api::client;

use crate::{Key, KeyError, Revision};

/// Why an operation on a bucket failed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key or pattern is not valid.
    #[error(transparent)]
    InvalidKey(#[from] KeyError),
    /// This is no name for a bucket.
    #[error("invalid bucket name {0:?}: it needs 1 to 252 of A-Z a-z 0-9 - _")]
    InvalidBucketName(String),
    /// A setting is out of range.
    #[error("invalid bucket settings: {0}")]
    InvalidConfig(&'static str),
    /// There is no bucket of this name.
    #[error("there is no bucket {0:?}")]
    BucketNotFound(String),
    /// There is a bucket of this name, with other settings.
    #[error("bucket {0:?} exists, with other settings")]
    BucketExists(String),
    /// This stream has a bucket's name, but not its layout.
    #[error("stream {0:?} is no key-value bucket: it has no limit on messages per subject")]
    NotABucket(String),
    /// The key to be created has a value.
    #[error("key {key:?} exists, at revision {current}")]
    #[non_exhaustive]
    Exists {
        /// The key.
        key: Key,
        /// The revision of its value.
        current: Revision,
    },
    /// The key is not at the revision that the change expected, and was left as it is.
    #[error("key {key:?} has changed: {}", describe(*.current))]
    #[non_exhaustive]
    Conflict {
        /// The key.
        key: Key,
        /// Its latest revision, which may be that of a delete. `None` if it has no entry at all.
        current: Option<Revision>,
    },
    /// A key was given a lifetime in a bucket that does not allow it.
    #[error("bucket {0:?} does not allow a TTL on a key: set its marker_ttl")]
    TtlDisabled(String),
    /// The client was drained, or the server shut down, before a listing was whole.
    #[error("the listing was cut short: the client has closed")]
    Interrupted,
    /// JetStream refused, or did not answer.
    #[error(transparent)]
    JetStream(#[from] client::Error),
}

fn describe(current: Option<Revision>) -> String {
    current.map_or_else(|| "it has no entry".to_owned(), |at| format!("it is at revision {at}"))
}
