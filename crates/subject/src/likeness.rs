use crate::syntax::{count_dots, has_empty_token, same_token};

/// The part of a subject that a match depended on. Another subject that agrees in that part matches
/// the same filters, for as long as the [`FilterMap`](crate::FilterMap) does not change. Testing that
/// is cheaper than matching, which pays for runs of inboxes or acks, where only the end differs.
///
/// ```
/// use gnatwire_subject::{Filter, FilterMap};
///
/// let mut map = FilterMap::new();
/// map.insert(&Filter::new("inbox.*")?, ());
/// let likeness = map.matches("inbox.1").likeness();
/// assert!(likeness.holds("inbox.1", "inbox.22") && !likeness.holds("inbox.1", "inbox.2.2"));
/// # Ok::<(), gnatwire_subject::SubjectError>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Likeness {
    /// The bytes that were compared with literal tokens, up to and with a dot.
    pub(crate) prefix: usize,
    /// The dots after them.
    pub(crate) dots: usize,
}

impl Likeness {
    /// Whether `other` is sure to match what `matched`, the subject that this came from, did.
    #[inline]
    pub fn holds(self, matched: impl AsRef<[u8]>, other: impl AsRef<[u8]>) -> bool {
        let halves = other.as_ref().split_at_checked(self.prefix);
        match (matched.as_ref().split_at_checked(self.prefix), halves) {
            (Some((ours, [_, ..])), Some((theirs, rest))) => {
                same_token(ours, theirs) && count_dots(rest) == self.dots && !has_empty_token(rest)
            }
            _ => false,
        }
    }
}
