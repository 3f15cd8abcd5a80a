//! A short cut for the first line of a `MSG`. Its parts are a few bytes each, so appending them one
//! by one is mostly capacity checks and calls to `memcpy`. This makes room once, and copies inline.
//! The round-trip property test covers lines on both sides of its limits.

use crate::field::Token;
use crate::message::MessageRef;

/// The longest line written here.
const ROOM: usize = 96;
/// Four spaces, at most four digits, and the line's end.
const FIXED: usize = 10;

/// Writes the line and returns true, or leaves `out` alone.
#[inline(always)]
pub(crate) fn encode_head(message: &MessageRef<'_>, sid: Token<'_>, out: &mut Vec<u8>) -> bool {
    encode_line(b"MSG", [Some(message.subject), Some(sid), message.reply], message, out)
}

/// The same for any operation whose line is up to three arguments and the size.
#[inline(always)]
pub(crate) fn encode_line<const N: usize>(
    operation: &[u8; N],
    [first, second, third]: [Option<Token<'_>>; 3],
    message: &MessageRef<'_>,
    out: &mut Vec<u8>,
) -> bool {
    let len = |argument: Option<Token<'_>>| argument.map_or(0, |argument| argument.len());
    let size = message.payload.len();
    let fits = len(first) + len(second) + len(third) <= ROOM - FIXED - N;
    if !(fits && size < 10_000 && message.headers.is_empty()) {
        return false;
    }
    let start = out.len();
    out.extend_from_slice(&[b' '; ROOM]);
    let line = &mut out[start..];
    line[..N].copy_from_slice(operation);
    let mut at = N + 1;
    if let Some(first) = first {
        at = put(line, at, &first);
    }
    if let Some(second) = second {
        at = put(line, at, &second);
    }
    if let Some(third) = third {
        at = put(line, at, &third);
    }

    // Four digits, shifted to drop the leading zeros, with the line's end behind them.
    let digit = |place: usize| b'0' + (size / place % 10) as u8;
    let text = [digit(1000), digit(100), digit(10), digit(1), b'\r', b'\n', 0, 0];
    let zeros = usize::from(size < 10) + usize::from(size < 100) + usize::from(size < 1000);
    let text = (u64::from_le_bytes(text) >> (8 * zeros)).to_le_bytes();
    line[at..at + 6].copy_from_slice(&text[..6]);
    out.truncate(start + at + 6 - zeros);
    true
}

/// Copies `token` to `at`, and returns the position after the space that follows it.
#[inline(always)]
fn put(line: &mut [u8], at: usize, token: &[u8]) -> usize {
    #[inline(always)]
    fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..].copy_from_slice(&from[last..]);
    }
    let to = &mut line[at..at + token.len()];
    match token.len() {
        1 => copy_ends::<1>(to, token),
        2..4 => copy_ends::<2>(to, token),
        4..8 => copy_ends::<4>(to, token),
        8..=16 => copy_ends::<8>(to, token),
        _ => to.copy_from_slice(token),
    }
    at + token.len() + 1
}
