//! Setting up stores.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gnatwire_store::{FaultyDisk, Folder, FolderOptions, LogId, Sequence, Store, StoreError, Time};
use gnatwire_subject::Filter;

pub(crate) const ID: LogId = LogId(0x5eed);
pub(crate) const ALL: Sequence = Sequence(u64::MAX);

/// Sizes so small that a few dozen messages cross every boundary.
pub(crate) fn tiny() -> FolderOptions {
    let mut options = FolderOptions::default();
    options.segment_bytes = 2048;
    options.page_messages = 5;
    options.checkpoint_bytes = 3000;
    options.cache_bytes = 1500;
    options.max_open_files = 3;
    options.reserve_bytes = 64;
    options
}

pub(crate) fn small() -> FolderOptions {
    let mut options = FolderOptions::default();
    options.segment_bytes = 32 << 10;
    options.page_messages = 32;
    options.checkpoint_bytes = 64 << 10;
    options.cache_bytes = 8 << 10;
    options.reserve_bytes = 96 << 10;
    options
}

pub(crate) fn folder(disk: &FaultyDisk, options: FolderOptions) -> Folder {
    Folder::open(Arc::new(disk.clone()), Path::new("/data"), options).unwrap()
}

pub(crate) fn fresh(options: FolderOptions) -> (FaultyDisk, Folder, Store) {
    let disk = FaultyDisk::new(1);
    let folder = folder(&disk, options);
    let store = folder.create(ID).unwrap();
    (disk, folder, store)
}

/// Cuts the power, and opens the log again.
pub(crate) fn reboot(disk: &FaultyDisk, options: FolderOptions) -> Result<Store, StoreError> {
    disk.restart();
    folder(disk, options).open_log(ID, None, &mut ())
}

pub(crate) fn filter(text: &str) -> Filter {
    Filter::new(text).unwrap()
}

pub(crate) fn publish(
    store: &mut Store,
    subject: &str,
    payload: &[u8],
) -> Result<Sequence, StoreError> {
    store.check_room(subject.len() + payload.len())?;
    store.append(Time(1), subject.as_bytes(), b"", payload)
}

pub(crate) fn payload(store: &mut Store, seq: u64) -> Option<Vec<u8>> {
    store.load(Sequence(seq)).unwrap().map(|message| message.payload.to_vec())
}

/// Each file and offset at which `bytes` occur.
pub(crate) fn occurrences(disk: &FaultyDisk, bytes: &[u8]) -> Vec<(PathBuf, u64)> {
    let mut found = Vec::new();
    for (path, contents) in disk.files() {
        let offsets = memchr::memmem::find_iter(&contents, bytes);
        found.extend(offsets.map(|offset| (path.clone(), offset as u64)));
    }
    found
}

/// The bytes in the logs' files.
pub(crate) fn log_bytes(disk: &FaultyDisk) -> usize {
    let of_logs = disk.files().into_iter().filter(|(path, _)| path.components().count() > 3);
    of_logs.map(|(_, contents)| contents.len()).sum()
}
