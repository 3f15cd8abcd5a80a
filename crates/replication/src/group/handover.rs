//! Giving leadership to another replica, without leaving a request unanswered: the stream stops
//! deciding, all that it has decided is committed, and only then is the successor told to campaign.

use gnatwire_jetstream::seam::{Event, StepDownError};
use raft::eraftpb::MessageType;

use super::leading::Leadership;
use super::replica::Replica;
use crate::peers::server_id;

/// After this many ticks a handover is given up, and the leader tries none by itself for as long.
const HANDOVER_TICKS: usize = 15;

pub(super) struct Handover {
    successor: u64,
    ticks: usize,
}

impl Leadership {
    pub(super) fn is_draining(&self) -> bool {
        self.handover.is_some()
    }
}

impl Replica {
    pub(super) fn step_down(&mut self, preferred: Option<&str>) -> Result<(), StepDownError> {
        if self.is_closing || !self.leadership.as_ref().is_some_and(|it| it.is_elected) {
            return Err(StepDownError::NotLeader);
        }
        let successor = match preferred.map(server_id) {
            Some(id) if id == self.me() => return Ok(()),
            Some(id) if !self.members.voters.contains_key(&id) => {
                return Err(StepDownError::NotAMember);
            }
            Some(id) => Some(id).filter(|&id| self.is_willing(id)),
            None => self.choose_successor(None),
        };
        self.begin_handover(successor.ok_or(StepDownError::NoSuccessor)?);
        self.seat.waker.wake();
        Ok(())
    }

    /// For a leader that is not wanted, or whose server is about to stop.
    pub(super) fn leave(&mut self) {
        let is_paused = self.leadership.as_ref().is_none_or(|it| it.handover_pause > 0);
        if is_paused || !(self.seat.is_retiring || self.members.learners.is_empty()) {
            return;
        }
        let preferred = self.seat.options.placement.preferred.as_deref().map(server_id);
        if let Some(id) = self.choose_successor(preferred)
            && self.keeps_up(id)
            && (self.seat.is_retiring || self.members.wanted.contains_key(&id))
        {
            self.begin_handover(id);
        }
    }

    fn is_willing(&self, id: u64) -> bool {
        let follower = self.leadership.as_ref().and_then(|it| it.followers.get(&id));
        follower.is_some_and(|follower| follower.life.is_some() && !follower.retires)
    }

    /// Among equals it chooses at random, so that one server's groups spread over the others.
    fn choose_successor(&mut self, preferred: Option<u64>) -> Option<u64> {
        let willing = self.members.voters.keys().copied().filter(|&id| self.is_willing(id));
        let mut willing: Vec<_> = willing.collect();
        self.seat.rng.shuffle(&mut willing);
        let is_wanted = |id| self.members.wanted.contains_key(&id);
        willing
            .into_iter()
            .max_by_key(|&id| (self.keeps_up(id), is_wanted(id), Some(id) == preferred))
    }

    fn begin_handover(&mut self, successor: u64) {
        tracing::debug!(
            "Group {} hands over to {:?}",
            self.name(),
            self.members.voters.get(&successor)
        );
        let Some(leadership) = &mut self.leadership else { return };
        if leadership.handover.replace(Handover { successor, ticks: 0 }).is_none() {
            self.events.push_back(Event::Draining);
        }
        self.stir();
    }

    /// For when the store has nothing to write.
    pub(super) fn hand_over_if_drained(&mut self) {
        let Some(leadership) = self.leadership.as_ref().filter(|_| self.leads()) else { return };
        let Some(Handover { successor, .. }) = leadership.handover else { return };
        let may_vote = leadership.followers.get(&successor).is_some_and(|it| !it.abstains);
        let is_told = self.events.is_empty() && self.reported == self.last();
        if is_told && may_vote && leadership.reads.are_done() {
            self.tell_raft(MessageType::MsgTransferLeader, successor);
        }
    }

    pub(super) fn tick_handover(&mut self) {
        let Some(leadership) = &mut self.leadership else { return };
        leadership.handover_pause = leadership.handover_pause.saturating_sub(1);
        let Some(handover) = &mut leadership.handover else { return };
        handover.ticks += 1;
        // The successor is told again after each tick, in case that was lost.
        self.raft.abort_leader_transfer();
        if handover.ticks >= HANDOVER_TICKS {
            (leadership.handover, leadership.handover_pause) = (None, HANDOVER_TICKS);
            self.events.push_back(Event::Resumed);
        }
    }
}
