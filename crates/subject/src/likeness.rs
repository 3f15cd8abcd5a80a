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
    /// If only the last token follows them: the signs of the literal tokens that it must not be.
    pub(crate) shunned: u64,
}

/// One bit of 64 that stands for a token, and for few others that are likely to be met beside it.
#[inline]
pub(crate) fn token_sign(token: &[u8]) -> u64 {
    let last = token.last().copied().unwrap_or_default();
    // Ids and counters end in a digit and names seldom do, so the two have separate bits.
    let bit = match last {
        b'0'..=b'9' => last - b'0',
        _ => 10 + last.wrapping_add((token.len() as u8).wrapping_mul(7)) % 54,
    };
    1 << bit
}

impl Likeness {
    /// Whether `other` is sure to match what `matched`, the subject that this came from, did.
    #[inline(always)]
    pub fn holds(self, matched: impl AsRef<[u8]>, other: impl AsRef<[u8]>) -> bool {
        let halves = other.as_ref().split_at_checked(self.prefix);
        match (matched.as_ref().split_at_checked(self.prefix), halves) {
            (Some((ours, [_, ..])), Some((theirs, rest))) => {
                same_token(ours, theirs)
                    && count_dots(rest) == self.dots
                    && !has_empty_token(rest)
                    && (self.shunned == 0 || self.shunned & token_sign(rest) == 0)
            }
            (Some((ours, [])), Some((theirs, []))) => !ours.is_empty() && same_token(ours, theirs),
            _ => false,
        }
    }
}
