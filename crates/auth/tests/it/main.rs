//! Authentication on a bare broker, over in-memory pipes.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod callout;
mod certificates;
mod claims;
mod mint;
mod operator;
mod options;
mod passwords;
mod resolver;
mod rig;
mod sharing;
