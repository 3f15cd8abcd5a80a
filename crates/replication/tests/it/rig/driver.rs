//! The least that drives a log: it stores numbers, and knows which of them are committed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use gnatwire_jetstream::seam::{Event, Fold, Log, Waker};
use gnatwire_replication::{Group, GroupHandle, GroupOptions, Peers};
use gnatwire_store::{BadNote, Replay, Sequence, Store, StoreError, Time, Write};

struct NoNotes;

impl Replay for NoNotes {
    fn restore(&mut self, _: &[u8], _: &[u8]) -> Result<(), BadNote> {
        Ok(())
    }

    fn note(&mut self, _: &[u8]) -> Result<(), BadNote> {
        Ok(())
    }
}

impl Fold for NoNotes {
    fn reset(&mut self) {}
}

pub(crate) struct Driver {
    pub group: Group,
    pub handle: GroupHandle,
    pub store: Option<Store>,
    pub decides: bool,
    pub events: Vec<Event>,
    pub steps: usize,
    /// How long a write takes.
    pub disk_delay: Duration,
    /// Numbers that are stored, each with its batch, and those of them that have been committed.
    waiting: Vec<(u64, u64)>,
    pub acknowledged: Vec<u64>,
    write: Option<(Time, Write)>,
    is_woken: Arc<AtomicBool>,
}

impl Driver {
    pub(crate) fn new(peers: &Peers, options: GroupOptions) -> Self {
        let (handle, is_woken) = (GroupHandle::default(), Arc::new(AtomicBool::new(true)));
        let flag = Arc::clone(&is_woken);
        Self {
            group: Group::new(
                peers,
                options,
                &handle,
                Waker::new(move || flag.store(true, Relaxed)),
            ),
            handle,
            store: None,
            decides: false,
            events: Vec::new(),
            steps: 0,
            disk_delay: Duration::from_millis(2),
            waiting: Vec::new(),
            acknowledged: Vec::new(),
            write: None,
            is_woken,
        }
    }

    pub(crate) fn store(&mut self) -> &mut Store {
        self.is_woken.store(true, Relaxed);
        self.store.as_mut().unwrap()
    }

    pub(crate) fn publish(&mut self, number: u64) {
        assert!(self.decides);
        let store = self.store();
        store.append(Time(1), b"n", b"", &number.to_le_bytes().repeat(40)).unwrap();
        let batch = store.open_index();
        self.waiting.push((batch, number));
    }

    pub(crate) fn numbers(&mut self) -> Vec<u64> {
        let store = self.store();
        let all = (1..=store.state().last.0).filter_map(|seq| {
            let stored = store.load(Sequence(seq)).unwrap()?;
            Some(u64::from_le_bytes(stored.payload[..8].try_into().unwrap()))
        });
        all.collect()
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        let now = self.is_woken.load(Relaxed).then_some(Time(0));
        [now, self.group.deadline(), self.write.as_ref().map(|it| it.0)].into_iter().flatten().min()
    }

    pub(crate) fn step(&mut self, now: Time) {
        self.is_woken.store(false, Relaxed);
        self.steps += 1;
        match self.serve(now) {
            Ok(true) => return,
            Ok(false) => {}
            Err(error) => assert!(!error.to_string().contains("internal error"), "{error}"),
        }
        (self.store, self.decides) = (None, false);
        self.waiting.clear();
        self.group.closed(now);
        self.is_woken.store(true, Relaxed);
    }

    /// Says whether the store stays open.
    fn serve(&mut self, now: Time) -> Result<bool, StoreError> {
        let written = self.write.take_if(|it| it.0 <= now).map(|it| it.1.run());
        let store = match &mut self.store {
            Some(store) => {
                if let Some(written) = written {
                    self.group.written(store.finish_write(written)?, now);
                }
                store
            }
            None if self.write.is_some() => return Ok(true),
            None => self.store.insert(self.group.open(&mut NoNotes, now).unwrap()),
        };
        while let Some(event) = self.group.poll(store, &mut NoNotes, now)? {
            self.events.push(event);
            match event {
                Event::Elected { .. } | Event::Resumed => self.decides = true,
                Event::Draining => self.decides = false,
                Event::Deposed | Event::Reopen => return Ok(false),
                Event::Committed(index) => {
                    store.set_committed(index);
                    let done = self.waiting.extract_if(.., |it| it.0 <= index);
                    self.acknowledged.extend(done.map(|it| it.1));
                }
                Event::Passed(_) | Event::WantsCheckpoint | Event::QuorumLost => {}
            }
        }
        if self.write.is_none() {
            let sealed = self.group.take(store, now, false);
            self.write = sealed.map(|sealed| (now + self.disk_delay, sealed.write));
        }
        if store.open_batch_len() == 0 && store.wants_checkpoint() {
            store.checkpoint(Vec::new());
            self.is_woken.store(true, Relaxed);
        }
        while let Some(job) = store.upkeep(false) {
            store.finish_upkeep(job.run())?;
        }
        Ok(true)
    }
}
