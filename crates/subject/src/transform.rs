//! Rewriting subjects.

mod parse;

use std::io::Write;

use smallvec::SmallVec;

use crate::Filter;
use crate::syntax::has_empty_token;

pub use parse::TransformError;

/// Rewrites the subjects that match a filter (ADR-30 and ADR-36).
///
/// Each token of the destination is literal text, a final `>` for whatever the source's `>`
/// matched, or a function. `i` counts the source's `*` tokens from 1, and positions count bytes.
/// Each word of a function's name may start with a capital, and blanks may surround the name and
/// the numbers.
///
/// | Token | Gives |
/// |---|---|
/// | `$i`, `{{wildcard(i)}}` | The token |
/// | `{{partition(n, i, ...)}}` | FNV-1a of the tokens, or of the subject if none is named, modulo `n` |
/// | `{{random(n)}}` | A number below `n` |
/// | `{{split(i,text)}}` | The token's pieces between each `text` |
/// | `{{splitFromLeft(i, n)}}`, `{{splitFromRight(i, n)}}` | The token, cut once at `n` from that end |
/// | `{{sliceFromLeft(i, n)}}`, `{{sliceFromRight(i, n)}}` | The token, cut every `n` from that end |
/// | `{{left(i, n)}}`, `{{right(i, n)}}` | The token's first or last `n` bytes |
///
/// ```
/// use gnatwire_subject::{Filter, Transform};
///
/// let transform = Transform::new(&Filter::new("orders.*.>")?, "{{left(1, 2)}}.orders.>")?;
/// let mut subject = Vec::new();
/// assert!(transform.apply(b"orders.europe.42.paid", || 0, &mut subject));
/// assert_eq!(subject, b"eu.orders.42.paid");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transform {
    source: Filter,
    source_tokens: usize,
    steps: Vec<Step>,
}

/// One token of a destination. Tokens of the subject are named by their place in it.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Step {
    Literal(Box<str>),
    Subject,
    Token(usize),
    Partition { count: u32, tokens: Vec<usize> },
    Random(u32),
    Split { token: usize, separator: Box<str> },
    Cut { token: usize, cut: Cut, size: usize },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cut {
    SplitFromLeft,
    SplitFromRight,
    SliceFromLeft,
    SliceFromRight,
    Left,
    Right,
}

impl Transform {
    /// The longest destination, and the longest subject that is produced.
    pub const MAX_BYTES: usize = u16::MAX as usize;

    /// Checks `destination` against `source`. An empty destination leaves subjects as they are.
    pub fn new(source: &Filter, destination: &str) -> Result<Self, TransformError> {
        let steps = parse::steps(source, destination)?;
        Ok(Self { source: source.clone(), source_tokens: source.tokens().count(), steps })
    }

    /// The subjects that it applies to.
    pub fn source(&self) -> &Filter {
        &self.source
    }

    /// Replaces what is in `out` with the new subject. Returns false, with `out` empty, if `subject`
    /// does not match the source, or if the result would have an empty token or be longer than
    /// [`MAX_BYTES`](Self::MAX_BYTES). `random` is called once for each `random` function.
    pub fn apply(
        &self,
        subject: &[u8],
        mut random: impl FnMut() -> u64,
        out: &mut Vec<u8>,
    ) -> bool {
        out.clear();
        if !self.source.matches(subject) {
            return false;
        }
        // The last piece is everything that a `>` matched.
        let pieces: SmallVec<[&[u8]; 16]> =
            subject.splitn(self.source_tokens, |&byte| byte == b'.').collect();
        for step in &self.steps {
            step.write(subject, &pieces, &mut random, out);
            if out.len() > Self::MAX_BYTES {
                out.clear();
                return false;
            }
            out.push(b'.');
        }
        out.pop();
        if has_empty_token(out) {
            out.clear();
        }
        !out.is_empty()
    }
}

impl Step {
    fn write(
        &self,
        subject: &[u8],
        pieces: &[&[u8]],
        random: &mut impl FnMut() -> u64,
        out: &mut Vec<u8>,
    ) {
        let piece = |at: &usize| pieces.get(*at).copied().unwrap_or_default();
        match self {
            Self::Literal(text) => out.extend_from_slice(text.as_bytes()),
            Self::Subject => out.extend_from_slice(subject),
            Self::Token(token) => out.extend_from_slice(piece(token)),
            Self::Partition { count, tokens } if tokens.is_empty() => {
                write_remainder(fnv1a(subject), *count, out);
            }
            Self::Partition { count, tokens } => {
                write_remainder(fnv1a(tokens.iter().flat_map(piece)), *count, out);
            }
            Self::Random(count) => write_remainder(random(), *count, out),
            Self::Split { token, separator } => split(piece(token), separator.as_bytes(), out),
            Self::Cut { token, cut, size } => cut.write(piece(token), *size, out),
        }
    }
}

impl Cut {
    fn write(self, token: &[u8], size: usize, out: &mut Vec<u8>) {
        if size == 0 || size >= token.len() {
            return out.extend_from_slice(token);
        }
        let (from_left, from_right) = (token.split_at(size), token.split_at(token.len() - size));
        match self {
            Self::SplitFromLeft => join([from_left.0, from_left.1], out),
            Self::SplitFromRight => join([from_right.0, from_right.1], out),
            Self::SliceFromLeft => join(token.chunks(size), out),
            Self::SliceFromRight => join(token.rchunks(size).rev(), out),
            Self::Left => out.extend_from_slice(from_left.0),
            Self::Right => out.extend_from_slice(from_right.1),
        }
    }
}

/// Writes the pieces that are not empty, with dots between them.
fn join<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, out: &mut Vec<u8>) {
    for (at, piece) in pieces.into_iter().filter(|piece| !piece.is_empty()).enumerate() {
        if at > 0 {
            out.push(b'.');
        }
        out.extend_from_slice(piece);
    }
}

/// An empty separator stands between all characters.
fn split(token: &[u8], separator: &[u8], out: &mut Vec<u8>) {
    if separator.is_empty() {
        return join(token.chunk_by(|_, next| next & 0xc0 == 0x80), out);
    }
    let mut rest = Some(token);
    let pieces = std::iter::from_fn(|| {
        let text = rest.take()?;
        let Some(at) = text.windows(separator.len()).position(|window| window == separator) else {
            return Some(text);
        };
        rest = text.get(at + separator.len()..);
        text.get(..at)
    });
    join(pieces, out);
}

/// The 32-bit form, which decides partitions in every NATS server.
fn fnv1a<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> u64 {
    let mix = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    bytes.into_iter().fold(0x811c_9dc5, mix).into()
}

fn write_remainder(number: u64, count: u32, out: &mut Vec<u8>) {
    // A `Vec` takes any write.
    let _ = write!(out, "{}", number.checked_rem(count.into()).unwrap_or(0));
}
