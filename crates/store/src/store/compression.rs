//! Which files to compress, and when. The commit path never does: a segment is compressed once it is
//! behind a durable checkpoint, where nothing is appended or cut any more.

use std::collections::BTreeSet;

use super::Store;
use crate::files::log_files::PACK;

#[derive(Default)]
pub(super) struct Compression {
    is_on: bool,
    /// The segments before this one are behind a checkpoint that this opening has saved.
    floor: u64,
    /// Those that are known to be compressed.
    done: BTreeSet<u64>,
    /// Whether there may be others.
    is_due: bool,
}

impl Compression {
    pub(super) fn checkpointed(&mut self, floor: u64) {
        (self.floor, self.is_due) = (floor, true);
    }

    pub(super) fn compressed(&mut self, segment: u64) {
        self.done.insert(segment);
    }

    pub(super) fn decompressed(&mut self, segment: u64) {
        self.done.remove(&segment);
    }
}

impl Store {
    /// Has upkeep compress files with S2, or leave them as they are. Compressed files are read either
    /// way. Damage to one costs the messages in a block of 32 KiB, not just the one that it hits.
    pub fn set_compression(&mut self, is_on: bool) {
        let is_on = is_on && self.files.as_ref().is_some_and(|files| !files.in_memory);
        let begins = is_on && !self.compression.is_on && self.segments.len() > 1;
        self.compression.is_on = is_on;
        self.checkpoints.asked |= begins;
        self.upkeep.stirred |= begins;
    }

    /// The next file to compress, and its length.
    pub(super) fn compressible(&mut self) -> Option<(u64, u64)> {
        let state = &mut self.compression;
        if !(state.is_on && state.is_due) {
            return None;
        }
        let is_final = |id: u64| id < state.floor || id >= PACK;
        let mut plain = self.segments.iter().filter(|it| !state.done.contains(&it.id));
        let next = plain.find(|it| is_final(it.id) && it.erasures == 0).map(|it| (it.id, it.len));
        if next.is_none() {
            let kept = self.segments.iter().map(|it| it.id).filter(|id| state.done.contains(id));
            (state.done, state.is_due) = (kept.collect(), false);
        }
        next
    }
}
