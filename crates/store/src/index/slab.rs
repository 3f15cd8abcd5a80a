//! Values under small keys that are reused. Clones share them, until one changes a neighbour.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

const RUN: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Slab<T> {
    runs: Vec<Arc<Vec<T>>>,
    vacant: Vec<usize>,
    len: usize,
}

impl<T: Clone + Default> Slab<T> {
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The same values under the same keys. It does not know which keys are vacant.
    pub(super) fn share(&self) -> Self {
        Self { runs: self.runs.clone(), vacant: Vec::new(), len: self.len }
    }

    pub(super) fn insert(&mut self, value: T) -> usize {
        self.len += 1;
        if let Some(key) = self.vacant.pop() {
            self[key] = value;
            return key;
        }
        if self.runs.last().is_none_or(|run| run.len() == RUN) {
            self.runs.push(Arc::default());
        }
        let last = self.runs.len() - 1;
        let run = Arc::make_mut(&mut self.runs[last]);
        run.push(value);
        last * RUN + run.len() - 1
    }

    pub(super) fn remove(&mut self, key: usize) {
        self[key] = T::default();
        self.vacant.push(key);
        self.len -= 1;
    }
}

impl<T> Index<usize> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: usize) -> &T {
        &self.runs[key / RUN][key % RUN]
    }
}

impl<T: Clone> IndexMut<usize> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, key: usize) -> &mut T {
        &mut Arc::make_mut(&mut self.runs[key / RUN])[key % RUN]
    }
}
