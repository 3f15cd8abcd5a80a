//! A sorted map from subjects to values, small enough to hold millions.

mod leaf;
mod node;

use std::fmt;

use crate::Filter;
use crate::syntax::{self, ANY_TAIL, ANY_TOKEN};
use node::Node;

/// One value per subject, found by subject or walked by filter in ascending byte order.
///
/// Neighbours are packed together, and what they start with is stored once, so an entry costs its
/// value, the bytes that set it apart, and about twelve more. Keys are not checked: any bytes will do.
///
/// A clone costs next to nothing: the two maps share their entries, and a change copies the few dozen
/// that lie around it.
///
/// ```
/// use gnatwire_subject::{Filter, SubjectMap};
///
/// let mut stock = SubjectMap::new();
/// stock.insert(b"eu.apples", 3);
/// stock.insert(b"eu.pears", 4);
/// stock.insert(b"us.apples", 5);
///
/// let mut apples = 0;
/// stock.walk(&[Filter::new("*.apples")?], |_, count| apples += count);
/// assert_eq!(apples, 8);
/// # Ok::<(), gnatwire_subject::SubjectError>(())
/// ```
#[derive(Clone)]
pub struct SubjectMap<V> {
    root: Node<V>,
    len: usize,
}

impl<V> SubjectMap<V> {
    /// An empty map, which has allocated nothing.
    pub fn new() -> Self {
        Self { root: Node::new(), len: 0 }
    }

    /// How many subjects it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The value of `subject`.
    pub fn get(&self, subject: &[u8]) -> Option<&V> {
        let leaf = self.root.leaf(subject)?;
        leaf.search(subject).ok().map(|at| leaf.value(at))
    }

    /// The value of `subject`, to change.
    #[inline]
    pub fn get_mut(&mut self, subject: &[u8]) -> Option<&mut V>
    where
        V: Clone,
    {
        let leaf = self.root.leaf_mut(subject)?;
        leaf.search(subject).ok().map(|at| leaf.value_mut(at))
    }

    /// Sets the value of `subject`, and returns the one that it had.
    pub fn insert(&mut self, subject: &[u8], value: V) -> Option<V>
    where
        V: Clone,
    {
        let old = self.root.insert(subject, value);
        self.len += usize::from(old.is_none());
        old
    }

    /// Takes `subject` out, and returns its value.
    pub fn remove(&mut self, subject: &[u8]) -> Option<V>
    where
        V: Clone,
    {
        self.root.remove(subject).inspect(|_| self.len -= 1)
    }

    /// Visits, once each and in ascending order, the subjects that any of `filters` matches; with no
    /// filters, all. It looks only at subjects that start as some filter does.
    pub fn walk(&self, filters: &[Filter], mut visit: impl FnMut(&[u8], &V)) {
        if filters.is_empty() {
            return self.walk_from(b"", |_| true, visit);
        }
        let mut starts: Vec<_> = filters.iter().map(|filter| (stem(filter), filter)).collect();
        starts.sort_unstable();
        starts.dedup();
        let mut rest = starts.as_slice();
        while let Some(&(start, filter)) = rest.first() {
            if filter.is_literal() {
                if let Some(value) = self.get(start) {
                    visit(start, value);
                }
                rest = &rest[1..];
                continue;
            }
            let group;
            (group, rest) = rest.split_at(rest.partition_point(|(s, _)| s.starts_with(start)));
            let worth_a_look = |prefix: &[u8]| group.iter().any(|(_, f)| may_match(f, prefix));
            self.walk_from(start, worth_a_look, |subject, value| {
                if group.iter().any(|(_, filter)| filter.matches(subject)) {
                    visit(subject, value);
                }
            });
        }
    }

    /// Visits the subjects that begin with `start`, in leaves whose prefix is worth a look.
    fn walk_from(
        &self,
        start: &[u8],
        worth_a_look: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(&[u8], &V),
    ) {
        let mut subject = Vec::new();
        self.root.leaves_from(start, &mut |leaf| {
            let prefix = leaf.prefix();
            let (Ok(from) | Err(from)) = leaf.search(start);
            if prefix.starts_with(start) && !worth_a_look(prefix) {
                return true;
            }
            prefix.clone_into(&mut subject);
            (from..leaf.len()).all(|at| {
                subject.truncate(prefix.len());
                subject.extend_from_slice(leaf.suffix(at));
                subject.starts_with(start).then(|| visit(&subject, leaf.value(at))).is_some()
            })
        });
    }
}

/// The text before the first wildcard.
fn stem(filter: &Filter) -> &[u8] {
    let text = filter.as_bytes();
    let literal = filter.byte_tokens().take_while(|token| !syntax::is_wildcard(token));
    &text[..literal.map(|token| token.len() + 1).sum::<usize>().min(text.len())]
}

/// False only if `filter` matches no subject that begins with `prefix`.
fn may_match(filter: &Filter, mut prefix: &[u8]) -> bool {
    for wanted in filter.byte_tokens() {
        match syntax::split_token(prefix) {
            _ if wanted == ANY_TAIL => return true,
            (partial, None) => return wanted == ANY_TOKEN || wanted.starts_with(partial),
            (token, Some(rest)) if wanted == ANY_TOKEN || wanted == token => prefix = rest,
            _ => return false,
        }
    }
    false
}

impl<V> Default for SubjectMap<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V: fmt::Debug> fmt::Debug for SubjectMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        self.walk(&[], |subject, value| {
            map.entry(&String::from_utf8_lossy(subject), value);
        });
        map.finish()
    }
}
