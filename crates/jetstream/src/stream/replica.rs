//! A stream joined to its log: batches go out, commits come back, and outputs are released.
//! It has no thread: disk work is handed to the caller.
//!
//! A follower only folds. Its state is what a reopening would give, so it can lead at once. A leader's
//! state has more in it, such as waiting pulls and unlogged consumers, so it never follows: it is
//! dropped, and opened again.

use std::time::Duration;

use gnatwire_store::{Job, JobDone, StoreError, Time, Written};

use super::clock::StreamClock;
use super::postponed::Postponed;
use super::records::Recovered;
use super::{Context, Input, RETRY, Stream};
use crate::api;
use crate::catalog::Entry;
use crate::consumer::Closing;
use crate::outbox::Wait;
use crate::packet::{Packet, Packets};
use crate::seam::{Event, Log, Sealed};

/// No input is taken while this much output is held.
const MAX_HELD_BYTES: usize = 8 << 20;
/// After this long without work, the store tidies up and buffers are given back.
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// Enough for a checkpoint, and not for a long compaction.
const MAX_CLOSING_JOBS: usize = 16;

/// Why a replica must be dropped.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the log has moved on")]
    Superseded,
    #[error("an internal error occurred")]
    Bug,
}

impl Fault {
    /// Whether, having kept the log from opening, it will do so again.
    pub(crate) fn is_lasting(&self) -> bool {
        use StoreError::{BadNote, Damaged, Newer};
        matches!(self, Self::Bug | Self::Store(Damaged { .. } | Newer { .. } | BadNote(_)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Following,
    Leading,
    /// It leads, and decides nothing more.
    Draining,
}

pub(crate) struct Replica {
    pub stream: Stream,
    role: Role,
    clock: StreamClock,
    committed: u64,
    /// The newest batch when the log was opened.
    opened_at: u64,
    postponed: Postponed,
    /// Whether the log waits for a checkpoint.
    owes_checkpoint: bool,
    /// Whether the log has been told something that it should be polled about.
    is_restless: bool,
    /// When to give back buffers, and count as idle if nothing is written until then.
    idle_at: Option<Time>,
    /// Whether the store is working through what waits for a quiet moment.
    is_idle: bool,
    /// Upkeep failed, and is not tried again before this.
    upkeep_at: Option<Time>,
    upkeep_is_failing: bool,
}

impl Replica {
    pub(crate) fn open(entry: &Entry, log: &mut dyn Log, now: Time) -> Result<Self, StoreError> {
        let mut recovered = Recovered::default();
        let store = log.open(&mut recovered, now)?;
        let opened_at = store.open_index().saturating_sub(1);
        let mut stream = Stream::new(entry, store, recovered);
        stream.group = log.status(now);
        Ok(Self {
            stream,
            role: Role::Following,
            clock: StreamClock::default(),
            committed: 0,
            opened_at,
            postponed: Postponed::default(),
            owes_checkpoint: false,
            is_restless: false,
            idle_at: Some(now + IDLE_AFTER),
            is_idle: false,
            upkeep_at: None,
            upkeep_is_failing: false,
        })
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn committed(&self) -> u64 {
        self.committed
    }

    /// The time that the stream is given when this server's clock shows `now`.
    #[inline]
    pub(crate) fn stream_time(&self, now: Time) -> Time {
        self.clock.at(now)
    }

    /// The last batch that holds anything, sealed or not.
    pub(crate) fn newest_batch(&self) -> u64 {
        let store = &self.stream.store;
        store.open_index().saturating_sub(u64::from(store.open_batch_len() == 0))
    }

    #[inline]
    pub(crate) fn takes_input(&self) -> bool {
        match self.role {
            Role::Following => false,
            Role::Leading => {
                !self.stream.store.is_batch_full() && self.stream.out.len() < MAX_HELD_BYTES
            }
            Role::Draining => self.postponed.has_room() && self.stream.out.len() < MAX_HELD_BYTES,
        }
    }

    pub(crate) fn finish_write(
        &mut self,
        written: Written,
        log: &mut dyn Log,
        now: Time,
    ) -> Result<(), StoreError> {
        log.written(self.stream.store.finish_write(written)?, now);
        Ok(())
    }

    /// Acts on what the log reports, and says whether this server has just begun to decide. `cx` has
    /// this server's time.
    pub(crate) fn follow_log(
        &mut self,
        log: &mut dyn Log,
        cx: &mut Context<'_>,
    ) -> Result<bool, Fault> {
        let (now, mut began) = (cx.now, false);
        while let Some(event) = self.stream.poll_log(log, now)? {
            match event {
                Event::Committed(index) => self.commit(index),
                Event::Passed(barrier) => self.stream.out.pass_barrier(barrier),
                Event::Elected { term } => {
                    (self.role, began) = (Role::Leading, true);
                    self.idle_at = Some(now + IDLE_AFTER);
                    self.clock = StreamClock::new(self.stream.latest_time(), now);
                    self.stream.group = log.status(now);
                    cx.now = self.clock.at(now);
                    self.stream.begin_leading(term, cx);
                }
                Event::Draining if self.role == Role::Leading => self.role = Role::Draining,
                Event::Resumed if self.role == Role::Draining => {
                    (self.role, began) = (Role::Leading, true);
                    self.stream.consumers.announce();
                    self.stream.feeds.announce();
                }
                Event::Draining | Event::Resumed => {}
                Event::Deposed | Event::Reopen => return Err(Fault::Superseded),
                Event::WantsCheckpoint => {
                    self.owes_checkpoint = true;
                    self.checkpoint_if_due();
                }
                Event::QuorumLost => {
                    self.stream.group = log.status(now);
                    self.stream.advise_quorum_lost(cx);
                }
            }
        }
        Ok(began)
    }

    fn commit(&mut self, index: u64) {
        self.committed = self.committed.max(index);
        self.stream.store.set_committed(index);
    }

    fn checkpoint_if_due(&mut self) {
        let store = &self.stream.store;
        if store.open_batch_len() == 0 && (self.owes_checkpoint || store.wants_checkpoint()) {
            self.is_restless |= std::mem::take(&mut self.owes_checkpoint);
            self.stream.checkpoint();
        }
    }

    /// Whether it needs another step at once.
    pub(crate) fn take_restlessness(&mut self) -> bool {
        std::mem::take(&mut self.is_restless)
    }

    pub(crate) fn begin_step(
        &mut self,
        has_input: bool,
        log: &mut dyn Log,
        now: Time,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        if has_input {
            self.idle_at.get_or_insert(now + IDLE_AFTER);
        }
        match self.role {
            Role::Following => self.stream.forget_what_has_gone(now),
            Role::Draining => {}
            Role::Leading => {
                self.stream.begin_step(cx)?;
                if let Some(inputs) = self.postponed.take_due(now) {
                    let result = inputs.iter().try_for_each(|it| self.input(&it, log, now, cx));
                    self.postponed.end_round();
                    result?;
                }
            }
        }
        Ok(())
    }

    /// Acts on one message. After an error the state may hold half a decision, and must be dropped.
    #[inline]
    pub(crate) fn input(
        &mut self,
        packet: &Packet<'_>,
        log: &mut dyn Log,
        now: Time,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        if self.role == Role::Draining {
            if !self.stream.decline(packet) {
                self.postponed.add(packet, now);
            }
            return Ok(());
        }
        if packet.tag == Input::Publish as u8 {
            return self.stream.input(packet, cx);
        }
        let stream = &mut self.stream;
        // Only a peer can repair a message.
        stream.may_postpone = stream.group.is_some() && self.postponed.is_patient(now);
        if Input::of(packet) == Input::Request {
            stream.group = log.status(now);
            self.is_restless |= api::answer_on_stream(stream, packet, log, cx);
        } else {
            stream.input(packet, cx)?;
        }
        if std::mem::take(&mut stream.has_postponed) {
            self.postponed.add(packet, now);
        }
        Ok(())
    }

    /// The inputs that it has taken and not acted on.
    pub(crate) fn take_postponed(&mut self) -> Packets {
        std::mem::take(&mut self.postponed).into_inputs()
    }

    /// Ends a step, and seals its batch if `may_write`. Also says what the step's calls wait for, if
    /// it `has_calls`.
    pub(crate) fn end_step(
        &mut self,
        has_calls: bool,
        may_write: bool,
        log: &mut dyn Log,
        now: Time,
        cx: &mut Context<'_>,
    ) -> Result<(Wait, Option<Sealed>), StoreError> {
        let is_logged = self.role != Role::Leading || self.stream.end_step(cx)?;
        let newest = self.newest_batch();
        let Stream { store, out, .. } = &mut self.stream;
        let is_open = store.open_batch_len() > 0;
        let mut asked = None;
        let mut barrier = || *asked.get_or_insert_with(|| log.barrier());
        out.end_step_behind(newest, is_open, &mut barrier);
        let wait =
            Wait { batch: newest, barrier: if has_calls && !is_open { barrier() } else { 0 } };
        let sealed = may_write.then(|| log.take(store, now, false)).flatten();
        if sealed.is_some() {
            (self.idle_at, self.is_idle) = (Some(now + IDLE_AFTER), false);
        } else if out.len() > 0 {
            self.idle_at.get_or_insert(now + IDLE_AFTER);
        }
        if is_logged {
            self.checkpoint_if_due();
        }
        Ok((wait, sealed))
    }

    /// The next outputs that may leave.
    pub(crate) fn release(&mut self) -> Option<Packets> {
        self.stream.out.release(self.committed)
    }

    pub(crate) fn is_over(&self, wait: Wait) -> bool {
        self.stream.out.is_over(wait, self.committed)
    }

    /// Says whether it is time to give back buffers.
    pub(crate) fn take_idleness(&mut self, now: Time) -> bool {
        let is_new = self.idle_at.take_if(|idle_at| *idle_at <= now).is_some();
        if is_new {
            self.is_idle = true;
            self.stream.out.shrink();
            self.stream.scratch = Default::default();
        }
        is_new
    }

    /// Disk work to do beside the stream. Call it at the end of a step.
    pub(crate) fn upkeep(&mut self, now: Time) -> Option<Job> {
        self.upkeep_at.take_if(|upkeep_at| *upkeep_at <= now);
        if self.upkeep_at.is_some() {
            return None;
        }
        let (is_idle, stream_now) = (self.is_idle, self.clock.at(now));
        let stream = &mut self.stream;
        let job = stream.store.upkeep(is_idle).or_else(|| {
            // Looking for work may be what makes the store want a checkpoint.
            let is_logged = stream.store.open_batch_len() == 0 && stream.retry_at <= stream_now;
            (is_logged && stream.store.wants_checkpoint()).then(|| stream.checkpoint())?;
            stream.store.upkeep(is_idle)
        });
        // Idle work drops the buffers that readers use, so it is not asked for at every step.
        if job.is_none() && std::mem::take(&mut self.is_idle) && stream.store.has_idle_work() {
            self.idle_at = Some(now + IDLE_AFTER);
        }
        job
    }

    pub(crate) fn finish_upkeep(&mut self, done: JobDone, now: Time) -> Result<(), StoreError> {
        match self.stream.store.finish_upkeep(done) {
            Err(error) if error.is_transient() => {
                if !std::mem::replace(&mut self.upkeep_is_failing, true) {
                    tracing::warn!("Stream {} cannot tidy its files: {error}", self.stream.label());
                }
                self.upkeep_at = Some(now + RETRY);
                Ok(())
            }
            result => {
                self.upkeep_is_failing = false;
                result
            }
        }
    }

    /// When it next wants a step. The end of a write or a job brings one anyway.
    pub(crate) fn deadline(&self, no_upkeep: bool) -> Option<Time> {
        let leads = self.role == Role::Leading;
        let stream = leads.then(|| self.stream.deadline()).flatten().map(|at| self.clock.when(at));
        let postponed = self.postponed.deadline().filter(|_| leads);
        let upkeep = self.upkeep_at.filter(|_| !no_upkeep);
        [stream, postponed, upkeep, self.idle_at].into_iter().flatten().min()
    }

    /// Blocks until everything is synced. With `checkpoint`, the next start has nothing to replay.
    /// No write or job may be out.
    pub(crate) fn close(
        &mut self,
        why: Closing,
        checkpoint: bool,
        log: &mut dyn Log,
        now: Time,
        cx: &mut Context<'_>,
    ) -> Result<(), Fault> {
        if self.role == Role::Leading {
            self.stream.with_consumers(cx, |all, turn| all.closing(why, turn));
            if why == Closing::StreamDeleted {
                self.stream.end_feeds(cx);
            }
        }
        let newest = self.newest_batch();
        self.stream.out.end_step(newest);
        while let Some(sealed) = log.take(&mut self.stream.store, now, true) {
            self.finish_write(sealed.write.run(), log, now)?;
        }
        while let Some(Event::Committed(index)) = self.stream.poll_log(log, now)? {
            self.commit(index);
        }
        if checkpoint && self.committed == newest && self.newest_batch() == newest {
            if newest > self.opened_at {
                self.stream.checkpoint();
            }
            // The log is whole without this, so a full disk only makes the next start slower.
            self.is_idle = true;
            for _ in 0..MAX_CLOSING_JOBS {
                let Some(job) = self.upkeep(now) else { break };
                self.finish_upkeep(job.run(), now)?;
            }
        }
        Ok(())
    }
}
