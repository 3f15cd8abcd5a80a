//! This server's replica of the metadata log: a [`Group`], its store, and the notes that wait to be
//! committed. Only what is committed reaches the [`Catalog`].

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use gnatwire_jetstream::seam::{Event, Fold, Log, Scheduler, Status, Waker};
use gnatwire_store::{BadNote, JobDone, Replay, Store, StoreError, Time, Written};
use parking_lot::Mutex;

use super::beacon::Stage;
use super::catalog::Catalog;
use super::record::Change;
use crate::{Group, GroupHandle, GroupOptions, Peers};

const MAX_CLOSING_JOBS: usize = 4;
const RETRY: Duration = Duration::from_millis(500);
/// A restart knows only its checkpoint to be committed, so one follows every change within this time.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Follows,
    Leads,
    Drains,
}

pub(super) struct Ledger {
    pub handle: GroupHandle,
    pub role: Role,
    /// How far its group has come. Unknown until the log has been opened.
    pub stage: Option<Stage>,
    /// The last read barrier that has been passed.
    pub passed: u64,
    /// Why the log is not open.
    pub trouble: Option<String>,
    group: Group,
    store: Option<Store>,
    notes: Notes,
    scheduler: Scheduler,
    waker: Waker,
    done: Arc<Mutex<(Option<Written>, Option<JobDone>)>>,
    write_out: bool,
    job_out: bool,
    open_at: Time,
    upkeep_at: Time,
    checkpoint_at: Time,
}

#[derive(Default)]
struct Notes {
    restored: Vec<Change>,
    /// The changes that are not known to be committed, with their batches.
    tail: VecDeque<(u64, Change)>,
    /// What the next checkpoint has to hold.
    unsaved: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl Ledger {
    pub(super) fn new(
        peers: &Peers,
        options: GroupOptions,
        scheduler: &Scheduler,
        waker: &Waker,
    ) -> Self {
        let handle = GroupHandle::new(waker.clone());
        Self {
            group: Group::new(peers, options, &handle, waker.clone()),
            handle,
            role: Role::Follows,
            stage: None,
            passed: 0,
            trouble: None,
            store: None,
            notes: Notes::default(),
            scheduler: scheduler.clone(),
            waker: waker.clone(),
            done: Arc::default(),
            write_out: false,
            job_out: false,
            open_at: Time(0),
            upkeep_at: Time(0),
            checkpoint_at: Time(0),
        }
    }

    pub(super) fn status(&self, now: Time) -> Option<Status> {
        self.group.status(now)
    }

    /// Takes in what the disk and the group have done, and says whether a leadership has ended.
    pub(super) fn follow(&mut self, catalog: &mut Catalog, now: Time) -> bool {
        let led = self.role != Role::Follows;
        match self.try_follow(catalog, now) {
            Ok(true) => return false,
            Ok(false) => self.shut(now),
            Err(error) => self.fail(&error.to_string(), now),
        }
        led
    }

    /// Says whether the store may stay open.
    fn try_follow(&mut self, catalog: &mut Catalog, now: Time) -> Result<bool, StoreError> {
        let (written, job) = self.take_done();
        let (written, job) = if self.store.is_some() { (written, job) } else { (None, None) };
        if self.store.is_none() && self.is_quiet() && self.open_at <= now {
            self.open(catalog, now)?;
        }
        let Some(store) = &mut self.store else { return Ok(true) };
        if let Some(written) = written {
            self.group.written(store.finish_write(written)?, now);
        }
        match job.map(|job| store.finish_upkeep(job)) {
            Some(Err(error)) if error.is_transient() => self.upkeep_at = now + RETRY,
            other => other.unwrap_or(Ok(()))?,
        }
        while let Some(event) = self.group.poll(store, &mut self.notes, now)? {
            match event {
                Event::Committed(index) => {
                    store.set_committed(index);
                    self.notes.commit(index, catalog);
                }
                Event::Elected { term } => {
                    store.set_term(term);
                    self.role = Role::Leads;
                }
                Event::Passed(barrier) => self.passed = self.passed.max(barrier),
                Event::Draining => self.role = Role::Drains,
                Event::Resumed => self.role = Role::Leads,
                Event::Deposed | Event::Reopen => return Ok(false),
                Event::WantsCheckpoint => self.notes.save(store),
                Event::QuorumLost => tracing::warn!("JetStream's metadata group has no leader"),
            }
        }
        let has_records = !catalog.members.is_empty() || !self.notes.tail.is_empty();
        let has_streams = !catalog.sitings.is_empty()
            || self.notes.tail.iter().any(|(_, change)| matches!(change, Change::Stream { .. }));
        self.stage = self.stage.max(Some(match store.last_batch() {
            _ if has_streams => Stage::InUse,
            _ if has_records => Stage::Settled,
            0 => Stage::Founding,
            _ => Stage::Begun,
        }));
        Ok(true)
    }

    fn take_done(&mut self) -> (Option<Written>, Option<JobDone>) {
        let (written, job) = std::mem::take(&mut *self.done.lock());
        self.write_out &= written.is_none();
        self.job_out &= job.is_none();
        (written, job)
    }

    fn is_quiet(&self) -> bool {
        !self.write_out && !self.job_out
    }

    fn open(&mut self, catalog: &mut Catalog, now: Time) -> Result<(), StoreError> {
        self.notes.reset();
        let store = self.group.open(&mut self.notes, now)?;
        let restored = std::mem::take(&mut self.notes.restored);
        if store.checkpoint_index() > catalog.applied {
            catalog.replace(store.checkpoint_index(), restored);
        }
        (self.store, self.trouble) = (Some(store), None);
        Ok(())
    }

    /// Drops the store, which is opened again as soon as nothing is out.
    fn shut(&mut self, now: Time) {
        self.role = Role::Follows;
        if self.store.take().is_some() {
            self.group.closed(now);
        }
    }

    pub(super) fn fail(&mut self, why: &str, now: Time) {
        if self.trouble.replace(why.to_owned()).as_deref() != Some(why) {
            tracing::error!("JetStream's metadata log has stopped: {why}");
        }
        self.shut(now);
        self.open_at = now + RETRY;
    }

    /// Drops the store for good once no disk work is out, and says whether it has.
    pub(super) fn close(&mut self, now: Time) -> bool {
        self.role = Role::Follows;
        let (written, job) = self.take_done();
        let is_quiet = self.is_quiet();
        let Some(store) = &mut self.store else { return is_quiet };
        let mut is_sound = written.is_none_or(|written| store.finish_write(written).is_ok())
            && job.is_none_or(|job| store.finish_upkeep(job).is_ok());
        if is_sound && !is_quiet {
            return false;
        } else if is_sound && self.notes.tail.is_empty() && !self.notes.unsaved.is_empty() {
            self.notes.save(store);
        }
        // The log is whole without a last checkpoint, so a failure only makes the next start wait.
        for _ in 0..MAX_CLOSING_JOBS {
            is_sound = is_sound
                && store.upkeep(false).is_some_and(|job| store.finish_upkeep(job.run()).is_ok());
        }
        self.shut(now);
        is_quiet
    }

    /// The last batch here, committed or not.
    pub(super) fn last_index(&self) -> Option<u64> {
        self.store.as_ref().map(Store::last_batch)
    }

    /// The batch that a change would join now, if this server may decide and the catalog reflects
    /// all that it has decided.
    pub(super) fn next_index(&self) -> Option<u64> {
        let is_free = self.role == Role::Leads && self.notes.tail.is_empty();
        self.store.as_ref().filter(|_| is_free).map(Store::open_index)
    }

    /// Logs all of `changes` or none. Those that only `free` space are taken on a full disk too.
    pub(super) fn propose(&mut self, changes: &[Change], free: bool) -> Result<(), StoreError> {
        let store = self.store.as_mut().ok_or(StoreError::Stopped)?;
        let notes: Vec<_> = changes.iter().map(|it| it.encode(store.open_index())).collect();
        match free {
            _ if notes.is_empty() => {}
            true => store.note_frees_space(),
            false => store.check_room(2 * notes.iter().map(Vec::len).sum::<usize>())?,
        }
        for (change, note) in changes.iter().zip(notes) {
            store.note(&note);
            self.notes.add(store.open_index(), change.clone(), note);
        }
        Ok(())
    }

    pub(super) fn barrier(&mut self) -> u64 {
        self.group.barrier()
    }

    /// Starts the next write and the next job, and says when it wants another step.
    pub(super) fn finish(&mut self, now: Time) -> Option<Time> {
        let Some(store) = &mut self.store else { return self.is_quiet().then_some(self.open_at) };
        if !self.write_out
            && let Some(sealed) = self.group.take(store, now, false)
        {
            self.write_out = true;
            let (done, waker) = (Arc::clone(&self.done), self.waker.clone());
            self.scheduler.spawn_disk_work(move || {
                let written = sealed.write.run();
                done.lock().0 = Some(written);
                waker.wake();
            });
        }
        let is_unsaved = !self.notes.unsaved.is_empty() && self.notes.tail.is_empty();
        let is_due = is_unsaved && self.checkpoint_at <= now;
        if store.open_batch_len() == 0 && (is_due || store.wants_checkpoint()) {
            self.notes.save(store);
            self.checkpoint_at = now + CHECKPOINT_INTERVAL;
        }
        // Changes are rare, so every moment is an idle one.
        if !self.job_out
            && self.upkeep_at <= now
            && let Some(job) = store.upkeep(true)
        {
            self.job_out = true;
            let (done, waker) = (Arc::clone(&self.done), self.waker.clone());
            self.scheduler.spawn_disk_work(move || {
                let ended = job.run();
                done.lock().1 = Some(ended);
                waker.wake();
            });
        }
        // The council's own tick comes often enough for checkpoints and upkeep.
        self.group.deadline()
    }
}

impl Notes {
    fn add(&mut self, index: u64, change: Change, note: Vec<u8>) {
        self.unsaved.insert(change.key(), Some(note).filter(|_| !change.forgets()));
        self.tail.push_back((index, change));
    }

    fn commit(&mut self, committed: u64, catalog: &mut Catalog) {
        while let Some((index, change)) = self.tail.pop_front_if(|it| it.0 <= committed) {
            // A log that has been opened again repeats what the catalog has.
            if index > catalog.applied {
                catalog.follow(index, change);
            }
        }
        catalog.applied = catalog.applied.max(committed);
    }

    fn save(&mut self, store: &mut Store) {
        store.checkpoint(std::mem::take(&mut self.unsaved).into_iter().collect());
    }
}

impl Replay for Notes {
    fn restore(&mut self, _key: &[u8], blob: &[u8]) -> Result<(), BadNote> {
        self.restored.push(Change::decode(blob)?.1);
        Ok(())
    }

    fn note(&mut self, note: &[u8]) -> Result<(), BadNote> {
        let (index, change) = Change::decode(note)?;
        self.add(index, change, note.to_vec());
        Ok(())
    }
}

impl Fold for Notes {
    fn reset(&mut self) {
        *self = Self::default();
    }
}
