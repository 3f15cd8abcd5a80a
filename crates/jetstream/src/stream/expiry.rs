//! Removing the messages that have reached `max_age` or the end of their own lifetime. Each removal
//! is a record in the log, in one batch with the marker that it leaves.

use std::time::Duration;

use gnatwire_store::{Sequence, StoreError, Time};

use super::deadlines::Deadline;
use super::lifetime::{self, Lifetime};
use super::publish::{Accepted, Rollup};
use super::{Context, Input, Stream};
use crate::packet::Packet;

/// An idle stream expires messages no more often than this, since each time costs a sync.
const PACE: Duration = Duration::from_millis(50);

/// How far expiry has come. It is not logged: after a restart it is found again.
#[derive(Debug, Default)]
pub(super) struct Progress {
    /// When the last messages expired.
    ran_at: Time,
    /// The messages before this one are exempt from `max_age`.
    ageing_from: Sequence,
    /// No message from `ageing_from` on is older than this.
    ageing_since: Time,
}

impl Stream {
    /// No message reaches `max_age` before this.
    fn oldest_expires(&self) -> Option<Time> {
        let (max_age, state) = (self.config.max_age?, self.store.state());
        (state.messages > 0 && state.last >= self.expiry.ageing_from)
            .then(|| state.first_time.max(self.expiry.ageing_since) + max_age)
    }

    fn next_due(&self) -> Option<Time> {
        self.oldest_expires().into_iter().chain(self.deadlines.first().map(|first| first.due)).min()
    }

    pub(super) fn next_expiry(&self) -> Option<Time> {
        Some(self.next_due()?.max(self.expiry.ran_at + PACE))
    }

    pub(super) fn expire(&mut self, cx: &mut Context<'_>) -> Result<(), StoreError> {
        if self.config.allow_msg_ttl
            && self.deadlines.wants_sweep(self.store.state().messages, cx.now)
        {
            self.deadlines.sweep(cx.now, |seq| self.store.contains(seq));
        }
        if self.next_due().is_none_or(|due| due > cx.now) {
            return Ok(());
        }
        self.expiry.ran_at = cx.now;
        if self.deadlines.len() > 0 || self.marker_seconds().is_some() {
            return self.expire_each(cx);
        }
        let youngest_gone = cx.now - self.config.max_age.unwrap_or_default();
        let below = self.store.first_at_or_after(youngest_gone + Duration::from_nanos(1))?;
        self.remove_below(below, cx)
    }

    /// Goes in order of time, so a stream that was stopped leaves the markers that it would have.
    /// A full batch takes no input either, so nobody sees what is left for the next step.
    fn expire_each(&mut self, cx: &mut Context<'_>) -> Result<(), StoreError> {
        while !self.store.is_batch_full() {
            let own = self.deadlines.first();
            let next = self.oldest_ageing()?.into_iter().chain(own).min();
            let Some(next) = next.filter(|next| next.due <= cx.now) else { break };
            self.expire_message(next.seq, cx)?;
            if own == Some(next) {
                self.deadlines.remove_first();
            } else {
                self.expiry.ageing_from = next.seq.next();
            }
        }
        Ok(())
    }

    /// The message that reaches `max_age` next.
    fn oldest_ageing(&mut self) -> Result<Option<Deadline>, StoreError> {
        let Some(max_age) = self.config.max_age else { return Ok(None) };
        while let Some(seq) = self.store.next_matching(&[], self.expiry.ageing_from)? {
            if !self.deadlines.is_exempt(seq)
                && let Some(meta) = self.store.meta(seq)?
            {
                (self.expiry.ageing_from, self.expiry.ageing_since) = (seq, meta.time);
                return Ok(Some(Deadline { due: meta.time + max_age, seq }));
            }
            self.expiry.ageing_from = seq.next();
        }
        self.expiry.ageing_from = self.store.state().last.next();
        Ok(None)
    }

    /// A marker's lifetime, if the stream leaves markers.
    pub(super) fn marker_seconds(&self) -> Option<u64> {
        self.config.subject_delete_marker_ttl.map(|ttl| ttl.as_secs())
    }

    fn expire_message(&mut self, seq: Sequence, cx: &mut Context<'_>) -> Result<(), StoreError> {
        if let Some(seconds) = self.marker_seconds() {
            let mut subject = std::mem::take(&mut self.scratch.subject);
            let mut headers = std::mem::take(&mut self.scratch.headers);
            if self.needs_marker(seq, &mut subject)? {
                lifetime::write_marker(seconds, &mut headers);
                let marker = Packet {
                    tag: Input::Publish as u8,
                    subject: &subject,
                    headers: &headers,
                    ..Packet::default()
                };
                self.replace_with_marker(seq, &marker, seconds, cx)?;
                (self.scratch.subject, self.scratch.headers) = (subject, headers);
                return Ok(());
            }
            (self.scratch.subject, self.scratch.headers) = (subject, headers);
        }
        self.remove(seq, false, cx).map(drop)
    }

    /// Whether `seq` is all that is left of its subject, which is copied to `subject`.
    fn needs_marker(&mut self, seq: Sequence, subject: &mut Vec<u8>) -> Result<bool, StoreError> {
        let Some(meta) = self.store.meta(seq)? else { return Ok(false) };
        meta.subject.clone_into(subject);
        Ok(self.store.subject(subject)?.is_some_and(|state| state.count == 1)
            && !self.store.load(seq)?.is_some_and(|message| lifetime::is_marker(message.headers)))
    }

    /// No limit refuses a marker, as it takes the place of a message.
    fn replace_with_marker(
        &mut self,
        seq: Sequence,
        marker: &Packet<'_>,
        seconds: u64,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        if self.config.sealed {
            // It takes no marker, and no subject may go without one.
            return Ok(());
        }
        match self.store.check_room(marker.subject.len() + marker.headers.len()) {
            // Expiry may be the only way to make room.
            Err(error @ StoreError::Full(_)) => {
                self.out_of_room(&error, cx);
                return self.remove(seq, false, cx).map(drop);
            }
            room => room?,
        }
        let accepted = Accepted {
            rollup: Some(Rollup::Message(seq)),
            lifetime: Some(Lifetime::Seconds(seconds)),
            is_wanted: self.is_wanted(marker.subject),
            ..Accepted::default()
        };
        let appended = self.append(marker, &accepted, cx.now, cx)?;
        self.follow_append(marker, &accepted, appended, cx)
    }
}
