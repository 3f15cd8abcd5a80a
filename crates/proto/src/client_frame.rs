use crate::decode::{self, DecodeError, Decoded, Halt, Limits};
use crate::fast_publish;
use crate::field::{Line, Token, write_error, write_line};
use crate::grammar::{self, Blank};
use crate::message::MessageRef;

/// What a client sends to a server.
///
/// ```
/// use gnatwire_proto::{ClientFrame, MessageRef, Token};
///
/// let mut out = Vec::new();
/// let subject = Token::new(b"greet").unwrap();
/// ClientFrame::Publish(MessageRef::new(subject, b"hello")).encode(&mut out);
/// assert_eq!(out, b"PUB greet 5\r\nhello\r\n");
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientFrame<'a> {
    /// `CONNECT`, with the JSON of a [`Connect`](crate::Connect).
    Connect(Line<'a>),
    /// `PUB`, or `HPUB` if the message has headers.
    Publish(MessageRef<'a>),
    /// `SUB`.
    Subscribe {
        /// The subjects wanted. The codec does not check that this is a valid filter.
        filter: Token<'a>,
        /// The queue group to join.
        queue: Option<Token<'a>>,
        /// The client's name for the subscription.
        sid: Token<'a>,
    },
    /// `UNSUB`.
    Unsubscribe {
        /// The client's name for the subscription.
        sid: Token<'a>,
        /// End it once it has had this many messages in all. As in nats-server, an argument that is
        /// no count reads as none.
        max: Option<u64>,
    },
    /// `PING`.
    Ping,
    /// `PONG`.
    Pong,
    /// `+OK`. Servers tolerate it from a client.
    Ok,
    /// `-ERR`, without its quotes. Servers take it from a client as a farewell.
    Error(Line<'a>),
    /// `INFO`. Servers tolerate it from a client.
    Info(Line<'a>),
}

#[derive(Clone, Copy)]
enum Operation {
    Publish { has_headers: bool },
    Subscribe,
    Unsubscribe,
    Ping,
    Pong,
    Connect,
    Ok,
    Error,
    Info,
}

const OPERATIONS: &[(&str, Blank, Operation)] = &[
    ("HPUB", Blank::Required, Operation::Publish { has_headers: true }),
    ("PUB", Blank::Required, Operation::Publish { has_headers: false }),
    ("SUB", Blank::Required, Operation::Subscribe),
    ("UNSUB", Blank::Required, Operation::Unsubscribe),
    ("PING", Blank::Optional, Operation::Ping),
    ("PONG", Blank::Optional, Operation::Pong),
    ("CONNECT", Blank::Optional, Operation::Connect),
    ("+OK", Blank::Optional, Operation::Ok),
    ("-ERR", Blank::Required, Operation::Error),
    ("INFO", Blank::Optional, Operation::Info),
];

impl<'a> ClientFrame<'a> {
    /// Reads the frame at the start of `input`.
    #[inline(always)]
    pub fn decode(input: &'a [u8], limits: Limits) -> Result<Decoded<Self>, DecodeError> {
        match fast_publish::decode(input, limits) {
            Some((message, len)) => Ok(Decoded::Frame(Self::Publish(message), len)),
            None => decode::finish(Self::parse(input, limits)),
        }
    }

    fn parse(input: &'a [u8], limits: Limits) -> Result<(Self, usize), Halt> {
        let (operation, line) = grammar::control_line(input, OPERATIONS, limits)?;
        let bad_arguments = Err(DecodeError::BadArguments.into());
        let frame = match operation {
            Operation::Publish { has_headers } => {
                let [subject, tail @ ..] = &line.arguments()[..] else { return bad_arguments };
                let (message, len) = line.message(*subject, tail, has_headers, limits)?;
                return Ok((Self::Publish(message), len));
            }
            Operation::Subscribe => match line.arguments()[..] {
                [filter, sid] => Self::Subscribe { filter, queue: None, sid },
                [filter, queue, sid] => Self::Subscribe { filter, queue: Some(queue), sid },
                _ => return bad_arguments,
            },
            Operation::Unsubscribe => match line.arguments()[..] {
                [sid] => Self::Unsubscribe { sid, max: None },
                [sid, max] => {
                    let max = str::from_utf8(&max).ok().and_then(|max| max.parse().ok());
                    Self::Unsubscribe { sid, max }
                }
                _ => return bad_arguments,
            },
            Operation::Ping => Self::Ping,
            Operation::Pong => Self::Pong,
            Operation::Connect => Self::Connect(line.rest),
            Operation::Ok => Self::Ok,
            Operation::Error => Self::Error(line.error_text()),
            Operation::Info => Self::Info(line.rest),
        };
        Ok((frame, line.len))
    }

    /// Appends the frame to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Connect(json) => write_line(out, "CONNECT", &[Some(&json)]),
            Self::Publish(message) => {
                message.encode_head(b"PUB ", None, out);
                message.encode_payload(out);
            }
            Self::Subscribe { filter, queue, sid } => {
                write_line(out, "SUB", &[Some(&filter), queue.as_deref(), Some(&sid)]);
            }
            Self::Unsubscribe { sid, max } => {
                let mut digits = itoa::Buffer::new();
                let max = max.map(|max| digits.format(max).as_bytes());
                write_line(out, "UNSUB", &[Some(&sid), max]);
            }
            Self::Ping => write_line(out, "PING", &[]),
            Self::Pong => write_line(out, "PONG", &[]),
            Self::Ok => write_line(out, "+OK", &[]),
            Self::Error(text) => write_error(out, text),
            Self::Info(json) => write_line(out, "INFO", &[Some(&json)]),
        }
    }
}
