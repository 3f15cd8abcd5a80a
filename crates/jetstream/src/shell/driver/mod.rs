//! One step of a replica: follow the log, take inputs, decide, send what is committed, and start the
//! next write. A follower takes the same steps, and refuses whatever input still reaches it.

mod farewell;
mod outage;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gnatwire_core::routing::Stall;
use gnatwire_jetstream_api::StorageKind;
use gnatwire_store::{JobDone, Time, Written};

use self::farewell::Farewell;
use self::outage::Outage;
use super::call::Confirm;
use super::inbox::{Signals, Taken};
use super::interests::Interests;
use super::listener::Listener;
use super::refusal::Refusal;
use super::usage::Share;
use super::{Host, Surroundings, Tenant, sender};
use crate::backup::begin_backup;
use crate::catalog::Entry;
use crate::outbox::Wait;
use crate::packet::Packet;
use crate::seam::{Alarm, Log, Sealed, Waker};
use crate::stream::{Fault, Input, Replica, Role};
use crate::{Quota, StreamReport};

/// A slow receiver is looked at this often, and holds deliveries back for that long at a time.
const STALL: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));

pub(super) struct Driver {
    /// What the catalog wants.
    entry: Entry,
    reconfigure: bool,
    quota: Arc<Quota>,
    log: Box<dyn Log>,
    /// Absent while the store is not open.
    replica: Option<Replica>,
    outage: Outage,
    farewell: Farewell,
    listener: Listener,
    env: Surroundings,
    taken: Taken,
    /// Calls that have run, each with what it waits for.
    waiting: VecDeque<(Wait, Confirm)>,
    /// The leader's batches that are not yet committed, each with when it was sealed.
    sealed: VecDeque<(u64, Time)>,
    write_out: bool,
    job_out: bool,
    job_done: Option<JobDone>,
    stall: Option<(Stall, Time)>,
    share: Share,
    alarm: Alarm,
    is_closing: bool,
    /// A leader that is closing waits until then for its successor.
    leaves_at: Option<Time>,
}

#[derive(Default)]
pub(super) struct Step {
    pub write: Option<Sealed>,
    /// There is more to do at once.
    pub again: bool,
    /// The driver is to be dropped.
    pub is_last: bool,
}

impl Driver {
    pub(super) fn new(host: &Arc<Host>, entry: Entry, log: Box<dyn Log>, waker: Waker) -> Self {
        let Tenant { engine, account, .. } = &*host.tenant;
        let mut listener = Listener::new(host);
        // A lone stream queues its inputs while it opens, and says so if it cannot.
        if !host.is_clustered {
            listener.configure(&entry.config);
        }
        Self {
            entry,
            reconfigure: false,
            quota: host.tenant.quota(),
            log,
            replica: None,
            outage: Outage::at_start(),
            farewell: Farewell::default(),
            listener,
            env: engine.surroundings(account),
            taken: Taken::default(),
            waiting: VecDeque::new(),
            sealed: VecDeque::new(),
            write_out: false,
            job_out: false,
            job_done: None,
            stall: None,
            share: Share::default(),
            alarm: engine.scheduler.alarm(waker),
            is_closing: false,
            leaves_at: None,
        }
    }

    /// Before the first step.
    pub(super) fn set_log(&mut self, log: Box<dyn Log>) {
        self.log = log;
    }

    pub(super) fn set_quota(&mut self, quota: Arc<Quota>) {
        self.quota = quota;
    }

    pub(super) fn job_ended(&mut self, done: JobDone) {
        self.job_done = Some(done);
    }

    pub(super) fn replica(&mut self) -> Option<&mut Replica> {
        self.replica.as_mut()
    }

    pub(super) fn report(&mut self, host: &Host, with_consumers: bool, report: &mut StreamReport) {
        let now = host.engine.now();
        let group = self.log.status(now);
        report.group = group.as_ref().map(|it| it.group.clone()).filter(|it| !it.is_empty());
        match &mut self.replica {
            Some(replica) => {
                report.is_leader = replica.role() != Role::Following;
                let cx = &host.context(replica.stream_time(now), &mut self.env);
                replica.stream.report(group, with_consumers, cx, report);
            }
            None => report.describe_closed(&self.entry, group.as_ref()),
        }
    }

    /// `written` is how the write of this thread's last step ended.
    pub(super) fn step(&mut self, host: &Arc<Host>, mut written: Option<Written>) -> Step {
        let now = host.engine.now();
        let left_over = !self.taken.is_empty();
        let mut signals = host.inbox.lock().look(&mut self.taken);
        if let Some(entry) = signals.entry.take() {
            (self.entry, self.reconfigure) = (*entry, true);
            host.no_ack.store(self.entry.config.no_ack, Relaxed);
            if !host.is_clustered {
                self.listener.configure(&self.entry.config);
            }
        }
        self.is_closing = signals.closing.is_some();
        self.write_out &= written.is_none();
        self.job_out &= self.job_done.is_none();

        if self.replica.is_none() {
            (written, self.job_done) = (None, None);
            if self.is_quiet() && self.outage.is_due(now) && !(self.is_closing && host.is_clustered)
            {
                self.guarded(host, now, |driver| driver.open(host, now));
            }
        }
        let mut step = Step::default();
        if self.replica.is_some() {
            let served = self.guarded(host, now, |d| d.serve(host, now, &signals, written));
            step = served.unwrap_or(Step { again: true, ..Step::default() });
        } else if host.is_clustered {
            self.turn_away(host, now, &Refusal::not_led_here());
        } else if let Some(why) = self.outage.refusal() {
            self.turn_away(host, now, &why);
        }
        step.again |= left_over && self.taken.is_empty();
        self.farewell.send_if_due(&host.tenant.account, now);

        if let Some(why) = signals.closing.filter(|_| !left_over && self.taken.is_empty())
            && self.has_handed_over(host, now, why)
            && self.is_quiet()
        {
            self.close(host, now, why);
            return Step { is_last: true, ..Step::default() };
        }
        step.again |= self.arm(now);
        step
    }

    fn is_quiet(&self) -> bool {
        !self.write_out && !self.job_out
    }

    fn serve(
        &mut self,
        host: &Arc<Host>,
        now: Time,
        signals: &Signals,
        written: Option<Written>,
    ) -> Result<Step, Fault> {
        self.stall.take_if(|(stall, until)| stall.is_over() || *until <= now);
        self.catch_up(host, now, written)?;
        self.release(host, now);
        if self.replica.as_ref().is_some_and(|replica| replica.role() == Role::Following) {
            self.turn_away(host, now, &Refusal::not_led_here());
        }
        let write = self.decide(host, now, &signals.interests)?;
        self.release(host, now);
        self.tidy(host, now);
        self.write_out |= write.is_some();
        let (is_paused, has_input) = (self.is_paused(), !self.taken.is_empty());
        let again = self.replica.as_mut().is_some_and(|replica| {
            replica.take_restlessness() || (has_input && !is_paused && replica.takes_input())
        });
        Ok(Step { write, again, is_last: false })
    }

    /// A stream that republishes passes its receivers' pressure on to its publishers.
    fn is_paused(&self) -> bool {
        self.stall.is_some() && self.entry.config.republish.is_some()
    }

    /// Tells the stream what the disk, the log and the catalog have done.
    fn catch_up(&mut self, host: &Host, now: Time, written: Option<Written>) -> Result<(), Fault> {
        let Some(replica) = &mut self.replica else { return Ok(()) };
        let log = &mut *self.log;
        if let Some(written) = written {
            replica.finish_write(written, log, now)?;
            self.outage.has_written();
        }
        if let Some(done) = self.job_done.take() {
            replica.finish_upkeep(done, now)?;
        }
        let cx = &mut host.context(now, &mut self.env);
        let followed = replica.role() == Role::Following;
        let began = replica.follow_log(log, cx)?;
        if began && followed && host.is_clustered {
            host.engine.elections.fetch_add(1, Relaxed);
        }
        while let Some((_, at)) = self.sealed.pop_front_if(|it| it.0 <= replica.committed()) {
            host.engine.commits.record(now.since(at));
        }
        let leads = replica.role() == Role::Leading;
        if leads && (std::mem::take(&mut self.reconfigure) | began) {
            cx.now = replica.stream_time(now);
            replica.stream.adopt(&self.entry, cx)?;
            self.listener.configure(replica.stream.config());
            self.listener.apply(replica.stream.take_changes(), began);
        } else if !leads && host.is_clustered {
            self.listener.clear();
        }
        host.is_leading.store(leads, Relaxed);
        Ok(())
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
        let log = &mut *self.log;
        self.env.has_room_for_ids = host.tenant.has_room_for_ids();
        if self.entry.config.allow_atomic {
            let most = host.engine.options.limits.batch.max_inflight_total;
            self.env.staging_room = host.engine.usage.staging_room(self.share, most);
        }
        let cx = &mut host.context(replica.stream_time(now), &mut self.env);
        host.tenant.allot(cx, &self.quota, &self.entry.config, self.share);
        replica.begin_step(!self.taken.is_empty(), log, now, cx)?;
        let leads = replica.role() == Role::Leading;
        if leads {
            replica.stream.with_consumers(cx, |consumers, turn| match interests {
                Interests::Unchanged => {}
                Interests::Of(subjects) => {
                    subjects.iter().for_each(|subject| consumers.interest_changed(subject, turn));
                }
                Interests::All => consumers.any_interest_changed(turn),
            });
        }
        let mut rest = self.taken.packets.get(self.taken.done..).unwrap_or_default();
        let mut unseen = rest.len();
        while !is_paused
            && replica.takes_input()
            && let Some(packet) = Packet::take(&mut rest)
        {
            // If this one stops the stream, its answer is among those that are replaced.
            self.taken.done = self.taken.packets.len() - rest.len();
            replica.input(&packet, log, now, cx)?;
            if packet.tag == Input::Direct as u8 && rest.len() <= unseen {
                unseen = replica.stream.look_ahead(rest);
            }
        }
        let mut called = Vec::new();
        if !leads {
            let why = || Err(super::refusal::interrupted());
            self.taken.calls.drain(..).for_each(|call| drop(call(why())));
        } else if rest.is_empty() && !self.taken.calls.is_empty() {
            replica.stream.group = log.status(now);
            let calls = self.taken.calls.drain(..);
            called.extend(calls.filter_map(|call| call(Ok((&mut replica.stream, cx)))));
        }
        let (wait, sealed) = replica.end_step(!called.is_empty(), !self.write_out, log, now, cx)?;
        self.waiting.extend(called.into_iter().map(|confirm| (wait, confirm)));
        if let Some(Sealed { write, .. }) =
            sealed.as_ref().filter(|_| leads && storage == StorageKind::File)
        {
            self.sealed.push_back((write.index(), now));
        }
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
    fn release(&mut self, host: &Arc<Host>, now: Time) {
        let Some(replica) = &mut self.replica else { return };
        let (changes, tenant) = (replica.stream.take_changes(), &host.tenant);
        if replica.role() == Role::Leading {
            if !changes.is_empty() {
                self.listener.apply(changes, false);
            }
            if let Some(listening) = replica.stream.take_listening() {
                self.listener.listen(listening);
            }
        }
        let (state, consumers) = (replica.stream.state(), replica.stream.consumer_count() as u64);
        let (id_bytes, staging) = (replica.stream.id_bytes(), replica.stream.staging());
        let share =
            Share { bytes: state.bytes, messages: state.messages, consumers, id_bytes, staging };
        tenant.report(self.entry.config.storage, std::mem::replace(&mut self.share, share), share);
        host.holds[0].store(state.bytes, Relaxed);
        host.holds[1].store(consumers, Relaxed);
        tenant.count_requests(std::mem::take(&mut replica.stream.answered));

        for backup in replica.stream.backups.begun.drain(..) {
            begin_backup(host, tenant, &host.name, backup);
        }
        while let Some(packets) = replica.release() {
            if let Some(stall) = sender::send(&self.listener.attachment, &packets) {
                // An answer does not prolong the wait, or deliveries might never get their turn.
                self.stall.get_or_insert((stall, now + STALL.1));
            }
            replica.stream.out.recycle(packets);
        }
        replica.stream.out.set_stalled(self.stall.is_some() || self.is_closing);
        while let Some((_, confirm)) = self.waiting.pop_front_if(|w| replica.is_over(w.0)) {
            confirm();
        }
    }

    /// Sets the alarm, and says whether something is due already.
    fn arm(&mut self, now: Time) -> bool {
        let (own, log) = match &self.replica {
            Some(replica) => {
                (replica.deadline(self.job_out || self.is_closing), self.log.deadline())
            }
            None => (self.outage.deadline().filter(|_| self.is_quiet() && !self.is_closing), None),
        };
        let stall = self.stall.as_ref().filter(|_| self.replica.is_some()).map(|_| now + STALL.0);
        let leaving = self.leaves_at.filter(|&at| at > now);
        let all = [own, log, stall, leaving, self.farewell.deadline(now)];
        let Some(deadline) = all.into_iter().flatten().min() else { return false };
        if deadline > now {
            self.alarm.ring_by(deadline, now);
        }
        deadline <= now
    }
}
