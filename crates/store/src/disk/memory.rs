//! A disk in memory, and the switches by which [`FaultyDisk`](super::FaultyDisk) makes it fail.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};

use super::volume::{Dir, Edit, File, Node, Relink, relink};
use super::{Disk, DiskFile, OUT_OF_DESCRIPTORS};

/// A disk in memory that never fails. Clones share it.
#[derive(Clone, Default)]
pub struct MemoryDisk(pub(super) Arc<Mutex<Machine>>);

pub(super) struct Machine {
    pub(super) root: Node,
    /// Whether to remember what is not yet synced.
    pub(super) can_crash: bool,
    pub(super) boots: u64,
    pub(super) operations: u64,
    pub(super) power_until: u64,
    pub(super) capacity: Option<u64>,
    pub(super) open_files: usize,
    pub(super) max_open_files: Option<usize>,
    pub(super) fail_next_sync: bool,
    pub(super) ignore_syncs: bool,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            root: Node::Dir(Arc::default()),
            can_crash: false,
            boots: 0,
            operations: 0,
            power_until: u64::MAX,
            capacity: None,
            open_files: 0,
            max_open_files: None,
            fail_next_sync: false,
            ignore_syncs: false,
        }
    }
}

fn no_power() -> io::Error {
    io::Error::other("the power is off")
}

impl Machine {
    fn check_power(&self) -> io::Result<()> {
        if self.operations < self.power_until { Ok(()) } else { Err(no_power()) }
    }

    fn begin_change(&mut self) -> io::Result<()> {
        self.check_power()?;
        self.operations += 1;
        Ok(())
    }

    fn check_descriptor(&self) -> io::Result<()> {
        self.check_power()?;
        if self.max_open_files.is_some_and(|limit| self.open_files >= limit) {
            return Err(io::Error::from_raw_os_error(OUT_OF_DESCRIPTORS[1]));
        }
        Ok(())
    }

    fn free_bytes(&self) -> Option<u64> {
        self.capacity.map(|capacity| capacity.saturating_sub(self.root.used_bytes()))
    }

    fn relink(&self, dir: &Mutex<Dir>, change: Relink) {
        let mut dir = dir.lock();
        relink(&mut dir.seen, &change);
        if self.can_crash {
            dir.unsynced.push(change);
        }
    }
}

impl MemoryDisk {
    /// An empty disk.
    pub fn new() -> Self {
        Self::default()
    }

    fn handle(&self, machine: &mut Machine, file: Arc<Mutex<File>>) -> Arc<dyn DiskFile> {
        machine.open_files += 1;
        let failed_syncs = AtomicU64::new(file.lock().failed_syncs);
        let (disk, boot, holds_lock) = (self.clone(), machine.boots, AtomicBool::new(false));
        Arc::new(Handle { disk, boot, file, failed_syncs, holds_lock })
    }
}

impl Disk for MemoryDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        let mut machine = self.0.lock();
        machine.check_descriptor()?;
        let file = machine.root.find(path)?.into_file()?;
        Ok(self.handle(&mut machine, file))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        let mut machine = self.0.lock();
        machine.check_descriptor()?;
        let (dir, name) = machine.root.parent(path)?;
        if !dir.lock().seen.contains_key(&name) {
            machine.begin_change()?;
            machine.relink(&dir, vec![(name, Some(Node::File(Arc::default())))]);
        }
        let file = machine.root.find(path)?.into_file()?;
        Ok(self.handle(&mut machine, file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.0.lock();
        machine.begin_change()?;
        let (dir, name) = machine.root.parent(path)?;
        if dir.lock().seen.contains_key(&name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        machine.relink(&dir, vec![(name, Some(Node::Dir(Arc::default())))]);
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let machine = self.0.lock();
        machine.check_descriptor()?;
        Ok(machine.root.find(dir)?.into_dir()?.lock().seen.keys().cloned().collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut machine = self.0.lock();
        machine.begin_change()?;
        let node = machine.root.find(from)?;
        if let Ok(Node::Dir(_)) = machine.root.find(to) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let ((source, old), (target, new)) = (machine.root.parent(from)?, machine.root.parent(to)?);
        if Arc::ptr_eq(&source, &target) {
            machine.relink(&source, vec![(old, None), (new, Some(node))]);
        } else {
            machine.relink(&source, vec![(old, None)]);
            machine.relink(&target, vec![(new, Some(node))]);
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.0.lock();
        machine.begin_change()?;
        machine.root.find(path)?;
        let (dir, name) = machine.root.parent(path)?;
        machine.relink(&dir, vec![(name, None)]);
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut machine = self.0.lock();
        machine.check_descriptor()?;
        machine.begin_change()?;
        let dir = machine.root.find(dir)?.into_dir()?;
        if machine.can_crash && !machine.ignore_syncs {
            let dir = &mut *dir.lock();
            dir.unsynced.drain(..).for_each(|change| relink(&mut dir.durable, &change));
        }
        Ok(())
    }

    fn available_space(&self, _: &Path) -> Option<u64> {
        self.0.lock().free_bytes()
    }
}

struct Handle {
    disk: MemoryDisk,
    boot: u64,
    file: Arc<Mutex<File>>,
    /// As on Linux, each descriptor hears once of each failure since it was opened.
    failed_syncs: AtomicU64,
    holds_lock: AtomicBool,
}

impl Handle {
    fn machine(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let machine = self.disk.0.lock();
        machine.check_power()?;
        if machine.boots == self.boot { Ok(machine) } else { Err(no_power()) }
    }

    fn edit(&self, end: u64, edit: Edit) -> io::Result<()> {
        let mut machine = self.machine()?;
        machine.begin_change()?;
        let growth = end.saturating_sub(self.file.lock().seen.size);
        if growth > 0 && machine.free_bytes().is_some_and(|free| free < growth) {
            return Err(ErrorKind::StorageFull.into());
        }
        let mut file = self.file.lock();
        file.seen.apply(&edit);
        if machine.can_crash {
            file.unsynced.push(edit);
        }
        Ok(())
    }
}

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        let _machine = self.machine()?;
        Ok(self.file.lock().seen.size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        drop(self.machine()?);
        Ok(self.file.lock().seen.read(offset, buffer))
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut machine = self.machine()?;
        if machine.can_crash {
            drop(machine);
            return self.edit(offset + bytes.len() as u64, Edit::Write(offset, bytes.to_vec()));
        }
        machine.begin_change()?;
        drop(machine);
        self.file.lock().seen.write(offset, bytes);
        Ok(())
    }

    fn allocate(&self, _: u64, end: u64) -> io::Result<()> {
        self.edit(end, Edit::Grow(end))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.edit(size, Edit::Truncate(size))
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.machine()?;
        machine.begin_change()?;
        let file = &mut *self.file.lock();
        if std::mem::take(&mut machine.fail_next_sync) {
            // As on Linux: the pages can still be read, and no later sync will write them.
            file.unsynced.retain(|edit| !matches!(edit, Edit::Write(..)));
            file.failed_syncs += 1;
        }
        if self.failed_syncs.swap(file.failed_syncs, Relaxed) != file.failed_syncs {
            return Err(io::Error::other("the disk failed to sync"));
        }
        if !machine.ignore_syncs {
            file.unsynced.drain(..).for_each(|edit| file.durable.apply(&edit));
        }
        Ok(())
    }

    fn try_lock(&self) -> io::Result<bool> {
        let _machine = self.machine()?;
        if !std::mem::replace(&mut self.file.lock().locked, true) {
            self.holds_lock.store(true, Relaxed);
        }
        Ok(self.holds_lock.load(Relaxed))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut machine = self.disk.0.lock();
        if machine.boots == self.boot {
            machine.open_files -= 1;
        }
        if *self.holds_lock.get_mut() {
            self.file.lock().locked = false;
        }
    }
}

impl fmt::Debug for MemoryDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryDisk").finish_non_exhaustive()
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryFile").finish_non_exhaustive()
    }
}
