//! Requests about consumers.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::field::{self, is_default};
use crate::json::policy::policy;
use crate::{ConsumerConfig, ConsumerInfo};

/// The body of `CONSUMER.CREATE` and `CONSUMER.DURABLE.CREATE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerRequest {
    /// The stream, as in the subject.
    pub stream_name: String,
    /// The settings wanted.
    pub config: ConsumerConfig,
    /// Whether the consumer may, or must, exist already.
    pub action: ConsumerAction,
    /// Fail where the server would otherwise change a setting.
    #[serde(skip_serializing_if = "is_default")]
    pub pedantic: bool,
}

policy! {
    /// Whether a consumer may, or must, exist already.
    #[non_exhaustive]
    ConsumerAction {
        /// It may.
        #[default]
        CreateOrUpdate = "",
        /// It may not, unless it has the same settings.
        Create = "create",
        /// It must.
        Update = "update",
    }
}

/// The body of `CONSUMER.NAMES` and `CONSUMER.LIST`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerListRequest {
    /// How many consumers to skip.
    #[serde(deserialize_with = "field::count")]
    pub offset: usize,
}

/// The body of `CONSUMER.PAUSE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PauseRequest {
    /// When to resume. `None`, or a time that has passed, resumes now.
    #[serde(with = "field::time_or_zero")]
    pub pause_until: Option<Timestamp>,
}

/// The answer to `CONSUMER.PAUSE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Paused {
    /// Whether it is paused now.
    pub paused: bool,
    /// The time that was asked for.
    #[serde(with = "field::time_or_zero")]
    pub pause_until: Option<Timestamp>,
    /// How much longer it is paused.
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub pause_remaining: Option<Duration>,
}

/// The body of `CONSUMER.UNPIN`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct UnpinRequest {
    /// The priority group.
    pub group: String,
}

/// The body of `CONSUMER.RESET`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ResetRequest {
    /// The next message to deliver. `None` means the first that is unacknowledged.
    #[serde(with = "field::sequence", skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
}

/// The answer to `CONSUMER.RESET`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerReset {
    /// The consumer afterwards.
    #[serde(flatten)]
    pub info: ConsumerInfo,
    /// The next message that it delivers.
    pub reset_seq: u64,
}
