//! The shape of every frame: an operation, a line of arguments, and for a message its body.

use nom::bytes::complete::{take_till1, take_while};
use nom::bytes::streaming::{tag_no_case, take_while_m_n};
use nom::combinator::iterator;
use nom::sequence::preceded;
use nom::{IResult, Parser};
use smallvec::SmallVec;

use crate::decode::{DecodeError, Halt, Limits};
use crate::field::{Line, Token, is_separator};
use crate::message::MessageRef;

/// Blanks after the operation do not count toward the line's limit, up to this many.
const FREE_BLANKS: usize = 64;
/// One more than any operation takes, so that a surplus shows.
const MOST_ARGUMENTS: usize = 6;

/// Whether an operation's name must be followed by a blank. nats-server takes `CONNECT{}`.
#[derive(Clone, Copy)]
pub(crate) enum Blank {
    Required,
    Optional,
}

/// A whole protocol line at the start of `input`.
pub(crate) struct ControlLine<'a> {
    input: &'a [u8],
    pub(crate) rest: Line<'a>,
    /// The bytes that the line takes, with its end.
    pub(crate) len: usize,
}

fn name<'a>(input: &'a [u8], name: &str, blank: Blank) -> IResult<&'a [u8], &'a [u8], ()> {
    let fewest = usize::from(matches!(blank, Blank::Required));
    let blanks = take_while_m_n(fewest, FREE_BLANKS, |byte| byte == b' ' || byte == b'\t');
    preceded(tag_no_case(name), blanks).parse(input)
}

/// Reads a line that starts with one of `operations`, in any case.
pub(crate) fn control_line<'a, Op: Copy>(
    input: &'a [u8],
    operations: &[(&str, Blank, Op)],
    limits: Limits,
) -> Result<(Op, ControlLine<'a>), Halt> {
    let mut halt = Halt::Error(DecodeError::UnknownOperation);
    for &(text, blank, operation) in operations {
        match name(input, text, blank) {
            Ok((after, _)) => return Ok((operation, rest_of_line(input, after, limits)?)),
            Err(nom::Err::Incomplete(_)) => halt = Halt::Incomplete(None),
            Err(_) => {}
        }
    }
    Err(halt)
}

fn rest_of_line<'a>(
    input: &'a [u8],
    after_name: &'a [u8],
    limits: Limits,
) -> Result<ControlLine<'a>, Halt> {
    let window = after_name.get(..limits.max_control_line.saturating_add(2)).unwrap_or(after_name);
    let end = memchr::memchr(b'\n', window);
    let rest = end.and_then(|end| window.get(..end)).unwrap_or(window);
    let rest = rest.strip_suffix(b"\r").unwrap_or(rest);
    if rest.len() > limits.max_control_line {
        return Err(DecodeError::ControlLineTooLong.into());
    }
    let end = end.ok_or(Halt::Incomplete(None))?;
    Ok(ControlLine { input, rest: Line(rest), len: input.len() - after_name.len() + end + 1 })
}

/// A count of at most nine digits, which is all that nats-server reads.
#[inline]
pub(crate) fn size(digits: &[u8]) -> Option<usize> {
    if digits.is_empty() || digits.len() > 9 {
        return None;
    }
    digits.iter().try_fold(0, |size, &digit| {
        digit.is_ascii_digit().then(|| size * 10 + usize::from(digit - b'0'))
    })
}

impl<'a> ControlLine<'a> {
    pub(crate) fn arguments(&self) -> SmallVec<[Token<'a>; MOST_ARGUMENTS]> {
        let token = preceded(take_while(is_separator), take_till1::<_, _, ()>(is_separator));
        iterator(self.rest.0, token).take(MOST_ARGUMENTS).map(Token).collect()
    }

    /// The text of an `-ERR`, without its quotes.
    pub(crate) fn error_text(&self) -> Line<'a> {
        let unquoted = self.rest.0.strip_prefix(b"'").and_then(|text| text.strip_suffix(b"'"));
        unquoted.map_or(self.rest, Line)
    }

    /// Reads the message that `tail` announces as `[reply] [header size] size`. Returns it with the
    /// length of the whole frame.
    pub(crate) fn message(
        &self,
        subject: Token<'a>,
        tail: &[Token<'a>],
        has_headers: bool,
        limits: Limits,
    ) -> Result<(MessageRef<'a>, usize), Halt> {
        let (reply, header_len, total) = match (has_headers, tail) {
            (false, [total]) => (None, Some(0), size(total)),
            (false, [reply, total]) => (Some(*reply), Some(0), size(total)),
            (true, [headers, total]) => (None, size(headers), size(total)),
            (true, [reply, headers, total]) => (Some(*reply), size(headers), size(total)),
            _ => return Err(DecodeError::BadArguments.into()),
        };
        self.body(subject, reply, header_len.zip(total), limits)
    }

    /// Reads the body after the line, given its announced header size and total size.
    pub(crate) fn body(
        &self,
        subject: Token<'a>,
        reply: Option<Token<'a>>,
        sizes: Option<(usize, usize)>,
        limits: Limits,
    ) -> Result<(MessageRef<'a>, usize), Halt> {
        let sizes = sizes.filter(|(header_len, total)| header_len <= total);
        let (header_len, total) = sizes.ok_or(DecodeError::BadArguments)?;
        if total > limits.max_payload {
            return Err(
                DecodeError::PayloadTooLarge { size: total, max: limits.max_payload }.into()
            );
        }

        let frame_len = self.len + total + 2;
        let after_line = self.input.get(self.len..).unwrap_or_default();
        match after_line.split_at_checked(total) {
            Some((body, [b'\r', b'\n', ..])) => {
                let (headers, payload) = body.split_at(header_len);
                Ok((MessageRef { subject, reply, headers, payload }, frame_len))
            }
            None | Some((_, [] | [b'\r'])) => Err(Halt::Incomplete(Some(frame_len))),
            Some(_) => Err(DecodeError::BadPayloadEnd.into()),
        }
    }
}
