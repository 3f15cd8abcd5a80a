//! The repository's own rules, as tests.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod layers;
mod layout;
mod manual;
mod packages;
