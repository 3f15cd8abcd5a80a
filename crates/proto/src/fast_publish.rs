//! A short cut for `PUB` exactly as client libraries write it. It only ever says "this frame" or
//! "ask the grammar", and a property test holds the two to the same answer. The `codec` benchmark
//! shows what it saves.

use crate::decode::Limits;
use crate::field::{Token, low_bytes};
use crate::grammar::size;
use crate::message::MessageRef;

#[inline(always)]
pub(crate) fn decode(input: &[u8], limits: Limits) -> Option<(MessageRef<'_>, usize)> {
    let arguments = input.strip_prefix(b"PUB ")?;
    let (subject, rest) = token(arguments)?;
    let (second, rest) = token(rest.strip_prefix(b" ")?)?;
    let (reply, digits, rest) = match rest.strip_prefix(b" ") {
        Some(rest) => token(rest).map(|(digits, rest)| (Some(second), digits, rest))?,
        None => (None, second, rest),
    };
    let len = size(&digits)?;
    if arguments.len() - rest.len() > limits.max_control_line || len > limits.max_payload {
        return None;
    }
    let (payload, rest) = rest.strip_prefix(b"\r\n")?.split_at_checked(len)?;
    let rest = rest.strip_prefix(b"\r\n")?;
    Some((MessageRef { subject, reply, headers: &[], payload }, input.len() - rest.len()))
}

/// Splits before the first space or control byte, testing eight bytes at a time.
#[inline(always)]
pub(crate) fn token(input: &[u8]) -> Option<(Token<'_>, &[u8])> {
    let mut len = 0;
    loop {
        let rest = input.get(len..)?;
        let Some(low_bytes) = rest.first_chunk().map(low_bytes) else {
            len += rest.iter().position(|&byte| byte <= b' ')?;
            break;
        };
        if low_bytes != 0 {
            len += low_bytes.trailing_zeros() as usize / 8;
            break;
        }
        len += 8;
    }
    let (token, rest) = input.split_at_checked(len)?;
    (len > 0).then_some((Token(token), rest))
}
