//! One suite for stores on disk and in memory.

use std::sync::Arc;

use gnatwire_store::{Folder, FolderOptions, RealDisk, Sequence, Store, StoreError, Time};

use crate::model::Counters;
use crate::rig::{ALL, ID, filter, fresh, payload, publish, small, tiny};
use crate::workload::Workload;

fn both() -> [Store; 2] {
    [fresh(small()).2, Store::memory()]
}

fn run_checked(work: &mut Workload, steps: usize, every: usize) {
    for _ in 0..steps / every {
        work.run(every).unwrap();
        work.model.check_state(&work.store);
        assert_eq!(work.store.state().last_time, work.model.last_time);
        work.model.check_queries(&mut work.store, &mut work.rng);
    }
    work.model.check_everything(&mut work.store, &mut work.rng);
}

/// Reopens the log every so often, with the upkeep done or not.
fn run_with_restarts(folder: &Folder, seed: u64, rounds: usize, steps: usize) {
    let mut work = Workload::new(folder.create(ID).unwrap(), seed);
    for round in 0..rounds as u64 {
        work.appends = [35, 60, 12][(seed + round / 3) as usize % 3];
        run_checked(&mut work, steps, 10);
        work.drain(round % 3 == 2).unwrap();
        let mut counters = Counters::default();
        let store = folder.open_log(ID, None, &mut counters).unwrap();
        assert_eq!((store.open_index(), &counters), (work.synced + 1, &work.model.counters));
        assert!(store.lost().sequences.is_empty());
        work = Workload::resume(store, work.history, seed * 100 + round);
    }
}

#[test]
fn a_file_store_agrees_with_the_model_across_restarts() {
    for seed in 0..crate::seeds(6) {
        let disk = gnatwire_store::FaultyDisk::new(seed);
        let options = [tiny(), tiny(), small(), FolderOptions::default()][seed as usize % 4];
        run_with_restarts(&crate::rig::folder(&disk, options), seed, 7, 200);
    }
}

#[test]
fn it_does_so_on_a_real_disk() {
    let dir = tempfile::tempdir().unwrap();
    run_with_restarts(&Folder::open(Arc::new(RealDisk), dir.path(), tiny()).unwrap(), 0, 4, 200);
}

#[test]
fn a_memory_store_agrees_with_the_model() {
    for seed in 0..crate::seeds(3) {
        let mut work = Workload::new(Store::memory(), seed);
        for appends in [70, 10, 40] {
            work.appends = appends;
            run_checked(&mut work, 1000, 25);
        }
    }
}

#[test]
fn sizes_are_counted_as_nats_server_counts_them() {
    let sizes =
        both().map(|it| [&b""[..], b"12345"].map(|headers| it.size_of(b"foo", headers, b"hi")));
    assert_eq!(sizes, [[35, 44], [21, 26]]);
}

#[test]
fn a_rare_subject_is_found_far_among_others() {
    for mut store in both() {
        for seq in 1..=9000 {
            let subject =
                if seq % 3000 == 7 { "rare.eu".into() } else { format!("common.{}", seq % 3) };
            publish(&mut store, &subject, b"").unwrap();
        }
        store.commit().unwrap();
        for filters in [vec![filter("rare.eu")], vec![filter("*.eu"), filter("none")]] {
            assert_eq!(store.next_matching(&filters, Sequence(8)).unwrap(), Some(Sequence(3007)));
            assert_eq!(store.previous_matching(&filters, ALL).unwrap(), Some(Sequence(6007)));
            assert_eq!(store.next_matching(&filters, Sequence(6008)).unwrap(), None);
        }
        assert_eq!(store.count_matching(&[filter("*.0")], Sequence(301)).unwrap(), 2900);
        assert_eq!(store.purge(Some(&filter("common.*")), Sequence(8000)).unwrap(), 7996);
        let rest = store.subject(b"common.0").unwrap().unwrap();
        assert_eq!((rest.count, rest.first.0, rest.last.0), (334, 8001, 9000));
        assert_eq!(payload(&mut store, 3007), Some(Vec::new()));
    }
}

#[test]
fn a_message_may_be_larger_than_a_segment() {
    for mut store in both() {
        let (subject, large) = ("s".repeat(65_535), vec![7; 300_000]);
        for _ in 0..3 {
            publish(&mut store, &subject, &large).unwrap();
        }
        store.settle().unwrap();
        assert_eq!(payload(&mut store, 2), Some(large));
        assert_eq!(store.meta(Sequence(3)).unwrap().unwrap().subject, subject.as_bytes());
        assert!(matches!(publish(&mut store, &(subject + "s"), b""), Err(StoreError::TooLarge)));
    }
}

#[test]
fn sequences_run_out_with_an_error() {
    for mut store in both() {
        publish(&mut store, "a", b"").unwrap();
        store.skip_to(Sequence((1 << 63) - 1));
        assert_eq!(publish(&mut store, "a", b"last").unwrap().0, (1 << 63) - 1);
        store.skip_to(ALL);
        assert!(matches!(publish(&mut store, "a", b""), Err(StoreError::SequencesExhausted)));
        assert_eq!(store.count_matching(&[filter("*")], Sequence(2)).unwrap(), 1);
        assert_eq!(store.next_matching(&[filter("*")], ALL).unwrap(), None);
        assert_eq!(store.deleted().count(), 1);
    }
}

#[test]
fn batches_are_numbered_without_gaps_and_one_write_is_out_at_a_time() {
    for mut store in both() {
        assert!(store.seal(true).is_none());
        store.append(Time(1), b"a", b"", b"1").unwrap();
        let first = store.seal(false).unwrap();
        store.note(b"meanwhile");
        assert!(store.seal(false).is_none());
        assert_eq!(payload(&mut store, 1).unwrap(), b"1");
        assert_eq!(store.finish_write(first.run()).unwrap(), 1);
        assert_eq!((store.open_index(), store.commit().unwrap()), (2, 2));
        assert_eq!((store.open_index(), store.open_batch_len()), (3, 0));
    }
}
