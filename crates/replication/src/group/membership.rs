//! Who votes. A membership is a record in the log, and holds from the moment that it is appended, as
//! in section 4.1 of the Raft thesis; so it does not depend on a commit index, which no replica keeps.
//!
//! The leader makes one change at a time, each once the last is committed: it adds the wanted servers
//! as learners, promotes each that keeps up, and then removes each voter that is not wanted. It never
//! removes itself, but hands over.

use std::ops::Deref;

use gnatwire_store::{Store, StoreError};
use raft::eraftpb::{ConfChangeSingle, ConfChangeType, ConfChangeV2};

use super::replica::Replica;
use super::{Placement, bug};
use crate::peers::server_id;
use crate::wire::members::{Membership, Servers, servers};
use crate::wire::note::Note;

#[derive(Default)]
pub(super) struct Members {
    current: Membership,
    /// The batch that holds it; 0 if the log has none, and it is the placement's.
    pub index: u64,
    /// The earliest batch that is known to hold one.
    first_index: u64,
    /// What the leader has put into the open batch, with that batch's index.
    proposed: Option<(u64, Membership)>,
    /// Those that the current one has dropped, until they have been told.
    departed: Vec<u64>,
    pub is_removed: bool,
}

impl Deref for Members {
    type Target = Membership;

    fn deref(&self) -> &Membership {
        &self.current
    }
}

impl Members {
    pub(super) fn of(store: &Store, placement: &Placement) -> Result<Self, StoreError> {
        let logged = store.memberships();
        let (Some((first_index, _)), Some((index, bytes))) = (logged.first(), logged.last()) else {
            let current = Membership { voters: servers(&placement.members), ..Default::default() };
            return Ok(Self { current, ..Self::default() });
        };
        let unreadable = |why| bug(format_args!("the membership in the log is {why}"));
        let current = Membership::decode(bytes).map_err(unreadable)?;
        Ok(Self { current, index: *index, first_index: *first_index, ..Self::default() })
    }

    /// Whether this log has committed to another founding of the group than a leader's.
    pub(super) fn is_of_another(&self, incarnation: u64, committed: u64) -> bool {
        incarnation != self.incarnation
            && incarnation > 0
            && (1..=committed).contains(&self.first_index)
    }

    /// The version that has been reached, if `committed` covers it.
    pub(super) fn arrived(&self, committed: u64) -> Option<u64> {
        let is_there = self.voters == self.wanted && self.learners.is_empty();
        (is_there && self.is_settled(committed)).then_some(self.version)
    }

    fn is_settled(&self, committed: u64) -> bool {
        self.proposed.is_none() && (1..=committed).contains(&self.index)
    }
}

impl Replica {
    pub(super) fn place(&mut self, placement: Placement, store: &Store) -> Result<(), StoreError> {
        if placement == self.seat.options.placement {
            return Ok(());
        }
        self.members.is_removed &= !placement.wanted.iter().any(|it| server_id(it) == self.me());
        self.seat.options.placement = placement;
        if self.members.index == 0 && self.leadership.is_none() {
            self.adopt(Members::of(store, &self.seat.options.placement)?);
            self.wake();
            self.call_roll();
        }
        Ok(())
    }

    /// Follows a membership that a leader's entries have brought.
    pub(super) fn adopt_logged(&mut self, store: &Store) -> Result<(), StoreError> {
        if store.memberships().last().is_some_and(|(index, _)| *index != self.members.index) {
            self.adopt(Members::of(store, &self.seat.options.placement)?);
        }
        Ok(())
    }

    /// Follows the leader's own, if it is in the batch with this index.
    pub(super) fn adopt_proposal(&mut self, batch: u64) {
        if let Some((index, current)) = self.members.proposed.take_if(|(at, _)| *at <= batch) {
            let departed = self.others().filter(|&id| !current.contains(id)).collect();
            let first_index = Some(self.members.first_index).filter(|&it| it > 0).unwrap_or(index);
            self.adopt(Members { current, index, first_index, departed, ..Members::default() });
        }
    }

    fn adopt(&mut self, new: Members) {
        use ConfChangeType::{AddLearnerNode, AddNode, RemoveNode};
        if new.voters.is_empty() {
            return;
        }
        let old = &self.members;
        let voters = new.voters.keys().filter(|id| !old.voters.contains_key(id));
        let learners = new.learners.keys().filter(|id| !old.learners.contains_key(id));
        let gone = old.all().map(|(id, _)| (RemoveNode, id)).filter(|&(_, id)| !new.contains(id));
        let added = voters.map(|&id| (AddNode, id)).chain(learners.map(|&id| (AddLearnerNode, id)));
        for (change_type, node_id) in added.chain(gone) {
            let change = ConfChangeSingle { change_type, node_id, ..ConfChangeSingle::default() };
            let change = ConfChangeV2 { changes: vec![change].into(), ..ConfChangeV2::default() };
            let result = self.raft.apply_conf_change(&change);
            assert!(result.is_ok(), "one change that leaves a voter is always valid");
        }
        let names = |servers: &Servers| servers.values().cloned().collect::<Vec<_>>();
        let (name, index) = (self.name(), new.index);
        tracing::debug!(
            "Group {name} has voters {:?} and learners {:?} from entry {index}",
            names(&new.voters),
            names(&new.learners)
        );
        self.members = new;
        self.shown.invalidate();
        self.list_followers();
    }

    /// Whether no other log can count, so that damage here is final. That begins with a commit, and
    /// ends before a change is sent.
    pub(super) fn is_only_voter(&self) -> bool {
        let is_only = |it: &Membership| it.voters.len() == 1 && it.voters.contains_key(&self.me());
        let Members { current, index, proposed, .. } = &self.members;
        is_only(current)
            && proposed.as_ref().is_none_or(|(_, next)| is_only(next))
            && (*index <= self.reported || self.writes.is_alone())
    }

    /// Whether it is the only member, and no other is wanted. Only then may a write go unsynced.
    pub(super) fn stays_lone(&self) -> bool {
        let placement = &self.seat.options.placement;
        self.leads()
            && self.members.voters.len() == 1
            && self.members.arrived(self.reported).is_some()
            && (placement.version <= self.members.version || placement.wanted.is_empty())
    }

    /// The first leader logs the members that it was elected by.
    pub(super) fn found_if_new(&mut self, incarnation: u64, store: &mut Store) {
        if self.members.index == 0 {
            let (placement, voters) = (&self.seat.options.placement, self.members.voters.clone());
            let wanted = Some(servers(&placement.wanted)).filter(|it| !it.is_empty());
            let (version, wanted) = (placement.version, wanted.unwrap_or_else(|| voters.clone()));
            let learners = Servers::new();
            self.log_membership(
                Membership { incarnation, version, voters, learners, wanted },
                store,
            );
        }
    }

    fn log_membership(&mut self, next: Membership, store: &mut Store) {
        store.set_membership(&next.encode());
        self.members.proposed = Some((store.last_batch() + 1, next));
    }

    /// Takes the next step toward the wanted members, if the last one is done.
    pub(super) fn walk(&mut self, store: &mut Store) {
        if !self.decides() || !self.members.is_settled(self.reported) {
            return;
        }
        for id in std::mem::take(&mut self.members.departed) {
            self.tell_if_removed(id);
        }
        let placement = &self.seat.options.placement;
        let is_moved = placement.version > self.members.version && !placement.wanted.is_empty();
        let is_leaving = self.seat.is_retiring || !self.members.wanted.contains_key(&self.me());
        // Nobody else may be sent what the only member has committed without a sync.
        if (is_moved || self.members.arrived(self.reported).is_none())
            && store.synced_batch() >= self.reported
            && let Some(next) = self.next_membership(is_moved)
        {
            self.log_membership(next, store);
        } else if is_leaving && !is_moved {
            self.leave();
        }
    }

    fn next_membership(&self, is_moved: bool) -> Option<Membership> {
        let (mut next, placement) = (self.members.current.clone(), &self.seat.options.placement);
        if is_moved {
            (next.version, next.wanted) = (placement.version, servers(&placement.wanted));
        }
        next.learners = next.wanted.clone();
        next.learners.retain(|id, _| !next.voters.contains_key(id));
        if next != self.members.current {
            return Some(next);
        }
        if !next.learners.is_empty() {
            let ready = *next.learners.keys().find(|&&id| self.keeps_up(id))?;
            next.voters.extend(next.learners.remove_entry(&ready));
            return Some(next);
        }
        let unwanted = next.voters.keys().filter(|id| !next.wanted.contains_key(id));
        let unwanted = unwanted.copied().filter(|&id| id != self.me());
        let first_to_go = unwanted.min_by_key(|&id| self.keeps_up(id))?;
        next.voters.remove(&first_to_go);
        let keeping_up = next.voters.keys().filter(|&&id| self.keeps_up(id)).count();
        (keeping_up > next.voters.len() / 2).then_some(next)
    }

    /// Whether a member is there, may vote, and has what was committed a moment ago.
    pub(super) fn keeps_up(&self, id: u64) -> bool {
        let Some(leadership) = &self.leadership else { return false };
        let is_fit = leadership.followers.get(&id).is_some_and(|it| it.is_there() && !it.abstains);
        id == self.me()
            || (is_fit && self.matched(id) >= leadership.pace[0].max(self.members.index))
    }

    pub(super) fn tell_if_removed(&self, id: u64) {
        let members = &self.members;
        let is_out = !members.contains(id) && !members.wanted.contains_key(&id);
        if is_out && self.decides() && members.is_settled(self.reported) {
            self.send(id, Note::Removed { term: self.raft.term, version: members.version });
        }
    }

    pub(super) fn accept_removal(&mut self, term: u64, version: u64) {
        let placement = &self.seat.options.placement;
        let is_wanted_since = placement.version > version
            && placement.wanted.iter().any(|name| server_id(name) == self.me());
        if term >= self.raft.term && !self.leads() && !is_wanted_since {
            self.members.is_removed = true;
            self.forget_leader();
        }
    }
}
