//! Read barriers, by ReadIndex. One round of heartbeats is out at a time, and all barriers that are
//! asked for meanwhile share the next. There are no leases: a follower that sleeps keeps its promise
//! for no known time.

use gnatwire_jetstream::seam::Event;
use raft::eraftpb::{Entry, Message, MessageType};

use super::replica::Replica;
use crate::peers::Planted;

/// The newest barrier at each stage.
#[derive(Default)]
pub(super) struct Reads {
    given: u64,
    sent: u64,
    passed: u64,
}

impl Reads {
    pub(super) fn are_done(&self) -> bool {
        self.passed == self.given
    }
}

impl Replica {
    pub(super) fn barrier(&mut self) -> u64 {
        let is_needless = self.raft.prs().is_singleton() || self.seat.has(Planted::SkipBarrier);
        let leads = self.leads();
        let Some(leadership) = self.leadership.as_mut().filter(|_| leads) else { return u64::MAX };
        let reads = &mut leadership.reads;
        if is_needless && reads.are_done() {
            return reads.passed;
        }
        reads.given = reads.sent + 1;
        let barrier = reads.given;
        self.send_round();
        self.send_messages();
        barrier
    }

    /// The library drops a request until the leader has committed in its term; each step tries again.
    fn send_round(&mut self) {
        let may_ask = self.leads() && self.raft.commit_to_current_term();
        let Some(reads) = self.leadership.as_mut().map(|it| &mut it.reads) else { return };
        if may_ask && reads.sent == reads.passed && reads.given > reads.sent {
            reads.sent = reads.given;
            let data = reads.sent.to_le_bytes().to_vec().into();
            let entries = vec![Entry { data, ..Entry::default() }].into();
            let msg_type = MessageType::MsgReadIndex;
            self.step_raft(Message { msg_type, entries, ..Message::default() });
            self.stir();
            if !self.raft.read_states.is_empty() {
                self.seat.waker.wake();
            }
        }
    }

    pub(super) fn report_reads(&mut self) {
        let Some(reads) = self.leadership.as_mut().map(|it| &mut it.reads) else { return };
        if self.raft.read_states.drain(..).next().is_some() {
            reads.passed = reads.sent;
            self.events.push_back(Event::Passed(reads.passed));
        }
        self.send_round();
    }
}
