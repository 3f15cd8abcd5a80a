//! Deciding what the system account asks.

use gnatwire_jetstream::seam::{Entry, SystemAsk};
use gnatwire_jetstream_api::advisory::ServerRemoved;
use gnatwire_jetstream_api::{
    AccountPurged, ApiError, ErrorCode, MoveRequest, Placement, RemoveServerRequest, StorageKind,
};

use super::streams::{check_not_moving, moved, put};
use super::{Decision, Sequel, reply};
use crate::meta::council::Council;
use crate::meta::placement::{Candidate, choose};
use crate::meta::record::{Change, Member, Siting, Standing, lists};
use crate::meta::survey::{Goal, Shape};
use crate::server_id;

/// A server's id, as infos show it.
pub(super) fn peer_id(id: u64) -> String {
    format!("{id:016x}")
}

/// Whether `given` is the name or the id of the server `name`.
pub(super) fn is_called(name: &str, given: &str) -> bool {
    name == given || peer_id(server_id(name)) == given
}

impl Council {
    pub(super) fn decide_system(&self, ask: SystemAsk, index: u64) -> Result<Decision, ApiError> {
        match ask {
            SystemAsk::StepDown(placement) => Ok(Sequel::StepDown(self.heir(&placement)?).into()),
            SystemAsk::RemoveServer(request) => self.remove_server(&request, index),
            SystemAsk::PurgeAccount(account) => {
                let mut purged = AccountPurged::default();
                purged.initiated = true;
                Ok(self.ending(self.catalog.entries.matching(&account, None), index, reply(purged)))
            }
            SystemAsk::Move { account, stream, request } => {
                let found = self.find(&account, &stream).map_err(|missing| {
                    self.broker.account(&account).map_or(ErrorCode::NoAccount, |_| missing)
                });
                let (entry, siting) = found?;
                let (entry, siting) = match request {
                    Some(request) => {
                        (entry.clone(), self.begin_move(entry, siting, request, index)?)
                    }
                    None => cancel_move(entry, siting, index)?,
                };
                Ok(put(&entry, siting, None, Goal::running(&entry, Shape::Info, false)))
            }
        }
    }

    /// The server that is to lead the metadata next.
    fn heir(&self, placement: &Placement) -> Result<String, ApiError> {
        let all = self.candidates(StorageKind::File);
        let voters = self.seat.as_ref().map(|seat| seat.ledger.handle.view().voters);
        let refuse = |why: String| Err(ErrorCode::ClusterNoPeers.with(why));
        match &placement.preferred {
            Some(name) if *name == self.roll.me => {
                return refuse(format!("preferred server {name:?} is already leader"));
            }
            Some(name) if all.iter().all(|it| it.name != *name) => {
                return refuse(format!("preferred server {name:?} not known"));
            }
            _ => {}
        }
        let can_lead = |it: &&Candidate| {
            it.is_alive
                && it.name != self.roll.me
                && voters.as_ref().is_some_and(|voters| voters.contains(&it.name))
                && placement.preferred.as_ref().is_none_or(|name| *name == it.name)
                && placement.cluster.as_ref().is_none_or(|cluster| *cluster == it.cluster)
                && it.unmatched(&placement.tags).is_none()
        };
        // Each has its turn.
        match all.iter().filter(can_lead).min_by_key(|it| (it.name < self.roll.me, &it.name)) {
            Some(heir) => Ok(heir.name.clone()),
            None => refuse("no replacement peer connected".to_owned()),
        }
    }

    fn remove_server(
        &self,
        request: &RemoveServerRequest,
        index: u64,
    ) -> Result<Decision, ApiError> {
        let given = request.peer_id.as_ref().unwrap_or(&request.peer);
        let found = self.catalog.admitted().find(|(name, _)| is_called(name, given));
        let (name, member) = found.ok_or(ErrorCode::ClusterServerNotMember)?;
        let rest = self.catalog.admitted().filter(|(other, _)| *other != name);
        let (alive, down): (Vec<_>, Vec<_>) = rest.partition(|(it, _)| self.roll.is_alive(it));
        if alive.len() <= down.len() {
            let why = "most of the remaining servers must be running";
            return Err(ErrorCode::ClusterNoPeers.with(why));
        }
        let mut event = ServerRemoved::default();
        (event.server, event.cluster) = (name.clone(), member.cluster.clone());
        event.server_id = peer_id(server_id(name));
        let mut decision = Decision::from(Sequel::Removed(event));
        let run = self.roll.fellow(name).map_or(0, |beacon| beacon.run);
        let member = Member { revision: index, standing: Standing::Leaving, run, ..member.clone() };
        decision.changes.push(Change::Server { name: name.clone(), member });

        let mut pools = self.pools();
        for (entry, siting) in self.catalog.streams().filter(|it| lists(&it.1.wanted, name)) {
            let all = pools.of(entry);
            // One that has no quorum waits for this server, as it would have done anyway.
            let next = self.without(entry, siting, name, all, index);
            if let Some(next) = next.filter(|_| self.can_change(siting)) {
                book(all, entry, siting, &next);
                decision.changes.push(Change::stream(entry, next));
            }
        }
        Ok(decision)
    }

    fn begin_move(
        &self,
        entry: &Entry,
        siting: &Siting,
        request: MoveRequest,
        index: u64,
    ) -> Result<Siting, ApiError> {
        let from = request.server.as_ref().or(siting.wanted.first());
        let member = from.and_then(|name| self.catalog.members.get_key_value(name));
        let is_meant = |(_, it): &(&String, &Member)| {
            it.standing != Standing::Removed
                && request.cluster.as_ref().is_none_or(|cluster| *cluster == it.cluster)
        };
        let (from, _) = member.filter(is_meant).ok_or(ErrorCode::ClusterServerNotMember)?;
        check_not_moving(siting)?;
        if !siting.wanted.contains(from) {
            return Err(ErrorCode::ClusterPeerNotMember.into());
        }
        let all = self.candidates(entry.config.storage);
        let keep = siting.wanted.iter().filter(|name| *name != from).cloned().collect();
        let mut needs = self.needs(&entry.config, keep);
        (needs.shun, needs.home) = (Some(from.as_str()), self.cluster_of(siting));
        needs.tags.extend(request.tags);
        // If its cluster has no other server for it, the whole stream may go to another.
        let servers = choose(&all, &needs).or_else(|error| {
            needs.keep.clear();
            choose(&all, &needs).map_err(|_| error)
        })?;
        Ok(moved(siting, Some(&entry.config), servers, &all, index))
    }

    pub(super) fn pools(&self) -> Pools {
        Pools([StorageKind::Memory, StorageKind::File].map(|storage| self.candidates(storage)))
    }
}

fn cancel_move(entry: &Entry, siting: &Siting, index: u64) -> Result<(Entry, Siting), ApiError> {
    let (mut entry, mut siting) = (entry.clone(), siting.clone());
    let before = siting.before_move.take().ok_or(ErrorCode::StreamMoveNotInProgress)?;
    (entry.revision, entry.config.placement) = (index, before.placement);
    Ok((entry, siting.wanting(index, before.wanted)))
}

/// The candidates for each kind of storage, while many streams are placed in one go.
pub(super) struct Pools([Vec<Candidate>; 2]);

impl Pools {
    pub(super) fn of(&mut self, entry: &Entry) -> &mut Vec<Candidate> {
        let [memory, file] = &mut self.0;
        if entry.config.storage == StorageKind::Memory { memory } else { file }
    }
}

/// Counts the replicas that a stream gains by going from `old` to `new`.
pub(super) fn book(all: &mut [Candidate], entry: &Entry, old: &Siting, new: &Siting) {
    let gains =
        |it: &&mut Candidate| new.wanted.contains(&it.name) && !old.wanted.contains(&it.name);
    for candidate in all.iter_mut().filter(gains) {
        let bytes = entry.config.max_bytes.unwrap_or(0);
        candidate.free = candidate.free.map(|free| free.saturating_sub(bytes));
        candidate.replicas += 1;
    }
}
