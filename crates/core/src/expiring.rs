//! A table of things that wait for an answer, bounded in time and in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::options::LONGEST_TIME;

/// About what an entry takes besides its key and what its value points to.
const ENTRY_BYTES: usize = 128;

/// When an entry ends, and a number that tells apart those which end together.
type Due = (Instant, u64);

/// Entries end at their deadline, or earlier, nearest deadline first, if there is no room. It needs
/// no timer: what has expired is never found, and is swept out by the next insertion.
#[derive(Debug)]
pub(crate) struct Expiring<V> {
    entries: HashMap<Arc<[u8]>, Slot<V>>,
    by_due: BTreeMap<Due, Arc<[u8]>>,
    inserted: u64,
    bytes: usize,
    most_bytes: usize,
}

#[derive(Debug)]
struct Slot<V> {
    value: V,
    due: Due,
    bytes: usize,
}

impl<V> Expiring<V> {
    pub(crate) fn new(most_bytes: usize) -> Self {
        let (entries, by_due) = Default::default();
        Self { entries, by_due, inserted: 0, bytes: 0, most_bytes }
    }

    /// Keeps `value`, which points to `value_bytes` more, for `life`.
    pub(crate) fn insert(
        &mut self,
        key: &[u8],
        value: V,
        value_bytes: usize,
        now: Instant,
        life: Duration,
    ) {
        self.remove(key);
        let bytes = ENTRY_BYTES + key.len() + value_bytes;
        while let Some(first) = self.by_due.first_entry()
            && (first.key().0 <= now || self.bytes + bytes > self.most_bytes)
        {
            self.bytes -= self.entries.remove(&first.remove()).map_or(0, |slot| slot.bytes);
        }
        self.inserted += 1;
        let (key, due) = (Arc::from(key), (now + life.min(LONGEST_TIME), self.inserted));
        self.by_due.insert(due, Arc::clone(&key));
        self.entries.insert(key, Slot { value, due, bytes });
        self.bytes += bytes;
    }

    pub(crate) fn get_mut(&mut self, key: &[u8], now: Instant) -> Option<&mut V> {
        self.entries.get_mut(key).filter(|slot| now < slot.due.0).map(|slot| &mut slot.value)
    }

    pub(crate) fn remove(&mut self, key: &[u8]) -> Option<V> {
        let slot = self.entries.remove(key)?;
        self.by_due.remove(&slot.due);
        self.bytes -= slot.bytes;
        Some(slot.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn an_entry_ends_at_its_deadline_and_the_next_insertion_frees_it() {
        let (mut table, now) = (Expiring::new(1 << 20), Instant::now());
        table.insert(b"a", 1, 0, now, SECOND);
        assert_eq!(table.get_mut(b"a", now + SECOND / 2), Some(&mut 1));
        assert_eq!(table.get_mut(b"a", now + SECOND), None);
        table.insert(b"b", 2, 0, now + SECOND, Duration::MAX);
        assert_eq!((table.entries.len(), table.by_due.len(), table.bytes), (1, 1, ENTRY_BYTES + 1));
    }

    #[test]
    fn without_room_the_oldest_goes() {
        let (mut table, now) = (Expiring::new(2 * (ENTRY_BYTES + 1)), Instant::now());
        for key in [b"a", b"b", b"b", b"c"] {
            table.insert(key, (), 0, now, SECOND);
        }
        let kept = [b"a", b"b", b"c"].map(|key| table.get_mut(key, now).is_some());
        assert_eq!(kept, [false, true, true]);
    }
}
