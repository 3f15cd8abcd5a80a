//! Every later release must open what format version 1 stored. `tests/format-1` is never changed.
//!
//! It is what [`write`] left: every kind of file, and every kind of control record after the checkpoint.
//! `GNATWIRE_KEEP_STORE=DIR` keeps what this release writes, to start the folder of a new version.

use std::fs;
use std::path::{Path, PathBuf};

use gnatwire_store::{Ballot, Disk, FaultyDisk, LogId, Replay, Sequence, Standing, Store, Time};

use crate::model::{Counters, read};
use crate::rig::{ID, filter, folder, fresh, occurrences, tiny};

const REPLICA: LogId = LogId(0xf111);
const HEADERS: &[u8] = b"NATS/1.0\r\nA: b\r\n\r\n";
const BALLOT: Ballot = Ballot { term: 3, vote: 9, standing: Standing::Sound, alone: true };

fn message(seq: u64) -> (String, &'static [u8], String) {
    let subject = match seq % 4 {
        0 => format!("one.{seq}"),
        1 => format!("few.{}", seq % 3),
        _ => "many".to_owned(),
    };
    (subject, if seq.is_multiple_of(5) { HEADERS } else { b"" }, format!("<message {seq}>"))
}

fn append(store: &mut Store, count: u64) {
    for _ in 0..count {
        let seq = store.state().last.0 + 1;
        let (subject, headers, payload) = message(seq);
        store.append(Time(seq), subject.as_bytes(), headers, payload.as_bytes()).unwrap();
        if seq.is_multiple_of(10) {
            store.end_batch();
        }
    }
}

fn write() -> FaultyDisk {
    let (disk, folder, mut store) = fresh(tiny());
    folder.save_owner("n1").unwrap();
    folder.save_ballot(ID, BALLOT).unwrap();
    store.set_term(2);
    store.set_membership(b"first");
    append(&mut store, 200);
    store.commit().unwrap();
    store.remove(Sequence(7), true).unwrap();
    store.set_compression(true);
    store.checkpoint(vec![(vec![1], Some(vec![10])), (vec![2], Some(vec![20]))]);
    store.settle().unwrap();
    store.set_compression(false);
    store.skip_to(Sequence(5001));
    append(&mut store, 60);
    store.remove(Sequence(5004), false).unwrap();
    store.checkpoint(vec![(vec![2], None)]);
    store.settle().unwrap();

    store.set_term(3);
    store.set_membership(b"second");
    store.remove(Sequence(20), false).unwrap();
    store.remove(Sequence(5008), true).unwrap();
    store.purge(Some(&filter("few.*")), Sequence(50)).unwrap();
    store.purge(None, Sequence(4)).unwrap();
    store.skip_to(Sequence(6001));
    append(&mut store, 3);
    store.note(&[1, 5]);
    let (path, offset) = occurrences(&disk, b"<message 5012>").remove(0);
    disk.flip_bit(&path, 8 * offset).unwrap();
    assert_eq!(read(&mut store, 5012), None);
    let write = store.seal(true).unwrap();
    store.finish_write(write.run()).unwrap();

    // A log takes only the records of its own replicas, so those for a fill come from another folder.
    let mut leader = crate::rig::folder(&FaultyDisk::new(2), tiny()).create(REPLICA).unwrap();
    append(&mut leader, 3);
    leader.commit().unwrap();
    let (mut replica, _) = folder.open_replica(REPLICA, None, &mut ()).unwrap();
    replica.stage(&leader.records(Sequence(0), 1000).unwrap()).unwrap();
    disk
}

fn check(disk: &FaultyDisk) {
    let names: Vec<_> = disk.files().into_iter().map(|it| it.0.display().to_string()).collect();
    for kind in
        ".store reserve owner .ballot head .seg .seg.s2 .pack.s2 .idx .a .b .fill".split(' ')
    {
        assert!(names.iter().any(|name| name.ends_with(kind)), "no {kind} among {names:?}");
    }
    let (folder, mut counters) = (folder(disk, tiny()), Counters::default());
    assert_eq!(folder.owner().unwrap().as_deref(), Some("n1"));
    let (mut store, ballot) = folder.open_replica(ID, None, &mut counters).unwrap();
    let mut expected = Counters::default();
    expected.note(&[1, 15]).unwrap();
    assert_eq!((ballot, counters), (BALLOT, expected));
    assert_eq!(
        store.memberships().iter().map(|it| &it.1[..]).collect::<Vec<_>>(),
        [&b"first"[..], b"second"]
    );
    assert_eq!((store.term_of(store.last_batch()), store.is_erasing()), (Some(3), true));
    assert_eq!(store.lost().sequences, [Sequence(5012)]);

    let is_gone = |seq: u64| [7, 20, 5004, 5008, 5012].contains(&seq) || (seq < 50 && seq % 4 == 1);
    let mut model = crate::model::Model { last: 6003, last_time: Time(6003), ..Default::default() };
    for seq in (4..=200).chain(5001..=5060).chain(6001..=6003).filter(|&seq| !is_gone(seq)) {
        let (subject, headers, payload) = message(seq);
        let (time, headers, payload) = (Time(seq), headers.into(), payload.into());
        model.messages.insert(seq, crate::model::Message { time, subject, headers, payload });
    }
    let rng = &mut fastrand::Rng::with_seed(1);
    (0..20).for_each(|_| model.check_queries(&mut store, rng));
    model.check_everything(&mut store, rng);

    let (mut replica, _) = folder.open_replica(REPLICA, None, &mut ()).unwrap();
    assert_eq!(replica.staged_through().unwrap(), Sequence(3));
}

fn load(from: &Path, to: PathBuf, disk: &FaultyDisk) {
    match fs::read(from) {
        Ok(bytes) => disk.create(&to).unwrap().write_at(0, &bytes).unwrap(),
        Err(_) => {
            disk.create_dir(&to).unwrap();
            for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
                load(&entry.path(), to.join(entry.file_name()), disk);
            }
        }
    }
}

#[test]
fn version_1_opens_whole() {
    let disk = FaultyDisk::new(1);
    load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1"), "/data".into(), &disk);
    check(&disk);
}

#[test]
fn this_release_writes_the_same_contents() {
    let disk = write();
    if let Some(dir) = std::env::var_os("GNATWIRE_KEEP_STORE") {
        for (path, bytes) in disk.files() {
            let path = Path::new(&dir).join(path.strip_prefix("/data").unwrap());
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }
    check(&disk);
}
