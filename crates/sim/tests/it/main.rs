//! The simulator's runs in `cargo test`.

#![allow(clippy::unwrap_used, clippy::panic)]

mod cases;
mod planted;
mod seeds;

use std::num::NonZeroUsize;
use std::ops::ControlFlow;

use gnatwire_sim::{Failure, Simulator};

/// Runs seeds on every core, until one fails in a way that `counts`.
fn first_failure(
    simulator: Simulator,
    seeds: impl Iterator<Item = u64> + Send,
    counts: impl Fn(&Failure) -> bool + Sync,
) -> Option<Failure> {
    let (threads, mut first) = (std::thread::available_parallelism(), None);
    simulator.run_each(seeds, threads.map_or(1, NonZeroUsize::get), |outcome| {
        first = first.take().or(outcome.err().filter(&counts));
        if first.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    first
}

#[track_caller]
fn assert_all_pass(simulator: Simulator, seeds: impl Iterator<Item = u64> + Send) {
    if let Some(failure) = first_failure(simulator, seeds, |_| true) {
        panic!("{failure}");
    }
}
