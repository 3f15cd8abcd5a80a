//! Replicas that may have lost what they acknowledged: an empty log, or one that has lost its tail.
//!
//! Raft counts on such a replica to refuse a candidate that lacks those entries. So it neither votes
//! nor campaigns until one of these holds:
//!
//! | When | Then |
//! |---|---|
//! | It has a leader's log, as far as that went when the leader heard of the loss | It is sound again |
//! | Every voter has answered its roll call | It backs a log that is as long as the longest of theirs |
//! | The log is in memory, most voters are empty, and the rest are down | The same, of those that answered |
//!
//! A server that has seen a stream being created knows that it has lost nothing of it. Other founders,
//! and those of the metadata, start by the second rule. A replica that has lost its ballot too may have promised to
//! follow a later term, so it follows nobody until it has heard the term of a member of every quorum.

use std::collections::{BTreeMap, BTreeSet};

use super::replica::Replica;
use crate::peers::server_id;
use crate::wire::members::MAX_MEMBERS;
use crate::wire::note::{Note, Report, Tip};

/// How long the members of a group in memory wait for the one that may still have it.
const REFOUNDING_TICKS: usize = 20;
/// After as long, the roll is called only this often.
const SLOW_CALL_TICKS: usize = 5;

pub(super) struct Abstention {
    /// Tells answers that were given after this loss from earlier ones.
    nonce: u64,
    /// Whether its term is at least any that it has had.
    remembers: bool,
    present: BTreeMap<u64, Report>,
    /// The last leader or candidate that has spoken, which may be the only member that it knows of.
    caller: Option<u64>,
    /// The longest log, once enough have answered.
    floor: Option<Tip>,
    /// The term whose leader has been told of the loss since the last tick.
    told: Option<u64>,
    /// What a leader has answered, and in which term.
    target: Option<(u64, Tip)>,
}

impl Abstention {
    pub(super) fn new(nonce: u64, remembers: bool) -> Self {
        let (present, caller, floor, told, target) = Default::default();
        Self { nonce, remembers, present, caller, floor, told, target }
    }
}

impl Replica {
    pub(super) fn remembers(&self) -> bool {
        self.abstention.as_ref().is_none_or(|abstention| abstention.remembers)
    }

    /// Notes that a member has spoken. One that `is_joining` has been part of no quorum, and so has
    /// nothing to remember.
    pub(super) fn hear_member(&mut self, id: u64, is_joining: bool) {
        if let Some(abstention) = &mut self.abstention {
            abstention.remembers |= is_joining;
            abstention.caller = Some(id);
        }
    }

    pub(super) fn may_vote_for(&self, tip: Tip) -> bool {
        self.abstention.as_ref().is_none_or(|it| it.floor.is_some_and(|floor| tip >= floor))
    }

    /// For a loss that the leader's heartbeat has shown.
    pub(super) fn abstain(&mut self) {
        let is_known = |it: &Abstention| it.target.is_none_or(|(term, _)| term != self.raft.term);
        if !self.abstention.as_ref().is_some_and(is_known) {
            tracing::warn!("Group {} has lost entries here, and fetches them again", self.name());
            self.abstention = Some(Abstention::new(self.seat.rng.u64(..), true));
            self.tell_leader_of_loss();
        }
    }

    pub(super) fn tick_abstaining(&mut self) {
        self.abstention.iter_mut().for_each(|abstention| abstention.told = None);
        let waited = self.election.leaderless_ticks;
        let is_due = waited <= REFOUNDING_TICKS || waited.is_multiple_of(SLOW_CALL_TICKS);
        if self.raft.leader_id != 0 {
            self.tell_leader_of_loss();
        } else if !self.members.is_removed && is_due {
            self.call_roll();
        }
    }

    pub(super) fn tell_leader_of_loss(&mut self) {
        let (leader, term) = (self.raft.leader_id, self.raft.term);
        if let Some(abstention) = &mut self.abstention
            && abstention.target.is_none_or(|(known, _)| known != term)
            && abstention.told.replace(term) != Some(term)
        {
            let nonce = abstention.nonce;
            self.send(leader, Note::Lost { nonce });
        }
    }

    pub(super) fn aim_at(&mut self, nonce: u64, tip: Tip) {
        if let Some(abstention) = self.abstention.as_mut().filter(|it| it.nonce == nonce) {
            abstention.target = Some((self.raft.term, tip));
        }
    }

    pub(super) fn end_abstention_if_caught_up(&mut self) {
        let Some((_, tip)) = self.abstention.as_ref().and_then(|it| it.target) else { return };
        let log = &self.raft.raft_log;
        let has_it = tip.index <= log.committed || self.term_of(tip.index) == Some(tip.term);
        if has_it && tip.index <= log.persisted {
            tracing::debug!("Group {} has caught up to {}, and votes", self.name(), tip.index);
            self.abstention = None;
            self.nudge_leader();
        }
    }

    /// Asks all who may be members, as what this replica knows of that may be old.
    pub(super) fn call_roll(&mut self) {
        let Some(abstention) = &self.abstention else { return };
        let placement = &self.seat.options.placement;
        let placed = placement.members.iter().chain(&placement.wanted).map(|name| server_id(name));
        let named = abstention.present.values().flat_map(|report| report.voters.iter().copied());
        let all: BTreeSet<_> =
            self.others().chain(placed).chain(named).chain(abstention.caller).collect();
        for id in all.into_iter().filter(|&id| id != self.me() && self.is_alive(id)) {
            self.send(id, Note::RollCall { nonce: abstention.nonce });
        }
        self.count_roll();
    }

    fn report(&self) -> Report {
        let voters = self.members.voters.keys().copied().collect();
        Report { term: self.raft.term, remembers: self.remembers(), tip: self.tip(), voters }
    }

    pub(super) fn answer_roll_call(&mut self, from: u64, nonce: u64) {
        self.send(from, Note::Present { nonce, report: self.report() });
        // It may have started after our own call.
        if let Some(ours) = self.abstention.as_ref().filter(|it| !it.present.contains_key(&from))
            && self.raft.leader_id == 0
        {
            self.send(from, Note::RollCall { nonce: ours.nonce });
        }
    }

    pub(super) fn count_present(&mut self, from: u64, nonce: u64, report: Report) {
        if let Some(abstention) = self.abstention.as_mut().filter(|it| it.nonce == nonce)
            && (abstention.present.len() < MAX_MEMBERS || abstention.present.contains_key(&from))
        {
            abstention.present.insert(from, report);
            self.count_roll();
        }
    }

    fn count_roll(&mut self) {
        let (me, mine) = (self.me(), self.report());
        let Some(abstention) = &self.abstention else { return };
        let report_of = |id: &u64| if *id == me { Some(&mine) } else { abstention.present.get(id) };
        // The longest log knows best who the voters are.
        let longest = abstention.present.values().chain([&mine]).max_by_key(|report| report.tip);
        let voters = longest.map_or(&mine.voters, |report| &report.voters);
        let answers: Vec<_> = voters.iter().filter_map(report_of).collect();
        let count = |test: fn(&Report) -> bool| answers.iter().filter(|it| test(it)).count();

        let quorum = voters.len() / 2 + 1;
        // If no log says who they are, the group may have moved on to those that are wanted.
        let wanted = self.seat.options.placement.wanted.iter().map(|name| server_id(name));
        let wanted = wanted.filter(|_| longest.is_none_or(|report| report.tip.index == 0));
        let missing = voters.iter().copied().chain(wanted).filter(|id| report_of(id).is_none());
        let missing: Vec<_> = missing.collect();
        let is_whole = missing.is_empty() && !voters.is_empty();
        let recalls =
            !abstention.remembers && (is_whole || count(|it| it.remembers) + quorum > voters.len());
        let is_refounded = self.seat.options.memory.is_some()
            && abstention.remembers
            && self.election.leaderless_ticks >= REFOUNDING_TICKS
            && count(|it| it.remembers && it.tip.index == 0) >= quorum
            && !missing.iter().any(|&id| self.is_alive(id));
        let floor = answers.iter().map(|it| it.tip).max().filter(|_| is_whole || is_refounded);
        let is_lost = floor == Some(Tip::default()) && self.seat.must_have_data();
        if is_lost {
            let name = self.name();
            self.seat.port.complain(format_args!("Every replica of group {name} has lost its log"));
        }
        let floor = floor.filter(|_| !is_lost);
        let term = answers.iter().map(|it| it.term).fold(mine.term, u64::max);
        let is_new = floor == Some(Tip::default()) && term == 0 && voters.contains(&me);
        let begins = floor.is_some() && abstention.floor.is_none();

        if recalls && term > 0 {
            // It may have voted in that term.
            self.raft.become_follower(term, 0);
            self.raft.vote = me;
            self.others().for_each(|id| self.send(id, Note::Nudge));
        }
        if let Some(abstention) = &mut self.abstention {
            abstention.remembers |= recalls;
            abstention.floor = floor.or(abstention.floor);
        }
        self.abstention.take_if(|_| is_new);
        if begins {
            tracing::debug!("Group {} has heard its members, and backs {floor:?}", self.name());
            self.begin_voting();
        }
    }
}
