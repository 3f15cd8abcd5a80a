//! What a consumer has delivered and what has been acknowledged: the state that outlives a restart.
//!
//! It changes only by [`Event`]s, which say what was decided. Running and replaying apply them with
//! the same code, and that code never looks at the store.

use std::collections::{BTreeMap, VecDeque};

use gnatwire_store::{BadNote, Sequence, Time};

use super::codec::{Reader, put, put_near};
use super::cursor::Cursor;
use super::letters::Book;
use super::limits::MAX_EXHAUSTED;
use super::pending::{Entry, Pending};
use super::settings::Settings;

const KEPT_UNSENT: usize = 64;

/// What happened to a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    /// It was delivered for the first time.
    Delivered,
    /// It was delivered again.
    Repeated,
    /// It was acknowledged or terminated, or has left the stream.
    Settled,
    /// So were all before it.
    SettledUpTo,
    /// Its receiver asked for it again.
    Naked,
    /// Its receiver asked for it again at this time.
    Delayed(Time),
    /// Its receiver is still working on it.
    Extended,
    /// Its ack wait or delay has ended.
    Lapsed,
    /// It has had its last delivery.
    Exhausted,
    /// A purge has left the consumer nothing below it.
    PurgedBelow,
    /// The deliveries up to this *consumer* sequence have left the server.
    Sent,
    /// The cursor has passed it, and it waits for its key. Its first delivery is `Repeated`.
    Parked,
}

/// A final delivery that is not known to have left. The outbox's size bounds their number.
#[derive(Debug, Clone, Copy)]
struct Unsent {
    delivery: u64,
    seq: Sequence,
    time: Time,
}

/// A position in a consumer's deliveries and in its stream.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Mark {
    pub delivery: u64,
    pub seq: Sequence,
}

#[derive(Debug, Default)]
pub(super) struct Progress {
    pub cursor: Cursor,
    pub pending: Pending,
    /// The unsettled messages that are dead letters.
    pub letters: Book,
    /// The consumer sequence of the last delivery.
    deliveries: u64,
    /// As nats-server reports it. No decision rests on it.
    floor: Mark,
    /// Messages that will not be delivered again but may still be acknowledged, with their counts.
    exhausted: BTreeMap<Sequence, u64>,
    unsent: VecDeque<Unsent>,
    /// How many pending and exhausted messages were delivered more than once.
    redelivered: u64,
    /// Messages below this were delivered under other filters.
    refiltered_at: Sequence,
    delivered_at: Time,
    settled_at: Time,
}

impl Progress {
    pub(super) fn new(cursor: Cursor) -> Self {
        Self {
            floor: Mark { delivery: 0, seq: cursor.next().previous() },
            cursor,
            ..Self::default()
        }
    }

    pub(super) fn delivered(&self) -> Mark {
        Mark { delivery: self.deliveries, seq: self.cursor.next().previous() }
    }

    pub(super) fn floor(&self) -> Mark {
        self.floor
    }

    pub(super) fn redelivered(&self) -> u64 {
        self.redelivered
    }

    /// When it last delivered, and when it last settled a message; 0 for never.
    pub(super) fn last_active(&self) -> (Time, Time) {
        (self.delivered_at, self.settled_at)
    }

    /// How often a message has been delivered, if it has been and is not settled.
    #[inline]
    pub(super) fn unsettled(&self, seq: Sequence) -> Option<u64> {
        self.pending
            .get(seq)
            .map(|entry| entry.deliveries)
            .or_else(|| self.exhausted.get(&seq).copied())
    }

    /// The messages that have been delivered and are not settled, up to `last`.
    pub(super) fn unsettled_up_to(&self, last: Sequence) -> impl Iterator<Item = Sequence> {
        let pending =
            self.pending.iter().map(|entry| entry.seq).take_while(move |&seq| seq <= last);
        self.exhausted.range(..=last).map(|(&seq, _)| seq).chain(pending)
    }

    pub(super) fn lowest_unsettled(&self) -> Option<Sequence> {
        let pending = self.pending.first().map(|entry| entry.seq);
        pending.into_iter().chain(self.exhausted.keys().next().copied()).min()
    }

    /// The messages of the unsent deliveries up to this consumer sequence.
    pub(super) fn unsent_up_to(&self, delivery: u64) -> impl Iterator<Item = Sequence> {
        self.unsent.iter().take_while(move |next| next.delivery <= delivery).map(|next| next.seq)
    }

    /// Whether a consumer without acks, whose deliveries are in stream order, has yet to send this.
    pub(super) fn is_unsent(&self, seq: Sequence) -> bool {
        self.unsent.binary_search_by_key(&seq, |unsent| unsent.seq).is_ok()
    }

    /// Whether a delivery that was made at `time` may be unsent.
    pub(super) fn may_be_unsent(&self, time: Time) -> bool {
        self.unsent.front().is_some_and(|oldest| oldest.time <= time)
    }

    /// Undoes the unsent deliveries. Returns whether there were any.
    pub(super) fn take_back_unsent(&mut self, settings: &Settings) -> bool {
        let unsent = std::mem::take(&mut self.unsent);
        if settings.needs_acks() {
            for &Unsent { seq, .. } in unsent.iter().filter(|u| !self.letters.contains(u.seq)) {
                self.redelivered -= u64::from(self.pending.take_back(seq) == Some(1));
            }
        } else if let Some(oldest) = unsent.front() {
            unsent.iter().rev().for_each(|unsent| self.cursor.take_back(unsent.seq));
            self.deliveries = oldest.delivery.saturating_sub(1);
            self.floor = self.delivered();
        }
        !unsent.is_empty()
    }

    /// Whether an unsettled message may lie outside the consumer's filters.
    pub(super) fn has_strays(&self) -> bool {
        self.lowest_unsettled().is_some_and(|seq| seq < self.refiltered_at)
    }

    pub(super) fn mark_refiltered(&mut self) {
        self.refiltered_at = self.cursor.next();
    }

    #[inline]
    pub(super) fn apply(&mut self, event: Event, seq: Sequence, now: Time, settings: &Settings) {
        match event {
            Event::Delivered => {
                self.count_delivery(seq, 1, now, settings);
                self.cursor.pass(seq);
                if settings.needs_acks() {
                    self.pending.push(seq, self.deliveries, now);
                } else {
                    self.floor = self.delivered();
                }
            }
            Event::Repeated => {
                let count = self.pending.repeat(seq, now, settings).unwrap_or_default();
                self.count_delivery(seq, count, now, settings);
                self.redelivered += u64::from(count == 2);
            }
            Event::Settled => self.settle(seq, now),
            Event::SettledUpTo => self.settle_up_to(seq, now),
            Event::Naked => self.pending.queue(seq),
            Event::Delayed(until) => self.pending.delay(seq, until),
            Event::Extended => self.pending.extend(seq, now, settings),
            Event::Lapsed => {
                self.pending.stop_timer(seq);
                self.pending.queue(seq);
            }
            Event::Exhausted => self.exhaust(seq),
            Event::Parked => {
                self.cursor.pass(seq);
                self.pending.park(seq, self.deliveries.saturating_add(1), now);
            }
            Event::Sent => {
                self.unsent.drain(..self.unsent.partition_point(|next| next.delivery <= seq.0));
                if self.unsent.is_empty() {
                    self.unsent.shrink_to(KEPT_UNSENT);
                }
            }
            Event::PurgedBelow => {
                self.cursor.skip_to(seq);
                self.floor = self.floor_after_purge(seq);
            }
        }
    }

    /// Makes a message a dead letter. This is the one change that has more to it than an [`Event`].
    pub(super) fn condemn(&mut self, seq: Sequence, reason: &[u8]) {
        if self.unsettled(seq).is_some() {
            self.pending.shelve(seq);
            self.letters.add(seq, reason);
        }
    }

    /// Whether the message is still to come, so that nothing can be said about it.
    #[inline]
    pub(super) fn is_undelivered(&self, seq: Sequence) -> bool {
        seq >= self.cursor.next()
            || (self.pending.undelivered() > 0
                && self.pending.get(seq).is_some_and(Entry::is_parked))
    }

    /// Whether [`Event::PurgedBelow`] would change anything.
    pub(super) fn lags_behind(&self, seq: Sequence) -> bool {
        self.cursor.next() < seq || self.floor_after_purge(seq) != self.floor
    }

    fn floor_after_purge(&self, below: Sequence) -> Mark {
        self.pending.first().map_or(self.delivered(), |first| Mark {
            seq: self.floor.seq.max(below.min(first.seq).previous()),
            ..self.floor
        })
    }

    #[inline]
    fn count_delivery(&mut self, seq: Sequence, count: u64, now: Time, settings: &Settings) {
        self.deliveries = self.deliveries.saturating_add(1);
        self.delivered_at = now;
        if settings.is_final(count) {
            self.unsent.push_back(Unsent { delivery: self.deliveries, seq, time: now });
        }
    }

    /// The floor, moved up to the first pending message.
    fn raised_floor(&self) -> Mark {
        self.pending.first().map_or(self.delivered(), |first| Mark {
            delivery: self.floor.delivery.max(first.first_delivery.saturating_sub(1)),
            seq: self.floor.seq.max(first.seq.previous()),
        })
    }

    fn forget(&mut self, seq: Sequence) -> Option<Entry> {
        self.letters.remove(seq);
        let entry = self.pending.remove(seq);
        let deliveries =
            entry.map(|entry| entry.deliveries).or_else(|| self.exhausted.remove(&seq));
        self.redelivered -= u64::from(deliveries > Some(1));
        entry
    }

    #[inline]
    fn settle(&mut self, seq: Sequence, now: Time) {
        self.settled_at = now;
        let Some(entry) = self.forget(seq) else { return };
        // The floor waits behind a message that was given up, until nothing is pending.
        if self.pending.len() == 0 || entry.first_delivery.saturating_sub(1) == self.floor.delivery
        {
            self.floor = self.raised_floor();
        }
    }

    fn settle_up_to(&mut self, last: Sequence, now: Time) {
        let delivery = self.pending.get(last).map(|entry| entry.first_delivery);
        while let Some(seq) = self.lowest_unsettled().filter(|&seq| seq <= last) {
            self.forget(seq);
        }
        self.settled_at = now;
        match delivery {
            Some(_) if self.pending.len() == 0 => self.floor = self.delivered(),
            Some(delivery) => {
                self.floor = Mark { delivery: delivery.max(self.floor.delivery), seq: last }
            }
            None => {}
        }
    }

    fn exhaust(&mut self, seq: Sequence) {
        self.letters.remove(seq);
        if let Some(entry) = self.pending.remove(seq) {
            self.exhausted.insert(seq, entry.deliveries);
        }
        if self.exhausted.len() > MAX_EXHAUSTED
            && let Some(&oldest) = self.exhausted.keys().next()
        {
            self.forget(oldest);
        }
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        self.cursor.encode(out);
        self.pending.encode(out);
        self.letters.encode(out);
        let Self { deliveries, floor, refiltered_at, delivered_at, settled_at, .. } = *self;
        for number in [deliveries, floor.delivery, floor.seq.0, refiltered_at.0] {
            put(out, number);
        }
        for number in [delivered_at.0, settled_at.0, self.exhausted.len() as u64] {
            put(out, number);
        }
        let mut base = 0;
        for (seq, &deliveries) in &self.exhausted {
            put_near(out, &mut base, seq.0);
            put(out, deliveries);
        }
        put(out, self.unsent.len() as u64);
        let (mut delivery, mut time) = (0, 0);
        for unsent in &self.unsent {
            put_near(out, &mut delivery, unsent.delivery);
            put_near(out, &mut base, unsent.seq.0);
            put_near(out, &mut time, unsent.time.0);
        }
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, BadNote> {
        let mut progress = Self {
            cursor: Cursor::decode(reader)?,
            pending: Pending::decode(reader)?,
            letters: Book::decode(reader)?,
            deliveries: reader.number()?,
            floor: Mark { delivery: reader.number()?, seq: Sequence(reader.number()?) },
            refiltered_at: Sequence(reader.number()?),
            delivered_at: Time(reader.number()?),
            settled_at: Time(reader.number()?),
            ..Self::default()
        };
        let mut base = 0;
        for _ in 0..reader.number()? {
            progress.exhausted.insert(Sequence(reader.near(&mut base)?), reader.number()?);
        }
        let (mut delivery, mut time) = (0, 0);
        for _ in 0..reader.number()? {
            progress.unsent.push_back(Unsent {
                delivery: reader.near(&mut delivery)?,
                seq: Sequence(reader.near(&mut base)?),
                time: Time(reader.near(&mut time)?),
            });
        }
        if progress.unsettled_up_to(Sequence(u64::MAX)).any(|seq| seq >= progress.cursor.next()) {
            return Err(BadNote::new("a consumer awaits an ack of what it has not delivered"));
        }
        if progress.letters.sequences().any(|seq| progress.unsettled(seq).is_none()) {
            return Err(BadNote::new("a consumer has a dead letter of a settled message"));
        }
        let pending = progress.pending.iter().map(|entry| &entry.deliveries);
        let counts = pending.chain(progress.exhausted.values());
        progress.redelivered = counts.filter(|&&count| count > 1).count() as u64;
        Ok(progress)
    }
}
