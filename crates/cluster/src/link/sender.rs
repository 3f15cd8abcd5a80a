//! Messages on their way out. This runs on the threads of their publishers.

use std::sync::Arc;

use gnatwire_core::routing::{Delivery, Handover, Kind, Receiver, Stage};
use gnatwire_proto::{LinkMessage, MessageRef, Token, TokenBuf};
use smallvec::SmallVec;

use super::role::ACK;
use super::{GATEWAY_REPLY, Link, Spec};

/// A link, as a receiver in one account.
pub(super) struct Sender {
    pub(super) link: Arc<Link>,
    pub(super) account: TokenBuf,
}

/// Room for a reply subject that is put together, without an allocation for any usual one.
type Scratch = SmallVec<[u8; 256]>;

impl Receiver for Sender {
    fn admits(&self, origin: Kind) -> bool {
        (self.link.spec.admits)(origin)
    }

    #[inline]
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        let (spec, envelope) = (&self.link.spec, delivery.envelope);
        let (shown, mut scratch) = (envelope.shown(), Scratch::new());
        let Some(mut message) = outgoing(spec, envelope.route(), shown, &mut scratch) else {
            return;
        };
        if delivery.sid.starts_with(GATEWAY_REPLY) && is_printable(&delivery.sid) {
            message.subject = delivery.sid;
        }
        // The server that answers needs the way back, and may be the one behind this route.
        if let Some(whole) = envelope.full_reply()
            && matches!(spec.kind, Kind::Route | Kind::Gateway)
            && is_printable(&whole)
        {
            message.reply = Some(whole);
        }
        if !self.link.outlet.has_room(stage) {
            return;
        } else if message.size() > spec.largest_message {
            return self.link.note_oversize();
        }
        if let (Some(answers), Some(reply)) = (&spec.answers, shown.reply) {
            answers.grant(reply, stage.bytes());
        }
        let mut frame = LinkMessage::new(message);
        frame.account = Some(self.account.as_token());
        if spec.names_sites {
            frame.origin = delivery.site.and_then(|site| Token::new(site.name().as_bytes()));
        }
        let start = stage.bytes().len();
        if delivery.queues.is_empty() {
            frame.encode_head(spec.dialect, stage.bytes());
        } else {
            let queues = delivery.queues.iter().filter_map(|name| Token::new(name.as_bytes()));
            frame.encode_head_for(spec.dialect, queues, stage.bytes());
        }
        if stage.bytes().len() - start - message.headers.len() > spec.longest_line {
            self.link.note_oversize();
            stage.bytes().truncate(start);
            if !encode_what_fits(spec, &frame, delivery.queues, stage.bytes()) {
                return;
            }
        }
        if tracing::level_enabled!(tracing::Level::TRACE) {
            super::session::trace(&self.link, "->>", &stage.bytes()[start..]);
        }
        stage.put_payload(envelope);
        stage.bytes().extend_from_slice(b"\r\n");
    }

    fn accept(&self, stage: &mut Stage, may_write: bool) -> Handover {
        let Link { announcer, outlet, .. } = &*self.link;
        announcer.tell_ahead_of(outlet, stage.bytes().len());
        outlet.accept(stage, may_write)
    }

    fn complete(&self, stage: &mut Stage) -> Handover {
        self.link.outlet.complete(stage)
    }

    fn is_behind(&self) -> bool {
        self.link.outlet.is_behind()
    }

    fn close(&self) {
        self.link.poke();
    }
}

/// Writes the head of `frame` with as many of `queues` as the peer reads in one line, unless it is too
/// long even without them. A second frame for the rest would reach plain subscribers twice.
#[cold]
fn encode_what_fits(
    spec: &Spec,
    frame: &LinkMessage<'_>,
    queues: &[&str],
    out: &mut Vec<u8>,
) -> bool {
    let mut bare = Vec::new();
    frame.encode_head(spec.dialect, &mut bare);
    let len = bare.len() - frame.message.headers.len() + "+ ".len();
    let Some(mut room) = spec.longest_line.checked_sub(len) else { return false };
    let fits = |name: &&&str| room.checked_sub(name.len() + 1).map(|rest| room = rest).is_some();
    let queues = queues.iter().filter(fits).filter_map(|name| Token::new(name.as_bytes()));
    frame.encode_head_for(spec.dialect, queues, out);
    true
}

/// Writes the whole frame for `message` to the empty `out`, and says whether it may be sent.
pub(super) fn encode_whole(
    spec: &Spec,
    account: &str,
    message: &MessageRef<'_>,
    out: &mut Vec<u8>,
) -> bool {
    let mut scratch = Scratch::new();
    let message = outgoing(spec, message.subject, message, &mut scratch);
    let Some((message, account)) = message.zip(Token::new(account.as_bytes())) else {
        return false;
    };
    let mut frame = LinkMessage::new(message);
    frame.account = Some(account);
    gnatwire_proto::LinkFrame::Message(frame).encode(spec.dialect, out);
    out.len() - message.size() <= spec.longest_line
}

/// The message as it crosses the link, or `None` if it has a character that no link carries.
#[inline(always)]
fn outgoing<'a>(
    spec: &Spec,
    route: Token<'a>,
    shown: &MessageRef<'a>,
    scratch: &'a mut Scratch,
) -> Option<MessageRef<'a>> {
    let mut message = MessageRef { subject: route, ..*shown };
    if !spec.headers {
        message.headers = &[];
    }
    if let Some(reply) = shown.reply {
        let prefix = spec.reply_prefix.as_deref();
        if reply.starts_with(ACK) {
            if route != shown.subject {
                message.reply = Some(join(scratch, [&reply, b"@", &shown.subject])?);
            }
        } else if let Some(prefix) = prefix.filter(|_| !reply.starts_with(GATEWAY_REPLY)) {
            message.reply = Some(join(scratch, [prefix, &reply, b""])?);
        }
    }
    (is_printable(&route) && message.reply.is_none_or(|reply| is_printable(&reply)))
        .then_some(message)
}

fn join<'a>(scratch: &'a mut Scratch, parts: [&[u8]; 3]) -> Option<Token<'a>> {
    parts.into_iter().for_each(|part| scratch.extend_from_slice(part));
    Token::new(scratch)
}

/// Whether `text` has no ASCII control character. Peers differ in what they make of those.
#[inline(always)]
pub(super) fn is_printable(text: &[u8]) -> bool {
    const EACH_BYTE: u64 = u64::MAX / 255;
    // A byte below `limit` borrows into its own top bit, which it did not have.
    let below = |word: u64, limit: u64| word.wrapping_sub(EACH_BYTE * limit) & !word;
    let faults = |word: &[u8; 8]| {
        let word = u64::from_ne_bytes(*word);
        (below(word, 0x20) | below(word ^ (EACH_BYTE * 0x7f), 1)) & (EACH_BYTE * 0x80)
    };
    match text.last_chunk() {
        Some(last) => text.as_chunks().0.iter().fold(faults(last), |all, w| all | faults(w)) == 0,
        None => !text.iter().any(u8::is_ascii_control),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_control_character_is_found_at_every_place() {
        for (len, filler) in (1..=19).flat_map(|len| [(len, b'!'), (len, 0x80), (len, 0xff)]) {
            for (at, byte) in (0..len).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut text = vec![filler; len];
                text[at] = byte;
                assert_eq!(is_printable(&text), !byte.is_ascii_control(), "{text:?}");
            }
        }
    }
}
