//! What streams hold together: those of one account, or all of the server's.
//!
//! A stream reports once for each step, not for each message. So streams that fill at the same
//! moment can together pass a limit, by one batch each at most.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gnatwire_jetstream_api::{StorageKind, StreamConfig};

use crate::Stats;
use crate::api::Answered;
use crate::turn::Staging;

/// The most bytes in all atomic batches that wait for their commit.
const MAX_STAGED_BYTES: u64 = 256 << 20;

#[derive(Debug, Default)]
pub(crate) struct Usage {
    memory: Bytes,
    file: Bytes,
    streams: AtomicU64,
    messages: AtomicU64,
    consumers: AtomicU64,
    id_bytes: AtomicU64,
    batches: AtomicU64,
    batch_bytes: AtomicU64,
    /// What restores have written that is not a stream's yet.
    drafted: AtomicU64,
    api_total: AtomicU64,
    api_errors: AtomicU64,
}

#[derive(Debug, Default)]
struct Bytes {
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
    pub staging: Staging,
}

impl Usage {
    fn bytes(&self, storage: StorageKind) -> &Bytes {
        if storage == StorageKind::Memory { &self.memory } else { &self.file }
    }

    pub(crate) fn used(&self, storage: StorageKind) -> u64 {
        self.bytes(storage).used.load(Relaxed)
    }

    pub(crate) fn reserved(&self, storage: StorageKind) -> u64 {
        self.bytes(storage).reserved.load(Relaxed)
    }

    /// What `limit` leaves for a stream that has reported `share`.
    pub(super) fn room(&self, storage: StorageKind, share: Share, limit: u64) -> u64 {
        limit.saturating_sub(self.used(storage).saturating_sub(share.bytes))
    }

    /// Notes that a restore has grown from `old` bytes to `new`, and says whether the files of all streams
    /// and restores are within `limit`.
    pub(crate) fn draft(&self, old: u64, new: u64, limit: u64) -> bool {
        shift(&self.drafted, old, new);
        self.used(StorageKind::File).saturating_add(self.drafted.load(Relaxed)) <= limit
    }

    /// What the duplicate windows hold.
    pub(super) fn id_bytes(&self) -> u64 {
        self.id_bytes.load(Relaxed)
    }

    /// What is left of `most` batches for a stream that has reported `share`.
    pub(super) fn staging_room(&self, Share { staging, .. }: Share, most: u64) -> Staging {
        let left = |limit: u64, all: &AtomicU64, own| {
            limit.saturating_sub(all.load(Relaxed).saturating_sub(own))
        };
        Staging {
            batches: left(most, &self.batches, staging.batches),
            bytes: left(MAX_STAGED_BYTES, &self.batch_bytes, staging.bytes),
        }
    }

    pub(super) fn report(&self, storage: StorageKind, old: Share, new: Share) {
        shift(&self.bytes(storage).used, old.bytes, new.bytes);
        shift(&self.messages, old.messages, new.messages);
        shift(&self.consumers, old.consumers, new.consumers);
        shift(&self.id_bytes, old.id_bytes, new.id_bytes);
        shift(&self.batches, old.staging.batches, new.staging.batches);
        shift(&self.batch_bytes, old.staging.bytes, new.staging.bytes);
    }

    /// Counts a stream that comes, goes or changes, and its reservation.
    pub(super) fn recount(&self, old: Option<&StreamConfig>, new: Option<&StreamConfig>) {
        let Some(storage) = old.or(new).map(|config| config.storage) else { return };
        let [had, has] = [old, new].map(|config| config.and_then(|c| c.max_bytes).unwrap_or(0));
        shift(&self.bytes(storage).reserved, had, has);
        shift(&self.streams, old.is_some().into(), new.is_some().into());
    }

    pub(crate) fn count_requests(&self, answered: Answered) {
        shift(&self.api_total, 0, answered.total);
        shift(&self.api_errors, 0, answered.errors);
    }

    /// The totals, without the limits.
    pub(super) fn stats(&self) -> Stats {
        Stats {
            memory: self.memory.used.load(Relaxed),
            file: self.file.used.load(Relaxed),
            reserved_memory: self.memory.reserved.load(Relaxed),
            reserved_file: self.file.reserved.load(Relaxed),
            streams: self.streams.load(Relaxed),
            consumers: self.consumers.load(Relaxed),
            messages: self.messages.load(Relaxed),
            api_total: self.api_total.load(Relaxed),
            api_errors: self.api_errors.load(Relaxed),
            ..Stats::default()
        }
    }
}

/// Replaces one term of a sum.
#[inline]
fn shift(total: &AtomicU64, old: u64, new: u64) {
    if old != new {
        total.fetch_add(new.wrapping_sub(old), Relaxed);
    }
}
