//! A message on a link: `[origin] [account] subject`, then `[reply]`, `+ reply queue...` or
//! `| queue...`, then `[header size] size`.

use std::fmt;

use super::Dialect;
use crate::decode::{DecodeError, Halt, Limits};
use crate::fast_delivery;
use crate::fast_publish::token;
use crate::field::{Token, is_separator};
use crate::grammar::{ControlLine, size};
use crate::message::{MessageRef, write_argument};

/// The names of the queue groups that the receiver of a message is to serve.
#[derive(Clone, Copy, Default)]
pub struct Queues<'a>(&'a [u8]);

impl<'a> Queues<'a> {
    /// The names in `list`, with blanks between them.
    pub fn new(list: &'a [u8]) -> Self {
        Self(list)
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.iter().copied().all(is_separator)
    }

    /// The names.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Token<'a>> + Clone {
        Words(self.0)
    }
}

impl PartialEq for Queues<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Queues<'_> {}

impl fmt::Debug for Queues<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// The arguments of a line that have not been taken yet, from either end.
#[derive(Clone)]
struct Words<'a>(&'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = Token<'a>;

    #[inline]
    fn next(&mut self) -> Option<Token<'a>> {
        let rest = self.0.get(self.0.iter().position(|&byte| !is_separator(byte))?..)?;
        let end = rest.iter().copied().position(is_separator).unwrap_or(rest.len());
        let (word, rest) = rest.split_at(end);
        self.0 = rest;
        Some(Token(word))
    }
}

impl DoubleEndedIterator for Words<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let rest = self.0.get(..=self.0.iter().rposition(|&byte| !is_separator(byte))?)?;
        let start = rest.iter().copied().rposition(is_separator).map_or(0, |at| at + 1);
        let (rest, word) = rest.split_at(start);
        self.0 = rest;
        Some(Token(word))
    }
}

/// An `RMSG`, `LMSG` or `HMSG`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkMessage<'a> {
    /// On a route: the cluster of the leaf that it came from.
    pub origin: Option<Token<'a>>,
    /// Its account, where the dialect names one.
    pub account: Option<Token<'a>>,
    /// The queue groups to serve. Plain subscribers are always served.
    pub queues: Queues<'a>,
    /// The message.
    pub message: MessageRef<'a>,
}

/// Which optional fields an operation's name announces.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) origin: bool,
    pub(super) header_size: bool,
}

impl<'a> LinkMessage<'a> {
    /// A message with no origin, account or queue groups.
    #[inline]
    pub fn new(message: MessageRef<'a>) -> Self {
        Self { origin: None, account: None, queues: Queues::default(), message }
    }

    /// A short cut for messages without an origin, exactly as servers write them. It only ever says
    /// "this frame" or "ask the grammar", and a property test holds the two to the same answer.
    #[inline(always)]
    pub(super) fn decode_plain(
        input: &'a [u8],
        dialect: Dialect,
        limits: Limits,
    ) -> Option<(Self, usize)> {
        let [letter, b'M', b'S', b'G', b' ', arguments @ ..] = input else { return None };
        let has_headers = *letter == b'H';
        if !has_headers && *letter != if dialect == Dialect::Leaf { b'L' } else { b'R' } {
            return None;
        }
        let next = |rest: &'a [u8]| token(rest.strip_prefix(b" ")?);
        let (first, rest) = token(arguments)?;
        let (account, (subject, rest)) = if dialect.names_account() {
            (Some(first), next(rest)?)
        } else {
            (None, (first, rest))
        };
        let (second, rest) = next(rest)?;
        let (reply, header_len, (digits, rest)) = match (has_headers, next(rest)) {
            (false, None) => (None, 0, (second, rest)),
            (false, Some(last)) => (Some(second), 0, last),
            (true, None) => return None,
            (true, Some((third, rest))) => match next(rest) {
                None => (None, size(&second)?, (third, rest)),
                Some(last) => (Some(second), size(&third)?, last),
            },
        };
        let len = size(&digits)?;
        if arguments.len() - rest.len() > limits.max_control_line || len > limits.max_payload {
            return None;
        }
        let (body, rest) = rest.strip_prefix(b"\r\n")?.split_at_checked(len)?;
        let (headers, payload) = body.split_at_checked(header_len)?;
        let rest = rest.strip_prefix(b"\r\n")?;
        let message = MessageRef { subject, reply, headers, payload };
        Some((Self { account, ..Self::new(message) }, input.len() - rest.len()))
    }

    pub(super) fn parse(
        line: &ControlLine<'a>,
        dialect: Dialect,
        shape: Shape,
        limits: Limits,
    ) -> Result<(Self, usize), Halt> {
        let missing = DecodeError::BadArguments;
        let mut words = Words(line.rest.0);
        let mut take_if = |wanted: bool| wanted.then(|| words.next().ok_or(missing)).transpose();
        let (origin, account) = (take_if(shape.origin)?, take_if(dialect.names_account())?);
        let subject = words.next().ok_or(missing)?;
        let mut last_size = || words.next_back().and_then(|digits| size(&digits));
        let total = last_size();
        let header_len = if shape.header_size { last_size() } else { Some(0) };

        // A lone `+` or `|` is a reply subject like any other.
        let first = words.next();
        let reply = match first.map(Token::as_bytes) {
            _ if Queues(words.0).is_empty() => first,
            Some(b"+") => words.next(),
            Some(b"|") => None,
            _ => return Err(missing.into()),
        };
        let (message, len) = line.body(subject, reply, header_len.zip(total), limits)?;
        Ok((Self { origin, account, queues: Queues(words.0), message }, len))
    }

    /// Writes the frame up to its payload. The payload and `\r\n` complete it, which lets a sender
    /// share a large payload instead of copying it.
    #[inline(always)]
    pub fn encode_head(&self, dialect: Dialect, out: &mut Vec<u8>) {
        let (origin, account) = dialect.scope(self.origin, self.account);
        let operation = if dialect == Dialect::Leaf { b"LMSG" } else { b"RMSG" };
        let arguments = [account, Some(self.message.subject), self.message.reply];
        let is_plain = origin.is_none() && self.queues.0.is_empty();
        if !(is_plain && fast_delivery::encode_line(operation, arguments, &self.message, out)) {
            self.encode_head_for(dialect, self.queues.iter(), out);
        }
    }

    /// As [`encode_head`](Self::encode_head), naming `queues` in place of [`Self::queues`].
    pub fn encode_head_for<'q>(
        &self,
        dialect: Dialect,
        queues: impl IntoIterator<Item = Token<'q>>,
        out: &mut Vec<u8>,
    ) {
        let (origin, account) = dialect.scope(self.origin, self.account);
        let MessageRef { subject, reply, headers, .. } = self.message;
        out.extend_from_slice(match dialect {
            _ if origin.is_some() => b"LMSG ",
            _ if !headers.is_empty() => b"HMSG ",
            Dialect::Leaf => b"LMSG ",
            _ => b"RMSG ",
        });
        for argument in [origin, account, Some(subject)].into_iter().flatten() {
            write_argument(out, &argument);
        }
        let mut queues = queues.into_iter().peekable();
        if queues.peek().is_some() {
            out.extend_from_slice(if reply.is_some() { b"+ " } else { b"| " });
        }
        if let Some(reply) = reply {
            write_argument(out, &reply);
        }
        queues.for_each(|queue| write_argument(out, &queue));
        if origin.is_some() || !headers.is_empty() {
            write_argument(out, itoa::Buffer::new().format(headers.len()).as_bytes());
        }
        out.extend_from_slice(itoa::Buffer::new().format(self.message.size()).as_bytes());
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(headers);
    }
}
