//! How everything reaches the council: by a queue, and a step on the pool.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use gnatwire_jetstream::Trouble;
use gnatwire_jetstream::seam::{Call, Directory, Scheduler, Waker};
use gnatwire_store::LogId;
use parking_lot::Mutex;

use super::council::Council;
use super::replicas::End;

/// How many requests of one account may wait in one place, and how many bytes of them.
const MAX_CALLS: usize = 10_000;
const MAX_CALL_BYTES: usize = 32 << 20;

pub(crate) struct Post {
    me: Weak<Self>,
    scheduler: Scheduler,
    state: Mutex<State>,
    /// Whether no server can still be passing on requests in case they were missed.
    pub(super) is_steady: AtomicBool,
    /// Absent before the start, and after the end.
    pub(crate) council: Mutex<Option<Council>>,
}

#[derive(Default)]
struct State {
    mail: Mail,
    load: Load,
    is_running: bool,
    is_woken: bool,
    is_closing: bool,
}

#[derive(Default)]
pub(super) struct Mail {
    pub calls: Vec<Call>,
    /// The streams whose groups have changed.
    pub stirred: BTreeSet<LogId>,
    pub finished: Vec<(LogId, End)>,
    pub accounts_changed: bool,
    pub retire: bool,
}

/// Counts the requests that wait, account by account.
#[derive(Default)]
pub(super) struct Load(BTreeMap<String, (usize, usize)>);

impl Load {
    /// Counts `call`, if there is room for it.
    pub(super) fn add(&mut self, call: &Call) -> bool {
        let (calls, bytes) = self.0.entry(call.account().to_owned()).or_default();
        let has_room = *calls < MAX_CALLS && *bytes < MAX_CALL_BYTES;
        if has_room {
            (*calls, *bytes) = (*calls + 1, *bytes + call.as_bytes().len());
        }
        has_room
    }

    pub(super) fn remove(&mut self, call: &Call) {
        match self.0.get_mut(call.account()) {
            Some((calls @ 2.., bytes)) => {
                (*calls, *bytes) = (*calls - 1, bytes.saturating_sub(call.as_bytes().len()));
            }
            _ => drop(self.0.remove(call.account())),
        }
    }
}

impl Post {
    /// It takes mail, and runs nothing until it is [opened](Self::open).
    pub(crate) fn new(scheduler: &Scheduler) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            me: Weak::clone(me),
            scheduler: scheduler.clone(),
            state: Mutex::new(State { is_running: true, ..State::default() }),
            is_steady: AtomicBool::new(false),
            council: Mutex::default(),
        })
    }

    pub(crate) fn open(self: &Arc<Self>, council: Council) {
        *self.council.lock() = Some(council);
        let post = Arc::clone(self);
        self.scheduler.on_halt(move || {
            let (council, mail) = (post.council.lock().take(), post.take());
            drop((council, mail));
        });
        self.state.lock().is_running = false;
        self.send(|_| {});
    }

    pub(crate) fn waker(&self) -> Waker {
        self.waker_with(|_| {})
    }

    pub(super) fn waker_with(&self, write: impl Fn(&mut Mail) + Send + Sync + 'static) -> Waker {
        let post = Weak::clone(&self.me);
        Waker::new(move || post.upgrade().iter().for_each(|post| post.send(&write)))
    }

    pub(crate) fn retire(&self) {
        self.send(|mail| mail.retire = true);
    }

    pub(super) fn send(&self, write: impl FnOnce(&mut Mail)) {
        let mut state = self.state.lock();
        write(&mut state.mail);
        state.is_woken = true;
        let is_running = std::mem::replace(&mut state.is_running, true);
        drop(state);
        if !is_running {
            self.spawn();
        }
    }

    fn spawn(&self) {
        if let Some(post) = self.me.upgrade() {
            self.scheduler.spawn(move || post.run());
        }
    }

    fn take(&self) -> (Mail, bool) {
        let mut state = self.state.lock();
        (state.is_woken, state.load) = (false, Load::default());
        (std::mem::take(&mut state.mail), state.is_closing)
    }

    fn run(&self) {
        let (mail, is_closing) = self.take();
        let mut council = self.council.lock();
        let ended = council.take_if(|council| !council.step(mail, is_closing));
        let is_gone = council.is_none();
        drop(council);
        ended.into_iter().for_each(Council::stop);
        let mut state = self.state.lock();
        // Once the council has gone, it stays marked as running, and so is never run.
        state.is_running = state.is_woken || is_gone;
        if state.is_woken && !is_gone {
            drop(state);
            self.spawn();
        }
    }
}

impl Directory for Post {
    fn receive(&self, call: Call) -> Result<(), Call> {
        let mut state = self.state.lock();
        if state.is_closing {
            // Another server may answer it.
            return Ok(());
        } else if !state.load.add(&call) {
            return Err(call);
        }
        state.mail.calls.push(call);
        drop(state);
        self.send(|_| {});
        Ok(())
    }

    fn is_steady(&self) -> bool {
        self.is_steady.load(Relaxed)
    }

    fn accounts_changed(&self) {
        self.send(|mail| mail.accounts_changed = true);
    }

    fn readiness(&self) -> Result<(), String> {
        let is_closing = self.state.lock().is_closing;
        let council = self.council.lock();
        let council = council.as_ref().filter(|_| !is_closing);
        council.ok_or("JetStream has been closed")?.readiness()
    }

    fn troubles(&self) -> Vec<Trouble> {
        self.council.lock().as_ref().map(Council::troubles).unwrap_or_default()
    }

    fn close(&self) {
        self.state.lock().is_closing = true;
        self.send(|_| {});
    }
}
