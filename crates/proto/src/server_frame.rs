use crate::decode::{self, DecodeError, Decoded, Halt, Limits};
use crate::field::{Line, Token, write_error, write_line};
use crate::grammar::{self, Blank};
use crate::message::MessageRef;

/// What a server sends to a client.
///
/// ```
/// use gnatwire_proto::{Decoded, Limits, ServerFrame};
///
/// let decoded = ServerFrame::decode(b"MSG greet 7 5\r\nhello\r\n", Limits::default())?;
/// let Decoded::Frame(ServerFrame::Message { sid, message }, _) = decoded else { panic!() };
/// assert_eq!((sid.as_bytes(), message.payload), (&b"7"[..], &b"hello"[..]));
/// # Ok::<(), gnatwire_proto::DecodeError>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerFrame<'a> {
    /// `INFO`, with the JSON of an [`Info`](crate::Info).
    Info(Line<'a>),
    /// `MSG`, or `HMSG` if the message has headers.
    Message {
        /// The subscription that it is for.
        sid: Token<'a>,
        /// The message.
        message: MessageRef<'a>,
    },
    /// `PING`.
    Ping,
    /// `PONG`.
    Pong,
    /// `+OK`, sent to verbose clients.
    Ok,
    /// `-ERR`, without its quotes.
    Error(Line<'a>),
}

#[derive(Clone, Copy)]
enum Operation {
    Message { has_headers: bool },
    Ping,
    Pong,
    Ok,
    Error,
    Info,
}

const OPERATIONS: &[(&str, Blank, Operation)] = &[
    ("MSG", Blank::Required, Operation::Message { has_headers: false }),
    ("HMSG", Blank::Required, Operation::Message { has_headers: true }),
    ("PING", Blank::Optional, Operation::Ping),
    ("PONG", Blank::Optional, Operation::Pong),
    ("+OK", Blank::Optional, Operation::Ok),
    ("-ERR", Blank::Required, Operation::Error),
    ("INFO", Blank::Optional, Operation::Info),
];

impl<'a> ServerFrame<'a> {
    /// Reads the frame at the start of `input`.
    pub fn decode(input: &'a [u8], limits: Limits) -> Result<Decoded<Self>, DecodeError> {
        decode::finish(Self::parse(input, limits))
    }

    fn parse(input: &'a [u8], limits: Limits) -> Result<(Self, usize), Halt> {
        let (operation, line) = grammar::control_line(input, OPERATIONS, limits)?;
        let frame = match operation {
            Operation::Message { has_headers } => {
                let [subject, sid, tail @ ..] = &line.arguments()[..] else {
                    return Err(DecodeError::BadArguments.into());
                };
                let (message, len) = line.message(*subject, tail, has_headers, limits)?;
                return Ok((Self::Message { sid: *sid, message }, len));
            }
            Operation::Ping => Self::Ping,
            Operation::Pong => Self::Pong,
            Operation::Ok => Self::Ok,
            Operation::Error => Self::Error(line.error_text()),
            Operation::Info => Self::Info(line.rest),
        };
        Ok((frame, line.len))
    }

    /// Appends the frame to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Info(json) => write_line(out, "INFO", &[Some(&json)]),
            Self::Message { sid, message } => {
                message.encode_delivery_head(sid, out);
                message.encode_payload(out);
            }
            Self::Ping => write_line(out, "PING", &[]),
            Self::Pong => write_line(out, "PONG", &[]),
            Self::Ok => write_line(out, "+OK", &[]),
            Self::Error(text) => write_error(out, text),
        }
    }
}
