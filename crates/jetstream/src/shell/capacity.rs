//! The server's limits for all streams together: as they are set, or else from the machine's size.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gnatwire_jetstream_api::StorageKind;
use parking_lot::Mutex;

/// The memory to assume where the system does not say.
const UNKNOWN_MEMORY: u64 = 1 << 30;
const UNKNOWN_DISK: u64 = 1 << 40;

#[derive(Debug, Default)]
pub(crate) struct Capacity {
    memory: AtomicU64,
    file: AtomicU64,
    disk: Mutex<Disk>,
}

#[derive(Debug, Default)]
struct Disk {
    limit: Option<u64>,
    /// What was free at the start, and what was stored then.
    size: u64,
    /// What was reserved at the start.
    reserved: u64,
}

impl Capacity {
    pub(crate) fn limit(&self, storage: StorageKind) -> u64 {
        if storage == StorageKind::Memory { &self.memory } else { &self.file }.load(Relaxed)
    }

    pub(crate) fn set(&self, memory: Option<u64>, file: Option<u64>) {
        self.memory.store(memory.unwrap_or_else(|| system_memory() / 4 * 3), Relaxed);
        self.change_disk(|disk| disk.limit = file);
    }

    pub(crate) fn found_free(&self, bytes: Option<u64>) {
        self.found_stored(bytes.unwrap_or(UNKNOWN_DISK), 0);
    }

    /// What an earlier run stored or reserved counts as room, so that a restart does not shrink
    /// the limit. It comes to light account by account.
    pub(crate) fn found_stored(&self, bytes: u64, reserved: u64) {
        self.change_disk(|disk| {
            disk.size = disk.size.saturating_add(bytes);
            disk.reserved = disk.reserved.saturating_add(reserved);
        });
    }

    fn change_disk(&self, change: impl FnOnce(&mut Disk)) {
        let mut disk = self.disk.lock();
        change(&mut disk);
        self.file.store(disk.limit.unwrap_or((disk.size / 4 * 3).max(disk.reserved)), Relaxed);
    }
}

/// The machine's memory, or the container's if that is less.
fn system_memory() -> u64 {
    let read = |path| std::fs::read_to_string(path).ok();
    let machine = read("/proc/meminfo").and_then(|text| {
        let total = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
        total.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
    });
    let container = read("/sys/fs/cgroup/memory.max").and_then(|text| text.trim().parse().ok());
    machine.into_iter().chain(container).min().unwrap_or(UNKNOWN_MEMORY)
}
