//! The negative numbers that a request may not have. Any other reads as "none".

use serde_json::Value;

use crate::json::read::member;
use crate::{ApiError, ErrorCode};

fn is_below(value: &Value, floor: i64) -> bool {
    value.as_i64().is_some_and(|number| number < floor)
}

fn has_below(config: &Value, field: &str, floor: i64) -> bool {
    member(config, field).is_some_and(|value| is_below(value, floor))
}

/// For a pedantic request, in which "none" must be spelt -1 in `limits`, and 0 in `others`.
fn check_pedantic(config: &Value, limits: &[&str], others: &[&str]) -> Result<(), ApiError> {
    if let Some(field) = limits.iter().find(|field| has_below(config, field, -1)) {
        return Err(ErrorCode::Pedantic.with(format_args!("{field} must be set to -1")));
    }
    match others.iter().find(|field| has_below(config, field, 0)) {
        Some(field) => Err(ErrorCode::Pedantic.with(format_args!("{field} must not be negative"))),
        None => Ok(()),
    }
}

pub(crate) fn check_stream(config: &Value, pedantic: bool) -> Result<(), ApiError> {
    if has_below(config, "num_replicas", 0) {
        return Err(ErrorCode::ReplicasCountCannotBeNegative.into());
    }
    if pedantic {
        let limits =
            ["max_msgs", "max_msgs_per_subject", "max_bytes", "max_msg_size", "max_consumers"];
        check_pedantic(config, &limits, &[])?;
    }
    let spans = [
        ("max_age", "max age can not be negative"),
        ("duplicate_window", "duplicates window can not be negative"),
        ("subject_delete_marker_ttl", "subject delete marker TTL must not be negative"),
    ];
    match spans.iter().find(|(field, _)| has_below(config, field, 0)) {
        Some((_, complaint)) => Err(ErrorCode::StreamInvalidConfig.with(complaint)),
        None => Ok(()),
    }
}

pub(crate) fn check_consumer(config: &Value, pedantic: bool) -> Result<(), ApiError> {
    if pedantic {
        let others = [
            "max_waiting",
            "max_batch",
            "max_expires",
            "max_bytes",
            "idle_heartbeat",
            "inactive_threshold",
            "priority_timeout",
        ];
        check_pedantic(config, &["max_deliver", "max_ack_pending"], &others)?;
    }
    let backoff = member(config, "backoff").and_then(Value::as_array);
    if has_below(config, "num_replicas", 0) {
        Err(ErrorCode::ReplicasCountCannotBeNegative.into())
    } else if backoff.is_some_and(|waits| waits.iter().any(|wait| is_below(wait, 0))) {
        Err(ErrorCode::ConsumerBackOffNegative.into())
    } else if has_below(config, "ack_wait", 0) {
        Err(ErrorCode::ConsumerAckWaitNegative.into())
    } else {
        Ok(())
    }
}
