//! The real program, driven as scripts and operators drive it.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::panic)]

mod commands;
mod descriptors;
mod format;
mod harness;
mod logs;
mod manual;
mod reload;
mod security;
mod signals;
mod start;
mod store;
mod topologies;
