//! Faults that have been reported against nats-server, by the numbers of its issues.

use gnatwire_sim::{Case, Simulator};

fn play(case: Case) {
    let mut simulator = Simulator::default();
    simulator.case = Some(case);
    crate::assert_all_pass(simulator, 0..8);
}

#[test]
fn case_7549_a_follower_with_a_flipped_bit_leads_and_serves_every_message() {
    play(Case::DamagedFollowerLeads);
}

#[test]
fn case_7556_a_flipped_bit_in_the_metadata_deletes_nothing() {
    play(Case::DamagedMetadata);
}

#[test]
fn case_6557_a_direct_get_through_any_server_has_the_new_value() {
    play(Case::ReadAfterWrite);
}
