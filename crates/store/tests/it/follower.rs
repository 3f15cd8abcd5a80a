//! A replica that follows a [`Workload`], by batches where it can and by a fill where it cannot.

use std::path::Path;
use std::sync::Arc;

use gnatwire_store::{Ballot, Capture, FaultyDisk, Folder, Sequence, Standing, Store, StoreError};

use crate::model::{Counters, Model, contents};
use crate::rig::{ID, folder, tiny};
use crate::workload::Workload;

pub(crate) const SOUND: Ballot =
    Ballot { term: 1, vote: 9, standing: Standing::Sound, alone: false };

pub(crate) fn leader_in(folder: &Folder, seed: u64) -> Workload {
    let mut store = folder.open_replica(ID, None, &mut ()).unwrap().0;
    store.set_term(1);
    Workload::new(store, seed)
}

pub(crate) fn leader(seed: u64) -> Workload {
    leader_in(&folder(&FaultyDisk::new(seed), tiny()), seed)
}

/// A committed capture of the messages after `after`.
pub(crate) fn capture(leader: &mut Workload, after: Sequence) -> Capture {
    let capturing = leader.store.capture(after);
    leader.checkpoint();
    leader.drain(false).unwrap();
    capturing.get().unwrap().clone()
}

pub(crate) struct Follower {
    pub(crate) folder: Folder,
    pub(crate) store: Store,
    pub(crate) ballot: Ballot,
    pub(crate) counters: Counters,
    pub(crate) fills: u32,
}

impl Follower {
    pub(crate) fn new(folder: Folder) -> Self {
        let follower = Self::open(folder, None).unwrap();
        follower.folder.save_ballot(ID, SOUND).unwrap();
        follower
    }

    pub(crate) fn boot(disk: &FaultyDisk) -> Result<Self, StoreError> {
        let folder = Folder::open(Arc::new(disk.clone()), Path::new("/data"), tiny());
        Self::open(folder.map_err(std::io::Error::other)?, None)
    }

    fn open(folder: Folder, up_to: Option<u64>) -> Result<Self, StoreError> {
        let mut counters = Counters::default();
        let (store, ballot) = folder.open_replica(ID, up_to, &mut counters)?;
        Ok(Self { folder, store, ballot, counters, fills: 0 })
    }

    pub(crate) fn reopen(&mut self, up_to: Option<u64>) -> Result<(), StoreError> {
        *self = Self { fills: self.fills, ..Self::open(self.folder.clone(), up_to)? };
        Ok(())
    }

    /// Appends the next few batches without writing them. False if the leader has none to give.
    pub(crate) fn append(&mut self, leader: &mut Store) -> Result<bool, StoreError> {
        let batches = leader.batches(self.store.open_index(), 900).unwrap();
        batches.iter().try_for_each(|batch| self.store.append_batch(batch, &mut self.counters))?;
        Ok(!batches.is_empty())
    }

    pub(crate) fn write(&mut self) -> Result<(), StoreError> {
        let written = self.store.seal(true).map(|write| self.store.finish_write(write.run()));
        written.transpose().map(drop)
    }

    pub(crate) fn upkeep(&mut self, committed: u64, idle: bool) -> Result<(), StoreError> {
        self.store.set_committed(committed);
        loop {
            if self.store.wants_checkpoint() {
                let blob = |key| (vec![key], self.counters.0.get(&key).map(|&count| vec![count]));
                self.store.checkpoint((0..4).map(blob).collect());
            }
            match self.store.upkeep(idle) {
                Some(job) => self.store.finish_upkeep(job.run())?,
                None if self.store.wants_checkpoint() => {}
                None => return Ok(()),
            }
        }
    }

    /// Stages all that the leader has committed.
    pub(crate) fn stage(&mut self, leader: &mut Store) -> Result<Sequence, StoreError> {
        let mut through = self.store.staged_through()?;
        while through < leader.committed_sequence() {
            through = self.store.stage(&leader.records(through, 700).unwrap())?;
        }
        Ok(through)
    }

    pub(crate) fn fill(&mut self, leader: &mut Workload) -> Result<(), StoreError> {
        let through = self.stage(&mut leader.store)?;
        self.store.install(&capture(leader, through).bytes)?;
        self.fills += 1;
        self.reopen(None)
    }

    pub(crate) fn catch_up(&mut self, leader: &mut Workload) -> Result<(), StoreError> {
        while self.store.last_batch() < leader.store.last_batch() {
            if !self.append(&mut leader.store)? {
                self.fill(leader)?;
            }
            self.write()?;
            self.upkeep(leader.store.committed(), false)?;
        }
        Ok(())
    }

    /// Finds all damage, and patches it with the leader's messages.
    pub(crate) fn repair(&mut self, leader: &mut Store) {
        self.store.set_committed(leader.committed());
        assert_eq!(self.store.scrub(Sequence(0), usize::MAX).unwrap(), None);
        let mut records = Vec::new();
        for seq in self.store.damaged() {
            assert!(leader.copy_record(seq, &mut records).unwrap());
        }
        self.store.patch(&records).unwrap();
        assert!(!self.store.has_damage());
    }

    /// It must be as the leader was at the same batch.
    pub(crate) fn check(&mut self, history: &[Model]) {
        let model = &history[self.store.last_batch() as usize];
        assert_eq!(
            (&contents(&mut self.store), &self.counters),
            (&model.messages, &model.counters)
        );
        model.check_state(&self.store);
        assert!(self.store.lost().sequences.is_empty());
    }
}
