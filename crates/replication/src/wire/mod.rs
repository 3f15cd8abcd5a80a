//! What servers say to each other, as bytes. Numbers are little-endian. Decoding checks every length
//! against what is there before it allocates, and a peer's bytes never reach a protobuf parser.
//!
//! | Layer | Holds |
//! |---|---|
//! | [`packet`] | One broker message: a beat, or fragments of frames |
//! | [`note`] | A frame for a group: a Raft message, or one of ours |
//! | [`members`] | A group's membership, as its log keeps it |

mod fields;
pub(crate) mod members;
pub(crate) mod note;
pub(crate) mod packet;
#[cfg(test)]
mod tests;

pub(crate) use fields::{Malformed, Reader};
