//! The way from a state machine to the account: publishing its outputs, and asking after interest.

use std::sync::Arc;

use gnatwire_core::routing::{Account, Attachment, Envelope, Kind, Origin, Stall};
use gnatwire_proto::{MessageRef, Token};

use crate::consumer::LETTER_PREFIX;
use crate::outbox::Purpose;
use crate::packet::{Packet, Packets};
use crate::turn::Environment;

pub(crate) struct Surroundings {
    pub(super) account: Arc<Account>,
    /// As it was when the step began.
    pub(super) has_room_for_ids: bool,
    pub(super) rng: fastrand::Rng,
}

impl Environment for Surroundings {
    fn has_interest(&self, subject: &[u8]) -> bool {
        self.account.has_interest(subject)
    }

    fn has_exact_interest(&self, subject: &[u8], queue: Option<&str>) -> bool {
        self.account.has_exact_interest(subject, queue)
    }

    fn is_behind(&self, subject: &[u8]) -> bool {
        self.account.is_behind(subject)
    }

    fn has_room_for_ids(&self) -> bool {
        self.has_room_for_ids
    }

    fn random(&mut self) -> u64 {
        self.rng.u64(..)
    }
}

/// Whether an output may reach the stream that sends it.
#[inline]
fn echoes(packet: &Packet<'_>) -> bool {
    let is_plain =
        || packet.route.is_empty() && packet.reply.is_empty() && packet.headers.is_empty();
    packet.tag == Purpose::Letter as u8
        || (packet.tag == Purpose::PubAck as u8
            && packet.subject.starts_with(LETTER_PREFIX.as_bytes()))
        || (packet.subject.starts_with(b"$JS.EVENT.") && is_plain())
}

/// Publishes a stream's outputs. None comes back to it, so it cannot feed on itself; but it may
/// store the advisories about itself, which cause no more at once, and its own dead letters.
pub(crate) fn send(from: &Attachment, packets: &Packets) -> Option<Stall> {
    publish(from.account(), packets, |echo| from.origin(echo).may_write())
}

/// Publishes answers that no stream gave. Their senders do not wait for slow receivers.
pub(crate) fn send_unattached(account: &Account, packets: &Packets) {
    publish(account, packets, |_| Origin::new(Kind::Internal));
}

fn publish(account: &Account, packets: &Packets, origin: impl Fn(bool) -> Origin) -> Option<Stall> {
    let mut stall = None;
    let mut packets = packets.iter().peekable();
    while let Some(echo) = packets.peek().map(echoes) {
        let mut batch = account.batch(origin(echo));
        while !batch.is_full()
            && let Some(packet) = packets.next_if(|packet| echoes(packet) == echo)
        {
            if let Some(envelope) = envelope(&packet) {
                batch.publish(&envelope);
            }
        }
        stall = batch.finish().or(stall);
    }
    stall
}

/// Whether JetStream would take a message to `route` for an ack or a request. Clients choose where
/// deliveries and copies go, and no permission bounds that. Past a link, nobody could tell who sent it.
#[inline]
fn is_for_servers(route: &[u8]) -> bool {
    let [b'$', ..] = route else { return false };
    let mut tokens = route.split(|&byte| byte == b'.');
    match (tokens.next(), tokens.next(), tokens.next()) {
        (Some(b"$NRG"), ..) | (Some(b"$JS"), Some(b"API" | b"ACK" | b"FC"), _) => true,
        (Some(b"$JS"), Some(domain), Some(b"API")) => domain != b"LETTER",
        _ => false,
    }
}

#[inline]
fn envelope<'a>(packet: &Packet<'a>) -> Option<Envelope<'a>> {
    let Packet { route, subject, reply, headers, payload, .. } = *packet;
    if is_for_servers(if route.is_empty() { subject } else { route }) {
        return None;
    }
    let (subject, reply) = (Token::new(subject)?, Token::new(reply));
    let envelope = Envelope::borrowed(MessageRef { subject, reply, headers, payload });
    Some(if route.is_empty() { envelope } else { envelope.routed_to(Token::new(route)?) })
}
