//! The body of `CONSUMER.MSG.NEXT`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::json::field::{self, is_default};
use crate::json::read;

/// Asks a pull consumer for messages.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PullRequest {
    /// How long to wait. `None` is for ever.
    #[serde(with = "field::timeout", skip_serializing_if = "Option::is_none")]
    pub expires: Option<Duration>,
    /// The most messages to send. [`parse`](Self::parse) makes it at least 1.
    #[serde(deserialize_with = "field::count")]
    pub batch: usize,
    /// The most bytes to send.
    #[serde(with = "field::positive", skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u64>,
    /// Ends as soon as there is nothing to send.
    #[serde(skip_serializing_if = "is_default")]
    pub no_wait: bool,
    /// How often to send a heartbeat while waiting.
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub idle_heartbeat: Option<Duration>,
    /// The priority group.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Serve this only while so many messages are undelivered.
    #[serde(with = "field::positive", skip_serializing_if = "Option::is_none")]
    pub min_pending: Option<u64>,
    /// Serve this only while so many messages are unacknowledged.
    #[serde(with = "field::positive", skip_serializing_if = "Option::is_none")]
    pub min_ack_pending: Option<u64>,
    /// The pin that this client holds.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Lower numbers are served first.
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i64,
}

/// Why a pull was not understood. The consumer answers with
/// [`Status::BAD_REQUEST`](crate::Status::BAD_REQUEST) and this text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PullError {
    /// It starts as JSON does, and is not a pull request.
    #[error("{0}")]
    Json(String),
    /// Two heartbeats do not fit into `expires`.
    #[error("heartbeat value too large")]
    HeartbeatTooLarge,
    /// `priority` is out of range.
    #[error("Priority must be between 0 and 9")]
    Priority,
}

impl PullRequest {
    /// Reads any form of pull: a JSON object, a count, or anything else for one message.
    pub fn parse(body: &[u8]) -> Result<Self, PullError> {
        let body = body.trim_ascii();
        let mut pull = Self::default();
        if body.starts_with(b"{") {
            pull = read::leniently(body).map_err(|error| PullError::Json(error.to_string()))?;
        } else if let Some(count) = str::from_utf8(body).ok().and_then(|text| text.parse().ok()) {
            pull.batch = count;
        }
        pull.batch = pull.batch.max(1);
        if !(0..=9).contains(&pull.priority) {
            return Err(PullError::Priority);
        }
        match pull.idle_heartbeat {
            Some(beat) if beat.saturating_mul(2) > pull.expires.unwrap_or_default() => {
                Err(PullError::HeartbeatTooLarge)
            }
            _ => Ok(pull),
        }
    }
}
