//! This library is empty. It makes `cargo test` run the code in the README and in `docs/`.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../crates/server/README.md")]
mod crate_readme {}

// The build script has made a program of each snippet.
#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/snippets.md"))]
mod manual {}
