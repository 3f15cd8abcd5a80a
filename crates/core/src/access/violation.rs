use std::fmt::Write;

use gnatwire_subject::Filter;

/// Something that a client is not allowed. It reads as nats-server's error text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("Permissions Violation for {0}")]
pub struct Violation(String);

impl Violation {
    #[cold]
    pub(super) fn publish(subject: &[u8]) -> Self {
        Self(format!("Publish to {}", quoted(subject)))
    }

    #[cold]
    pub(super) fn reply(reply: &[u8]) -> Self {
        Self(format!("Publish with Reply of {}", quoted(reply)))
    }

    pub(super) fn subscription(filter: &Filter, queue: Option<&str>) -> Self {
        let queue = queue.map(|queue| format!(" using queue {}", quoted(queue.as_bytes())));
        Self(format!("Subscription to {}{}", quoted(filter.as_bytes()), queue.unwrap_or_default()))
    }

    pub(super) fn too_many_tokens(filter: &Filter) -> Self {
        Self(Self::subscription(filter, None).0 + ", too many tokens")
    }

    /// For a subscription that is no longer allowed.
    pub(crate) fn withdrawn(filter: &Filter, sid: &str) -> Self {
        Self(format!("{} (sid {})", Self::subscription(filter, None).0, quoted(sid.as_bytes())))
    }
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
