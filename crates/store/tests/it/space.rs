//! Giving space back, erasing, and not touching the disk without need.

use fastrand::Rng;
use gnatwire_store::{Disk, Sequence, Store};

use crate::rig::{ALL, ID, filter, fresh, log_bytes, occurrences, payload, publish, reboot, small};

#[test]
fn overwriting_keys_does_not_grow_the_disk() {
    let ((disk, _folder, mut store), mut rng) = (fresh(small()), Rng::with_seed(1));
    let mut most = 0;
    for put in 0..15_000 {
        let key = format!("kv.{}", if put < 1500 { put } else { rng.u32(..1500) });
        publish(&mut store, &key, &[0; 64]).unwrap();
        let key = store.subject(key.as_bytes()).unwrap().unwrap();
        if key.count > 1 {
            store.remove(key.first, false).unwrap();
        }
        if put % 50 == 49 {
            store.commit().unwrap();
            most = most.max(log_bytes(&disk));
        }
    }
    let state = store.state();
    assert_eq!((state.messages, state.subjects), (1500, 1500));
    assert!(most < 4 * state.bytes as usize, "{most} for {}", state.bytes);
    assert_eq!(reboot(&disk, small()).unwrap().state(), state);
}

#[test]
fn a_drained_queue_shrinks_to_almost_nothing_and_keeps_its_sequence() {
    let (disk, _folder, mut store) = fresh(small());
    for seq in 1..=2000 {
        publish(&mut store, "jobs", &[0; 200]).unwrap();
        if seq % 20 == 0 {
            store.commit().unwrap();
        }
    }
    for seq in 1..=2000 {
        store.remove(Sequence(seq), false).unwrap();
    }
    assert!(store.open_batch_len() < 200, "neighbouring removals are one record");
    store.settle().unwrap();
    assert!(log_bytes(&disk) < 24 << 10, "{}", log_bytes(&disk));
    assert!(!store.has_idle_work());
    assert_eq!(publish(&mut reboot(&disk, small()).unwrap(), "jobs", b"").unwrap(), Sequence(2001));
}

#[test]
fn no_space_is_given_back_until_notes_are_in_a_checkpoint() {
    let (disk, _folder, mut store) = fresh(small());
    publish(&mut store, "a", &[1; 100_000]).unwrap();
    store.note(b"state");
    store.purge(None, ALL).unwrap();
    store.settle().unwrap();
    assert!(store.wants_checkpoint() && log_bytes(&disk) > 100_000);
    store.checkpoint(vec![(b"key".to_vec(), Some(b"state".to_vec()))]);
    store.settle().unwrap();
    assert!(log_bytes(&disk) < 2000);
}

fn publish_secret_among_others(store: &mut Store, others_after: usize) -> Sequence {
    publish(store, "public", &[0; 100]).unwrap();
    let secret = publish(store, "private.name", b"private body").unwrap();
    for _ in 0..others_after {
        publish(store, "public", &[0; 100]).unwrap();
        store.commit().unwrap();
    }
    store.checkpoint(Vec::new());
    store.commit().unwrap();
    secret
}

#[test]
fn an_erased_message_and_its_subject_leave_every_file() {
    for others_after in [0, 50, 300] {
        let (disk, _folder, mut store) = fresh(small());
        let secret = publish_secret_among_others(&mut store, others_after);
        assert!(occurrences(&disk, b"rivate").len() >= 4);
        store.remove(secret, true).unwrap();
        assert!(store.is_erasing());
        store.commit().unwrap();
        assert!(!store.is_erasing());
        assert_eq!(occurrences(&disk, b"rivate"), []);
        assert_eq!(reboot(&disk, small()).unwrap().state().messages, 1 + others_after as u64);
    }
}

#[test]
fn erasing_finishes_after_a_power_cut_at_any_point() {
    for cut in 2..70 {
        let (disk, _folder, mut store) = fresh(small());
        let secret = publish_secret_among_others(&mut store, 40);
        store.remove(secret, true).unwrap();
        disk.cut_power_at(disk.operations() + cut);
        let finished = store.commit().is_ok();
        assert!(finished || cut < 69);
        let mut store = reboot(&disk, small()).unwrap();
        if !store.contains(secret) {
            store.commit().unwrap();
            assert_eq!(
                (store.is_erasing(), occurrences(&disk, b"rivate")),
                (false, vec![]),
                "{cut}"
            );
        }
    }
}

#[test]
fn a_message_erased_while_it_is_being_copied_is_erased_from_the_copy() {
    let (disk, _folder, mut store) = fresh(small());
    let secret = publish_secret_among_others(&mut store, 300);
    store.remove(Sequence(1), true).unwrap();
    let write = store.seal(true).unwrap();
    let index = store.finish_write(write.run()).unwrap();
    store.set_committed(index);
    while let Some(job) = store.upkeep(false) {
        if format!("{job:?}").contains("compact") {
            store.remove(secret, true).unwrap();
        }
        store.finish_upkeep(job.run()).unwrap();
    }
    store.commit().unwrap();
    assert_eq!(occurrences(&disk, b"rivate"), []);
    assert_eq!(payload(&mut store, 3), Some(vec![0; 100]));
}

#[test]
fn a_search_does_not_read_the_pages_that_their_summaries_rule_out() {
    let (disk, folder, mut store) = fresh(small());
    for seq in 1..=6000 {
        let subject = if seq <= 100 || seq > 5900 { "wanted.x" } else { "other.x" };
        publish(&mut store, subject, &[0; 40]).unwrap();
        if seq % 100 == 0 {
            store.commit().unwrap();
        }
    }
    store.checkpoint(Vec::new());
    store.settle().unwrap();
    let mut store = folder.open_log(ID, None, &mut ()).unwrap();
    for (path, contents) in disk.files() {
        let name = path.file_name().unwrap().to_string_lossy();
        if name.starts_with("0") && memchr::memmem::find(&contents, b"wanted").is_none() {
            disk.remove(&path).unwrap();
        }
    }
    assert!(store.meta(Sequence(3000)).is_err(), "the middle is out of reach");
    for filters in [[filter("wanted.x")], [filter("wanted.*")]] {
        assert_eq!(store.next_matching(&filters, Sequence(101)).unwrap(), Some(Sequence(5901)));
        assert_eq!(store.count_matching(&filters, Sequence(51)).unwrap(), 150);
    }
}

#[test]
fn a_checkpoint_after_a_small_change_is_small() {
    let (disk, _folder, mut store) = fresh(small());
    for key in 0..3000 {
        publish(&mut store, &format!("kv.{key}"), b"").unwrap();
    }
    store.checkpoint(vec![(b"large".to_vec(), Some(vec![1; 50_000]))]);
    store.settle().unwrap();
    let len = || disk.files().iter().find(|it| it.0.ends_with("checkpoint.a")).unwrap().1.len();
    let whole = len();
    publish(&mut store, "kv.7", b"").unwrap();
    store.checkpoint(vec![(b"small".to_vec(), Some(vec![2]))]);
    store.commit().unwrap();
    assert!((whole + 1..whole + 300).contains(&len()), "{whole} to {}", len());
    assert_eq!(reboot(&disk, small()).unwrap().subject(b"kv.7").unwrap().unwrap().count, 2);
}
