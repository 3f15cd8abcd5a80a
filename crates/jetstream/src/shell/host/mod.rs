//! One replica of a stream as the rest of the server sees it: a queue, run on the pool.

mod turns;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use gnatwire_core::routing::Stall;
use gnatwire_jetstream_api::ApiError;
use gnatwire_store::{Store, Time};
use parking_lot::Mutex;

use super::call::{Call, Reply, Ticket};
use super::driver::Driver;
use super::inbox::{Contents, Inbox, Signals, Taken};
use super::refusal::{self, Refusal};
use super::{Engine, Surroundings, Tenant, send_unattached};
use crate::catalog::{Entry, Label};
use crate::consumer::Closing;
use crate::log::LoneLog;
use crate::packet::Packet;
use crate::seam::{Log, Waker};
use crate::stream::{Context, Input, Owner, Replica, Stream};
use crate::{Quota, StreamReport};

/// How long monitoring waits for a step to end.
const LONGEST_LOOK: Duration = Duration::from_millis(250);

pub(crate) struct Host {
    pub(super) name: String,
    pub(super) engine: Arc<Engine>,
    pub(super) tenant: Arc<Tenant>,
    /// Whether another server may lead the stream.
    pub(super) is_clustered: bool,
    pub(super) is_leading: AtomicBool,
    /// Never held while another lock is taken, but for the pool's.
    pub(super) inbox: Mutex<Inbox>,
    /// Absent once it has closed.
    driver: Mutex<Option<Driver>>,
    /// Why the stream is not running.
    pub(super) trouble: Mutex<Option<String>>,
    /// Whether publishes go unanswered.
    pub(super) no_ack: AtomicBool,
    /// The bytes and the consumers that it has.
    pub(super) holds: [AtomicU64; 2],
    overflow_logged: AtomicBool,
}

impl Host {
    /// Starts a lone stream on its new `store`, or else on the log that it has in the folder.
    pub(crate) fn start(tenant: &Arc<Tenant>, entry: Entry, store: Option<Store>) -> Arc<Self> {
        let log = LoneLog::new(&tenant.engine, &entry, store);
        Self::start_with(tenant, entry, |_| Box::new(log))
    }

    /// Starts a lone stream on the store that `make` takes a few syncs to give. It listens from before that,
    /// as some clients publish without waiting to hear that their stream exists.
    pub(crate) fn start_new<E>(
        tenant: &Arc<Tenant>,
        entry: &Entry,
        make: impl FnOnce() -> Result<Option<Store>, E>,
    ) -> Result<Arc<Self>, E> {
        let log = |store| Box::new(LoneLog::new(&tenant.engine, entry, store));
        let host = Self::held(tenant, entry.clone(), |_| log(None));
        let made = catch_unwind(AssertUnwindSafe(make));
        if !matches!(made, Ok(Ok(_))) {
            host.give_up();
        }
        let store = made.unwrap_or_else(|panic| resume_unwind(panic))?;
        host.with_driver(|driver| driver.set_log(log(store)));
        Ok(host.release())
    }

    /// Starts a replica, whose log opens or creates its store.
    pub(crate) fn start_with(
        tenant: &Arc<Tenant>,
        entry: Entry,
        make_log: impl FnOnce(Waker) -> Box<dyn Log>,
    ) -> Arc<Self> {
        Self::held(tenant, entry, make_log).release()
    }

    /// One that queues its inputs, and takes no step until it is released.
    fn held(
        tenant: &Arc<Tenant>,
        entry: Entry,
        make_log: impl FnOnce(Waker) -> Box<dyn Log>,
    ) -> Arc<Self> {
        let (engine, mut made) = (&tenant.engine, None);
        let host = Arc::new_cyclic(|host: &Weak<Self>| {
            let log = made.insert(make_log(waker(Weak::clone(host))));
            Self {
                name: entry.config.name.clone(),
                engine: Arc::clone(engine),
                tenant: Arc::clone(tenant),
                is_clustered: log.status(engine.now()).is_some(),
                is_leading: AtomicBool::new(false),
                inbox: Mutex::new(Inbox::held()),
                trouble: Mutex::default(),
                no_ack: AtomicBool::new(entry.config.no_ack),
                holds: Default::default(),
                overflow_logged: AtomicBool::new(false),
                driver: Mutex::default(),
            }
        });
        let weak = Arc::downgrade(&host);
        *host.driver.lock() =
            made.map(|log| Driver::new(&host, entry, log, waker(Weak::clone(&weak))));
        engine.scheduler.on_halt(move || weak.upgrade().iter().for_each(|host| host.vanish()));
        host
    }

    fn release(self: Arc<Self>) -> Arc<Self> {
        let mut inbox = self.inbox.lock();
        inbox.release();
        self.wake(inbox);
        self
    }

    /// Ends one that is held, and refuses what it has queued.
    fn give_up(&self) {
        let (mut inbox, mut taken) = (self.inbox.lock(), Taken::default());
        (inbox.signals.closing, inbox.has_closed) = (Some(Closing::StreamDeleted), true);
        inbox.look(&mut taken);
        drop(inbox);
        let driver = self.driver.lock().take();
        drop(driver);
        self.refuse(&taken.packets);
    }

    /// A simulated crash: it lets go of all that it holds, and of all that holds it.
    fn vanish(&self) {
        let (driver, mut inbox) = (self.driver.lock().take(), Inbox::default());
        inbox.has_closed = true;
        let dropped = (driver, std::mem::replace(&mut *self.inbox.lock(), inbox));
        drop(dropped);
        self.is_leading.store(false, Relaxed);
        drop(std::mem::take(&mut *self.tenant.hosts.write()));
    }

    pub(super) fn label(&self) -> Label<'_> {
        Label(self.tenant.name(), &self.name)
    }

    /// The context of a step in which nothing can be stored.
    pub(super) fn context<'a>(&'a self, now: Time, env: &'a mut Surroundings) -> Context<'a> {
        let owner = Owner { name: self.tenant.name(), limits: None, room: 0 };
        Context { now, room: 0, options: &self.engine.options, owner, env }
    }

    fn with_driver<T>(&self, work: impl FnOnce(&mut Driver) -> T) -> Option<T> {
        self.driver.lock().as_mut().map(work)
    }

    pub(super) fn set_quota(&self, quota: Arc<Quota>) {
        self.with_driver(|driver| driver.set_quota(quota));
    }

    pub(crate) fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// The bytes and the consumers that it had after its last step.
    pub(crate) fn holds(&self) -> (u64, u64) {
        (self.holds[0].load(Relaxed), self.holds[1].load(Relaxed))
    }

    /// Whether this server leads the stream, and has subscribed to its subjects.
    pub(crate) fn is_leading(&self) -> bool {
        self.is_leading.load(Relaxed)
    }

    /// Has the stream run `work`, after every input that it has received so far.
    pub(crate) fn call<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Stream, &mut Context<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Ticket<T> {
        let (reply, ticket) = Reply::with_ticket();
        self.put_call(reply.after(work));
        ticket
    }

    /// As [`call`](Self::call), without blocking. `then` runs on the pool, once what the work saw is
    /// committed and this server is known to have led since.
    pub(crate) fn ask<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Stream, &mut Context<'_>) -> Result<T, ApiError> + Send + 'static,
        then: impl FnOnce(Result<T, ApiError>) + Send + 'static,
    ) {
        self.put_call(self.on_pool(then).after(work));
    }

    fn on_pool<T: Send + 'static>(
        &self,
        then: impl FnOnce(Result<T, ApiError>) + Send + 'static,
    ) -> Reply<T> {
        let scheduler = self.engine.scheduler.clone();
        Reply::new(move |result| scheduler.spawn(move || then(result)))
    }

    fn put_call(self: &Arc<Self>, call: Call) {
        let mut inbox = self.inbox.lock();
        if inbox.signals.closing.is_none() {
            inbox.put_call(call);
            self.wake(inbox);
        }
    }

    /// Runs `work` between two steps, if the store is open.
    pub(crate) fn with_replica<T>(&self, work: impl FnOnce(&mut Replica) -> T) -> Option<T> {
        self.with_driver(|driver| driver.replica().map(work)).flatten()
    }

    /// How it stands. One that is busy for long, as when it opens, is not waited for.
    pub(crate) fn report(&self, with_consumers: bool) -> StreamReport {
        let mut report = StreamReport::new(self.tenant.name(), self.trouble());
        match self.driver.try_lock_for(LONGEST_LOOK).as_deref_mut() {
            Some(Some(driver)) => driver.report(self, with_consumers, &mut report),
            _ => report.info.config.name.clone_from(&self.name),
        }
        if !report.is_open {
            let (state, (bytes, consumers)) = (&mut report.info.state, self.holds());
            (state.bytes, state.consumer_count) = (bytes, consumers as usize);
        }
        report
    }

    /// Gives it the entry that the catalog now has. A leader adopts that before its next input.
    pub(crate) fn reconfigure(self: &Arc<Self>, entry: Entry) {
        // The driver's lock may be held across disk work, and the caller must not wait for that.
        self.signal(|signals| signals.entry = Some(Box::new(entry)));
    }

    /// Tells it to answer what it has received, and stop. The ticket is for when it has.
    pub(crate) fn close(self: &Arc<Self>, why: Closing) -> Ticket<()> {
        let (reply, ticket) = Reply::with_ticket();
        self.begin_closing(why, reply);
        ticket
    }

    /// As [`close`](Self::close). `then` runs on the pool, once the log and the store are dropped.
    pub(crate) fn close_then(self: &Arc<Self>, why: Closing, then: impl FnOnce() + Send + 'static) {
        self.begin_closing(why, self.on_pool(|_| then()));
    }

    fn begin_closing(self: &Arc<Self>, why: Closing, reply: Reply<()>) {
        let mut inbox = self.inbox.lock();
        inbox.signals.closing.get_or_insert(why);
        if inbox.has_closed {
            return reply.give(Ok(()));
        }
        inbox.on_closed.push(reply);
        inbox.note(true);
        self.wake(inbox);
    }

    /// Queues an API request, unless the stream is closing.
    pub(crate) fn request(
        self: &Arc<Self>,
        request: &Packet<'_>,
        from_link: bool,
    ) -> Result<Option<Stall>, ()> {
        let mut staged = Vec::new();
        Packet { tag: Input::Request as u8, ..*request }.encode(&mut staged);
        let contents = Contents { from_link, ..Contents::of(&staged) };
        let stall = self.enqueue(&mut staged, contents)?;
        self.refuse(&staged);
        Ok(stall)
    }

    pub(super) fn signal(self: &Arc<Self>, set: impl FnOnce(&mut Signals)) {
        let mut inbox = self.inbox.lock();
        set(&mut inbox.signals);
        inbox.note(true);
        self.wake(inbox);
    }

    /// Queues what has room, and leaves the rest in `staged`.
    pub(super) fn enqueue(
        self: &Arc<Self>,
        staged: &mut Vec<u8>,
        contents: Contents,
    ) -> Result<Option<Stall>, ()> {
        let mut inbox = self.inbox.lock();
        if inbox.signals.closing.is_some() {
            return Err(());
        }
        let stall = inbox.put(staged, contents);
        self.wake(inbox);
        Ok(stall)
    }

    pub(super) fn refuse(&self, staged: &[u8]) {
        if staged.is_empty() {
            return;
        }
        let closing = self.inbox.lock().signals.closing.is_some();
        if !closing && !self.overflow_logged.swap(true, Relaxed) {
            tracing::warn!("Stream {} is refusing messages: its queue is full", self.label());
        }
        let why = if closing { Refusal::not_led_here() } else { Refusal::overloaded() };
        let answers = refusal::refuse_inputs(&self.name, self.no_ack.load(Relaxed), staged, &why);
        send_unattached(&self.tenant.account, &answers.others);
        send_unattached(&self.tenant.account, &answers.for_pulls);
    }
}

fn waker(host: Weak<Host>) -> Waker {
    Waker::new(move || host.upgrade().iter().for_each(|host| host.signal(|_| {})))
}
