//! Publishing a copy of each stored message, once it is committed.
//!
//! A copy never returns to its own stream. Streams that republish to each other add headers on each
//! round, so the limit on a stored message's headers ends such a cycle.

use gnatwire_jetstream_api::header;
use gnatwire_store::{Sequence, StoreError};

use super::provenance::Provenance;
use super::{Context, Stream};
use crate::outbox::Purpose;
use crate::packet::Packet;

impl Stream {
    /// If a message on `subject` is to be republished, the subject's last sequence before it.
    /// Leaves the copy's subject in the scratch space.
    #[inline]
    pub(super) fn previous_for_republish(
        &mut self,
        subject: &[u8],
        cx: &mut Context<'_>,
    ) -> Result<Option<Sequence>, StoreError> {
        let Some(transform) = &self.republish else { return Ok(None) };
        if !transform.apply(subject, || cx.env.random(), &mut self.scratch.destination) {
            return Ok(None);
        }
        Ok(Some(self.store.subject(subject)?.map_or(Sequence(0), |state| state.last)))
    }

    /// Queues the copy of the message that has just been appended.
    pub(super) fn republish(&mut self, message: &Packet<'_>, seq: Sequence, previous: Sequence) {
        let headers_only = self.config.republish.as_ref().is_some_and(|r| r.headers_only);
        let numbers =
            [(header::LAST_SEQUENCE, previous.0), (header::MSG_SIZE, message.payload.len() as u64)];
        let (numbers, payload) =
            if headers_only { (&numbers[..], &[][..]) } else { (&numbers[..1], message.payload) };
        let (stream, time) = (&self.config.name, self.store.state().last_time);
        let text = &mut self.scratch.text;
        Provenance { stream, subject: message.subject, seq, time }.write(
            message.headers,
            numbers,
            text,
        );
        self.out.answer(Purpose::Notice, &self.scratch.destination, text, payload);
    }
}
