//! The one driver of a byte stream, for clients and for links to other servers. This is a seam for
//! the layers above; an application has no use for it.
//!
//! [`drive`] reads, writes, keeps time and closes with care. A [`Protocol`] says what the bytes
//! mean, and anybody may write through the [`Outlet`].

mod driver;
mod inbound;
mod keepalive;
mod outlet;
mod protocol;
mod send_queue;

pub(crate) use driver::ReadBuffers;
pub use driver::drive;
pub use inbound::{Input, Parsed, Rest};
pub use keepalive::{Due, Keepalive};
pub use outlet::{Outlet, OutletLimits};
pub use protocol::Protocol;
