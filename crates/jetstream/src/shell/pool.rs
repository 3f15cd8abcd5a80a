//! The threads that do every stream's work. They start on demand and end when idle.
//!
//! The thread that rested last is woken first, so a light load stays on one warm thread and the
//! others run out their time. A stream has few tasks queued at most, which bounds the queue.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

const IDLE_TIME: Duration = Duration::from_secs(10);

type Task = Box<dyn FnOnce() + Send>;

pub(crate) struct Pool {
    state: Arc<Mutex<State>>,
    max_threads: usize,
    holds_disk_work: bool,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    /// Disk work that a simulator has yet to let happen.
    held: VecDeque<Task>,
    idle: Vec<Thread>,
    running: usize,
    /// Those of the running threads that wait for other tasks.
    waiting: usize,
    handles: Vec<JoinHandle<()>>,
    closed: bool,
    halted: bool,
}

impl Pool {
    pub(crate) fn new(max_threads: usize, holds_disk_work: bool) -> Self {
        Self { state: Arc::default(), max_threads, holds_disk_work }
    }

    /// Queues `task`, and says whether there is a thread to run it. If the system has none to give,
    /// the task waits until a later one gets a thread.
    pub(crate) fn spawn(&self, task: impl FnOnce() + Send + 'static) -> bool {
        let task = Box::new(task);
        let mut state = self.state.lock();
        if state.halted {
            return false;
        }
        state.tasks.push_back(task);
        if let Some(thread) = state.idle.pop() {
            drop(state);
            thread.unpark();
            return true;
        }
        if state.running < self.max_threads {
            let shared = Arc::clone(&self.state);
            match thread::Builder::new().name("gnatwire-disk".into()).spawn(move || work(&shared)) {
                Ok(handle) => {
                    state.running += 1;
                    state.handles.retain(|handle| !handle.is_finished());
                    state.handles.push(handle);
                }
                Err(error) => tracing::warn!("JetStream cannot start a thread: {error}"),
            }
        }
        state.running > 0
    }

    /// Whether tasks are waiting for a thread, so that a long one should make way.
    pub(super) fn is_crowded(&self) -> bool {
        let state = self.state.lock();
        !state.tasks.is_empty() && state.running >= self.max_threads
    }

    pub(crate) fn spawn_disk_work(&self, task: impl FnOnce() + Send + 'static) {
        if !self.holds_disk_work {
            self.spawn(task);
            return;
        }
        let mut state = self.state.lock();
        if !state.halted {
            state.held.push_back(Box::new(task));
        }
    }

    pub(super) fn holds_disk_work(&self) -> bool {
        self.holds_disk_work
    }

    pub(crate) fn held(&self) -> usize {
        self.state.lock().held.len()
    }

    pub(crate) fn run_held(&self, nth: usize) -> bool {
        let task = self.state.lock().held.remove(nth);
        task.map(run).is_some()
    }

    /// Drops every task, and those that come later.
    pub(crate) fn halt(&self) {
        let mut state = self.state.lock();
        state.halted = true;
        let dropped = (std::mem::take(&mut state.tasks), std::mem::take(&mut state.held));
        // Dropping a task may spawn another.
        drop(state);
        drop(dropped);
    }

    /// Runs one task here, held or not, and says whether there was one.
    pub(crate) fn help(&self) -> bool {
        self.run_one() || self.run_held(0)
    }

    /// Runs one queued task here, and says whether there was one.
    pub(crate) fn run_one(&self) -> bool {
        let task = self.state.lock().tasks.pop_front();
        task.map(run).is_some()
    }

    /// Waits for what other tasks will send. With no other thread to run them, it does so itself.
    pub(crate) fn wait<T>(&self, receiver: &Receiver<T>) -> Option<T> {
        self.state.lock().waiting += 1;
        let value = self.receive(receiver);
        self.state.lock().waiting -= 1;
        value
    }

    fn receive<T>(&self, receiver: &Receiver<T>) -> Option<T> {
        loop {
            match receiver.try_recv() {
                Ok(value) => return Some(value),
                Err(TryRecvError::Disconnected) => return None,
                Err(TryRecvError::Empty) => {}
            }
            let state = self.state.lock();
            if state.halted {
                return None;
            }
            let alone = state.running <= state.waiting;
            drop(state);
            if !(alone && self.help())
                && let Ok(value) = receiver.recv_timeout(Duration::from_millis(100))
            {
                return Some(value);
            }
        }
    }

    /// Lets the threads end as soon as there is nothing to do.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.idle.drain(..).for_each(|thread| thread.unpark());
    }

    /// Blocks until they have.
    pub(crate) fn join(&self) {
        while let Some(handle) = { self.state.lock().handles.pop() } {
            // A task's panic was caught and logged where it happened.
            let _ = handle.join();
        }
    }
}

fn work(state: &Mutex<State>) {
    let me = thread::current();
    let mut state = state.lock();
    'work: loop {
        while let Some(task) = state.tasks.pop_front() {
            MutexGuard::unlocked(&mut state, || run(task));
        }
        if state.closed {
            break;
        }
        state.idle.push(me.clone());
        let rested = Instant::now();
        loop {
            MutexGuard::unlocked(&mut state, || thread::park_timeout(IDLE_TIME));
            match state.idle.iter().position(|thread| thread.id() == me.id()) {
                None => break,
                Some(place) if rested.elapsed() >= IDLE_TIME => {
                    state.idle.remove(place);
                    break 'work;
                }
                Some(_) => {}
            }
        }
    }
    state.running -= 1;
}

fn run(task: Task) {
    if catch_unwind(AssertUnwindSafe(task)).is_err() {
        tracing::error!("a JetStream task failed with an internal error");
    }
}
