//! What becomes of a message that is not acknowledged in time.

use std::time::Duration;

use gnatwire_store::Sequence;

use super::letters::Reason;
use super::limits::MAX_LAPSES_PER_STEP;
use super::machine::Consumer;
use super::progress::Event;
use crate::turn::Turn;

/// How much longer a last delivery gets if its ack wait ends before it has left.
const UNSENT_GRACE: Duration = Duration::from_millis(1);

impl Consumer {
    /// Queues the messages whose time is up to be delivered again, or gives them up.
    pub(super) fn end_ack_waits(&mut self, turn: &mut Turn<'_>) {
        for _ in 0..MAX_LAPSES_PER_STEP {
            let next = self.progress.pending.next_due(&self.settings);
            let Some((_, seq)) = next.filter(|&(due, _)| due <= turn.now) else { return };
            let deliveries = self.progress.unsettled(seq).unwrap_or_default();
            if self.settings.is_last_delivery(deliveries) {
                self.give_up(seq, deliveries, turn);
            } else {
                self.record(Event::Lapsed, seq, turn.now);
            }
            if !self.settings.config.is_push() {
                self.active_at = turn.now;
            }
        }
    }

    /// Stops delivering a message. Unless it becomes a dead letter, it stays in the stream, and a
    /// late ack still counts.
    pub(super) fn give_up(&mut self, seq: Sequence, deliveries: u64, turn: &mut Turn<'_>) {
        if self.progress.pending.get(seq).is_some_and(|e| self.progress.may_be_unsent(e.since)) {
            return self.record(Event::Delayed(turn.now + UNSENT_GRACE), seq, turn.now);
        }
        if !self.condemn(seq, Reason::MaxDeliver, turn) {
            self.record(Event::Exhausted, seq, turn.now);
        }
        self.advise_max_deliveries(seq, deliveries, turn);
    }
}
