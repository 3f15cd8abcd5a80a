//! One step of a stream: take inputs, decide, send what is committed, and start the next write.
//!
//! | When | The driver |
//! |---|---|
//! | A write fails, or a batch is lost | answers every held request with an error, and opens the log again |
//! | The log cannot be opened for now | answers inputs with the reason, and tries again, ever less often |
//! | The log is damaged or too new | answers inputs with the reason, until the stream is deleted |

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use gnatwire_core::routing::Stall;
use gnatwire_jetstream_api::StorageKind;
use gnatwire_store::{JobDone, Store, StoreError, Time, Written};

use super::inbox::{Signals, Taken};
use super::interests::Interests;
use super::listener::Listener;
use super::refusal::{self, Refusal};
use super::usage::Share;
use super::{Host, Surroundings, Tenant, sender};
use crate::catalog::Entry;
use crate::consumer::Closing;
use crate::log::Sealed;
use crate::packet::{Packet, Packets};
use crate::stream::{Fault, Replica};
use crate::{Quota, Storage};

/// The wait before a log is opened again doubles from the first of these to the second.
const RETRY: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
/// A slow receiver is looked at this often, and holds deliveries back for that long at a time.
const STALL: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));

pub(super) struct Driver {
    /// What the catalog wants.
    entry: Entry,
    reconfigure: bool,
    quota: Arc<Quota>,
    /// A new stream's store, until its first step.
    new_store: Option<Store>,
    replica: Option<Replica>,
    outage: Outage,
    listener: Option<Listener>,
    env: Surroundings,
    taken: Taken,
    /// Calls, each with the batch that it waits for.
    waiting: VecDeque<(u64, SyncSender<()>)>,
    write_out: bool,
    job_out: bool,
    job_done: Option<JobDone>,
    stall: Option<(Stall, Time)>,
    share: Share,
    /// The time of the stream's entry in the timer.
    armed: Option<Time>,
    is_closing: bool,
    on_closed: Option<Box<dyn FnOnce() + Send>>,
}

/// What is known while the stream is not running.
#[derive(Default)]
struct Outage {
    why: String,
    /// When to open the log; never, if that cannot help.
    retry: Option<Time>,
    backoff: Duration,
    /// The last batch known to be committed.
    up_to: Option<u64>,
}

#[derive(Default)]
pub(super) struct Step {
    pub write: Option<Sealed>,
    /// There is more to do at once.
    pub again: bool,
}

impl Driver {
    pub(super) fn new(tenant: &Tenant, entry: Entry, new_store: Option<Store>) -> Self {
        Self {
            entry,
            reconfigure: false,
            quota: tenant.quota(),
            new_store,
            replica: None,
            outage: Outage { retry: Some(Time(0)), ..Outage::default() },
            listener: None,
            env: tenant.engine.surroundings(&tenant.account),
            taken: Taken::default(),
            waiting: VecDeque::new(),
            write_out: false,
            job_out: false,
            job_done: None,
            stall: None,
            share: Share::default(),
            armed: None,
            is_closing: false,
            on_closed: None,
        }
    }

    pub(super) fn attach(&mut self, host: &Arc<Host>) {
        self.listener.insert(Listener::new(host)).configure(&self.entry.config);
    }

    pub(super) fn want(&mut self, entry: Entry) {
        (self.entry, self.reconfigure) = (entry, true);
    }

    pub(super) fn set_quota(&mut self, quota: Arc<Quota>) {
        self.quota = quota;
    }

    pub(super) fn job_ended(&mut self, done: JobDone) {
        self.job_done = Some(done);
    }

    pub(super) fn on_closed(&mut self, tell: Box<dyn FnOnce() + Send>) {
        self.on_closed = Some(tell);
    }

    /// `written` is how the write of this thread's last step ended.
    pub(super) fn step(&mut self, host: &Arc<Host>, written: Option<Written>) -> Step {
        let now = host.engine.now();
        let left_over = !self.taken.is_empty();
        let signals = host.inbox.lock().look(&mut self.taken);
        let Some(listener) = &mut self.listener else { return Step::default() };
        if self.reconfigure {
            listener.configure(&self.entry.config);
            host.no_ack.store(self.entry.config.no_ack, Relaxed);
        }
        self.armed = self.armed.filter(|&armed| !signals.timer || armed > now);
        self.is_closing = signals.closing.is_some();
        self.write_out &= written.is_none();
        self.job_out &= self.job_done.is_none();

        let is_quiet = |driver: &Self| !driver.write_out && !driver.job_out;
        let mut written = written;
        if self.replica.is_none() {
            (written, self.job_done) = (None, None);
            if is_quiet(self) && self.outage.retry.is_some_and(|retry| retry <= now) {
                self.guarded(host, now, |driver| driver.open(host));
            }
        }
        let mut step = Step::default();
        if self.replica.is_some() {
            let served = self.guarded(host, now, |d| d.serve(host, now, &signals, written));
            step = served.unwrap_or(Step { write: None, again: true });
        } else if self.outage.backoff > Duration::ZERO || self.outage.retry.is_none() {
            self.turn_away(host);
        }
        step.again |= left_over && self.taken.is_empty();

        if let Some(why) = signals.closing.filter(|_| !left_over && self.taken.is_empty())
            && is_quiet(self)
        {
            self.close(host, now, why);
            return Step::default();
        }
        step.again |= self.arm(host, now);
        step
    }

    /// Runs `work`. If it fails or panics, the stream stops instead of carrying on.
    fn guarded<T>(
        &mut self,
        host: &Arc<Host>,
        now: Time,
        work: impl FnOnce(&mut Self) -> Result<T, Fault>,
    ) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or(Err(Fault::Bug));
        result.map_err(|fault| self.stop(host, now, &fault)).ok()
    }

    fn open(&mut self, host: &Arc<Host>) -> Result<(), Fault> {
        let engine = &host.engine;
        let log = (engine.platform.make_log)(engine.options.durability, &self.entry.config);
        self.replica = Some(match self.new_store.take() {
            Some(store) => Replica::create(&self.entry, store, log),
            None => {
                let folder = engine.folder.lock().clone().ok_or(StoreError::Stopped)?;
                Replica::open(&self.entry, &folder, self.outage.up_to, log)?
            }
        });
        if host.trouble.lock().take().is_some() {
            tracing::info!("Stream {} is running again", host.label());
        }
        Ok(())
    }

    fn serve(
        &mut self,
        host: &Arc<Host>,
        now: Time,
        signals: &Signals,
        written: Option<Written>,
    ) -> Result<Step, Fault> {
        self.stall.take_if(|(stall, until)| stall.is_over() || *until <= now);
        let elected = self.catch_up(host, now, written)?;
        self.release(host, now, elected);
        let write = self.decide(host, now, &signals.interests)?;
        self.release(host, now, false);
        self.tidy(host, now);
        self.write_out |= write.is_some();
        let takes_input = self.replica.as_ref().is_some_and(Replica::takes_input);
        Ok(Step { write, again: takes_input && !self.is_paused() && !self.taken.is_empty() })
    }

    /// A stream that republishes passes its receivers' pressure on to its publishers.
    fn is_paused(&self) -> bool {
        self.stall.is_some() && self.entry.config.republish.is_some()
    }

    /// Tells the stream what the disk, the log and the catalog have done. Says whether this server
    /// has just become its leader.
    fn catch_up(
        &mut self,
        host: &Host,
        now: Time,
        written: Option<Written>,
    ) -> Result<bool, Fault> {
        let Some(replica) = &mut self.replica else { return Ok(false) };
        if let Some(written) = written {
            replica.finish_write(written, now)?;
            self.outage.backoff = Duration::ZERO;
        }
        if let Some(done) = self.job_done.take() {
            replica.finish_upkeep(done, now)?;
        }
        let cx = &mut host.context(now, &mut self.env);
        let elected = replica.follow_log(&self.entry, cx)?;
        if std::mem::take(&mut self.reconfigure) && replica.is_leading() {
            replica.stream.adopt(&self.entry.config, cx)?;
        }
        Ok(elected)
    }

    /// Gives the stream as much input as it will take, and seals the batch if no write is out.
    fn decide(
        &mut self,
        host: &Host,
        now: Time,
        interests: &Interests,
    ) -> Result<Option<Sealed>, Fault> {
        let (is_paused, storage) = (self.is_paused(), self.entry.config.storage);
        let Some(replica) = &mut self.replica else { return Ok(None) };
        self.env.has_room_for_ids = host.tenant.has_room_for_ids();
        let cx = &mut host.context(now, &mut self.env);
        host.tenant.allot(cx, &self.quota, &self.entry.config, self.share);
        replica.begin_step(!self.taken.is_empty(), cx)?;
        if replica.is_leading() {
            replica.stream.with_consumers(cx, |consumers, turn| match interests {
                Interests::Unchanged => {}
                Interests::Of(subjects) => {
                    subjects.iter().for_each(|subject| consumers.interest_changed(subject, turn));
                }
                Interests::All => consumers.any_interest_changed(turn),
            });
        }
        let mut rest = self.taken.packets.get(self.taken.done..).unwrap_or_default();
        while !is_paused
            && replica.takes_input()
            && let Some(packet) = Packet::take(&mut rest)
        {
            // If this one stops the stream, its answer is among those that are replaced.
            self.taken.done = self.taken.packets.len() - rest.len();
            replica.stream.input(&packet, cx)?;
        }
        if rest.is_empty() && replica.is_leading() {
            for call in self.taken.calls.drain(..) {
                (call.work)(Ok((&mut replica.stream, cx)));
                self.waiting.push_back((replica.newest_batch(), call.committed));
            }
        }
        let sealed = replica.end_step(!self.write_out, cx)?;
        Ok(sealed
            .map(|sealed| Sealed { syncs: sealed.syncs && storage == StorageKind::File, ..sealed }))
    }

    fn tidy(&mut self, host: &Arc<Host>, now: Time) {
        let Some(replica) = &mut self.replica else { return };
        if replica.take_idleness(now) && self.taken.is_empty() {
            self.taken = Taken::default();
            host.inbox.lock().shrink();
        }
        if !self.job_out
            && !self.is_closing
            && let Some(job) = replica.upkeep(now)
        {
            self.job_out = true;
            host.spawn_job(job);
        }
    }

    /// Sends what is committed. Subscriptions and totals change first, as an answer may tell of them.
    fn release(&mut self, host: &Arc<Host>, now: Time, elected: bool) {
        let (Some(replica), Some(listener)) = (&mut self.replica, &mut self.listener) else {
            return;
        };
        let (changes, tenant) = (replica.stream.take_changes(), &host.tenant);
        if elected || !changes.is_empty() {
            listener.apply(changes, elected);
        }
        let (state, consumers) = (replica.stream.state(), replica.stream.consumer_count() as u64);
        let id_bytes = replica.stream.id_bytes();
        let share = Share { bytes: state.bytes, messages: state.messages, consumers, id_bytes };
        tenant.report(self.entry.config.storage, std::mem::replace(&mut self.share, share), share);
        tenant.count_requests(std::mem::take(&mut replica.stream.answered));

        while let Some(packets) = replica.release() {
            if let Some(stall) = sender::send(&listener.attachment, &packets) {
                // An answer does not prolong the wait, or deliveries might never get their turn.
                self.stall.get_or_insert((stall, now + STALL.1));
            }
            replica.stream.out.recycle(packets);
        }
        replica.stream.out.set_stalled(self.stall.is_some() || self.is_closing);
        while let Some((_, call)) = self.waiting.pop_front_if(|w| w.0 <= replica.committed()) {
            // Nobody may be waiting any more.
            let _ = call.send(());
        }
    }

    /// Drops the state, which may be ahead of the disk, and plans its recovery.
    fn stop(&mut self, host: &Arc<Host>, now: Time, fault: &Fault) {
        let why = fault.to_string();
        if host.trouble.lock().replace(why.clone()).as_ref() != Some(&why) {
            tracing::error!("Stream {} has stopped: {why}", host.label());
        }
        let was_running = self.replica.is_some();
        self.abandon(host, &Refusal::stopped(&why));
        let outage = &mut self.outage;
        let hopeless = self.entry.config.storage == StorageKind::Memory
            || (!was_running && fault.is_lasting());
        // The first try is at once, and inputs wait for it.
        if !was_running || outage.retry.is_some_and(|last| now.since(last) < RETRY.0) {
            outage.backoff = (outage.backoff * 2).clamp(RETRY.0, RETRY.1);
        }
        outage.retry = (!hopeless).then(|| now + outage.backoff);
        outage.why = why;
    }

    /// Drops the replica. Every request that it has not answered for good gets `why`.
    fn abandon(&mut self, host: &Host, why: &Refusal) {
        self.waiting.clear();
        let Some(mut replica) = self.replica.take() else { return };
        self.outage.up_to = Some(replica.committed());
        while let Some(packets) = replica.release() {
            self.send(&packets);
        }
        self.send(&refusal::replace_outputs(&host.name, &replica.stream.abandon(), why));
    }

    /// Answers the inputs of a stream that is not running.
    fn turn_away(&mut self, host: &Host) {
        let why = Refusal::stopped(&self.outage.why);
        let taken = std::mem::take(&mut self.taken);
        let rest = taken.packets.get(taken.done..).unwrap_or_default();
        self.send(&refusal::refuse_inputs(&host.name, self.entry.config.no_ack, rest, &why));
        taken.calls.into_iter().for_each(|call| (call.work)(Err(why.for_request.clone())));
    }

    fn send(&self, packets: &Packets) {
        if let Some(listener) = &self.listener {
            sender::send(&listener.attachment, packets);
        }
    }

    /// Sets the timer, and says whether something is due already.
    fn arm(&mut self, host: &Arc<Host>, now: Time) -> bool {
        let deadline = match &self.replica {
            Some(replica) => replica.deadline(self.write_out, self.job_out || self.is_closing),
            None => self.outage.retry.filter(|_| !self.write_out && !self.job_out),
        };
        let stall = self.stall.as_ref().filter(|_| self.replica.is_some()).map(|_| now + STALL.0);
        let Some(deadline) = deadline.into_iter().chain(stall).min() else { return false };
        // An entry that is too early only costs a step, so a busy stream seldom needs the timer's lock.
        if deadline > now && self.armed.is_none_or(|armed| deadline < armed || armed <= now) {
            host.engine.timer.reset(host, self.armed.replace(deadline), Some(deadline));
        }
        deadline <= now
    }

    fn close(&mut self, host: &Arc<Host>, now: Time, why: Closing) {
        let engine = &host.engine;
        let keep = why == Closing::Shutdown && engine.options.storage != Storage::Temporary;
        self.guarded(host, now, |driver| {
            let Some(replica) = &mut driver.replica else { return Ok(()) };
            let cx = &mut host.context(now, &mut driver.env);
            replica.close(why, keep, cx)?;
            driver.release(host, now, false);
            Ok(())
        });
        self.abandon(host, &Refusal::closing());
        (self.listener, self.new_store, self.stall) = (None, None, None);
        host.tenant.report(self.entry.config.storage, self.share, Share::default());
        engine.timer.reset(host, self.armed.take(), None);
        self.on_closed.take().into_iter().for_each(|tell| tell());
    }
}
