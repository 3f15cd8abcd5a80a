//! What a stream's or consumer's settings may be: defaults, checks, and what an update may change.
//!
//! These are pure functions that answer with nats-server's errors. Checks that need other streams,
//! other consumers or stored data are made where those are known.

pub(crate) mod account;
pub(crate) mod consumer;
pub(crate) mod feeds;
mod filters;
mod limits;
mod metadata;
mod name;
mod priority;
mod republish;
pub(crate) mod stream;
#[cfg(test)]
mod tests;

pub use limits::{BatchLimits, Limits};
pub(crate) use name::{Named, check_name};

use gnatwire_jetstream_api::{ApiError, ErrorCode};

const MAX_DESCRIPTION_BYTES: usize = 4096;

/// Fails with `error` if the rule is `broken`.
fn refuse(broken: bool, error: ErrorCode) -> Result<(), ApiError> {
    if broken { Err(error.into()) } else { Ok(()) }
}

/// Fails with `error` and the text of the first rule that is broken.
fn refuse_first(error: ErrorCode, rules: &[(bool, &str)]) -> Result<(), ApiError> {
    rules.iter().find(|(broken, _)| *broken).map_or(Ok(()), |(_, text)| Err(error.with(text)))
}

/// Fails with `error` and the name of the first setting that is asked for.
fn refuse_unsupported(error: ErrorCode, settings: &[(bool, &str)]) -> Result<(), ApiError> {
    match settings.iter().find(|(asked, _)| *asked) {
        Some((_, name)) => Err(error.with(format_args!("{name} is not supported by this server"))),
        None => Ok(()),
    }
}

/// To be called before a setting is changed in a way that a pedantic request does not allow.
fn adjust(pedantic: bool, complaint: &str) -> Result<(), ApiError> {
    refuse_first(ErrorCode::Pedantic, &[(pedantic, complaint)])
}

/// A limit of 0 is none, as in a config file.
fn ceiling(limit: Option<u64>) -> Option<u64> {
    limit.filter(|&limit| limit > 0)
}
