//! What drives the state machines: threads, time, queues and subscriptions.
//!
//! A message takes one hop. The task that read it appends it to its stream's [`inbox`], and wakes a
//! thread of the [`pool`]. That thread runs the stream's [`driver`], writes and syncs the batch, and
//! sends the answers straight to the sockets. Streams share a lock only to start a thread, to change
//! one of the store's two caches, and to bring a deadline forward.

mod call;
mod capacity;
mod clock;
mod door;
mod driver;
mod host;
mod inbox;
mod interests;
mod latency;
mod listener;
mod pool;
mod refusal;
mod sender;
mod tenant;
mod timer;
mod usage;
mod watches;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use gnatwire_core::routing::Account;
use gnatwire_jetstream_api::StorageKind;
use gnatwire_store::{Folder, Time};
use parking_lot::Mutex;

pub(crate) use call::Ticket;
pub(crate) use clock::SteadyClock;
pub(crate) use host::Host;
pub use latency::Latencies;
pub(crate) use pool::Pool;
pub(crate) use sender::{Surroundings, send, send_unattached};
pub(crate) use tenant::Tenant;
pub(crate) use timer::Timer;

use crate::address::Address;
use crate::api::Service;
use crate::backup::Transfers;
pub(crate) use crate::seam::Platform;
use crate::seam::Scheduler;
use crate::{Options, Stats};

/// What the streams of all accounts share.
pub(crate) struct Engine {
    /// As they were at the start. Those that can change are not read from here.
    pub options: Options,
    pub scheduler: Scheduler,
    pub pool: Arc<Pool>,
    pub timer: Arc<Timer>,
    pub usage: usage::Usage,
    pub capacity: capacity::Capacity,
    /// How many accounts have JetStream.
    pub tenants: AtomicU64,
    /// Taken away at the end, which releases its lock.
    pub folder: Mutex<Option<Folder>>,
    pub service: OnceLock<Weak<Service>>,
    pub transfers: Transfers,
    pub syncs: latency::Meter,
    pub commits: latency::Meter,
    /// How often a stream has elected this server.
    pub elections: AtomicU64,
}

impl Engine {
    pub(crate) fn new(options: Options, scheduler: impl Into<Scheduler>) -> Arc<Self> {
        let scheduler = scheduler.into();
        Arc::new(Self {
            options,
            pool: Arc::clone(scheduler.pool()),
            timer: Arc::clone(scheduler.timer()),
            usage: usage::Usage::default(),
            capacity: capacity::Capacity::default(),
            tenants: AtomicU64::new(0),
            folder: Mutex::default(),
            service: OnceLock::new(),
            transfers: Transfers::default(),
            syncs: latency::Meter::default(),
            commits: latency::Meter::default(),
            elections: AtomicU64::new(0),
            scheduler,
        })
    }

    pub(crate) fn now(&self) -> Time {
        self.scheduler.now()
    }

    /// The account and a source of randomness, for one state machine.
    pub(crate) fn surroundings(&self, account: &Arc<Account>) -> Surroundings {
        let rng = fastrand::Rng::with_seed(self.scheduler.random());
        let (address, account) = (Address::new(account.name(), &self.options), Arc::clone(account));
        Surroundings {
            account,
            has_room_for_ids: true,
            staging_room: Default::default(),
            address,
            rng,
        }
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
