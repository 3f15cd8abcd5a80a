use std::sync::Arc;

use crate::Subject;
use crate::syntax::{self, ANY_TAIL, ANY_TOKEN, SubjectError, tokens};
use crate::text::validated_text;

/// A set of subjects: `*` stands for any one token, and a final `>` for one or more. Clones share
/// the text.
///
/// ```
/// use gnatwire_subject::Filter;
///
/// let created = Filter::new("orders.*.created")?;
/// assert!(created.matches("orders.eu.created"));
/// assert!(created.is_subset_of(&Filter::new("orders.>")?));
/// assert!(created.overlaps(&Filter::new("*.eu.*")?));
/// # Ok::<(), gnatwire_subject::SubjectError>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Filter(Arc<str>);

validated_text!(Filter, ToFilter, to_filter);

impl Filter {
    /// Checks `text`. As in NATS, `*` and `>` inside a longer token are ordinary characters.
    pub fn new(text: &str) -> Result<Self, SubjectError> {
        syntax::check_filter(text.as_bytes()).map_err(|kind| SubjectError::new(text, kind))?;
        Ok(Self(text.into()))
    }

    /// Whether it has no wildcard, and so matches one subject.
    pub fn is_literal(&self) -> bool {
        !self.byte_tokens().any(syntax::is_wildcard)
    }

    /// Whether `subject` is in the set. A subject with an empty token is in none.
    pub fn matches(&self, subject: impl AsRef<[u8]>) -> bool {
        let subject = subject.as_ref();
        !syntax::has_empty_token(subject)
            && self.accepts(tokens(subject), |ours, theirs| ours == ANY_TOKEN || ours == theirs)
    }

    /// Whether every subject that this matches, `other` matches too.
    pub fn is_subset_of(&self, other: &Self) -> bool {
        other.accepts(self.byte_tokens(), |wide, narrow| {
            narrow != ANY_TAIL && (wide == ANY_TOKEN || wide == narrow)
        })
    }

    /// Whether some subject matches both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (mut ours, mut theirs) = (self.byte_tokens(), other.byte_tokens());
        loop {
            match (ours.next(), theirs.next()) {
                (None, None) | (Some(ANY_TAIL), Some(_)) | (Some(_), Some(ANY_TAIL)) => {
                    return true;
                }
                (Some(a), Some(b)) if a == b || a == ANY_TOKEN || b == ANY_TOKEN => {}
                _ => return false,
            }
        }
    }

    /// Whether `covers` holds for each pair of tokens, up to the end of both or our `>`.
    fn accepts<'a>(
        &self,
        mut theirs: impl Iterator<Item = &'a [u8]>,
        covers: impl Fn(&[u8], &[u8]) -> bool,
    ) -> bool {
        for ours in self.byte_tokens() {
            match theirs.next() {
                Some(_) if ours == ANY_TAIL => return true,
                Some(token) if covers(ours, token) => {}
                _ => return false,
            }
        }
        theirs.next().is_none()
    }

    pub(crate) fn byte_tokens(&self) -> impl Iterator<Item = &[u8]> {
        tokens(self.0.as_bytes())
    }
}

impl ToFilter for Subject {
    fn to_filter(&self) -> Result<Filter, SubjectError> {
        // A subject from the wire may hold wildcard characters, which must not come to life.
        Filter::new(&Subject::new(self)?)
    }
}
