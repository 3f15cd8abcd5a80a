//! Batches from one replica to another.

use fastrand::Rng;
use gnatwire_store::{Batch, FaultyDisk, LogId, Sequence, Standing, Store, StoreError, Time};

use crate::follower::{Follower, SOUND, leader, leader_in};
use crate::rig::{ALL, ID, folder, fresh, payload, publish, small, tiny};

fn pair() -> (Store, Follower) {
    (leader(0).store, Follower::new(folder(&FaultyDisk::new(1), tiny())))
}

#[test]
fn a_follower_on_disk_or_in_memory_is_what_its_leader_was_at_the_same_batch() {
    let mut fills = 0;
    for seed in 0..crate::seeds(10) {
        let [here, there] = [0, 1].map(|_| folder(&FaultyDisk::new(seed), tiny()));
        let [here, there] =
            [here, there].map(|it| if seed % 2 == 0 { it } else { it.in_memory().unwrap() });
        let (mut leader, mut follower) = (leader_in(&here, seed), Follower::new(there));
        let mut rng = Rng::with_seed(seed);
        for _ in 0..60 {
            leader.store.hold_from(rng.bool().then(|| follower.store.open_index()));
            leader.run(rng.usize(..60)).unwrap();
            let committed = leader.store.committed();
            match rng.u8(..8) {
                0 => follower.reopen(None).unwrap(),
                1 => follower.reopen(Some(follower.store.committed())).unwrap(),
                2 => follower.stage(&mut leader.store).map(drop).unwrap(),
                3 | 4 => follower.catch_up(&mut leader).unwrap(),
                _ => follower.append(&mut leader.store).map(drop).unwrap(),
            }
            follower.upkeep(committed.saturating_sub(rng.u64(..3)), rng.bool()).unwrap();
            assert!(follower.store.first_batch() - 1 <= follower.store.committed());
            follower.check(&leader.history);
        }
        leader.drain(true).unwrap();
        follower.catch_up(&mut leader).unwrap();
        leader.model.check_everything(&mut follower.store, &mut rng);
        assert_eq!(follower.store.digest().unwrap(), leader.store.digest().unwrap());
        fills += follower.fills;
    }
    assert!(fills > 10, "{fills}");
}

#[test]
fn batches_read_back_from_any_index_are_those_that_were_written() {
    let (disk, _, mut store) = fresh(small());
    let mut written = Vec::new();
    for round in 0..400u64 {
        store.set_term(1 + round / 150);
        if round % 50 == 7 {
            let empty = Batch { index: round + 1, term: 1 + round / 150, ..Batch::default() };
            store.append_batch(&empty, &mut ()).unwrap();
        } else {
            publish(&mut store, "a", &[round as u8; 300]).unwrap();
        }
        let write = store.seal(true).unwrap();
        written.extend(write.batches());
        store.finish_write(write.run()).unwrap();
        store.commit().unwrap();
    }
    disk.restart();
    let mut store = folder(&disk, small()).open_replica(ID, None, &mut ()).unwrap().0;
    assert!(store.checkpoint_index() > 200 && store.first_batch() == 1);
    for from in (0..400).map(|step| step * 37 % 400) {
        let batches = store.batches(from as u64 + 1, 1200).unwrap();
        assert!((1..=4).contains(&batches.len()));
        assert_eq!(batches, written[from..from + batches.len()]);
        assert_eq!(store.term_of(from as u64 + 1), Some(written[from].term));
    }
    assert_eq!((store.term_of(0), store.term_of(401)), (Some(0), None));
    assert_eq!(store.batches(401, 1200).unwrap(), []);
}

#[test]
fn many_queued_batches_take_one_sync() {
    let (mut leader, disk) = (leader(0).store, FaultyDisk::new(0));
    let mut follower = Follower::new(folder(&disk, small()));
    for round in 0..6 {
        publish(&mut leader, "a", b"x").unwrap();
        leader.end_batch();
        follower.append(&mut leader).unwrap();
        if round == 0 {
            follower.write().unwrap();
        }
    }
    let before = disk.operations();
    follower.write().unwrap();
    // Five writes, the sync, and the mark.
    assert_eq!((disk.operations() - before, follower.store.synced_batch()), (7, 6));
}

#[test]
fn a_batch_with_any_bit_wrong_or_cut_short_is_refused_and_changes_nothing() {
    let (mut leader, mut follower) = pair();
    publish(&mut leader, "a", b"one").unwrap();
    leader.skip_to(Sequence(5));
    publish(&mut leader, "b", b"two").unwrap();
    leader.remove(Sequence(1), false).unwrap();
    leader.note(&[1, 1]);
    leader.end_batch();
    let good = leader.batches(1, 0).unwrap().remove(0);

    let flipped = (0..good.bytes.len() * 8).map(|bit| {
        let mut bytes = good.bytes.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes.into()
    });
    let short = (1..good.bytes.len()).map(|len| good.bytes.slice(..len));
    let garbled = flipped.chain(short).map(|bytes| Batch { bytes, ..good.clone() });
    let misplaced =
        [(2, 1), (1, 2), (1, 0)].map(|(index, term)| Batch { index, term, ..good.clone() });
    for batch in garbled.chain(misplaced) {
        let result = follower.store.append_batch(&batch, &mut follower.counters);
        assert!(matches!(result, Err(StoreError::BadBatch(_))), "{batch:?}");
    }
    let mut stranger = follower.folder.create(LogId(2)).unwrap();
    assert!(matches!(stranger.append_batch(&good, &mut ()), Err(StoreError::BadBatch(_))));
    follower.append(&mut leader).unwrap();
    assert_eq!(follower.store.digest().unwrap(), leader.digest().unwrap());
}

#[test]
fn a_hold_keeps_batches_from_compaction_up_to_its_limit() {
    let mut options = tiny();
    options.history_bytes = 20 << 10;
    let mut store = leader_in(&folder(&FaultyDisk::new(0), options), 0).store;
    let churn = |store: &mut Store, rounds| {
        for _ in 0..rounds {
            publish(store, "a", &[0; 300]).unwrap();
            store.purge(None, ALL).unwrap();
            store.settle().unwrap();
        }
    };
    store.hold_from(Some(1));
    churn(&mut store, 20);
    assert_eq!(store.batches(1, usize::MAX).unwrap().len(), 20);
    store.hold_from(Some(15));
    store.settle().unwrap();
    assert!((10..=15).contains(&store.first_batch()), "{}", store.first_batch());
    churn(&mut store, 60);
    assert!(store.first_batch() > 70);
}

#[test]
fn memberships_go_with_their_batches_and_outlive_them() {
    let (mut leader, mut follower) = pair();
    for members in ["a", "ab", "abc"] {
        leader.set_membership(members.as_bytes());
        leader.end_batch();
    }
    assert_eq!(leader.batches(2, 0).unwrap()[0].membership(), Some(&b"ab"[..]));
    follower.append(&mut leader).unwrap();
    follower.write().unwrap();
    assert_eq!(follower.store.memberships(), leader.memberships());
    follower.reopen(Some(2)).unwrap();
    assert_eq!(follower.store.memberships(), &leader.memberships()[..2]);
    follower.store.settle().unwrap();
    follower.reopen(None).unwrap();
    assert_eq!(follower.store.memberships(), [(2, b"ab".to_vec())]);
}

#[test]
fn a_power_cut_while_appending_and_truncating_keeps_what_was_synced() {
    let [mut old, mut new] = [1, 1].map(leader);
    for leader in [&mut old, &mut new] {
        leader.store.hold_from(Some(1));
        leader.appends = 100;
    }
    let batch = |leader: &mut crate::workload::Workload| {
        leader.run(4).unwrap();
        leader.drain(false).unwrap();
    };
    (0..6).for_each(|_| [&mut old, &mut new].into_iter().for_each(batch));
    new.store.set_term(2);
    new.rng.seed(2);
    (0..12).for_each(|_| [&mut old, &mut new].into_iter().for_each(batch));

    for seed in 0..crate::seeds(4) {
        for cut in 0.. {
            let disk = FaultyDisk::new(seed << 32 | cut);
            let (mut follower, mut promised) = (Follower::new(folder(&disk, tiny())), 0);
            disk.cut_power_at(disk.operations() + cut);
            let mut run = || {
                for (leader, committed) in [(&mut old, 6), (&mut new, 18)] {
                    promised = promised.min(6);
                    follower.reopen(Some(6))?;
                    while follower.append(&mut leader.store)? {
                        follower.write()?;
                        promised = follower.store.synced_batch();
                        follower.upkeep(committed, false)?;
                    }
                }
                Ok::<_, StoreError>(())
            };
            let finished = run().is_ok();
            assert!(finished || !disk.has_power());
            disk.restart();
            let mut follower = Follower::boot(&disk).unwrap();
            let last = follower.store.last_batch();
            assert!(last >= promised, "seed {seed}, cut {cut}");
            follower.check(if follower.store.term_of(last) == Some(2) {
                &new.history
            } else {
                &old.history
            });
            if finished {
                assert_eq!((last, follower.ballot, cut > 80), (18, SOUND, true));
                break;
            }
        }
    }
}

#[test]
fn a_ballot_cut_short_is_the_old_one_or_the_new() {
    let new = gnatwire_store::Ballot { term: 4, vote: 2, ..SOUND };
    for seed in 0..60 {
        let disk = FaultyDisk::new(seed);
        let follower = Follower::new(folder(&disk, tiny()));
        disk.cut_power_at(disk.operations() + seed % 5);
        let saved = follower.folder.save_ballot(ID, new).is_ok();
        disk.restart();
        let found = Follower::boot(&disk).unwrap().ballot;
        assert!(found == new || (found == SOUND && !saved), "seed {seed}: {found:?}");
    }
}

#[test]
fn a_log_in_memory_counts_as_memory_and_keeps_only_its_ballot_over_a_restart() {
    let disk = FaultyDisk::new(0);
    let mut follower = Follower::new(folder(&disk, tiny()).in_memory().unwrap());
    follower.store.append(Time(1), b"a", b"hh", b"xyz").unwrap();
    follower.store.commit().unwrap();
    follower.reopen(None).unwrap();
    assert_eq!((follower.store.state().bytes, follower.ballot), (22, SOUND));
    assert_eq!(payload(&mut follower.store, 1).unwrap(), b"xyz");

    disk.restart();
    let memory = folder(&disk, tiny()).in_memory().unwrap();
    let (store, ballot) = memory.open_replica(ID, None, &mut ()).unwrap();
    assert_eq!((store.last_batch(), ballot.vote, ballot.standing), (0, 9, Standing::Abstains));
    memory.delete(ID).unwrap();
    assert!(disk.files().iter().all(|(path, _)| path.extension().is_none_or(|it| it != "ballot")));
}

#[test]
fn a_single_servers_log_becomes_a_replica_whose_batches_are_behind_it() {
    let (_, folder, mut store) = fresh(tiny());
    publish(&mut store, "a", b"old").unwrap();
    store.commit().unwrap();
    let (store, ballot) = folder.open_replica(ID, None, &mut ()).unwrap();
    assert!(ballot.alone);
    assert_eq!((store.first_batch(), store.committed(), store.term_of(1)), (2, 1, Some(0)));
    assert_eq!(store.committed_sequence(), Sequence(1));
}
