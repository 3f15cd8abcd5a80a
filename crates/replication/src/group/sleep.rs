//! Ticks, and doing without them.
//!
//! A leader whose followers have everything tells them to sleep, and then nobody ticks. What wakes a
//! replica is an entry, a read, any request for a vote, or the coming or going of a server that it
//! depends on. The only member of a group never ticks.

use std::time::Duration;

use gnatwire_store::{Store, Time};

use super::leading::Follower;
use super::replica::Replica;
use crate::wire::note::Note;

/// However late a step comes, it is one tick. So a pause or a jump of the clock deposes nobody.
const TICK: Duration = Duration::from_millis(100);
pub(super) const HEARTBEAT_TICKS: usize = 2;
/// How long a leader or a quorum may be silent while its servers are alive. It is long, as a busy
/// machine may hold a group up; a server that is down is noticed much sooner.
pub(super) const ELECTION_TICKS: usize = 20;
/// How long a follower waits before it asks its leader, which may be asleep, for a word.
const NUDGE_TICKS: usize = 8;
/// How long a leader lasts while the servers of most voters are down.
const LONELY_TICKS: usize = 8;
/// How long a leader has had nothing to do before it sleeps.
const IDLE_TICKS: usize = 5;
/// How long it waits for a replica that does not answer although its server is alive. That one speaks
/// first when it starts.
const ABSENT_TICKS: usize = 30;

pub(super) struct Clock {
    /// `None` while it sleeps.
    pub next_tick: Option<Time>,
    idle_ticks: usize,
}

impl Clock {
    pub(super) fn awake(now: Time) -> Self {
        Self { next_tick: Some(now + TICK), idle_ticks: 0 }
    }
}

impl Follower {
    /// Whether its replica answers.
    pub(super) fn is_there(&self) -> bool {
        self.life.is_some() && self.has_answered && self.silent_ticks < NUDGE_TICKS
    }
}

impl Replica {
    pub(super) fn wake(&mut self) {
        if self.clock.next_tick.is_none() {
            self.clock = Clock::awake(self.now);
            self.raft.election_elapsed = 0;
        }
    }

    /// Keeps a leader awake for a while.
    pub(super) fn stir(&mut self) {
        if self.leadership.as_ref().is_some_and(|it| it.followers.is_empty()) {
            return self.fall_asleep();
        }
        self.wake();
        self.clock.idle_ticks = 0;
    }

    pub(super) fn fall_asleep(&mut self) {
        if self.clock.next_tick.take().is_some() {
            self.election.due = None;
            self.raft.mut_store().shrink();
        }
    }

    /// The leader has said that it sleeps with everything up to `index` committed.
    pub(super) fn sleep_at(&mut self, index: u64) {
        self.check_leader();
        let log = &self.raft.raft_log;
        let is_level = [log.committed, log.persisted, self.last()] == [index; 3];
        if is_level && self.abstention.is_none() && self.raft.leader_id != 0 {
            self.fall_asleep();
        }
    }

    pub(super) fn nudge_leader(&self) {
        if self.raft.leader_id != 0 && !self.leads() {
            self.send(self.raft.leader_id, Note::Nudge);
        }
    }

    /// Some server has come or gone.
    pub(super) fn follow_servers(&mut self) {
        if self.leads() {
            if self.recount_followers() {
                self.stir();
                self.raft.ping();
            }
        } else if self.raft.leader_id != 0 {
            self.check_leader();
        } else {
            self.wake();
            self.call_roll();
        }
    }

    pub(super) fn keep_time(&mut self, store: &mut Store) {
        if self.clock.next_tick.is_none_or(|due| due > self.now) {
            return;
        }
        self.clock.next_tick = Some(self.now + TICK);
        if self.leads() {
            self.hold_history(store);
            return self.tick_leading();
        }
        self.raft.election_elapsed += 1;
        match self.raft.election_elapsed {
            ELECTION_TICKS.. => self.forget_leader(),
            silent if silent >= NUDGE_TICKS && silent % HEARTBEAT_TICKS == 0 => self.nudge_leader(),
            _ => {}
        }
        self.check_leader();
        self.tick_abstaining();
        if self.raft.leader_id == 0 {
            self.tick_without_leader();
        }
    }

    fn tick_leading(&mut self) {
        self.tick_handover();
        let has_quorum = self.has_live_quorum();
        let Some(leadership) = &mut self.leadership else { return };
        leadership.pace = [leadership.pace[1], self.raft.raft_log.committed];
        leadership.lonely_ticks = if has_quorum { 0 } else { leadership.lonely_ticks + 1 };
        if leadership.lonely_ticks >= LONELY_TICKS {
            return self.raft.become_follower(self.raft.term, 0);
        }
        self.clock.idle_ticks += 1;
        if has_quorum && self.clock.idle_ticks >= IDLE_TICKS && self.is_all_done() {
            let (term, index) = (self.raft.term, self.last());
            self.others().for_each(|id| self.send(id, Note::Sleep { term, index }));
            return self.fall_asleep();
        }
        for follower in self.leadership.iter_mut().flat_map(|it| it.followers.values_mut()) {
            follower.silent_ticks += 1;
            follower.has_been_probed = false;
        }
        self.raft.tick();
    }

    fn is_all_done(&self) -> bool {
        let (Some(leadership), last) = (&self.leadership, self.last()) else { return false };
        let is_level = |id: u64, follower: &Follower| {
            let progress = self.raft.prs().get(id);
            let knows = progress.is_some_and(|it| it.matched == last && it.committed_index == last);
            knows && follower.is_there() && !follower.abstains
        };
        let is_done = |(&id, follower): (&u64, &Follower)| {
            follower.life.is_none()
                || follower.silent_ticks >= ABSENT_TICKS
                || is_level(id, follower)
        };
        let voters = &self.members.voters;
        let level = leadership.followers.iter().filter(|&(&id, it)| is_level(id, it));
        self.reported == last
            && leadership.reads.are_done()
            && !leadership.is_draining()
            && leadership.handover_pause == 0
            && leadership.followers.iter().all(is_done)
            && 1 + level.filter(|(id, _)| voters.contains_key(id)).count() > voters.len() / 2
    }
}
