//! What a consumer says about itself.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::field::{self, is_default};
use crate::{ClusterInfo, ConsumerConfig, Page};

/// A consumer's settings and progress: the answer to `CONSUMER.CREATE` and `CONSUMER.INFO`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerInfo {
    /// Its stream.
    pub stream_name: String,
    /// Its name.
    pub name: String,
    /// When it was created.
    #[serde(with = "field::time")]
    pub created: Timestamp,
    /// Its settings, with defaults filled in.
    pub config: ConsumerConfig,
    /// The last delivery, and the highest message delivered.
    pub delivered: SequenceInfo,
    /// Everything up to here is acknowledged.
    pub ack_floor: SequenceInfo,
    /// Messages delivered and not yet acknowledged.
    pub num_ack_pending: u64,
    /// Unacknowledged messages that were delivered more than once.
    pub num_redelivered: u64,
    /// Pulls that are waiting.
    pub num_waiting: u64,
    /// Matching messages not yet delivered.
    pub num_pending: u64,
    /// Who leads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterInfo>,
    /// Whether anyone subscribes to its `deliver_subject`.
    #[serde(skip_serializing_if = "is_default")]
    pub push_bound: bool,
    /// Whether it is paused.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    /// How much longer it is paused.
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub pause_remaining: Option<Duration>,
    /// When this was gathered.
    #[serde(with = "field::time")]
    pub ts: Timestamp,
    /// Its priority groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub priority_groups: Vec<PriorityGroupState>,
}

/// Who is pinned in a priority group.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PriorityGroupState {
    /// The group.
    pub group: String,
    /// The id that the pinned client was given.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub pinned_client_id: Option<String>,
    /// When that was.
    #[serde(with = "field::time_or_zero")]
    pub pinned_ts: Option<Timestamp>,
}

/// A position in a consumer's deliveries and in its stream.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SequenceInfo {
    /// Counts deliveries, repeated ones too.
    pub consumer_seq: u64,
    /// The sequence in the stream.
    pub stream_seq: u64,
    /// When the position last moved.
    #[serde(with = "field::optional_time", skip_serializing_if = "Option::is_none")]
    pub last_active: Option<Timestamp>,
}

/// The answer to `CONSUMER.NAMES`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerNames {
    /// Which part this is.
    #[serde(flatten)]
    pub page: Page,
    /// The names, sorted.
    #[serde(deserialize_with = "field::null_if_empty::deserialize")]
    pub consumers: Vec<String>,
}

/// The answer to `CONSUMER.LIST`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerList {
    /// Which part this is.
    #[serde(flatten)]
    pub page: Page,
    /// The consumers, sorted by name.
    #[serde(deserialize_with = "field::null_if_empty::deserialize")]
    pub consumers: Vec<ConsumerInfo>,
    /// The consumers that did not answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// Why each stopped consumer has stopped.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub offline: BTreeMap<String, String>,
}
