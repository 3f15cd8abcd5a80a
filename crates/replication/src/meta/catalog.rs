//! What the committed part of the metadata log adds up to.

use std::collections::{BTreeMap, BTreeSet};

use gnatwire_jetstream::seam::{Entries, Entry};
use gnatwire_store::LogId;

use super::record::{Change, Member, Siting, Standing};

#[derive(Debug, Default)]
pub(super) struct Catalog {
    pub entries: Entries,
    /// One for each stream, and for each tombstone.
    pub sitings: BTreeMap<LogId, Siting>,
    pub members: BTreeMap<String, Member>,
    /// The last batch that it reflects. This never goes back.
    pub applied: u64,
    /// The streams that this server's replicas may no longer match.
    pub changed: BTreeSet<LogId>,
    /// The last batch that an earlier run of this server can have acted on, once that is known.
    pub horizon: Option<u64>,
    /// Those of `changed` that were created after it.
    pub newborn: BTreeSet<LogId>,
}

impl Catalog {
    /// Applies a change of the batch `index`.
    pub(super) fn follow(&mut self, index: u64, change: Change) {
        if let Change::Stream { id, .. } = change
            && self.horizon.is_some_and(|horizon| index > horizon)
            && !self.sitings.contains_key(&LogId(id))
        {
            self.newborn.insert(LogId(id));
        }
        self.apply(change);
    }

    pub(super) fn apply(&mut self, change: Change) {
        let forgets = change.forgets();
        match change {
            Change::Stream { id, spec, siting } => {
                let id = LogId(id);
                match spec {
                    Some(spec) => self.entries.put(spec.into_entry(id)),
                    None => self.entries.unlist(id),
                }
                if forgets {
                    self.sitings.remove(&id);
                } else {
                    self.sitings.insert(id, *siting);
                }
                self.changed.insert(id);
            }
            Change::Server { name, member } => drop(self.members.insert(name, member)),
        }
    }

    /// Becomes what a checkpoint at `index` holds.
    pub(super) fn replace(&mut self, index: u64, records: Vec<Change>) {
        let Self { sitings, mut changed, horizon, .. } = std::mem::take(self);
        changed.extend(sitings.into_keys());
        (self.applied, self.changed, self.horizon) = (index, changed, horizon);
        records.into_iter().for_each(|change| self.apply(change));
    }

    pub(super) fn stream(&self, account: &str, name: &str) -> Option<(&Entry, &Siting)> {
        let entry = self.entries.get(account, name)?;
        Some((entry, self.sitings.get(&entry.id)?))
    }

    /// The streams of all accounts.
    pub(super) fn streams(&self) -> impl Iterator<Item = (&Entry, &Siting)> {
        self.sitings.iter().filter_map(|(&id, siting)| Some((self.entries.with_id(id)?, siting)))
    }

    pub(super) fn standing(&self, name: &str) -> Option<Standing> {
        self.members.get(name).map(|member| member.standing)
    }

    pub(super) fn admitted(&self) -> impl Iterator<Item = (&String, &Member)> {
        self.members.iter().filter(|(_, member)| member.standing == Standing::Admitted)
    }

    pub(super) fn has_several_clusters(&self) -> bool {
        let mut clusters = self.admitted().map(|(_, member)| &member.cluster);
        clusters.next().is_some_and(|first| clusters.any(|other| other != first))
    }

    /// The record of a stream or tombstone, with another siting. No removed server is waited for.
    pub(super) fn resited(&self, id: LogId, mut siting: Siting) -> Change {
        siting.leaving.retain(|name| self.standing(name) != Some(Standing::Removed));
        let spec = self.entries.with_id(id).filter(|_| !siting.wanted.is_empty());
        Change::Stream { id: id.0, spec: spec.map(|it| Box::new(it.into())), siting: siting.into() }
    }
}
