//! The structures that find messages. None of them does I/O.

pub(crate) mod page;
pub(crate) mod sequence_set;
mod slab;
pub(crate) mod subjects;
pub(crate) mod summary;
pub(crate) mod superseded;
