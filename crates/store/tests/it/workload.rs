//! A seeded mix of everything that a caller does, with writes and jobs left out across other calls.

use std::collections::BTreeSet;

use fastrand::Rng;
use gnatwire_store::{Job, JobDone, Replay, Sequence, Store, StoreError, Time, Write, Written};

use crate::model::{Message, Model, random_filter, random_subject, size};

pub(crate) struct Workload {
    pub(crate) store: Store,
    pub(crate) model: Model,
    /// The model as of each batch; the first is from before any.
    pub(crate) history: Vec<Model>,
    /// The last batch that was reported synced.
    pub(crate) synced: u64,
    pub(crate) rng: Rng,
    /// Out of 100, beside about 12 for removals.
    pub(crate) appends: u8,
    changed: BTreeSet<u8>,
    write: Option<(Write, bool)>,
    written: Option<(Written, bool)>,
    job: Option<Job>,
    done: Option<JobDone>,
}

impl Workload {
    pub(crate) fn new(store: Store, seed: u64) -> Self {
        Self::resume(store, vec![Model::default()], seed)
    }

    /// Carries on with a store that has been opened at one of the batches of `history`.
    pub(crate) fn resume(mut store: Store, mut history: Vec<Model>, seed: u64) -> Self {
        store.set_compression(seed % 2 == 1);
        let synced = store.open_index() - 1;
        history.truncate(synced as usize + 1);
        let (model, rng) = (history[synced as usize].clone(), Rng::with_seed(seed));
        let (changed, write, written, job, done) = ((0..4).collect(), None, None, None, None);
        Self { store, model, history, synced, rng, appends: 35, changed, write, written, job, done }
    }

    pub(crate) fn run(&mut self, steps: usize) -> Result<(), StoreError> {
        (0..steps).try_for_each(|_| self.step())
    }

    pub(crate) fn step(&mut self) -> Result<(), StoreError> {
        if self.rng.u8(..100) < self.appends {
            return self.append();
        }
        match self.rng.u8(..100) {
            0..18 => self.remove()?,
            18 => self.purge()?,
            19..21 => {
                let far = self.rng.u8(..8) == 0;
                let next = self.model.last + self.rng.u64(..if far { 9000 } else { 4 });
                self.store.skip_to(Sequence(next));
                self.model.last = self.model.last.max(next.saturating_sub(1));
            }
            21..26 => {
                let note = [self.rng.u8(..4), self.rng.u8(..)];
                let note = &note[..if self.rng.u8(..4) == 0 { 1 } else { 2 }];
                self.store.note(note);
                self.model.counters.note(note).unwrap();
                self.changed.insert(note[0]);
            }
            26 => self.checkpoint(),
            27..60 => self.advance_write()?,
            _ => self.advance_job()?,
        }
        Ok(())
    }

    pub(crate) fn append(&mut self) -> Result<(), StoreError> {
        let rng = &mut self.rng;
        let time = Time((self.model.last_time.0 + rng.u64(..4)).saturating_sub(1));
        let len = if rng.u8(..40) == 0 { 700 } else { rng.usize(..40) };
        let message = Message {
            time: time.max(self.model.last_time),
            subject: random_subject(rng),
            headers: if rng.u8(..4) == 0 { b"NATS/1.0\r\n\r\n".to_vec() } else { Vec::new() },
            payload: (0..len).map(|_| rng.u8(..)).collect(),
        };
        self.store.check_room(size(&self.store, &message) as usize)?;
        let seq = self.store.append(
            time,
            message.subject.as_bytes(),
            &message.headers,
            &message.payload,
        )?;
        (self.model.last, self.model.last_time) = (self.model.last + 1, message.time);
        assert_eq!(seq.0, self.model.last);
        self.model.messages.insert(seq.0, message);
        Ok(())
    }

    fn remove(&mut self) -> Result<(), StoreError> {
        let mut present = self.model.messages.keys().copied();
        let seq = match self.rng.u8(..8) {
            0 | 1 => present.next(),
            2 => present.next_back(),
            3 => Some(self.rng.u64(..self.model.last + 2)),
            _ => self.rng.choice(present),
        };
        let seq = seq.unwrap_or(0);
        let removed = self.store.remove(Sequence(seq), self.rng.u8(..12) == 0)?;
        let expected = self.model.messages.remove(&seq);
        let expected = expected.map(|it| (size(&self.store, &it), it.subject.into_bytes()));
        assert_eq!(removed.map(|it| (it.size, it.subject().to_vec())), expected);
        Ok(())
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        let filter = (self.rng.u8(..4) > 0).then(|| random_filter(&mut self.rng));
        let below =
            self.rng.choice(self.model.messages.keys().copied()).filter(|_| self.rng.u8(..4) > 0);
        let below = below.unwrap_or(u64::MAX);
        let mut doomed = self.model.matching(filter.as_slice());
        doomed.retain(|&seq| seq < below);
        assert_eq!(self.store.purge(filter.as_ref(), Sequence(below))?, doomed.len() as u64);
        self.model.messages.retain(|seq, _| !doomed.contains(seq));
        Ok(())
    }

    fn note_batch(&mut self) {
        if self.history.len() < self.store.open_index() as usize {
            self.history.push(self.model.clone());
        }
    }

    pub(crate) fn checkpoint(&mut self) {
        let blob = |key| (vec![key], self.model.counters.0.get(&key).map(|&count| vec![count]));
        self.store.checkpoint(std::mem::take(&mut self.changed).into_iter().map(blob).collect());
        self.note_batch();
    }

    fn advance_write(&mut self) -> Result<(), StoreError> {
        if let Some((write, sync)) = self.write.take() {
            self.written = Some((write.run(), sync));
        } else if let Some((written, sync)) = self.written.take() {
            let index = self.store.finish_write(written)?;
            self.store.set_committed(index);
            self.synced = if sync { index } else { self.synced };
        } else {
            let sync = self.rng.u8(..4) > 0;
            self.write = self.store.seal(sync).map(|write| (write, sync));
            self.note_batch();
        }
        Ok(())
    }

    fn advance_job(&mut self) -> Result<(), StoreError> {
        if let Some(job) = self.job.take() {
            self.done = Some(job.run());
        } else if let Some(done) = self.done.take() {
            self.store.finish_upkeep(done)?;
        } else if self.store.wants_checkpoint() && self.rng.bool() {
            self.checkpoint();
        } else {
            self.job = self.store.upkeep(self.rng.u8(..4) == 0);
        }
        Ok(())
    }

    /// Finishes what is out, and commits. With `idle`, does all upkeep too.
    pub(crate) fn drain(&mut self, idle: bool) -> Result<(), StoreError> {
        while self.write.is_some() || self.written.is_some() {
            self.advance_write()?;
        }
        while self.job.is_some() || self.done.is_some() {
            self.advance_job()?;
        }
        for _ in 0..20 {
            self.synced = if idle { self.store.settle()? } else { self.store.commit()? };
            self.note_batch();
            if !(idle && self.store.has_idle_work()) {
                return Ok(());
            }
            if self.store.wants_checkpoint() {
                self.checkpoint();
            }
        }
        panic!("idle work does not end");
    }
}
