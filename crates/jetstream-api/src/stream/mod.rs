//! Streams.

pub(crate) mod backup;
pub(crate) mod config;
pub(crate) mod info;
pub(crate) mod requests;
