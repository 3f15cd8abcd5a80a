//! What a stream does before and after the inputs of a step, and when it needs the next.

use gnatwire_store::{StoreError, Time};

use super::{Context, RETRY, Stream, records};
use crate::consumer::Consumers;

impl Stream {
    /// Does what time has made due, so that no input sees a message or an id that has expired.
    pub(super) fn begin_step(&mut self, cx: &mut Context<'_>) -> Result<(), StoreError> {
        let had_ids = self.dedupe.bytes() > 0;
        self.dedupe.forget_until(cx.now - self.duplicate_window());
        // Followers go by the times of messages, and would keep the last ids for ever.
        if had_ids && self.dedupe.bytes() == 0 && self.group.is_some() {
            self.store.note(&records::config_note(
                &self.account,
                &self.config,
                self.dedupe.horizon(),
            ));
            self.config_changed = true;
        }
        let expired = self.expire(cx);
        self.retry_if_transient(expired, cx)?;
        self.abandon_batches(cx);
        if self.config.allow_msg_schedules { self.fire_schedules(cx) } else { Ok(()) }
    }

    /// Lets the consumers deliver and log. Says whether the state is all in the log.
    pub(super) fn end_step(&mut self, cx: &mut Context<'_>) -> Result<bool, StoreError> {
        self.fast.end_step(cx.now, &mut self.marks, &mut self.store);
        self.run_feeds(cx);
        loop {
            let ran = self.with_consumers(cx, Consumers::run);
            let is_logged = self.retry_if_transient(ran, cx)?;
            if self.store.take_newly_lost().is_empty() {
                return Ok(is_logged);
            }
            self.out.visible_change();
            self.with_consumers(cx, Consumers::thinned);
        }
    }

    fn retry_if_transient(
        &mut self,
        result: Result<(), StoreError>,
        cx: &Context<'_>,
    ) -> Result<bool, StoreError> {
        match result {
            Err(error) if error.is_transient() => {
                tracing::debug!("Stream {} will try again: {error}", self.label());
                self.retry_at = cx.now + RETRY;
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }

    /// When it next has something to do. A full outbox wakes it by emptying.
    pub(super) fn deadline(&self) -> Option<Time> {
        let consumers = self.consumers.deadline().filter(|_| !self.out.is_full());
        let first = consumers.into_iter().chain(self.next_expiry()).min();
        let ids = self.dedupe.next_to_free().map(|time| time + self.duplicate_window());
        let schedules = self.schedules.deadline().filter(|_| self.may_fire());
        let others =
            [ids, schedules, self.atomic.deadline(), self.fast.deadline(), self.feeds.deadline()];
        others.into_iter().flatten().chain(first.map(|first| first.max(self.retry_at))).min()
    }
}
