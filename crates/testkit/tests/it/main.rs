//! The helpers must notice what they exist to notice.
#![allow(clippy::unwrap_used)]

#[cfg(unix)]
mod process;
mod transcript;
