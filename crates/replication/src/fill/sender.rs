//! The leader's end of a fill.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use gnatwire_store::{Capture, Capturing, Sequence, Store, StoreError, Time};

use super::signal::{Piece, Signal};

/// The size of a message, unless one record is larger.
const CHUNK: usize = 256 << 10;
/// The most messages that may be unanswered.
const WINDOW: usize = 32;
/// The most that one poll reads and sends, beyond keeping ahead of the log. Writes wait meanwhile.
const CHUNKS_AT_ONCE: u64 = 4;
/// Silence for this long means loss. It doubles while the silence lasts.
const PATIENCE: Duration = Duration::from_millis(200);
const MAX_PATIENCE: Duration = Duration::from_millis(1600);
const PAUSE: Duration = Duration::from_millis(1);

/// The capture that ends a fill.
#[derive(Debug)]
struct Ending {
    capturing: Capturing,
    /// It has the messages after this.
    after: u64,
    /// It is as of this batch or a later one.
    asked_at: u64,
    /// How much of it has been sent.
    sent: u64,
}

/// Bytes that may be sent: so many a second, and twice what the log grows by, or a fill that is
/// slower than the stream's publishers would never end.
#[derive(Debug)]
struct Allowance {
    per_second: u64,
    /// Below zero after a message that was larger than what was left.
    bytes: i128,
    counted: Time,
    appended: Option<u64>,
}

impl Allowance {
    /// Returns what the log's growth has earned.
    fn top_up(&mut self, now: Time, appended: u64) -> u64 {
        let earned =
            now.since(self.counted).as_nanos() * u128::from(self.per_second) / 1_000_000_000;
        if earned > 0 || now < self.counted {
            self.counted = now;
        }
        let grown = appended.saturating_sub(self.appended.replace(appended).unwrap_or(appended));
        let most = (WINDOW * CHUNK) as i128;
        self.bytes = (self.bytes + earned as i128 + 2 * i128::from(grown)).min(most);
        grown.saturating_mul(2)
    }

    /// How long until something may be sent; `None` if it may be now.
    fn wait(&self) -> Option<Duration> {
        let owed = u64::try_from(-self.bytes).ok().filter(|&owed| owed > 0)?;
        Some(Duration::from_micros(owed.saturating_mul(1_000_000) / self.per_second) + PAUSE)
    }
}

/// Fills one replica. It must be dropped with the leadership that it was made under.
#[derive(Debug)]
pub(crate) struct Sender {
    /// It changes whenever what is in flight is given up for lost.
    round: u64,
    /// The sequence that messages have been sent up to; `None` until the replica says where it is.
    sent: Option<u64>,
    /// For each unanswered message, the progress that it should lead to.
    in_flight: VecDeque<(u64, u64)>,
    ending: Option<Ending>,
    /// What it sends from while the log stands still.
    past: Option<Box<Store>>,
    allowance: Allowance,
    patience: Duration,
    ask_at: Time,
    deadline: Time,
}

impl Sender {
    /// `session` tells its messages from those of earlier fills.
    pub(crate) fn new(session: u64, bytes_per_second: u64, now: Time) -> Self {
        let per_second = bytes_per_second.clamp(1, 1 << 40);
        Self {
            round: session,
            sent: None,
            in_flight: VecDeque::new(),
            ending: None,
            past: None,
            allowance: Allowance { per_second, bytes: 0, counted: now, appended: None },
            patience: PATIENCE,
            ask_at: now,
            deadline: now,
        }
    }

    /// When it must be polled, if nothing else happens.
    pub(crate) fn deadline(&self) -> Time {
        self.deadline
    }

    /// The first batch that the replica will want after the fill, once that is known.
    pub(crate) fn holds_from(&self) -> Option<u64> {
        let ending = self.ending.as_ref()?;
        Some(1 + ending.capturing.get().map_or(ending.asked_at, |capture| capture.index))
    }

    /// Takes in an answer. `Some` ends the fill: the replica durably has the log up to that batch.
    pub(crate) fn receive(&mut self, bytes: &[u8], now: Time) -> Option<u64> {
        match Signal::decode(bytes).ok().filter(|&(round, _)| round == self.round)?.1 {
            Signal::Holds { index } => {
                let capture = self.ending.as_ref()?.capturing.get()?;
                return (capture.index == index).then_some(index);
            }
            Signal::Progress { staged, received } if self.sent.is_none() => {
                self.sent = Some(staged);
                self.ending.take_if(|ending| staged < ending.after);
                self.ending.iter_mut().for_each(|ending| ending.sent = received);
            }
            Signal::Progress { staged, received } => {
                let answered = |it: &&(u64, u64)| it.0 <= staged && it.1 <= received;
                let answered = self.in_flight.iter().take_while(answered).count();
                self.in_flight.drain(..answered).next()?;
            }
            _ => return None,
        }
        (self.patience, self.ask_at, self.deadline) = (PATIENCE, now + PATIENCE, now);
        None
    }

    /// Sends what the window and the rate allow. An error means that the store has failed.
    pub(crate) fn poll(
        &mut self,
        store: &mut Store,
        now: Time,
        send: &mut dyn FnMut(Bytes),
    ) -> Result<(), StoreError> {
        let to_keep_ahead = self.allowance.top_up(now, store.appended_bytes()) / CHUNK as u64;
        let mut past = self.past.take();
        let result = self.send_from(past.as_deref_mut().unwrap_or(store), to_keep_ahead, now, send);
        self.past = past;
        result
    }

    /// A capture of the newest batch waits for that to be committed, which may in turn wait for this
    /// replica. So while the log `stands_still`, it is sent the last checkpoint, and the rest as batches.
    pub(crate) fn choose_source(
        &mut self,
        store: &Store,
        stands_still: bool,
        now: Time,
    ) -> Result<(), StoreError> {
        let had_past = self.past.is_some();
        if !stands_still {
            self.past = None;
        } else if !had_past && self.committed_capture(store).is_none() {
            self.past = match store.as_of_checkpoint() {
                Err(error) if error.is_transient() => None,
                past => past?.map(Box::new),
            };
        }
        if had_past != self.past.is_some() {
            (self.ending, self.ask_at) = (None, now);
        }
        Ok(())
    }

    fn send_from(
        &mut self,
        store: &mut Store,
        to_keep_ahead: u64,
        now: Time,
        send: &mut dyn FnMut(Bytes),
    ) -> Result<(), StoreError> {
        self.ending.take_if(|ending| {
            let is_void = |it: &Capture| !store.holds(it.index, it.term);
            ending.capturing.is_declined() || ending.capturing.get().is_some_and(is_void)
        });
        // The second holds after the clock has been set back.
        if now >= self.ask_at || self.ask_at > now + MAX_PATIENCE {
            self.ask(store, now, send);
        }
        for _ in 0..CHUNKS_AT_ONCE + to_keep_ahead {
            self.deadline = self.ask_at;
            let Some(sent) = self.sent.filter(|_| self.in_flight.len() < WINDOW) else {
                return Ok(());
            };
            if let Some(wait) = self.allowance.wait() {
                self.deadline = self.ask_at.min(now + wait);
                return Ok(());
            }
            let bytes = match self.next(store, sent) {
                Ok(Some(signal)) => signal.encode(self.round),
                Err(error) if !error.is_transient() => return Err(error),
                _ => return Ok(()),
            };
            if self.in_flight.len() == 1 {
                self.ask_at = now + self.patience;
            }
            self.allowance.bytes -= bytes.len() as i128;
            send(bytes);
        }
        self.deadline = now + PAUSE;
        Ok(())
    }

    /// Gives up on what is in flight, and asks the replica where it is.
    fn ask(&mut self, store: &Store, now: Time, send: &mut dyn FnMut(Bytes)) {
        if self.sent.take().is_some() {
            self.round = self.round.wrapping_add(1);
        }
        self.in_flight.clear();
        let piece = self.committed_capture(store).map(|capture| piece(capture, 0, 0));
        send(piece.map_or(Signal::Probe, Signal::Piece).encode(self.round));
        self.ask_at = now + self.patience;
        self.patience = (2 * self.patience).min(MAX_PATIENCE);
    }

    fn committed_capture(&self, store: &Store) -> Option<&Capture> {
        self.ending.as_ref()?.capturing.get().filter(|it| it.index <= store.committed())
    }

    /// The next message, now counted as in flight; `None` if there is something to wait for.
    fn next(&mut self, store: &mut Store, sent: u64) -> Result<Option<Signal>, StoreError> {
        if self.ending.is_none() {
            let records = store.records(Sequence(sent), CHUNK)?;
            let after = records.through.0;
            if records.through >= store.committed_sequence() {
                let (asked_at, capturing) = (store.last_batch(), store.capture(records.through));
                self.ending = Some(Ending { capturing, after, asked_at, sent: 0 });
            }
            if after > sent {
                self.sent = Some(after);
                self.in_flight.push_back((after, 0));
                return Ok(Some(Signal::Records(records)));
            }
        }
        // A capture that overtook a message would be refused.
        let is_next = self.in_flight.front().is_none_or(|&(_, received)| received > 0);
        let from = self.ending.as_ref().map_or(0, |ending| ending.sent);
        let piece = self.committed_capture(store).map(|capture| piece(capture, from, CHUNK));
        let Some((piece, ending)) =
            piece.filter(|it| is_next && !it.bytes.is_empty()).zip(self.ending.as_mut())
        else {
            return Ok(None);
        };
        ending.sent += piece.bytes.len() as u64;
        self.in_flight.push_back((0, ending.sent));
        Ok(Some(Signal::Piece(piece)))
    }
}

fn piece(capture: &Capture, offset: u64, len: usize) -> Piece {
    let (total, index, term) = (capture.bytes.len(), capture.index, capture.term);
    let start = offset.min(total as u64) as usize;
    let bytes = capture.bytes.slice(start..total.min(start + len));
    Piece { index, term, total: total as u64, offset: start as u64, bytes }
}
