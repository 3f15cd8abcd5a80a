//! `PUB` and `HPUB`: the hot path.

use gnatwire_proto::{ClientFrame, Line, MessageRef, ServerFrame, Token};
use gnatwire_subject::Subject;

use super::{Frames, Session, Turn};
use crate::routing::{Batch, Envelope};
use crate::{CloseReason, Violation, permissions};

impl Session {
    /// Routes the publishes at the start of `frames` as one batch.
    pub(super) fn publish_run(&mut self, frames: &mut Frames<'_>) -> Result<Turn, CloseReason> {
        let (attachment, terms) = (&self.peer.attachment, self.terms);
        let mut batch = attachment.account().batch(attachment.origin(terms.echo).may_write());
        let (mut messages, mut bytes, mut outcome) = (0, 0, Ok(Turn::GoesOn));

        while let Some(message) = frames.next_if(|frame| match frame {
            ClientFrame::Publish(message) => Some(message),
            _ => None,
        }) {
            self.trace(ClientFrame::Publish(message));
            if !message.headers.is_empty() && !terms.headers {
                tracing::error!("{} - Headers were sent but not agreed on", self.peer);
                outcome = Err(CloseReason::ProtocolViolation);
                break;
            }
            messages += 1;
            bytes += message.size() as u64;
            if terms.pedantic && !Subject::is_valid(&*message.subject) {
                self.respond(
                    &mut batch,
                    ServerFrame::Error(Line::first_of("Invalid Publish Subject")),
                );
            }
            if let Err(violation) = permissions::check_publish(&message) {
                self.refuse(&mut batch, &violation);
                continue;
            }
            if terms.verbose {
                self.respond(&mut batch, ServerFrame::Ok);
            }
            if !batch.publish(&Envelope::within(message, frames.input.frame))
                && terms.no_responders
                && let Some(reply) = message.reply
            {
                no_responders(&mut batch, message.subject, reply);
            }
            if batch.is_full() {
                outcome = Ok(Turn::Spent);
                break;
            }
        }

        // Counted first, so that whoever has a message also finds it in the statistics.
        self.peer.outlet.counters.published(messages, bytes);
        self.stall = batch.finish();
        if self.stall.is_some() { outcome.map(|_| Turn::Spent) } else { outcome }
    }

    /// Sends a frame in its place among the client's own deliveries.
    #[inline(never)]
    fn respond(&self, batch: &mut Batch<'_>, frame: ServerFrame<'_>) {
        if let Some(stage) = batch.own_stage() {
            self.peer.outlet.encode(frame, stage.bytes());
        }
    }

    #[cold]
    fn refuse(&self, batch: &mut Batch<'_>, violation: &Violation) {
        tracing::error!("{} - {violation}", self.peer);
        self.respond(batch, ServerFrame::Error(Line::first_of(&violation.to_string())));
    }
}

#[cold]
fn no_responders(batch: &mut Batch<'_>, subject: Token<'_>, reply: Token<'_>) {
    let headers = [b"NATS/1.0 503\r\nNats-Subject: ", subject.as_bytes(), b"\r\n\r\n"].concat();
    let status = MessageRef { headers: &headers, ..MessageRef::new(reply, &[]) };
    batch.answer(&Envelope::borrowed(status));
}
