//! Replicated JetStream: streams, their consumers and the catalog, each kept by a Raft group.
//!
//! The `gnatwire` crate's feature `replication` turns it on. Nothing here is for other programs, and
//! any release may change it.
//!
//! | Type | Use |
//! |---|---|
//! | [`Node`] | One server's part in it. This is all that a server needs |
//! | [`Peers`] | The network between servers, through the broker, and which of them are alive |
//! | [`Group`] | One replica of one log, steered and watched through a [`GroupHandle`] |
//!
//! The crate has no thread, clock or randomness of its own, so a simulator can run it from a seed.

#![doc(hidden)]

mod fill;
mod group;
mod meta;
mod node;
mod peers;
mod repair;
mod wire;

pub use group::{Group, GroupHandle, GroupOptions, GroupView, Placement};
pub use meta::ClusterOptions;
pub use node::Node;
#[cfg(feature = "planted-bugs")]
pub use peers::Planted;
pub use peers::{BULK_ACCOUNT, News, PeerOptions, Peers, PeersError, Server, server_id};
