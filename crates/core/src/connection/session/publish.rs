//! `PUB` and `HPUB`: the hot path.

use gnatwire_proto::{ClientFrame, Line, MessageRef, ServerFrame, Token};
use gnatwire_subject::Subject;
use tokio::time::Instant;

use super::{Frames, Session, Turn};
use crate::routing::{Batch, Envelope};
use crate::{CloseReason, Violation, permissions};

/// Why a run ended. Whatever needs the log waits until the index is released, as a log can block.
enum End {
    Turn(Turn),
    Refused(Violation),
    UnagreedHeaders,
}

impl Session {
    /// Routes the publishes at the start of `frames` as one batch.
    #[inline(never)]
    pub(super) fn publish_run(
        &mut self,
        frames: &mut Frames<'_>,
        now: Instant,
    ) -> Result<Turn, CloseReason> {
        let (attachment, terms) = (&self.peer.attachment, self.terms);
        let mut batch = attachment.account().batch(attachment.origin(terms.echo).may_write());
        let (mut messages, mut bytes, mut end) = (0, 0, End::Turn(Turn::GoesOn));

        while let Some(message) = frames.next_if(|frame| match frame {
            ClientFrame::Publish(message) => Some(message),
            _ => None,
        }) {
            self.trace(ClientFrame::Publish(message));
            if !message.headers.is_empty() && !terms.headers {
                end = End::UnagreedHeaders;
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
                end = End::Refused(violation);
                break;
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
                end = End::Turn(Turn::Spent);
                break;
            }
        }

        // Counted first, so that whoever has a message also finds it in the statistics.
        self.peer.outlet.counters.published(messages, bytes);
        self.stall = batch.finish();
        let turn = match end {
            End::Turn(turn) => turn,
            End::Refused(violation) => {
                self.refuse(&violation, now);
                Turn::GoesOn
            }
            End::UnagreedHeaders => {
                tracing::error!("{} - Headers were sent but not agreed on", self.peer);
                return Err(CloseReason::ProtocolViolation);
            }
        };
        Ok(if self.stall.is_some() { Turn::Spent } else { turn })
    }

    /// Sends a frame in its place among the client's own deliveries.
    #[inline(never)]
    fn respond(&self, batch: &mut Batch<'_>, frame: ServerFrame<'_>) {
        if let Some(stage) = batch.own_stage() {
            self.peer.outlet.encode(frame, stage.bytes());
        }
    }
}

#[cold]
fn no_responders(batch: &mut Batch<'_>, subject: Token<'_>, reply: Token<'_>) {
    let headers = [b"NATS/1.0 503\r\nNats-Subject: ", subject.as_bytes(), b"\r\n\r\n"].concat();
    let status = MessageRef { headers: &headers, ..MessageRef::new(reply, &[]) };
    batch.answer(&Envelope::borrowed(status));
}
