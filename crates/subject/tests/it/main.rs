//! The crate against a naive matcher, and its rules by example.
#![allow(clippy::unwrap_used)]

mod model;
mod subject_map;
mod syntax;
mod transform;
