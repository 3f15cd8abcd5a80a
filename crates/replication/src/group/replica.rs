//! A replica whose store is open. Each file beside this one adds one job to it.

use std::collections::VecDeque;

use gnatwire_jetstream::seam::Event;
use gnatwire_store::{Replay, Store, StoreError, Time};
use raft::eraftpb::{Message, MessageType};
use raft::{Raft, StateRole};

use super::abstention::Abstention;
use super::election::Election;
use super::leading::Leadership;
use super::membership::Members;
use super::ready::Writes;
use super::seat::{Opened, Seat};
use super::sleep::Clock;
use super::status::Shown;
use super::storage::View;
use crate::peers::{Lane, Planted};
use crate::repair::Repair;
use crate::wire::note::{Note, Tip};

pub(super) struct Replica {
    pub seat: Seat,
    pub raft: Raft<View>,
    pub members: Members,
    pub writes: Writes,
    pub election: Election,
    pub clock: Clock,
    pub shown: Shown,
    /// `None` if it is sure to have all that it has ever acknowledged.
    pub abstention: Option<Abstention>,
    /// From winning an election until the store closes, even if it has been deposed meanwhile.
    pub leadership: Option<Box<Leadership>>,
    pub repair: Repair,
    /// Whether the store had damage at the last step.
    pub had_damage: bool,
    /// The commit index that the driver has been given.
    pub reported: u64,
    pub events: VecDeque<Event>,
    /// The last event asks for the store to be closed. Nothing is taken in or written any more.
    pub is_closing: bool,
    /// The driver has not yet taken all events of the last step.
    has_stepped: bool,
    pub now: Time,
}

impl Replica {
    pub(super) fn new(mut seat: Seat, opened: Opened, now: Time) -> Self {
        let Opened { mut raft, members, ballot, abstains } = opened;
        let abstains = abstains && !seat.has(Planted::VoteWhenWiped);
        if seat.leader.1 == raft.term {
            raft.leader_id = seat.leader.0;
        }
        Self {
            abstention: abstains.then(|| Abstention::new(seat.rng.u64(..), ballot.term > 0)),
            repair: Repair::new(seat.rng.u64(..), now),
            writes: Writes::new(ballot),
            election: Election::default(),
            clock: Clock::awake(now),
            shown: Shown::default(),
            seat,
            raft,
            members,
            leadership: None,
            had_damage: false,
            reported: 0,
            events: VecDeque::new(),
            is_closing: false,
            has_stepped: false,
            now,
        }
    }

    pub(super) fn close(mut self) -> Seat {
        if !self.is_closing {
            self.resign();
        }
        let (log, leader) = (&self.raft.raft_log, self.raft.leader_id);
        (self.seat.committed, self.seat.persisted) = (log.committed, log.persisted);
        self.seat.leader = (if leader == self.me() { 0 } else { leader }, self.raft.term);
        self.seat.show_closed();
        self.seat
    }

    pub(super) fn poll(
        &mut self,
        store: &mut Store,
        fold: &mut dyn Replay,
        now: Time,
    ) -> Result<Option<Event>, StoreError> {
        // One step for each round of polls, or a steady flow of notes would put off the next write.
        if !self.has_stepped && !self.is_closing {
            self.now = now;
            self.step(store, fold)?;
        }
        self.has_stepped = !self.events.is_empty();
        Ok(self.events.pop_front())
    }

    fn step(&mut self, store: &mut Store, fold: &mut dyn Replay) -> Result<(), StoreError> {
        self.raft.mut_store().follow_compaction(store);
        self.take_wishes(store)?;
        self.take_mail();
        while !self.is_closing
            && let Some((from, note)) = self.seat.backlog.pop_front()
        {
            self.take_note(from, note, store, fold)?;
            self.follow_role(store, fold)?;
        }
        if !self.is_closing {
            self.keep_time(store);
            self.end_abstention_if_caught_up();
            self.seek_leader();
            self.follow_role(store, fold)?;
        }
        self.report_commit();
        if !self.is_closing {
            self.lead(store)?;
            self.mend(store)?;
        }
        self.save_ballot(store)?;
        self.send_messages();
        self.show();
        Ok(())
    }

    fn take_wishes(&mut self, store: &Store) -> Result<(), StoreError> {
        let Some(wishes) = self.seat.handle.take_wishes() else { return Ok(()) };
        if let Some(placement) = wishes.placement {
            self.place(placement, store)?;
        }
        if wishes.retire && !std::mem::replace(&mut self.seat.is_retiring, true) {
            self.nudge_leader();
        }
        if let Some(Err(why)) = wishes.step_down.map(|to| self.step_down(to.as_deref())) {
            tracing::debug!("Group {} keeps its leader: {why}", self.name());
        }
        Ok(())
    }

    /// Acts on a change of leader.
    fn follow_role(&mut self, store: &mut Store, fold: &mut dyn Replay) -> Result<(), StoreError> {
        self.note_leader();
        match (&self.leadership, self.leads()) {
            (None, true) => self.take_office(store, fold)?,
            (Some(leadership), false) if !self.is_closing => {
                let event = if leadership.is_elected { Event::Deposed } else { Event::Reopen };
                tracing::debug!("Group {} is deposed in term {}", self.name(), self.raft.term);
                self.resign();
                self.report_reads();
                self.close_with(event);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn close_with(&mut self, event: Event) {
        self.report_commit();
        self.events.push_back(event);
        self.is_closing = true;
    }

    /// Only what is synced here too is reported, so the store never checkpoints what it may lose.
    fn report_commit(&mut self) {
        let index = self.raft.raft_log.committed.min(self.raft.raft_log.persisted);
        if index > self.reported && !self.is_closing {
            self.reported = index;
            self.raft.commit_apply(index);
            self.events.push_back(Event::Committed(index));
        }
    }

    /// Scrubs, and fetches damaged records. The only voter has nobody to ask.
    fn mend(&mut self, store: &mut Store) -> Result<(), StoreError> {
        self.had_damage = store.has_damage();
        let is_due = self.had_damage || self.repair.deadline().is_some_and(|due| due <= self.now);
        if !is_due || self.writes.is_alone() {
            return Ok(());
        }
        let (others, decides): (Vec<_>, _) = (self.others().collect(), self.decides());
        let (port, incarnation) = (&self.seat.port, self.members.incarnation);
        let send = &mut |to, bytes| port.send(to, Lane::Bulk, Note::Repair { incarnation, bytes });
        self.repair.poll(store, &others, decides, self.now, send)
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        let repair = self.repair.deadline().filter(|_| !self.writes.is_alone());
        let fill = self.leadership.as_ref().and_then(|leadership| leadership.fill_deadline());
        let all = [self.clock.next_tick, self.election.due, self.writes.deadline(), repair, fill];
        all.into_iter().flatten().min()
    }

    /// Gives the library a message. It refuses only proposals, which are not made this way.
    pub(super) fn step_raft(&mut self, message: Message) {
        let _ = self.raft.step(message);
    }

    pub(super) fn tell_raft(&mut self, kind: MessageType, from: u64) {
        self.step_raft(Message { msg_type: kind, from, ..Message::default() });
    }

    pub(super) fn send(&self, to: u64, note: Note) {
        self.seat.port.send(to, Lane::Control, note);
    }

    pub(super) fn me(&self) -> u64 {
        self.raft.id
    }

    pub(super) fn name(&self) -> &str {
        &self.seat.options.name
    }

    pub(super) fn leads(&self) -> bool {
        self.raft.state == StateRole::Leader
    }

    /// Whether the driver has been told that it may add to the log.
    pub(super) fn decides(&self) -> bool {
        let decides = |leadership: &Leadership| leadership.is_elected && !leadership.is_draining();
        self.leads() && self.leadership.as_deref().is_some_and(decides)
    }

    pub(super) fn last(&self) -> u64 {
        self.raft.raft_log.last_index()
    }

    pub(super) fn tip(&self) -> Tip {
        Tip { term: self.raft.raft_log.last_term(), index: self.last() }
    }

    pub(super) fn term_of(&self, index: u64) -> Option<u64> {
        self.raft.store().term_of(index)
    }

    /// The other voters and learners.
    pub(super) fn others(&self) -> impl Iterator<Item = u64> {
        self.members.all().map(|(id, _)| id).filter(|&id| id != self.me())
    }

    pub(super) fn is_alive(&self, id: u64) -> bool {
        id == self.me() || self.seat.port.life_of(id).is_some()
    }

    /// Whether the servers of most voters are alive.
    pub(super) fn has_live_quorum(&self) -> bool {
        let voters = &self.members.voters;
        voters.keys().filter(|&&id| self.is_alive(id)).count() > voters.len() / 2
    }
}
