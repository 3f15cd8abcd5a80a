//! Links between bare brokers on loopback, and against scripted peers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod following;
mod gateway;
mod leaf;
mod rig;
mod route;
mod topologies;
