//! Peers and groups on real brokers and stores, with a fake clock, network and disk.

#![allow(clippy::unwrap_used, clippy::panic)]

mod elections;
mod histories;
mod losses;
mod members;
mod peers;
mod rig;
