//! Damage to one of several replicas.

use gnatwire_store::{Ballot, Disk, FaultyDisk, Sequence, Standing, StoreError};

use crate::follower::{Follower, SOUND, leader};
use crate::rig::{ALL, ID, filter, folder, occurrences, payload, publish, tiny};
use crate::workload::Workload;

/// A leader, and the disk of a follower that had all its batches when its process ended.
fn stopped(seed: u64) -> (Workload, FaultyDisk) {
    let (mut leader, disk) = (leader(seed), FaultyDisk::new(seed));
    let mut follower = Follower::new(folder(&disk, tiny()));
    leader.appends = 50;
    for _ in 0..12 {
        leader.run(20).unwrap();
        leader.drain(false).unwrap();
        follower.catch_up(&mut leader).unwrap();
    }
    disk.files().iter().for_each(|(path, _)| disk.open(path).unwrap().sync().unwrap());
    (leader, disk)
}

/// It must have every batch or abstain, also after another power cut, and then become whole.
fn assert_recovers(leader: &mut Workload, disk: &FaultyDisk, cut: u64, what: &str) {
    disk.cut_power_at(disk.operations() + cut);
    drop(Follower::boot(disk));
    disk.restart();
    let mut follower = Follower::boot(disk).unwrap_or_else(|error| panic!("{what}: {error}"));
    let has_all = follower.store.last_batch() == leader.store.last_batch();
    assert!(has_all || follower.ballot.standing == Standing::Abstains, "{what}");
    while let Err(error) = follower.catch_up(leader) {
        assert!(matches!(error, StoreError::Damaged { .. }), "{what}: {error}");
        follower.reopen(None).unwrap();
    }
    follower.repair(&mut leader.store);
    assert_eq!(follower.store.digest().unwrap(), leader.store.digest().unwrap(), "{what}");
    follower.reopen(None).unwrap();
    follower.check(&leader.history);
}

#[test]
fn after_a_flipped_bit_anywhere_a_replica_has_all_or_abstains_and_becomes_whole() {
    let (mut leader, before) = stopped(1);
    for (path, bytes) in before.files().into_iter().filter(|it| !it.0.ends_with("reserve")) {
        for byte in (0..bytes.len() as u64).step_by((40 / crate::seeds(1) as usize).max(1) | 1) {
            let disk = before.after_power_cut(byte);
            disk.flip_bit(&path, 8 * byte + byte % 8).unwrap();
            assert_recovers(&mut leader, &disk, byte % 13, &format!("{path:?} at {byte}"));
        }
    }
}

#[test]
fn after_any_file_is_cut_short_or_removed_a_replica_has_all_or_abstains_and_becomes_whole() {
    let (mut leader, before) = stopped(2);
    for (path, bytes) in before.files().into_iter().filter(|it| !it.0.ends_with("gnatwire.store")) {
        for len in (0..bytes.len() as u64).step_by(97).map(Some).chain([None]) {
            let disk = before.after_power_cut(0);
            match len {
                Some(len) => disk.open(&path).and_then(|it| it.truncate(len).and(it.sync())),
                None => disk.remove(&path).and(disk.sync_dir(path.parent().unwrap())),
            }
            .unwrap();
            assert_recovers(
                &mut leader,
                &disk,
                len.unwrap_or(0) % 13,
                &format!("{path:?} to {len:?}"),
            );
        }
    }
}

/// A leader and a follower with `<1>` to `<8>`, one to a batch.
fn eight() -> (Workload, Follower, FaultyDisk) {
    let (mut leader, disk) = (leader(0), FaultyDisk::new(0));
    let mut follower = Follower::new(folder(&disk, tiny()));
    for seq in 1..=8 {
        publish(&mut leader.store, &format!("s.{seq}"), format!("<{seq}>").as_bytes()).unwrap();
        leader.store.commit().unwrap();
        follower.append(&mut leader.store).unwrap();
        follower.write().unwrap();
    }
    (leader, follower, disk)
}

fn flip(disk: &FaultyDisk, text: &str) {
    let (path, offset) = occurrences(disk, text.as_bytes()).remove(0);
    disk.flip_bit(&path, 8 * offset).unwrap();
}

fn remove_indexes(disk: &FaultyDisk) {
    let indexes = disk.files().into_iter().filter(|it| it.0.extension() == Some("idx".as_ref()));
    indexes.for_each(|(path, _)| disk.remove(&path).unwrap());
}

#[test]
fn a_flipped_bit_in_the_last_batch_is_not_taken_for_a_torn_write_though_no_mark_survived() {
    let (_, _, before) = eight();
    for seed in 0..20 {
        let disk = before.after_power_cut(seed);
        flip(&disk, "<8>");
        let follower = Follower::boot(&disk).unwrap();
        assert_eq!(
            (follower.store.last_batch(), follower.ballot.standing),
            (7, Standing::Abstains)
        );
    }
}

#[test]
fn a_damaged_message_fails_reads_and_holds_up_compaction_until_it_is_patched() {
    let (mut leader, mut follower, disk) = eight();
    follower.store.settle().unwrap();
    flip(&disk, "<3>");
    leader.store.remove(Sequence(4), true).unwrap();
    leader.store.end_batch();
    follower.append(&mut leader.store).unwrap();
    follower.store.settle().unwrap();
    assert!(follower.store.is_erasing());
    assert!(follower.store.load(Sequence(3)).is_err_and(|error| error.is_transient()));
    assert_eq!(
        (follower.store.state(), follower.store.open_batch_len()),
        (leader.store.state(), 0)
    );

    follower.repair(&mut leader.store);
    follower.store.settle().unwrap();
    assert_eq!(payload(&mut follower.store, 3).unwrap(), b"<3>");
    assert_eq!(occurrences(&disk, b"<4>"), []);
}

#[test]
fn a_search_does_not_pass_over_damaged_messages_that_no_index_page_knows() {
    let (mut leader, mut follower, disk) = eight();
    follower.store.hold_from(Some(1));
    follower.store.settle().unwrap();
    ["<6>", "<7>"].into_iter().for_each(|text| flip(&disk, text));
    remove_indexes(&disk);
    follower.reopen(None).unwrap();
    let search = |it: &mut Follower| it.store.next_matching(&[filter("*.7")], Sequence(1));
    assert!(matches!(search(&mut follower), Err(StoreError::AwaitsRepair(_))));
    follower.repair(&mut leader.store);
    assert_eq!(search(&mut follower).unwrap(), Some(Sequence(7)));
    assert_eq!(follower.store.batches(1, 9999).unwrap(), leader.store.batches(1, 9999).unwrap());
}

#[test]
fn a_follower_removes_a_damaged_message_that_it_can_no_longer_ask_for() {
    for damaged in [&["<7>"][..], &["<6>", "<7>"]] {
        let (mut leader, mut follower, disk) = eight();
        follower.store.settle().unwrap();
        damaged.iter().for_each(|text| flip(&disk, text));
        remove_indexes(&disk);
        follower.reopen(None).unwrap();
        leader.store.remove(Sequence(7), false).unwrap();
        leader.store.commit().unwrap();
        if follower.catch_up(&mut leader).is_err() {
            follower.reopen(None).unwrap();
            assert_eq!((damaged.len(), follower.ballot.standing), (2, Standing::Abstains));
            follower.catch_up(&mut leader).unwrap();
        }
        assert_eq!(follower.store.digest().unwrap(), leader.store.digest().unwrap());
    }
}

#[test]
fn a_damaged_old_batch_is_never_given_out() {
    let (_, mut follower, disk) = eight();
    follower.store.set_committed(6);
    flip(&disk, "<3>");
    assert_eq!(follower.store.batches(1, 9999).unwrap().len(), 2);
    assert_eq!(follower.store.batches(3, 9999).unwrap(), []);
    assert_eq!(
        (follower.store.first_batch(), follower.store.batches(7, 9999).unwrap().len()),
        (7, 2)
    );
}

#[test]
fn the_only_voter_loses_a_damaged_message_and_nothing_after_it() {
    let (_, mut follower, disk) = eight();
    follower.folder.save_ballot(ID, Ballot { alone: true, ..SOUND }).unwrap();
    flip(&disk, "<3>");
    follower.reopen(None).unwrap();
    assert_eq!(follower.store.lost().sequences, [Sequence(3)]);
    assert_eq!(follower.store.purge(None, ALL).unwrap(), 7);
}
