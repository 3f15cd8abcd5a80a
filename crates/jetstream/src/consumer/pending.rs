//! The deliveries that await an acknowledgement, their timers, and the queue of those to repeat.
//!
//! Messages are first delivered in stream order, so the table is a sorted queue. Their first ack
//! waits end in that order too, and need no timer of their own: a message that is delivered once
//! and acknowledged costs a push and a pop.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use gnatwire_store::{BadNote, Sequence, Time};

use super::codec::{Reader, put, put_near};
use super::settings::Settings;

/// A table with room for more entries than this gives back what it does not use.
const KEPT_ENTRIES: usize = 4096;

/// What a delivered message is waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Timer {
    /// The end of the ack wait of its first delivery.
    First,
    /// The end of a later or an extended ack wait.
    Wait(Time),
    /// The end of a nak's delay.
    Delay(Time),
    /// Nothing: its time is up.
    Stopped,
    /// The entry has been removed.
    Gone,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    pub seq: Sequence,
    /// The consumer sequence of its first delivery. If it was parked, none earlier than this.
    pub first_delivery: u64,
    /// How often it has been delivered. 0 if the cursor has passed it, and yet it has not been.
    pub deliveries: u64,
    /// When it was last delivered, or said to be in progress.
    pub since: Time,
    timer: Timer,
    /// Its place in the queue of repeats, or 0.
    ticket: u64,
}

impl Entry {
    /// Whether it waits for its key, or for its first delivery after that.
    pub(super) fn is_parked(&self) -> bool {
        self.deliveries == 0 && self.timer == Timer::Stopped && self.ticket == 0
    }

    fn is_live(&self) -> bool {
        self.timer != Timer::Gone
    }
}

#[derive(Debug, Default)]
pub(super) struct Pending {
    /// Sorted. The front entry is live.
    entries: VecDeque<Entry>,
    live: usize,
    /// How many live entries have had no delivery.
    undelivered: usize,
    /// The position of the oldest entry with [`Timer::First`], or the end.
    oldest_first: usize,
    timers: BTreeSet<(Time, Sequence)>,
    repeats: BTreeMap<u64, Sequence>,
    tickets: u64,
}

impl Pending {
    pub(super) fn len(&self) -> usize {
        self.live
    }

    pub(super) fn undelivered(&self) -> usize {
        self.undelivered
    }

    /// How many have been delivered.
    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.live - self.undelivered
    }

    pub(super) fn first(&self) -> Option<&Entry> {
        self.entries.front()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_live())
    }

    pub(super) fn get(&self, seq: Sequence) -> Option<&Entry> {
        self.entries.get(self.position(seq)?)
    }

    fn position(&self, seq: Sequence) -> Option<usize> {
        // Right, unless a filter or a removal has left gaps.
        let guess = usize::try_from(seq.0.checked_sub(self.first()?.seq.0)?).unwrap_or(usize::MAX);
        let position = match self.entries.get(guess) {
            Some(entry) if entry.seq == seq => guess,
            _ => self.entries.binary_search_by_key(&seq, |entry| entry.seq).ok()?,
        };
        self.entries.get(position)?.is_live().then_some(position)
    }

    /// Adds a first delivery. `seq` is above every other.
    pub(super) fn push(&mut self, seq: Sequence, first_delivery: u64, since: Time) {
        let timer = Timer::First;
        self.entries.push_back(Entry {
            seq,
            first_delivery,
            deliveries: 1,
            since,
            timer,
            ticket: 0,
        });
        self.live += 1;
    }

    /// Adds a message that has not been delivered. `seq` is above every other.
    pub(super) fn park(&mut self, seq: Sequence, first_delivery: u64, since: Time) {
        self.push(seq, first_delivery, since);
        self.change(self.entries.len() - 1, |entry| {
            (entry.deliveries, entry.timer) = (0, Timer::Stopped);
        });
    }

    /// Keeps a message from ever being repeated.
    pub(super) fn shelve(&mut self, seq: Sequence) {
        self.update(seq, |entry| {
            (entry.deliveries, entry.timer, entry.ticket) =
                (entry.deliveries.max(1), Timer::Stopped, 0);
        });
    }

    pub(super) fn remove(&mut self, seq: Sequence) -> Option<Entry> {
        let position = self.position(seq)?;
        let entry = *self.entries.get(position)?;
        self.change(position, |entry| {
            (entry.deliveries, entry.timer, entry.ticket) = (1, Timer::Gone, 0);
        });
        self.live -= 1;
        while self.entries.pop_front_if(|front| !front.is_live()).is_some() {
            self.oldest_first = self.oldest_first.saturating_sub(1);
        }
        if self.entries.len() > 2 * self.live + 64 {
            self.entries.retain(Entry::is_live);
            self.oldest_first = 0;
            self.find_oldest_first();
        }
        if self.entries.capacity() > KEPT_ENTRIES.max(8 * self.entries.len()) {
            self.entries.shrink_to(KEPT_ENTRIES.max(2 * self.entries.len()));
        }
        Some(entry)
    }

    /// Counts another delivery, starts its ack wait, and returns the count.
    pub(super) fn repeat(&mut self, seq: Sequence, now: Time, settings: &Settings) -> Option<u64> {
        let position = self.position(seq)?;
        self.change(position, |entry| {
            entry.deliveries = entry.deliveries.saturating_add(1);
            entry.timer = Timer::Wait(now + settings.wait(entry.deliveries));
            (entry.since, entry.ticket) = (now, 0);
        });
        Some(self.entries.get(position)?.deliveries)
    }

    /// Undoes a message's last delivery, and queues it. Returns the count that is left.
    pub(super) fn take_back(&mut self, seq: Sequence) -> Option<u64> {
        self.update(seq, |entry| {
            (entry.deliveries, entry.timer) = (entry.deliveries.saturating_sub(1), Timer::Stopped);
        });
        self.queue(seq);
        Some(self.get(seq)?.deliveries)
    }

    /// Starts the ack wait afresh.
    pub(super) fn extend(&mut self, seq: Sequence, now: Time, settings: &Settings) {
        self.update(seq, |entry| {
            (entry.since, entry.timer) = (now, Timer::Wait(now + settings.wait(entry.deliveries)));
        });
    }

    /// Keeps a message from being repeated before `until`.
    pub(super) fn delay(&mut self, seq: Sequence, until: Time) {
        self.update(seq, |entry| (entry.timer, entry.ticket) = (Timer::Delay(until), 0));
    }

    /// Queues a message to be repeated, unless it is queued already. Its timer runs on.
    pub(super) fn queue(&mut self, seq: Sequence) {
        self.tickets += 1;
        let ticket = self.tickets;
        self.update(seq, |entry| {
            if entry.ticket == 0 {
                entry.ticket = ticket;
            }
        });
    }

    pub(super) fn stop_timer(&mut self, seq: Sequence) {
        self.update(seq, |entry| entry.timer = Timer::Stopped);
    }

    /// Makes the running ack waits as long as `settings` say.
    pub(super) fn retime(&mut self, settings: &Settings) {
        let timed: Vec<_> = self.timers.iter().map(|&(_, seq)| seq).collect();
        for seq in timed {
            self.update(seq, |entry| {
                if let Timer::Wait(due) = &mut entry.timer {
                    *due = entry.since + settings.wait(entry.deliveries);
                }
            });
        }
    }

    /// The timer that ends next.
    pub(super) fn next_due(&self, settings: &Settings) -> Option<(Time, Sequence)> {
        let first = self.entries.get(self.oldest_first);
        let first = first.map(|entry| (entry.since + settings.wait(1), entry.seq));
        first.into_iter().chain(self.timers.first().copied()).min()
    }

    /// The message to repeat next.
    pub(super) fn next_repeat(&self) -> Option<&Entry> {
        self.get(*self.repeats.first_key_value()?.1)
    }

    pub(super) fn repeats(&self) -> usize {
        self.repeats.len()
    }

    fn update(&mut self, seq: Sequence, edit: impl FnOnce(&mut Entry)) {
        if let Some(position) = self.position(seq) {
            self.change(position, edit);
        }
    }

    /// Edits an entry, and keeps the timers and the queue in step with it.
    fn change(&mut self, position: usize, edit: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.entries.get_mut(position) else { return };
        let (timer, ticket) = (entry.timer, entry.ticket);
        self.undelivered -= usize::from(entry.deliveries == 0);
        edit(entry);
        self.undelivered += usize::from(entry.deliveries == 0);
        if entry.timer != timer {
            if let Timer::Wait(due) | Timer::Delay(due) = timer {
                self.timers.remove(&(due, entry.seq));
            }
            if let Timer::Wait(due) | Timer::Delay(due) = entry.timer {
                self.timers.insert((due, entry.seq));
            }
        }
        if entry.ticket != ticket {
            self.repeats.remove(&ticket);
            if entry.ticket != 0 {
                self.repeats.insert(entry.ticket, entry.seq);
            }
        }
        self.find_oldest_first();
    }

    fn find_oldest_first(&mut self) {
        while self.entries.get(self.oldest_first).is_some_and(|entry| entry.timer != Timer::First) {
            self.oldest_first += 1;
        }
    }

    /// Appends the entries, each number as a distance from the one before, and then the queue.
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let (mut seq, mut delivery, mut time) = (0, 0, 0);
        put(out, self.live as u64);
        for entry in self.iter() {
            put_near(out, &mut seq, entry.seq.0);
            put_near(out, &mut delivery, entry.first_delivery);
            put_near(out, &mut time, entry.since.0);
            put(out, entry.deliveries);
            let (kind, due) = match entry.timer {
                Timer::First => (0, None),
                Timer::Wait(due) => (1, Some(due)),
                Timer::Delay(due) => (2, Some(due)),
                Timer::Stopped | Timer::Gone => (3, None),
            };
            out.push(kind);
            if let Some(due) = due {
                put(out, due.0);
            }
        }
        put(out, self.repeats.len() as u64);
        for queued in self.repeats.values() {
            put_near(out, &mut seq, queued.0);
        }
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, BadNote> {
        let mut pending = Self::default();
        let (mut seq, mut delivery, mut time) = (0, 0, 0);
        for position in 0..usize::try_from(reader.number()?).map_err(BadNote::new)? {
            let previous = seq;
            let (message, first) = (reader.near(&mut seq)?, reader.near(&mut delivery)?);
            let (since, deliveries) = (reader.near(&mut time)?, reader.number()?);
            let timer = match reader.byte()? {
                0 => Timer::First,
                1 => Timer::Wait(Time(reader.number()?)),
                2 => Timer::Delay(Time(reader.number()?)),
                3 => Timer::Stopped,
                other => return Err(BadNote::new(format!("unknown kind of timer {other}"))),
            };
            if message <= previous {
                return Err(BadNote::new("a consumer's pending messages are out of order"));
            }
            pending.push(Sequence(message), first, Time(since));
            pending.change(position, |entry| (entry.deliveries, entry.timer) = (deliveries, timer));
        }
        for _ in 0..reader.number()? {
            pending.queue(Sequence(reader.near(&mut seq)?));
        }
        Ok(pending)
    }
}
