//! Removing what a stream's limits do not allow. Each removal is a record in the log.

use gnatwire_jetstream_api::Discard;
use gnatwire_store::{Sequence, StoreError};

use super::{Context, Stream};
use crate::consumer::Consumers;

/// From this many messages, one record removes them all and consumers count afresh.
const BULK: u64 = 256;

impl Stream {
    /// Removes one message, and says whether it was there.
    pub(super) fn remove(
        &mut self,
        seq: Sequence,
        erase: bool,
        cx: &mut Context<'_>,
    ) -> Result<bool, StoreError> {
        let Some(removed) = self.store.remove(seq, erase)? else { return Ok(false) };
        self.out.visible_change();
        self.with_consumers(cx, |consumers, turn| consumers.removed(seq, removed.subject(), turn));
        Ok(true)
    }

    pub(super) fn remove_below(
        &mut self,
        below: Sequence,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        if below.0.saturating_sub(self.store.state().first.0) >= BULK {
            // One that fails may have gone part of the way.
            let purged = self.store.purge(None, below);
            self.out.visible_change();
            self.with_consumers(cx, Consumers::thinned);
            purged?;
        }
        loop {
            let state = self.store.state();
            if state.messages == 0
                || state.first >= below
                || !self.remove(state.first, false, cx)?
            {
                return Ok(());
            }
        }
    }

    /// Removes the oldest messages until the count and the bytes are within their limits.
    #[inline]
    pub(super) fn trim(&mut self, cx: &mut Context<'_>) -> Result<(), StoreError> {
        let is_limited = self.config.max_msgs.is_some() || self.config.max_bytes.is_some();
        // With `discard: new`, even a limit that has been lowered only refuses.
        if !is_limited || self.config.discard == Discard::New {
            return Ok(());
        }
        let state = self.store.state();
        let mut messages = state.messages.saturating_sub(self.config.max_msgs.unwrap_or(u64::MAX));
        let mut bytes = state.bytes.saturating_sub(self.config.max_bytes.unwrap_or(u64::MAX));
        let mut below = state.first;
        while (messages > 0 || bytes > 0)
            && let Some(seq) = self.store.next_matching(&[], below)?
        {
            if bytes > 0 {
                bytes = bytes.saturating_sub(self.store.meta(seq)?.map_or(0, |meta| meta.size));
            }
            messages = messages.saturating_sub(1);
            below = seq.next();
        }
        self.remove_below(below, cx)
    }

    /// Removes the oldest messages of `subject` until it has no more than `most`.
    pub(super) fn trim_subject(
        &mut self,
        subject: &[u8],
        most: u64,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        while let Some(state) = self.store.subject(subject)?.filter(|state| state.count > most) {
            if !self.remove(state.first, false, cx)? || state.count - 1 == most {
                break;
            }
        }
        Ok(())
    }

    /// Brings every subject within a new limit.
    pub(super) fn trim_subjects(&mut self, cx: &mut Context<'_>) -> Result<(), StoreError> {
        let Some(most) = self.config.max_msgs_per_subject else { return Ok(()) };
        let mut over = Vec::new();
        self.store.subjects(&[], &mut |subject, count, _| {
            if count > most {
                over.push(subject.to_vec());
            }
        })?;
        over.iter().try_for_each(|subject| self.trim_subject(subject, most, cx))
    }
}
