//! A stream joined to its log: batches go out, commits come back, and outputs are released.
//! It has no thread: disk work is handed to the caller.

use std::time::Duration;

use gnatwire_store::{Folder, Job, JobDone, Store, StoreError, Time, Written};

use super::records::Recovered;
use super::{Context, RETRY, Stream};
use crate::catalog::Entry;
use crate::consumer::{Closing, Consumers};
use crate::log::{Event, Log, Sealed};
use crate::packet::Packets;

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
    #[error("this server no longer leads the stream")]
    Deposed,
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

pub(crate) struct Replica {
    pub stream: Stream,
    log: Box<dyn Log>,
    leading: bool,
    committed: u64,
    /// The newest batch when the log was opened.
    opened_at: u64,
    /// When to give back buffers, and count as idle if nothing is written until then.
    idle_at: Option<Time>,
    /// Whether the store is working through what waits for a quiet moment.
    is_idle: bool,
    /// Upkeep failed, and is not tried again before this.
    upkeep_at: Option<Time>,
    upkeep_is_failing: bool,
}

impl Replica {
    pub(crate) fn create(entry: &Entry, store: Store, log: Box<dyn Log>) -> Self {
        Self::new(Stream::new(entry, store, Recovered::default()), log)
    }

    /// Folds the stream's log, as far as batch `up_to` if that is given.
    pub(crate) fn open(
        entry: &Entry,
        folder: &Folder,
        up_to: Option<u64>,
        log: Box<dyn Log>,
    ) -> Result<Self, StoreError> {
        let mut recovered = Recovered::default();
        let store = folder.open_log(entry.id, up_to, &mut recovered)?;
        Ok(Self::new(Stream::new(entry, store, recovered), log))
    }

    fn new(mut stream: Stream, log: Box<dyn Log>) -> Self {
        let committed = stream.store.open_index().saturating_sub(1);
        stream.store.set_committed(committed);
        Self {
            stream,
            log,
            leading: false,
            committed,
            opened_at: committed,
            idle_at: None,
            is_idle: false,
            upkeep_at: None,
            upkeep_is_failing: false,
        }
    }

    pub(crate) fn is_leading(&self) -> bool {
        self.leading
    }

    pub(crate) fn committed(&self) -> u64 {
        self.committed
    }

    /// The last batch that holds anything, sealed or not.
    pub(crate) fn newest_batch(&self) -> u64 {
        let store = &self.stream.store;
        store.open_index().saturating_sub(u64::from(store.open_batch_len() == 0))
    }

    #[inline]
    pub(crate) fn takes_input(&self) -> bool {
        self.leading && !self.stream.store.is_batch_full() && self.stream.out.len() < MAX_HELD_BYTES
    }

    pub(crate) fn finish_write(&mut self, written: Written, now: Time) -> Result<(), StoreError> {
        let index = self.stream.store.finish_write(written)?;
        self.log.written(index, now);
        Ok(())
    }

    /// Acts on what the log reports, and says whether this server has just become the leader.
    pub(crate) fn follow_log(
        &mut self,
        entry: &Entry,
        cx: &mut Context<'_>,
    ) -> Result<bool, Fault> {
        let mut elected = false;
        while let Some(event) = self.log.poll(cx.now) {
            match event {
                Event::Committed(index) => self.commit(index),
                Event::Passed(barrier) => self.stream.out.pass_barrier(barrier),
                Event::Elected { term } => {
                    (self.leading, elected) = (true, true);
                    self.idle_at = Some(cx.now + IDLE_AFTER);
                    self.stream.store.set_term(term);
                    self.stream.with_consumers(cx, Consumers::recovered);
                    self.stream.adopt(&entry.config, cx)?;
                }
                Event::Deposed => return Err(Fault::Deposed),
            }
        }
        Ok(elected)
    }

    fn commit(&mut self, index: u64) {
        self.committed = index;
        self.stream.store.set_committed(index);
    }

    pub(crate) fn begin_step(
        &mut self,
        has_input: bool,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        if has_input {
            self.idle_at.get_or_insert(cx.now + IDLE_AFTER);
        }
        if self.leading { self.stream.begin_step(cx) } else { Ok(()) }
    }

    /// Ends a step, and seals its batch if `may_write`.
    pub(crate) fn end_step(
        &mut self,
        may_write: bool,
        cx: &mut Context<'_>,
    ) -> Result<Option<Sealed>, StoreError> {
        let is_logged = !self.leading || self.stream.end_step(cx)?;
        let newest = self.newest_batch();
        let Self { stream, log, .. } = self;
        stream.out.set_barrier(|| log.barrier());
        stream.out.end_step(newest);
        let sealed = may_write.then(|| log.take(&mut stream.store, cx.now, false)).flatten();
        if is_logged && stream.store.open_batch_len() == 0 && stream.store.wants_checkpoint() {
            stream.checkpoint();
        }
        if sealed.is_some() {
            (self.idle_at, self.is_idle) = (Some(cx.now + IDLE_AFTER), false);
        } else if stream.out.len() > 0 {
            self.idle_at.get_or_insert(cx.now + IDLE_AFTER);
        }
        Ok(sealed)
    }

    /// The next outputs that may leave.
    pub(crate) fn release(&mut self) -> Option<Packets> {
        self.stream.out.release(self.committed)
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
        let is_idle = self.is_idle;
        let stream = &mut self.stream;
        let job = stream.store.upkeep(is_idle).or_else(|| {
            // Looking for work may be what makes the store want a checkpoint.
            let is_logged = stream.store.open_batch_len() == 0 && stream.retry_at <= now;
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
    pub(crate) fn deadline(&self, write_out: bool, no_upkeep: bool) -> Option<Time> {
        let stream = self.stream.deadline().filter(|_| self.leading);
        let log = self.log.deadline().filter(|_| !write_out);
        let upkeep = self.upkeep_at.filter(|_| !no_upkeep);
        [stream, log, upkeep, self.idle_at].into_iter().flatten().min()
    }

    /// Blocks until everything is synced. With `checkpoint`, the next start has nothing to replay.
    /// No write or job may be out.
    pub(crate) fn close(
        &mut self,
        why: Closing,
        checkpoint: bool,
        cx: &mut Context<'_>,
    ) -> Result<(), Fault> {
        if self.leading {
            self.stream.with_consumers(cx, |consumers, turn| consumers.closing(why, turn));
        }
        let newest = self.newest_batch();
        self.stream.out.end_step(newest);
        while let Some(sealed) = self.log.take(&mut self.stream.store, cx.now, true) {
            self.finish_write(sealed.write.run(), cx.now)?;
        }
        while let Some(Event::Committed(index)) = self.log.poll(cx.now) {
            self.commit(index);
        }
        if checkpoint && self.committed == newest {
            if newest > self.opened_at {
                self.stream.checkpoint();
            }
            // The log is whole without this, so a full disk only makes the next start slower.
            self.is_idle = true;
            for _ in 0..MAX_CLOSING_JOBS {
                let Some(job) = self.upkeep(cx.now) else { break };
                self.finish_upkeep(job.run(), cx.now)?;
            }
        }
        Ok(())
    }
}
