//! The broker over in-memory streams, mostly on a paused clock.
#![allow(clippy::unwrap_used, clippy::panic)]

mod admission;
mod client;
mod connection;
mod denials;
mod imports;
mod mappings;
mod options;
mod permissions;
mod requests;
mod routing;
mod slow;
mod users;
mod wire;

use gnatwire_core::{Broker, Options};

fn broker(change: impl FnOnce(&mut Options)) -> Broker {
    let mut options = Options::default();
    change(&mut options);
    Broker::new(options).unwrap()
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
