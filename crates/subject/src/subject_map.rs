//! A sorted map from subjects to values, small enough to hold millions.

mod leaf;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound::{Excluded, Included, Unbounded};

use crate::Filter;
use crate::syntax::{self, ANY_TAIL, ANY_TOKEN};
use leaf::Leaf;

/// One value per subject, found by subject or walked by filter in ascending byte order.
///
/// Neighbours are packed together, and what they start with is stored once, so an entry costs its
/// value, the bytes that set it apart, and about eight more. Keys are not checked: any bytes will do.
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
    /// The subjects below every key of `rest`. Most maps need no more, and so search no tree.
    first: Leaf<V>,
    /// Each leaf holds the subjects from its key up to the next key, and is not empty.
    rest: BTreeMap<Box<[u8]>, Leaf<V>>,
    len: usize,
}

impl<V> SubjectMap<V> {
    /// An empty map, which has allocated nothing.
    pub fn new() -> Self {
        Self { first: Leaf::new(), rest: BTreeMap::new(), len: 0 }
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
        let leaf = self.leaf_of(subject).1;
        leaf.search(subject).ok().map(|at| leaf.value(at))
    }

    /// The value of `subject`, to change.
    #[inline]
    pub fn get_mut(&mut self, subject: &[u8]) -> Option<&mut V> {
        let leaf = self.leaf_mut(subject);
        leaf.search(subject).ok().map(|at| leaf.value_mut(at))
    }

    /// Sets the value of `subject`, and returns the one that it had.
    pub fn insert(&mut self, subject: &[u8], value: V) -> Option<V> {
        let (leaf, is_last) = match self.rest.last_entry() {
            Some(last) if **last.key() <= *subject => (last.into_mut(), true),
            Some(_) => (self.leaf_mut(subject), false),
            None => (&mut self.first, true),
        };
        let at = match leaf.search(subject) {
            Ok(at) => return Some(std::mem::replace(leaf.value_mut(at), value)),
            Err(at) => at,
        };
        leaf.insert(at, subject, value);
        if leaf.len() > leaf::CAPACITY {
            // Subjects that arrive in order leave full leaves behind them.
            let keep = if is_last && at == leaf::CAPACITY { at } else { leaf::CAPACITY / 2 };
            let upper = leaf.split_off(keep);
            self.rest.insert(upper.subject(0).into(), upper);
        }
        self.len += 1;
        None
    }

    /// Takes `subject` out, and returns its value.
    pub fn remove(&mut self, subject: &[u8]) -> Option<V> {
        let leaf = self.leaf_mut(subject);
        let value = leaf.remove(leaf.search(subject).ok()?);
        if leaf.len() < leaf::CAPACITY / 4 {
            self.merge_down(subject);
        }
        self.len -= 1;
        Some(value)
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
        let later = self.rest.range::<[u8], _>((Excluded(start), Unbounded));
        let later = later.take_while(|(key, _)| key.starts_with(start)).map(|(_, leaf)| leaf);
        let mut subject = Vec::new();
        for leaf in std::iter::once(self.leaf_of(start).1).chain(later) {
            if !worth_a_look(leaf.prefix()) {
                continue;
            }
            let (Ok(from) | Err(from)) = leaf.search(start);
            subject.clear();
            subject.extend_from_slice(leaf.prefix());
            for at in from..leaf.len() {
                subject.truncate(leaf.prefix().len());
                subject.extend_from_slice(leaf.suffix(at));
                if !subject.starts_with(start) {
                    return;
                }
                visit(&subject, leaf.value(at));
            }
        }
    }

    fn leaf_of(&self, subject: &[u8]) -> (Option<&[u8]>, &Leaf<V>) {
        let found = self.rest.range::<[u8], _>((Unbounded, Included(subject))).next_back();
        found.map_or((None, &self.first), |(key, leaf)| (Some(key), leaf))
    }

    #[inline]
    fn leaf_mut(&mut self, subject: &[u8]) -> &mut Leaf<V> {
        if self.rest.is_empty() {
            return &mut self.first;
        }
        let found = self.rest.range_mut::<[u8], _>((Unbounded, Included(subject))).next_back();
        found.map_or(&mut self.first, |(_, leaf)| leaf)
    }

    /// Joins the leaf of `subject` to the one before, if they fit in one.
    fn merge_down(&mut self, subject: &[u8]) {
        let (Some(key), leaf) = self.leaf_of(subject) else { return };
        let before = self.rest.range::<[u8], _>((Unbounded, Excluded(key))).next_back();
        let before = before.map_or(&self.first, |(_, leaf)| leaf);
        if before.len() + leaf.len() <= leaf::CAPACITY {
            let key = key.to_vec();
            if let Some(leaf) = self.rest.remove(key.as_slice()) {
                self.leaf_mut(&key).absorb(leaf);
            }
        }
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
