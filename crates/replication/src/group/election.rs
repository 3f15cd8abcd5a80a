//! When to campaign, and which candidates the library gets to hear.
//!
//! A follower gives its leader up when that server is down, when the leader resigns, or after a long
//! silence. Only then does it campaign, at a seeded time: the library's own election timer, which
//! draws on the thread's randomness, is never run. Pre-votes keep one follower that is wrong from
//! disturbing the rest.

use std::time::Duration;

use gnatwire_jetstream::seam::Event;
use gnatwire_store::Time;
use raft::StateRole;
use raft::eraftpb::{Message, MessageType};

use super::replica::Replica;
use crate::peers::server_id;
use crate::wire::note::{Note, Tip};

/// The waits before a campaign, in milliseconds: for a replica that has just opened, and so gives a
/// sitting or preferred leader time; after the loss of a leader; and after a campaign.
const AFTER_OPENING: (u64, u64) = (300, 600);
const AFTER_LOSS: (u64, u64) = (10, 160);
const AFTER_CAMPAIGN: (u64, u64) = (100, 300);
/// That last wait grows with each term that brings no leader, in case ballots are slow to save.
const MAX_PATIENCE: u64 = 8;
/// How much longer a server that is about to stop waits.
const WHEN_RETIRING: Duration = Duration::from_secs(1);
/// A candidate that had to be ignored is heard after all if the reason goes within this time.
const DEFERRAL: Duration = Duration::from_millis(300);
/// After this many ticks without a leader, that is reported.
const QUORUM_LOST_TICKS: usize = 30;

#[derive(Default)]
pub(super) struct Election {
    /// When to campaign.
    pub due: Option<Time>,
    /// The leader as of the last note, or 0, and its server's life.
    leader: u64,
    leader_life: Option<u64>,
    has_begun: bool,
    pub leaderless_ticks: usize,
    /// The term in which there last was a leader, or in which this replica opened.
    calm_term: u64,
    deferred: Option<(Time, Message)>,
}

impl Replica {
    pub(super) fn note_leader(&mut self) {
        let leader = self.raft.leader_id;
        if leader != 0 {
            let election = &mut self.election;
            (election.due, election.leaderless_ticks) = (None, 0);
            (election.has_begun, election.calm_term) = (true, self.raft.term);
        }
        if std::mem::replace(&mut self.election.leader, leader) != leader {
            self.election.leader_life = self.seat.port.life_of(leader);
            self.wake();
        }
    }

    /// Gives up a leader whose server is down, or has been since it was first heard.
    pub(super) fn check_leader(&mut self) {
        self.note_leader();
        let (leader, life) = (self.raft.leader_id, self.election.leader_life);
        if leader != self.me() && (life.is_none() || self.seat.port.life_of(leader) != life) {
            self.forget_leader();
        }
    }

    pub(super) fn forget_leader(&mut self) {
        if self.raft.leader_id != 0 {
            tracing::debug!("Group {} has lost its leader of term {}", self.name(), self.raft.term);
            self.raft.become_follower(self.raft.term, 0);
            self.note_leader();
            self.hear_deferred();
        }
    }

    pub(super) fn may_campaign(&self) -> bool {
        self.raft.promotable()
            && !self.members.is_removed
            && self.raft.raft_log.persisted == self.last()
            && self.may_vote_for(self.tip())
    }

    /// A part of every step of a replica that has no leader.
    pub(super) fn seek_leader(&mut self) {
        if self.raft.leader_id != 0 || self.clock.next_tick.is_none() {
            return;
        }
        if !std::mem::replace(&mut self.election.has_begun, true) {
            self.election.calm_term = self.raft.term;
            self.call_roll();
            self.others().for_each(|id| self.send(id, Note::Nudge));
            // One that opens again has just been deposed, perhaps by a candidate that has yet to win.
            let is_preferred = self.is_preferred() && self.seat.leader.1 == 0;
            let is_first = is_preferred || self.raft.prs().is_singleton();
            self.campaign_in(if is_first { (0, 0) } else { AFTER_OPENING });
        } else if self.election.due.is_none() && self.raft.state == StateRole::Candidate {
            // It has been handed the lead, and is asking for votes.
            self.wait_for_outcome();
        } else if self.election.due.is_none() {
            self.campaign_in(if self.is_preferred() { (0, 0) } else { AFTER_LOSS });
        }
        if self.election.due.is_some_and(|due| due <= self.now) {
            if self.may_campaign() {
                self.tell_raft(MessageType::MsgHup, self.me());
            } else if self.abstention.is_none() {
                self.others().for_each(|id| self.send(id, Note::Nudge));
            }
            self.wait_for_outcome();
        }
    }

    fn is_preferred(&self) -> bool {
        self.seat.options.placement.preferred.as_deref().map(server_id) == Some(self.me())
    }

    /// For a replica that has just learnt whom it may vote for.
    pub(super) fn begin_voting(&mut self) {
        if self.raft.leader_id == 0 {
            let is_first = self.is_preferred() || self.raft.prs().is_singleton();
            self.campaign_in(if is_first { (0, 0) } else { AFTER_OPENING });
        }
        self.hear_deferred();
    }

    fn wait_for_outcome(&mut self) {
        let patience =
            (1 + self.raft.term.saturating_sub(self.election.calm_term)).min(MAX_PATIENCE);
        self.campaign_in((AFTER_CAMPAIGN.0 * patience, AFTER_CAMPAIGN.1 * patience));
    }

    fn campaign_in(&mut self, (least, most): (u64, u64)) {
        let wait = Duration::from_micros(self.seat.rng.u64(least * 1000..=most * 1000));
        let is_last = self.seat.is_retiring && !self.raft.prs().is_singleton();
        self.election.due = Some(self.now + if is_last { wait + WHEN_RETIRING } else { wait });
    }

    /// Takes a request for a vote or a pre-vote.
    pub(super) fn take_candidacy(&mut self, request: Message) {
        self.wake();
        let (from, is_ahead) = (request.from, request.term > self.raft.term);
        if from == self.raft.leader_id && is_ahead {
            self.forget_leader();
        }
        let is_handover = !request.context.is_empty();
        if !is_handover {
            self.reassure(from);
        }
        let is_loyal = self.raft.leader_id != 0 && is_ahead && !is_handover;
        if is_loyal || !self.may_vote_for(Tip { term: request.log_term, index: request.index }) {
            self.election.deferred = Some((self.now + DEFERRAL, request));
            return;
        }
        let before = (self.raft.term, self.raft.vote, self.raft.state);
        self.step_raft(request);
        let has_granted = self.raft.msgs.last().is_some_and(|it| it.to == from && !it.reject);
        // Of two that ask for pre-votes at once, one carries on.
        if has_granted && before.2 == StateRole::PreCandidate && from < self.me() {
            self.raft.become_follower(self.raft.term, 0);
        }
        if has_granted && self.raft.leader_id == 0 {
            self.wait_for_outcome();
        }
    }

    fn hear_deferred(&mut self) {
        if let Some((until, message)) = self.election.deferred.take()
            && self.now <= until
        {
            self.seat.backlog.push_back((message.from, Note::Raft { incarnation: 0, message }));
            self.seat.waker.wake();
        }
    }

    pub(super) fn tick_without_leader(&mut self) {
        self.election.leaderless_ticks += 1;
        let speaker = self.members.voters.keys().find(|&&id| self.is_alive(id));
        if self.election.leaderless_ticks == QUORUM_LOST_TICKS && speaker == Some(&self.me()) {
            self.events.push_back(Event::QuorumLost);
        }
        let is_hopeless = !self.members.voters.is_empty() && !self.has_live_quorum();
        let is_hopeless = is_hopeless && self.raft.promotable() && self.abstention.is_none();
        if self.members.is_removed
            || (is_hopeless && self.election.leaderless_ticks >= QUORUM_LOST_TICKS)
        {
            self.fall_asleep();
        }
    }
}
