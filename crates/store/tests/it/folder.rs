//! The directory: whom it refuses, and how logs come and go.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use gnatwire_store::{Disk, FaultyDisk, Folder, FolderError, LogId, RealDisk, StoreError};

use crate::rig::{ID, folder, fresh, publish, reboot, small, tiny};
use crate::workload::Workload;

fn open(path: &Path) -> Result<Folder, FolderError> {
    Folder::open(Arc::new(RealDisk), path, small())
}

fn snapshot(path: &Path) -> Vec<(PathBuf, SystemTime, Vec<u8>)> {
    let modified = fs::metadata(path).unwrap().modified().unwrap();
    let mut all = vec![(path.to_owned(), modified, fs::read(path).unwrap_or_default())];
    for name in RealDisk.list(path).unwrap_or_default() {
        all.extend(snapshot(&path.join(name)));
    }
    all
}

fn refusal(path: &Path) -> FolderError {
    let before = snapshot(path);
    let error = open(path).unwrap_err();
    assert_eq!(snapshot(path), before);
    error
}

fn stamp(magic: &[u8], version: u32, id: u128) -> Vec<u8> {
    let stamp = [magic, &version.to_le_bytes(), &id.to_le_bytes()].concat();
    [&stamp[..], &crc_fast::crc32_iscsi(&stamp).to_le_bytes()].concat()
}

#[test]
fn a_folder_in_use_is_refused_until_its_last_store_is_gone() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("made/on/demand");
    let store = open(&path).unwrap().create(ID).unwrap();
    assert!(matches!(refusal(&path), FolderError::InUse(_)));
    drop(store);
    assert_eq!(open(&path).unwrap().logs().unwrap(), [ID]);
}

#[test]
fn a_folder_of_nats_servers_is_refused_untouched() {
    for stream in ["jetstream/$G/streams/ORDERS", "jetstream/$SYS/_js_/_meta_"] {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir_all(dir.path().join(stream).join("msgs")).unwrap();
        for file in ["meta.inf", "meta.sum", "msgs/1.blk"] {
            fs::write(dir.path().join(stream).join(file), "theirs").unwrap();
        }
        for path in [dir.path().to_owned(), dir.path().join("jetstream")] {
            assert!(matches!(refusal(&path), FolderError::NatsServer(_)));
        }
    }
}

#[test]
fn a_folder_of_a_newer_format_is_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("gnatwire.store"), stamp(b"gnatSTOR", 2, 0).repeat(2)).unwrap();
    assert!(matches!(refusal(dir.path()), FolderError::Newer { found: 2, supported: 1, .. }));
}

#[test]
fn a_log_with_a_file_of_a_newer_format_is_refused() {
    for (name, magic) in
        [("head", b"gnatHEAD"), ("0000000001.seg", b"gnatSEGM"), ("checkpoint.b", b"gnatCKPT")]
    {
        let (disk, _folder, _store) = fresh(small());
        let file = disk.create(Path::new(&format!("/data/{ID}/{name}"))).unwrap();
        file.write_at(0, &stamp(magic, 2, ID.0)).unwrap();
        file.sync().and(disk.sync_dir(Path::new(&format!("/data/{ID}")))).unwrap();
        assert!(
            matches!(reboot(&disk, small()), Err(StoreError::Newer { found: 2, .. })),
            "{name}"
        );
    }
}

#[test]
fn every_file_starts_with_a_magic_number_and_the_version() {
    let (disk, _folder, store) = fresh(tiny());
    let mut work = Workload::new(store, 4);
    work.run(1500).and_then(|()| work.drain(true)).unwrap();
    let mut magics = std::collections::BTreeSet::new();
    for (path, bytes) in disk.files() {
        let id = if path.components().count() > 3 { ID.0 } else { 0 };
        assert_eq!(bytes[..32], stamp(&bytes[..8], 1, id), "{}", path.display());
        magics.insert(bytes[..8].to_vec());
    }
    assert_eq!(magics.len(), 7);
}

#[test]
fn an_id_is_made_once_and_a_log_set_aside_keeps_its_files() {
    let (disk, folder, mut store) = fresh(small());
    publish(&mut store, "a", b"kept").unwrap();
    store.commit().unwrap();
    assert!(folder.create(ID).is_err());
    let first = folder.set_aside(ID).unwrap();
    assert_eq!(folder.logs().unwrap(), []);
    folder.create(ID).unwrap();
    assert_ne!(folder.set_aside(ID).unwrap(), first);
    disk.restart();
    assert!(crate::rig::occurrences(&disk, b"kept")[0].0.starts_with(first));
}

#[test]
fn a_log_is_made_and_deleted_whole_or_not_at_all() {
    for seed in 0..200 {
        let (disk, mut done) = (FaultyDisk::new(seed), Vec::new());
        disk.cut_power_at(seed % 40);
        if let Ok(folder) = Folder::open(Arc::new(disk.clone()), Path::new("/data"), small()) {
            done.extend([1, 2].map(|id| folder.create(LogId(id)).is_ok()));
            done.push(folder.delete(LogId(1)).is_ok());
        }
        disk.restart();
        let folder = folder(&disk, small());
        let logs = folder.logs().unwrap();
        match done[..] {
            [_, _, true] => assert_eq!(logs, [LogId(2)]),
            [_, true, _] => assert!(logs.contains(&LogId(2))),
            [true, _, _] => assert!(logs.contains(&LogId(1))),
            _ => {}
        }
        assert!(logs.iter().all(|&id| folder.open_log(id, None, &mut ()).is_ok()));
        assert_eq!(disk.files().len(), 2 + logs.len());
    }
}
