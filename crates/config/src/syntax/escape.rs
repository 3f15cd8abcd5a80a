//! Backslash escapes: nats-server's, and JSON's `\/` and `\uXXXX`.
//!
//! JSON's `\b` and `\f` are left out, so that `"C:\bin"` stays an error and is not misread.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_while_m_n};
use nom::character::complete::char;
use nom::combinator::{map_opt, map_res, value};
use nom::sequence::preceded;
use nom::{IResult, Parser};

#[derive(Clone)]
enum Escaped {
    Byte(u8),
    Char(char),
}

pub(super) enum EscapeError {
    /// The backslash at this offset starts no escape.
    Unknown(usize),
    NotUtf8,
}

pub(super) fn unescape(raw: &str) -> Result<String, EscapeError> {
    let mut bytes = Vec::with_capacity(raw.len());
    let mut rest = raw;
    while let Some((plain, after)) = rest.split_once('\\') {
        bytes.extend_from_slice(plain.as_bytes());
        let offset = raw.len() - after.len() - 1;
        let (after, escaped) = escape(after).map_err(|_| EscapeError::Unknown(offset))?;
        match escaped {
            Escaped::Byte(byte) => bytes.push(byte),
            Escaped::Char(c) => bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
        rest = after;
    }
    bytes.extend_from_slice(rest.as_bytes());
    String::from_utf8(bytes).map_err(|_| EscapeError::NotUtf8)
}

fn escape(input: &str) -> IResult<&str, Escaped, ()> {
    let simple = alt((
        value('\t', char('t')),
        value('\n', char('n')),
        value('\r', char('r')),
        char('"'),
        char('\\'),
        char('/'),
    ));
    let byte = map_res(preceded(char('x'), hex(2)), u8::try_from);
    let single = map_opt(preceded(char('u'), hex(4)), |unit| char::from_u32(unit.into()));
    let surrogates = (preceded(char('u'), hex(4)), preceded(tag("\\u"), hex(4)));
    let pair = map_opt(surrogates, |(high, low)| char::decode_utf16([high, low]).next()?.ok());
    alt((byte.map(Escaped::Byte), alt((simple, single, pair)).map(Escaped::Char))).parse(input)
}

fn hex<'a>(digits: usize) -> impl Parser<&'a str, Output = u16, Error = ()> {
    let digits = take_while_m_n(digits, digits, |c: char| c.is_ascii_hexdigit());
    map_res(digits, |digits| u16::from_str_radix(digits, 16))
}
