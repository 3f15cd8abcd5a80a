//! A full disk, and a process with no descriptor left.

use std::path::Path;

use gnatwire_store::{Disk, FaultyDisk, LogId, Sequence, Store, StoreError};

use crate::rig::{ALL, ID, filter, folder, fresh, payload, publish, reboot, small, tiny};
use crate::workload::Workload;

/// Publishes on four subjects until refused, and returns the last sequence.
fn fill(store: &mut Store) -> u64 {
    loop {
        let last = store.state().last.0;
        match publish(store, &format!("s.{}", last % 4), &[last as u8; 400]) {
            Ok(seq) if seq.0 % 5 == 0 => drop(store.commit().unwrap()),
            Ok(_) => {}
            Err(StoreError::Full(_)) => return store.commit().map(|_| last).unwrap(),
            Err(error) => panic!("{error}"),
        }
    }
}

/// A full disk, with not one byte left over.
fn full() -> (FaultyDisk, Store, u64) {
    let (disk, _, mut store) = fresh(small());
    disk.set_capacity(Some(600 << 10));
    let last = fill(&mut store);
    disk.set_capacity(Some(disk.used_bytes()));
    (disk, store, last)
}

#[test]
fn on_a_full_disk_publishes_are_refused_while_reads_and_acks_work() {
    let (disk, mut store, last) = full();
    for seq in 1..=100 {
        assert_eq!(payload(&mut store, seq).unwrap(), [(seq - 1) as u8; 400]);
        store.note(&seq.to_le_bytes());
        store.commit().unwrap();
        assert!(publish(&mut store, "s.0", &[0; 400]).unwrap_err().is_transient());
    }
    let mut store = reboot(&disk, small()).unwrap();
    assert_eq!(store.state().messages, last);
    assert!(publish(&mut store, "s.0", &[0; 400]).is_err());

    disk.set_capacity(None);
    assert_eq!(publish(&mut store, "s.0", b"").unwrap().0, last + 1);
}

#[test]
fn any_purge_of_a_full_disk_lets_writes_resume() {
    for (filter, below) in [(None, ALL), (None, Sequence(300)), (Some(filter("s.1")), ALL)] {
        let (disk, mut store, mut last) = full();
        let purged = store.purge(filter.as_ref(), below).unwrap();
        store.commit().unwrap();
        let resumed = fill(&mut store) - last;
        assert!(resumed > purged / 2, "{filter:?}: {purged} purged, {resumed} written");
        last += resumed;
        assert_eq!(reboot(&disk, small()).unwrap().state().messages, last - purged);
    }
}

#[test]
fn acks_alone_empty_a_full_disk() {
    let (_disk, mut store, last) = full();
    for seq in 1..=last {
        store.remove(Sequence(seq), false).unwrap();
        store.commit().unwrap();
    }
    assert!(fill(&mut store) > last + last / 2);
}

#[test]
fn on_a_full_disk_no_log_is_made_and_deleting_one_makes_room() {
    let (disk, store, _) = full();
    drop(store);
    let folder = folder(&disk, small());
    assert!(matches!(folder.create(LogId(2)), Err(StoreError::Full(_))));
    assert_eq!(folder.logs().unwrap(), [ID]);
    folder.delete(ID).unwrap();
    assert!(fill(&mut folder.create(LogId(2)).unwrap()) > 500);
}

#[test]
fn without_descriptors_publishes_are_refused_while_reads_and_purges_work() {
    let (disk, folder, mut store) = fresh(small());
    for seq in 1..=400 {
        publish(&mut store, "a", &[seq as u8; 400]).unwrap();
        store.commit().unwrap();
    }
    let mut store = folder.open_log(ID, None, &mut ()).unwrap();
    disk.set_max_open_files(Some(disk.open_files()));
    assert!(matches!(publish(&mut store, "a", b""), Err(StoreError::NoDescriptors(_))));
    assert!(matches!(folder.create(LogId(2)), Err(StoreError::NoDescriptors(_))));

    // Whatever descriptor the store lets go of, the rest of the process takes.
    let mut taken = Vec::new();
    for seq in 1..=300 {
        assert_eq!(payload(&mut store, seq).unwrap(), [seq as u8; 400]);
        assert_eq!(store.purge(None, Sequence(seq + 1)).unwrap(), 1);
        store.commit().unwrap();
        taken.extend(disk.open(Path::new("/data/reserve")));
    }
    disk.set_max_open_files(None);
    assert_eq!(publish(&mut store, "a", b"").unwrap(), Sequence(401));
    store.commit().unwrap();
    assert_eq!(reboot(&disk, small()).unwrap().state().messages, 101);
}

#[test]
fn five_thousand_logs_share_a_few_descriptors_and_stay_small() {
    let disk = FaultyDisk::new(1);
    disk.set_max_open_files(Some(140));
    let folder = folder(&disk, gnatwire_store::FolderOptions::default());
    let empty = disk.used_bytes();
    let mut stores: Vec<_> = (0..5000).map(|id| folder.create(LogId(id)).unwrap()).collect();
    for store in &mut stores {
        publish(store, "a", b"hello").unwrap();
        store.settle().unwrap();
    }
    assert!(stores.iter_mut().all(|store| payload(store, 1).is_some()));
    assert!(disk.open_files() <= 128 + 6, "{}", disk.open_files());
    assert!((disk.used_bytes() - empty) / 5000 < 5000);
}

#[test]
fn shortages_that_come_and_go_only_ever_refuse_publishes() {
    let mut options = tiny();
    options.reserve_bytes = 64 << 10;
    for seed in 0..crate::seeds(4) {
        let (disk, _folder, store) = fresh(options);
        let (mut work, mut refusals) = (Workload::new(store, seed), 0);
        for round in 0..24 {
            let spare = work.rng.u64(..2000);
            disk.set_capacity((round % 3 == 1).then(|| disk.used_bytes() + spare));
            disk.set_max_open_files((round % 4 == 2).then(|| disk.open_files()));
            for _ in 0..80 {
                if let Err(error) = work.step() {
                    assert!(error.is_transient(), "seed {seed}, round {round}: {error}");
                    refusals += 1;
                }
            }
            work.model.check_everything(&mut work.store, &mut work.rng);
        }
        disk.set_max_open_files(None);
        work.drain(true).unwrap();
        assert!(refusals > 0);
        work.model.check_everything(&mut reboot(&disk, options).unwrap(), &mut work.rng);
    }
}

fn reserve_len(disk: &FaultyDisk) -> u64 {
    disk.open(Path::new("/data/reserve")).unwrap().size().unwrap()
}

/// Commits a note, and does the upkeep and the checkpoint that follow from it.
fn progress(store: &mut Store) -> Result<u64, StoreError> {
    store.note(&[7; 20]);
    store.commit()?;
    if store.wants_checkpoint() {
        store.checkpoint(vec![(b"key".to_vec(), Some(vec![7; 20]))]);
    }
    store.commit()
}

#[test]
fn endless_notes_on_a_full_disk_are_compacted_away() {
    let (disk, mut store, last) = full();
    for _ in 0..5000 {
        progress(&mut store).unwrap();
        // Another process takes whatever is free.
        disk.set_capacity(Some(disk.used_bytes()));
        assert!(reserve_len(&disk) > small().reserve_bytes / 4);
    }
    assert_eq!(store.state().messages, last);
}

#[test]
fn a_purge_frees_space_after_other_work_has_taken_all_that_it_may() {
    for removals in [false, true] {
        let (disk, mut store, last) = full();
        // With no checkpoint from the caller, nothing is given back.
        let _ = (1..).try_for_each(|n| {
            store.note(&[7; 100]);
            if removals {
                store.remove(Sequence(n * 3), false)?;
            }
            store.commit().map(drop)
        });
        assert!(reserve_len(&disk) >= small().reserve_bytes / 8);

        let mut store = reboot(&disk, small()).unwrap();
        store.purge(None, ALL).unwrap();
        store.commit().unwrap();
        store.checkpoint(vec![(b"key".to_vec(), Some(vec![7; 2000]))]);
        store.commit().unwrap();
        assert!(fill(&mut store) > last + last / 2);
    }
}

#[test]
fn a_compaction_that_cannot_fit_takes_nothing_and_runs_once_it_can() {
    let mut options = small();
    (options.segment_bytes, options.checkpoint_bytes) = (1 << 20, 1 << 20);
    let (disk, _folder, mut store) = fresh(options);
    disk.set_capacity(Some(600 << 10));
    fill(&mut store);
    disk.set_capacity(Some(disk.used_bytes()));
    store.remove(Sequence(1), true).unwrap();
    let write = store.seal(true).unwrap();
    let index = store.finish_write(write.run()).unwrap();
    store.set_committed(index);
    while let Some(job) = store.upkeep(true) {
        store.finish_upkeep(job.run()).unwrap();
    }
    assert!(reserve_len(&disk) > options.reserve_bytes * 7 / 8);
    assert!(store.is_erasing() && store.has_idle_work());

    disk.set_capacity(None);
    store.settle().unwrap();
    assert!(!store.is_erasing());
}

#[test]
fn a_compaction_that_runs_out_of_room_gives_the_reserve_back() {
    let (disk, mut store, _) = full();
    store.remove(Sequence(1), true).unwrap();
    let write = store.seal(true).unwrap();
    let index = store.finish_write(write.run()).unwrap();
    store.set_committed(index);
    let job = loop {
        match store.upkeep(false).unwrap() {
            job if format!("{job:?}").contains("compact") => break job,
            job => store.finish_upkeep(job.run()).unwrap(),
        }
    };
    // Another log gets there first.
    let before = reserve_len(&disk);
    disk.set_capacity(Some(disk.used_bytes() - (40 << 10)));
    assert!(store.finish_upkeep(job.run()).unwrap_err().is_transient());
    assert!(reserve_len(&disk) >= before - (40 << 10));
}

#[test]
fn on_a_small_disk_segments_are_small_enough_to_compact_when_it_is_full() {
    let disk = FaultyDisk::new(1);
    disk.set_capacity(Some(2 << 20));
    let mut store = folder(&disk, gnatwire_store::FolderOptions::default()).create(ID).unwrap();
    let last = fill(&mut store);
    let purged = store.purge(Some(&filter("s.1")), ALL).unwrap();
    store.commit().unwrap();
    let resumed = fill(&mut store) - last;
    assert!(resumed > purged / 2, "{purged} purged, {resumed} written");
}
