//! What all streams hold together, against the server's limits.
//!
//! A stream reports once for each step, not for each message. So streams that fill at the same
//! moment can together pass a limit, by one batch each at most.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gnatwire_jetstream_api::StorageKind;

use crate::Stats;
use crate::api::Answered;

/// The memory to assume where the system does not say.
const UNKNOWN_MEMORY: u64 = 1 << 30;
const UNKNOWN_DISK: u64 = 1 << 40;

#[derive(Debug, Default)]
pub(crate) struct Usage {
    memory: Budget,
    file: Budget,
    messages: AtomicU64,
    consumers: AtomicU64,
    id_bytes: AtomicU64,
    api_total: AtomicU64,
    api_errors: AtomicU64,
}

#[derive(Debug, Default)]
struct Budget {
    limit: AtomicU64,
    used: AtomicU64,
    reserved: AtomicU64,
}

/// What one stream holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Share {
    pub bytes: u64,
    pub messages: u64,
    pub consumers: u64,
    pub id_bytes: u64,
}

impl Usage {
    fn budget(&self, storage: StorageKind) -> &Budget {
        if storage == StorageKind::Memory { &self.memory } else { &self.file }
    }

    /// Sets the limits, once the streams have been opened. `free` is the room on the disk.
    pub(crate) fn set_limits(&self, memory: Option<u64>, file: Option<u64>, free: Option<u64>) {
        // What is stored or reserved counts as room, so that a restart does not shrink the limit.
        let (used, reserved) = (self.file.used.load(Relaxed), self.file.reserved.load(Relaxed));
        let disk = free.unwrap_or(UNKNOWN_DISK).saturating_add(used);
        self.file.limit.store(file.unwrap_or((disk / 4 * 3).max(reserved)), Relaxed);
        self.memory.limit.store(memory.unwrap_or_else(|| system_memory() / 4 * 3), Relaxed);
    }

    pub(crate) fn limit(&self, storage: StorageKind) -> u64 {
        self.budget(storage).limit.load(Relaxed)
    }

    pub(crate) fn set_reserved(&self, storage: StorageKind, bytes: u64) {
        self.budget(storage).reserved.store(bytes, Relaxed);
    }

    /// The size at which a stream that has reported `share` takes no more. As in nats-server, that
    /// is once the limit has been passed.
    pub(super) fn room(&self, storage: StorageKind, share: Share) -> u64 {
        let others = self.budget(storage).used.load(Relaxed).saturating_sub(share.bytes);
        self.limit(storage).saturating_add(1).saturating_sub(others)
    }

    /// What all duplicate windows hold.
    pub(super) fn id_bytes(&self) -> u64 {
        self.id_bytes.load(Relaxed)
    }

    pub(super) fn report(&self, storage: StorageKind, old: Share, new: Share) {
        for (total, old, new) in [
            (&self.budget(storage).used, old.bytes, new.bytes),
            (&self.messages, old.messages, new.messages),
            (&self.consumers, old.consumers, new.consumers),
            (&self.id_bytes, old.id_bytes, new.id_bytes),
        ] {
            if old != new {
                total.fetch_add(new.wrapping_sub(old), Relaxed);
            }
        }
    }

    pub(crate) fn count_requests(&self, answered: Answered) {
        if answered.total > 0 {
            self.api_total.fetch_add(answered.total, Relaxed);
            self.api_errors.fetch_add(answered.errors, Relaxed);
        }
    }

    pub(super) fn stats(&self) -> Stats {
        Stats {
            max_memory: self.memory.limit.load(Relaxed),
            max_file: self.file.limit.load(Relaxed),
            memory: self.memory.used.load(Relaxed),
            file: self.file.used.load(Relaxed),
            reserved_memory: self.memory.reserved.load(Relaxed),
            reserved_file: self.file.reserved.load(Relaxed),
            streams: 0,
            consumers: self.consumers.load(Relaxed),
            messages: self.messages.load(Relaxed),
            api_total: self.api_total.load(Relaxed),
            api_errors: self.api_errors.load(Relaxed),
        }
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
