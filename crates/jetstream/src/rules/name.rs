//! The names of streams and consumers (ADR-6).

use gnatwire_jetstream_api::{ApiError, ErrorCode};

const MAX_BYTES: usize = 255;

/// What a name belongs to, which decides the error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Named {
    Stream,
    Consumer,
    Durable,
}

/// Checks that `name` is one literal token of a subject, and nothing like a path. Names reach
/// subjects, headers and logs, so no control character is allowed either.
pub(crate) fn check_name(name: &str, of: Named) -> Result<(), ApiError> {
    let is_path = name.contains(['/', '\\']);
    let is_token = !name.is_empty()
        && !name.contains(['.', '*', '>', ' '])
        && !name.contains(char::is_control);
    let is_long = name.len() > MAX_BYTES;
    Err(match of {
        Named::Stream if is_path => ErrorCode::StreamNameContainsPathSeparators.into(),
        Named::Stream if !is_token => ErrorCode::StreamInvalidConfig
            .with("stream name is required and can not contain '.', '*', '>', white space or control characters"),
        Named::Stream if is_long => ErrorCode::StreamInvalidConfig
            .with(format_args!("stream name is too long, maximum allowed is {MAX_BYTES}")),
        Named::Consumer | Named::Durable if is_path => ErrorCode::ConsumerNameContainsPathSeparators.into(),
        Named::Consumer if !is_token => ErrorCode::StreamInvalidConfig.with(r"consumer name can not contain '.', '*', '>', '\', '/'"),
        Named::Durable if !is_token => ErrorCode::ConsumerBadDurableName.into(),
        Named::Consumer | Named::Durable if is_long => ErrorCode::ConsumerNameTooLong.with(MAX_BYTES),
        _ => return Ok(()),
    })
}
