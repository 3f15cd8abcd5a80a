//! What a client may publish and subscribe to. Every path from a client, socket or in-process, asks
//! here.

use std::fmt::Write;

use gnatwire_proto::MessageRef;
use gnatwire_subject::Filter;

use crate::Options;
use crate::routing::Membership;

/// Subjects that only servers send to: replies that cross gateways, and replication.
const RESERVED_SUBJECTS: [&[u8]; 3] = [b"_GR_.", b"$GR.", b"$NRG."];
/// Replies that only servers make up: of imported services, across gateways, and of JetStream.
const RESERVED_REPLIES: [&[u8]; 4] = [b"_R_.", b"_GR_.", b"$GR.", b"$JS."];
/// The queue group in which servers answer requests themselves.
const RESERVED_QUEUE: &str = "_sys_";

/// Something that a client is not allowed. It reads as nats-server's error text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("Permissions Violation for {0}")]
pub struct Violation(String);

#[inline]
pub(crate) fn check_publish(message: &MessageRef<'_>) -> Result<(), Violation> {
    if is_reserved(&message.subject, &RESERVED_SUBJECTS) {
        return Err(violation("Publish to", &message.subject));
    }
    match message.reply {
        Some(reply) if is_reserved(&reply, &RESERVED_REPLIES) => {
            Err(violation("Publish with Reply of", &reply))
        }
        _ => Ok(()),
    }
}

pub(crate) fn check_subscribe(
    filter: &Filter,
    queue: Option<&Membership>,
    options: &Options,
) -> Result<(), Violation> {
    let refuse = |why: &str| Err(Violation(violation("Subscription to", filter.as_ref()).0 + why));
    if queue.is_some_and(|queue| queue.name() == RESERVED_QUEUE) {
        refuse(&format!(" using queue {}", quoted(RESERVED_QUEUE.as_bytes())))
    } else if options.max_subscription_tokens.is_some_and(|n| filter.tokens().count() > n.get()) {
        refuse(", too many tokens")
    } else {
        Ok(())
    }
}

#[inline]
fn is_reserved(subject: &[u8], prefixes: &[&[u8]]) -> bool {
    matches!(subject, [b'_' | b'$', ..])
        && prefixes.iter().any(|prefix| subject.starts_with(prefix))
}

#[cold]
fn violation(action: &str, subject: &[u8]) -> Violation {
    Violation(format!("{action} {}", quoted(subject)))
}

/// Puts bytes in double quotes, escaped as clients that parse these errors expect.
fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            // Writing to a string cannot fail.
            let _ = match character {
                '"' | '\\' => write!(text, "\\{character}"),
                _ if character.is_ascii_control() => write!(text, "\\x{:02x}", character as u32),
                _ if character.is_control() => write!(text, "\\u{:04x}", character as u32),
                _ => write!(text, "{character}"),
            };
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text + "\""
}
