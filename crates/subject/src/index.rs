use slab::Slab;
use smallvec::SmallVec;

use crate::{Filter, FilterMap};

/// Subscriptions, each a filter with a value of yours, found by subject.
///
/// Inserting and removing cost O(tokens), however many subscriptions share a filter. Matching takes
/// `&self`, so any number of threads can match behind one `RwLock`.
///
/// ```
/// use gnatwire_subject::{Filter, Index};
///
/// let mut handlers = Index::new();
/// let id = handlers.insert(&Filter::new("sensors.*.temperature")?, "thermostat");
/// assert_eq!(handlers.matches("sensors.hall.temperature").next(), Some(&"thermostat"));
/// assert_eq!(handlers.remove(id), Some("thermostat"));
/// # Ok::<(), gnatwire_subject::SubjectError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Index<T> {
    slots_by_filter: FilterMap<SmallVec<[usize; 2]>>,
    entries: Slab<Entry<T>>,
    inserted: u64,
}

/// Names one subscription of the [`Index`] that returned it. It is never given out again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SubscriptionId {
    slot: usize,
    serial: u64,
}

#[derive(Debug, Clone)]
struct Entry<T> {
    filter: Filter,
    value: T,
    serial: u64,
    /// Its place among the slots of its filter.
    position: usize,
}

impl<T> Index<T> {
    /// An empty index.
    pub fn new() -> Self {
        Self { slots_by_filter: FilterMap::new(), entries: Slab::new(), inserted: 0 }
    }

    /// The number of subscriptions.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there is no subscription.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Adds a subscription, beside any others on the same filter.
    pub fn insert(&mut self, filter: &Filter, value: T) -> SubscriptionId {
        self.inserted += 1;
        let serial = self.inserted;
        let slots = self.slots_by_filter.get_or_insert_with(filter, SmallVec::new);
        let entry = Entry { filter: filter.clone(), value, serial, position: slots.len() };
        let slot = self.entries.insert(entry);
        slots.push(slot);
        SubscriptionId { slot, serial }
    }

    /// Removes a subscription and returns its value, unless it is gone already.
    pub fn remove(&mut self, id: SubscriptionId) -> Option<T> {
        self.get(id)?;
        let Entry { filter, value, position, .. } = self.entries.remove(id.slot);
        let slots = self.slots_by_filter.get_mut(&filter)?;
        slots.swap_remove(position);
        if let Some(&moved) = slots.get(position) {
            self.entries[moved].position = position;
        } else if slots.is_empty() {
            self.slots_by_filter.remove(&filter);
        }
        Some(value)
    }

    /// The value of a subscription.
    pub fn get(&self, id: SubscriptionId) -> Option<&T> {
        let entry = self.entries.get(id.slot)?;
        (entry.serial == id.serial).then_some(&entry.value)
    }

    /// The value of a subscription, to change.
    pub fn get_mut(&mut self, id: SubscriptionId) -> Option<&mut T> {
        let entry = self.entries.get_mut(id.slot)?;
        (entry.serial == id.serial).then_some(&mut entry.value)
    }

    /// The values of all subscriptions that match `subject`, each once, in no promised order. A
    /// subject with an empty token matches nothing, and wildcards in it are ordinary characters.
    pub fn matches<'a, 's, S>(
        &'a self,
        subject: &'s S,
    ) -> impl Iterator<Item = &'a T> + use<'a, 's, T, S>
    where
        S: AsRef<[u8]> + ?Sized,
    {
        self.slots_by_filter.matches(subject).flatten().map(|&slot| &self.entries[slot].value)
    }

    /// Every subscription, in no promised order.
    pub fn iter(&self) -> impl Iterator<Item = (SubscriptionId, &Filter, &T)> {
        self.entries.iter().map(|(slot, entry)| {
            (SubscriptionId { slot, serial: entry.serial }, &entry.filter, &entry.value)
        })
    }
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self::new()
    }
}
