//! Files that are removed, cut short or zeroed while the log is closed.

use std::path::{Path, PathBuf};

use gnatwire_store::{Disk, FaultyDisk, FolderOptions, Sequence, Store, StoreError, Time};

use crate::model::contents;
use crate::rig::{ID, fresh, occurrences, publish, reboot, small};

fn text(seq: u64) -> Vec<u8> {
    format!("<{seq:0100}>").into()
}

/// Commits each of `count` messages by itself, and is never idle.
fn keep_busy(store: &mut Store, count: u64) {
    for _ in 0..count {
        let seq = store.state().last.0 + 1;
        publish(store, "a", &text(seq)).unwrap();
        store.commit().unwrap();
    }
}

fn place(disk: &FaultyDisk, seq: u64) -> (PathBuf, u64) {
    occurrences(disk, &text(seq)).remove(0)
}

fn cut(disk: &FaultyDisk, (path, offset): &(PathBuf, u64)) {
    let file = disk.open(path).unwrap();
    file.truncate(*offset).and_then(|()| file.sync()).unwrap();
}

fn remove(disk: &FaultyDisk, path: &Path) {
    disk.remove(path).and_then(|()| disk.sync_dir(path.parent().unwrap())).unwrap();
}

fn zero_sector(disk: &FaultyDisk, (path, offset): &(PathBuf, u64)) {
    let file = disk.open(path).unwrap();
    file.write_at(offset / 512 * 512, &[0; 512]).and_then(|()| file.sync()).unwrap();
}

/// What the opening says is wrong with `path`.
#[track_caller]
fn refusal(disk: &FaultyDisk, expected: &Path) -> String {
    match reboot(disk, small()) {
        Err(StoreError::Damaged { path, what, .. }) if path == expected => what,
        other => panic!("{other:?}, where {expected:?} is damaged"),
    }
}

#[test]
fn a_busy_log_without_its_newest_segment_does_not_open() {
    for count in (1..400).step_by(19).chain(122..130) {
        let (disk, _folder, mut store) = fresh(small());
        keep_busy(&mut store, count);
        let (newest, _) = place(&disk, count);
        remove(&disk, &newest);
        assert!(refusal(&disk, &newest).contains("missing"));
    }
}

#[test]
fn a_busy_log_that_has_lost_many_batches_does_not_open() {
    let (disk, _folder, mut store) = fresh(FolderOptions::default());
    keep_busy(&mut store, 600);
    let end = place(&disk, 600 - 257);
    cut(&disk, &end);
    assert!(refusal(&disk, &end.0).contains("was synced"));
}

#[test]
fn a_slow_log_that_has_lost_over_a_second_does_not_open() {
    let (disk, _folder, mut store) = fresh(small());
    for seq in 1..=10 {
        store.append(Time(seq * 400_000_000), b"a", b"", &text(seq)).unwrap();
        store.commit().unwrap();
    }
    let end = place(&disk, 6);
    cut(&disk, &end);
    assert!(refusal(&disk, &end.0).contains("was synced"));
}

#[test]
fn batches_that_are_gone_are_reported_with_their_file_and_offset() {
    for damage in [zero_sector, cut] {
        let (disk, _folder, mut store) = fresh(small());
        keep_busy(&mut store, 200);
        let (path, offset) = place(&disk, 50);
        assert_ne!(path, place(&disk, 200).0);
        damage(&disk, &(path.clone(), offset));
        let what = refusal(&disk, &path);
        let told = what.split("offset ").nth(1).unwrap().split(',').next().unwrap();
        assert!(offset.abs_diff(told.parse().unwrap()) < 1024, "{what}, not {offset}");
    }
}

#[test]
fn in_a_small_log_that_has_been_idle_a_zeroed_sector_costs_only_its_messages() {
    let (disk, _folder, mut store) = fresh(small());
    keep_busy(&mut store, 20);
    store.settle().unwrap();
    zero_sector(&disk, &place(&disk, 10));
    let mut store = reboot(&disk, small()).unwrap();
    let (served, lost) = (contents(&mut store).len(), store.lost().sequences.len());
    assert!(served + lost == 20 && (1..=3).contains(&lost), "{served} served, {lost} lost");
}

#[test]
fn the_messages_of_a_file_that_was_cut_short_are_listed_as_lost_at_opening() {
    for (first_lost, kind) in [(50, "pack"), (200, "seg"), (295, "seg")] {
        let (disk, _folder, mut store) = fresh(small());
        keep_busy(&mut store, 300);
        store.remove(Sequence(1), true).unwrap();
        store.settle().unwrap();
        store.checkpoint(Vec::new());
        store.settle().unwrap();
        let end = place(&disk, first_lost);
        assert_eq!(end.0.extension().unwrap(), kind);
        let gone = (first_lost..=300).filter(|&seq| place(&disk, seq).0 == end.0);
        let gone: Vec<_> = gone.map(Sequence).collect();
        cut(&disk, &end);

        for round in 0..2 {
            let mut store = reboot(&disk, small()).unwrap();
            assert_eq!(store.lost().sequences, gone);
            assert_eq!(store.state().messages, 299 + round - gone.len() as u64);
            assert_eq!(publish(&mut store, "a", b"").unwrap().0, 301 + round);
            store.commit().unwrap();
            assert_eq!(contents(&mut store).len() as u64, 300 + round - gone.len() as u64);
        }
    }
}

#[test]
fn a_missing_head_or_directory_is_damage_and_is_named() {
    let dir = Path::new("/data").join(ID.to_string());
    for path in [dir.join("head"), dir] {
        let (disk, _folder, mut store) = fresh(small());
        keep_busy(&mut store, 1);
        remove(&disk, &path);
        assert!(refusal(&disk, &path).contains("missing"));
    }
}
