//! Replicas that are behind, or have lost what they had.

use gnatwire_store::Sequence;

use crate::rig::{Cluster, LOG, SECOND};

/// Servers 0 and 1 have committed what server 2 lacks, and then both go down.
fn with_a_straggler() -> Cluster {
    let mut cluster = Cluster::of(3);
    cluster.isolate(2);
    cluster.write(5);
    [0, 1].into_iter().for_each(|server| cluster.crash(server));
    cluster.cuts.clear();
    cluster
}

#[test]
fn a_follower_catches_up_from_the_leaders_files() {
    let mut cluster = Cluster::of(3);
    cluster.crash(2);
    cluster.write(100);
    cluster.start(2);
    cluster.agree(&[0, 1, 2]);
}

#[test]
fn an_empty_replica_is_filled_when_the_history_is_gone() {
    let mut cluster = Cluster::of(3);
    cluster.write(200);
    for seq in 1..=100 {
        cluster.driver(0).store().remove(Sequence(seq), true).unwrap();
    }
    cluster.acknowledged.drain(..100);
    cluster.write(100);
    cluster.run(2 * SECOND);
    assert!(cluster.driver(0).store().first_batch() > 1);
    cluster.wipe(2);
    cluster.start(2);
    cluster.agree(&[0, 1, 2]);
    cluster.crash(0);
    cluster.agree(&[1, 2]);
}

#[test]
fn a_replica_without_its_log_elects_nobody_who_lacks_what_it_had() {
    for keeps_ballot in [false, true] {
        let mut cluster = with_a_straggler();
        if keeps_ballot {
            cluster.folder(1).set_aside(LOG).unwrap();
        } else {
            cluster.wipe(1);
        }
        for _ in 0..2 {
            cluster.start(1);
            cluster.run(5 * SECOND);
            assert_eq!(cluster.deciders(), [0; 0]);
            cluster.crash(1);
        }
        cluster.start_all();
        cluster.agree(&[0, 1, 2]);
    }
}

#[test]
fn the_longest_log_wins_once_all_have_answered() {
    let mut cluster = Cluster::of(3);
    [0, 1].into_iter().for_each(|server| cluster.wipe(server));
    cluster.start_all();
    assert_eq!(cluster.leader(), 2);
    cluster.agree(&[0, 1, 2]);
}

#[test]
fn a_wiped_replica_does_not_help_a_leader_that_it_had_voted_out() {
    let mut cluster = Cluster::of(3);
    cluster.isolate(0);
    cluster.driver(1).handle.retire();
    [1, 2].into_iter().for_each(|server| cluster.endpoint(server).peers.peer_lost("s0"));
    cluster.until(|it| it.deciders() == [0, 2]);
    let kept = cluster.publish(2);
    cluster.until(|it| it.acknowledged.contains(&kept));
    cluster.wipe(1);
    cluster.cuts.clear();
    cluster.isolate(2);
    cluster.start(1);
    let refused = cluster.publish(0);
    cluster.run(5 * SECOND);
    assert!(!cluster.acknowledged.contains(&refused));
    cluster.cuts.clear();
    cluster.run(SECOND);
    cluster.agree(&[0, 1, 2]);
}

#[test]
fn a_follower_whose_disk_goes_back_in_time_fetches_the_rest_again() {
    let mut cluster = Cluster::of(3);
    let earlier = cluster.disks[2].after_power_cut(1);
    cluster.write(5);
    cluster.run(SECOND);
    cluster.crash(2);
    cluster.disks[2] = earlier;
    cluster.start(2);
    cluster.agree(&[0, 1, 2]);
}

#[test]
fn a_follower_with_a_full_disk_falls_behind_and_comes_back() {
    let mut cluster = Cluster::of(3);
    cluster.disks[2].set_capacity(Some(cluster.disks[2].used_bytes()));
    cluster.write(100);
    cluster.disks[2].set_capacity(None);
    cluster.agree(&[0, 1, 2]);
}

fn in_memory() -> Cluster {
    let mut cluster = Cluster::planned(1, 3, &[0, 1, 2]);
    cluster.in_memory = true;
    cluster.start_all();
    cluster.agree(&[0, 1, 2]);
    cluster
}

#[test]
fn a_log_in_memory_lasts_while_one_replica_does() {
    let mut cluster = in_memory();
    for pair in [[0, 1], [1, 2], [2, 0]] {
        pair.into_iter().for_each(|server| cluster.crash(server));
        cluster.start_all();
        cluster.run(2 * SECOND);
        cluster.agree(&[0, 1, 2]);
    }
}

#[test]
fn a_log_in_memory_starts_again_when_most_are_empty_and_the_rest_are_away() {
    let mut cluster = in_memory();
    cluster.write(20);
    cluster.run(SECOND);
    cluster.isolate(2);
    [0, 1].into_iter().for_each(|server| cluster.crash(server));
    cluster.start_all();
    cluster.acknowledged.clear();
    cluster.write(3);
    cluster.cuts.clear();
    cluster.agree(&[0, 1, 2]);
    assert_eq!(cluster.driver(2).numbers().len(), 4);
}
