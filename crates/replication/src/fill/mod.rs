//! Filling a replica that is too far behind for the leader's batches, while writes go on.
//!
//! The leader's [`Sender`] streams the committed messages after the replica's checkpoint, and then one
//! capture of everything else. The replica's [`Receiver`] stages the messages beside its log, and
//! installs the capture all at once. Until then its log is untouched, so it votes as before.
//!
//! Only the receiver knows how far it has come, and its disk remembers. So after loss, a restart or a
//! change of leader, the sender asks and goes on from there.

mod receiver;
mod sender;
mod signal;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use receiver::{Receiver, Step};
pub(crate) use sender::Sender;
