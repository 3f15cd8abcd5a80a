//! Compressed segments and packs.

use std::path::PathBuf;

use gnatwire_store::{FaultyDisk, Sequence, Store};

use crate::rig::{fresh, log_bytes, occurrences, payload, publish, reboot, small};

fn body(seq: u64) -> Vec<u8> {
    format!("<reading number {seq}>").repeat(20).into_bytes()
}

fn fill(store: &mut Store) {
    for seq in 1..=2000 {
        publish(store, "readings", &body(seq)).unwrap();
        if seq % 20 == 0 {
            store.commit().unwrap();
        }
    }
    store.settle().unwrap();
}

fn missing(store: &mut Store) -> usize {
    let found = |seq| payload(store, seq).inspect(|it| assert_eq!(*it, body(seq)));
    (1..=2000).map(found).filter(Option::is_none).count()
}

fn compressed(disk: &FaultyDisk) -> Vec<(PathBuf, u64)> {
    let files = disk.files().into_iter().filter(|it| it.0.extension().is_some_and(|it| it == "s2"));
    let files = files.inspect(|(_, bytes)| assert!(bytes.starts_with(b"gnatS2BK\x01\0\0\0")));
    files.map(|(path, bytes)| (path, bytes.len() as u64)).collect()
}

#[test]
fn turning_it_on_shrinks_what_is_stored_which_reads_the_same_with_it_off() {
    let (disk, _folder, mut store) = fresh(small());
    fill(&mut store);
    let (before, state) = (log_bytes(&disk), store.state());
    store.set_compression(true);
    store.settle().unwrap();
    assert!(log_bytes(&disk) < before / 3, "{} of {before}", log_bytes(&disk));
    assert!(!store.has_idle_work());
    assert_eq!(missing(&mut store), 0);
    let mut store = reboot(&disk, small()).unwrap();
    assert_eq!((store.state(), missing(&mut store)), (state, 0));
}

#[test]
fn an_erased_message_goes_from_a_compressed_file_too() {
    let (disk, _folder, mut store) = fresh(small());
    store.set_compression(true);
    publish(&mut store, "secret", b"Q7#kZ!p2@xW9").unwrap();
    fill(&mut store);
    assert!(occurrences(&disk, b"Q7#kZ!p2@xW9")[0].0.to_str().unwrap().ends_with(".s2"));
    store.remove(Sequence(1), true).unwrap();
    store.settle().unwrap();
    assert_eq!(occurrences(&disk, b"Q7#kZ!p2@xW9"), []);
    assert_eq!(payload(&mut store, 2), Some(body(1)));
}

#[test]
fn a_flipped_bit_costs_at_most_its_block_and_nothing_in_a_table() {
    for (place, most) in [(3, 0), (33, 0), (42, 0), (-3, 0), (-14, 0), (80, 90), (900, 90)] {
        let (disk, _folder, mut store) = fresh(small());
        store.set_compression(true);
        fill(&mut store);
        let (path, len) = compressed(&disk).swap_remove(3);
        disk.flip_bit(&path, (len as i64 + place).rem_euclid(len as i64) as u64 * 8).unwrap();
        let mut store = reboot(&disk, small()).unwrap();
        let lost = missing(&mut store);
        assert!(lost <= most && store.lost().sequences.len() == lost, "{lost} at {place}");
    }
}

#[test]
fn a_replica_repairs_a_compressed_file() {
    let [(_, _peers, mut peer), (disk, _folder, mut store)] = [(); 2].map(|()| fresh(small()));
    store.set_compression(true);
    [&mut peer, &mut store].into_iter().for_each(fill);
    let (path, len) = compressed(&disk).swap_remove(3);
    (0..64).for_each(|bit| disk.flip_bit(&path, len * 4 + bit).unwrap());
    let mut store = reboot(&disk, small()).unwrap();
    store.set_alone(false);
    store.scrub(Sequence(1), usize::MAX).unwrap();
    let mut records = Vec::new();
    store.damaged().for_each(|seq| assert!(peer.copy_record(seq, &mut records).unwrap()));
    assert!(store.patch(&records).unwrap() > 0);
    assert_eq!(missing(&mut reboot(&disk, small()).unwrap()), 0);
}
