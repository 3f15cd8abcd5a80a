//! The tree above the leaves. A branch packs its keys as a leaf does.

use std::sync::Arc;

use super::leaf::Leaf;

const CAPACITY: usize = 64;

/// Clones share a node until one of them changes something under it.
#[derive(Clone)]
pub(super) enum Node<V> {
    /// The root of an empty map, which allocates nothing.
    Empty,
    Leaf(Arc<Leaf<V>>),
    Branch(Arc<Branch<V>>),
}

/// Its children need not be equally deep: a branch that is left with one gives way to it.
#[derive(Clone)]
pub(super) struct Branch<V> {
    /// Child 0 holds the subjects below every key of `rest`.
    first: Node<V>,
    /// Each other child holds the subjects from its key up to the next key.
    rest: Leaf<Node<V>>,
}

enum Inserted<V> {
    Replacing(V),
    InPlace,
    /// The node has split, and this is its upper part with the key for it.
    Splitting(Vec<u8>, Node<V>),
}

/// The child for a subject, given the result of searching for it among the keys.
fn child_for(found: Result<usize, usize>) -> usize {
    found.map_or_else(|at| at, |at| at + 1)
}

impl<V> Branch<V> {
    fn child(&self, at: usize) -> &Node<V> {
        at.checked_sub(1).map_or(&self.first, |at| self.rest.value(at))
    }

    fn child_mut(&mut self, at: usize) -> &mut Node<V> {
        at.checked_sub(1).map_or(&mut self.first, |at| self.rest.value_mut(at))
    }

    /// Drops child `at` if it is an empty leaf, or joins it to the leaf before if it is a small one.
    fn shrink(&mut self, at: usize)
    where
        V: Clone,
    {
        let Node::Leaf(leaf) = self.child(at) else { return };
        let len = leaf.len();
        match at.checked_sub(1) {
            None if len == 0 => self.first = self.rest.remove(0),
            Some(key) if len == 0 => drop(self.rest.remove(key)),
            Some(before) if len < CAPACITY / 4 => {
                if matches!(self.child(before), Node::Leaf(it) if it.len() + len <= CAPACITY)
                    && let Node::Leaf(leaf) = self.rest.remove(before)
                    && let Node::Leaf(before) = self.child_mut(before)
                {
                    Arc::make_mut(before).absorb(Arc::unwrap_or_clone(leaf));
                }
            }
            _ => {}
        }
    }
}

impl<V> Node<V> {
    pub(super) fn new() -> Self {
        Self::Empty
    }

    /// The leaf that `subject` is in, or would go in.
    #[inline]
    pub(super) fn leaf(&self, subject: &[u8]) -> Option<&Leaf<V>> {
        let mut node = self;
        loop {
            match node {
                Self::Empty => return None,
                Self::Leaf(leaf) => return Some(leaf),
                Self::Branch(branch) => node = branch.child(child_for(branch.rest.search(subject))),
            }
        }
    }

    #[inline]
    pub(super) fn leaf_mut(&mut self, subject: &[u8]) -> Option<&mut Leaf<V>>
    where
        V: Clone,
    {
        let mut node = self;
        loop {
            match node {
                Self::Empty => return None,
                Self::Leaf(leaf) => return Some(Arc::make_mut(leaf)),
                Self::Branch(branch) => {
                    let at = child_for(branch.rest.search(subject));
                    node = Arc::make_mut(branch).child_mut(at);
                }
            }
        }
    }

    /// For the root. Returns the value that was replaced.
    pub(super) fn insert(&mut self, subject: &[u8], value: V) -> Option<V>
    where
        V: Clone,
    {
        match self.insert_below(subject, value, true) {
            Inserted::Replacing(old) => return Some(old),
            Inserted::InPlace => {}
            Inserted::Splitting(key, upper) => {
                let mut rest = Leaf::new();
                rest.insert(0, &key, upper);
                let first = std::mem::replace(self, Self::new());
                *self = Self::Branch(Arc::new(Branch { first, rest }));
            }
        }
        None
    }

    fn insert_below(&mut self, subject: &[u8], value: V, is_last: bool) -> Inserted<V>
    where
        V: Clone,
    {
        match self {
            Self::Empty => {
                *self = Self::Leaf(Arc::new(Leaf::new()));
                self.insert_below(subject, value, is_last)
            }
            Self::Leaf(leaf) => {
                let leaf = Arc::make_mut(leaf);
                let at = match leaf.search_from_end(subject) {
                    Ok(at) => {
                        return Inserted::Replacing(std::mem::replace(leaf.value_mut(at), value));
                    }
                    Err(at) => at,
                };
                leaf.insert(at, subject, value);
                if leaf.len() <= CAPACITY {
                    return Inserted::InPlace;
                }
                // Subjects that arrive in order leave full leaves behind them.
                let upper =
                    leaf.split_off(if is_last && at == CAPACITY { at } else { CAPACITY / 2 });
                Inserted::Splitting(upper.subject(0), Self::Leaf(Arc::new(upper)))
            }
            Self::Branch(branch) => {
                let branch = Arc::make_mut(branch);
                let at = child_for(branch.rest.search_from_end(subject));
                let is_last = is_last && at == branch.rest.len();
                match branch.child_mut(at).insert_below(subject, value, is_last) {
                    Inserted::Splitting(key, upper) => branch.rest.insert(at, &key, upper),
                    done => return done,
                }
                if branch.rest.len() <= CAPACITY {
                    return Inserted::InPlace;
                }
                let mut rest = branch.rest.split_off(CAPACITY / 2);
                let (key, first) = (rest.subject(0), rest.remove(0));
                Inserted::Splitting(key, Self::Branch(Arc::new(Branch { first, rest })))
            }
        }
    }

    pub(super) fn remove(&mut self, subject: &[u8]) -> Option<V>
    where
        V: Clone,
    {
        let branch = match self {
            Self::Empty => return None,
            Self::Leaf(leaf) => {
                return leaf.search(subject).ok().map(|at| Arc::make_mut(leaf).remove(at));
            }
            Self::Branch(branch) => Arc::make_mut(branch),
        };
        let at = child_for(branch.rest.search(subject));
        let value = branch.child_mut(at).remove(subject)?;
        branch.shrink(at);
        if branch.rest.len() == 0 {
            *self = std::mem::replace(&mut branch.first, Self::new());
        }
        Some(value)
    }

    /// Visits the leaves in order, from the one for `start`, for as long as `visit` returns true.
    pub(super) fn leaves_from(
        &self,
        start: &[u8],
        visit: &mut impl FnMut(&Leaf<V>) -> bool,
    ) -> bool {
        match self {
            Self::Empty => true,
            Self::Leaf(leaf) => visit(leaf),
            Self::Branch(branch) => (child_for(branch.rest.search(start))..=branch.rest.len())
                .all(|at| branch.child(at).leaves_from(start, visit)),
        }
    }
}
