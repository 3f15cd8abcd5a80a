//! What makes text a subject or a filter.

pub(crate) const ANY_TOKEN: &[u8] = b"*";
pub(crate) const ANY_TAIL: &[u8] = b">";

/// Text that is not a valid subject or filter.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("invalid subject {text:?}: {kind}")]
pub struct SubjectError {
    text: String,
    kind: SubjectErrorKind,
}

/// The rule that a subject or filter broke.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SubjectErrorKind {
    /// There is no text.
    #[error("it is empty")]
    Empty,
    /// A dot stands first, last or beside another.
    #[error("it has an empty token")]
    EmptyToken,
    /// A space, tab or line break, which would end the subject on the wire.
    #[error("it contains white space")]
    Whitespace,
    /// `*` or `>` as a token of a subject, where only a filter may have one.
    #[error("wildcards are for subscribing, not publishing")]
    Wildcard,
    /// A token follows `>`.
    #[error("`>` must be the last token")]
    TailNotLast,
}

impl SubjectError {
    pub(crate) fn new(text: &str, kind: SubjectErrorKind) -> Self {
        Self { text: text.to_owned(), kind }
    }

    /// The rule that was broken.
    pub fn kind(&self) -> SubjectErrorKind {
        self.kind
    }
}

pub(crate) fn tokens(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'.')
}

/// The top bit of each byte of `word` that is a dot. Matching scans eight bytes at a time with it.
#[inline]
fn dots(word: &[u8; 8]) -> u64 {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    let others = u64::from_le_bytes(*word) ^ u64::from_ne_bytes([b'.'; 8]);
    !(((others & LOW_BITS) + LOW_BITS) | others | LOW_BITS)
}

/// The first token, and what follows its dot if it has one.
#[inline]
pub(crate) fn split_token(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut rest = text;
    let dot = loop {
        let Some((word, after)) = rest.split_first_chunk() else {
            break rest.iter().position(|&byte| byte == b'.');
        };
        match dots(word) {
            0 => rest = after,
            found => break Some(found.trailing_zeros() as usize / 8),
        }
    };
    match dot.map(|dot| text.len() - rest.len() + dot) {
        Some(dot) => (&text[..dot], Some(&text[dot + 1..])),
        None => (text, None),
    }
}

#[inline]
pub(crate) fn has_empty_token(text: &[u8]) -> bool {
    if matches!(text, [] | [b'.', ..] | [.., b'.']) {
        return true;
    }
    let has_pair = |word| dots(word) & (dots(word) >> 8) != 0;
    let Some(last) = text.last_chunk() else { return text.windows(2).any(|pair| pair == b"..") };
    // The words overlap by a byte, so that no pair falls between two.
    let mut rest = text;
    while let Some(word) = rest.first_chunk() {
        if has_pair(word) {
            return true;
        }
        rest = &rest[7..];
    }
    has_pair(last)
}

#[inline]
pub(crate) fn count_dots(text: &[u8]) -> usize {
    let (words, rest) = text.as_chunks();
    // Each byte is 0 or 1, and the multiplication sums them into the top one.
    let in_word = |word| ((dots(word) >> 7).wrapping_mul(u64::MAX / 255) >> 56) as usize;
    words.iter().map(in_word).sum::<usize>() + rest.iter().filter(|&&byte| byte == b'.').count()
}

/// Compares tokens. Most are short enough that calling `memcmp` would cost more than this.
#[inline(always)]
pub(crate) fn same_token(a: &[u8], b: &[u8]) -> bool {
    #[inline]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            1 => same_ends::<1>(a, b),
            2..4 => same_ends::<2>(a, b),
            4..8 => same_ends::<4>(a, b),
            8..=16 => same_ends::<8>(a, b),
            _ => a == b,
        }
}

pub(crate) fn is_whitespace(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

pub(crate) fn is_wildcard(token: &[u8]) -> bool {
    token == ANY_TOKEN || token == ANY_TAIL
}

fn check_tokens(text: &[u8]) -> Result<(), SubjectErrorKind> {
    if text.is_empty() {
        Err(SubjectErrorKind::Empty)
    } else if text.iter().copied().any(is_whitespace) {
        Err(SubjectErrorKind::Whitespace)
    } else if has_empty_token(text) {
        Err(SubjectErrorKind::EmptyToken)
    } else {
        Ok(())
    }
}

pub(crate) fn check_subject(text: &[u8]) -> Result<(), SubjectErrorKind> {
    check_tokens(text)?;
    if tokens(text).any(is_wildcard) { Err(SubjectErrorKind::Wildcard) } else { Ok(()) }
}

pub(crate) fn check_filter(text: &[u8]) -> Result<(), SubjectErrorKind> {
    check_tokens(text)?;
    match tokens(text).skip_while(|&token| token != ANY_TAIL).nth(1) {
        Some(_) => Err(SubjectErrorKind::TailNotLast),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every placing of up to two dots in up to 25 bytes, among bytes that are nearly dots.
    #[test]
    fn scanning_by_words_agrees_with_scanning_by_bytes() {
        for (len, filler) in (0..=25).flat_map(|len| [b'/', b'-', 0xae].map(|byte| (len, byte))) {
            for (a, b) in (0..=len).flat_map(|a| (a..=len).map(move |b| (a, b))) {
                let byte = |at| if at == a || at == b { b'.' } else { filler };
                let text: Vec<u8> = (0..len).map(byte).collect();
                let mut parts = text.splitn(2, |&byte| byte == b'.');
                assert_eq!(split_token(&text), (parts.next().unwrap(), parts.next()));
                assert_eq!(has_empty_token(&text), tokens(&text).any(<[u8]>::is_empty));
                assert_eq!(count_dots(&text), tokens(&text).count() - 1);
                assert_eq!(same_token(&text, &vec![filler; len]), a == len);
            }
        }
    }
}
