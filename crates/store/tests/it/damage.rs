//! Bits that flip, and files that go missing.

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use gnatwire_store::{Disk, FaultyDisk, Folder, Replay, Sequence, Store, StoreError};

use crate::model::{Counters, Model, contents};
use crate::rig::{ID, fresh, occurrences, payload, publish, reboot, small, tiny};
use crate::workload::Workload;

/// A log with packs, a chain of checkpoints, and batches after those which the mark covers.
fn aged() -> (FaultyDisk, Model) {
    for seed in 0.. {
        let (disk, _folder, store) = fresh(tiny());
        let mut work = Workload::new(store, seed);
        work.appends = 22;
        work.run(300).and_then(|()| work.drain(true)).unwrap();
        work.checkpoint();
        work.run(50).and_then(|()| work.drain(true)).unwrap();
        // A note that is in no checkpoint keeps these batches after the floor.
        work.store.note(&[0, 1]);
        work.model.counters.note(&[0, 1]).unwrap();
        (0..8).try_for_each(|_| work.append().and_then(|()| work.drain(false))).unwrap();
        work.store.settle().unwrap();
        let has = |end: &str| disk.files().iter().any(|it| it.0.to_string_lossy().ends_with(end));
        if has(".pack.idx") && has(".seg") && has("checkpoint.b") && work.model.messages.len() > 20
        {
            return (disk, work.model);
        }
    }
    unreachable!()
}

/// Checks that at most one message has gone and is listed, and says whether one has.
fn costs_at_most_one_message(disk: &FaultyDisk, model: &Model, rng: &mut Rng) -> bool {
    let folder = Folder::open(Arc::new(disk.clone()), Path::new("/data"), tiny()).unwrap();
    let mut counters = Counters::default();
    let mut store = folder.open_log(ID, None, &mut counters).unwrap();
    let served = contents(&mut store);
    let lost = store.lost().sequences.clone();
    assert_eq!(store.take_newly_lost(), lost);
    assert!(lost.len() <= 1);
    let mut model = model.clone();
    model.messages.retain(|&seq, _| !lost.contains(&Sequence(seq)));
    assert_eq!((&served, &counters), (&model.messages, &model.counters));
    model.check_state(&store);
    model.check_queries(&mut store, rng);
    if rng.u8(..8) == 0 {
        store.checkpoint(counters.0.iter().map(|(&key, &n)| (vec![key], Some(vec![n]))).collect());
        store.settle().unwrap();
        let mut store = reboot(disk, tiny()).unwrap();
        model.check_everything(&mut store, rng);
        assert_eq!(store.lost().sequences, lost);
    }
    !lost.is_empty()
}

#[test]
fn a_bit_flipped_anywhere_costs_at_most_its_own_message() {
    let ((disk, model), mut rng) = (aged(), Rng::with_seed(1));
    let (stride, mut flips, mut losses) = ((12 / crate::seeds(1)).max(1), 0, 0);
    for (path, contents) in disk.files() {
        let used = contents.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 9);
        let mut byte = rng.u64(..stride);
        while byte < used.min(contents.len()) as u64 {
            let copy = disk.after_power_cut(byte);
            if copy.flip_bit(&path, 8 * byte + rng.u64(..8)).is_ok() {
                println!("{} at {byte}", path.display());
                losses += u32::from(costs_at_most_one_message(&copy, &model, &mut rng));
                flips += 1;
            }
            byte += rng.u64(1..2 * stride);
        }
    }
    assert!(losses > 20 && losses < flips / 2, "{losses} of {flips}");
}

#[test]
fn a_missing_file_costs_nothing_or_stops_the_opening() {
    let (disk, model) = aged();
    for (path, _) in disk.files().into_iter().filter(|it| it.0.components().count() > 3) {
        let (copy, name) = (disk.after_power_cut(0), path.to_string_lossy());
        let _ = copy.remove(&path);
        if name.ends_with(".idx") || name.contains("checkpoint") {
            assert!(!costs_at_most_one_message(&copy, &model, &mut Rng::with_seed(1)));
        } else {
            let folder = crate::rig::folder(&copy, tiny());
            assert!(folder.open_log(ID, None, &mut ()).is_err(), "{name}");
        }
    }
}

/// Two batches. The second has messages 2 and 3, a note, and the removal of message 1.
fn two_batches(marked: bool) -> FaultyDisk {
    let (disk, _folder, mut store) = fresh(small());
    publish(&mut store, "a", b"first").unwrap();
    store.commit().unwrap();
    publish(&mut store, "a", b"second").unwrap();
    publish(&mut store, "b", b"third").unwrap();
    store.note(b"a note");
    store.remove(Sequence(1), false).unwrap();
    if marked { store.settle() } else { store.commit() }.unwrap();
    disk
}

fn spoil(disk: &FaultyDisk, text: &[u8], copies: &[usize]) {
    let found = occurrences(disk, text);
    copies.iter().for_each(|&copy| disk.flip_bit(&found[copy].0, 8 * found[copy].1).unwrap());
}

fn remaining(store: &mut Store) -> Vec<u64> {
    contents(store).into_keys().collect()
}

#[test]
fn recovery_follows_its_table_for_every_combination_of_damage() {
    for case in 0..64 {
        let [leading, trailing, control, copy, message, marked] =
            [0, 1, 2, 3, 4, 5].map(|bit| case >> bit & 1 == 1);
        let disk = two_batches(marked);
        let parts: [(bool, &[u8], usize); 5] = [
            (leading, b"\xf1gw[", 1),
            (trailing, b"\xf1gw]", 1),
            (copy, b"a note", 1),
            (control, b"a note", 0),
            (message, b"second", 0),
        ];
        parts.iter().filter(|part| part.0).for_each(|part| spoil(&disk, part.1, &[part.2]));
        let (result, unreadable) =
            (reboot(&disk, small()), (leading && trailing) || (control && copy));
        if marked && unreadable {
            let error = result.unwrap_err();
            assert!(matches!(error, StoreError::Damaged { .. }), "{error}");
            assert!(error.to_string().contains("batch 2"), "{error}");
            continue;
        }
        let mut store = result.unwrap();
        let (kept, lost): (&[u64], &[Sequence]) = match (marked, message || unreadable) {
            (_, false) => (&[2, 3], &[]),
            (true, true) => (&[3], &[Sequence(2)]),
            (false, true) => (&[1], &[]),
        };
        assert_eq!(
            (&remaining(&mut store)[..], &store.lost().sequences[..]),
            (kept, lost),
            "{case}"
        );
    }
}

#[test]
fn the_next_batch_marks_the_one_before_as_synced() {
    let (disk, _folder, mut store) = fresh(small());
    for payload in ["first", "second", "third"] {
        publish(&mut store, "a", payload.as_bytes()).unwrap();
        store.commit().unwrap();
    }
    spoil(&disk, b"second", &[0]);
    assert_eq!(remaining(&mut reboot(&disk, small()).unwrap()), [1, 3]);
}

#[test]
fn opening_marks_what_it_found_as_synced() {
    let disk = two_batches(false);
    drop(reboot(&disk, small()).unwrap());
    spoil(&disk, b"second", &[0]);
    assert_eq!(remaining(&mut reboot(&disk, small()).unwrap()), [3]);
}

#[test]
fn a_loss_found_by_a_read_is_still_listed_after_restarts() {
    let disk = two_batches(true);
    let mut store = reboot(&disk, small()).unwrap();
    spoil(&disk, b"third", &[0]);
    assert_eq!(payload(&mut store, 3), None);
    assert_eq!((store.take_newly_lost(), store.lost().bytes), (vec![Sequence(3)], 36));
    assert_eq!(store.subject(b"b").unwrap(), None);
    for _ in 0..2 {
        store.commit().unwrap();
        let before = (store.state(), store.lost().clone());
        store = reboot(&disk, small()).unwrap();
        assert_eq!((store.state(), store.lost().clone()), before);
        assert_eq!(store.take_newly_lost(), []);
        store.checkpoint(Vec::new());
    }
}

#[test]
fn compaction_lists_the_damaged_messages_that_it_meets() {
    let (disk, _folder, mut store) = fresh(small());
    for seq in 1..=600 {
        publish(&mut store, "a", format!("<{seq:0100}>").as_bytes()).unwrap();
    }
    store.settle().unwrap();
    spoil(&disk, format!("<{:0100}>", 50).as_bytes(), &[0]);
    for seq in (1..=600).filter(|seq| seq % 10 != 0) {
        store.remove(Sequence(seq), false).unwrap();
    }
    store.settle().unwrap();
    assert_eq!(store.take_newly_lost(), [Sequence(50)]);
    let mut store = reboot(&disk, small()).unwrap();
    assert_eq!((remaining(&mut store).len(), store.state().bytes), (59, 59 * 133));
}

#[test]
fn with_both_copies_of_a_checkpoint_damaged_opening_stops() {
    for frames in [1, 2] {
        let disk = two_batches(true);
        let mut store = reboot(&disk, small()).unwrap();
        for frame in 1..=frames {
            store.checkpoint(vec![(b"key".to_vec(), Some(format!("blob {frame}").into()))]);
            store.commit().unwrap();
        }
        spoil(&disk, format!("blob {frames}").as_bytes(), &[0, 1]);
        let error = reboot(&disk, small()).unwrap_err().to_string();
        assert!(error.contains("both copies of the checkpoint"), "{error}");
    }
}

#[test]
fn a_damaged_copy_of_a_checkpoint_is_written_again() {
    let disk = two_batches(true);
    let mut store = reboot(&disk, small()).unwrap();
    store.checkpoint(vec![(b"key".to_vec(), Some(b"blob".to_vec()))]);
    store.commit().unwrap();
    spoil(&disk, b"blob", &[0]);
    reboot(&disk, small()).unwrap().commit().unwrap();
    assert_eq!(occurrences(&disk, b"blob").len(), 2);
}

#[test]
fn a_note_that_the_caller_refuses_stops_the_opening() {
    let folder = crate::rig::folder(&two_batches(true), small());
    let result = folder.open_log(ID, None, &mut Counters::default());
    assert!(matches!(result, Err(StoreError::BadNote(_))));
}
