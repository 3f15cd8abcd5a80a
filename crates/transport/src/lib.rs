//! Network listeners for the gnatwire NATS server. This crate moves bytes and knows no NATS frame.
//!
//! - [`Address`] is a host and port as a user writes them.
//! - [`Listener`] accepts TCP connections, outlives a shortage of descriptors, and can be closed
//!   from outside the task that waits on it.
//!
//! Most programs want the `gnatwire` crate, which wires these to a broker.

mod address;
mod listener;

pub use address::{Address, AddressError};
pub use listener::{ListenError, Listener};
