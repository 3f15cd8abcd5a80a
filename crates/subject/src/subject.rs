use std::sync::Arc;

use crate::syntax::{self, SubjectError};
use crate::text::validated_text;

/// Where a message is sent: tokens joined by dots, with no wildcard. Clones share the text.
///
/// ```
/// use gnatwire_subject::{Subject, SubjectErrorKind};
///
/// let subject = Subject::new("orders.eu.created")?;
/// assert_eq!(subject.tokens().nth(1), Some("eu"));
/// assert_eq!(Subject::new("orders.*").unwrap_err().kind(), SubjectErrorKind::Wildcard);
/// # Ok::<(), gnatwire_subject::SubjectError>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject(Arc<str>);

validated_text!(Subject, ToSubject, to_subject);

impl Subject {
    /// Checks `text`. As in NATS, `*` and `>` inside a longer token are ordinary characters.
    pub fn new(text: &str) -> Result<Self, SubjectError> {
        syntax::check_subject(text.as_bytes()).map_err(|kind| SubjectError::new(text, kind))?;
        Ok(Self(text.into()))
    }

    /// Whether [`new`](Self::new) would accept these bytes, leaving aside their encoding.
    pub fn is_valid(bytes: impl AsRef<[u8]>) -> bool {
        syntax::check_subject(bytes.as_ref()).is_ok()
    }

    /// Takes a subject as a peer sent it. NATS servers carry more than [`new`](Self::new) accepts,
    /// so wildcard characters stay, as ordinary ones, and so do empty tokens. Whatever is not UTF-8
    /// or could not stand in a protocol line becomes U+FFFD.
    ///
    /// ```
    /// # use gnatwire_subject::Subject;
    /// assert_eq!(Subject::from_wire(b"a.*.\xff"), "a.*.\u{fffd}");
    /// ```
    #[doc(hidden)]
    pub fn from_wire(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        if text.is_empty() {
            Self("\u{fffd}".into())
        } else if text.bytes().any(syntax::is_whitespace) {
            Self(text.replace([' ', '\t', '\r', '\n'], "\u{fffd}").into())
        } else {
            Self(text.into())
        }
    }
}
