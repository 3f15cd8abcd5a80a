//! Power cuts, failed syncs and discarded suffixes.

use std::path::Path;
use std::sync::Arc;

use gnatwire_store::{FaultyDisk, Folder, Sequence, StoreError};

use crate::model::{Counters, Model, contents};
use crate::rig::{ID, folder, fresh, payload, publish, reboot, small, tiny};
use crate::workload::Workload;

/// Opens the log, and says what is wrong unless it is as it was after some batch from `synced` on.
fn recover(
    disk: &FaultyDisk,
    history: &[Model],
    synced: u64,
    seed: u64,
) -> Result<Workload, String> {
    let folder = Folder::open(Arc::new(disk.clone()), Path::new("/data"), tiny());
    let mut counters = Counters::default();
    let store = folder.map_err(|e| e.to_string())?.open_log(ID, None, &mut counters);
    let mut store = store.map_err(|e| e.to_string())?;
    let index = store.open_index() - 1;
    if index < synced {
        return Err(format!("batch {synced} was synced, and the log ends at {index}"));
    }
    let model = &history[index as usize];
    if (&contents(&mut store), &counters) != (&model.messages, &model.counters) {
        return Err(format!("it is not as it was after batch {index}"));
    }
    assert!(store.lost().sequences.is_empty());
    model.check_state(&store);
    Ok(Workload::resume(store, history.to_vec(), seed))
}

/// Runs the workload until the power goes at its operation `cut`. False if it ended first.
fn survives(seed: u64, cut: u64, ignore_syncs: bool) -> Result<bool, String> {
    let disk = FaultyDisk::new(seed << 32 | cut);
    let mut work = Workload::new(folder(&disk, tiny()).create(ID).unwrap(), seed);
    disk.ignore_syncs(ignore_syncs);
    disk.cut_power_at(disk.operations() + cut);
    let finished = work.run(450).and_then(|()| work.drain(true)).is_ok();
    assert!(finished || !disk.has_power());
    if work.history.len() < work.store.open_index() as usize {
        work.history.push(work.model.clone());
    }

    // Recovery is cut short too, and what is built on it must survive another cut.
    disk.restart();
    disk.cut_power_at(disk.operations() + cut % 9);
    if let Ok(folder) = Folder::open(Arc::new(disk.clone()), Path::new("/data"), tiny()) {
        let _ = folder.open_log(ID, None, &mut ());
    }
    disk.restart();
    let mut work = recover(&disk, &work.history, work.synced, cut)?;
    work.run(40).map_err(|e| e.to_string())?;
    disk.restart();
    recover(&disk, &work.history, work.synced, cut)?;
    Ok(!finished)
}

#[test]
fn a_power_cut_at_any_operation_keeps_what_was_synced_and_revives_nothing() {
    for seed in 0..crate::seeds(1) {
        let survives = |&cut: &u64| {
            survives(seed, cut, false).unwrap_or_else(|why| panic!("seed {seed}, cut {cut}: {why}"))
        };
        assert!((0..).take_while(survives).count() > 100);
    }
}

#[test]
fn that_test_fails_when_syncs_do_nothing() {
    let failures = (40..60).filter(|&cut| survives(0, cut, true).is_err()).count();
    assert!(failures > 15, "{failures}");
}

#[test]
fn a_long_history_survives_a_power_cut_after_any_step() {
    for seed in 0..crate::seeds(2) {
        let (disk, _folder, store) = fresh(tiny());
        let mut work = Workload::new(store, seed);
        work.appends = 20;
        let mut checked = 0;
        for step in 0..1500 {
            work.step().unwrap();
            if std::mem::replace(&mut checked, disk.operations()) != checked {
                let history = &work.history;
                let result = recover(&disk.after_power_cut(step), history, work.synced, 0);
                result.unwrap_or_else(|why| panic!("seed {seed}, step {step}: {why}"));
            }
        }
    }
}

#[test]
fn a_failed_sync_stops_the_store_and_what_reopening_shows_is_durable() {
    for seed in 0..crate::seeds(25) {
        let (disk, folder, store) = fresh(tiny());
        let mut work = Workload::new(store, seed);
        work.run(100 + 7 * seed as usize % 200).unwrap();
        disk.fail_next_sync();
        assert!(!work.run(1000).unwrap_err().is_transient());
        assert!(matches!(publish(&mut work.store, "a", b""), Err(StoreError::Stopped)));
        assert!(work.store.seal(true).is_none() && work.store.upkeep(true).is_none());

        let store = folder.open_log(ID, None, &mut ()).unwrap();
        assert!(store.open_index() > work.synced);
        let mut work = Workload::resume(store, work.history, seed);
        work.run(seed as usize % 3 * 100).unwrap();
        disk.restart();
        recover(&disk, &work.history, work.synced, 0).unwrap_or_else(|why| panic!("{seed}: {why}"));
    }
}

#[test]
fn a_sync_that_fails_in_a_job_fails_the_commit_too() {
    let mut options = small();
    options.max_open_files = 0;
    let (disk, _folder, mut store) = fresh(options);
    publish(&mut store, "a", b"").unwrap();
    let write = store.seal(false).unwrap();
    store.finish_write(write.run()).unwrap();
    store.set_committed(1);
    store.checkpoint(Vec::new());
    disk.fail_next_sync();
    let _unfinished = store.upkeep(false).unwrap().run();
    let write = store.seal(true).unwrap();
    assert!(store.finish_write(write.run()).is_err());
}

#[test]
fn batches_past_the_commit_index_are_discarded_for_good() {
    let (disk, folder, mut store) = fresh(tiny());
    for index in 1..=40 {
        publish(&mut store, "a", &[index; 100]).unwrap();
        store.remove(Sequence(u64::from(index) - 1), false).unwrap();
        let write = store.seal(true).unwrap();
        store.finish_write(write.run()).unwrap();
        store.set_committed(u64::from(index.min(9)));
        while let Some(job) = store.upkeep(true) {
            store.finish_upkeep(job.run()).unwrap();
        }
    }
    let mut store = folder.open_log(ID, Some(9), &mut ()).unwrap();
    assert_eq!((store.open_index(), payload(&mut store, 9)), (10, Some(vec![9; 100])));
    assert_eq!(reboot(&disk, tiny()).unwrap().state(), store.state());
}

#[test]
fn a_write_of_a_store_that_was_opened_again_changes_nothing() {
    let (disk, folder, mut old) = fresh(small());
    publish(&mut old, "a", b"old").unwrap();
    let stale = old.seal(true).unwrap();
    let mut new = folder.open_log(ID, None, &mut ()).unwrap();
    publish(&mut new, "a", b"new").unwrap();
    new.commit().unwrap();
    assert!(old.finish_write(stale.run()).is_err());
    assert_eq!(payload(&mut reboot(&disk, small()).unwrap(), 1).unwrap(), b"new");
}

#[test]
fn a_serial_commit_is_one_write_and_one_sync_that_change_no_size() {
    let (disk, _folder, mut store) = fresh(gnatwire_store::FolderOptions::default());
    for round in 0..600 {
        let before = (disk.operations() + 2, disk.used_bytes());
        publish(&mut store, "a", &[0; 128]).unwrap();
        let write = store.seal(true).unwrap();
        store.finish_write(write.run()).unwrap();
        assert!(round < 200 || (disk.operations(), disk.used_bytes()) == before, "round {round}");
        store.commit().unwrap();
    }
}
