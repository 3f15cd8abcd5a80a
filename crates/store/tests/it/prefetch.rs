//! What the store asks of a device: scattered reads from a slow one, and how much at once.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gnatwire_store::{Disk, DiskFile, Folder, MemoryDisk, Sequence};
use parking_lot::Mutex;

use crate::rig::{ID, payload, publish, small};

/// Only the places that have been asked for before are at hand. It notes its longest read.
#[derive(Debug, Clone, Default)]
struct ColdDisk(MemoryDisk, Arc<Mutex<BTreeSet<(PathBuf, u64)>>>, Arc<AtomicUsize>);

#[derive(Debug)]
struct ColdFile(Arc<dyn DiskFile>, PathBuf, ColdDisk);

impl Disk for ColdDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(ColdFile(self.0.open(path)?, path.into(), self.clone())))
    }
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.0.create(path)
    }
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.0.create_dir(path)
    }
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.list(dir)
    }
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.rename(from, to)
    }
    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.remove(path)
    }
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.sync_dir(dir)
    }
    fn available_space(&self, _: &Path) -> Option<u64> {
        None
    }
}

impl DiskFile for ColdFile {
    fn try_read_at(&self, offset: u64, buffer: &mut [u8]) -> bool {
        !self.2.1.lock().insert((self.1.clone(), offset)) && self.0.try_read_at(offset, buffer)
    }
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.2.2.fetch_max(buffer.len(), Relaxed);
        self.0.read_at(offset, buffer)
    }
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_at(offset, bytes)
    }
    fn allocate(&self, start: u64, end: u64) -> io::Result<()> {
        self.0.allocate(start, end)
    }
    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.truncate(size)
    }
    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
    fn try_lock(&self) -> io::Result<bool> {
        self.0.try_lock()
    }
}

#[test]
fn a_load_tells_that_it_waited_and_one_that_was_prefetched_does_not_wait() {
    let folder = Folder::open(Arc::new(ColdDisk::default()), "/data".as_ref(), small()).unwrap();
    let mut store = folder.create(ID).unwrap();
    for n in 1..=3000_u64 {
        publish(&mut store, "a", &n.to_le_bytes()).unwrap();
        (n % 100 == 0).then(|| store.commit().unwrap());
    }
    store.settle().unwrap();
    let mut store = folder.open_log(ID, None, &mut ()).unwrap();
    assert_eq!(payload(&mut store, 2900).unwrap(), 2900_u64.to_le_bytes());
    assert!(store.has_waited());

    let scattered = [2500, 1700, 900, 100];
    store.prefetch(&[0, 9999].map(Sequence));
    store.prefetch(&scattered.map(Sequence));
    for seq in scattered {
        assert_eq!(payload(&mut store, seq).unwrap(), seq.to_le_bytes());
    }
    assert!(!store.has_waited());
}

#[test]
fn opening_reads_no_more_at_once_than_the_largest_batch() {
    let disk = ColdDisk::default();
    let open = || Folder::open(Arc::new(disk.clone()), "/data".as_ref(), Default::default());
    let mut store = open().unwrap().create(ID).unwrap();
    let sizes = || [100, 50_000, 200_000].into_iter().cycle().take(45);
    for size in sizes() {
        publish(&mut store, "a", &vec![7; size]).unwrap();
        store.commit().unwrap();
    }
    drop(store);
    let mut store = open().unwrap().open_log(ID, None, &mut ()).unwrap();
    assert!((200_000..201_000).contains(&disk.2.load(Relaxed)), "{:?}", disk.2);
    for (seq, size) in (1..).zip(sizes()) {
        assert_eq!(payload(&mut store, seq).unwrap(), vec![7; size]);
    }
}
