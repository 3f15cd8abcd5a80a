//! The whole engine on a faulty disk and a fake clock. But for `threads`, no thread runs, so a seed
//! replays any failure.
#![allow(clippy::unwrap_used, clippy::panic)]

mod accounts;
mod backups;
mod barriers;
mod batches;
mod catalog;
mod commits;
mod creation;
mod damage;
mod dead_letters;
mod deliveries;
mod failover;
mod feeds;
mod folds;
mod holdups;
mod letter_limits;
mod lifetimes;
mod origins;
mod overload;
mod power_cuts;
mod priorities;
mod quotas;
mod rig;
mod schedules;
mod script;
mod shortages;
mod threads;
