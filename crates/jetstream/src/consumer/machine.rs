//! One consumer: its parts, its timers, and what it says about itself.

use std::sync::Arc;

use gnatwire_jetstream_api::advisory::UnpinReason;
use gnatwire_jetstream_api::{ConsumerInfo, SequenceInfo};
use gnatwire_store::{Sequence, Store, StoreError, Time};

use super::clock::{earlier, timestamp};
use super::journal::Journal;
use super::limits::MIN_INACTIVITY;
use super::order::Lanes;
use super::pace::Pace;
use super::progress::{Event, Mark, Progress};
use super::pull::Pulls;
use super::push::Push;
use super::report::Tally;
use super::settings::Settings;
use crate::turn::Turn;

/// Where a consumer's messages go. None of it is logged: clients ask again after a restart.
#[derive(Debug)]
pub(super) enum Outlet {
    Pull(Pulls),
    Push(Push),
}

/// How a consumer stands with the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Logging {
    /// It stays out of it.
    Off,
    /// Its next note has to hold its whole state.
    Whole,
    /// The log and its journal add up to its state.
    Events,
}

#[derive(Debug)]
pub(super) struct Consumer {
    pub name: Arc<str>,
    pub created: Time,
    pub settings: Settings,
    pub progress: Progress,
    pub journal: Journal,
    pub logging: Logging,
    pub outlet: Outlet,
    pub pace: Pace,
    /// For per-key order, from the first choice on.
    pub lanes: Option<Box<Lanes>>,
    /// When a client last showed an interest.
    pub active_at: Time,
    /// Whether the end of a pause has yet to be announced.
    pub paused: bool,
    pub tally: Tally,
}

impl Consumer {
    pub(super) fn new(
        name: Arc<str>,
        created: Time,
        settings: Settings,
        progress: Progress,
    ) -> Self {
        Self {
            outlet: Outlet::new(&settings),
            name,
            created,
            settings,
            progress,
            journal: Journal::default(),
            logging: Logging::Events,
            pace: Pace::default(),
            lanes: None,
            active_at: created,
            paused: false,
            tally: Tally::default(),
        }
    }

    /// Applies a decision, and keeps it for the log.
    #[inline]
    pub(super) fn record(&mut self, event: Event, seq: Sequence, now: Time) {
        self.progress.apply(event, seq, now, &self.settings);
        if self.logging == Logging::Events {
            self.journal.record(event, seq, now);
        }
        if let Some(lanes) = &mut self.lanes {
            lanes.follow(event, seq);
        }
    }

    /// Whether anyone is waiting for a message.
    #[inline]
    pub(super) fn has_receiver(&self) -> bool {
        match &self.outlet {
            Outlet::Pull(pulls) => !pulls.is_empty(),
            Outlet::Push(push) => push.is_open(),
        }
    }

    /// When [`tick`](Self::tick) has something to do.
    pub(super) fn deadline(&self) -> Option<Time> {
        let outlet = match &self.outlet {
            Outlet::Pull(pulls) => pulls.deadline(),
            Outlet::Push(push) => push.deadline(&self.settings),
        };
        let ack_wait = self.progress.pending.next_due(&self.settings).map(|(due, _)| due);
        let pause = self.paused.then_some(self.settings.pause_until);
        [
            ack_wait,
            pause,
            self.progress.letters.deadline(),
            self.pace.deadline(),
            self.idle_deadline(),
            self.pin_deadline(),
        ]
        .into_iter()
        .fold(outlet, earlier)
    }

    /// Does what is due, short of delivering.
    pub(super) fn tick(&mut self, turn: &mut Turn<'_>) {
        self.end_ack_waits(turn);
        self.pace.tick(turn.now);
        if self.paused && self.settings.pause_until <= turn.now {
            self.paused = false;
            self.advise_pause(turn);
        }
        if self.pin_deadline().is_some_and(|deadline| deadline <= turn.now) {
            self.unpin(UnpinReason::Timeout, turn);
        }
        let delivered = self.progress.delivered();
        match &mut self.outlet {
            Outlet::Pull(pulls) => {
                if pulls.tick(delivered, turn) {
                    self.active_at = turn.now;
                }
            }
            Outlet::Push(push) => push.tick(delivered, &self.settings, turn),
        }
    }

    fn idle_deadline(&self) -> Option<Time> {
        let threshold = self.settings.config.inactive_threshold?.max(MIN_INACTIVITY);
        let is_bound = matches!(&self.outlet, Outlet::Push(push) if push.is_bound());
        (!is_bound).then(|| self.active_at.max(self.settings.pause_until) + threshold)
    }

    /// Whether it has had no client for its `inactive_threshold`. A waiting pull counts as one,
    /// and so does a worker that still has time to acknowledge what it pulled, or a dead
    /// letter that waits.
    pub(super) fn is_abandoned(&mut self, turn: &mut Turn<'_>) -> bool {
        if self.idle_deadline().is_none_or(|deadline| deadline > turn.now) {
            return false;
        }
        self.check_receivers(turn);
        let in_use = match &self.outlet {
            Outlet::Pull(pulls) => {
                !pulls.is_empty() || self.progress.pending.next_due(&self.settings).is_some()
            }
            Outlet::Push(push) => push.is_bound(),
        };
        let in_use = in_use || self.progress.letters.len() > 0;
        if in_use {
            self.active_at = turn.now;
        }
        !in_use
    }

    /// Looks at who is still listening. Returns whether a push consumer gained or lost its audience.
    pub(super) fn check_receivers(&mut self, turn: &Turn<'_>) -> bool {
        let changed = match &mut self.outlet {
            Outlet::Pull(pulls) => {
                pulls.drop_abandoned(turn);
                false
            }
            Outlet::Push(push) => push.check_interest(&self.settings, turn),
        };
        if changed {
            self.active_at = turn.now;
        }
        changed
    }

    pub(super) fn info(&mut self, turn: &mut Turn<'_>) -> Result<ConsumerInfo, StoreError> {
        self.check_receivers(turn);
        self.describe(&turn.config.name, turn.store, turn.now)
    }

    pub(super) fn describe(
        &mut self,
        stream: &str,
        store: &mut Store,
        now: Time,
    ) -> Result<ConsumerInfo, StoreError> {
        let (delivered_at, settled_at) = self.progress.last_active();
        let mut info = ConsumerInfo::default();
        stream.clone_into(&mut info.stream_name);
        info.name = self.name.to_string();
        info.created = timestamp(self.created);
        info.config = self.settings.config.clone();
        info.delivered = sequence_info(self.progress.delivered(), delivered_at);
        info.ack_floor = sequence_info(self.progress.floor(), settled_at);
        info.num_ack_pending = self.progress.pending.in_flight() as u64;
        info.num_redelivered = self.progress.redelivered();
        info.num_pending = self.progress.cursor.count(&self.settings, store)?
            + self.progress.pending.undelivered() as u64;
        match &self.outlet {
            Outlet::Pull(pulls) => info.num_waiting = pulls.len() as u64,
            Outlet::Push(push) => info.push_bound = push.is_bound(),
        }
        info.paused = self.settings.pause_until > now;
        info.pause_remaining = info.paused.then(|| self.settings.pause_until.since(now));
        (info.ts, info.priority_groups) = (timestamp(now), self.group_states());
        Ok(info)
    }
}

impl Outlet {
    pub(super) fn new(settings: &Settings) -> Self {
        if settings.config.is_push() {
            Self::Push(Push::default())
        } else {
            Self::Pull(Pulls::default())
        }
    }
}

fn sequence_info(mark: Mark, last_active: Time) -> SequenceInfo {
    let mut info = SequenceInfo::default();
    (info.consumer_seq, info.stream_seq) = (mark.delivery, mark.seq.0);
    info.last_active = (last_active != Time(0)).then(|| timestamp(last_active));
    info
}
