//! The fields of a protocol line. Holding one proves that it is safe to write.

use std::fmt;
use std::ops::Deref;

use gnatwire_subject::{Filter, Subject};
use smallvec::SmallVec;

pub(crate) const fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

/// Zero if `word` has no space or control byte. Otherwise its lowest set bit is in the first of them,
/// where the subtraction first borrows.
#[inline(always)]
pub(crate) fn low_bytes(word: &[u8; 8]) -> u64 {
    const EACH_BYTE: u64 = u64::MAX / 255;
    let word = u64::from_le_bytes(*word);
    word.wrapping_sub(EACH_BYTE * 0x21) & !word & (EACH_BYTE * 0x80)
}

/// One argument of a protocol line, such as a subject or a subscription id: at least one byte, and
/// no space, tab or line break. It is shown with unusual bytes escaped.
///
/// ```
/// # use gnatwire_proto::Token;
/// assert!(Token::new(b"orders.new").is_some());
/// assert!(Token::new(b"x 0\r\n\r\nPUB y").is_none());
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Token<'a>(pub(crate) &'a [u8]);

impl<'a> Token<'a> {
    /// Checks `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let is_plain = match bytes.last_chunk() {
            Some(last) => bytes.as_chunks().0.iter().chain([last]).all(|word| low_bytes(word) == 0),
            None => false,
        };
        let is_token = is_plain || !(bytes.is_empty() || bytes.iter().copied().any(is_separator));
        is_token.then_some(Self(bytes))
    }

    /// The bytes.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }
}

impl<'a> From<&'a Subject> for Token<'a> {
    #[inline]
    fn from(subject: &'a Subject) -> Self {
        Self(subject.as_bytes())
    }
}

impl<'a> From<&'a Filter> for Token<'a> {
    fn from(filter: &'a Filter) -> Self {
        Self(filter.as_bytes())
    }
}

/// An owned [`Token`]. Up to 16 bytes need no allocation.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TokenBuf(SmallVec<[u8; 16]>);

impl TokenBuf {
    /// Borrows it.
    #[inline]
    pub fn as_token(&self) -> Token<'_> {
        Token(&self.0)
    }
}

impl From<Token<'_>> for TokenBuf {
    fn from(token: Token<'_>) -> Self {
        Self(SmallVec::from_slice(token.0))
    }
}

impl From<u64> for TokenBuf {
    fn from(number: u64) -> Self {
        Self(SmallVec::from_slice(itoa::Buffer::new().format(number).as_bytes()))
    }
}

impl fmt::Debug for TokenBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.as_token(), f)
    }
}

/// The rest of a protocol line, such as JSON or an error's text: any bytes but a line feed. It is
/// shown with unusual bytes escaped.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Line<'a>(pub(crate) &'a [u8]);

impl<'a> Line<'a> {
    /// Checks `bytes`.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        (!bytes.contains(&b'\n')).then_some(Self(bytes))
    }

    /// The part of `text` before its first line break.
    pub fn first_of(text: &'a str) -> Self {
        Self(text.split(['\r', '\n']).next().unwrap_or_default().as_bytes())
    }

    /// The bytes.
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }
}

macro_rules! borrowed_bytes {
    ($type:ident) => {
        impl Deref for $type<'_> {
            type Target = [u8];

            #[inline]
            fn deref(&self) -> &[u8] {
                self.0
            }
        }

        impl fmt::Display for $type<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.utf8_chunks().try_for_each(|chunk| {
                    write!(f, "{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii())
                })
            }
        }

        impl fmt::Debug for $type<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "\"{self}\"")
            }
        }
    };
}

borrowed_bytes!(Token);
borrowed_bytes!(Line);

/// Writes `operation`, its arguments with a space before each, and the line's end.
pub(crate) fn write_line(out: &mut Vec<u8>, operation: &str, arguments: &[Option<&[u8]>]) {
    out.extend_from_slice(operation.as_bytes());
    for argument in arguments.iter().flatten() {
        out.push(b' ');
        out.extend_from_slice(argument);
    }
    out.extend_from_slice(b"\r\n");
}

pub(crate) fn write_error(out: &mut Vec<u8>, text: Line<'_>) {
    for part in [b"-ERR '", text.0, b"'\r\n"] {
        out.extend_from_slice(part);
    }
}
