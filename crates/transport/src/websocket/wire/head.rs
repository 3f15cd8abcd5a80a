//! The head of an HTTP request or response.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use httparse::Header;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tokio::io::AsyncReadExt;

use crate::Stream;

/// The longest head, which leaves room for JWTs in cookies.
pub(super) const LONGEST: usize = 32 << 10;
pub(super) const MOST_HEADERS: usize = 100;
const FIRST_READ: usize = 1024;

/// Reads to the first blank line, and returns the head and what came behind it. It stops early, with
/// a head that will not parse, at [`LONGEST`] or when `is_hopeless` says so of the first bytes.
pub(super) async fn read(
    stream: &mut Stream,
    is_hopeless: fn(&[u8]) -> bool,
) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let (mut head, mut len) = (vec![0; FIRST_READ], 0);
    loop {
        if len == head.len() {
            head.resize((2 * len).min(LONGEST), 0);
        }
        let old = len;
        len += match stream.read(&mut head[old..]).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => read,
        };
        let ends_head =
            |end: &usize| head[..*end].ends_with(b"\n\r\n") || head[..*end].ends_with(b"\n\n");
        let given_up = len == LONGEST || (old == 0 && is_hopeless(&head[..len]));
        if let Some(end) = (old + 1..=len).find(ends_head).or(given_up.then_some(len)) {
            let rest = head[end..len].to_vec();
            head.truncate(end);
            return Ok((head, rest));
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Headers<'a>(pub(super) &'a [Header<'a>]);

impl<'a> Headers<'a> {
    pub(super) fn all(self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = self.0.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| header.value.trim_ascii())
    }

    /// The value, if there is exactly one and it is text.
    pub(super) fn only(self, name: &str) -> Option<&'a str> {
        let mut all = self.all(name);
        str::from_utf8(all.next().filter(|_| all.next().is_none())?).ok()
    }

    /// Whether a header that is a list has `token` in it.
    pub(super) fn lists(self, name: &str, token: &str) -> bool {
        let mut items = self.all(name).flat_map(|value| value.split(|byte| *byte == b','));
        items.any(|item| item.trim_ascii().eq_ignore_ascii_case(token.as_bytes()))
    }

    pub(super) fn upgrade_to_websocket(self) -> bool {
        self.lists("Upgrade", "websocket") && self.lists("Connection", "upgrade")
    }
}

/// The `Sec-WebSocket-Accept` for a `Sec-WebSocket-Key`.
pub(super) fn answer_to(key: &str) -> String {
    let salted = format!("{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, salted.as_bytes()))
}
