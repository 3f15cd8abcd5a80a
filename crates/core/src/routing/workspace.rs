//! The memory that a batch works in. It is reused from batch to batch, so routing allocates nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::table::{GroupKey, ReceiverKey, SubscriptionKey, Table};
use super::{Origin, Receiver, Stage};

/// The most buffer memory that one workspace keeps between batches.
const KEPT_BYTES: usize = 8 << 20;

pub(super) struct Workspace {
    pub(super) plan: Plan,
    pub(super) slots: Slots,
    /// Subscriptions that reached their limit, to be removed once the index can be written.
    pub(super) used_up: Vec<SubscriptionKey>,
    pub(super) rng: Rng,
}

impl Default for Workspace {
    fn default() -> Self {
        let (plan, slots, used_up) = Default::default();
        Self { plan, slots, used_up, rng: crate::random::generator() }
    }
}

/// Who gets the subject that was routed last. Publishers tend to repeat a subject, and the index
/// cannot change during a batch, so this is all the caching there is.
#[derive(Default)]
pub(super) struct Plan {
    subject: Vec<u8>,
    pub(super) plain: Vec<SubscriptionKey>,
    /// Groups of one name stand together.
    pub(super) groups: Vec<GroupKey>,
}

impl Plan {
    #[inline]
    pub(super) fn prepare(&mut self, table: &Table, subject: &[u8], origin: &Origin) {
        if self.subject != subject {
            self.make(table, subject, origin);
        }
    }

    fn make(&mut self, table: &Table, subject: &[u8], origin: &Origin) {
        self.forget();
        self.subject.extend_from_slice(subject);
        let mut filters_with_groups = 0;
        for subscribers in table.index.matches(subject) {
            for &key in &subscribers.plain {
                if origin.reaches(table, key, subject) {
                    self.plain.push(key);
                }
            }
            if !subscribers.groups.is_empty() {
                self.groups.extend(subscribers.groups.values());
                filters_with_groups += 1;
            }
        }
        if filters_with_groups > 1 {
            self.groups.sort_unstable_by_key(|&key| &*table.groups[key].name);
        }
    }

    /// No subject is empty, so the next one makes a new plan.
    pub(super) fn forget(&mut self) {
        self.subject.clear();
        self.plain.clear();
        self.groups.clear();
    }
}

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
    /// Deliveries to one subscription in a row, not yet added to its shared counter.
    run: (SubscriptionKey, u64),
    kept_bytes: usize,
}

impl Slot {
    #[inline]
    pub(super) fn count(&mut self, table: &Table, key: SubscriptionKey) {
        if self.run.0 != key {
            self.settle(table);
            self.run.0 = key;
        }
        self.run.1 += 1;
    }

    pub(super) fn settle(&mut self, table: &Table) {
        let count = std::mem::take(&mut self.run.1);
        if count > 0 {
            table.subscriptions[self.run.0].delivered.fetch_add(count, Relaxed);
        }
    }
}

impl Slots {
    #[inline]
    pub(super) fn of(&mut self, key: ReceiverKey) -> &mut Slot {
        let hint = self.hints.get(key).copied();
        match hint.filter(|&at| at < self.open && self.slots[at].key == key) {
            Some(at) => &mut self.slots[at],
            None => self.open_for(key),
        }
    }

    fn open_for(&mut self, key: ReceiverKey) -> &mut Slot {
        if self.hints.len() <= key {
            self.hints.resize(key + 1, 0);
        }
        if self.slots.len() == self.open {
            self.slots.push(Slot::default());
        }
        self.hints[key] = self.open;
        let slot = &mut self.slots[self.open];
        self.open += 1;
        slot.key = key;
        slot
    }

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
