//! Threads, time and randomness: real ones, or a simulator's.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Instant;

use gnatwire_store::{FolderOptions, Time};
use parking_lot::Mutex;

use crate::shell::{Pool, SteadyClock, Timer};

/// Syncs of different streams overlap, so it pays to have more threads than cores.
const MAX_THREADS: usize = 32;

/// Everything that would make two runs differ.
#[non_exhaustive]
pub struct Platform {
    /// The time of day. It may jump ahead, and must never go back.
    pub clock: Box<dyn Fn() -> Time + Send + Sync>,
    /// The seed of all randomness.
    pub seed: u64,
    /// With none, work waits for [`Scheduler::run_ready`].
    pub threads: usize,
    /// Whether writes and upkeep wait for [`Scheduler::run_disk_work`].
    pub holds_disk_work: bool,
    /// The sizes of the store's files and caches.
    pub folder: FolderOptions,
}

impl Platform {
    /// The system's clock, threads and randomness.
    pub fn real() -> Self {
        let clock = SteadyClock::new();
        Self {
            clock: Box::new(move || clock.now()),
            seed: RandomState::new().hash_one(Instant::now()),
            threads: MAX_THREADS,
            holds_disk_work: false,
            folder: FolderOptions::default(),
        }
    }

    /// No threads, and disk work that is held: nothing happens but by the scheduler's `run_` methods.
    pub fn simulated(seed: u64, clock: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        let folder = FolderOptions::default();
        Self { clock: Box::new(clock), seed, threads: 0, holds_disk_work: true, folder }
    }
}

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Platform").field("threads", &self.threads).finish_non_exhaustive()
    }
}

/// Has a state machine take a step soon. Waking only enqueues, so it may be done from a receiver, and
/// from within the step itself.
#[derive(Clone)]
pub struct Waker(Arc<dyn Fn() + Send + Sync>);

impl Waker {
    /// One that calls `wake`, which must not block.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(wake))
    }

    /// Wakes.
    pub fn wake(&self) {
        (self.0)();
    }
}

impl fmt::Debug for Waker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Waker")
    }
}

/// One server's pool, timer, clock and randomness. Clones are the same scheduler.
#[derive(Clone)]
pub struct Scheduler(Arc<Shared>);

struct Shared {
    platform: Platform,
    pool: Arc<Pool>,
    timer: Arc<Timer>,
    rng: Mutex<fastrand::Rng>,
    on_halt: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

impl Scheduler {
    /// It starts nothing. On a real platform, somebody has to [keep time](Self::keep_time).
    pub fn new(platform: Platform) -> Self {
        Self(Arc::new(Shared {
            pool: Arc::new(Pool::new(platform.threads, platform.holds_disk_work)),
            timer: Arc::default(),
            rng: Mutex::new(fastrand::Rng::with_seed(platform.seed)),
            on_halt: Mutex::default(),
            platform,
        }))
    }

    /// What it runs on.
    pub fn platform(&self) -> &Platform {
        &self.0.platform
    }

    /// The time.
    pub fn now(&self) -> Time {
        (self.0.platform.clock)()
    }

    /// A random number, such as the seed of a state machine's own generator.
    pub fn random(&self) -> u64 {
        self.0.rng.lock().u64(..)
    }

    /// Runs `task` on the pool. It may block on the disk, and on nothing else.
    pub fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        self.0.pool.spawn(task);
    }

    /// As [`spawn`](Self::spawn), for a write or a job, which a simulator may hold for a while.
    pub fn spawn_disk_work(&self, task: impl FnOnce() + Send + 'static) {
        self.0.pool.spawn_disk_work(task);
    }

    /// An alarm that is not set. `waker` is called by whoever keeps time, and not on the pool.
    pub fn alarm(&self, waker: Waker) -> Alarm {
        let timer = Arc::clone(&self.0.timer);
        Alarm { number: timer.next_number(), timer, waker, set_for: None }
    }

    /// Rings the alarms as they come due, until JetStream has closed. It needs a tokio runtime.
    pub async fn keep_time(&self) {
        self.0.timer.run(&*self.0.platform.clock).await;
    }

    /// Without threads: rings the alarms that are due and runs tasks, until none is left or `most`
    /// have run. Says how many did.
    pub fn run_ready(&self, most: usize) -> usize {
        let run_one = |_: &usize| {
            self.0.timer.fire(self.now());
            self.0.pool.run_one()
        };
        (0..most).take_while(run_one).count()
    }

    /// When the next alarm is due.
    pub fn next_deadline(&self) -> Option<Time> {
        self.0.timer.next()
    }

    /// How many writes and jobs are held.
    pub fn held_disk_work(&self) -> usize {
        self.0.pool.held()
    }

    /// Does the `nth` oldest of those, if there is one. Its owner hears of that in a later task.
    pub fn run_disk_work(&self, nth: usize) -> bool {
        self.0.pool.run_held(nth)
    }

    /// Without threads: a crash. Every task, held write and alarm is dropped, and so is any that comes
    /// later. Replicas drop their logs and stores without a write or a word.
    pub fn halt(&self) {
        self.0.pool.halt();
        while let Some(hook) = { self.0.on_halt.lock().pop() } {
            hook();
        }
        self.0.timer.close();
    }

    /// Has [`halt`](Self::halt) call `hook`, to undo a cycle of references. With threads it is dropped.
    pub fn on_halt(&self, hook: impl FnOnce() + Send + 'static) {
        if self.0.platform.threads == 0 {
            self.0.on_halt.lock().push(Box::new(hook));
        }
    }

    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.0.pool
    }

    pub(crate) fn timer(&self) -> &Arc<Timer> {
        &self.0.timer
    }
}

impl From<Platform> for Scheduler {
    fn from(platform: Platform) -> Self {
        Self::new(platform)
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scheduler").field(&self.0.platform).finish()
    }
}

/// One state machine's entry in the timer. Dropping it clears it.
pub struct Alarm {
    timer: Arc<Timer>,
    number: u64,
    waker: Waker,
    set_for: Option<Time>,
}

impl Alarm {
    /// Sets it for this time and no other, or clears it. It rings once.
    pub fn set(&mut self, at: Option<Time>) {
        let from = std::mem::replace(&mut self.set_for, at);
        self.timer.reset(self.number, &self.waker, from, at);
    }

    /// Has it ring at `deadline` or sooner. A ring that is too early only costs a step, so a busy
    /// machine that calls this after every step seldom needs the timer's lock.
    pub fn ring_by(&mut self, deadline: Time, now: Time) {
        if self.set_for.is_none_or(|set_for| deadline < set_for || set_for <= now) {
            self.set(Some(deadline));
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.set(None);
    }
}

impl fmt::Debug for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Alarm").field(&self.set_for).finish()
    }
}
