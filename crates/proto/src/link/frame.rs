use super::Dialect;
use super::message::{LinkMessage, Shape};
use crate::decode::{self, DecodeError, Decoded, Halt, Limits};
use crate::field::{Line, Token, write_error, write_line};
use crate::grammar::{self, Blank, ControlLine};

/// What one server sends to another.
///
/// ```
/// use gnatwire_proto::{Decoded, Dialect, Limits, LinkFrame};
///
/// let input = b"RMSG ORDERS new | packers 2\r\nhi\r\n";
/// let decoded = LinkFrame::decode(input, Dialect::Route, Limits::default())?;
/// let Decoded::Frame(frame, _) = decoded else { panic!() };
///
/// let mut out = Vec::new();
/// frame.encode(Dialect::Leaf, &mut out);
/// assert_eq!(out, b"LMSG new | packers 2\r\nhi\r\n");
/// # Ok::<(), gnatwire_proto::DecodeError>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkFrame<'a> {
    /// `INFO`, with the JSON of a [`LinkInfo`](crate::LinkInfo).
    Info(Line<'a>),
    /// `CONNECT`, with the JSON of a [`LinkConnect`](crate::LinkConnect).
    Connect(Line<'a>),
    /// `RS+` or `LS+`.
    Subscribe {
        /// What is wanted.
        interest: LinkInterest<'a>,
        /// How many members the queue group now has behind the link. Without a group it is not
        /// written, and reads as 1.
        weight: u32,
    },
    /// `RS-` or `LS-`.
    Unsubscribe(LinkInterest<'a>),
    /// `A+`, on a gateway: messages of this account are wanted again.
    AccountWanted(Token<'a>),
    /// `A-`, on a gateway: no message of this account is wanted.
    AccountUnwanted(Token<'a>),
    /// `RMSG`, `LMSG` or `HMSG`.
    Message(LinkMessage<'a>),
    /// `PING`.
    Ping,
    /// `PONG`.
    Pong,
    /// `+OK`.
    Ok,
    /// `-ERR`, without its quotes.
    Error(Line<'a>),
}

/// What a subscription between servers is known by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct LinkInterest<'a> {
    /// On a route: the cluster of the leaf that wants it. This is the form for peers that announce
    /// both `lnoc` and `lnocu`.
    pub origin: Option<Token<'a>>,
    /// The account, where the dialect names one.
    pub account: Option<Token<'a>>,
    /// The subjects. The codec does not check that this is a valid filter.
    pub filter: Token<'a>,
    /// The queue group.
    pub queue: Option<Token<'a>>,
}

#[derive(Clone, Copy)]
enum Operation {
    Message(Shape),
    Subscribe { origin: bool },
    Unsubscribe { origin: bool },
    Account { wanted: bool },
    Ping,
    Pong,
    Ok,
    Error,
    Info,
    Connect,
}

type Entry = (&'static str, Blank, Operation);

const fn message(name: &'static str, origin: bool, header_size: bool) -> Entry {
    (name, Blank::Required, Operation::Message(Shape { origin, header_size }))
}

macro_rules! operations {
    ($($entry:expr,)*) => {
        &[
            $($entry,)*
            message("HMSG", false, true),
            ("PING", Blank::Optional, Operation::Ping),
            ("PONG", Blank::Optional, Operation::Pong),
            ("+OK", Blank::Optional, Operation::Ok),
            ("-ERR", Blank::Required, Operation::Error),
            ("INFO", Blank::Optional, Operation::Info),
            ("CONNECT", Blank::Optional, Operation::Connect),
        ]
    };
}

const ROUTE: &[Entry] = operations![
    message("RMSG", false, false),
    message("LMSG", true, true),
    ("RS+", Blank::Required, Operation::Subscribe { origin: false }),
    ("RS-", Blank::Required, Operation::Unsubscribe { origin: false }),
    ("LS+", Blank::Required, Operation::Subscribe { origin: true }),
    ("LS-", Blank::Required, Operation::Unsubscribe { origin: true }),
];

const GATEWAY: &[Entry] = operations![
    message("RMSG", false, false),
    ("RS+", Blank::Required, Operation::Subscribe { origin: false }),
    ("RS-", Blank::Required, Operation::Unsubscribe { origin: false }),
    ("A+", Blank::Required, Operation::Account { wanted: true }),
    ("A-", Blank::Required, Operation::Account { wanted: false }),
];

const LEAF: &[Entry] = operations![
    message("LMSG", false, false),
    ("LS+", Blank::Required, Operation::Subscribe { origin: false }),
    ("LS-", Blank::Required, Operation::Unsubscribe { origin: false }),
];

impl<'a> LinkFrame<'a> {
    /// Reads the frame at the start of `input`. An `INFO` with permissions, or a message for many
    /// queue groups, needs a longer [`Limits::max_control_line`] than a client does.
    #[inline(always)]
    pub fn decode(
        input: &'a [u8],
        dialect: Dialect,
        limits: Limits,
    ) -> Result<Decoded<Self>, DecodeError> {
        match LinkMessage::decode_plain(input, dialect, limits) {
            Some((message, len)) => Ok(Decoded::Frame(Self::Message(message), len)),
            None => decode::finish(Self::parse(input, dialect, limits)),
        }
    }

    #[inline(never)]
    fn parse(input: &'a [u8], dialect: Dialect, limits: Limits) -> Result<(Self, usize), Halt> {
        let operations = match dialect {
            Dialect::Route | Dialect::PinnedRoute => ROUTE,
            Dialect::Gateway => GATEWAY,
            Dialect::Leaf => LEAF,
        };
        let (operation, line) = grammar::control_line(input, operations, limits)?;
        let frame = match operation {
            Operation::Message(shape) => {
                let (message, len) = LinkMessage::parse(&line, dialect, shape, limits)?;
                return Ok((Self::Message(message), len));
            }
            Operation::Subscribe { origin } => Self::interest(&line, dialect, origin, true)?,
            Operation::Unsubscribe { origin } => Self::interest(&line, dialect, origin, false)?,
            Operation::Account { wanted } => match line.arguments()[..] {
                [account] if wanted => Self::AccountWanted(account),
                [account] => Self::AccountUnwanted(account),
                _ => return Err(DecodeError::BadArguments.into()),
            },
            Operation::Ping => Self::Ping,
            Operation::Pong => Self::Pong,
            Operation::Ok => Self::Ok,
            Operation::Error => Self::Error(line.error_text()),
            Operation::Info => Self::Info(line.rest),
            Operation::Connect => Self::Connect(line.rest),
        };
        Ok((frame, line.len))
    }

    fn interest(
        line: &ControlLine<'a>,
        dialect: Dialect,
        has_origin: bool,
        is_wanted: bool,
    ) -> Result<Self, DecodeError> {
        let bad = DecodeError::BadArguments;
        let mut arguments = line.arguments().into_iter();
        let mut take_if = |wanted: bool| wanted.then(|| arguments.next().ok_or(bad)).transpose();
        let (origin, account) = (take_if(has_origin)?, take_if(dialect.names_account())?);
        let filter = arguments.next().ok_or(bad)?;
        let interest = LinkInterest { origin, account, filter, queue: arguments.next() };
        match (is_wanted, interest.queue, arguments.as_slice()) {
            (false, _, []) => Ok(Self::Unsubscribe(interest)),
            (true, None, []) => Ok(Self::Subscribe { interest, weight: 1 }),
            (true, Some(_), [weight]) => {
                let weight = grammar::size(weight).and_then(|weight| weight.try_into().ok());
                Ok(Self::Subscribe { interest, weight: weight.ok_or(bad)? })
            }
            _ => Err(bad),
        }
    }

    /// Appends the frame to `out`.
    pub fn encode(&self, dialect: Dialect, out: &mut Vec<u8>) {
        match *self {
            Self::Info(json) => write_line(out, "INFO", &[Some(&json)]),
            Self::Connect(json) => write_line(out, "CONNECT", &[Some(&json)]),
            Self::Subscribe { interest, weight } => interest.encode(dialect, Some(weight), out),
            Self::Unsubscribe(interest) => interest.encode(dialect, None, out),
            Self::AccountWanted(account) => write_line(out, "A+", &[Some(&account)]),
            Self::AccountUnwanted(account) => write_line(out, "A-", &[Some(&account)]),
            Self::Message(message) => {
                message.encode_head(dialect, out);
                message.message.encode_payload(out);
            }
            Self::Ping => write_line(out, "PING", &[]),
            Self::Pong => write_line(out, "PONG", &[]),
            Self::Ok => write_line(out, "+OK", &[]),
            Self::Error(text) => write_error(out, text),
        }
    }
}

impl<'a> LinkInterest<'a> {
    /// The greatest weight that a peer can read. A greater one is written as this.
    const HEAVIEST: u32 = 999_999_999;

    /// An interest with no origin or account.
    pub fn new(filter: Token<'a>, queue: Option<Token<'a>>) -> Self {
        Self { origin: None, account: None, filter, queue }
    }

    fn encode(&self, dialect: Dialect, weight: Option<u32>, out: &mut Vec<u8>) {
        let (origin, account) = dialect.scope(self.origin, self.account);
        let operation = match (dialect == Dialect::Leaf || origin.is_some(), weight.is_some()) {
            (true, true) => "LS+",
            (true, false) => "LS-",
            (false, true) => "RS+",
            (false, false) => "RS-",
        };
        let mut digits = itoa::Buffer::new();
        let weight = weight.filter(|_| self.queue.is_some()).map(|n| n.min(Self::HEAVIEST));
        let weight = weight.map(|weight| Token(digits.format(weight).as_bytes()));
        let arguments = [origin, account, Some(self.filter), self.queue, weight];
        write_line(out, operation, &arguments.map(|argument| argument.map(Token::as_bytes)));
    }
}
