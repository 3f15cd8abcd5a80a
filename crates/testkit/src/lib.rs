//! Test helpers shared by the gnatwire workspace.
//!
//! Nothing here depends on another gnatwire crate, so the helpers judge gnatwire and nats-server
//! alike, from outside.
//!
//! - [`ServerProcess`] runs a server binary on a free loopback port.
//! - [`transcript`] replays recorded conversations of the client protocol.

mod process;
pub mod transcript;

pub use process::ServerProcess;
