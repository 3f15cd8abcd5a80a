//! What drives the state machines: threads, time, queues and subscriptions.
//!
//! A message takes one hop. The task that read it appends it to its stream's [`inbox`], and wakes a
//! thread of the [`pool`]. That thread runs the stream's [`driver`], writes and syncs the batch, and
//! sends the answers straight to the sockets. No lock on that path is shared between streams, but
//! for the pool's own when a stream wakes.

mod capacity;
mod clock;
mod driver;
mod host;
mod inbox;
mod interests;
mod listener;
mod pool;
mod refusal;
mod sender;
mod tenant;
mod timer;
mod usage;
mod watches;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use gnatwire_core::routing::Account;
use gnatwire_jetstream_api::{StorageKind, StreamConfig};
use gnatwire_store::{Folder, FolderOptions, Time};
use parking_lot::Mutex;

pub(crate) use host::{Host, Ticket};
pub(crate) use sender::{Surroundings, send, send_unattached};
pub(crate) use tenant::Tenant;

use crate::log::{Log, LoneLog};
use crate::{Durability, Options, Stats};

/// Syncs of different streams overlap, so it pays to have more threads than cores.
const MAX_THREADS: usize = 32;

pub(crate) type Clock = dyn Fn() -> Time + Send + Sync;
pub(crate) type MakeLog = dyn Fn(Durability, &StreamConfig) -> Box<dyn Log> + Send + Sync;

/// Everything that would make two runs differ.
pub(crate) struct Platform {
    pub clock: Box<Clock>,
    pub seed: u64,
    /// With none, work is done by whoever waits for it.
    pub threads: usize,
    pub make_log: Box<MakeLog>,
    pub folder: FolderOptions,
}

impl Platform {
    pub(crate) fn real() -> Self {
        let clock = clock::SteadyClock::new();
        Self {
            clock: Box::new(move || clock.now()),
            seed: RandomState::new().hash_one(Instant::now()),
            threads: MAX_THREADS,
            make_log: Box::new(|durability, config| Box::new(LoneLog::new(durability, config))),
            folder: FolderOptions::default(),
        }
    }
}

/// What the streams of all accounts share.
pub(crate) struct Engine {
    /// As they were at the start. Those that can change are not read from here.
    pub options: Options,
    pub platform: Platform,
    pub pool: pool::Pool,
    pub timer: timer::Timer,
    pub usage: usage::Usage,
    pub capacity: capacity::Capacity,
    /// How many accounts have JetStream.
    pub tenants: AtomicU64,
    /// Taken away at the end, which releases its lock.
    pub folder: Mutex<Option<Folder>>,
    rng: Mutex<fastrand::Rng>,
}

impl Engine {
    pub(crate) fn new(options: Options, platform: Platform) -> Arc<Self> {
        Arc::new(Self {
            options,
            pool: pool::Pool::new(platform.threads),
            timer: timer::Timer::default(),
            usage: usage::Usage::default(),
            capacity: capacity::Capacity::default(),
            tenants: AtomicU64::new(0),
            folder: Mutex::default(),
            rng: Mutex::new(fastrand::Rng::with_seed(platform.seed)),
            platform,
        })
    }

    pub(crate) fn now(&self) -> Time {
        (self.platform.clock)()
    }

    /// The account and a source of randomness, for one state machine.
    pub(crate) fn surroundings(&self, account: &Arc<Account>) -> Surroundings {
        let (account, rng) = (Arc::clone(account), self.rng.lock().fork());
        Surroundings { account, has_room_for_ids: true, rng }
    }

    pub(crate) fn stats(&self) -> Stats {
        Stats {
            max_memory: self.capacity.limit(StorageKind::Memory),
            max_file: self.capacity.limit(StorageKind::File),
            accounts: self.tenants.load(Relaxed),
            ..self.usage.stats()
        }
    }
}
