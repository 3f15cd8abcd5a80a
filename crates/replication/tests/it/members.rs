//! Walking from one set of members to another.

use gnatwire_jetstream::seam::Log;
use gnatwire_store::Time;

use crate::rig::{Cluster, LOG, SECOND, names};

fn walk(cluster: &mut Cluster, to: &[usize]) {
    cluster.want(to);
    cluster.arrive();
    cluster.agree(to);
    let leader = cluster.leader();
    assert!(to.contains(&leader));
    assert_eq!(cluster.driver(leader).handle.view().voters, names(to));
}

#[test]
fn a_group_grows_shrinks_and_moves_with_all_its_messages() {
    let mut cluster = Cluster::planned(1, 6, &[0]);
    cluster.start_all();
    cluster.write(30);
    for to in [&[0, 1, 2][..], &[0, 1, 2, 3, 4], &[3], &[0, 1, 2], &[3, 4, 5], &[0]] {
        walk(&mut cluster, to);
    }
}

#[test]
fn a_dead_member_is_replaced_and_hears_of_it_when_it_returns() {
    let mut cluster = Cluster::planned(1, 4, &[0, 1, 2]);
    cluster.start_all();
    cluster.agree(&[0, 1, 2]);
    cluster.crash(2);
    walk(&mut cluster, &[0, 1, 3]);
    cluster.start(2);
    cluster.until(|it| it.driver(2).handle.view().is_removed);
    assert_eq!(cluster.leader(), 0);
}

#[test]
fn no_voter_is_dropped_while_a_wanted_one_is_missing() {
    let mut cluster = Cluster::planned(1, 4, &[0, 1, 2]);
    (0..3).for_each(|server| cluster.start(server));
    cluster.write(1);
    cluster.want(&[3]);
    cluster.run(5 * SECOND);
    assert_eq!(cluster.driver(0).handle.view().voters, names(&[0, 1, 2]));
    walk(&mut cluster, &[0, 1]);
}

#[test]
fn an_older_placement_is_ignored() {
    let mut cluster = Cluster::of(3);
    let old = cluster.placement.clone();
    walk(&mut cluster, &[0, 1]);
    cluster.driver(0).handle.place(old);
    cluster.run(2 * SECOND);
    assert_eq!(cluster.driver(0).handle.view().voters, names(&[0, 1]));
}

#[test]
fn a_single_servers_log_is_adopted_and_replicated() {
    let mut cluster = Cluster::planned(1, 3, &[0]);
    let mut store = cluster.folder(0).create(LOG).unwrap();
    for number in 100..103_u64 {
        store.append(Time(1), b"n", b"", &number.to_le_bytes()).unwrap();
        store.commit().unwrap();
        cluster.acknowledged.push(number);
    }
    drop(store);
    cluster.start_all();
    cluster.write(1);
    walk(&mut cluster, &[1, 2]);
}

#[test]
fn the_only_member_needs_no_ticks_or_barriers() {
    let mut cluster = Cluster::of(1);
    cluster.write(1);
    assert_eq!(cluster.driver(0).group.barrier(), 0);
    assert_eq!(cluster.driver(0).group.deadline(), None);
}

#[test]
fn only_the_only_member_skips_syncs() {
    let mut cluster = Cluster::planned(1, 2, &[0]);
    cluster.lone_sync_interval = Some(60 * SECOND);
    cluster.start_all();
    let is_synced = |cluster: &mut Cluster| {
        cluster.write(1);
        let store = cluster.driver(0).store();
        store.synced_batch() == store.last_batch()
    };
    assert!(!is_synced(&mut cluster));
    walk(&mut cluster, &[0, 1]);
    assert!(is_synced(&mut cluster));
}
