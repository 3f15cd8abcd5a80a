//! One mirror or source, as a client of its origin.
//!
//! | It sees | It |
//! |---|---|
//! | A delivery out of turn, a heartbeat that tells of one, or silence | asks for a new consumer at once |
//! | Nobody who listens to the origin's API | looks again four times a second |
//! | A refusal, from the origin or from its own stream | says so in its info, and asks again ever less often |
//!
//! An origin may have been deleted and made again, and then has new messages under old sequences.
//! So a feed resumes by time, and a message is new if either its sequence or its time is. Where
//! that start would leave out a sequence, as an origin's clock may go back, it resumes by sequence.

use std::time::Duration;

use gnatwire_jetstream_api::{
    AckPolicy, AckSubject, ApiError, ConsumerInfo, ErrorCode, SourceInfo, header, read_response,
};
use gnatwire_store::Time;

use super::plan::{Plan, Start};
use crate::headers::{self, number, value};
use crate::outbox::{After, Outbox, Purpose};
use crate::packet::Packet;
use crate::turn::{Environment, random_name};

/// Two and a half heartbeats.
const SILENCE: Duration = Duration::from_millis(2500);
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A mapping shows no interest, so it asks this often even if nobody seems to listen.
const BLIND_EVERY: Duration = Duration::from_secs(4);
/// The pause after a failure, and the wait for an answer, double from the first to the second.
const PAUSE: (Duration, Duration) = (Duration::from_millis(125), Duration::from_secs(2));
const PATIENCE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(4));
pub(super) const REPLY_PREFIX: &str = "$JSC.R.";
const NEEDS_SOURCING: &[u8] = b"NATS/1.0\r\nNats-Required-Api-Level: 4\r\n\r\n";

/// How far a feed has copied. It is logged with the copies.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Position {
    pub seq: u64,
    /// The latest time of any of the origin's messages.
    pub time: Time,
    /// Whether it has ever had nothing left to copy.
    pub has_caught_up: bool,
}

/// One consumer on the origin.
#[derive(Debug)]
struct Attempt {
    deliver: String,
    reply: String,
    start: Start,
    /// Whether the origin has shown that the consumer exists, and starts early enough.
    is_confirmed: bool,
    /// The consumer's and the origin's sequence of the last delivery that was dealt with.
    last: (u64, u64),
}

#[derive(Debug)]
pub(super) struct Feed {
    pub plan: Plan,
    pub position: Position,
    /// When to ask, or to give up the attempt.
    pub due: Time,
    attempt: Option<Attempt>,
    /// Failures, and requests that went unanswered, since things last went well.
    failures: u32,
    timeouts: u32,
    resumes_by_sequence: bool,
    /// The origin is older than nats-server 2.14.
    is_legacy: bool,
    /// The consumer that it was given is of another kind, and somebody's work: it is not reset again.
    only_looks: bool,
    asked_at: Time,
    heard_at: Option<Time>,
    lag: u64,
    trouble: Option<ApiError>,
    /// The trouble is with a message, and a new consumer does not end it.
    is_blocked: bool,
}

fn doubled((first, most): (Duration, Duration), times: u32) -> Duration {
    (first * (1 << times.min(8))).min(most)
}

impl Feed {
    pub(super) fn new(plan: Plan, position: Position) -> Self {
        Self {
            plan,
            position,
            due: Time(0),
            attempt: None,
            failures: 0,
            timeouts: 0,
            resumes_by_sequence: false,
            is_legacy: false,
            only_looks: false,
            asked_at: Time(0),
            heard_at: None,
            lag: 0,
            trouble: None,
            is_blocked: false,
        }
    }

    pub(super) fn subjects(&self) -> impl Iterator<Item = &String> {
        self.attempt.iter().flat_map(|attempt| [&attempt.deliver, &attempt.reply])
    }

    /// Whether it may stand in for its origin: it has caught up, and nothing keeps it from following.
    pub(super) fn is_usable(&self) -> bool {
        self.position.has_caught_up && !self.is_blocked
    }

    pub(super) fn trouble(&self) -> Option<&ApiError> {
        self.trouble.as_ref()
    }

    pub(super) fn info(&self, now: Time) -> SourceInfo {
        let (mut info, source) = (SourceInfo::default(), self.plan.source.clone());
        (info.name, info.external) = (source.name, source.external);
        (info.filter_subject, info.subject_transforms) =
            (source.filter_subject, source.subject_transforms);
        (info.lag, info.error) = (self.lag, self.trouble.clone());
        info.active = self.heard_at.map(|then| now.since(then));
        info
    }

    pub(super) fn error(&self, why: impl std::fmt::Display) -> ApiError {
        match self.plan.is_mirror {
            true => ErrorCode::MirrorConsumerSetupFailed.with(why),
            false => ErrorCode::SourceConsumerSetupFailed.with(why),
        }
    }

    /// Gives up the attempt, and plans the next.
    fn fail(&mut self, trouble: Option<ApiError>, now: Time) {
        let is_first = self.failures == 0 && trouble.is_none();
        self.due = if is_first { now } else { now + doubled(PAUSE, self.failures) };
        (self.attempt, self.failures) = (None, self.failures.saturating_add(1));
        if trouble.is_some() {
            (self.trouble, self.is_blocked) = (trouble, false);
        }
    }

    /// The stream does not take the next message. To leave it out would lose it.
    pub(super) fn block(&mut self, why: ApiError, now: Time) {
        self.fail(Some(why), now);
        (self.is_blocked, self.lag) = (true, self.lag + 1);
    }

    /// Call when it is due. Says whether its subjects have changed.
    pub(super) fn tick(&mut self, now: Time, out: &mut Outbox, env: &mut dyn Environment) -> bool {
        let unique = random_name(12, env);
        // An origin that has been away may come back upgraded.
        self.is_legacy &= self.attempt.is_none();
        let name = self.plan.consumer_name(self.is_legacy.then_some(&unique));
        let subject = self.plan.request_subject(&name, self.only_looks);
        let (is_heard, ended) = (env.has_interest(subject.as_bytes()), self.attempt.take());
        let trouble = match &ended {
            _ if !is_heard => Some(format!("nobody listens to {subject}: a link may be down")),
            Some(attempt) if attempt.is_confirmed => {
                Some("the origin has fallen silent".to_owned())
            }
            Some(_) => Some(format!("{subject} was not answered")),
            None => None,
        };
        if let Some(why) = trouble {
            (self.trouble, self.is_blocked) = (Some(self.error(why)), false);
            self.timeouts =
                if is_heard && ended.is_some() { self.timeouts.saturating_add(1) } else { 0 };
        }
        if !is_heard && now < self.asked_at + BLIND_EVERY {
            self.due = now + LOOK_EVERY;
            return ended.is_some();
        }
        let start = match std::mem::take(&mut self.resumes_by_sequence) {
            _ if self.position.seq == 0 || self.plan.source.consumer.is_some() => Start::Configured,
            true => Start::Sequence(self.position.seq.saturating_add(1)),
            false => Start::Time(self.position.time),
        };
        let (deliver, reply) =
            (self.plan.deliver_subject(&unique), format!("{REPLY_PREFIX}{unique}"));
        let request = Packet {
            reply: reply.as_bytes(),
            headers: if self.is_legacy { &[] } else { NEEDS_SOURCING },
            payload: &self.plan.request(&name, &deliver, start),
            ..Packet::to(subject.as_bytes())
        };
        out.push(After::Everything, Purpose::Feed, request);
        self.attempt = Some(Attempt { deliver, reply, start, is_confirmed: false, last: (0, 0) });
        (self.asked_at, self.due) = (now, now + doubled(PATIENCE, self.timeouts.saturating_sub(1)));
        true
    }

    /// Acts on a message to `route`. If that is the next delivery, returns what it says of itself.
    #[inline]
    pub(super) fn hear<'a>(
        &mut self,
        route: &[u8],
        packet: &Packet<'a>,
        now: Time,
        out: &mut Outbox,
    ) -> Option<AckSubject<'a>> {
        let attempt = self.attempt.as_ref()?;
        if route != attempt.deliver.as_bytes() {
            (route == attempt.reply.as_bytes()).then(|| self.answered(packet, now));
            return None;
        }
        let Some(ack) = AckSubject::parse(unwrapped(packet.reply)) else {
            (headers::status(packet.headers) == Some(100))
                .then(|| self.controlled(packet, now, out));
            return None;
        };
        // A consumer that somebody has reset counts from 1 again.
        if ack.consumer_seq != attempt.last.0.saturating_add(1) && ack.consumer_seq != 1 {
            // Before that, it may be left over from the consumer's last start.
            attempt.is_confirmed.then(|| self.fail(None, now));
            return None;
        }
        self.confirm(ack.stream_seq, now).then(|| self.lag = ack.pending)?;
        Some(ack)
    }

    /// The consumer starts at `first`. Says whether that will do.
    #[inline]
    fn confirm(&mut self, first: u64, now: Time) -> bool {
        let Some(attempt) = &mut self.attempt else { return false };
        let is_by_time = matches!(attempt.start, Start::Time(_));
        if !attempt.is_confirmed && is_by_time && first > self.position.seq.saturating_add(1) {
            (self.attempt, self.resumes_by_sequence, self.due) = (None, true, now);
            return false;
        }
        attempt.is_confirmed = true;
        (self.heard_at, self.due, self.timeouts) = (Some(now), now + SILENCE, 0);
        self.trouble.take_if(|_| !self.is_blocked);
        true
    }

    #[inline]
    pub(super) fn is_new(&self, ack: &AckSubject<'_>) -> bool {
        ack.stream_seq > self.position.seq || Time(ack.time) > self.position.time
    }

    /// The delivery has been stored, now or earlier.
    #[inline]
    pub(super) fn took(&mut self, ack: &AckSubject<'_>) {
        if self.is_new(ack) {
            self.position.seq = ack.stream_seq;
            self.position.time = self.position.time.max(Time(ack.time));
            (self.failures, self.trouble, self.is_blocked) = (0, None, false);
        }
        self.position.has_caught_up |= ack.pending == 0;
        self.attempt.iter_mut().for_each(|it| it.last = (ack.consumer_seq, ack.stream_seq));
    }

    fn answered(&mut self, answer: &Packet<'_>, now: Time) {
        let is_given = self.plan.source.consumer.is_some();
        let was_legacy = self.is_legacy;
        let read = match headers::status(answer.headers) {
            Some(code) => Err(self.error(format_args!("the origin's API gave the status {code}"))),
            None => read_response::<ConsumerInfo>(answer.payload),
        };
        match read {
            Err(error)
                if error.is(ErrorCode::RequiredApiLevel) || error.is(ErrorCode::InvalidJson) =>
            {
                self.is_legacy = !is_given && !was_legacy;
                self.fail((!self.is_legacy).then_some(error), now);
            }
            Err(error) => self.fail(Some(error), now),
            Ok(info) if is_given && info.config.ack_policy != AckPolicy::FlowControl => {
                let code = match self.plan.is_mirror {
                    true => ErrorCode::MirrorConsumerRequiresAckFlowControl,
                    false => ErrorCode::SourceConsumerRequiresAckFlowControl,
                };
                self.only_looks = true;
                self.fail(Some(code.into()), now);
            }
            Ok(_) if std::mem::take(&mut self.only_looks) => self.fail(None, now),
            Ok(info) => {
                let first = if info.config.is_durable() {
                    0
                } else {
                    info.delivered.stream_seq.saturating_add(1)
                };
                if self.attempt.as_ref().is_some_and(|it| !it.is_confirmed)
                    && self.confirm(first, now)
                {
                    self.lag = info.num_pending;
                    self.position.has_caught_up |= info.num_pending == 0;
                }
            }
        }
    }

    /// A heartbeat or a flow-control request.
    fn controlled(&mut self, control: &Packet<'_>, now: Time, out: &mut Outbox) {
        let Some(Attempt { last, is_confirmed: true, .. }) = self.attempt else { return };
        let sent = number(value(control.headers, header::LAST_CONSUMER));
        if sent.is_some_and(|sent| sent != last.0) {
            return self.fail(None, now);
        }
        self.confirm(0, now);
        let asks = control.reply().unwrap_or(value(control.headers, header::CONSUMER_STALLED));
        // Whoever sends this chooses the subject, and no permission bounds the answer.
        if unwrapped(asks).starts_with(b"$JS.FC.") {
            let [consumer, stream] = [last.0, last.1].map(|seq| seq.to_string());
            let told = [
                (header::LAST_CONSUMER, consumer.as_bytes()),
                (header::LAST_STREAM, stream.as_bytes()),
            ];
            let mut block = Vec::new();
            headers::rewrite(&[], |_| false, &told, &mut block);
            // It waits for the commit of all that it acknowledges.
            out.push(
                After::Everything,
                Purpose::Feed,
                Packet { headers: &block, ..Packet::to(asks) },
            );
        } else if sent.is_some() {
            (self.failures, self.trouble, self.is_blocked) = (0, None, false);
            if self.plan.source.consumer.is_none() {
                (self.lag, self.position.has_caught_up) = (0, true);
            }
        }
    }
}

/// A reply subject without what a gateway has put before it.
#[inline]
fn unwrapped(reply: &[u8]) -> &[u8] {
    match reply.strip_prefix(b"_GR_.") {
        Some(rest) => rest.splitn(3, |&byte| byte == b'.').nth(2).unwrap_or_default(),
        None => reply,
    }
}
