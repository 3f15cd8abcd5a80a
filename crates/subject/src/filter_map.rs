//! A trie of tokens. Nodes live in one arena and every literal edge in one hash table, keyed by
//! parent and token. So a node with one child costs no table of its own, and nothing recurses,
//! however many tokens a peer sends.

use std::fmt;
use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;

use crate::likeness::token_sign;
use crate::syntax::{ANY_TAIL, ANY_TOKEN, count_dots, has_empty_token, same_token, split_token};
use crate::{Filter, Likeness};

type NodeId = usize;

const ROOT: NodeId = 0;
/// The root is nobody's child, so its id can mean "no such child".
const NO_CHILD: NodeId = ROOT;

/// A map from filters to values, which finds the values whose filters match a subject.
///
/// Changes cost O(tokens). Matching takes `&self`, writes nothing and keeps no cache, so readers
/// never disturb each other and a change invalidates nothing.
///
/// ```
/// use gnatwire_subject::{Filter, FilterMap};
///
/// let mut limits = FilterMap::new();
/// limits.insert(&Filter::new("logs.>")?, 1_000);
/// limits.insert(&Filter::new("logs.*.debug")?, 10);
/// assert_eq!(limits.matches("logs.api.debug").min(), Some(&10));
/// # Ok::<(), gnatwire_subject::SubjectError>(())
/// ```
#[derive(Clone)]
pub struct FilterMap<V> {
    nodes: Slab<Node<V>>,
    edges: HashTable<NodeId>,
    hasher: RandomState,
    len: usize,
}

#[derive(Clone)]
struct Node<V> {
    token: SmallVec<[u8; 16]>,
    parent: NodeId,
    any_token: NodeId,
    any_tail: NodeId,
    literal_children: usize,
    /// Their ids, combined by XOR. With one child that is its id, and finding it needs no hash.
    literal_ids: NodeId,
    /// The [signs](token_sign) of its literal children, and perhaps of some that it has had.
    literal_signs: u64,
    value: Option<V>,
}

impl<V> Node<V> {
    fn new(parent: NodeId, token: &[u8]) -> Self {
        Self {
            token: SmallVec::from_slice(token),
            parent,
            any_token: NO_CHILD,
            any_tail: NO_CHILD,
            literal_children: 0,
            literal_ids: 0,
            literal_signs: 0,
            value: None,
        }
    }

    fn is_unused(&self) -> bool {
        self.value.is_none()
            && self.literal_children == 0
            && (self.any_token, self.any_tail) == (NO_CHILD, NO_CHILD)
    }
}

#[inline]
fn edge_hash(hasher: &RandomState, parent: NodeId, token: &[u8]) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write_usize(parent);
    hasher.write(token);
    hasher.finish()
}

fn present(child: NodeId) -> Option<NodeId> {
    (child != NO_CHILD).then_some(child)
}

impl<V> FilterMap<V> {
    /// An empty map.
    pub fn new() -> Self {
        let mut nodes = Slab::with_capacity(1);
        nodes.insert(Node::new(ROOT, b""));
        Self { nodes, edges: HashTable::new(), hasher: RandomState::default(), len: 0 }
    }

    /// The number of filters.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no filter.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Sets the value of `filter`, and returns the one that it had.
    pub fn insert(&mut self, filter: &Filter, value: V) -> Option<V> {
        let id = self.find_or_add(filter);
        let old = self.nodes[id].value.replace(value);
        self.len += usize::from(old.is_none());
        old
    }

    /// The value of exactly this filter, made by `make` if it has none.
    pub fn get_or_insert_with(&mut self, filter: &Filter, make: impl FnOnce() -> V) -> &mut V {
        let id = self.find_or_add(filter);
        self.nodes[id].value.get_or_insert_with(|| {
            let value = make();
            self.len += 1;
            value
        })
    }

    /// The value of exactly this filter.
    pub fn get(&self, filter: &Filter) -> Option<&V> {
        self.nodes[self.find(filter)?].value.as_ref()
    }

    /// The value of exactly this filter, to change.
    pub fn get_mut(&mut self, filter: &Filter) -> Option<&mut V> {
        let id = self.find(filter)?;
        self.nodes[id].value.as_mut()
    }

    /// Removes exactly this filter, and returns its value.
    pub fn remove(&mut self, filter: &Filter) -> Option<V> {
        let mut id = self.find(filter)?;
        let value = self.nodes[id].value.take()?;
        self.len -= 1;
        while id != ROOT && self.nodes[id].is_unused() {
            id = self.unlink(id);
        }
        Some(value)
    }

    /// The values of all filters that match `subject`, each once, in no promised order. A subject
    /// with an empty token matches nothing, and wildcards in it are ordinary characters.
    #[inline]
    pub fn matches<'a, 's, S>(&'a self, subject: &'s S) -> Matches<'a, 's, V>
    where
        S: AsRef<[u8]> + ?Sized,
    {
        let subject = subject.as_ref();
        let next = (!has_empty_token(subject)).then_some((ROOT, Some(subject)));
        let unread = if next.is_some() { subject.len() } else { 0 };
        Matches { map: self, subject, unread, shunned: 0, next, forks: SmallVec::new() }
    }

    #[inline(always)]
    fn literal_child(&self, parent: NodeId, token: &[u8]) -> Option<NodeId> {
        let Node { literal_children, literal_ids: only, .. } = self.nodes[parent];
        match literal_children {
            0 => None,
            1 => same_token(&self.nodes[only].token, token).then_some(only),
            _ => self.find_edge(parent, token),
        }
    }

    fn find_edge(&self, parent: NodeId, token: &[u8]) -> Option<NodeId> {
        let is_it = |&id: &NodeId| {
            let node = &self.nodes[id];
            node.parent == parent && same_token(&node.token, token)
        };
        self.edges.find(edge_hash(&self.hasher, parent, token), is_it).copied()
    }

    fn child(&self, parent: NodeId, token: &[u8]) -> Option<NodeId> {
        match token {
            ANY_TOKEN => present(self.nodes[parent].any_token),
            ANY_TAIL => present(self.nodes[parent].any_tail),
            _ => self.literal_child(parent, token),
        }
    }

    fn find(&self, filter: &Filter) -> Option<NodeId> {
        filter.byte_tokens().try_fold(ROOT, |parent, token| self.child(parent, token))
    }

    fn find_or_add(&mut self, filter: &Filter) -> NodeId {
        filter.byte_tokens().fold(ROOT, |parent, token| {
            self.child(parent, token).unwrap_or_else(|| self.link(parent, token))
        })
    }

    fn link(&mut self, parent: NodeId, token: &[u8]) -> NodeId {
        let Self { nodes, edges, hasher, .. } = self;
        let id = nodes.insert(Node::new(parent, token));
        match token {
            ANY_TOKEN => nodes[parent].any_token = id,
            ANY_TAIL => nodes[parent].any_tail = id,
            _ => {
                nodes[parent].literal_children += 1;
                nodes[parent].literal_ids ^= id;
                nodes[parent].literal_signs |= token_sign(token);
                let rehash = |&id: &NodeId| edge_hash(hasher, nodes[id].parent, &nodes[id].token);
                edges.insert_unique(edge_hash(hasher, parent, token), id, rehash);
            }
        }
        id
    }

    /// Removes a node that has no children, and returns its parent.
    fn unlink(&mut self, id: NodeId) -> NodeId {
        let Node { parent, token, .. } = self.nodes.remove(id);
        match &*token {
            ANY_TOKEN => self.nodes[parent].any_token = NO_CHILD,
            ANY_TAIL => self.nodes[parent].any_tail = NO_CHILD,
            token => {
                self.nodes[parent].literal_children -= 1;
                self.nodes[parent].literal_ids ^= id;
                if self.nodes[parent].literal_children == 0 {
                    self.nodes[parent].literal_signs = 0;
                }
                let hash = edge_hash(&self.hasher, parent, token);
                if let Ok(edge) = self.edges.find_entry(hash, |&other| other == id) {
                    edge.remove();
                }
            }
        }
        parent
    }
}

impl<V> Default for FilterMap<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V> fmt::Debug for FilterMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FilterMap").field("len", &self.len).finish_non_exhaustive()
    }
}

/// A node that has been reached, and the tokens still to match below it.
type Step<'s> = (NodeId, Option<&'s [u8]>);

/// The values that [`FilterMap::matches`] finds.
#[derive(Debug)]
pub struct Matches<'a, 's, V> {
    map: &'a FilterMap<V>,
    subject: &'s [u8],
    /// How many bytes at its end have been compared with no literal token.
    unread: usize,
    /// The signs of the literal tokens that its last token was found not to be.
    shunned: u64,
    next: Option<Step<'s>>,
    /// The `*` branches that were passed over for a literal one.
    forks: SmallVec<[Step<'s>; 4]>,
}

impl<V> Matches<'_, '_, V> {
    /// Ends the search, and says which other subjects would have had the same result.
    #[inline]
    #[doc(hidden)]
    pub fn likeness(mut self) -> Likeness {
        self.by_ref().for_each(drop);
        let prefix = self.subject.len() - self.unread;
        Likeness { prefix, dots: count_dots(&self.subject[prefix..]), shunned: self.shunned }
    }
}

impl<'a, V> Iterator for Matches<'a, '_, V> {
    type Item = &'a V;

    #[inline(always)]
    fn next(&mut self) -> Option<&'a V> {
        let map = self.map;
        loop {
            let (id, rest) = self.next.take().or_else(|| self.forks.pop())?;
            let node = &map.nodes[id];
            let Some(rest) = rest else {
                match &node.value {
                    Some(value) => return Some(value),
                    None => continue,
                }
            };
            if node.literal_children != 0 || node.any_token != NO_CHILD {
                let (token, rest) = split_token(rest);
                let (literal, any) = (map.literal_child(id, token), present(node.any_token));
                if node.literal_children != 0 {
                    let unread = match (rest, literal) {
                        (Some(rest), _) => rest.len(),
                        (None, Some(_)) => 0,
                        (None, None) => {
                            self.shunned |= node.literal_signs;
                            token.len()
                        }
                    };
                    self.unread = self.unread.min(unread);
                }
                self.next = literal.or(any).map(|child| (child, rest));
                if let (Some(_), Some(any)) = (literal, any) {
                    self.forks.push((any, rest));
                }
            }
            if let Some(value) = present(node.any_tail).and_then(|id| map.nodes[id].value.as_ref())
            {
                return Some(value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_every_filter_leaves_no_node() {
        let filters = ["a", "a.b.c", "a.*.c", "a.>", "*.*", ">"].map(|f| Filter::new(f).unwrap());
        let mut map = FilterMap::new();
        for filter in &filters {
            map.insert(filter, ());
        }
        for filter in &filters {
            assert_eq!(map.remove(filter), Some(()));
        }
        assert_eq!((map.nodes.len(), map.edges.len(), map.len()), (1, 0, 0));
    }
}
