//! Long answers come in pages.

use serde::{Deserialize, Serialize};

use crate::json::field;

/// Which part of a long list an answer holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Page {
    /// The length of the whole list.
    #[serde(deserialize_with = "field::count")]
    pub total: usize,
    /// How many entries come before this page.
    #[serde(deserialize_with = "field::count")]
    pub offset: usize,
    /// The most entries that a page holds.
    #[serde(deserialize_with = "field::count")]
    pub limit: usize,
}

impl Page {
    /// The most names in a page.
    pub const NAMES: usize = 1024;
    /// The most stream or consumer infos in a page.
    pub const INFOS: usize = 256;
    /// The most subjects in a stream's info.
    pub const SUBJECTS: usize = 100_000;

    /// The page at `offset` of a list of `total` entries. Past the end, it is empty.
    pub fn new(total: usize, offset: usize, limit: usize) -> Self {
        Self { total, offset: offset.min(total), limit }
    }

    /// This page's part of the whole list.
    pub fn select<I: IntoIterator>(&self, list: I) -> impl Iterator<Item = I::Item> + use<I> {
        list.into_iter().skip(self.offset).take(self.limit)
    }
}
