#![doc = include_str!("../README.md")]
//!
//! This library is empty. It makes `cargo test` run the code in the README.
#![allow(rustdoc::broken_intra_doc_links, reason = "the links are relative to the repository")]
