//! The codec by example and by property.
#![allow(clippy::unwrap_used)]

mod examples;
mod frames;
mod handshake;
mod headers;
mod links;

fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 1000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
