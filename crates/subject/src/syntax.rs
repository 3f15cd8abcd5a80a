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

/// The first token, and what follows its dot if it has one.
#[inline]
pub(crate) fn split_token(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    match text.iter().position(|&byte| byte == b'.') {
        Some(dot) => (&text[..dot], Some(&text[dot + 1..])),
        None => (text, None),
    }
}

#[inline]
pub(crate) fn has_empty_token(text: &[u8]) -> bool {
    let mut previous = b'.';
    for &byte in text {
        if byte == b'.' && previous == b'.' {
            return true;
        }
        previous = byte;
    }
    previous == b'.'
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
