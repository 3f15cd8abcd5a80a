//! The metadata leader's work: deciding requests, one change at a time, with the accounts taking turns.
//!
//! A decision is made on the committed catalog, and nothing follows from it until its changes are
//! committed and a read barrier has shown that this server still leads.

mod chores;
mod restores;
mod servers;
mod streams;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use gnatwire_jetstream::seam::{Ask, Call};
use gnatwire_jetstream_api::advisory::{Action, DomainLeaderElected, ServerRemoved, StreamAction};
use gnatwire_jetstream_api::{ApiError, ErrorCode, Page, PeerInfo, Success};
use gnatwire_store::Time;
use serde::Serialize;

use super::council::{Council, GLANCE};
use super::dispatch::Job;
use super::ledger::Role;
use super::message::Report;
use super::post::Load;
use super::record::Change;
use super::survey::Goal;

/// A request that has waited this long is refused: its client has given up.
const STALE: Duration = Duration::from_secs(20);
/// The most reports that wait. Their senders repeat the others.
const MAX_REPORTS: usize = 512;
/// No request is decided while so many are being answered.
const MAX_UNDER_WAY: usize = 1024;

pub(super) struct Chair {
    /// Whether a server has been admitted since streams were last given more replicas.
    has_admitted: bool,
    queues: BTreeMap<String, VecDeque<Job>>,
    load: Load,
    /// The account that had the last turn.
    turn: String,
    /// Whether the last change was a chore, so that the next is a request's.
    did_chores: bool,
    reports: Vec<(String, Report)>,
    /// Each with the batch and the barrier that it waits for.
    decided: VecDeque<(u64, u64, Job, Decision)>,
}

/// An answer that is ready.
pub(super) type Reply = Box<dyn FnOnce(Call) + Send>;

struct Decision {
    changes: Vec<Change>,
    /// Whether they only give up space.
    frees: bool,
    /// What to tell of them: an account, a stream, and what was done to it.
    actions: Vec<(String, String, Action)>,
    sequel: Sequel,
}

enum Sequel {
    Reply(Reply),
    Survey(Goal),
    /// Answer, and hand the metadata to this server.
    StepDown(String),
    /// Answer, and say that this server has been removed.
    Removed(ServerRemoved),
    /// Decide it again in a moment.
    Later,
}

impl From<Sequel> for Decision {
    fn from(sequel: Sequel) -> Self {
        Self { changes: Vec::new(), frees: false, actions: Vec::new(), sequel }
    }
}

fn reply(body: impl Serialize + Send + 'static) -> Sequel {
    Sequel::Reply(Box::new(move |call| call.succeed(&body)))
}

fn refusal(error: ApiError) -> Sequel {
    Sequel::Reply(Box::new(move |call| call.fail(error)))
}

impl Council {
    /// Takes the chair, if this server has just been elected.
    pub(super) fn convene(&mut self, now: Time) {
        let seat = self.seat.as_ref().filter(|seat| seat.ledger.role == Role::Leads);
        let Some(seat) = seat.filter(|_| self.chair.is_none()) else { return };
        tracing::info!("This server is JetStream's new metadata leader");
        let mut event = DomainLeaderElected::default();
        (event.leader, event.cluster) = (self.roll.me.clone(), self.options.name.clone());
        for peer in seat.ledger.status(now).unwrap_or_default().replicas {
            let mut info = PeerInfo::default();
            (info.name, info.peer) = (peer.name, servers::peer_id(peer.id));
            (info.current, info.offline) = (peer.current, peer.offline);
            (info.active, info.lag) = (peer.active, peer.lag);
            event.replicas.push(info);
        }
        self.advise_system(event);
        let (queues, load, turn, reports, decided) = Default::default();
        self.chair = Some(Chair {
            has_admitted: false,
            queues,
            load,
            turn,
            did_chores: false,
            reports,
            decided,
        });
    }

    /// Leaves the chair. What has been proposed may or may not be committed.
    pub(super) fn adjourn(&mut self, now: Time) {
        self.follow_up(now);
        let Some(chair) = self.chair.take() else { return };
        self.lobby.adjourned = Some(now);
        for (_, _, job, decision) in chair.decided {
            match decision.changes.is_empty() {
                true => self.hand_back(job, now),
                false => job.call.fail(ErrorCode::ClusterNotAvail),
            }
        }
        chair.queues.into_values().flatten().for_each(|job| self.hand_back(job, now));
    }

    pub(super) fn enqueue(&mut self, job: Job) {
        match self.chair.as_mut().map(|chair| (chair.load.add(&job.call), chair)) {
            None => job.call.fail(ErrorCode::ClusterNotAvail),
            Some((false, _)) => job.call.fail(ErrorCode::StreamTooManyRequests),
            Some((true, chair)) => {
                let queue = chair.queues.entry(job.call.account().to_owned()).or_default();
                // One that has been away to be approved has had its place.
                if job.approved_by.is_some() { queue.push_front(job) } else { queue.push_back(job) }
            }
        }
    }

    pub(super) fn take_report(&mut self, from: String, report: Report) {
        if let Some(chair) = self.chair.as_mut().filter(|chair| chair.reports.len() < MAX_REPORTS) {
            chair.reports.push((from, report));
        }
    }

    pub(super) fn preside(&mut self, now: Time) {
        self.follow_up(now);
        let (mut decided, mut deferred) = (Vec::new(), Vec::new());
        while let Some(index) = self.seat.as_ref().and_then(|seat| seat.ledger.next_index()) {
            let Some(chair) = &mut self.chair else { break };
            let is_full = chair.decided.len() + decided.len() + self.surveys.len() >= MAX_UNDER_WAY;
            let did_chores = std::mem::take(&mut chair.did_chores);
            let must_yield = did_chores && !is_full && !chair.queues.is_empty();
            if !must_yield && decided.is_empty() && self.do_chores(index) {
                break;
            }
            let job = self.chair.as_mut().filter(|_| !is_full).and_then(Chair::next_job);
            let Some(job) = job else { break };
            let mut decision =
                self.decide(&job, index, now).unwrap_or_else(|it| refusal(it).into());
            if let Err(error) = self.propose(&decision.changes, decision.frees) {
                decision = refusal(ErrorCode::StorageResourcesExceeded.with(error)).into();
            }
            match decision.sequel {
                Sequel::Later => deferred.push(job),
                _ if decision.changes.is_empty() => decided.push((0, job, decision)),
                _ => decided.push((index, job, decision)),
            }
        }
        if !deferred.is_empty() {
            self.wake_by(now + 4 * GLANCE);
        }
        deferred.into_iter().for_each(|job| self.enqueue(job));
        if let (Some(chair), Some(seat), false) =
            (&mut self.chair, &mut self.seat, decided.is_empty())
        {
            let barrier = seat.ledger.barrier();
            chair.decided.extend(decided.into_iter().map(|it| (it.0, barrier, it.1, it.2)));
            self.wake_by(now);
        }
    }

    fn propose(
        &mut self,
        changes: &[Change],
        frees: bool,
    ) -> Result<(), gnatwire_store::StoreError> {
        self.seat.as_mut().map_or(Ok(()), |seat| seat.ledger.propose(changes, frees))
    }

    fn decide(&self, job: &Job, index: u64, now: Time) -> Result<Decision, ApiError> {
        if now.since(job.arrived) > STALE {
            return Err(ErrorCode::ClusterNotAvail.into());
        }
        let (account, entries) = (job.call.account(), &self.catalog.entries);
        match job.call.ask()? {
            Ask::AccountInfo => Ok(Sequel::Survey(Goal::account_info()).into()),
            Ask::Names(which) => Ok(reply(entries.names(account, &which, Page::NAMES)).into()),
            Ask::List(which) => {
                Ok(Sequel::Survey(Goal::list(entries.names(account, &which, Page::INFOS))).into())
            }
            Ask::Create(wanted) => self.create(job, &wanted, index, now),
            Ask::Restore(wanted) => self.begin_restore(account, *wanted),
            Ask::Restored(wanted, token) => self.end_restore(job, &wanted, &token, index, now),
            Ask::Update(wanted) => self.update(job, &wanted, index),
            Ask::Delete(name) => self.delete(job, &name, index),
            Ask::RemovePeer { stream, server } => {
                self.remove_peer(account, &stream, &server, index)
            }
            Ask::System(ask) => self.decide_system(ask, index),
        }
    }

    /// Acts on the decisions that now stand.
    fn follow_up(&mut self, now: Time) {
        let (applied, passed) =
            (self.catalog.applied, self.seat.as_ref().map(|it| it.ledger.passed));
        let stands = |it: &mut (u64, u64, Job, Decision)| it.0 <= applied && Some(it.1) <= passed;
        while let Some(next) = self.chair.as_mut().and_then(|it| it.decided.pop_front_if(stands)) {
            let (_, _, job, Decision { actions, sequel, .. }) = next;
            for (account, stream, action) in actions {
                let mut event = StreamAction::default();
                (event.stream, event.action) = (stream, action);
                self.site.advise(&account, event);
            }
            match sequel {
                Sequel::Reply(reply) => reply(job.call),
                Sequel::Survey(goal) => self.begin_survey(job, goal, now),
                Sequel::StepDown(heir) => {
                    self.seat.iter().for_each(|seat| seat.ledger.handle.step_down(Some(&heir)));
                    job.call.succeed(&Success::DONE);
                }
                Sequel::Removed(event) => {
                    self.advise_system(event);
                    job.call.succeed(&Success::DONE);
                }
                Sequel::Later => self.enqueue(job),
            }
        }
    }

    fn advise_system(&self, event: impl gnatwire_jetstream_api::advisory::Event) {
        if let Some(account) = self.broker.system_account() {
            self.site.advise(account.name(), event);
        }
    }
}

impl Chair {
    fn next_job(&mut self) -> Option<Job> {
        let after = self.queues.range::<str, _>((Excluded(self.turn.as_str()), Unbounded));
        self.turn = after.chain(&self.queues).next()?.0.clone();
        let queue = self.queues.get_mut(&self.turn)?;
        let job = queue.pop_front();
        if queue.is_empty() {
            self.queues.remove(&self.turn);
        }
        job.inspect(|job| self.load.remove(&job.call))
    }
}
