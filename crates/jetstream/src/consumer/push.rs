//! Pushing: whether anyone listens, heartbeats, and flow control.

use gnatwire_jetstream_api::{AckPolicy, Status, header};
use gnatwire_store::{Sequence, Time};

use super::limits::MIN_HEARTBEAT;
use super::machine::{Consumer, Outlet};
use super::progress::Mark;
use super::settings::Settings;
use super::{Consumers, Id, status};
use crate::headers;
use crate::outbox::After;
use crate::packet::Packet;
use crate::turn::{Turn, random_name};

/// The bytes that flow control lets out unanswered. Each answer doubles that, up to the second.
const FIRST_WINDOW: u64 = 2 << 20;
const MAX_WINDOW: u64 = 32 << 20;

/// A flow-control request that has yet to be answered.
#[derive(Debug)]
struct Question {
    subject: String,
    /// What the receiver has taken once it answers.
    bytes: u64,
}

#[derive(Debug)]
pub(super) struct Push {
    /// Whether anyone subscribes to the deliver subject.
    bound: bool,
    /// When the receiver was last sent anything.
    heard_at: Time,
    window: u64,
    in_flight: u64,
    question: Option<Question>,
    /// Whether anything has been sent since the last question.
    has_news: bool,
}

impl Default for Push {
    fn default() -> Self {
        Self {
            bound: false,
            heard_at: Time(0),
            window: FIRST_WINDOW,
            in_flight: 0,
            question: None,
            has_news: false,
        }
    }
}

pub(super) fn target(settings: &Settings) -> &[u8] {
    settings.config.deliver_subject.as_deref().unwrap_or_default().as_bytes()
}

impl Push {
    pub(super) fn is_bound(&self) -> bool {
        self.bound
    }

    /// Whether it may send another message.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.bound && (self.in_flight <= self.window || self.question.is_none())
    }

    /// Looks for a subscriber. Returns whether the first has come or the last has gone.
    pub(super) fn check_interest(&mut self, settings: &Settings, turn: &Turn<'_>) -> bool {
        let group = settings.config.deliver_group.as_deref();
        let bound = turn.env.has_exact_interest(target(settings), group);
        let changed = bound != self.bound;
        if changed {
            // The next receiver cannot answer what the last one was asked.
            *self = Self { bound, heard_at: turn.now, ..Self::default() };
        }
        changed
    }

    pub(super) fn deadline(&self, settings: &Settings) -> Option<Time> {
        let interval = settings.config.idle_heartbeat.filter(|_| self.bound)?;
        Some(self.heard_at + interval.max(MIN_HEARTBEAT))
    }

    pub(super) fn tick(&mut self, delivered: Mark, settings: &Settings, turn: &mut Turn<'_>) {
        if self.deadline(settings).is_some_and(|due| due <= turn.now) {
            let stalled = self.question.as_ref().map(|question| question.subject.as_bytes());
            status::heartbeat(turn.out, target(settings), delivered, stalled);
            (self.heard_at, self.has_news) = (turn.now, true);
        }
    }

    /// Forgets what has been sent and asked.
    pub(super) fn start_again(&mut self) {
        *self = Self { bound: self.bound, heard_at: self.heard_at, ..Self::default() };
    }

    /// The receiver has been sent `size` bytes. Half way through the window it is asked to answer.
    #[inline]
    pub(super) fn served(
        &mut self,
        size: u64,
        name: &str,
        settings: &Settings,
        turn: &mut Turn<'_>,
    ) {
        (self.heard_at, self.has_news) = (turn.now, true);
        if settings.config.flow_control {
            self.in_flight = self.in_flight.saturating_add(size);
            if self.question.is_none() && self.in_flight > self.window / 2 {
                self.ask(name, settings, turn);
            }
        }
    }

    fn ask(&mut self, name: &str, settings: &Settings, turn: &mut Turn<'_>) {
        let prefix = turn.env.address().flow_control(&turn.config.name, name);
        let subject = format!("{prefix}.{}", random_name(4, turn.env));
        let (to, block) = (target(settings), status::block(Status::FLOW_CONTROL, &[]));
        turn.out.send(After::Visible, to, to, Some(subject.as_bytes()), &block, &[]);
        (self.question, self.has_news) = (Some(Question { subject, bytes: self.in_flight }), false);
    }

    /// Says whether that is the subject of the open question.
    fn answered(&mut self, subject: &[u8]) -> bool {
        let question = self.question.take_if(|q| q.subject.as_bytes() == subject);
        question.is_some_and(|question| {
            self.in_flight = self.in_flight.saturating_sub(question.bytes);
            self.window = (self.window * 2).min(MAX_WINDOW);
            true
        })
    }
}

impl Consumer {
    /// Where flow control acknowledges, it asks after each run of deliveries, and after a heartbeat.
    #[inline]
    pub(super) fn ask_for_acks(&mut self, turn: &mut Turn<'_>) {
        if self.settings.config.ack_policy == AckPolicy::FlowControl
            && let Outlet::Push(push) = &mut self.outlet
            && push.bound
            && push.has_news
            && push.question.is_none()
            && self.progress.pending.in_flight() > 0
        {
            push.ask(&self.name, &self.settings, turn);
        }
    }
}

impl Consumers {
    /// An answer to a flow-control request.
    pub(crate) fn flow_control(&mut self, answer: &Packet<'_>, turn: &mut Turn<'_>) {
        let name = answer.subject.rsplit(|&byte| byte == b'.').nth(1).unwrap_or_default();
        let Some(id) = self.roster.find(name) else { return };
        let Some(consumer) = self.roster.get_mut(id) else { return };
        let Outlet::Push(push) = &mut consumer.outlet else { return };
        if push.answered(answer.subject)
            && consumer.settings.config.ack_policy == AckPolicy::FlowControl
            && let Some(last) = headers::number(headers::value(answer.headers, header::LAST_STREAM))
            && !consumer.progress.is_undelivered(Sequence(last))
        {
            consumer.settle(Sequence(last), &mut self.scratch.settled, turn);
            self.release_settled(turn);
        }
        self.agenda.wake(id);
    }

    /// A subscription that matches this watched subject came or went.
    pub(crate) fn interest_changed(&mut self, subject: &str, turn: &mut Turn<'_>) {
        self.check_audiences(
            self.watched.get(subject).into_iter().flatten().copied().collect(),
            turn,
        );
    }

    /// The same, for any of the watched subjects.
    pub(crate) fn any_interest_changed(&mut self, turn: &mut Turn<'_>) {
        self.check_audiences(self.watched.values().flatten().copied().collect(), turn);
    }

    fn check_audiences(&mut self, ids: Vec<Id>, turn: &Turn<'_>) {
        for id in ids {
            if self.roster.get_mut(id).is_some_and(|consumer| consumer.check_receivers(turn)) {
                self.agenda.wake(id);
            }
        }
    }
}
