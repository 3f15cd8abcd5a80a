//! The consumers of a stream, found by id, by name, or by the subject of a message.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gnatwire_subject::{Index, SubscriptionId};

use super::machine::Consumer;

/// A consumer's place in the roster. It is given out again once that consumer is gone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id(pub usize);

#[derive(Debug)]
struct Member {
    consumer: Consumer,
    filters: Vec<SubscriptionId>,
}

#[derive(Debug, Default)]
pub(super) struct Roster {
    members: Vec<Option<Box<Member>>>,
    free: Vec<Id>,
    by_name: BTreeMap<Arc<str>, Id>,
    by_filter: Index<Id>,
    unfiltered: BTreeSet<Id>,
    /// Acks come in runs, so the last consumer found is tried first.
    recent: Id,
    /// How many are direct, and so not listed.
    pub hidden: usize,
    /// How many feed a mirror that answers direct gets.
    pub direct_mirrors: usize,
}

impl Roster {
    pub(super) fn len(&self) -> usize {
        self.by_name.len()
    }

    #[inline]
    pub(super) fn get(&self, id: Id) -> Option<&Consumer> {
        Some(&self.members.get(id.0)?.as_ref()?.consumer)
    }

    /// To change a consumer's filters, remove it and insert it again.
    #[inline]
    pub(super) fn get_mut(&mut self, id: Id) -> Option<&mut Consumer> {
        Some(&mut self.members.get_mut(id.0)?.as_mut()?.consumer)
    }

    #[inline]
    pub(super) fn find(&mut self, name: &[u8]) -> Option<Id> {
        if self.get(self.recent).is_none_or(|consumer| consumer.name.as_bytes() != name) {
            self.recent = *self.by_name.get(str::from_utf8(name).ok()?)?;
        }
        Some(self.recent)
    }

    /// In the order of their names.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Id, &Consumer)> {
        self.by_name.values().filter_map(|&id| Some((id, self.get(id)?)))
    }

    /// Those that clients are shown.
    pub(super) fn listed(&self) -> impl Iterator<Item = (Id, &Consumer)> {
        self.iter().filter(|(_, consumer)| !consumer.settings.config.direct)
    }

    pub(super) fn ids(&self) -> Vec<Id> {
        self.by_name.values().copied().collect()
    }

    /// The consumers whose filters match `subject`. One may come twice.
    #[inline]
    pub(super) fn matching(&self, subject: &[u8]) -> impl Iterator<Item = Id> {
        let filtered = (!self.by_filter.is_empty()).then(|| self.by_filter.matches(subject));
        self.unfiltered.iter().chain(filtered.into_iter().flatten()).copied()
    }

    /// Calls `visit` once for each consumer whose filters match `subject`.
    #[inline]
    pub(super) fn visit_matching(
        &mut self,
        subject: &[u8],
        ids: &mut Vec<Id>,
        mut visit: impl FnMut(Id, &mut Consumer),
    ) {
        if self.by_name.is_empty() {
            return;
        }
        ids.clear();
        self.matching(subject).for_each(|id| ids.push(id));
        // Two filters of one consumer may overlap in part.
        ids.sort_unstable();
        ids.dedup();
        for &id in &*ids {
            if let Some(consumer) = self.get_mut(id) {
                visit(id, consumer);
            }
        }
    }

    /// Its name is not taken.
    pub(super) fn insert(&mut self, consumer: Consumer) -> Id {
        let id = self.free.pop().unwrap_or(Id(self.members.len()));
        let filters = &consumer.settings.filters;
        if filters.is_empty() {
            self.unfiltered.insert(id);
        }
        let filters = filters.iter().map(|filter| self.by_filter.insert(filter, id)).collect();
        self.hidden += usize::from(consumer.settings.config.direct);
        self.direct_mirrors += usize::from(consumer.settings.feeds_direct_mirror());
        self.by_name.insert(consumer.name.clone(), id);
        let member = Some(Box::new(Member { consumer, filters }));
        match self.members.get_mut(id.0) {
            Some(place) => *place = member,
            None => self.members.push(member),
        }
        id
    }

    pub(super) fn remove(&mut self, id: Id) -> Option<Consumer> {
        let Member { consumer, filters } = *self.members.get_mut(id.0)?.take()?;
        for filter in filters {
            self.by_filter.remove(filter);
        }
        self.unfiltered.remove(&id);
        self.hidden -= usize::from(consumer.settings.config.direct);
        self.direct_mirrors -= usize::from(consumer.settings.feeds_direct_mirror());
        self.by_name.remove(&consumer.name);
        self.free.push(id);
        Some(consumer)
    }
}
