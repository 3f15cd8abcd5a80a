//! Files whose checksums pass, and whose numbers are nonsense. They may be refused, and must not panic.

use std::path::{Path, PathBuf};

use crc_fast::crc32_iscsi as checksum;
use gnatwire_store::{Disk, FaultyDisk, Sequence, Store, StoreError, Time};

use crate::rig::{ALL, ID, filter, folder, fresh, publish, tiny};

const STAMP: usize = 32;
const EDGES: [u64; 8] = [0, 1, 3, 9, u32::MAX as u64, 1 << 40, i64::MAX as u64, u64::MAX];

/// Two pages, of which the first is in the index file, and a checkpoint of one frame.
fn written(with_checkpoint: bool) -> FaultyDisk {
    let (disk, _folder, mut store) = fresh(tiny());
    for subject in ["a", "b", "a", "a", "c", "b", "a"] {
        publish(&mut store, subject, b"body").unwrap();
    }
    store.remove(Sequence(3), false).unwrap();
    if with_checkpoint { store.settle() } else { store.commit() }.unwrap();
    disk.set_capacity(Some(1 << 20));
    disk
}

fn path(name: &str) -> PathBuf {
    Path::new("/data").join(ID.to_string()).join(name)
}

fn after_stamp(disk: &FaultyDisk, name: &str) -> Vec<u8> {
    disk.files().into_iter().find(|file| file.0 == path(name)).unwrap().1.split_off(STAMP)
}

fn replace(disk: &FaultyDisk, name: &str, after_stamp: &[u8]) {
    let file = disk.open(&path(name)).unwrap();
    file.truncate(STAMP as u64).unwrap();
    file.write_at(STAMP as u64, after_stamp).unwrap();
}

fn number(value: u64) -> Vec<u8> {
    let last = value.max(1).ilog2() / 7;
    (0..=last).map(|at| (value >> (7 * at)) as u8 & 0x7f | u8::from(at < last) << 7).collect()
}

/// The generation and sections of the checkpoint's frame.
fn frame(disk: &FaultyDisk) -> Vec<u8> {
    let whole = after_stamp(disk, "checkpoint.a");
    assert_eq!(whole[..8], (whole.len() as u64).to_le_bytes());
    whole[8..whole.len() - 4].to_vec()
}

fn set_frame(disk: &FaultyDisk, frame: &[u8]) {
    let mut whole = [&(frame.len() as u64 + 12).to_le_bytes(), frame].concat();
    whole.extend(checksum(&whole).to_le_bytes());
    ["checkpoint.a", "checkpoint.b"].iter().for_each(|name| replace(disk, name, &whole));
}

fn open_and_use(disk: &FaultyDisk) -> Result<Store, StoreError> {
    let mut store = folder(disk, tiny()).open_log(ID, None, &mut ())?;
    store.state();
    for seq in (0..9).map(Sequence) {
        store.load(seq)?;
        store.next_matching(&[filter("a")], seq)?;
        store.count_matching(&[filter("*")], seq)?;
    }
    store.append(Time(1), b"a", b"", b"")?;
    store.remove(Sequence(2), true)?;
    store.settle()?;
    store.purge(Some(&filter("*")), ALL)?;
    store.settle().map(|_| store)
}

#[test]
fn a_checkpoint_may_have_any_number_anywhere() {
    let sound = frame(&written(true));
    open_and_use(&written(true)).unwrap();
    for (at, edge) in (8..sound.len()).flat_map(|at| EDGES.map(|edge| (at, edge))) {
        let disk = written(true);
        set_frame(&disk, &[&sound[..at], &number(edge), &sound[at + 1..]].concat());
        let _ = open_and_use(&disk);
    }
}

#[test]
fn an_index_page_may_have_any_byte_anywhere() {
    const INDEX: &str = "0000000001.seg.idx";
    let (sound, listing) = (after_stamp(&written(true), INDEX), frame(&written(true)));
    let sum = number(checksum(&sound).into());
    let place = memchr::memmem::find(&listing, &sum).unwrap();
    for (at, byte) in (0..sound.len()).flat_map(|at| [(at, 0), (at, 2), (at, 0xff)]) {
        let (disk, mut page, mut frame) = (written(true), sound.clone(), listing.clone());
        page[at] = byte;
        frame.splice(place..place + sum.len(), number(checksum(&page).into()));
        replace(&disk, INDEX, &page);
        set_frame(&disk, &frame);
        open_and_use(&disk).unwrap();
    }
}

/// A log whose one batch is marked as synced, and has no messages, whatever it says.
fn with_batch(end: u64, messages_len: u32, controls: &[u8]) -> FaultyDisk {
    let (disk, magic) = (written(false), b"\xf1gw[");
    let wide = [0, 1, 0, 1, end].map(u64::to_le_bytes).concat();
    let narrow = [1, messages_len, controls.len() as u32, checksum(controls)];
    let fields = [wide, narrow.map(u32::to_le_bytes).concat()].concat();
    let place = [1, STAMP as u64].map(u64::to_le_bytes).concat();
    let sum = checksum(&[&magic[..], &fields, &place].concat()) ^ checksum(&ID.0.to_le_bytes());
    let batch = [&magic[..], &sum.to_le_bytes(), &fields, controls, controls, &[0; 64]].concat();
    replace(&disk, "0000000001.seg", &batch);
    disk
}

#[test]
fn a_batch_with_a_sequence_out_of_range_stops_the_opening() {
    open_and_use(&with_batch(1, 0, &[6, 0])).unwrap();
    let most = number(u64::MAX);
    for (end, controls) in [
        (0, vec![]),
        (u64::MAX, vec![]),
        (1, [&[1, 1], &most[..]].concat()),
        (1, [&[2], &most[..]].concat()),
        (1, [&[5], &most[..], &[0]].concat()),
        (1, [&[5, 0], &most[..]].concat()),
    ] {
        let error = open_and_use(&with_batch(end, 0, &controls)).unwrap_err();
        assert!(matches!(error, StoreError::Damaged { .. }), "{end} {controls:?}: {error}");
    }
}

#[test]
fn a_batch_that_claims_gigabytes_loses_no_more_than_can_be_listed() {
    let disk = with_batch(1 << 40, u32::MAX, &[]);
    let store = folder(&disk, tiny()).open_log(ID, None, &mut ()).unwrap();
    assert_eq!(store.lost().sequences.len(), 1 << 16);
}
