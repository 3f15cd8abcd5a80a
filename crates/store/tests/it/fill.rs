//! Installing another replica's state.

use gnatwire_store::{FaultyDisk, Sequence, StoreError};

use crate::follower::{Follower, SOUND, capture, leader};
use crate::rig::{folder, occurrences, publish, tiny};

#[test]
fn a_power_cut_during_a_fill_leaves_the_old_log_or_the_new_and_the_fill_goes_on() {
    for seed in 0..crate::seeds(2) {
        let (mut leader, before) = (leader(seed), FaultyDisk::new(seed));
        let mut follower = Follower::new(folder(&before, tiny()));
        for _ in 0..if seed % 2 == 0 { 8 } else { 0 } {
            leader.run(30).unwrap();
            follower.catch_up(&mut leader).unwrap();
        }
        let old = follower.store.last_batch();
        leader.run(100).unwrap();
        leader.appends = 80;
        leader.run(100).unwrap();
        leader.drain(true).unwrap();

        for cut in 0.. {
            let disk = before.after_power_cut(cut);
            let mut follower = Follower::boot(&disk).unwrap();
            disk.cut_power_at(disk.operations() + cut);
            let filled = follower.fill(&mut leader).is_ok();
            let finished = filled && follower.upkeep(0, true).is_ok();
            assert!(finished || !disk.has_power());
            disk.restart();

            let mut follower = Follower::boot(&disk).unwrap();
            let (last, new) = (follower.store.last_batch(), leader.store.last_batch());
            assert!(last == new || (last == old && !filled) || old == 0, "seed {seed}, cut {cut}");
            assert_eq!(follower.ballot, SOUND, "seed {seed}, cut {cut}");
            follower.check(&leader.history);
            while follower.store.last_batch() < new {
                assert!(follower.fills < 2);
                follower.fill(&mut leader).unwrap();
            }
            assert_eq!(follower.store.digest().unwrap(), leader.store.digest().unwrap());
            if finished {
                assert!(cut > 30, "{cut}");
                break;
            }
        }
    }
}

#[test]
fn a_fill_replaces_a_longer_suffix_that_was_never_committed() {
    let ([mut old, mut new], disk) = ([1, 2].map(leader), FaultyDisk::new(0));
    let mut follower = Follower::new(folder(&disk, tiny()));
    for _ in 0..40 {
        publish(&mut old.store, "a", b"never committed").unwrap();
        old.store.end_batch();
        follower.append(&mut old.store).unwrap();
        follower.write().unwrap();
        follower.upkeep(0, true).unwrap();
    }
    new.store.set_term(2);
    new.run(30).unwrap();
    follower.fill(&mut new).unwrap();
    follower.check(&new.history);
    assert!(follower.store.last_batch() < 40 && follower.ballot.standing == SOUND.standing);
    follower.upkeep(0, true).unwrap();
    assert_eq!(occurrences(&disk, b"never committed"), []);
}

#[test]
fn messages_staged_from_another_past_are_not_installed() {
    let [mut old, mut new] = [1, 2].map(leader);
    let mut follower = Follower::new(folder(&FaultyDisk::new(0), tiny()));
    for (leader, time) in [(&mut old, 1), (&mut new, 2)] {
        leader.store.append(gnatwire_store::Time(time), b"a", b"", &[time as u8]).unwrap();
        leader.store.commit().unwrap();
    }
    follower.stage(&mut old.store).unwrap();
    assert!(matches!(follower.fill(&mut new), Err(StoreError::Damaged { .. })));
    follower.reopen(None).unwrap();
    follower.fill(&mut new).unwrap();
    assert_eq!(follower.store.digest().unwrap(), new.store.digest().unwrap());
}

#[test]
fn a_staged_message_that_is_damaged_is_sent_again() {
    let (mut leader, disk) = (leader(0), FaultyDisk::new(0));
    let mut follower = Follower::new(folder(&disk, tiny()));
    for seq in 1..=100 {
        publish(&mut leader.store, "a", format!("<{seq}>{:60}", "").as_bytes()).unwrap();
    }
    leader.store.commit().unwrap();
    follower.stage(&mut leader.store).unwrap();
    let (path, offset) = occurrences(&disk, b"<60>").remove(0);
    disk.flip_bit(&path, 8 * offset).unwrap();

    follower.fill(&mut leader).unwrap();
    assert_eq!(follower.store.last_batch(), 0);
    assert!((30..60).contains(&follower.store.staged_through().unwrap().0));
    follower.fill(&mut leader).unwrap();
    assert_eq!(follower.store.digest().unwrap(), leader.store.digest().unwrap());
}

#[test]
fn a_capture_that_is_garbled_early_or_needless_is_refused() {
    let mut leader = leader(0);
    let mut follower = Follower::new(folder(&FaultyDisk::new(0), tiny()));
    leader.run(60).unwrap();
    let (early, good) =
        (capture(&mut leader, Sequence(5)).bytes, capture(&mut leader, Sequence(0)).bytes);
    let short = (0..good.len()).map(|len| good.slice(..len));
    for bytes in short.chain([early]) {
        assert!(matches!(follower.store.install(&bytes), Err(StoreError::BadBatch(_))));
    }
    follower.catch_up(&mut leader).unwrap();
    assert!(matches!(follower.store.install(&good), Err(StoreError::BadBatch(_))));
}

#[test]
fn no_capture_with_a_right_checksum_causes_a_panic() {
    let mut leader = leader(3);
    leader.run(80).unwrap();
    let good = capture(&mut leader, Sequence(0)).bytes;
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..crate::seeds(300) {
        let mut bytes = good[..good.len() - 4].to_vec();
        bytes[rng.usize(16..70)] = rng.u8(..);
        bytes.extend(crc_fast::crc32_iscsi(&bytes).to_le_bytes());
        let mut follower = Follower::new(folder(&FaultyDisk::new(0), tiny()));
        let _ = follower.store.install(&bytes);
        let mut store = follower.folder.open_replica(crate::rig::ID, None, &mut ()).unwrap().0;
        assert_eq!(store.digest().unwrap().messages, store.state().messages);
    }
}

#[test]
fn a_message_that_a_fill_has_brought_again_is_erased_from_both_places() {
    let (mut leader, disk) = (leader(0), FaultyDisk::new(0));
    let mut follower = Follower::new(folder(&disk, tiny()));
    publish(&mut leader.store, "a", b"kept").unwrap();
    leader.store.commit().unwrap();
    follower.catch_up(&mut leader).unwrap();
    follower.store.checkpoint(Vec::new());
    follower.store.settle().unwrap();
    let secret = publish(&mut leader.store, "a", b"secret").unwrap();
    leader.store.commit().unwrap();
    follower.catch_up(&mut leader).unwrap();
    publish(&mut leader.store, "a", b"kept").unwrap();
    leader.store.commit().unwrap();
    follower.fill(&mut leader).unwrap();

    leader.store.remove(secret, true).unwrap();
    leader.store.end_batch();
    follower.catch_up(&mut leader).unwrap();
    follower.store.settle().unwrap();
    assert_eq!(occurrences(&disk, b"secret"), []);
}

#[test]
fn an_erased_message_leaves_every_file_of_a_replica_that_follows_or_is_filled() {
    for round in 0..8 {
        let (is_filled, is_checkpointed, is_staged) = (round & 1 > 0, round & 2 > 0, round & 4 > 0);
        let (mut leader, disk) = (leader(0), FaultyDisk::new(0));
        let mut follower = Follower::new(folder(&disk, tiny()));
        publish(&mut leader.store, "a", b"kept").unwrap();
        leader.store.commit().unwrap();
        follower.catch_up(&mut leader).unwrap();
        follower.store.settle().unwrap();

        let secret = publish(&mut leader.store, "secret.subject", b"secret").unwrap();
        publish(&mut leader.store, "a", b"kept").unwrap();
        leader.store.commit().unwrap();
        match is_staged {
            true => follower.stage(&mut leader.store).map(drop).unwrap(),
            false => follower.catch_up(&mut leader).unwrap(),
        }
        if is_checkpointed {
            follower.store.checkpoint(Vec::new());
            follower.store.settle().unwrap();
        }
        assert_ne!(occurrences(&disk, b"secret"), []);

        leader.store.remove(secret, true).unwrap();
        leader.store.end_batch();
        if is_filled {
            follower.fill(&mut leader).unwrap();
        }
        follower.catch_up(&mut leader).unwrap();
        follower.store.settle().unwrap();
        assert_eq!(occurrences(&disk, b"secret"), [], "round {round}");
        assert_eq!(follower.store.digest().unwrap(), leader.store.digest().unwrap());
    }
}
