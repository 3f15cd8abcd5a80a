//! What arrives from other replicas. The library trusts its peers, and panics if one contradicts its
//! log, so each message is checked first.

use gnatwire_store::{Replay, Store, StoreError};
use raft::eraftpb::{Message, MessageType};

use super::replica::Replica;
use crate::peers::Lane;
use crate::wire::note::{LEARNS, Note};

/// More notes are dropped while a store is opened again and again.
const MAX_BACKLOG: usize = 4096;

impl Replica {
    pub(super) fn take_mail(&mut self) {
        let Some(mail) = self.seat.port.take_mail() else { return };
        if mail.was_paused {
            self.wake();
        }
        if mail.servers_changed {
            self.follow_servers();
        }
        let room = MAX_BACKLOG.saturating_sub(self.seat.backlog.len());
        for (from, bytes) in mail.notes.into_iter().take(room) {
            match Note::decode(bytes) {
                Ok(note) => self.seat.backlog.push_back((from, note)),
                Err(error) => {
                    let name = self.name();
                    self.seat.port.complain(format_args!("A message for group {name} is {error}"));
                }
            }
        }
    }

    pub(super) fn take_note(
        &mut self,
        from: u64,
        note: Note,
        store: &mut Store,
        fold: &mut dyn Replay,
    ) -> Result<(), StoreError> {
        let is_from_leader = |term| (from, term) == (self.raft.leader_id, self.raft.term);
        match note {
            Note::Raft { incarnation, mut message } => {
                (message.from, message.to) = (from, self.me());
                self.take_message(incarnation, message, store, fold)?;
            }
            Note::Sleep { term, index } if is_from_leader(term) => self.sleep_at(index),
            Note::Nudge => self.reassure(from),
            Note::Resign { term } if is_from_leader(term) => self.forget_leader(),
            Note::RollCall { nonce } => {
                self.answer_roll_call(from, nonce);
                self.reassure(from);
            }
            Note::Present { nonce, report } => self.count_present(from, nonce, report),
            Note::Lost { nonce } => self.start_over_with(from, nonce),
            Note::Target { nonce, term, tip } if is_from_leader(term) => self.aim_at(nonce, tip),
            Note::Diverged { term, tip } if is_from_leader(term) => {
                let is_committed = tip.index <= self.raft.raft_log.committed;
                if is_committed && self.term_of(tip.index) == Some(tip.term) {
                    self.give_up_log();
                }
            }
            Note::Removed { term, version } => self.accept_removal(term, version),
            Note::Fill { term, from_leader: true, bytes } if is_from_leader(term) => {
                self.take_fill(&bytes, store);
            }
            Note::Fill { term, from_leader: false, bytes } if term == self.raft.term => {
                self.take_fill_answer(from, &bytes);
            }
            Note::Repair { incarnation, bytes } => {
                // One that is empty says so, or the others would wait for it.
                let ours = self.members.incarnation;
                if incarnation == ours || incarnation == 0 || ours == 0 {
                    let (port, incarnation) = (&self.seat.port, ours);
                    let send = &mut |to, bytes| {
                        port.send(to, Lane::Bulk, Note::Repair { incarnation, bytes });
                    };
                    self.repair.receive(store, from, &bytes, send)?;
                }
            }
            // It is from a leader or for a term that has passed.
            _ => {}
        }
        Ok(())
    }

    fn take_message(
        &mut self,
        incarnation: u64,
        message: Message,
        store: &mut Store,
        fold: &mut dyn Replay,
    ) -> Result<(), StoreError> {
        use MessageType::{
            MsgAppend, MsgAppendResponse, MsgHeartbeat, MsgHeartbeatResponse, MsgRequestPreVote,
            MsgRequestVote, MsgTimeoutNow,
        };
        let kind = message.get_msg_type();
        let is_joining = matches!(kind, MsgAppend | MsgHeartbeat) && message.reject_hint == LEARNS;
        self.hear_member(message.from, is_joining);
        if matches!(kind, MsgRequestPreVote | MsgRequestVote) {
            self.take_candidacy(message);
            return Ok(());
        }
        if !self.remembers() {
            self.wake();
            return Ok(());
        }
        match kind {
            MsgAppend | MsgHeartbeat if message.term >= self.raft.term => {
                self.follow(incarnation, message, store, fold)?;
            }
            MsgAppendResponse | MsgHeartbeatResponse
                if self.leads() && message.term == self.raft.term =>
            {
                self.take_response(message);
            }
            MsgTimeoutNow if !self.may_campaign() || message.term != self.raft.term => {}
            _ => self.step_raft(message),
        }
        Ok(())
    }
}
