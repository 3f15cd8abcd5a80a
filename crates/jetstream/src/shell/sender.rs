//! The way from a state machine to the account: publishing its outputs, and asking after interest.

use std::sync::Arc;

use gnatwire_core::routing::{Account, Attachment, Envelope, Kind, Origin, Stall};
use gnatwire_proto::{MessageRef, Token};

use crate::address::Address;
use crate::consumer::LETTER_PREFIX;
use crate::outbox::Purpose;
use crate::packet::{Packet, Packets};
use crate::turn::{Environment, Staging};

pub(crate) struct Surroundings {
    pub(super) account: Arc<Account>,
    /// As it was when the step began.
    pub(super) has_room_for_ids: bool,
    pub(super) staging_room: Staging,
    pub(super) address: Address,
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

    fn staging_room(&self) -> Staging {
        self.staging_room
    }

    fn address(&self) -> &Address {
        &self.address
    }

    fn random(&mut self) -> u64 {
        self.rng.u64(..)
    }
}

/// As whom an output is published.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Voice {
    /// The stream, which does not hear it.
    Stream,
    /// The stream, which may.
    Echoed,
    /// A client of another stream.
    Client,
}

impl Voice {
    #[inline]
    fn of(packet: &Packet<'_>) -> Self {
        let is_plain =
            || packet.route.is_empty() && packet.reply.is_empty() && packet.headers.is_empty();
        if packet.tag == Purpose::Feed as u8 {
            Self::Client
        } else if packet.tag == Purpose::Letter as u8
            || (packet.tag == Purpose::PubAck as u8
                && packet.subject.starts_with(LETTER_PREFIX.as_bytes()))
            || (packet.subject.starts_with(b"$JS.EVENT.") && is_plain())
        {
            Self::Echoed
        } else {
            Self::Stream
        }
    }
}

/// Publishes a stream's outputs. None comes back to it, so it cannot feed on itself; but it may
/// store the advisories about itself, which cause no more at once, and its own dead letters.
pub(crate) fn send(from: &Attachment, packets: &Packets) -> Option<Stall> {
    publish(from.account(), packets, |voice| match voice {
        Voice::Client => Origin::new(Kind::Client),
        voice => from.origin(voice == Voice::Echoed).may_write(),
    })
}

/// Publishes answers that no stream gave. Their senders do not wait for slow receivers.
pub(crate) fn send_unattached(account: &Account, packets: &Packets) {
    publish(account, packets, |_| Origin::new(Kind::Internal));
}

fn publish(
    account: &Account,
    packets: &Packets,
    origin: impl Fn(Voice) -> Origin,
) -> Option<Stall> {
    let mut stall = None;
    let mut packets = packets.iter().peekable();
    while let Some(voice) = packets.peek().map(Voice::of) {
        let mut batch = account.batch(origin(voice));
        while !batch.is_full()
            && let Some(packet) = packets.next_if(|packet| Voice::of(packet) == voice)
        {
            let route = if packet.route.is_empty() { packet.subject } else { packet.route };
            match envelope(&packet) {
                Some(request) if voice == Voice::Client => _ = batch.publish_foreign(&request),
                Some(envelope) if !is_for_servers(route) => _ = batch.publish(&envelope),
                _ => {}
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
    let (subject, reply) = (Token::new(subject)?, Token::new(reply));
    let envelope = Envelope::borrowed(MessageRef { subject, reply, headers, payload });
    Some(if route.is_empty() { envelope } else { envelope.routed_to(Token::new(route)?) })
}
