//! Taking entries, heartbeats and fills from a leader.

use gnatwire_jetstream::seam::Event;
use gnatwire_store::{Replay, Store, StoreError};
use raft::StateRole;
use raft::eraftpb::{Message, MessageType};

use super::replica::Replica;
use super::seat::Discard;
use super::storage::{batch_of, weight};
use crate::fill;
use crate::peers::Lane;
use crate::wire::note::Note;

/// Entries are dropped while this much waits for a slow disk. The leader sends them again.
const MAX_QUEUED: usize = 64 << 20;

impl Replica {
    /// Takes an append or a heartbeat whose term is not behind.
    pub(super) fn follow(
        &mut self,
        incarnation: u64,
        mut message: Message,
        store: &mut Store,
        fold: &mut dyn Replay,
    ) -> Result<(), StoreError> {
        if self.leads() && message.term == self.raft.term {
            let name = self.name();
            self.seat.port.complain(format_args!("Group {name} has two leaders in one term"));
            return Ok(());
        }
        if message.term > self.raft.term || self.raft.state != StateRole::Follower {
            self.raft.become_follower(message.term, message.from);
        }
        self.raft.leader_id = message.from;
        self.members.is_removed = false;
        self.wake();
        self.tell_leader_of_loss();

        let is_append = message.get_msg_type() == MessageType::MsgAppend;
        self.shown.leader_commit = if is_append { message.commit } else { message.index };
        if self.leadership.is_some() {
            // The store holds this server's own decisions, and is about to be opened again.
        } else if self.members.is_of_another(incarnation, self.raft.raft_log.committed) {
            self.give_up_log();
        } else if !is_append {
            self.check_commit(&mut message);
            self.step_raft(message);
            return Ok(());
        } else if self.store_entries(&mut message, store, fold)? {
            self.step_raft(message);
            self.stabilise();
            return self.adopt_logged(store);
        }
        self.seat.backlog.push_front((message.from, Note::Raft { incarnation, message }));
        Ok(())
    }

    /// A heartbeat's commit index is one that this replica has acknowledged. If it is not here, the
    /// log has lost its tail without the store noticing.
    fn check_commit(&mut self, heartbeat: &mut Message) {
        let (ours, theirs) = (self.term_of(heartbeat.commit), heartbeat.log_term);
        if heartbeat.commit <= self.raft.raft_log.committed || ours == Some(theirs) {
            return;
        }
        if heartbeat.commit > self.last() || theirs != 0 {
            self.abstain();
        }
        heartbeat.commit = 0;
    }

    /// Puts an append's new entries into the store, and leaves in it only those that the store has
    /// taken. Says whether the library may have it; if not, the store must be opened again first.
    fn store_entries(
        &mut self,
        append: &mut Message,
        store: &mut Store,
        fold: &mut dyn Replay,
    ) -> Result<bool, StoreError> {
        let (committed, last) = (self.raft.raft_log.committed, self.last());
        if append.index > last {
            // To the library the term beyond the end is 0, which an adopted log's is too.
            append.log_term = append.log_term.max(1);
            return Ok(true);
        }
        let differs = self.term_of(append.index).is_some_and(|term| term != append.log_term);
        if differs && append.index <= committed {
            self.give_up_log();
            return Ok(false);
        }
        if differs || append.index < committed {
            return Ok(true);
        }
        let new = self.raft.raft_log.find_conflict(&append.entries);
        if (1..=last).contains(&new) {
            tracing::debug!("Group {} takes back its entries {new} to {last}", self.name());
            self.seat.discard = Discard::After(new - 1);
            self.close_with(Event::Reopen);
            return Ok(false);
        }
        for entry in append.entries.iter().filter(|entry| entry.index > last) {
            if self.writes.queued > MAX_QUEUED {
                break;
            }
            match store.append_batch(&batch_of(entry), fold) {
                Ok(()) => self.writes.queued += weight(entry),
                Err(why) if why.is_transient() || matches!(why, StoreError::BadBatch(_)) => {
                    let name = self.name();
                    self.seat.port.complain(format_args!("Group {name} falls behind here: {why}"));
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        append.entries.truncate((store.last_batch() - append.index) as usize);
        Ok(true)
    }

    /// For a log whose committed entries the leader does not have: most members had lost theirs, and
    /// the group has been founded again.
    pub(super) fn give_up_log(&mut self) {
        tracing::debug!("Group {} has gone on from another past than this replica's", self.name());
        let (term, vote) = (self.raft.term, self.raft.vote);
        self.seat.discard =
            Discard::All(gnatwire_store::Ballot { term, vote, ..self.writes.ballot });
        self.close_with(Event::Reopen);
    }

    pub(super) fn take_fill(&mut self, bytes: &[u8], store: &mut Store) {
        let (port, leader, term) = (&self.seat.port, self.raft.leader_id, self.raft.term);
        let send = &mut |bytes| {
            port.send(leader, Lane::Control, Note::Fill { term, from_leader: false, bytes });
        };
        if matches!(self.seat.fill.receive(store, bytes, send), fill::Step::Reopen) {
            tracing::debug!("Group {} opens again after a fill", self.name());
            self.close_with(Event::Reopen);
        }
    }
}
