//! The whole engine on a faulty disk and a fake clock. But for `threads`, no thread runs, so a seed
//! replays any failure.
#![allow(clippy::unwrap_used, clippy::panic)]

mod accounts;
mod barriers;
mod catalog;
mod commits;
mod damage;
mod dead_letters;
mod deliveries;
mod failover;
mod folds;
mod letter_limits;
mod lifetimes;
mod origins;
mod overload;
mod power_cuts;
mod quotas;
mod rig;
mod script;
mod shortages;
mod threads;
