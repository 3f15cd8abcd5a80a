//! Purges that are large enough to go by pages.

use fastrand::Rng;
use gnatwire_store::{FolderOptions, Sequence, Store, Time};

use crate::model::{Message, Model, contents, random_filter, random_subject};
use crate::rig::{ALL, ID, filter, fresh, publish, reboot, small};

/// Stretches of one subject, and of all mixed, with a few gaps.
fn fill(store: &mut Store, model: &mut Model, rng: &mut Rng) {
    for _ in 0..6 {
        let only = rng.bool().then(|| random_subject(rng));
        for _ in 0..rng.usize(..900) {
            let subject = only.clone().unwrap_or_else(|| random_subject(rng));
            let (time, payload) = (Time(model.last), vec![7; rng.usize(..30)]);
            model.last = store.append(time, subject.as_bytes(), b"", &payload).unwrap().0;
            model.last_time = time;
            model
                .messages
                .insert(model.last, Message { time, subject, headers: Vec::new(), payload });
        }
        for _ in 0..rng.usize(..3) * 40 {
            let seq = rng.u64(..=model.last);
            let removed = store.remove(Sequence(seq), false).unwrap();
            assert_eq!(removed.is_some(), model.messages.remove(&seq).is_some());
        }
        store.end_batch();
    }
}

fn purge(store: &mut Store, model: &mut Model, rng: &mut Rng) {
    let filter = (rng.u8(..5) > 0).then(|| random_filter(rng));
    let below = if filter.is_some() && rng.bool() { u64::MAX } else { rng.u64(..=model.last) };
    let doomed = model.matching(filter.as_slice()).into_iter().filter(|&seq| seq < below);
    let count = doomed.filter(|seq| model.messages.remove(seq).is_some()).count();
    assert_eq!(store.purge(filter.as_ref(), Sequence(below)).unwrap(), count as u64);
    model.check_everything(store, rng);
}

#[test]
fn they_agree_with_the_model_beside_any_job_and_after_a_restart() {
    for seed in 0..crate::seeds(6) {
        let ((_, folder, mut store), rng) = (fresh(small()), &mut Rng::with_seed(seed));
        let mut model = Model::default();
        fill(&mut store, &mut model, rng);
        for _ in 0..3 {
            purge(&mut store, &mut model, rng);
            let write = store.seal(true).map(|write| store.finish_write(write.run()).unwrap());
            store.set_committed(write.unwrap_or(0));
            while let Some(job) = store.upkeep(true) {
                if format!("{job:?}").contains("compact") {
                    purge(&mut store, &mut model, rng);
                }
                store.finish_upkeep(job.run()).unwrap();
            }
            model.check_everything(&mut store, rng);
        }
        purge(&mut store, &mut model, rng);
        store.seal(true).map(|write| store.finish_write(write.run()).unwrap());
        model.check_everything(&mut folder.open_log(ID, None, &mut ()).unwrap(), rng);
    }
}

#[test]
fn they_agree_with_the_model_in_memory() {
    for seed in 0..crate::seeds(6) {
        let (mut store, mut model, rng) =
            (Store::memory(), Model::default(), &mut Rng::with_seed(seed));
        for _ in 0..2 {
            fill(&mut store, &mut model, rng);
            (0..2).for_each(|_| purge(&mut store, &mut model, rng));
        }
    }
}

#[test]
fn one_may_meet_more_subjects_than_it_counts_at_once() {
    let (_, _, mut store) = fresh(FolderOptions::default());
    for n in 0..80_000 {
        publish(&mut store, &format!("{}.{n}", if n % 10 == 0 { "kept" } else { "k" }), b"")
            .unwrap();
    }
    assert_eq!(store.purge(Some(&filter("k.*")), ALL).unwrap(), 72_000);
    assert_eq!((store.state().messages, store.state().subjects), (8000, 8000));
    assert_eq!(store.count_matching(&[filter("kept.*")], Sequence(1)).unwrap(), 8000);
}

#[test]
fn beside_small_batches_files_go_a_little_at_a_time_and_a_power_cut_meanwhile_costs_nothing() {
    let mut options = FolderOptions::default();
    (options.segment_bytes, options.checkpoint_bytes, options.reserve_bytes) =
        (1 << 20, 1 << 19, 64);
    let (disk, _, mut store) = fresh(options);
    for _ in 0..600 {
        publish(&mut store, "a", &[7; 4000]).unwrap();
        store.commit().unwrap();
    }
    store.purge(None, Sequence(590)).unwrap();
    let write = store.seal(true).unwrap();
    let index = store.finish_write(write.run()).unwrap();
    store.set_committed(index);

    let full = disk.used_bytes();
    while let Some(job) = store.upkeep(false) {
        let before = disk.used_bytes();
        store.finish_upkeep(job.run()).unwrap();
        assert!(before.saturating_sub(disk.used_bytes()) < 300 << 10);
        let mut reopened = reboot(&disk.after_power_cut(before), options).unwrap();
        assert_eq!(contents(&mut reopened).len(), 11);
    }
    assert!(full - disk.used_bytes() > 2_000_000);
}
