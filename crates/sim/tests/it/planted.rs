//! The checkers find bugs that are put there on purpose.

use gnatwire_sim::{Planted, Simulator};

/// Some seed must fail for one of these `reasons`, and pass without the bug. The search starts `near` the
/// seed that is known to, which saves minutes until a change to the server moves it.
fn assert_caught(bug: Planted, near: u64, reasons: &[&str]) {
    let mut simulator = Simulator::default();
    simulator.plant = Some(bug);
    let failure = crate::first_failure(simulator, (near..2000).chain(0..near), |failure| {
        reasons.iter().any(|reason| failure.reason.starts_with(reason))
    });
    let failure = failure.unwrap();
    assert!(failure.to_string().contains(&format!("--seed {} --trace --plant", failure.seed)));
    Simulator::default().run(failure.seed).unwrap();
}

#[test]
fn acknowledging_before_the_sync_loses_a_write() {
    assert_caught(Planted::AckBeforeSync, 0, &["lost write", "not linearizable"]);
}

#[test]
fn reading_without_a_barrier_is_not_linearizable() {
    assert_caught(Planted::SkipBarrier, 184, &["not linearizable"]);
}

#[test]
fn voting_after_a_wipe_loses_a_write() {
    assert_caught(Planted::VoteWhenWiped, 231, &["lost write", "not linearizable"]);
}
