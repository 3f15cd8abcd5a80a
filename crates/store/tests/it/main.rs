//! The store against a naive model, on disks that work and disks that do not.
#![allow(clippy::unwrap_used, clippy::panic)]

mod behaviour;
mod compression;
mod damage;
mod fill;
mod folder;
mod follower;
mod forged;
mod format;
mod missing;
mod model;
mod power;
mod prefetch;
mod purges;
mod replica;
mod rig;
mod salvage;
mod scarcity;
mod space;
mod workload;

/// How many seeds to try: `usual`, times `GNATWIRE_SEEDS` if that is set.
fn seeds(usual: u64) -> u64 {
    usual * std::env::var("GNATWIRE_SEEDS").map_or(1, |factor| factor.parse().unwrap())
}
