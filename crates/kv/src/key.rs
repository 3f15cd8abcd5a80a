//! Keys, and the patterns that match them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// The longest key or pattern. With a bucket's name, it fits in a protocol line.
const MAX_BYTES: usize = 2048;

/// The name of a value: parts made of `A-Z a-z 0-9 - _ / =`, joined by dots.
///
/// ```
/// use gnatwire_kv::Key;
///
/// assert!(Key::new("feature.antispam").is_ok());
/// assert_eq!(Key::new("feature:antispam").unwrap_err().hint(), Some("feature.antispam"));
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    /// Checks `text`.
    pub fn new(text: &str) -> Result<Self, KeyError> {
        check(text, Wildcards::Refused).map(|()| Self(text.into()))
    }

    /// A key that a bucket holds. A plain publish can store one that [`new`](Self::new) refuses, and
    /// it should be possible to list, read and delete that too.
    pub(crate) fn stored(text: &str) -> Self {
        Self(text.into())
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Key {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        Self::new(text)
    }
}

impl PartialEq<&str> for Key {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

/// A [`Key`], or text to be checked as one.
pub trait ToKey {
    /// The key.
    fn to_key(&self) -> Result<Key, KeyError>;
}

impl ToKey for Key {
    fn to_key(&self) -> Result<Key, KeyError> {
        // A stored key with a wildcard would stand for other keys.
        if self.0.split('.').any(is_wildcard) { Self::new(&self.0) } else { Ok(self.clone()) }
    }
}

impl ToKey for str {
    fn to_key(&self) -> Result<Key, KeyError> {
        Key::new(self)
    }
}

impl ToKey for String {
    fn to_key(&self) -> Result<Key, KeyError> {
        Key::new(self)
    }
}

impl<T: ToKey + ?Sized> ToKey for &T {
    fn to_key(&self) -> Result<Key, KeyError> {
        T::to_key(self)
    }
}

/// Text is no key, or no pattern of keys.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct KeyError {
    text: String,
    fault: Fault,
    hint: Option<String>,
}

impl KeyError {
    /// The dotted form that was probably meant, if there is one.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl fmt::Display for KeyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid key {:?}: {}", self.text, self.fault)?;
        self.hint.as_ref().map_or(Ok(()), |hint| write!(f, "; try {hint:?}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
enum Fault {
    #[error("it is empty")]
    Empty,
    #[error("it is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("a dot needs a part on each side")]
    EmptyPart,
    #[error("{0:?} is not allowed, only A-Z a-z 0-9 - _ / = and dots between parts")]
    Character(char),
    #[error("only a watch or a listing takes wildcards")]
    Wildcard,
    #[error("a wildcard must be a whole part, between dots")]
    WildcardInPart,
    #[error("'>' must be the last part")]
    TailNotLast,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wildcards {
    Allowed,
    Refused,
}

/// Checks a key in which `*` may stand for one part, and a last `>` for the rest.
pub(crate) fn check_pattern(text: &str) -> Result<(), KeyError> {
    check(text, Wildcards::Allowed)
}

fn check(text: &str, wildcards: Wildcards) -> Result<(), KeyError> {
    let Some(fault) = find_fault(text, wildcards) else { return Ok(()) };
    let (shown, hint) = match fault {
        Fault::TooLong => (format!("{}...", &text[..text.floor_char_boundary(64)]), None),
        _ => (text.to_owned(), Some(dotted(text))),
    };
    let hint = hint.filter(|hint| find_fault(hint, wildcards).is_none());
    Err(KeyError { text: shown, fault, hint })
}

fn find_fault(text: &str, wildcards: Wildcards) -> Option<Fault> {
    if text.is_empty() {
        return Some(Fault::Empty);
    }
    if text.len() > MAX_BYTES {
        return Some(Fault::TooLong);
    }
    let mut after_tail = false;
    text.split('.').find_map(|part| {
        if std::mem::replace(&mut after_tail, part == ">") {
            return Some(Fault::TailNotLast);
        }
        match part.chars().find(|&c| !is_plain(c)) {
            None => part.is_empty().then_some(Fault::EmptyPart),
            Some('*' | '>') if wildcards == Wildcards::Refused => Some(Fault::Wildcard),
            Some('*' | '>') => (!is_wildcard(part)).then_some(Fault::WildcardInPart),
            Some(other) => Some(Fault::Character(other)),
        }
    })
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '/' | '=')
}

fn is_wildcard(part: &str) -> bool {
    matches!(part, "*" | ">")
}

/// `text` with dots in place of the separators of other stores, and around each wildcard. A slash
/// is allowed in a key, so it goes only where a wildcard shows that it was meant to separate.
fn dotted(text: &str) -> String {
    let has_wildcard = text.contains(['*', '>']);
    let separates = |c: char| match c {
        '*' | '>' => false,
        '/' => has_wildcard,
        _ => !is_plain(c) && !c.is_alphanumeric(),
    };
    let spaced = text.replace("**", ">").replace('*', ".*.").replace('>', ".>.");
    spaced.split(separates).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use gnatwire_core::{Filter, Subject};

    use super::*;

    #[test]
    fn a_refusal_hints_at_the_dotted_form() {
        for (text, hint) in [
            ("feature:antispam", Some("feature.antispam")),
            ("user 7::a/b", Some("user.7.a/b")),
            (".a..b.", Some("a.b")),
            ("a.*", None),
            ("größe", None),
            ("::", None),
            ("", None),
        ] {
            assert_eq!(Key::new(text).unwrap_err().hint(), hint, "{text}");
        }
        for (text, hint) in [
            ("config/*", Some("config.*")),
            ("config/**", Some("config.>")),
            ("user:*:name", Some("user.*.name")),
            ("config>", Some("config.>")),
            ("a.>.b", None),
        ] {
            assert_eq!(check_pattern(text).unwrap_err().hint(), hint, "{text}");
        }
        assert_eq!(
            check_pattern("config/*").unwrap_err().to_string(),
            r#"invalid key "config/*": a wildcard must be a whole part, between dots; try "config.*""#
        );
    }

    #[test]
    fn a_long_key_is_refused_without_being_quoted_whole() {
        assert!(Key::new(&"k".repeat(MAX_BYTES)).is_ok());
        assert!(Key::new(&"€".repeat(MAX_BYTES)).unwrap_err().to_string().len() < 200);
    }

    #[test]
    fn whatever_is_accepted_or_hinted_is_valid_in_a_subject() {
        let alphabet = ['a', 'a', '/', '.', '.', '*', '>', ':', ' ', '\n', 'é'];
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..6)).filter_map(|_| rng.choice(alphabet)).collect();
            match Key::new(&text) {
                Ok(key) => assert!(Subject::new(key.as_str()).is_ok(), "{text:?}"),
                Err(error) => assert!(error.hint().is_none_or(|hint| Key::new(hint).is_ok())),
            }
            assert!(check_pattern(&text).is_err() || Filter::new(&text).is_ok(), "{text:?}");
        }
    }
}
