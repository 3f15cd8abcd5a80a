//! What the logs of a folder have in common: the lock, the caches, and what is held in reserve.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::log_files::LogFiles;
use super::lru::Lru;
use super::reserve::Reserve;
use crate::disk::is_out_of_descriptors;
use crate::index::page::Page;
use crate::{Disk, DiskFile, FolderOptions, LogId};

pub(crate) const RESERVE: &str = "reserve";
/// Descriptors held only to be closed when the process has run out.
const SPARES: usize = 4;
/// However small the disk, segments are not made smaller than this.
const MIN_SCALED_SEGMENT: u64 = 32 << 10;

pub(crate) struct Shared {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) path: PathBuf,
    pub(crate) options: FolderOptions,
    pub(crate) reserve: Reserve,
    /// If its logs are in memory: the folder that has their ballots.
    pub(crate) parent: Option<Arc<Self>>,
    /// Replicas whose damage cannot be repaired in place. Their next opening starts afresh.
    pub(crate) condemned: Mutex<BTreeSet<LogId>>,
    pub(crate) patched: AtomicU64,
    pub(crate) installed: AtomicU64,
    pub(super) pages: RwLock<Lru<Arc<Page>>>,
    pub(super) descriptors: RwLock<Lru<Arc<dyn DiskFile>>>,
    pub(super) open_logs: Mutex<BTreeMap<LogId, Weak<LogFiles>>>,
    pub(super) openings: AtomicU64,
    spares: Mutex<Vec<Arc<dyn DiskFile>>>,
    lacks_spares: AtomicBool,
    _lock: Arc<dyn DiskFile>,
}

impl Shared {
    pub(crate) fn new(
        disk: Arc<dyn Disk>,
        path: &Path,
        mut options: FolderOptions,
        lock: Arc<dyn DiskFile>,
        parent: Option<Arc<Self>>,
    ) -> io::Result<Self> {
        let (gauged, dir) = (Arc::clone(&disk), path.to_owned());
        let free = Box::new(move || gauged.available_space(&dir));
        let reserve = Reserve::new(disk.create(&path.join(RESERVE))?, options.reserve_bytes, free)?;
        if reserve.size() < options.reserve_bytes {
            // The disk is small. Compaction must still be able to copy a segment when it is full.
            let fitting = (reserve.size() / 2).max(MIN_SCALED_SEGMENT);
            options.segment_bytes = fitting.min(options.segment_len()) as u32;
        }
        let shared = Self {
            reserve,
            parent,
            condemned: Mutex::default(),
            patched: AtomicU64::new(0),
            installed: AtomicU64::new(0),
            disk,
            path: path.to_owned(),
            options,
            pages: RwLock::new(Lru::new(options.cache_bytes)),
            descriptors: RwLock::new(Lru::new(options.max_open_files)),
            open_logs: Mutex::default(),
            openings: AtomicU64::new(0),
            spares: Mutex::default(),
            lacks_spares: true.into(),
            _lock: lock,
        };
        // On a full disk the folder must open all the same, so that it can be emptied.
        let _ = shared.refill_reserve();
        shared.restock_spares();
        Ok(shared)
    }

    pub(crate) fn refill_reserve(&self) -> io::Result<()> {
        self.reserve.refill()
    }

    pub(crate) fn restock_spares(&self) {
        if !self.lacks_spares.load(Relaxed) {
            return;
        }
        let mut spares = self.spares.lock();
        while spares.len() < SPARES
            && let Ok(spare) = self.disk.open(&self.path.join(RESERVE))
        {
            spares.push(spare);
        }
        self.lacks_spares.store(spares.len() < SPARES, Relaxed);
    }

    fn close_spare(&self) -> bool {
        let mut spares = self.spares.lock();
        self.lacks_spares.store(true, Relaxed);
        spares.pop().is_some()
    }

    /// Runs `attempt`, closing cached files for as long as it lacks a descriptor.
    pub(crate) fn evicting<T>(
        &self,
        attempt: impl Fn(&dyn Disk) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match attempt(&*self.disk) {
                Err(error)
                    if is_out_of_descriptors(&error)
                        && self.descriptors.write().evict().is_some() => {}
                result => return result,
            }
        }
    }

    /// As [`evicting`](Self::evicting), and then closing the spares.
    pub(crate) fn insisting<T>(
        &self,
        attempt: impl Fn(&dyn Disk) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match self.evicting(&attempt) {
                Err(error) if is_out_of_descriptors(&error) && self.close_spare() => {}
                result => return result,
            }
        }
    }

    pub(crate) fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.insisting(|disk| disk.sync_dir(dir))
    }

    /// Waits for the writes and jobs of whoever has this log open, and fails any that come later.
    pub(crate) fn fence(&self, id: LogId) {
        let earlier = self.open_logs.lock().remove(&id);
        if let Some(earlier) = earlier.and_then(|files| files.upgrade()) {
            earlier.fence();
        }
    }
}
