//! The input is a store's files as `parts`, each a path, a line feed and the contents. A part with no
//! path is a checkpoint's frame, which is given its length and appended to the file before it.
//!
//! A folder with a list of streams is given to JetStream. In any other, the one log is opened alone, as
//! a replica and for a salvage. Under `cfg(fuzzing)` the store's checksum is a constant: any content
//! passes, and a change to the checksum itself is damage.

use std::path::Path;
use std::sync::Arc;

use gnatwire_core::Filter;
use gnatwire_store::{Disk, FaultyDisk, Folder, LogId, Sequence, Store, StoreError, Time};

use crate::server::{self, FOLDER, Server, empty_disk, folder_options, split_once};
use crate::{Target, parts};

pub(super) const TARGET: Target = Target { name: "log", run, seeds, vocabulary: &[] };

const CATALOG: LogId = LogId(0);
const LOG: LogId = LogId(1);
const STAMP_LEN: usize = 32;

fn folder(disk: &FaultyDisk) -> Option<Folder> {
    Folder::open(Arc::new(disk.clone()), Path::new(FOLDER), folder_options()).ok()
}

fn run(input: &[u8]) {
    let disk = unpack(input);
    if disk.list(&Path::new(FOLDER).join(CATALOG.to_string())).is_ok() {
        Server::open(disk).iter_mut().for_each(Server::use_streams);
        return;
    }
    let Some(alone) = folder(&disk) else { return };
    if let Ok(mut store) = alone.open_log(LOG, None, &mut ()) {
        if read(&mut store).and_then(|()| change(&mut store)).is_ok() {
            drop(store);
            let _ = alone.open_log(LOG, None, &mut ()).and_then(|mut store| read(&mut store));
        }
    } else {
        let _ = alone.rescue(LOG, &mut Store::memory(), [&mut (), &mut ()], &mut |_| {});
    }
    if let Some(Ok((mut store, _))) =
        folder(&unpack(input)).map(|folder| folder.open_replica(LOG, None, &mut ()))
    {
        let _ = store.batches(store.first_batch(), 1 << 20);
        let _ = store.digest();
    }
}

/// Reads a log whole, in every way.
fn read(store: &mut Store) -> Result<(), StoreError> {
    let (state, filters) = (store.state(), [Filter::new("*.1").unwrap()]);
    let mut from = Sequence(0);
    while let Some(seq) = store.next_matching(&[], from)? {
        store.load(seq)?;
        store.meta(seq)?;
        from = seq.next();
    }
    store.deleted().for_each(drop);
    store.next_matching(&filters, Sequence(0))?;
    store.previous_matching(&filters, state.last)?;
    store.count_matching(&filters, state.first.next())?;
    store.first_at_or_after(state.last_time)?;
    store.subject(b"a.1")?;
    store.subjects(&[], &mut |_, _, _| {})
}

fn change(store: &mut Store) -> Result<(), StoreError> {
    store.append(Time(1), b"a.1", b"", b"new")?;
    store.remove(store.state().first, true)?;
    store.purge(Some(&Filter::new("a.*").unwrap()), store.state().last)?;
    store.checkpoint(Vec::new());
    store.settle().map(drop)
}

fn unpack(input: &[u8]) -> FaultyDisk {
    let disk = empty_disk();
    folder(&disk);
    let mut file = None;
    for (path, bytes) in parts::split(input).filter_map(|part| split_once(part, b'\n')) {
        let mut len = &(bytes.len() as u64 + 8).to_le_bytes()[..];
        if !path.is_empty() {
            let path = Path::new(FOLDER).join(&*String::from_utf8_lossy(path));
            let _ = path.parent().map(|dir| disk.create_dir(dir));
            (file, len) = (disk.create(&path).ok(), &[]);
        }
        if let Some(file) = &file {
            file.write_at(file.size().unwrap(), &[len, bytes].concat()).unwrap();
        }
    }
    disk
}

/// The logs and ballots on a disk. Most seeds do without the second checkpoint, to stay short.
fn pack(disk: &FaultyDisk, left_out: &str) -> Vec<u8> {
    let (root, mut all) = (Path::new(FOLDER), Vec::new());
    let paths = disk.list(root).unwrap().into_iter().flat_map(|entry| {
        let inside = disk.list(&root.join(&entry)).unwrap_or_default();
        let paths = inside.into_iter().filter(|name| name != left_out);
        let paths: Vec<_> = paths.map(|name| format!("{entry}/{name}")).collect();
        if entry.ends_with(".ballot") { vec![entry] } else { paths }
    });
    for path in paths {
        let file = disk.open(&root.join(&path)).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(0, &mut bytes).unwrap();
        let mut frames = &bytes[..];
        let len = match path.rsplit(['/', '.']).next().unwrap() {
            "a" | "b" => STAMP_LEN,
            "head" | "ballot" => 72,
            // Most of the zeros that are written ahead.
            "seg" => bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 16),
            _ => bytes.len(),
        };
        let start = frames.split_off(..len.min(bytes.len())).unwrap();
        all.push([path.as_bytes(), b"\n", start].concat());
        while let Some(len) = frames.first_chunk().filter(|_| path.contains("checkpoint")) {
            let frame = frames.split_off(..u64::from_le_bytes(*len) as usize).unwrap();
            all.push([b"\n", &frame[8..]].concat());
        }
    }
    parts::join(all)
}

/// A log with every kind of record. The longer ones have checkpoints and packs.
fn written(rounds: u64, term: u64, is_compressed: bool) -> Result<FaultyDisk, StoreError> {
    let disk = empty_disk();
    let folder = folder(&disk).unwrap();
    let mut store = match term {
        0 => folder.create(LOG)?,
        _ => folder.open_replica(LOG, None, &mut ())?.0,
    };
    store.set_term(term);
    store.set_compression(is_compressed);
    for round in 1..=rounds {
        for subject in ["a.1", "a.2", &format!("b.{round}")] {
            store.append(Time(round), subject.as_bytes(), b"", b"body")?;
        }
        let last = store.state().last;
        match round % 5 {
            0 => store.skip_to(Sequence(last.0 + 5000)),
            1 => store.note(b"a note of some length"),
            2 => drop(store.remove(last.previous(), round == 7)?),
            3 => drop(store.purge(Some(&Filter::new("b.*").unwrap()), last)?),
            _ => store.set_membership(b"members"),
        }
        store.commit()?;
        if round % 4 == 0 {
            store.checkpoint(vec![(vec![round as u8], Some(b"blob".to_vec()))]);
            store.settle()?;
        }
    }
    Ok(disk)
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (rounds, term) in [(1, 0), (3, 0), (3, 1), (4, 0), (5, 1), (9, 0), (13, 0)] {
        let disk = written(rounds, term, rounds > 9).unwrap();
        seeds.push(pack(&disk, if rounds == 4 { "" } else { "checkpoint.b" }));
    }
    for (number, script) in server::scripts().iter().enumerate() {
        let mut server = Server::new();
        server.play(script);
        if number % 2 == 0 {
            server.close();
        }
        seeds.push(pack(&server.disk, "checkpoint.b"));
    }
    seeds
}
