//! Random faults, after which all must agree and nothing acknowledged may be missing.

use std::time::Duration;

use crate::rig::{Cluster, SECOND};

const SERVERS: usize = 5;

fn disturb(cluster: &mut Cluster) {
    let (one, other) = (cluster.rng.usize(..SERVERS), cluster.rng.usize(..SERVERS));
    match cluster.rng.u8(..12) {
        0 => cluster.crash(one),
        1 => cluster.deciders().into_iter().for_each(|server| cluster.crash(server)),
        2 => cluster.isolate(one),
        3 => drop(cluster.cuts.insert((one, other))),
        4 => cluster.loss = cluster.rng.u8(..25),
        5 => cluster.servers.iter().flatten().for_each(|it| it.1.handle.step_down(None)),
        6 => {
            let mut wanted: Vec<_> = (0..SERVERS).filter(|_| cluster.rng.bool()).collect();
            wanted.extend((!wanted.contains(&one)).then_some(one));
            wanted.sort_unstable();
            cluster.want(&wanted);
        }
        7 | 8 => cluster.cuts.clear(),
        _ => cluster.start_all(),
    }
}

fn history(seed: u64) -> Vec<u64> {
    println!("seed {seed}");
    let mut cluster = Cluster::planned(seed, SERVERS, &[0, 1, 2]);
    cluster.start_all();
    for _ in 0..25 {
        for _ in 0..cluster.rng.usize(..12) {
            cluster.deciders().into_iter().for_each(|server| _ = cluster.publish(server));
            let most = if cluster.rng.bool() { 3000 } else { 300_000 };
            let time = Duration::from_micros(cluster.rng.u64(..most));
            cluster.run(time);
        }
        disturb(&mut cluster);
    }
    cluster.loss = 0;
    cluster.cuts.clear();
    cluster.start_all();
    cluster.want(&[1, 2, 3]);
    cluster.arrive();
    cluster.run(2 * SECOND);
    cluster.agree(&[1, 2, 3]);
    cluster.acknowledged
}

#[test]
fn nothing_acknowledged_is_lost_to_crashes_partitions_and_moves() {
    let seeds = std::env::var("GROUP_SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    let acknowledged: usize = (0..seeds).map(|seed| history(seed).len()).sum();
    assert!(acknowledged > 100);
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(history(3), history(3));
}
