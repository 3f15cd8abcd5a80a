//! A disk that fails on request.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::memory::Machine;
use super::{Disk, DiskFile, MemoryDisk};

/// A disk in memory that loses power, fills up, runs out of descriptors and rots. Clones share it,
/// and the same seed and calls give the same faults.
///
/// A power cut keeps what was synced. Each other write is kept, dropped or torn, and each other
/// change to a directory is kept or dropped, whatever happened to those before it.
///
/// ```
/// use gnatwire_store::{Disk, FaultyDisk};
///
/// let disk = FaultyDisk::new(7);
/// let file = disk.create("/a".as_ref())?;
/// file.write_at(0, b"safe")?;
/// file.sync()?;
/// disk.sync_dir("/".as_ref())?;
/// file.write_at(4, b", and perhaps this")?;
///
/// disk.restart();
/// assert!(disk.files()[0].1.starts_with(b"safe"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct FaultyDisk {
    disk: MemoryDisk,
    rng: Arc<Mutex<Rng>>,
}

impl FaultyDisk {
    /// An empty disk that works until told otherwise.
    pub fn new(seed: u64) -> Self {
        let disk = MemoryDisk::new();
        disk.0.lock().can_crash = true;
        Self { disk, rng: Arc::new(Mutex::new(Rng::with_seed(seed))) }
    }

    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.disk.0.lock()
    }

    /// How many writes, syncs and other changes it has been asked for.
    pub fn operations(&self) -> u64 {
        self.machine().operations
    }

    /// Cuts the power when [`operations`](Self::operations) reaches `operation`. Every call then
    /// fails until [`restart`](Self::restart).
    pub fn cut_power_at(&self, operation: u64) {
        self.machine().power_until = operation;
    }

    /// Whether the power is on.
    pub fn has_power(&self) -> bool {
        let machine = self.machine();
        machine.operations < machine.power_until
    }

    /// Cuts the power if it is on, and turns it on again. Files that were open are dead, and their
    /// locks are free.
    pub fn restart(&self) {
        let mut machine = self.machine();
        machine.root = machine.root.survivor(&mut self.rng.lock());
        machine.boots += 1;
        machine.open_files = 0;
        machine.power_until = u64::MAX;
    }

    /// A separate disk that holds what a power cut now would leave of this one, which carries on.
    #[must_use]
    pub fn after_power_cut(&self, seed: u64) -> Self {
        let copy = Self::new(seed);
        copy.machine().root = self.machine().root.survivor(&mut copy.rng.lock());
        copy
    }

    /// Limits the sum of the files' sizes.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.machine().capacity = bytes;
    }

    /// The sum of the files' sizes.
    pub fn used_bytes(&self) -> u64 {
        self.machine().root.used_bytes()
    }

    /// Limits the open files. Listing or syncing a directory needs a free one too.
    pub fn set_max_open_files(&self, limit: Option<usize>) {
        self.machine().max_open_files = limit;
    }

    /// How many files are open.
    pub fn open_files(&self) -> usize {
        self.machine().open_files
    }

    /// Fails the next sync of a file. As on Linux, the writes that it covered can still be read, yet
    /// no later sync makes them durable.
    pub fn fail_next_sync(&self) {
        self.machine().fail_next_sync = true;
    }

    /// Makes every sync succeed and do nothing, to show that a test can fail.
    pub fn ignore_syncs(&self, ignore: bool) {
        self.machine().ignore_syncs = ignore;
    }

    /// Every file's path and contents, in order.
    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let mut files = Vec::new();
        self.machine().root.collect(PathBuf::from("/"), &mut files);
        files
    }

    /// Inverts one bit of a file, for good.
    pub fn flip_bit(&self, path: &Path, bit: u64) -> io::Result<()> {
        let file = self.machine().root.find(path)?.into_file()?;
        let file = &mut *file.lock();
        if bit / 8 >= file.seen.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        for contents in [&mut file.seen, &mut file.durable] {
            let mut byte = [0];
            if contents.read(bit / 8, &mut byte) == 1 {
                contents.write(bit / 8, &[byte[0] ^ (1 << (bit % 8))]);
            }
        }
        Ok(())
    }
}

impl Disk for FaultyDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.disk.open(path)
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.disk.create(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.disk.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.disk.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk.sync_dir(dir)
    }

    fn available_space(&self, dir: &Path) -> Option<u64> {
        self.disk.available_space(dir)
    }
}
