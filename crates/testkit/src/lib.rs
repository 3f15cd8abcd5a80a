//! Test helpers shared by the gnatwire workspace.
//!
//! Nothing here depends on another gnatwire crate, so the helpers judge gnatwire and nats-server
//! alike, from outside.
//!
//! - [`ServerProcess`] runs a server binary on a free loopback port.
//! - [`ProcessCluster`] runs several as a JetStream cluster.
//! - [`Usage`] reads what a process holds.
//! - [`transcript`] replays recorded conversations of the client protocol.
//! - [`history`] gives two servers the same random JetStream requests, and compares the answers.
//! - [`Client`] makes requests, one at a time.
//! - [`certificates`] makes authorities and certificates for TLS.

pub mod certificates;
mod client;
mod cluster;
pub mod history;
mod message;
mod process;
pub mod transcript;
mod usage;

pub use client::Client;
pub use cluster::{ProcessCluster, http_get};
pub use message::Message;
pub use process::{ServerProcess, Stop};
pub use usage::Usage;
