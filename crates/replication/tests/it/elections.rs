//! Leaders, commits, reads and sleep, while no disk loses what it has synced.

use gnatwire_jetstream::seam::{Event, Log, StepDownError};

use crate::rig::{Cluster, SECOND, name};

fn steps(cluster: &Cluster) -> usize {
    cluster.servers.iter().flatten().map(|it| it.1.steps).sum()
}

#[test]
fn a_new_group_is_led_by_the_preferred_server_at_once() {
    for members in [[0, 1, 2], [1, 2, 0], [2, 0, 1]] {
        let mut cluster = Cluster::planned(2, 3, &members);
        cluster.start_all();
        assert!(cluster.until(|it| !it.deciders().is_empty()) < SECOND / 20);
        assert_eq!(cluster.leader(), members[0]);
        cluster.agree(&members);
    }
}

#[test]
fn nothing_is_acknowledged_before_a_follower_has_synced_it() {
    let mut cluster = Cluster::of(3);
    [1, 2].into_iter().for_each(|server| cluster.driver(server).disk_delay = 5 * SECOND);
    let number = cluster.publish(0);
    assert!(cluster.until(|it| it.acknowledged.contains(&number)) >= 5 * SECOND);
}

#[test]
fn the_leader_sends_while_it_writes() {
    let mut cluster = Cluster::of(3);
    (0..3).for_each(|server| cluster.driver(server).disk_delay = SECOND);
    let number = cluster.publish(0);
    assert!(cluster.until(|it| it.acknowledged.contains(&number)) < SECOND + SECOND / 10);
}

#[test]
fn an_idle_group_takes_no_steps_even_with_a_member_down() {
    let mut cluster = Cluster::of(3);
    for _ in 0..2 {
        let before = steps(&cluster);
        cluster.run(10 * SECOND);
        assert_eq!(steps(&cluster), before);
        cluster.crash(2);
        cluster.run(3 * SECOND);
    }
    cluster.agree(&[0, 1]);
}

#[test]
fn writes_are_back_soon_after_a_sleeping_leader_dies() {
    for (is_told, limit) in [(false, SECOND * 3 / 2), (true, SECOND / 4)] {
        let mut cluster = Cluster::of(3);
        cluster.placement.preferred = None;
        cluster.crash(0);
        if is_told {
            [1, 2]
                .into_iter()
                .for_each(|server| cluster.endpoint(server).peers.peer_lost(&name(0)));
        }
        assert!(cluster.until(|it| !it.deciders().is_empty()) < limit);
        cluster.agree(&[1, 2]);
    }
}

#[test]
fn followers_notice_a_leader_that_stops_on_a_live_server() {
    let mut cluster = Cluster::of(3);
    cluster.disks[0].fail_next_sync();
    cluster.publish(0);
    cluster.until(|it| it.deciders().is_empty());
    assert!(cluster.until(|it| !it.deciders().is_empty()) < SECOND);
    cluster.agree(&[0, 1, 2]);
}

#[test]
fn a_cut_off_leader_passes_no_barrier_and_takes_its_entries_back() {
    let mut cluster = Cluster::of(3);
    let barrier = cluster.driver(0).group.barrier();
    cluster.until(|it| it.driver(0).events.contains(&Event::Passed(barrier)));
    cluster.isolate(0);
    let (number, barrier) = (cluster.publish(0), cluster.driver(0).group.barrier());
    cluster.until(|it| it.driver(0).events.contains(&Event::QuorumLost));
    assert!(!cluster.driver(0).events.contains(&Event::Passed(barrier)));
    cluster.write(3);
    cluster.cuts.clear();
    cluster.agree(&[0, 1, 2]);
    assert!(!cluster.driver(0).numbers().contains(&number));
}

#[test]
fn barriers_that_are_asked_for_during_a_round_share_the_next() {
    let mut cluster = Cluster::of(3);
    let barriers: Vec<_> = (0..4).map(|_| cluster.driver(0).group.barrier()).collect();
    assert_eq!(barriers, [1, 2, 2, 2]);
    cluster.until(|it| it.driver(0).events.contains(&Event::Passed(2)));
}

#[test]
fn neither_a_deaf_follower_nor_a_jump_of_the_clock_causes_an_election() {
    let mut cluster = Cluster::of(3);
    let term = cluster.driver(0).handle.view().term;
    cluster.cuts.insert((0, 2));
    cluster.run(5 * SECOND);
    cluster.cuts.clear();
    for _ in 0..5 {
        cluster.write(1);
        cluster.jump(3600 * SECOND);
        cluster.run(SECOND);
    }
    cluster.agree(&[0, 1, 2]);
    assert_eq!(cluster.driver(2).handle.view().term, term);
}

#[test]
fn a_stepdown_acknowledges_all_that_was_decided() {
    let mut cluster = Cluster::of(3);
    assert_eq!(cluster.driver(1).group.step_down(None), Err(StepDownError::NotLeader));
    assert_eq!(cluster.driver(0).group.step_down(Some("x")), Err(StepDownError::NotAMember));
    let number = cluster.publish(0);
    cluster.driver(0).group.step_down(Some(&name(2))).unwrap();
    assert!(cluster.until(|it| it.deciders() == [2]) < SECOND / 20);
    assert!(cluster.acknowledged.contains(&number));
}

#[test]
fn a_stepdown_to_a_server_that_dies_is_given_up() {
    let mut cluster = Cluster::of(3);
    cluster.crash(2);
    cluster.driver(0).group.step_down(Some(&name(2))).unwrap();
    cluster.until(|it| it.driver(0).events.contains(&Event::Resumed));
    assert_eq!(cluster.driver(0).group.step_down(Some(&name(2))), Err(StepDownError::NoSuccessor));
    cluster.agree(&[0, 1]);
}

#[test]
fn leadership_passes_over_servers_that_retire() {
    let mut cluster = Cluster::of(3);
    cluster.driver(1).handle.retire();
    cluster.run(SECOND / 100);
    cluster.driver(0).handle.retire();
    assert!(cluster.until(|it| it.deciders() == [2]) < SECOND / 20);
}

#[test]
fn the_status_tells_who_lags_and_who_is_down() {
    let mut cluster = Cluster::of(3);
    cluster.crash(2);
    cluster.write(4);
    cluster.run(2 * SECOND);
    let now = cluster.now();
    let status = cluster.driver(0).group.status(now).unwrap();
    let replicas: Vec<_> =
        status.replicas.iter().map(|it| (it.current, it.offline, it.lag)).collect();
    assert_eq!(
        (status.leader, replicas),
        (Some(name(0)), vec![(true, false, 0), (false, true, 4)])
    );
}
