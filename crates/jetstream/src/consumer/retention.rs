//! Work-queue and interest retention: removing the messages that consumers are done with.
//!
//! The removal shares a batch with the ack that caused it, so no crash can part the two.

use gnatwire_jetstream_api::{ApiError, ErrorCode, Retention, StreamConfig};
use gnatwire_store::{Sequence, StoreError};
use gnatwire_subject::Filter;

use super::machine::Consumer;
use super::settings::Settings;
use super::{Consumers, Id};
use crate::turn::Turn;

/// A sweep of more messages than this looks at every consumer, to remove what it can in bulk.
const BULK_SWEEP: u64 = 1024;

impl Consumer {
    /// It has no claim on any message below this.
    pub(super) fn lowest_claim(&self) -> Option<Sequence> {
        let progress = &self.progress;
        let unsent = progress.unsent_up_to(u64::MAX).next().filter(|_| !self.settings.needs_acks());
        progress.lowest_unsettled().or(unsent).or(progress.cursor.lowest_ahead())
    }

    /// Whether it has yet to send a message that its filters match, or to hear its ack.
    pub(super) fn claims(&self, seq: Sequence) -> bool {
        let progress = &self.progress;
        progress.cursor.is_ahead(seq)
            || match self.settings.needs_acks() {
                true => progress.unsettled(seq).is_some(),
                false => progress.is_unsent(seq),
            }
    }
}

impl Consumers {
    /// Whether any consumer's filters match `subject`.
    pub(crate) fn wants(&self, subject: &[u8]) -> bool {
        self.roster.matching(subject).next().is_some()
    }

    /// A work queue gives each message to one consumer.
    pub(super) fn check_work_queue(
        &self,
        settings: &Settings,
        replaces: Option<Id>,
        stream: &StreamConfig,
    ) -> Result<(), ApiError> {
        if stream.retention != Retention::WorkQueue {
            return Ok(());
        }
        let mut others = self.roster.iter().filter(|&(id, _)| Some(id) != replaces);
        let shares = |other: &Consumer| settings.filters.iter().any(|f| other.settings.overlaps(f));
        if settings.filters.is_empty() && others.next().is_some() {
            Err(ErrorCode::ConsumerWorkQueueMultipleUnfiltered.into())
        } else if others.any(|(_, other)| shares(other)) {
            Err(ErrorCode::ConsumerWorkQueueConsumerNotUnique.into())
        } else {
            Ok(())
        }
    }

    /// Removes those of the messages just settled that the stream has no more use for.
    #[inline]
    pub(super) fn release_settled(&mut self, turn: &mut Turn<'_>) {
        if self.scratch.settled.is_empty() {
            return;
        }
        let mut settled = std::mem::take(&mut self.scratch.settled);
        if let Err(error) = settled.drain(..).try_for_each(|seq| self.release(seq, turn)) {
            self.fail_for_good(error);
        }
        self.scratch.settled = settled;
    }

    /// Nothing would try the removal again, so the ack that asked for it must be lost with it. Even
    /// an error that would pass therefore makes the stream reopen.
    fn fail_for_good(&mut self, error: StoreError) {
        let is_transient = error.is_transient();
        self.fault = Some(if is_transient { std::io::Error::other(error).into() } else { error });
    }

    fn release(&mut self, seq: Sequence, turn: &mut Turn<'_>) -> Result<(), StoreError> {
        if turn.config.retention == Retention::Interest
            && turn.store.meta(seq)?.is_none_or(|meta| self.is_claimed(seq, meta.subject))
        {
            return Ok(());
        }
        if let Some(removed) = turn.store.remove(seq, false)? {
            turn.out.visible_change();
            // After a change of filters, another consumer of a work queue may have it too.
            if turn.config.retention == Retention::WorkQueue {
                self.removed(seq, removed.subject(), turn);
            }
        }
        Ok(())
    }

    /// Whether some consumer has yet to deliver this message, or to hear its ack.
    fn is_claimed(&self, seq: Sequence, subject: &[u8]) -> bool {
        let progress = |id: Id| self.roster.get(id).map(|consumer| &consumer.progress);
        let mut matching = self.roster.matching(subject).filter_map(|id| self.roster.get(id));
        let mut others = self.with_strays.iter().copied().filter_map(progress);
        matching.any(|consumer| consumer.claims(seq))
            || others.any(|progress| progress.unsettled(seq).is_some())
    }

    /// On an interest stream, removes what nobody claims among the messages from `from` on that
    /// match `filters`.
    pub(super) fn sweep(&mut self, filters: &[Filter], from: Sequence, turn: &mut Turn<'_>) {
        if turn.config.retention == Retention::Interest
            && let Err(error) = self.try_sweep(filters, from, turn)
        {
            self.fail_for_good(error);
        }
    }

    fn try_sweep(
        &mut self,
        filters: &[Filter],
        mut from: Sequence,
        turn: &mut Turn<'_>,
    ) -> Result<(), StoreError> {
        if turn.store.count_matching(filters, from)? > BULK_SWEEP {
            let end = turn.store.state().last.next();
            let scopes = filters.iter().map(Some).chain(filters.is_empty().then_some(None));
            for scope in scopes {
                let shares = |consumer: &&Consumer| {
                    consumer.progress.has_strays()
                        || scope.is_none_or(|f| consumer.settings.overlaps(f))
                };
                let sharers = self.roster.iter().map(|(_, consumer)| consumer).filter(shares);
                let below = sharers.filter_map(Consumer::lowest_claim).fold(end, Sequence::min);
                if turn.store.purge(scope, below)? > 0 {
                    turn.out.visible_change();
                }
            }
        }
        while let Some(seq) = turn.store.next_matching(filters, from)? {
            self.release(seq, turn)?;
            let Some(next) = seq.0.checked_add(1) else { break };
            from = Sequence(next);
        }
        Ok(())
    }
}
