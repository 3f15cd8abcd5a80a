//! The load generator's parts.
//!
//! The generator shares the machine with the server, so it is one thread on raw sockets that
//! neither formats nor parses a message. It shares no code with gnatwire, so that a fault in
//! gnatwire's codec cannot hide itself.
//!
//! - [`frame`]: prebuilt frames, stamped with each message's identity and compared byte for byte.
//! - [`inbox`]: cuts the received bytes into those frames and the control lines between them.
//! - [`delivery`]: JetStream's frames, which vary in length and so must be read after all.
//! - [`ledger`]: checks the count and order of the identities.
//! - [`connection`]: a client socket.
//! - [`pipeline`]: many requests of any kind, with a number of them in flight.

pub(crate) mod connection;
pub(crate) mod delivery;
pub(crate) mod frame;
pub(crate) mod inbox;
pub(crate) mod ledger;
pub(crate) mod pipeline;
mod socket;

#[cfg(test)]
mod tests;
