//! The rules that need no cluster: placement, formation, and what a record says.
#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gnatwire_store::Time;

use super::beacon::{Beacon, Mark, Roll, Stage};
use super::formation::{Move, QUIET, within_group, without_group};
use super::placement::{Candidate, Needs, choose};
use super::record::{Change, Siting};

fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(String::from).collect()
}

/// Servers written as `name cluster tag..`, with `down` and `full` for tags that mean just that.
fn servers(list: &[&str]) -> Vec<Candidate> {
    let server = |line: &&str| {
        let words = names(line);
        Candidate {
            name: words[0].clone(),
            cluster: words[1].clone(),
            is_alive: !line.contains("down"),
            free: Some(if line.contains("full") { 5 } else { 100 }),
            replicas: usize::from(line.contains("busy")),
            tags: words[2..].to_vec(),
            leads: 0,
        }
    };
    list.iter().map(server).collect()
}

#[test]
fn placement_keeps_to_cluster_tags_zones_and_space_or_says_why_not() {
    let all = servers(&[
        "a east az:1 ssd busy",
        "b east az:1 ssd",
        "c east az:2 full",
        "d east az:3 down",
        "e east az:4 !jetstream",
        "x west az:1 ssd",
    ]);
    let of = |count| Needs { count, home: "east", ..Needs::default() };
    let zoned = |count| Needs { unique_tag: Some("AZ:"), ..of(count) };
    for (needs, expected) in [
        (of(1), "b"),
        (of(3), "b c a"),
        (Needs { home: "west", ..of(1) }, "x"),
        (Needs { home: "west", ..of(2) }, "b c"),
        (Needs { cluster: Some("west"), ..of(2) }, ""),
        (Needs { tags: names("SSD"), ..of(2) }, "b a"),
        (Needs { tags: names("!ssd"), ..of(1) }, "c"),
        (Needs { keep: names("a"), shun: Some("b"), ..of(2) }, "a c"),
        (Needs { bytes: 10, ..of(2) }, "b a"),
        (zoned(2), "b c"),
        (Needs { tags: names("az:1"), ..zoned(2) }, "b a"),
        (Needs { takes_offline: true, ..zoned(3) }, "b c d"),
        (
            Needs { tags: names("az:3"), takes_offline: true, ..of(1) },
            ", peer offline, exclude tag set, tags not matched ['az:3']",
        ),
        (
            Needs { bytes: 10, ..zoned(2) },
            ", peer offline, exclude tag set, insufficient storage, server tag not unique",
        ),
    ] {
        let outcome = choose(&all, &needs).map_or_else(
            |error| error.description.replace("no suitable peers for placement", ""),
            |chosen| chosen.join(" "),
        );
        assert_eq!(outcome, expected, "{needs:?}");
    }
}

#[test]
fn every_server_that_was_wanted_on_the_way_is_told_to_leave() {
    let siting = Siting::new(1, names("a b"), names("c b a"));
    assert!(!siting.has_arrived());
    let siting = siting.wanting(2, names("a d")).wanting(3, names("a e"));
    assert_eq!((&siting.members, &siting.holders), (&names("a b"), &names("a b c d e")));
    let siting = siting.arrived();
    assert_eq!((&siting.members, &siting.leaving), (&names("a e"), &names("b c d")));
    let siting = siting.wanting(4, names("a b"));
    assert_eq!(siting.leaving, names("c d"));
    let tombstone = siting.ended(5);
    assert_eq!((&tombstone.holders, &tombstone.leaving), (&vec![], &names("a b c d e")));

    let change = Change::Stream { id: u128::MAX, spec: None, siting: tombstone.into() };
    assert!(!change.forgets());
    assert_eq!(Change::decode(&change.encode(7)).unwrap(), (7, change));
}

fn roll(me: &str, heard: &BTreeMap<String, Beacon>) -> Roll {
    let (me, others) = (me.to_owned(), heard.clone());
    Roll { me, mine: Beacon::default(), others, last_arrival: Time(0) }
}

#[test]
fn a_server_with_replicas_founds_nothing_and_one_with_records_leaves_nothing() {
    let backer = Beacon { backs: Some("a".into()), ..Beacon::default() };
    let mut heard = BTreeMap::from([("b".to_owned(), backer)]);
    assert_eq!(without_group(&roll("a", &heard), 3, QUIET, false), Move::Found(names("a b")));
    assert_eq!(without_group(&roll("a", &heard), 4, QUIET, false), Move::Back(Some("a".into())));
    assert_eq!(without_group(&roll("a", &heard), 3, QUIET, true), Move::Back(None));

    let mark = |number, stage| Mark { number, stage, voters: names("c") };
    heard.insert("c".into(), Beacon { group: Some(mark(1, Stage::Settled)), ..Beacon::default() });
    let (mut roll, long) = (roll("a", &heard), Duration::from_secs(60));
    assert_eq!(without_group(&roll, 3, QUIET, true), Move::Join(1, names("c")));
    assert_eq!(within_group(&roll, &mark(1, Stage::Founding), long), Move::Stay);
    assert_eq!(within_group(&roll, &mark(2, Stage::Begun), long), Move::Leave);
    assert_eq!(within_group(&roll, &mark(2, Stage::Settled), long), Move::Stay);
    roll.mine.group = Some(mark(2, Stage::Settled));
    assert_eq!(roll.rival(), Some("c"));
}

/// Servers act on beacons that are late or missing. A group settles when all its founders are in it.
#[test]
fn however_beacons_are_delayed_one_group_forms_and_all_join_it() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let all: Vec<_> = (0..rng.usize(2..=7)).map(|n| format!("s{n}")).collect();
        let mut beacons = vec![Beacon::default(); all.len()];
        let (mut heard, mut ages) = (vec![BTreeMap::new(); all.len()], vec![0; all.len()]);
        let mut settled = BTreeSet::new();
        for step in 0..1200 {
            let me = rng.usize(..all.len());
            for other in (0..all.len()).filter(|&other| other != me) {
                match if step < 400 { rng.u8(..8) } else { 0 } {
                    0 | 1 => drop(heard[me].insert(all[other].clone(), beacons[other].clone())),
                    2 => drop(heard[me].remove(&all[other])),
                    _ => {}
                }
            }
            ages[me] += 1;
            let (roll, age) = (roll(&all[me], &heard[me]), Duration::from_millis(200 * ages[me]));
            let next = match &beacons[me].group {
                None => without_group(&roll, all.len(), QUIET, false),
                Some(mine) => within_group(&roll, mine, age),
            };
            let joined = |number, voters| {
                let group = Some(Mark { number, stage: Stage::Founding, voters });
                Beacon { group, ..Beacon::default() }
            };
            ages[me] *= u64::from(next == Move::Stay);
            match next {
                Move::Stay => {}
                Move::Back(name) => beacons[me].backs = name,
                Move::Found(founders) => beacons[me] = joined(step, founders),
                Move::Join(number, voters) => beacons[me] = joined(number, voters),
                Move::Leave => beacons[me] = Beacon::default(),
            }
            let Some(Mark { number, voters, .. }) = beacons[me].group.clone() else { continue };
            let mut places = all.iter().zip(&beacons);
            if places.all(|(name, it)| !voters.contains(name) || it.group_number() == Some(number))
            {
                settled.insert(number);
                let marks = beacons.iter_mut().filter_map(|it| it.group.as_mut());
                marks.filter(|it| it.number == number).for_each(|it| it.stage = Stage::Settled);
            }
        }
        assert_eq!(settled.len(), 1, "seed {seed}");
        assert!(beacons.iter().all(|it| it.group_number() == settled.first().copied()), "{seed}");
    }
}
