//! The real disk, behind a switch.

use std::io;
use std::path::Path;
use std::sync::Arc;

use gnatwire_store::{Disk, DiskFile, RealDisk};
use parking_lot::RwLock;

/// Once it is [cut](Self::cut), every call fails. So a server that is stopped then leaves its files as
/// `kill -9` would. Clones share the switch.
#[derive(Debug, Clone, Default)]
pub(super) struct SwitchedDisk {
    is_cut: Arc<RwLock<bool>>,
}

#[derive(Debug)]
struct File {
    file: Arc<dyn DiskFile>,
    disk: SwitchedDisk,
}

impl SwitchedDisk {
    /// Waits for the calls that are under way.
    pub(super) fn cut(&self) {
        *self.is_cut.write() = true;
    }

    fn run<T>(&self, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let is_cut = self.is_cut.read();
        if *is_cut { Err(io::Error::other("the test has killed this server")) } else { call() }
    }

    fn wrap(&self, file: Arc<dyn DiskFile>) -> Arc<dyn DiskFile> {
        Arc::new(File { file, disk: self.clone() })
    }
}

impl Disk for SwitchedDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.run(|| RealDisk.open(path)).map(|file| self.wrap(file))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.run(|| RealDisk.create(path)).map(|file| self.wrap(file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.run(|| RealDisk.create_dir(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.run(|| RealDisk.list(dir))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.run(|| RealDisk.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.run(|| RealDisk.remove(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.run(|| RealDisk.sync_dir(dir))
    }

    fn available_space(&self, dir: &Path) -> Option<u64> {
        RealDisk.available_space(dir)
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        self.disk.run(|| self.file.size())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.disk.run(|| self.file.read_at(offset, buffer))
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.disk.run(|| self.file.write_at(offset, bytes))
    }

    fn allocate(&self, start: u64, end: u64) -> io::Result<()> {
        self.disk.run(|| self.file.allocate(start, end))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk.run(|| self.file.truncate(size))
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.run(|| self.file.sync())
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.disk.run(|| self.file.try_lock())
    }
}
