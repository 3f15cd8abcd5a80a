//! Who answers a request that has reached every server.
//!
//! | It is for | With a leader | Without one |
//! |---|---|---|
//! | A stream that exists | The stream's leader | Its replicas wait, and then the first of them says 10008 |
//! | A stream with no replica alive | The metadata leader says 10118 | |
//! | The catalog, or no known stream | The metadata leader | All wait, and then the first says 10008 |
//!
//! The leader may have missed a request that was made while routes came up or leadership moved. Such
//! a one is forwarded, and known by its digest, so that it is not done twice.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gnatwire_jetstream::seam::Call;
use gnatwire_jetstream_api::ErrorCode;
use gnatwire_store::Time;

use super::council::{Council, GLANCE};
use super::message::{Claim, Message};
use super::post::Load;

/// How long a request waits for a leader. Clients give up after five seconds.
const WAIT_FOR_CATALOG: Duration = Duration::from_secs(4);
const WAIT_FOR_STREAM: Duration = Duration::from_millis(2500);
/// Routes count as coming up for this long after a server has.
const UNSTEADY: Duration = Duration::from_secs(1);
/// A request is forwarded only when it has had this long to arrive by itself.
const HEAD_START: Duration = Duration::from_millis(150);
/// Digests are remembered for this long, and no more of them than this.
const MEMORY: (Duration, usize) = (Duration::from_secs(10), 1 << 15);

/// A request on its way to an answer.
pub(super) struct Job {
    pub call: Call,
    pub digest: u64,
    pub arrived: Time,
    /// It has waited for a leader, and an earlier one may have done it meanwhile.
    pub has_waited: bool,
    /// The stream's leader, once that has approved an update.
    pub approved_by: Option<String>,
    claim: Claim,
    /// Whom it was left to, while it has its head start. Should this server lead by then, the request
    /// may have been done.
    left_to: Option<Option<String>>,
    is_left: bool,
}

#[derive(Default)]
pub(super) struct Lobby {
    waiting: Vec<Job>,
    load: Load,
    /// Whether each recent request has been left to another server.
    seen: Recent<bool>,
    /// The clusters in which recent requests were made.
    pub origins: Recent<String>,
    /// When this server last stopped leading the metadata.
    pub adjourned: Option<Time>,
}

/// Something about each of the recent requests, by digest.
#[derive(Default)]
pub(super) struct Recent<T> {
    values: BTreeMap<u64, T>,
    order: VecDeque<(Time, u64)>,
}

impl<T> Recent<T> {
    pub(super) fn get(&self, digest: u64) -> Option<&T> {
        self.values.get(&digest)
    }

    fn put(&mut self, digest: u64, value: T, now: Time) {
        while self.order.len() >= MEMORY.1 || self.order.front().is_some_and(|it| it.0 < now) {
            self.order.pop_front().map(|(_, digest)| self.values.remove(&digest));
        }
        if self.values.insert(digest, value).is_none() {
            self.order.push_back((now + MEMORY.0, digest));
        }
    }
}

impl Lobby {
    /// Notes that this server will not act on a request, unless another passes it back.
    fn leave(&mut self, job: &mut Job, now: Time) {
        if !std::mem::replace(&mut job.is_left, true) {
            self.seen.put(job.digest, true, now);
        }
    }
}

/// Where a request belongs.
enum Route {
    Chair,
    Replica(gnatwire_store::LogId),
    /// This server has it. Without a name, some other one.
    Elsewhere(Option<String>),
    /// There is no leader yet. It waits so long, and then it is for this server to refuse, or not.
    Wait(Duration, bool),
    Offline,
    /// Its only replica is here, and cannot be opened for this reason.
    Stopped(String),
}

impl Council {
    pub(super) fn dispatch(&mut self, calls: Vec<Call>, now: Time) {
        self.lobby.load = Load::default();
        for job in std::mem::take(&mut self.lobby.waiting) {
            self.route(job, now);
        }
        let is_unsteady = now < self.roll.last_arrival + UNSTEADY || self.roll.others.is_empty();
        self.post.is_steady.store(now >= self.roll.last_arrival + 2 * UNSTEADY, Relaxed);
        for call in calls {
            let is_origin = !call.is_from_peer();
            // A stream's leader keeps no digests of writes, so one must be sure not to have reached it.
            let is_safe =
                call.stream().is_none() || call.only_reads() || self.roll.others.is_empty();
            let claim = Claim { if_unseen: is_origin && is_unsteady && is_safe, if_dropped: false };
            let job = self.take_call(call, claim, now);
            let is_change = job.call.stream().is_none() && !job.call.only_reads();
            if is_origin && is_change && self.catalog.has_several_clusters() {
                self.peers.broadcast(Message::Origin(job.digest).encode(&[]));
            }
            self.route(job, now);
        }
    }

    fn take_call(&mut self, call: Call, claim: Claim, now: Time) -> Job {
        let digest = call.digest();
        self.lobby.seen.put(digest, false, now);
        Job {
            call,
            digest,
            arrived: now,
            has_waited: false,
            approved_by: None,
            claim,
            left_to: None,
            is_left: false,
        }
    }

    pub(super) fn note_origin(&mut self, server: &str, digest: u64, now: Time) {
        if let Some(beacon) = self.roll.others.get(server) {
            self.lobby.origins.put(digest, beacon.cluster.clone(), now);
        }
    }

    pub(super) fn take_forward(
        &mut self,
        from: &str,
        account: &str,
        bytes: &[u8],
        claim: Claim,
        now: Time,
    ) {
        let Some(call) = self.site.call(account, bytes) else { return };
        let seen = self.lobby.seen.get(call.digest());
        if seen.map_or(claim.if_unseen, |&was_dropped| was_dropped && claim.if_dropped) {
            let job = self.take_call(call, Claim { if_unseen: false, if_dropped: false }, now);
            if claim.if_unseen {
                self.note_origin(from, job.digest, now);
            }
            self.route(job, now);
        }
    }

    /// Takes back a request that this server had as the metadata leader, and has not acted on.
    pub(super) fn hand_back(&mut self, mut job: Job, now: Time) {
        job.claim.if_dropped = true;
        self.hold(job, now);
    }

    fn find_route(&self, job: &Job) -> Route {
        let (call, me) = (&job.call, self.roll.me.as_str());
        let stream = call.stream().and_then(|name| self.catalog.stream(call.account(), name));
        let Some((entry, siting)) = stream else {
            return match self.metadata_leader() {
                _ if self.chair.is_some() => Route::Chair,
                // This server may be about to learn of the stream, and lead it.
                Some(_) if call.stream().is_some() && !self.is_caught_up => {
                    Route::Wait(WAIT_FOR_STREAM, false)
                }
                Some(leader) if leader != me => Route::Elsewhere(Some(leader.to_owned())),
                _ => {
                    let is_first = self.roll.others.keys().all(|name| name.as_str() > me);
                    Route::Wait(WAIT_FOR_CATALOG, is_first || self.is_only_hope(job))
                }
            };
        };
        let first = self.roll.alive(&siting.holders).next();
        let wait = Route::Wait(WAIT_FOR_STREAM, first.is_some_and(|name| name == me));
        match self.replicas.running.get(&entry.id) {
            Some(running) if running.replica.is_leading() => Route::Replica(entry.id),
            Some(running)
                if siting.holders.len() == 1
                    && let Some(why) = running.replica.trouble() =>
            {
                Route::Stopped(why)
            }
            Some(running) => match running.handle.view().leader {
                Some(leader) if leader != me && self.peers.is_alive(&leader) => {
                    Route::Elsewhere(Some(leader))
                }
                _ => wait,
            },
            None if siting.holders.iter().any(|name| name == me) => wait,
            None if first.is_some() => Route::Elsewhere(None),
            None if self.chair.is_some() => Route::Offline,
            None if self.metadata_leader().is_some() => Route::Elsewhere(None),
            None => Route::Wait(WAIT_FOR_STREAM, !call.is_from_peer()),
        }
    }

    /// Whether its successor may have left a request to this server.
    fn has_just_led(&self, call: &Call, now: Time) -> bool {
        let entry = call.stream().and_then(|name| self.catalog.entries.get(call.account(), name));
        let until = match entry {
            Some(entry) => self.replicas.running.get(&entry.id).and_then(|it| it.led_until),
            None => self.lobby.adjourned,
        };
        until.is_some_and(|until| now.since(until) < UNSTEADY)
    }

    /// Whether the others may never have had this request, or have left it to this server.
    fn is_only_hope(&self, job: &Job) -> bool {
        job.claim.if_unseen || job.claim.if_dropped
    }

    fn route(&mut self, mut job: Job, now: Time) {
        let age = now.since(job.arrived);
        match job.left_to.take().map_or_else(|| self.find_route(&job), Route::Elsewhere) {
            Route::Chair => self.enqueue(job),
            Route::Replica(_) if job.has_waited && job.call.removes() => {
                job.call.fail(ErrorCode::ClusterNotAvail);
            }
            Route::Replica(id) => {
                let Some(running) = self.replicas.running.get(&id) else { return };
                if let Err(call) = running.replica.request(job.call) {
                    call.fail(ErrorCode::ClusterNotAvail);
                }
            }
            // Its servers may be starting as this one is.
            Route::Offline if now < self.started + UNSTEADY => self.hold(job, now),
            Route::Stopped(why) => job.call.fail(ErrorCode::StreamOfflineReason.with(why)),
            Route::Offline => job.call.fail(ErrorCode::StreamOffline),
            Route::Elsewhere(leader) if job.claim.if_unseen && age < HEAD_START => {
                self.lobby.leave(&mut job, now);
                job.left_to = Some(leader);
                self.hold(job, now);
            }
            Route::Elsewhere(leader) => {
                self.lobby.leave(&mut job, now);
                job.claim.if_dropped |=
                    (job.has_waited && job.call.only_reads()) || self.has_just_led(&job.call, now);
                if self.is_only_hope(&job) {
                    let account = job.call.account().to_owned();
                    let bytes =
                        Message::Forward { account, claim: job.claim }.encode(job.call.as_bytes());
                    match leader {
                        Some(leader) => self.peers.send(&leader, bytes),
                        None => self.peers.broadcast(bytes),
                    }
                }
            }
            Route::Wait(patience, _) if age < patience => {
                job.has_waited = true;
                // Routes may have been down without this server's knowing.
                job.claim.if_unseen |= !job.call.is_from_peer() && job.call.stream().is_none();
                self.hold(job, now);
            }
            Route::Wait(_, true) => job.call.fail(ErrorCode::ClusterNotAvail),
            Route::Wait(_, false) => {}
        }
    }

    fn hold(&mut self, job: Job, now: Time) {
        if self.lobby.load.add(&job.call) {
            // The longer it has waited, the less a few milliseconds matter.
            self.wake_by(now + GLANCE.max(now.since(job.arrived) / 16));
            self.lobby.waiting.push(job);
        } else if !job.call.is_from_peer() {
            job.call.fail(ErrorCode::StreamTooManyRequests);
        }
    }

    /// Refuses what nobody else will answer, as this server is closing.
    pub(super) fn dismiss_calls(&mut self, now: Time) {
        self.adjourn(now);
        let waiting = std::mem::take(&mut self.lobby.waiting);
        let owed = waiting.into_iter().filter(|job| job.claim.if_dropped);
        let surveyed = std::mem::take(&mut self.surveys).into_values().map(|survey| survey.job);
        owed.chain(surveyed).for_each(|job| job.call.fail(ErrorCode::ClusterNotAvail));
    }
}
