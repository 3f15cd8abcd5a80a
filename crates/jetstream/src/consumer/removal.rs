//! Following the stream as messages come and go. No removal moves a consumer past a message that
//! remains, or settles one.

use gnatwire_store::{Sequence, StoreError};
use gnatwire_subject::Filter;

use super::letters::Trouble;
use super::machine::Consumer;
use super::progress::Event;
use super::{Consumers, Id};
use crate::turn::Turn;

const REASON: &[u8] = b"Unacknowledged message was deleted";

impl Consumer {
    /// Stops waiting for the ack of a message that is gone. Returns whether it was waiting.
    pub(super) fn forget_removed(&mut self, seq: Sequence, turn: &mut Turn<'_>) -> bool {
        if self.progress.letters.contains(seq) {
            self.complain(seq, Trouble::Removed, turn);
        } else if let Some(entry) = self.progress.pending.get(seq).filter(|e| !e.is_parked()) {
            self.advise_terminated(seq, entry.first_delivery, entry.deliveries, REASON, turn);
        } else if self.progress.unsettled(seq).is_none() {
            return false;
        }
        // The two differ only in where they leave the floor.
        let as_ack_all = self.settings.acks_all() && self.progress.lowest_unsettled() == Some(seq);
        self.record(if as_ack_all { Event::SettledUpTo } else { Event::Settled }, seq, turn.now);
        true
    }

    /// Settles each unsettled message that is gone. Returns whether there was any.
    pub(super) fn forget_missing(&mut self, turn: &Turn<'_>) -> bool {
        let state = turn.store.state();
        let has_gaps = state.deleted > 0;
        let suspects = if has_gaps { Sequence(u64::MAX) } else { state.first.previous() };
        let unsettled = self.progress.unsettled_up_to(suspects);
        let missing: Vec<_> = unsettled.filter(|&seq| !turn.store.contains(seq)).collect();
        for &seq in &missing {
            if self.progress.letters.contains(seq) {
                self.complain(seq, Trouble::Removed, turn);
            }
            self.record(Event::Settled, seq, turn.now);
        }
        !missing.is_empty()
    }
}

impl Consumers {
    /// Call after each append, before any removal that it causes.
    #[inline]
    pub(crate) fn stored(&mut self, seq: Sequence, subject: &[u8]) {
        self.roster.visit_matching(subject, &mut self.scratch.ids, |id, consumer| {
            consumer.progress.cursor.stored(seq);
            if consumer.has_receiver() {
                self.agenda.wake(id);
            }
        });
    }

    /// Call after the stream has removed one message, for any reason.
    pub(crate) fn removed(&mut self, seq: Sequence, subject: &[u8], turn: &mut Turn<'_>) {
        self.roster.visit_matching(subject, &mut self.scratch.ids, |id, consumer| {
            consumer.progress.cursor.removed(seq);
            if consumer.forget_removed(seq, turn) {
                self.agenda.wake(id);
            }
        });
        for &id in &self.with_strays {
            if self.roster.get_mut(id).is_some_and(|consumer| consumer.forget_removed(seq, turn)) {
                self.agenda.wake(id);
            }
        }
    }

    /// Call after `Store::purge` with its filter (purge requests and rollups), if it removed any.
    pub(crate) fn purged(&mut self, filter: Option<&Filter>, turn: &mut Turn<'_>) {
        if let Err(error) = self.follow_purge(filter, turn) {
            self.fail(error);
        }
    }

    fn follow_purge(
        &mut self,
        filter: Option<&Filter>,
        turn: &mut Turn<'_>,
    ) -> Result<(), StoreError> {
        let state = turn.store.state();
        let mut first_match = None;
        for id in self.concerned_by(filter) {
            let Some(consumer) = self.roster.get_mut(id) else { continue };
            consumer.progress.cursor.thinned();
            let forgot = consumer.forget_missing(turn);
            let first = match filter.filter(|filter| consumer.settings.is_within(filter)) {
                Some(filter) => match first_match {
                    Some(first) => first,
                    None => {
                        let found =
                            turn.store.next_matching(std::slice::from_ref(filter), state.first)?;
                        *first_match.insert(found.unwrap_or(state.last.next()))
                    }
                },
                None => state.first,
            };
            if forgot || consumer.progress.lags_behind(first) {
                consumer.record(Event::PurgedBelow, first, turn.now);
                self.agenda.wake(id);
            }
        }
        Ok(())
    }

    /// The consumers that may have a message under `filter`.
    fn concerned_by(&self, filter: Option<&Filter>) -> Vec<Id> {
        let Some(filter) = filter else { return self.roster.ids() };
        let mut ids: Vec<_> = if filter.is_literal() {
            self.roster.matching(filter.as_bytes()).collect()
        } else {
            self.roster
                .iter()
                .filter(|(_, c)| c.settings.overlaps(filter))
                .map(|(id, _)| id)
                .collect()
        };
        ids.extend(&self.with_strays);
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Call after messages went in bulk without a purge request: expiry or limits by
    /// `Store::purge`, or damage (`Store::take_newly_lost`, which the consumers never call).
    pub(crate) fn thinned(&mut self, turn: &mut Turn<'_>) {
        for id in self.roster.ids() {
            let Some(consumer) = self.roster.get_mut(id) else { continue };
            consumer.progress.cursor.thinned();
            if consumer.forget_missing(turn) {
                self.agenda.wake(id);
            }
        }
    }
}
