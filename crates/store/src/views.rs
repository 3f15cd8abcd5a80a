//! What reads return.

use smallvec::SmallVec;

use crate::{Sequence, Time};

/// A store in figures, as nats-server reports a stream.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct State {
    /// How many messages there are.
    pub messages: u64,
    /// The sum of their [sizes](crate::Store::size_of).
    pub bytes: u64,
    /// The oldest message. With none, `last + 1`; or 0 if `last` is 0.
    pub first: Sequence,
    /// The time of the oldest message, or 0 with none.
    pub first_time: Time,
    /// The last sequence given out or skipped, whether or not its message remains.
    pub last: Sequence,
    /// The time of the last append, or 0 with none.
    pub last_time: Time,
    /// How many different subjects the messages have.
    pub subjects: u64,
    /// How many sequences from `first` to `last` have no message.
    pub deleted: u64,
}

/// A message, borrowed from the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored<'a> {
    /// Its position.
    pub seq: Sequence,
    /// When it was appended.
    pub time: Time,
    /// Its subject.
    pub subject: &'a [u8],
    /// Its header block, or nothing.
    pub headers: &'a [u8],
    /// Its body.
    pub payload: &'a [u8],
}

/// What the index knows of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Meta<'a> {
    /// Its subject.
    pub subject: &'a [u8],
    /// When it was appended.
    pub time: Time,
    /// Its [size](crate::Store::size_of).
    pub size: u64,
}

/// A message that was just removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Removed {
    pub(crate) subject: SmallVec<[u8; 64]>,
    /// Its [size](crate::Store::size_of).
    pub size: u64,
}

impl Removed {
    /// Its subject.
    #[inline]
    pub fn subject(&self) -> &[u8] {
        &self.subject
    }
}

/// The messages of one subject.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubjectState {
    /// How many there are: at least one.
    pub count: u64,
    /// The oldest.
    pub first: Sequence,
    /// The newest.
    pub last: Sequence,
}

/// Messages that were removed because their bytes were damaged.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lost {
    /// Which, in ascending order; the 65,536 highest if there are more.
    pub sequences: Vec<Sequence>,
    /// The sum of their sizes, where known.
    pub bytes: u64,
}
