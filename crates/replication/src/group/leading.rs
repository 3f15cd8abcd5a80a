//! Supplying followers: with recent entries from memory, older ones from the store, or a fill.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use gnatwire_jetstream::seam::Event;
use gnatwire_store::{Replay, Store, StoreError, Time};
use raft::ProgressState;
use raft::eraftpb::{Message, MessageType};

use super::handover::Handover;
use super::reads::Reads;
use super::replica::Replica;
use super::storage::{batch_of, entry_of};
use crate::fill;
use crate::peers::Lane;
use crate::wire::note::{ABSTAINS, Note, RETIRES, Tip};

/// How many appends are read from the store for one follower in one step. Reading holds the stream up.
const READS_PER_STEP: usize = 2;
/// With no commit for this long, the group may lack a quorum until a fill has ended.
const STANDSTILL: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(super) struct Leadership {
    pub term: u64,
    pub incarnation: u64,
    pub since: Time,
    /// Whether the driver has been told so.
    pub is_elected: bool,
    pub followers: BTreeMap<u64, Follower>,
    pub reads: Reads,
    pub handover: Option<Handover>,
    /// How many ticks pass before it tries by itself to hand over again.
    pub handover_pause: usize,
    /// The commit index at the last two ticks. A follower that has the earlier keeps up.
    pub pace: [u64; 2],
    /// For how many ticks the servers of most voters have been down.
    pub lonely_ticks: usize,
    /// The commit index, and since when later entries have waited behind it.
    waited: (u64, Time),
    uncommitted: VecDeque<(u64, usize)>,
    pub uncommitted_weight: usize,
}

/// What the library does not know of a follower.
#[derive(Default)]
pub(super) struct Follower {
    /// Its server's, or `None` while that is down.
    pub life: Option<u64>,
    /// Whether its replica has answered in this life.
    pub has_answered: bool,
    pub silent_ticks: usize,
    pub abstains: bool,
    pub retires: bool,
    /// Whether a heartbeat's answer has been taken, since the last tick, as a reason to send again.
    pub has_been_probed: bool,
    /// The loss that it has last told of, and what it must have to vote again.
    loss: Option<(u64, Tip)>,
    pub fill: Option<fill::Sender>,
}

impl Follower {
    /// Whether it is sent what it lacks from the store.
    fn is_supplied(&self) -> bool {
        self.life.is_some() && self.has_answered
    }
}

impl Leadership {
    pub(super) fn count_uncommitted(&mut self, index: u64, weight: usize) {
        self.uncommitted.push_back((index, weight));
        self.uncommitted_weight += weight;
    }

    pub(super) fn fill_deadline(&self) -> Option<Time> {
        let supplied = self.followers.values().filter(|one| one.is_supplied());
        supplied.filter_map(|one| Some(one.fill.as_ref()?.deadline())).min()
    }
}

impl Replica {
    pub(super) fn take_office(
        &mut self,
        store: &mut Store,
        fold: &mut dyn Replay,
    ) -> Result<(), StoreError> {
        let term = self.raft.term;
        tracing::debug!("Group {} is led from here in term {term}", self.name());
        let incarnation = Some(self.members.incarnation).filter(|&it| it > 0).unwrap_or(term);
        let (since, pace, waited) = (self.now, [self.last(); 2], (0, self.now));
        let leadership =
            Leadership { term, incarnation, since, pace, waited, ..Default::default() };
        self.leadership = Some(Box::new(leadership));
        self.abstention = None;
        self.list_followers();
        self.stir();
        store.set_term(term);
        for entry in self.raft.raft_log.unstable_entries() {
            store.append_batch(&batch_of(entry), fold)?;
        }
        self.stabilise();
        self.found_if_new(incarnation, store);
        Ok(())
    }

    /// Followers that sleep would go on waiting for this leader, whose server is alive.
    pub(super) fn resign(&mut self) {
        if let Some(leadership) = &self.leadership
            && !(leadership.is_draining() && self.raft.term > leadership.term)
        {
            let term = leadership.term;
            self.others().for_each(|id| self.seat.port.insist(id, Note::Resign { term }));
        }
    }

    pub(super) fn list_followers(&mut self) {
        let others: Vec<_> = self.others().collect();
        let Some(leadership) = &mut self.leadership else { return };
        leadership.followers.retain(|id, _| others.contains(id));
        for id in others {
            let new = || Follower { life: self.seat.port.life_of(id), ..Follower::default() };
            leadership.followers.entry(id).or_insert_with(new);
        }
    }

    pub(super) fn follower(&mut self, id: u64) -> Option<&mut Follower> {
        self.leadership.as_mut()?.followers.get_mut(&id)
    }

    pub(super) fn matched(&self, id: u64) -> u64 {
        self.raft.prs().get(id).map_or(0, |progress| progress.matched)
    }

    /// Notes which followers' servers have come or gone, and says whether any has.
    pub(super) fn recount_followers(&mut self) -> bool {
        let Some(leadership) = &mut self.leadership else { return false };
        let mut has_changed = false;
        for (&id, follower) in &mut leadership.followers {
            let life = self.seat.port.life_of(id);
            if life != follower.life {
                *follower = Follower { life, abstains: follower.abstains, ..Follower::default() };
                let progress = self.raft.mut_prs().get_mut(id);
                let streaming = progress.filter(|it| it.state == ProgressState::Replicate);
                streaming.into_iter().for_each(|progress| progress.become_probe());
                has_changed = true;
            }
        }
        has_changed
    }

    /// Takes a follower's answer in this term.
    pub(super) fn take_response(&mut self, response: Message) {
        let (from, term, last) = (response.from, self.raft.term, self.last());
        let ours = self.term_of(response.index);
        let Some(follower) = self.follower(from) else { return };
        (follower.has_answered, follower.silent_ticks) = (true, 0);
        if response.get_msg_type() == MessageType::MsgHeartbeatResponse {
            follower.abstains = response.reject_hint & ABSTAINS != 0;
            follower.retires = response.reject_hint & RETIRES != 0;
            let may_resend = !std::mem::replace(&mut follower.has_been_probed, true);
            self.take_heartbeat_response(response, may_resend);
        } else if response.reject {
            self.step_raft(response);
        } else if response.index > last || ours.is_some_and(|ours| ours != response.log_term) {
            let tip = Tip { term: response.log_term, index: response.index };
            self.send(from, Note::Diverged { term, tip });
        } else {
            self.step_raft(response);
        }
    }

    /// The library sends a lagging follower something for each of these. Read barriers can make
    /// thousands a second, so but for one a tick, the follower seems to it to have everything.
    fn take_heartbeat_response(&mut self, response: Message, may_resend: bool) {
        let (from, last) = (response.from, self.last());
        let progress = self.raft.mut_prs().get_mut(from);
        let Some(progress) = progress.filter(|it| !may_resend && it.matched < last) else {
            return self.step_raft(response);
        };
        let real = progress.clone();
        progress.matched = last;
        self.step_raft(response);
        if let Some(progress) = self.raft.mut_prs().get_mut(from) {
            let committed_index = progress.committed_index;
            *progress = raft::Progress { recent_active: true, committed_index, ..real };
        }
    }

    /// A follower may have lost what it has acknowledged. The library never takes that back itself.
    pub(super) fn start_over_with(&mut self, id: u64, nonce: u64) {
        let (term, now_at, leads) = (self.raft.term, self.tip(), self.leads());
        let Some(follower) = self.follower(id).filter(|_| leads) else { return };
        let known = follower.loss.filter(|&(known, _)| known == nonce);
        let (_, tip) = *follower.loss.insert(known.unwrap_or((nonce, now_at)));
        follower.abstains = true;
        if known.is_none() {
            follower.fill = None;
            if let Some(progress) = self.raft.mut_prs().get_mut(id) {
                progress.become_probe();
                (progress.matched, progress.committed_index) = (0, 0);
                progress.next_idx = tip.index + 1;
                self.raft.send_append(id);
            }
        }
        self.send(id, Note::Target { nonce, term, tip });
        self.stir();
    }

    /// A leader's part of every step.
    pub(super) fn lead(&mut self, store: &mut Store) -> Result<(), StoreError> {
        let (committed, is_settled) = (self.raft.raft_log.committed, self.reported == self.last());
        let (is_founded, last) = (self.members.index > 0, self.last());
        let Some(leadership) = &mut self.leadership else { return Ok(()) };
        while let Some((_, weight)) = leadership.uncommitted.pop_front_if(|it| it.0 <= committed) {
            leadership.uncommitted_weight -= weight;
        }
        if committed != leadership.waited.0 || committed == last {
            leadership.waited = (committed, self.now);
        }
        if !leadership.is_elected && is_settled && is_founded {
            leadership.is_elected = true;
            self.events.push_back(Event::Elected { term: leadership.term });
        }
        let live = leadership.followers.iter().filter(|(_, follower)| follower.life.is_some());
        let sent = live.filter_map(|(&id, _)| Some(self.raft.prs().get(id)?.matched)).min();
        self.raft.mut_store().trim(sent.unwrap_or(u64::MAX), self.seat.port.options().cache_bytes);

        let mut after = 0;
        while let Some(id) = self.next_to_supply(after) {
            self.send_stored(id, store)?;
            self.send_fill(id, store)?;
            after = id;
        }
        self.report_reads();
        self.walk(store);
        Ok(())
    }

    fn next_to_supply(&self, after: u64) -> Option<u64> {
        let rest = (std::ops::Bound::Excluded(after), std::ops::Bound::Unbounded);
        let mut followers = self.leadership.as_ref()?.followers.range(rest);
        followers.find(|(_, it)| it.is_supplied()).map(|(&id, _)| id)
    }

    fn send_stored(&mut self, id: u64, store: &mut Store) -> Result<(), StoreError> {
        for _ in 0..READS_PER_STEP {
            let view = self.raft.store();
            let progress = self.raft.prs().get(id).filter(|progress| !progress.is_paused());
            let is_stored = |next: &u64| (view.first()..view.first_recent()).contains(next);
            let Some(next) = progress.map(|it| it.next_idx).filter(is_stored) else { break };
            if self.seat.port.is_congested(id) {
                break;
            }
            let batches = match store.batches(next, self.seat.port.options().append_bytes) {
                Err(error) if error.is_transient() => break,
                batches => batches?,
            };
            let view = self.raft.mut_store();
            view.follow_compaction(store);
            view.fetched = batches.into_iter().map(entry_of).collect();
            self.raft.send_append(id);
            self.raft.mut_store().fetched = Vec::new();
        }
        Ok(())
    }

    fn send_fill(&mut self, id: u64, store: &mut Store) -> Result<(), StoreError> {
        let (first, term) = (self.raft.store().first(), self.raft.term);
        let needs_one = self.raft.prs().get(id).is_some_and(|progress| progress.next_idx < first);
        let Some(Leadership { followers, waited, .. }) = self.leadership.as_deref_mut() else {
            return Ok(());
        };
        let Some(follower) = followers.get_mut(&id) else { return Ok(()) };
        if !needs_one {
            follower.fill = None;
            return Ok(());
        }
        let (port, rng, name) = (&self.seat.port, &mut self.seat.rng, &self.seat.options.name);
        let sender = follower.fill.get_or_insert_with(|| {
            tracing::debug!("Group {name} fills {:?}", port.name_of(id).unwrap_or_default());
            fill::Sender::new(rng.u64(..), port.options().fill_bytes_per_second, self.now)
        });
        let send = &mut |bytes| {
            port.send(id, Lane::Bulk, Note::Fill { term, from_leader: true, bytes });
        };
        sender.choose_source(store, self.now.since(waited.1) >= STANDSTILL, self.now)?;
        sender.poll(store, self.now, send)?;
        self.hold_history(store);
        self.stir();
        Ok(())
    }

    pub(super) fn take_fill_answer(&mut self, from: u64, bytes: &[u8]) {
        let (now, last) = (self.now, self.last());
        let Some(follower) = self.follower(from) else { return };
        let Some(index) = follower.fill.as_mut().and_then(|it| it.receive(bytes, now)) else {
            return;
        };
        follower.fill = None;
        tracing::debug!("Group {} has filled a replica up to {index}", self.name());
        if let Some(progress) = self.raft.mut_prs().get_mut(from) {
            progress.become_probe();
            progress.next_idx = index.min(last) + 1;
            self.raft.send_append(from);
        }
    }

    /// Has the store keep what followers lack, as far as it can afford to.
    pub(super) fn hold_history(&self, store: &mut Store) {
        let first = store.first_batch();
        let needs = |(&id, follower): (&u64, &Follower)| match &follower.fill {
            Some(fill) => fill.holds_from(),
            None => self.raft.prs().get(id).and_then(|progress| {
                (progress.next_idx >= first).then_some(first.max(progress.matched + 1))
            }),
        };
        let followers = self.leadership.iter().flat_map(|leadership| &leadership.followers);
        store.hold_from(followers.filter_map(needs).min());
    }

    /// Somebody wonders whether there is a leader.
    pub(super) fn reassure(&mut self, id: u64) {
        if !self.leads() {
            return;
        }
        if let Some(follower) = self.follower(id) {
            (follower.has_answered, follower.has_been_probed) = (false, false);
            follower.silent_ticks = 0;
            self.stir();
            self.raft.ping();
        } else {
            self.tell_if_removed(id);
        }
    }
}
