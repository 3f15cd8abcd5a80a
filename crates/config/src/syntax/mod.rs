//! The file syntax, with no knowledge of any key.
//!
//! Bytes become text in `encoding`. `token` recognises its smallest parts, `parser` builds one
//! file's tree from them, and `reader` replaces includes and variables to give a tree of [`Value`]s.

mod encoding;
mod escape;
mod parser;
#[cfg(test)]
mod properties;
mod reader;
mod token;

pub(crate) use parser::Written;
pub(crate) use reader::Reader;

use crate::source::Span;

/// How deep blocks and lists may nest, through includes and variables too. It bounds every
/// recursion over a tree.
const DEEPEST: usize = 64;

#[derive(Debug, Clone)]
pub(crate) struct Value {
    pub(crate) span: Span,
    pub(crate) kind: Kind,
}

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    /// Any single value. Only its key can say whether `2m` is a size, a time or a name.
    Text(String),
    List(Vec<Value>),
    /// Entries in the order written, no two with exactly the same key.
    Block(Vec<Entry>),
    /// Stands for a value whose error has been reported.
    Invalid,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) key: String,
    /// Where the key is.
    pub(crate) span: Span,
    pub(crate) value: Value,
    /// Whether it was used as a variable, which excuses an unknown key.
    pub(crate) referenced: bool,
}
