//! `PUB` and `HPUB`: the hot path.

use gnatwire_proto::{ClientFrame, Line, MessageRef, RequestInfo, ServerFrame, Token};
use gnatwire_subject::Subject;
use tokio::time::Instant;

use super::{Frames, Session, Turn};
use crate::access::{ConnectionType, check_reserved};
use crate::accounts::{Ingress, Scratch};
use crate::routing::{Attachment, Batch, Envelope, Outcome};
use crate::{CloseReason, Violation};

/// Why a run ended. Whatever needs the log waits until the index is released, as a log can block.
enum End {
    Turn(Turn),
    Refused(Violation),
    UnagreedHeaders,
}

impl Session {
    /// Routes the publishes at the start of `frames` as one batch.
    pub(super) fn publish_run(
        &mut self,
        attachment: &Attachment,
        frames: &mut Frames<'_>,
        now: Instant,
    ) -> Result<Turn, CloseReason> {
        let origin = attachment.origin(self.terms.echo).may_write();
        let mut batch = attachment.account().batch(origin.clone());
        let end = match batch.ingress() {
            Some(ingress) => self.route::<true, true>(&mut batch, frames, Some(&ingress)),
            None if self.guard.publishes_freely() => {
                self.route::<false, false>(&mut batch, frames, None)
            }
            None => self.route::<true, false>(&mut batch, frames, None),
        };
        let Outcome { stall, unheard } = batch.finish_as(&|| self.describe());
        self.stall = stall;
        if !unheard.is_empty() && self.terms.no_responders {
            let mut batch = attachment.account().batch(origin);
            for asked in &unheard {
                no_responders(&mut batch, (&asked.subject).into(), (&asked.reply).into());
            }
        }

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

    /// The loop has code for permissions only if `GUARDED`, and for an ingress only if `REWRITES`.
    #[inline(never)]
    fn route<const GUARDED: bool, const REWRITES: bool>(
        &mut self,
        batch: &mut Batch<'_>,
        frames: &mut Frames<'_>,
        ingress: Option<&Ingress>,
    ) -> End {
        let (terms, mut scratch) = (self.terms, Scratch::default());
        let (mut messages, mut bytes, mut end) = (0, 0, End::Turn(Turn::GoesOn));

        while let Some(mut message) = frames.next_if(|frame| match frame {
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
                self.respond(batch, ServerFrame::Error(Line::first_of("Invalid Publish Subject")));
            }
            let (sent_to, mut is_kept) = (message.subject, true);
            if REWRITES && let Some(ingress) = ingress {
                let admitted = ingress.admit(message, &mut scratch);
                (message, is_kept) = (admitted.unwrap_or(message), admitted.is_some());
            }
            let verdict = match GUARDED {
                true => self.guard.check_next_publish(sent_to.as_bytes(), &message),
                false => check_reserved(&message),
            };
            if let Err(violation) = verdict {
                end = End::Refused(violation);
                break;
            }
            if terms.verbose {
                self.respond(batch, ServerFrame::Ok);
            }
            if is_kept
                && !batch.publish(&Envelope::within(message, frames.input.frame))
                && terms.no_responders
                && let Some(reply) = message.reply
            {
                no_responders(batch, message.subject, reply);
            }
            if batch.is_full() {
                end = End::Turn(Turn::Spent);
                break;
            }
        }
        // Counted before the handover, so that whoever has a message also finds it in the statistics.
        self.peer.outlet.published(messages, bytes);
        end
    }

    /// Sends a frame in its place among the client's own deliveries.
    #[inline(never)]
    fn respond(&self, batch: &mut Batch<'_>, frame: ServerFrame<'_>) {
        if let Some(stage) = batch.own_stage() {
            self.feed.encode(frame, stage.bytes());
        }
    }

    /// The client, as an imported service may be told it.
    fn describe(&self) -> RequestInfo {
        let (ours, mut info) = (&self.peer.profile.lock().info, RequestInfo::default());
        info.host = ours.address.map(|address| address.ip().to_string()).unwrap_or_default();
        (info.id, info.user, info.name) = (ours.id, ours.user.clone(), ours.name.clone());
        (info.lang, info.ver) = (ours.lang.clone(), ours.version.clone());
        info.rtt = ours.rtt.map_or(0, |rtt| rtt.as_nanos().try_into().unwrap_or(u64::MAX));
        (info.server, info.kind) = (self.broker.name().to_owned(), "Client".to_owned());
        info.cluster.clone_from(&self.broker.topology().cluster);
        let is_websocket = ours.connection_type == ConnectionType::WebSocket;
        info.client_type = if is_websocket { "websocket" } else { "nats" }.to_owned();
        info
    }
}

#[cold]
fn no_responders(batch: &mut Batch<'_>, subject: Token<'_>, reply: Token<'_>) {
    let headers = [b"NATS/1.0 503\r\nNats-Subject: ", subject.as_bytes(), b"\r\n\r\n"].concat();
    let status = MessageRef { headers: &headers, ..MessageRef::new(reply, &[]) };
    batch.answer(&Envelope::borrowed(status));
}
