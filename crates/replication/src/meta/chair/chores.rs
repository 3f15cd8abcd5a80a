//! The changes that no client has asked for: admitting servers, and taking in their reports.

use std::collections::BTreeMap;

use gnatwire_jetstream::seam::{Entries, Entry, Label};
use gnatwire_jetstream_api::{ApiError, ErrorCode};
use gnatwire_store::LogId;

use super::servers::book;
use super::streams::moved;
use crate::meta::council::Council;
use crate::meta::message::{Message, Report};
use crate::meta::placement::choose;
use crate::meta::record::{Change, Member, Siting, Spec, Standing, lists};

impl Council {
    /// Proposes the chores of one kind, and says whether there were any.
    pub(super) fn do_chores(&mut self, index: u64) -> bool {
        let mut changes = self.admissions(index);
        if changes.is_empty() {
            changes = self.departure(index);
        }
        if changes.is_empty() {
            changes = self.reported(index);
        }
        if changes.is_empty()
            && self.chair.as_mut().is_some_and(|it| std::mem::take(&mut it.has_admitted))
        {
            changes = self.replenishments(index);
        }
        let is_proposed = !changes.is_empty() && self.propose(&changes, true).is_ok();
        if let Some(chair) = &mut self.chair {
            chair.did_chores = is_proposed;
            chair.has_admitted |= changes.iter().any(|change| {
                matches!(change, Change::Server { member, .. } if member.standing == Standing::Admitted)
            });
        }
        is_proposed
    }

    /// The records of servers that are new, have changed, or have restarted since their removal.
    fn admissions(&self, index: u64) -> Vec<Change> {
        let mut admitted = BTreeMap::new();
        // The first records must not take the vote from a founder that has just gone down.
        if let Some(seat) = self.seat.as_ref().filter(|_| self.catalog.members.is_empty()) {
            let unknown = Member { cluster: self.options.name.clone(), ..Member::default() };
            let founders = seat.ledger.handle.view().voters.into_iter();
            admitted.extend(founders.map(|name| (name, unknown.clone())));
        }
        for (name, beacon) in self.roll.fellows() {
            let is_settled = self.catalog.members.get(name).is_some_and(|it| match it.standing {
                Standing::Admitted => it.cluster == beacon.cluster && it.tags == beacon.tags,
                Standing::Leaving | Standing::Removed => it.run == beacon.run,
            });
            if !is_settled {
                let (cluster, tags) = (beacon.cluster.clone(), beacon.tags.clone());
                admitted.insert(name.clone(), Member { cluster, tags, ..Member::default() });
            }
        }
        let record =
            |(name, member)| Change::Server { name, member: Member { revision: index, ..member } };
        admitted.into_iter().map(record).collect()
    }

    /// Ends the removal of a server that is down, or has nothing left.
    fn departure(&self, index: u64) -> Vec<Change> {
        let has_some = |name: &str| {
            let mut sitings = self.catalog.sitings.values();
            sitings.any(|siting| lists(&siting.holders, name) || lists(&siting.leaving, name))
        };
        let leaving = self.catalog.members.iter().find(|(name, member)| {
            member.standing == Standing::Leaving && !(self.roll.is_alive(name) && has_some(name))
        });
        let Some((name, member)) = leaving else { return Vec::new() };
        let member = Member { revision: index, standing: Standing::Removed, ..member.clone() };
        let mut changes = vec![Change::Server { name: name.clone(), member }];
        for (&id, siting) in self.catalog.sitings.iter().filter(|it| lists(&it.1.leaving, name)) {
            let mut siting = siting.clone();
            siting.leaving.retain(|other| other != name);
            changes.push(self.catalog.resited(id, siting));
        }
        changes
    }

    fn reported(&mut self, index: u64) -> Vec<Change> {
        let Some(chair) = &mut self.chair else { return Vec::new() };
        let (mut sitings, mut offers) = (BTreeMap::<LogId, Siting>::new(), Vec::new());
        for (from, report) in std::mem::take(&mut chair.reports) {
            let (id, version, has_arrived) = match report {
                Report::Arrived { id, version } => (LogId(id), version, true),
                Report::Cleared { id, version } => (LogId(id), version, false),
                Report::Adopt { id, spec } => {
                    offers.push((from, LogId(id), spec));
                    continue;
                }
            };
            let siting = sitings.get(&id).or(self.catalog.sitings.get(&id));
            let Some(siting) = siting.filter(|siting| siting.version == version) else { continue };
            let mut next = siting.clone();
            match has_arrived {
                true => next = next.arrived(),
                false => next.leaving.retain(|name| *name != from),
            }
            if next != *siting {
                sitings.insert(id, next);
            }
        }
        let resited = sitings.into_iter().map(|(id, siting)| self.catalog.resited(id, siting));
        resited.chain(self.adoptions(offers, index)).collect()
    }

    /// Takes the lone streams that clash with nothing. Their data is there, whatever the limits.
    fn adoptions(&self, offers: Vec<(String, LogId, Box<Spec>)>, index: u64) -> Vec<Change> {
        let (mut changes, mut taken) = (Vec::new(), Entries::default());
        for (from, id, spec) in offers {
            let entry = Spec { revision: index, ..*spec }.into_entry(id);
            let (account, config) = (&entry.account, &entry.config);
            let fits = |entries: &Entries| match entries.get(account, &config.name) {
                Some(_) => Err(ErrorCode::StreamNameExist),
                None => entries.check_subjects(account, config),
            };
            if self.catalog.sitings.contains_key(&id) {
                continue;
            } else if let Err(error) = fits(&self.catalog.entries) {
                let why = ApiError::from(error).description;
                self.tell(&from, &Message::Refused { id: id.0, why });
            } else if fits(&taken).is_ok() {
                tracing::info!(
                    "Adopting stream {} of server {from:?}",
                    Label(account, &config.name)
                );
                let siting = Siting::new(index, vec![from.clone()], vec![from.clone()]);
                changes.push(Change::stream(&entry, Siting { preferred: Some(from), ..siting }));
                taken.put(entry);
            }
        }
        changes
    }

    /// Gives more replicas to the streams that have too few, as there is a new server.
    fn replenishments(&self, index: u64) -> Vec<Change> {
        let (mut changes, mut pools) = (Vec::new(), self.pools());
        let is_short =
            |(entry, siting): &(&Entry, &Siting)| siting.wanted.len() < entry.config.num_replicas;
        for (entry, siting) in self.catalog.streams().filter(is_short) {
            let (all, mut needs) =
                (pools.of(entry), self.needs(&entry.config, siting.wanted.clone()));
            let counts = (siting.wanted.len() + 1..=needs.count).rev();
            let most = counts.into_iter().find_map(|count| {
                needs.count = count;
                choose(all, &needs).ok()
            });
            if let Some(next) = most.map(|servers| moved(siting, None, servers, all, index)) {
                book(all, entry, siting, &next);
                changes.push(Change::stream(entry, next));
            }
        }
        changes
    }
}
