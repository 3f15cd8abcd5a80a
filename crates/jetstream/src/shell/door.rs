//! A stream's presence in its account, and what it believes about where a message comes from.

use std::sync::Arc;

use gnatwire_core::routing::{Delivery, Handover, Kind, Receiver, Stage};
use smallvec::SmallVec;

use super::Host;
use super::inbox::{Contents, FROM_LINK};
use crate::consumer::LETTER_PREFIX;
use crate::packet::Packet;
use crate::requester;
use crate::stream::Input;

/// Authorization callouts and their answers, which hold passwords.
const NEVER_STORED: [&[u8]; 2] = [b"$SYS.REQ.USER.AUTH", b"$SYS._INBOX."];

/// The first byte of a subscription's sid is its [`Input`].
pub(super) struct Door(pub Arc<Host>);

impl Door {
    /// Whether a reply subject under `$JS.`, or a shown subject, is the work of a stream of this
    /// account. No server lets its clients choose either, so in a cluster a peer's word counts too.
    #[inline]
    fn trusts(&self, delivery: &Delivery<'_>) -> bool {
        match delivery.origin {
            Kind::Internal => true,
            Kind::Route | Kind::Gateway => self.0.is_clustered && delivery.site.is_none(),
            _ => false,
        }
    }
}

/// A feed needs both subjects: the route, after one byte, says which feed it is for.
fn stage_for_feed(delivery: &Delivery<'_>, stage: &mut Stage) {
    let message = delivery.envelope.shown();
    let mut route =
        SmallVec::<[u8; 64]>::from_slice(if delivery.over_link { FROM_LINK } else { b"-" });
    route.extend_from_slice(delivery.envelope.route().as_bytes());
    let packet = Packet {
        tag: Input::Feed as u8,
        route: &route,
        subject: message.subject.as_bytes(),
        reply: message.reply.map_or(&[], |reply| reply.as_bytes()),
        headers: message.headers,
        payload: message.payload,
    };
    packet.encode(stage.bytes());
}

impl Receiver for Door {
    #[inline]
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        let (message, route) = (delivery.envelope.shown(), delivery.envelope.route());
        let mut tag = delivery.sid.first().map_or(0, u8::to_ascii_lowercase);
        let reply = message.reply.map_or(&[][..], |reply| reply.as_bytes());
        // Permissions and exports bound only the subject that a message is routed by.
        let mut subject = route;
        if tag == Input::Publish as u8 {
            if route.starts_with(b"$SYS.") && NEVER_STORED.iter().any(|it| route.starts_with(it)) {
                return;
            }
            if self.trusts(delivery) {
                subject = message.subject;
                if reply.starts_with(LETTER_PREFIX.as_bytes()) {
                    tag = Input::Letter as u8;
                }
            }
        } else if tag == Input::Feed as u8 {
            return stage_for_feed(delivery, stage);
        } else if tag == Input::LetterAnswer as u8 {
            if !self.trusts(delivery) {
                return;
            }
        } else if delivery.origin == Kind::Internal {
            // What a stream sends is no ack or request, whatever subject a client has chosen for it.
            return;
        }
        let stripped = requester::strip(message.headers);
        let packet = Packet {
            tag,
            route: if delivery.over_link { FROM_LINK } else { &[] },
            subject: subject.as_bytes(),
            reply,
            headers: stripped.as_deref().unwrap_or(message.headers),
            payload: message.payload,
        };
        packet.encode(stage.bytes());
    }

    fn accept(&self, stage: &mut Stage, _may_write: bool) -> Handover {
        let contents = Contents::of(stage.bytes());
        match self.0.enqueue(stage.bytes(), contents) {
            Ok(stall) if stage.bytes().is_empty() => stall.map_or(Handover::Done, Handover::Behind),
            // Refusals can be published only once the index has been released.
            _ => Handover::Reserved,
        }
    }

    fn complete(&self, stage: &mut Stage) -> Handover {
        self.0.refuse(stage.bytes());
        if Contents::of(stage.bytes()).from_link {
            return Handover::Done;
        }
        self.0.inbox.lock().stall().map_or(Handover::Done, Handover::Behind)
    }

    fn close(&self) {}
}
