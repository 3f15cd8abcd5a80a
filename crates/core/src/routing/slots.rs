use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::table::{ReceiverKey, SubscriptionKey, Table};
use super::{Receiver, Stage};

/// The most buffer memory that one thread's slots keep between batches.
const KEPT_BYTES: usize = 8 << 20;

/// One stage for each receiver that the batch has reached.
#[derive(Default)]
pub(super) struct Slots {
    /// The first `open` are in use; the rest keep their buffers for later.
    slots: Vec<Slot>,
    open: usize,
    /// By receiver key, a guess at its slot. It is checked on use, so it never needs clearing.
    hints: Vec<usize>,
    kept_bytes: usize,
}

#[derive(Default)]
pub(super) struct Slot {
    pub(super) key: ReceiverKey,
    pub(super) stage: Stage,
    /// Set while the receiver has a reservation to complete after the index is released.
    pub(super) reserved: Option<Arc<dyn Receiver>>,
    /// How many of its subscriptions the current plan has.
    pub(super) planned: usize,
    /// Deliveries to one subscription in a row, not yet added to its shared counter.
    run: (SubscriptionKey, u64),
    kept_bytes: usize,
}

impl Slot {
    #[inline]
    pub(super) fn count(&mut self, table: &Table, key: SubscriptionKey, deliveries: u64) {
        if self.run.0 != key {
            self.settle(table);
            self.run.0 = key;
        }
        self.run.1 += deliveries;
    }

    pub(super) fn settle(&mut self, table: &Table) {
        let count = std::mem::take(&mut self.run.1);
        if count > 0 {
            table.subscriptions[self.run.0].delivered.fetch_add(count, Relaxed);
        }
    }
}

impl Slots {
    /// The slot of a receiver, opened if it has none.
    #[inline]
    pub(super) fn of(&mut self, key: ReceiverKey) -> &mut Slot {
        let at = self.position(key);
        &mut self.slots[at]
    }

    /// Where that slot is in [`open`](Self::open).
    #[inline]
    pub(super) fn position(&mut self, key: ReceiverKey) -> usize {
        let hint = self.hints.get(key).copied();
        let known = hint.filter(|&at| at < self.open && self.slots[at].key == key);
        known.unwrap_or_else(|| self.open_for(key))
    }

    fn open_for(&mut self, key: ReceiverKey) -> usize {
        if self.hints.len() <= key {
            self.hints.resize(key + 1, 0);
        }
        if self.slots.len() == self.open {
            self.slots.push(Slot::default());
        }
        self.hints[key] = self.open;
        self.slots[self.open].key = key;
        self.open += 1;
        self.open - 1
    }

    #[inline]
    pub(super) fn open(&mut self) -> &mut [Slot] {
        &mut self.slots[..self.open]
    }

    pub(super) fn close_all(&mut self) {
        for slot in &mut self.slots[..self.open] {
            slot.stage.clear();
            let before = std::mem::replace(&mut slot.kept_bytes, slot.stage.capacity());
            self.kept_bytes = self.kept_bytes + slot.kept_bytes - before;
        }
        self.open = 0;
        if self.kept_bytes > KEPT_BYTES {
            (self.slots, self.kept_bytes) = Default::default();
        }
    }
}
