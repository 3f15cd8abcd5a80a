#![allow(clippy::unwrap_used, clippy::panic)]

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use gnatwire_store::{FaultyDisk, Folder, FolderOptions, LogId, Sequence, Store, Time};

use super::{Receiver, Sender, Step};

const ID: LogId = LogId(7);

/// A log on a disk of its own.
pub(crate) struct Replica {
    pub disk: FaultyDisk,
    folder: Folder,
    pub store: Store,
}

impl Replica {
    pub(crate) fn on(disk: FaultyDisk) -> Self {
        let mut options = FolderOptions::default();
        (options.segment_bytes, options.reserve_bytes) = (512 << 10, 0);
        let folder = Folder::open(Arc::new(disk.clone()), "/data".as_ref(), options).unwrap();
        let store = folder.open_replica(ID, None, &mut ()).unwrap().0;
        Self { disk, folder, store }
    }

    pub(crate) fn publish(&mut self, count: usize, len: usize) {
        self.store.set_term(1);
        for _ in 0..count {
            let seq = self.store.state().last.0 + 1;
            let mut payload = format!("<{seq}>").into_bytes();
            payload.resize(len, b'.');
            self.store.append(Time(seq), b"s", b"", &payload).unwrap();
        }
        self.store.commit().unwrap();
    }

    pub(crate) fn follow(&mut self, leader: &mut Store) {
        for batch in leader.batches(self.store.open_index(), usize::MAX).unwrap() {
            self.store.append_batch(&batch, &mut ()).unwrap();
        }
        self.store.commit().unwrap();
    }
}

/// A fill over a link that loses, repeats and reorders.
struct Link {
    leader: Replica,
    peer: Replica,
    sender: Sender,
    receiver: Receiver,
    /// Each with whether it goes to the peer.
    queue: Vec<(bool, Bytes)>,
    faults: u8,
    rng: Rng,
    now: Time,
    sent: usize,
}

impl Link {
    fn new(seed: u64, rate: u64, faults: u8) -> Self {
        let [mut leader, peer] = [0, seed].map(|seed| Replica::on(FaultyDisk::new(seed)));
        (0..10).for_each(|_| leader.publish(10, 30_000));
        let (sender, rng) = (Sender::new(seed, rate, Time(0)), Rng::with_seed(seed));
        let (receiver, queue) = Default::default();
        Self { leader, peer, sender, receiver, queue, faults, rng, now: Time(0), sent: 0 }
    }

    /// Delivers one message, or else moves on to the sender's deadline. True when the fill is done.
    fn step(&mut self) -> bool {
        let (queue, store) = (&mut self.queue, &mut self.leader.store);
        let mut send = |bytes: Bytes| {
            self.sent += bytes.len();
            queue.push((true, bytes));
        };
        let stands_still = store.committed() < store.last_batch();
        self.sender.choose_source(store, stands_still, self.now).unwrap();
        self.sender.poll(store, self.now, &mut send).unwrap();
        store.hold_from(self.sender.holds_from());
        if queue.is_empty() {
            assert!(self.sender.deadline() > self.now);
            self.now = self.sender.deadline();
            return false;
        }
        let fault = (self.rng.u8(..100) < self.faults).then(|| self.rng.u8(..3));
        let (to_peer, bytes) = queue.remove(if fault == Some(0) { queue.len() - 1 } else { 0 });
        match fault {
            Some(1) => return false,
            Some(2) => queue.push((to_peer, bytes.clone())),
            _ => {}
        }
        if !to_peer {
            return self.sender.receive(&bytes, self.now).is_some();
        }
        let send = &mut |bytes| queue.push((false, bytes));
        if self.receiver.receive(&mut self.peer.store, &bytes, send) == Step::Reopen {
            self.peer.store = self.peer.folder.open_replica(ID, None, &mut ()).unwrap().0;
        }
        false
    }

    fn finish(&mut self, mut meanwhile: impl FnMut(&mut Replica)) {
        for _ in 0..5000 {
            if self.step() {
                self.peer.follow(&mut self.leader.store);
                assert_eq!(self.peer.store.digest().unwrap(), self.leader.store.digest().unwrap());
                return;
            }
            meanwhile(&mut self.leader);
        }
        panic!("the fill does not end: {:?}", self.sender);
    }
}

#[test]
fn a_fill_ends_over_a_bad_link_while_the_leader_writes_and_removes() {
    for seed in 0..8 {
        let (mut link, mut rng) = (Link::new(seed, 1 << 30, 25), Rng::with_seed(seed));
        link.finish(|leader| {
            leader.store.remove(Sequence(rng.u64(..200)), false).unwrap();
            leader.store.note(b"progress");
            leader.publish(1, 100);
            if leader.store.wants_checkpoint() {
                leader.store.checkpoint(vec![(b"state".to_vec(), Some(vec![7; 600_000]))]);
            }
        });
    }
}

#[test]
fn a_fill_keeps_to_its_rate() {
    let mut link = Link::new(1, 1_000_000, 0);
    link.finish(|_| {});
    let took = link.now.since(Time(0));
    assert!((Duration::from_secs(3)..Duration::from_secs(4)).contains(&took), "{took:?}");
    assert!(link.sent < 3_100_000, "{}", link.sent);
}

#[test]
fn a_fill_ends_though_publishers_outrun_its_rate() {
    let mut link = Link::new(1, 1000, 0);
    link.finish(|leader| leader.publish(1, 10_000));
}

#[test]
fn a_new_leader_goes_on_where_a_replica_was_before_its_power_failed() {
    let mut link = Link::new(1, 1 << 30, 0);
    while link.peer.store.staged_through().unwrap() < Sequence(80) {
        link.step();
    }
    link.peer = Replica::on(link.peer.disk.after_power_cut(1));
    (link.sender, link.sent) = (Sender::new(99, 1 << 30, link.now), 0);
    link.queue.clear();
    link.finish(|_| {});
    assert!(link.sent < 1_300_000, "{}", link.sent);
}

#[test]
fn a_capture_is_not_sent_until_it_is_committed() {
    let mut link = Link::new(1, 1 << 30, 0);
    link.leader.store.append(Time(0), b"s", b"", b"perhaps").unwrap();
    link.leader.store.end_batch();
    (0..200).any(|_| link.step());
    assert!(link.peer.store.last_batch() <= link.leader.store.committed());
    link.leader.store.commit().unwrap();
    link.finish(|_| {});
}

#[test]
fn garbled_messages_delay_a_fill_and_do_not_spoil_it() {
    for seed in 0..6 {
        let (mut link, mut rng) = (Link::new(seed, 1 << 30, 0), Rng::with_seed(seed));
        for _ in 0..60 {
            if let Some((_, bytes)) = link.queue.first_mut().filter(|_| rng.u8(..3) == 0) {
                let mut garbled = bytes.to_vec();
                garbled.truncate(if rng.bool() { rng.usize(1..=bytes.len()) } else { usize::MAX });
                let at = rng.usize(..garbled.len());
                garbled[at] ^= 1 << rng.u8(..8);
                *bytes = garbled.into();
            }
            link.step();
        }
        link.finish(|_| {});
    }
}

#[test]
fn a_fill_ends_though_nothing_can_be_committed_without_it() {
    let mut link = Link::new(1, 1 << 30, 0);
    let store = &mut link.leader.store;
    store.checkpoint(Vec::new());
    while let Some(job) = store.upkeep(true) {
        store.finish_upkeep(job.run()).unwrap();
    }
    link.leader.publish(5, 100);
    let store = &mut link.leader.store;
    (1..60).for_each(|seq| drop(store.remove(Sequence(seq), false).unwrap()));
    let write = store.seal(true).unwrap();
    store.finish_write(write.run()).unwrap();
    assert!(store.committed() < store.last_batch());
    link.finish(|_| {});
}
