//! The consumers of one stream, as one state machine with no I/O of its own.
//!
//! The stream tells [`Consumers`] what it stores and removes, passes on pulls, acks and API
//! requests, and calls [`Consumers::run`] before it seals a batch. Progress goes into the stream's
//! own log, so messages and consumers cannot disagree after a crash: one may repeat a delivery, but
//! never skips one, and never revives a confirmed ack.
//!
//! | Files | Hold |
//! |---|---|
//! | `create`, `admin`, `reset`, `pull`, `acks`, `removal` | What comes in |
//! | `delivery`, `departures`, `priority`, `push`, `pace`, `redelivery`, `status`, `advisories`, `report` | What goes out, and when |
//! | `retention` | Work queues and interest streams |
//! | `extensions`, `letters`, `order` | What nats-server lacks: dead letters, and per-key order |
//! | `machine`, `settings`, `progress`, `cursor`, `pending` | One consumer's state |
//! | `notes`, `journal`, `codec`, `succession` | That state in the log, and under a new leader |
//! | `roster`, `agenda` | Finding the consumers that something concerns |
//! | `limits` | The bound on each table |

mod acks;
mod admin;
mod advisories;
mod agenda;
mod clock;
mod codec;
mod create;
mod cursor;
mod delivery;
mod departures;
mod extensions;
mod journal;
mod letters;
mod limits;
mod machine;
mod notes;
mod order;
mod pace;
mod pending;
mod priority;
mod progress;
mod pull;
mod push;
mod redelivery;
mod removal;
mod report;
mod reset;
mod retention;
mod roster;
mod settings;
mod status;
mod succession;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use gnatwire_jetstream_api::Retention;
use gnatwire_store::{Sequence, StoreError, Time};

use self::agenda::Agenda;
pub(crate) use self::create::CreateConsumer;
use self::delivery::Stop;
use self::departures::Departure;
use self::letters::Receipts;
pub(crate) use self::letters::{LETTER_PREFIX, MAX_GAINED_BYTES, Postmark};
use self::machine::{Consumer, Outlet};
use self::roster::{Id, Roster};
use crate::turn::Turn;

/// The first byte of every note and checkpoint key of the consumers.
pub(crate) const TAG: u8 = b'C';

/// The metadata by which a mirror's consumer says that the mirror answers direct gets too.
pub(crate) const MIRROR_DIRECT: &str = "_nats.mirror.direct";

/// How long a consumer waits after a read that failed for want of space or descriptors.
const READ_RETRY: Duration = Duration::from_millis(100);

/// What the shell has to do about its subscriptions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Change {
    /// Listen for this consumer's pulls, acks and flow control replies.
    /// Also reported for each consumer that `recovered` finds.
    Created(String),
    /// Stop listening for them.
    Deleted(String),
    /// Call `interest_changed` when a subscription to this literal subject comes or goes. A
    /// subject is not reported again until it has been unwatched.
    Watch(String),
    /// Stop doing so.
    Unwatch(String),
}

/// Why a replica, and so its consumers, stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Closing {
    /// The stream is being deleted.
    StreamDeleted,
    /// The server is shutting down, or the account has lost JetStream.
    Shutdown,
    /// This replica is being removed, and the stream goes on elsewhere.
    Moved,
}

/// Buffers that all consumers share, so that a message allocates nothing.
#[derive(Debug, Default)]
struct Scratch {
    reply: Vec<u8>,
    bytes: Vec<u8>,
    ids: Vec<Id>,
    /// Messages that retention has yet to look at.
    settled: Vec<Sequence>,
    /// That of the last dead letter sent.
    stamp: letters::Stamp,
}

/// Every consumer of one stream.
#[derive(Debug, Default)]
pub(crate) struct Consumers {
    roster: Roster,
    agenda: Agenda,
    /// The push consumers, by deliver subject.
    watched: BTreeMap<String, BTreeSet<Id>>,
    /// Those that await acks of messages which their filters may no longer match.
    with_strays: BTreeSet<Id>,
    /// The names whose blobs the next checkpoint has to write or remove.
    unsaved: BTreeSet<Arc<str>>,
    /// Runs of unsent deliveries, in the order of the outbox.
    departures: VecDeque<Departure>,
    /// The dead letters that this stream has stored, for any consumer of the account.
    receipts: Receipts,
    changes: Vec<Change>,
    /// The stream's retention, as last seen.
    retention: Retention,
    /// What the notes that have been folded stand for, beyond their size.
    replay_cost: u64,
    fault: Option<StoreError>,
    scratch: Scratch,
}

impl Consumers {
    /// Runs the timers, delivers, and logs progress. Call it before each seal and each checkpoint.
    /// An error that the other methods met in the store is returned here.
    pub(crate) fn run(&mut self, turn: &mut Turn<'_>) -> Result<(), StoreError> {
        self.retention = turn.config.retention;
        self.record_departures(turn);
        while let Some(id) = self.agenda.next_alarm(turn.now) {
            let Some(consumer) = self.roster.get_mut(id) else { continue };
            consumer.tick(turn);
            if consumer.is_abandoned(turn) {
                self.discard(id, turn);
            } else {
                self.agenda.wake(id);
            }
        }
        while !turn.out.is_full()
            && let Some(id) = self.agenda.next_woken()
        {
            self.serve(id, turn);
        }
        while let Some(id) = self.agenda.next_touched() {
            self.log(id, turn.store);
            let Some(consumer) = self.roster.get(id) else { continue };
            if let Some(deadline) = consumer.deadline() {
                self.agenda.set_alarm(id, deadline);
            }
            if !self.with_strays.is_empty() && !consumer.progress.has_strays() {
                self.with_strays.remove(&id);
            }
        }
        self.fault.take().map_or(Ok(()), Err)
    }

    /// When to call [`run`](Self::run) again; `Time(0)` if there is more to do now.
    pub(crate) fn deadline(&self) -> Option<Time> {
        self.agenda.deadline()
    }

    /// What has changed since the last call, in order.
    pub(crate) fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    /// Answers waiting pulls, and logs what progress is outstanding.
    pub(crate) fn closing(&mut self, why: Closing, turn: &mut Turn<'_>) {
        for id in self.roster.ids() {
            match why {
                Closing::StreamDeleted => drop(self.dismiss(id, turn)),
                Closing::Moved => self.log(id, turn.store),
                Closing::Shutdown => {
                    self.log(id, turn.store);
                    match self.roster.get_mut(id).map(|consumer| &mut consumer.outlet) {
                        Some(Outlet::Pull(pulls)) => pulls.shut_down(turn.out),
                        Some(Outlet::Push(push)) => *push = push::Push::default(),
                        None => {}
                    }
                }
            }
        }
    }

    /// Brings one consumer up to date: its timers, and then its deliveries.
    fn serve(&mut self, id: Id, turn: &mut Turn<'_>) {
        let Some(consumer) = self.roster.get_mut(id) else { return };
        self.agenda.touch(id);
        consumer.tick(turn);
        let before = consumer.progress.delivered().delivery;
        let posted = consumer.post(&mut self.scratch, turn);
        let stop = posted.and_then(|()| consumer.deliver(&mut self.scratch, turn));
        let deliveries = consumer.progress.delivered().delivery.saturating_sub(before);
        if consumer.logging != machine::Logging::Off {
            turn.store.add_replay_cost(deliveries.saturating_mul(limits::DELIVERY_REPLAY_COST));
        }
        match stop {
            Ok(Stop::Waiting) => {}
            Ok(Stop::Full) => self.agenda.wake(id),
            Err(error) if error.is_transient() => consumer.pace.hold(turn.now + READ_RETRY),
            Err(error) => self.fail(error),
        }
        if deliveries > 0 {
            self.expect_departure(id, turn);
        }
    }

    /// Keeps the first error for [`run`](Self::run) to return.
    fn fail(&mut self, error: StoreError) {
        self.fault.get_or_insert(error);
    }

    /// Sets a consumer going that has just joined the roster.
    fn start(&mut self, id: Id, turn: &mut Turn<'_>) {
        let Some(consumer) = self.roster.get_mut(id) else { return };
        consumer.paused = consumer.settings.pause_until > turn.now;
        consumer.check_receivers(turn);
        if consumer.progress.has_strays() {
            self.with_strays.insert(id);
        }
        if let Some(subject) = &consumer.settings.config.deliver_subject {
            let watchers = self.watched.entry(subject.clone()).or_default();
            if watchers.is_empty() {
                self.changes.push(Change::Watch(subject.clone()));
            }
            watchers.insert(id);
        }
        self.agenda.wake(id);
    }

    /// Takes a consumer off the roster, and undoes [`start`](Self::start).
    fn withdraw(&mut self, id: Id) -> Option<Consumer> {
        let consumer = self.roster.remove(id)?;
        self.agenda.clear_alarm(id);
        self.with_strays.remove(&id);
        if let Some(subject) = &consumer.settings.config.deliver_subject
            && let Some(watchers) = self.watched.get_mut(subject)
            && watchers.remove(&id)
            && watchers.is_empty()
        {
            self.watched.remove(subject);
            self.changes.push(Change::Unwatch(subject.clone()));
        }
        Some(consumer)
    }
}
