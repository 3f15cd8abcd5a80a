//! Random stories.

use gnatwire_sim::Simulator;

use crate::assert_all_pass;

#[test]
fn nothing_is_lost_under_random_faults() {
    assert_all_pass(Simulator::default(), 0..200);
}

#[test]
fn the_seeds_that_once_failed_pass() {
    assert_all_pass(Simulator::default(), gnatwire_sim::regressions().filter(|&seed| seed >= 200));
}

#[test]
fn a_seed_replays_exactly_and_no_two_are_alike() {
    let run_all = || (0..8).map(|seed| Simulator::default().run(seed).unwrap()).collect::<Vec<_>>();
    // Another thread has other keys for its hash tables.
    let (first, again) = (run_all(), std::thread::spawn(run_all).join().unwrap());
    assert_eq!(first, again);
    assert!(first.windows(2).all(|pair| pair[0].digest != pair[1].digest));
}
