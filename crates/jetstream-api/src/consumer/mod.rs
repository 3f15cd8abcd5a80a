//! Consumers.

pub(crate) mod config;
pub(crate) mod info;
pub(crate) mod pull;
pub(crate) mod requests;
