//! Opening a replica's store, dropping it, and what is said meanwhile.
//!
//! | When | The driver |
//! |---|---|
//! | A write fails, or leadership is lost | answers every held request with an error, and opens the log again |
//! | The log cannot be opened for now | answers inputs with the reason, and tries again, ever less often |
//! | A lone log is damaged or too new | answers inputs with the reason, until the stream is deleted |

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gnatwire_jetstream_api::StorageKind;
use gnatwire_store::Time;

use super::Driver;
use crate::Storage;
use crate::consumer::Closing;
use crate::shell::refusal::{self, Answers, Refusal};
use crate::shell::usage::Share;
use crate::shell::{Host, sender};
use crate::stream::{Fault, Replica, Role};

/// The wait before a log is opened again doubles from the first of these to the second.
const RETRY: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
/// How long a leader that is closing waits for another to take over.
const HANDOVER: Duration = Duration::from_millis(500);

/// What is known while the store is not open.
pub(super) struct Outage {
    why: String,
    /// When to open the log; never, if that cannot help.
    retry: Option<Time>,
    backoff: Duration,
}

impl Outage {
    pub(super) fn at_start() -> Self {
        Self { why: String::new(), retry: Some(Time(0)), backoff: Duration::ZERO }
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.retry
    }

    pub(super) fn is_due(&self, now: Time) -> bool {
        self.retry.is_some_and(|retry| retry <= now)
    }

    pub(super) fn has_written(&mut self) {
        self.backoff = Duration::ZERO;
    }

    /// What a lone stream's inputs are told. The first try is at once, and they wait for it.
    pub(super) fn refusal(&self) -> Option<Refusal> {
        (self.backoff > Duration::ZERO || self.retry.is_none()).then(|| Refusal::stopped(&self.why))
    }
}

impl Driver {
    /// Runs `work`. If it fails or panics, the stream stops instead of carrying on.
    pub(super) fn guarded<T>(
        &mut self,
        host: &Arc<Host>,
        now: Time,
        work: impl FnOnce(&mut Self) -> Result<T, Fault>,
    ) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or(Err(Fault::Bug));
        result.map_err(|fault| self.stop(host, now, &fault)).ok()
    }

    pub(super) fn open(&mut self, host: &Host, now: Time) -> Result<(), Fault> {
        self.replica = Some(Replica::open(&self.entry, &mut *self.log, now)?);
        if host.trouble.lock().take().is_some() {
            tracing::info!("Stream {} is running again", host.label());
        }
        Ok(())
    }

    /// Drops the state, which may be ahead of the log, and plans its recovery.
    fn stop(&mut self, host: &Arc<Host>, now: Time, fault: &Fault) {
        if matches!(fault, Fault::Superseded) {
            self.abandon(host, now, &Refusal::not_led_here());
            self.outage.retry = Some(Time(0));
            return;
        }
        let why = fault.to_string();
        if host.trouble.lock().replace(why.clone()).as_ref() != Some(&why) {
            tracing::error!("Stream {} has stopped: {why}", host.label());
        }
        let was_running = self.replica.is_some();
        // The other replicas may yet commit what could not be written here.
        let refusal =
            if host.is_clustered { Refusal::not_led_here() } else { Refusal::stopped(&why) };
        self.abandon(host, now, &refusal);
        let outage = &mut self.outage;
        let hopeless = self.entry.config.storage == StorageKind::Memory
            || (!was_running && fault.is_lasting());
        if !was_running || outage.retry.is_some_and(|last| now.since(last) < RETRY.0) {
            outage.backoff = (outage.backoff * 2).clamp(RETRY.0, RETRY.1);
        }
        outage.retry = (host.is_clustered || !hopeless).then(|| now + outage.backoff);
        outage.why = why;
    }

    /// Drops the replica. Every request that it has not answered for good gets `why`.
    fn abandon(&mut self, host: &Host, now: Time, why: &Refusal) {
        host.is_leading.store(false, Relaxed);
        if host.is_clustered {
            self.listener.clear();
        }
        let Some(mut replica) = self.replica.take() else { return };
        self.sealed.clear();
        while let Some(packets) = replica.release() {
            sender::send(&self.listener.attachment, &packets);
        }
        for (_, confirm) in self.waiting.drain(..).filter(|waiting| replica.is_over(waiting.0)) {
            confirm();
        }
        if host.is_clustered && replica.role() != Role::Following {
            self.farewell.expect_successor(replica.stream.last_pull_subject(), now);
        }
        let (lost, postponed) = (replica.stream.abandon(), replica.take_postponed());
        drop(replica);
        if catch_unwind(AssertUnwindSafe(|| self.log.closed(now))).is_err() {
            tracing::error!("The log of stream {} failed with an internal error", host.label());
        }
        self.answer(now, refusal::replace_outputs(&host.name, &lost, why));
        let no_ack = host.no_ack.load(Relaxed);
        self.answer(now, refusal::refuse_inputs(&host.name, no_ack, postponed.as_bytes(), why));
    }

    /// Answers the inputs that the stream will not act on.
    pub(super) fn turn_away(&mut self, host: &Host, now: Time, why: &Refusal) {
        if self.taken.is_empty() {
            return;
        }
        let taken = std::mem::take(&mut self.taken);
        let rest = taken.packets.get(taken.done..).unwrap_or_default();
        self.answer(now, refusal::refuse_inputs(&host.name, host.no_ack.load(Relaxed), rest, why));
        taken.calls.into_iter().for_each(|call| drop(call(Err(why.for_request.clone()))));
    }

    fn answer(&mut self, now: Time, answers: Answers) {
        sender::send(&self.listener.attachment, &answers.others);
        self.farewell.add(&answers.for_pulls);
        self.farewell.send_if_due(self.listener.attachment.account(), now);
    }

    /// Whether a replica that is closing may go. A leader first lets another take over, so that
    /// nobody waits for an election.
    pub(super) fn has_handed_over(&mut self, host: &Arc<Host>, now: Time, why: Closing) -> bool {
        if !host.is_clustered || why == Closing::StreamDeleted {
            return true;
        }
        let role = self.replica.as_ref().map_or(Role::Following, Replica::role);
        let leaves_at = *self.leaves_at.get_or_insert_with(|| {
            if role == Role::Leading && self.log.step_down(None).is_err() {
                return now;
            }
            host.signal(|_| {});
            now + HANDOVER
        });
        leaves_at <= now || (role == Role::Following && self.farewell.is_empty())
    }

    pub(super) fn close(&mut self, host: &Arc<Host>, now: Time, why: Closing) {
        let keep = why == Closing::Shutdown && host.engine.options.storage != Storage::Temporary;
        self.guarded(host, now, |driver| {
            let Some(replica) = &mut driver.replica else { return Ok(()) };
            let cx = &mut host.context(replica.stream_time(now), &mut driver.env);
            replica.close(why, keep, &mut *driver.log, now, cx)?;
            driver.release(host, now);
            Ok(())
        });
        self.abandon(host, now, &Refusal::not_led_here());
        self.farewell.send(&host.tenant.account);
        host.tenant.report(self.entry.config.storage, self.share, Share::default());
    }
}
