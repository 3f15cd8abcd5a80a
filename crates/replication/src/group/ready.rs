//! What the library leaves to be done: entries to write, a ballot to save, and messages to send.
//!
//! | Message | Waits for |
//! |---|---|
//! | Any | The term and vote that it was made under |
//! | A follower's acceptance of entries | Their sync |
//! | A leader's entries | Nothing more: they travel while it writes them |
//! | A request for votes | Nothing more, as nobody campaigns with entries that are not synced |

use std::collections::VecDeque;

use gnatwire_jetstream::seam::Sealed;
use gnatwire_store::{Ballot, Standing, Store, StoreError, Time, Write};
use raft::eraftpb::{Message, MessageType};

use super::replica::Replica;
use super::storage::{entry_of, weight};
use crate::peers::{Lane, Planted};
use crate::wire::note::{ABSTAINS, LEARNS, Note, RETIRES};

pub(super) struct Writes {
    /// As it is on the disk.
    pub ballot: Ballot,
    is_out: bool,
    /// When the oldest batch that the only member has not synced must be.
    sync_due: Option<Time>,
    /// The weight of the entries that a follower has taken since its last write began.
    pub queued: usize,
    /// Acceptances that wait for a sync, by rising index.
    held: VecDeque<Message>,
}

impl Writes {
    pub(super) fn new(ballot: Ballot) -> Self {
        Self { ballot, is_out: false, sync_due: None, queued: 0, held: VecDeque::new() }
    }

    pub(super) fn is_alone(&self) -> bool {
        self.ballot.alone
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.sync_due.filter(|_| !self.is_out)
    }
}

impl Replica {
    pub(super) fn take(&mut self, store: &mut Store, now: Time, flush: bool) -> Option<Sealed> {
        self.now = now;
        if self.is_closing {
            return None;
        }
        if store.has_damage() && !std::mem::replace(&mut self.had_damage, true) {
            self.seat.waker.wake();
        }
        let sealed = (flush || !self.is_too_far_ahead()).then(|| self.seal(store, flush)).flatten();
        if let Some(Sealed { write, .. }) = &sealed {
            (self.writes.is_out, self.writes.queued) = (true, 0);
            if self.leads() {
                self.propose(write);
            }
            if self.seat.has(Planted::AckBeforeSync) {
                self.persisted(write.index());
                self.seat.waker.wake();
            }
        } else if store.open_batch_len() == 0 {
            self.hand_over_if_drained();
        }
        self.send_messages();
        sealed
    }

    fn seal(&mut self, store: &mut Store, flush: bool) -> Option<Sealed> {
        let is_due = flush || self.writes.sync_due.is_some_and(|due| due <= self.now);
        let interval = self.seat.options.lone_sync_interval;
        if let Some(interval) = interval.filter(|_| !is_due && self.stays_lone()) {
            let write = store.seal(false)?;
            self.writes.sync_due.get_or_insert(self.now + interval);
            return Some(Sealed { write, syncs: false });
        }
        self.writes.sync_due = None;
        Some(Sealed { write: store.seal(true)?, syncs: self.seat.options.memory.is_none() })
    }

    /// Whether so much waits for a quorum that the open batch should fill up and hold its stream back.
    fn is_too_far_ahead(&self) -> bool {
        let most = self.seat.port.options().cache_bytes;
        self.leadership.as_ref().is_some_and(|leadership| leadership.uncommitted_weight > most)
            && self.raft.raft_log.persisted == self.last()
    }

    fn propose(&mut self, write: &Write) {
        let last = self.last();
        for batch in write.batches().filter(|batch| batch.index > last) {
            // First, so that a member which it removes is not sent it and cannot outgrow the others.
            self.adopt_proposal(batch.index);
            let is_taken = self.raft.append_entry(&mut [entry_of(batch)]);
            assert!(is_taken, "no limit is set for which an entry could be refused");
            self.stabilise();
        }
        if self.last() > last {
            self.raft.bcast_append();
            self.stir();
        }
    }

    /// Moves the library's new entries, which the store has by now, into its view of the store.
    pub(super) fn stabilise(&mut self) {
        let log = &mut self.raft.r.raft_log;
        for entry in &log.unstable.entries {
            if let Some(leadership) = &mut self.leadership {
                leadership.count_uncommitted(entry.index, weight(entry));
            }
            log.store.push(entry.clone(), self.leadership.is_some());
        }
        if let Some((index, term)) = log.unstable.entries.last().map(|last| (last.index, last.term))
        {
            log.stable_entries(index, term);
        }
    }

    pub(super) fn written(&mut self, index: u64, now: Time) {
        (self.writes.is_out, self.now) = (false, now);
        if !self.is_closing {
            self.persisted(index);
            self.send_messages();
        }
    }

    fn persisted(&mut self, index: u64) {
        if let Some(term) = self.term_of(index) {
            self.raft.on_persist_entries(index, term);
        }
        let held = &mut self.writes.held;
        let synced = held.partition_point(|acceptance| acceptance.index <= index);
        // The last says all that the others do.
        self.raft.msgs.extend(held.drain(..synced).next_back());
    }

    /// It blocks, which is rare: at an election, and when abstention or solitude begins or ends.
    pub(super) fn save_ballot(&mut self, store: &mut Store) -> Result<(), StoreError> {
        let standing = if self.abstention.is_some() { Standing::Abstains } else { Standing::Sound };
        let (term, vote, alone) = (self.raft.term, self.raft.vote, self.is_only_voter());
        // A term on the disk would say that it remembers.
        let term = if self.remembers() { term } else { 0 };
        let ballot = Ballot { term, vote, standing, alone };
        if ballot != self.writes.ballot {
            self.seat.folder().save_ballot(self.seat.options.id, ballot)?;
            self.writes.ballot = ballot;
        }
        store.set_alone(alone);
        Ok(())
    }

    pub(super) fn send_messages(&mut self) {
        let Ballot { term, vote, .. } = self.writes.ballot;
        if self.raft.msgs.is_empty() || (term, vote) != (self.raft.term, self.raft.vote) {
            return;
        }
        let mut messages = std::mem::take(&mut self.raft.msgs);
        // The library's order is that of a hash table.
        messages.sort_by_key(|message| message.to);
        let incarnation = self.leadership.as_ref().map_or(0, |leadership| leadership.incarnation);
        for mut message in messages.drain(..) {
            let mut lane = Lane::Control;
            let role = if self.members.learners.contains_key(&message.to) { LEARNS } else { 0 };
            match message.get_msg_type() {
                MessageType::MsgAppend => (lane, message.reject_hint) = (Lane::Bulk, role),
                MessageType::MsgAppendResponse if !message.reject => {
                    message.log_term = self.term_of(message.index).unwrap_or(0);
                    if message.index > self.raft.raft_log.persisted {
                        self.hold(message);
                        continue;
                    }
                }
                MessageType::MsgHeartbeat => {
                    message.log_term = self.term_of(message.commit).unwrap_or(0);
                    (message.index, message.reject_hint) = (self.raft.raft_log.committed, role);
                }
                MessageType::MsgHeartbeatResponse => {
                    let abstains = if self.abstention.is_some() { ABSTAINS } else { 0 };
                    message.reject_hint =
                        abstains | if self.seat.is_retiring { RETIRES } else { 0 };
                }
                _ => {}
            }
            self.seat.port.send(message.to, lane, Note::Raft { incarnation, message });
        }
        self.raft.msgs = messages;
    }

    fn hold(&mut self, acceptance: Message) {
        let held = &mut self.writes.held;
        if held.back().is_some_and(|last| last.term != acceptance.term) {
            held.clear();
        }
        if held.back().is_none_or(|last| last.index < acceptance.index) {
            held.push_back(acceptance);
        }
    }
}
