//! What a replica keeps while its store is closed, and opening that.

use std::collections::VecDeque;

use gnatwire_jetstream::seam::{Fold, Waker};
use gnatwire_store::{Ballot, Folder, Standing, Store, StoreError};
use raft::eraftpb::{ConfState, HardState};
use raft::{Config, Raft, RaftState};

use super::membership::Members;
use super::sleep::{ELECTION_TICKS, HEARTBEAT_TICKS};
use super::storage::View;
use super::{GroupHandle, GroupOptions, GroupView, Placement, bug};
use crate::peers::{Planted, Port};
use crate::wire::note::Note;
use crate::{Peers, fill};

/// How many appends may be on their way to one follower.
const MAX_APPENDS_IN_FLIGHT: usize = 32;

pub(super) struct Seat {
    pub options: GroupOptions,
    pub port: Port,
    pub handle: GroupHandle,
    pub waker: Waker,
    pub rng: fastrand::Rng,
    pub is_retiring: bool,
    /// Notes that have left the mailbox, each with its sender.
    pub backlog: VecDeque<(u64, Note)>,
    pub fill: fill::Receiver,
    /// What the next opening gives up.
    pub discard: Discard,
    /// How far the log was committed and synced, and who led in which term, when it was last open.
    pub committed: u64,
    pub persisted: u64,
    pub leader: (u64, u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Discard {
    Nothing,
    After(u64),
    /// The group has gone on from another past. The ballot stays.
    All(Ballot),
}

pub(super) struct Opened {
    pub raft: Raft<View>,
    pub members: Members,
    /// As it is on the disk.
    pub ballot: Ballot,
    pub abstains: bool,
}

impl Seat {
    pub(super) fn new(
        peers: &Peers,
        options: GroupOptions,
        handle: &GroupHandle,
        waker: Waker,
    ) -> Self {
        let port = Port::open(peers, options.id, waker.clone());
        handle.set_driver(Some(waker.clone()));
        Self {
            rng: fastrand::Rng::with_seed(port.scheduler().random()),
            options,
            port,
            handle: handle.clone(),
            waker,
            is_retiring: false,
            backlog: VecDeque::new(),
            fill: fill::Receiver::default(),
            discard: Discard::Nothing,
            committed: 0,
            persisted: 0,
            leader: (0, 0),
        }
    }

    pub(super) fn folder(&self) -> &Folder {
        self.options.memory.as_ref().unwrap_or(&self.options.folder)
    }

    pub(super) fn has(&self, bug: Planted) -> bool {
        self.port.options().has(bug)
    }

    /// Whether the disks of its members should hold a log.
    pub(super) fn must_have_data(&self) -> bool {
        self.options.placement.has_begun && self.options.memory.is_none()
    }

    pub(super) fn open(&mut self, fold: &mut dyn Fold) -> Result<(Store, Opened), StoreError> {
        let up_to = match self.discard {
            Discard::Nothing => None,
            Discard::After(index) => Some(index),
            Discard::All(ballot) => self.discard_all(ballot).map(|()| None)?,
        };
        let Placement { members, wanted, .. } = &self.options.placement;
        let is_mine_alone = *members == [self.port.my_name()] && members == wanted;
        if is_mine_alone && self.must_have_data() {
            self.folder().expect_log(self.options.id)?;
        }
        fold.reset();
        let (mut store, ballot) = self.folder().open_replica(self.options.id, up_to, fold)?;
        self.discard = Discard::Nothing;

        let last = store.last_batch();
        let has_lost = last < self.persisted.min(up_to.unwrap_or(u64::MAX));
        let is_new = std::mem::take(&mut self.options.is_new) && (last, ballot.term) == (0, 0);
        let abstains = has_lost || (ballot.standing != Standing::Sound && !is_new);
        let floor = store.committed().max(store.first_batch().saturating_sub(1));
        let commit = self.committed.max(floor).min(last);
        store.set_committed(commit);

        let members = Members::of(&store, &self.options.placement)?;
        let term = ballot.term.max(store.term_of(last).unwrap_or(0));
        let vote = if term == ballot.term { ballot.vote } else { self.port.me() };
        let state = RaftState::new(
            HardState { term, vote, commit, ..HardState::default() },
            ConfState::from((members.voters.keys().copied(), members.learners.keys().copied())),
        );
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let raft = Raft::new(&self.config(commit), View::new(&store, state), &logger);
        let name = &self.options.name;
        tracing::debug!("Group {name} opens at {last}: committed {commit}, {ballot:?}");
        Ok((store, Opened { raft: raft.map_err(bug)?, members, ballot, abstains }))
    }

    fn discard_all(&mut self, ballot: Ballot) -> Result<(), StoreError> {
        let (folder, id, name) = (self.folder(), self.options.id, &self.options.name);
        let ballot = Ballot { standing: Standing::Abstains, alone: false, ..ballot };
        folder.save_ballot(id, ballot)?;
        if self.options.memory.is_some() {
            folder.delete(id)?;
        } else if folder.logs()?.contains(&id) {
            let aside = folder.set_aside(id)?;
            tracing::warn!("Group {name} has gone on without this log, now at {}", aside.display());
        }
        folder.save_ballot(id, ballot)?;
        (self.discard, self.committed, self.persisted) = (Discard::Nothing, 0, 0);
        self.fill = fill::Receiver::default();
        Ok(())
    }

    /// `batch_append` stays off, as it makes malformed appends after a loss. There is no
    /// `max_uncommitted_size` either: a sealed batch cannot be refused, so the bound is on sealing.
    fn config(&self, applied: u64) -> Config {
        Config {
            applied,
            election_tick: ELECTION_TICKS,
            heartbeat_tick: HEARTBEAT_TICKS,
            pre_vote: true,
            check_quorum: true,
            max_size_per_msg: self.port.options().append_bytes as u64,
            max_inflight_msgs: MAX_APPENDS_IN_FLIGHT,
            skip_bcast_commit: !self.options.announces_commits,
            ..Config::new(self.port.me())
        }
    }

    /// Shows that this replica has stopped leading and following.
    pub(super) fn show_closed(&self) {
        let view = self.handle.view();
        let leader = view.leader.clone().filter(|_| self.leader.0 != 0);
        self.handle.show(GroupView { leader, is_leading: false, is_current: false, ..view });
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.handle.set_driver(None);
    }
}
