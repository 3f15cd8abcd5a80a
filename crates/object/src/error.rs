//! Why an operation on a bucket failed.

use std::io;
use std::sync::Arc;

use gnatwire_jetstream_api::client;

use crate::Id;

/// Why an operation on a bucket failed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is out of range.
    #[error("{0}")]
    Invalid(&'static str),
    /// This is no name for a bucket.
    #[error("invalid bucket name {0:?}: it needs 1 to 251 of A-Z a-z 0-9 - _")]
    InvalidBucketName(String),
    /// There is no bucket of this name.
    #[error("there is no bucket {0:?}")]
    BucketNotFound(String),
    /// There is a bucket of this name, with other settings.
    #[error("bucket {0:?} exists, with other settings")]
    BucketExists(String),
    /// This bucket is read-only.
    #[error("bucket {0:?} is sealed")]
    Sealed(String),
    /// No object has this name.
    #[error("there is no object {0:?}")]
    NotFound(String),
    /// No object has this id.
    #[error("there is no object with id {0}")]
    IdNotFound(Id),
    /// An object has this name, which a link or a rename may not take from it.
    #[error("object {0:?} exists")]
    Exists(String),
    /// Other writers kept changing this name, or changed it in the middle of a rename.
    #[error("object {0:?} was changed by another writer")]
    Conflict(String),
    /// The name leads to a whole bucket, which has no content of its own.
    #[error("{name:?} is a link to bucket {bucket:?}, not to an object")]
    #[non_exhaustive]
    BucketLink {
        /// The link.
        name: String,
        /// The bucket to open.
        bucket: String,
    },
    /// The links from this name form a cycle, or a chain of more than 8.
    #[error("too many links from {0:?}")]
    TooManyLinks(String),
    /// What another client wrote under this name describes no object. A put or a delete replaces it.
    #[error("the record of {name:?} is not valid: {reason}")]
    #[non_exhaustive]
    BadRecord {
        /// The name.
        name: String,
        /// What is wrong.
        reason: &'static str,
    },
    /// The content is not what the object's record says.
    #[error("cannot read object {name:?}: {damage}")]
    #[non_exhaustive]
    Damaged {
        /// The object.
        name: String,
        /// How it differs.
        damage: Damage,
    },
    /// The source of a put failed.
    #[error("cannot read the content to be stored")]
    Source(#[source] Arc<io::Error>),
    /// The client was drained, or the server or the runtime shut down, in the middle.
    #[error("the operation was cut short: the client has closed")]
    Interrupted,
    /// JetStream refused, or did not answer.
    #[error(transparent)]
    JetStream(#[from] client::Error),
}

impl Error {
    /// Whether a write went out and got no answer, so that it may have been stored.
    pub(crate) fn is_unanswered(&self) -> bool {
        matches!(self, Self::JetStream(client::Error::TimedOut))
    }
}

/// How an object's content differs from its record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    /// Chunks are gone: the object has expired, or was replaced or deleted while it was being read.
    #[error("chunks are missing: it has expired, or was replaced or deleted")]
    MissingChunks,
    /// It has another size.
    #[error("its size is not as recorded")]
    Size,
    /// It has another digest, or the record has no SHA-256 to check it by.
    #[error("its SHA-256 digest is not as recorded")]
    Digest,
}

/// [`io::Error::downcast`] gives the error back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::NotFound(_) | Error::IdNotFound(_) | Error::BucketNotFound(_) => {
                io::ErrorKind::NotFound
            }
            Error::Damaged { .. } | Error::BadRecord { .. } => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
