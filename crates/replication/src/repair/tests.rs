#![allow(clippy::unwrap_used)]

use std::collections::VecDeque;
use std::time::Duration;

use gnatwire_store::{FaultyDisk, Sequence, StoreError, Time};

use super::Repair;
use crate::fill::tests::Replica;

/// Three replicas of 600 messages. The first leads.
struct Trio {
    members: Vec<(Replica, Repair)>,
    /// One that hears nothing.
    deaf: Option<u64>,
    now: Time,
}

impl Trio {
    fn new() -> Self {
        let mut replicas = [0, 1, 2].map(|seed| Replica::on(FaultyDisk::new(seed)));
        let [leader, followers @ ..] = &mut replicas;
        (0..6).for_each(|_| leader.publish(100, 1000));
        followers.iter_mut().for_each(|it| it.follow(&mut leader.store));
        replicas.iter_mut().try_for_each(|it| it.store.settle().map(drop)).unwrap();
        let members = replicas.into_iter().zip(0..).map(|(it, id)| (it, Repair::new(id, Time(0))));
        Self { members: members.collect(), deaf: None, now: Time(0) }
    }

    fn damage(&mut self, member: usize, sequences: impl IntoIterator<Item = u64>) {
        let disk = &self.members[member].0.disk;
        let files = disk.files();
        let ascii = |bytes: &[u8]| bytes.iter().map(|byte| char::from(byte & 0x7f)).collect();
        let texts: Vec<(_, String)> = files.iter().map(|it| (&it.0, ascii(&it.1))).collect();
        for seq in sequences {
            let tag = format!("<{seq}>....");
            let (path, at) = texts.iter().find_map(|it| Some((it.0, it.1.find(&tag)?))).unwrap();
            disk.flip_bit(path, 8 * at as u64).unwrap();
        }
    }

    fn run(&mut self, time: Duration) {
        let (end, mut queue) = (self.now + time, VecDeque::new());
        while self.now <= end {
            for ((replica, repair), id) in self.members.iter_mut().zip(0..) {
                let peers = [(id + 1) % 3, (id + 2) % 3];
                let send = &mut |to, bytes| queue.push_back((id, to, bytes));
                repair.poll(&mut replica.store, &peers, id == 0, self.now, send).unwrap();
            }
            match queue.pop_front() {
                Some((_, to, _)) if self.deaf == Some(to) => {}
                Some((from, id, bytes)) => {
                    let (replica, repair) = &mut self.members[id as usize];
                    let send = &mut |to, bytes| queue.push_back((id, to, bytes));
                    repair.receive(&mut replica.store, from, &bytes, send).unwrap();
                }
                None => {
                    self.now = self.members.iter().filter_map(|it| it.1.deadline()).min().unwrap();
                }
            }
        }
        self.now = end;
    }

    fn read(&mut self, member: usize, seq: u64) -> Result<bool, StoreError> {
        self.members[member].0.store.load(Sequence(seq)).map(|found| found.is_some())
    }

    fn assert_identical(&mut self, messages: u64) {
        let digests: Vec<_> =
            self.members.iter_mut().map(|it| it.0.store.digest().unwrap()).collect();
        assert_eq!(digests, [digests[0]; 3]);
        assert_eq!(digests[0].messages, messages);
    }
}

#[test]
fn a_read_that_meets_damage_works_after_one_exchange() {
    let mut trio = Trio::new();
    trio.damage(0, [50]);
    trio.damage(1, [50]);
    assert!(matches!(trio.read(0, 50), Err(StoreError::AwaitsRepair(Sequence(50)))));
    trio.run(Duration::ZERO);
    assert!(trio.read(0, 50).unwrap());
}

#[test]
fn a_run_of_damaged_messages_is_repaired_together() {
    let mut trio = Trio::new();
    trio.damage(0, 50..80);
    assert!(trio.read(0, 50).is_err());
    trio.run(Duration::ZERO);
    assert!((50..80).all(|seq| trio.read(0, seq).unwrap()));
}

#[test]
fn the_scrub_finds_and_repairs_what_nobody_reads() {
    let mut trio = Trio::new();
    trio.damage(0, 1..=400);
    trio.damage(1, [1, 600]);
    trio.damage(2, [2, 600]);
    trio.run(Duration::from_secs(3700));
    trio.assert_identical(600);
}

#[test]
fn a_message_is_lost_only_when_every_member_says_that_it_has_no_copy() {
    let mut trio = Trio::new();
    (0..3).for_each(|member| trio.damage(member, [50]));
    trio.deaf = Some(2);
    assert!(trio.read(0, 50).is_err());
    trio.run(Duration::from_secs(10));
    assert!(trio.read(0, 50).is_err());

    trio.deaf = None;
    trio.run(Duration::from_secs(10));
    let [(leader, _), followers @ ..] = &mut trio.members[..] else { return };
    leader.store.commit().unwrap();
    for (follower, _) in followers {
        assert!(follower.store.lost().sequences.is_empty());
        follower.follow(&mut leader.store);
        assert_eq!(follower.store.lost().sequences, [Sequence(50)]);
    }
    trio.assert_identical(599);
}
