//! What a bucket holds for a key.

use std::fmt;
use std::num::NonZeroU64;

use gnatwire_core::{Bytes, Headers};
use jiff::Timestamp;

use crate::Key;

pub(crate) const OPERATION: &str = "KV-Operation";
pub(crate) const DELETE: &str = "DEL";
pub(crate) const PURGE: &str = "PURGE";
const MARKER_REASON: &str = "Nats-Marker-Reason";

/// The place of a change among all of its bucket's changes. A key's revisions grow, with gaps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(NonZeroU64);

impl Revision {
    /// The revision with this number. There is no revision 0.
    pub const fn new(number: u64) -> Option<Self> {
        match NonZeroU64::new(number) {
            Some(number) => Some(Self(number)),
            None => None,
        }
    }

    /// Its number, which is the sequence in the bucket's stream.
    pub const fn get(self) -> u64 {
        self.0.get()
    }

    /// The revision of a stored message. Streams count from 1.
    pub(crate) fn of(sequence: u64) -> Self {
        Self(NonZeroU64::new(sequence).unwrap_or(NonZeroU64::MIN))
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a change did to its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Gave it a value.
    Put,
    /// Took its value away, and left its history.
    Delete,
    /// Took its value and its history away. So does expiry.
    Purge,
}

impl Operation {
    pub(crate) fn of(headers: &Headers) -> Self {
        match (headers.get(OPERATION), headers.get(MARKER_REASON)) {
            (Some(DELETE), _) | (None, Some("Remove")) => Self::Delete,
            (Some(PURGE), _) | (None, Some("MaxAge" | "Purge")) => Self::Purge,
            _ => Self::Put,
        }
    }
}

/// One change to a key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The key.
    pub key: Key,
    /// Its value. Empty unless the operation is a put.
    pub value: Bytes,
    /// What to give [`Bucket::update`](crate::Bucket::update).
    pub revision: Revision,
    /// What was done.
    pub operation: Operation,
    /// When the server stored it.
    pub time: Timestamp,
}
