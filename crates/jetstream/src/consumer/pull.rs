//! Pulls: which are accepted, how they take turns, and how each ends.

use std::collections::VecDeque;
use std::time::Duration;

use gnatwire_jetstream_api::{
    ConsumerConfig, DurationText, PriorityPolicy, PullRequest, Status, header,
};
use gnatwire_store::{StoreError, Time};
use smallvec::SmallVec;

use super::clock::earlier;
use super::limits::{MAX_WAITING, MIN_HEARTBEAT};
use super::machine::{Consumer, Outlet};
use super::priority::{self, Claim, Pin};
use super::progress::Mark;
use super::{Consumers, status};
use crate::outbox::Outbox;
use crate::turn::Turn;

#[derive(Debug)]
struct Pull {
    reply: SmallVec<[u8; 64]>,
    /// What it has yet to get.
    messages: u64,
    bytes: Option<u64>,
    no_wait: bool,
    served: bool,
    expires: Option<Time>,
    heartbeat: Option<Duration>,
    /// When it arrived, or was last sent anything.
    heard_at: Time,
    /// The round in which its requester was last seen to listen.
    checked: u64,
    claim: Claim,
}

impl Pull {
    fn next_heartbeat(&self) -> Option<Time> {
        self.heartbeat.map(|interval| self.heard_at + interval)
    }

    fn deadline(&self) -> Option<Time> {
        earlier(self.expires, self.next_heartbeat())
    }

    /// Tells the requester why it ends, and how much it did not get.
    fn end(&self, why: Status, out: &mut Outbox) {
        let bytes = self.bytes.unwrap_or(0);
        let left = [(header::PENDING_MESSAGES, self.messages), (header::PENDING_BYTES, bytes)];
        status::send(out, &self.reply, why, &left);
    }
}

/// The waiting pulls. They get one message each, in turn.
#[derive(Debug, Default)]
pub(super) struct Pulls {
    queue: VecDeque<Pull>,
    /// No pull expires or needs a heartbeat before this.
    due: Option<Time>,
    /// Whether a pull with `no_wait` may be among them.
    any_no_wait: bool,
    round: u64,
    pub pin: Option<Pin>,
}

impl Pulls {
    pub(super) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.due.filter(|_| !self.is_empty())
    }

    fn add(&mut self, reply: &[u8], request: &PullRequest, now: Time) {
        let pull = Pull {
            reply: reply.into(),
            messages: request.batch as u64,
            bytes: request.max_bytes,
            no_wait: request.no_wait,
            served: false,
            expires: request.expires.map(|expires| now + expires),
            heartbeat: request.idle_heartbeat.map(|interval| interval.max(MIN_HEARTBEAT)),
            heard_at: now,
            checked: self.round,
            claim: Claim::of(request),
        };
        self.due = earlier(self.deadline(), pull.deadline());
        self.any_no_wait |= pull.no_wait;
        self.enqueue(pull);
    }

    /// Puts it behind all of its own priority.
    #[inline]
    fn enqueue(&mut self, pull: Pull) {
        let is_ahead = |other: &Pull| other.claim.priority <= pull.claim.priority;
        match self.queue.back().is_none_or(is_ahead) {
            true => self.queue.push_back(pull),
            false => self.queue.insert(self.queue.partition_point(is_ahead), pull),
        }
    }

    /// Gives the turn to the first pull that has a listener and `qualifies`, and returns its claim.
    pub(super) fn bring_forward(
        &mut self,
        qualifies: impl Fn(&Claim) -> bool,
        turn: &Turn<'_>,
    ) -> Option<&mut Claim> {
        loop {
            let at = self.queue.iter().position(|pull| qualifies(&pull.claim))?;
            let pull = self.queue.remove(at)?;
            if pull.checked == self.round || turn.env.has_interest(&pull.reply) {
                self.queue.push_front(Pull { checked: self.round, ..pull });
                return self.queue.front_mut().map(|pull| &mut pull.claim);
            }
        }
    }

    /// Ends the pulls that gave a pin.
    pub(super) fn end_pinned(&mut self, out: &mut Outbox) {
        self.queue.retain(|pull| {
            pull.claim.pin.as_ref().inspect(|_| pull.end(Status::WRONG_PIN, out)).is_none()
        });
    }

    /// Ends the pulls that have expired, and sends heartbeats. Returns whether any ended.
    pub(super) fn tick(&mut self, delivered: Mark, turn: &mut Turn<'_>) -> bool {
        if self.due.is_none_or(|due| due > turn.now) {
            return false;
        }
        let before = self.len();
        self.queue.retain_mut(|pull| {
            if pull.expires.is_some_and(|at| at <= turn.now) {
                turn.out.without_barrier(|out| pull.end(Status::REQUEST_TIMEOUT, out));
                return false;
            }
            if pull.next_heartbeat().is_some_and(|at| at <= turn.now) {
                if !turn.env.has_interest(&pull.reply) {
                    return false;
                }
                // `max_ack_pending` has held back the rest of what it did not want to wait for.
                if pull.no_wait && pull.served {
                    status::send(turn.out, &pull.reply, Status::NO_MESSAGES, &[]);
                    return false;
                }
                status::heartbeat(turn.out, &pull.reply, delivered, None);
                pull.heard_at = turn.now;
            }
            true
        });
        self.due = self.queue.iter().filter_map(Pull::deadline).min();
        self.len() < before
    }

    pub(super) fn drop_abandoned(&mut self, turn: &Turn<'_>) {
        self.queue.retain(|pull| turn.env.has_interest(&pull.reply));
    }

    /// Begins a run of deliveries, in which each requester is looked for once.
    pub(super) fn begin_round(&mut self) {
        self.round += 1;
    }

    /// Drops pulls until the next in turn has a listener. Returns whether one is left.
    #[inline]
    pub(super) fn find_listener(&mut self, turn: &Turn<'_>) -> bool {
        while let Some(pull) = self.queue.front_mut() {
            if pull.checked == self.round || turn.env.has_interest(&pull.reply) {
                pull.checked = self.round;
                return true;
            }
            self.queue.pop_front();
        }
        false
    }

    /// The reply subject of the next pull in turn, if it has room for `size` bytes. If not, it ends.
    #[inline]
    pub(super) fn offer(&mut self, size: u64, out: &mut Outbox) -> Option<&[u8]> {
        if let Some(pull) =
            self.queue.pop_front_if(|pull| pull.bytes.is_some_and(|left| left < size))
        {
            pull.end(Status::MESSAGE_EXCEEDS_MAX_BYTES, out);
            return None;
        }
        self.queue.front().map(|pull| &pull.reply[..])
    }

    /// The next pull in turn has been sent `size` bytes.
    #[inline]
    pub(super) fn served(&mut self, size: u64, now: Time, out: &mut Outbox) {
        let Some(pull) = self.queue.front_mut() else { return };
        pull.messages = pull.messages.saturating_sub(1);
        pull.bytes = pull.bytes.map(|left| left.saturating_sub(size));
        (pull.served, pull.heard_at) = (true, now);
        if pull.messages == 0 || pull.bytes == Some(0) {
            if pull.bytes > Some(0) {
                pull.end(Status::BATCH_COMPLETED, out);
            }
            self.queue.pop_front();
        } else if let Some(pull) = (self.queue.len() > 1).then(|| self.queue.pop_front()).flatten()
        {
            self.enqueue(pull);
        }
    }

    /// There is nothing more to deliver. A `no_wait` pull ends, unless it has had nothing yet and
    /// says how long to wait for the first message.
    pub(super) fn ran_dry(&mut self, out: &mut Outbox) {
        if !std::mem::take(&mut self.any_no_wait) {
            return;
        }
        self.queue.retain(|pull| {
            let ends = pull.no_wait && (pull.served || pull.expires.is_none());
            if ends {
                status::send(out, &pull.reply, Status::NO_MESSAGES, &[]);
            }
            self.any_no_wait |= pull.no_wait && !ends;
            !ends
        });
    }

    pub(super) fn end_all(&mut self, why: Status, out: &mut Outbox) {
        for pull in self.queue.drain(..) {
            status::send(out, &pull.reply, why, &[]);
        }
    }

    pub(super) fn shut_down(&mut self, out: &mut Outbox) {
        for pull in self.queue.drain(..) {
            pull.end(Status::SERVER_SHUTDOWN, out);
        }
    }

    /// Whether the pulls that wait will take `available` messages between them.
    fn will_take(&mut self, available: u64, turn: &Turn<'_>) -> bool {
        self.drop_abandoned(turn);
        self.queue.iter().fold(0, |sum: u64, pull| sum.saturating_add(pull.messages)) >= available
    }
}

impl Consumer {
    /// Queues a pull, or tells its requester why not.
    fn accept_pull(
        &mut self,
        reply: &[u8],
        body: &[u8],
        turn: &mut Turn<'_>,
    ) -> Result<(), StoreError> {
        let Outlet::Pull(pulls) = &mut self.outlet else {
            status::send(turn.out, reply, Status::PUSH_BASED, &[]);
            return Ok(());
        };
        self.active_at = turn.now;
        let config = &self.settings.config;
        let request = match read_pull(body, config) {
            Ok(request) => request,
            Err((status, detail)) => {
                status::send_with(turn.out, reply, status, detail);
                return Ok(());
            }
        };
        if let Some(refusal) = priority::renew(&mut pulls.pin, &request, turn.now) {
            status::send(turn.out, reply, refusal, &[]);
            return Ok(());
        }
        if request.no_wait {
            let ahead = self.progress.cursor.count(&self.settings, turn.store)?;
            let pending = &self.progress.pending;
            let refusal = match ahead + (pending.repeats() + pending.undelivered()) as u64 {
                0 => request.expires.is_none().then_some(Status::NO_MESSAGES),
                // Those that wait may not be served before it.
                _ if !config.priority_groups.is_empty() => None,
                available => pulls.will_take(available, turn).then_some(Status::REQUESTS_PENDING),
            };
            if let Some(refusal) = refusal {
                status::send(turn.out, reply, refusal, &[]);
                return Ok(());
            }
        }
        let max_waiting = config.max_waiting.and_then(|max| max.try_into().ok());
        let max_waiting = max_waiting.unwrap_or(usize::MAX).min(MAX_WAITING);
        if pulls.len() >= max_waiting {
            pulls.drop_abandoned(turn);
        }
        if pulls.len() < max_waiting {
            pulls.add(reply, &request, turn.now);
        } else if request.idle_heartbeat.is_none() {
            // A client that expects heartbeats notices by itself; a refusal would make it spin.
            status::send(turn.out, reply, Status::EXCEEDED_MAX_WAITING, &[]);
        }
        Ok(())
    }
}

/// The pull in `body`, or the status and detail that refuse it.
fn read_pull(body: &[u8], config: &ConsumerConfig) -> Result<PullRequest, (Status, String)> {
    let bad = |why: &str| (Status::BAD_REQUEST, why.to_owned());
    let mut pull = PullRequest::parse(body).map_err(|error| bad(&error.to_string()))?;
    if let Err(why) = priority::admit(&mut pull, config) {
        Err(bad(why))
    } else if let Some(max) = config.max_batch.filter(|&max| pull.batch as u64 > max) {
        Err((Status::EXCEEDED_MAX_BATCH, max.to_string()))
    } else if let Some(max) = config.max_expires.filter(|&max| pull.expires > Some(max)) {
        Err((Status::EXCEEDED_MAX_EXPIRES, DurationText(max).to_string()))
    } else if let Some(max) = config.max_bytes.filter(|&max| pull.max_bytes > Some(max)) {
        Err((Status::EXCEEDED_MAX_BYTES, max.to_string()))
    } else {
        Ok(pull)
    }
}

impl Consumers {
    /// A request on `$JS.API.CONSUMER.MSG.NEXT`.
    pub(crate) fn pull(&mut self, consumer: &str, reply: &[u8], body: &[u8], turn: &mut Turn<'_>) {
        if let Some(id) = self.roster.find(consumer.as_bytes()) {
            self.pull_from(id, reply, body, turn);
        } else if !reply.is_empty() {
            // The consumer went while the request was on its way.
            let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{consumer}", turn.config.name);
            status::no_responders(turn.out, reply, subject.as_bytes());
        }
    }

    /// Tells the waiting pulls that this copy of the stream has stopped.
    pub(crate) fn interrupt_pulls(&mut self, out: &mut Outbox) {
        for id in self.roster.ids() {
            if let Some(Outlet::Pull(pulls)) = self.roster.get_mut(id).map(|c| &mut c.outlet) {
                pulls.end_all(Status::LEADERSHIP_CHANGE, out);
            }
        }
    }

    /// Serves a pull at once, so that its answer does not depend on what else is in the batch. With
    /// priorities it should, so those are served when all of the batch's pulls have joined the queue.
    pub(super) fn pull_from(
        &mut self,
        id: super::Id,
        reply: &[u8],
        body: &[u8],
        turn: &mut Turn<'_>,
    ) {
        if reply.is_empty() {
            return;
        }
        let policy = self.roster.get(id).map(|it| it.settings.config.priority_policy);
        let competes = policy == Some(PriorityPolicy::Prioritized);
        if !competes {
            self.serve(id, turn);
        }
        if let Some(consumer) = self.roster.get_mut(id)
            && let Err(error) = consumer.accept_pull(reply, body, turn)
        {
            self.fail(error);
        }
        if competes { self.agenda.wake(id) } else { self.serve(id, turn) }
    }
}
