//! The threads that do every stream's work. They start on demand and end when idle.
//!
//! Each thread has a seat, and the lowest idle one is woken first, so a light load stays on one warm
//! thread and the others run out their time. A stream has few tasks queued at most, which bounds the queue.
//!
//! Queueing a task and taking one take no lock that threads share. Whoever queues looks for an idle thread
//! afterwards, and a thread that rests or ends looks at the queue afterwards, so one of them sees the other.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst, fence};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use crossbeam_queue::SegQueue;
use parking_lot::Mutex;

const IDLE_TIME: Duration = Duration::from_secs(10);

type Task = Box<dyn FnOnce() + Send>;

pub(crate) struct Pool {
    shared: Arc<Shared>,
    /// Disk work that a simulator has yet to let happen.
    held: Mutex<VecDeque<Task>>,
    holds_disk_work: bool,
    /// Those of the threads that wait for other tasks.
    waiting: AtomicUsize,
    halted: AtomicBool,
}

#[derive(Default)]
struct Shared {
    tasks: SegQueue<Task>,
    seats: Box<[Mutex<Option<Thread>>]>,
    /// A bit for each seat that has a thread. It changes only while `handles` is locked.
    taken: AtomicU64,
    /// A bit for each of those that rests. Whoever clears it wakes the thread.
    idle: AtomicU64,
    handles: Mutex<Vec<JoinHandle<()>>>,
    closed: AtomicBool,
}

impl Pool {
    /// It has at most 64 threads, whatever `max_threads` says.
    pub(crate) fn new(max_threads: usize, holds_disk_work: bool) -> Self {
        let seats = (0..max_threads.min(u64::BITS as usize)).map(|_| Mutex::default()).collect();
        let (held, waiting, halted) = Default::default();
        let shared = Arc::new(Shared { seats, ..Shared::default() });
        Self { shared, held, holds_disk_work, waiting, halted }
    }

    /// Queues `task`, and says whether there is a thread to run it. If the system has none to give,
    /// the task waits until a later one gets a thread.
    pub(crate) fn spawn(&self, task: impl FnOnce() + Send + 'static) -> bool {
        if self.halted.load(SeqCst) {
            return false;
        }
        self.shared.tasks.push(Box::new(task));
        fence(SeqCst);
        if self.halted.load(SeqCst) {
            self.halt();
            return false;
        }
        self.shared.wake_one() || self.shared.start_one()
    }

    /// Whether tasks are waiting for a thread, so that a long one should make way.
    pub(super) fn is_crowded(&self) -> bool {
        !self.shared.tasks.is_empty() && self.shared.is_full()
    }

    pub(crate) fn spawn_disk_work(&self, task: impl FnOnce() + Send + 'static) {
        if !self.holds_disk_work {
            self.spawn(task);
            return;
        }
        let mut held = self.held.lock();
        if !self.halted.load(SeqCst) {
            held.push_back(Box::new(task));
        }
    }

    pub(super) fn holds_disk_work(&self) -> bool {
        self.holds_disk_work
    }

    pub(crate) fn held(&self) -> usize {
        self.held.lock().len()
    }

    pub(crate) fn run_held(&self, nth: usize) -> bool {
        let task = self.held.lock().remove(nth);
        task.map(run).is_some()
    }

    /// Drops every task, and those that come later.
    pub(crate) fn halt(&self) {
        self.halted.store(true, SeqCst);
        fence(SeqCst);
        // Dropping a task may spawn another, so no lock is held by then.
        let held = std::mem::take(&mut *self.held.lock());
        while self.shared.tasks.pop().is_some() {}
        drop(held);
    }

    /// Runs one task here, held or not, and says whether there was one.
    pub(crate) fn help(&self) -> bool {
        self.run_one() || self.run_held(0)
    }

    /// Runs one queued task here, and says whether there was one.
    pub(crate) fn run_one(&self) -> bool {
        self.shared.tasks.pop().map(run).is_some()
    }

    /// Waits for what other tasks will send. With no other thread to run them, it does so itself.
    pub(crate) fn wait<T>(&self, receiver: &Receiver<T>) -> Option<T> {
        self.waiting.fetch_add(1, SeqCst);
        let value = self.receive(receiver);
        self.waiting.fetch_sub(1, SeqCst);
        value
    }

    fn receive<T>(&self, receiver: &Receiver<T>) -> Option<T> {
        loop {
            match receiver.try_recv() {
                Ok(value) => return Some(value),
                Err(TryRecvError::Disconnected) => return None,
                Err(TryRecvError::Empty) if self.halted.load(SeqCst) => return None,
                Err(TryRecvError::Empty) => {}
            }
            let alone = self.shared.running() <= self.waiting.load(SeqCst);
            if !(alone && self.help())
                && let Ok(value) = receiver.recv_timeout(Duration::from_millis(100))
            {
                return Some(value);
            }
        }
    }

    /// Lets the threads end as soon as there is nothing to do.
    pub(crate) fn close(&self) {
        self.shared.closed.store(true, SeqCst);
        while self.shared.wake_one() {}
    }

    /// Blocks until they have.
    pub(crate) fn join(&self) {
        while let Some(handle) = { self.shared.handles.lock().pop() } {
            // A task's panic was caught and logged where it happened.
            let _ = handle.join();
        }
    }
}

impl Shared {
    fn running(&self) -> usize {
        self.taken.load(SeqCst).count_ones() as usize
    }

    fn is_full(&self) -> bool {
        self.running() >= self.seats.len()
    }

    fn wake_one(&self) -> bool {
        let without_lowest = |idle: u64| idle.checked_sub(1).map(|less| idle & less);
        let Ok(idle) = self.idle.fetch_update(SeqCst, SeqCst, without_lowest) else { return false };
        self.seats[idle.trailing_zeros() as usize].lock().iter().for_each(Thread::unpark);
        true
    }

    /// Starts a thread if a seat is free, and says whether there is any.
    fn start_one(self: &Arc<Self>) -> bool {
        if self.is_full() {
            return !self.seats.is_empty();
        }
        let mut handles = self.handles.lock();
        let (shared, seat) = (Arc::clone(self), self.taken.load(SeqCst).trailing_ones() as usize);
        if seat < self.seats.len() {
            match thread::Builder::new()
                .name("gnatwire-disk".into())
                .spawn(move || shared.work(seat))
            {
                Ok(handle) => {
                    self.taken.fetch_or(1 << seat, SeqCst);
                    handles.retain(|handle| !handle.is_finished());
                    handles.push(handle);
                }
                Err(error) => tracing::warn!("JetStream cannot start a thread: {error}"),
            }
        }
        self.running() > 0
    }

    fn work(&self, seat: usize) {
        *self.seats[seat].lock() = Some(thread::current());
        loop {
            std::iter::from_fn(|| self.tasks.pop()).for_each(run);
            if !self.rest(1 << seat) && self.leave(1 << seat) {
                return;
            }
        }
    }

    /// Waits, and says whether there may be work.
    fn rest(&self, bit: u64) -> bool {
        self.idle.fetch_or(bit, SeqCst);
        fence(SeqCst);
        let (has_work, rested) = (!self.tasks.is_empty(), Instant::now());
        while !has_work && !self.closed.load(SeqCst) && rested.elapsed() < IDLE_TIME {
            thread::park_timeout(IDLE_TIME);
            if self.idle.load(SeqCst) & bit == 0 {
                return true;
            }
        }
        self.idle.fetch_and(!bit, SeqCst) & bit == 0 || has_work
    }

    /// Gives up the seat, unless a task has come from someone who counted on it.
    fn leave(&self, bit: u64) -> bool {
        let _handles = self.handles.lock();
        self.taken.fetch_and(!bit, SeqCst);
        fence(SeqCst);
        let is_done = self.tasks.is_empty();
        if !is_done {
            self.taken.fetch_or(bit, SeqCst);
        }
        is_done
    }
}

fn run(task: Task) {
    if catch_unwind(AssertUnwindSafe(task)).is_err() {
        tracing::error!("a JetStream task failed with an internal error");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_task_is_left_waiting_by_threads_that_rest_or_end() {
        for (threads, is_closed) in [(1, false), (3, false), (1, true), (3, true)] {
            let pool = Pool::new(threads, false);
            if is_closed {
                pool.close();
            }
            let ask = || {
                let (sender, receiver) = std::sync::mpsc::channel();
                for (n, sender) in std::iter::repeat_n(sender, 500).enumerate() {
                    assert!(pool.spawn(move || sender.send(n).unwrap()));
                    assert_eq!(receiver.recv_timeout(Duration::from_secs(30)), Ok(n));
                }
            };
            thread::scope(|scope| drop([scope.spawn(ask), scope.spawn(ask)]));
            pool.close();
            pool.join();
            assert_eq!(pool.shared.running(), 0);
        }
    }
}
