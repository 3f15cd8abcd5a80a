//! The answer to `$JS.API.INFO`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::json::field::{self, is_default};

/// What an account uses of JetStream, and what it may use.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AccountInfo {
    /// Bytes in memory streams.
    pub memory: u64,
    /// Bytes in file streams.
    pub storage: u64,
    /// The sum of the memory streams' `max_bytes`.
    pub reserved_memory: u64,
    /// The sum of the file streams' `max_bytes`.
    pub reserved_storage: u64,
    /// How many streams it has.
    #[serde(deserialize_with = "field::count")]
    pub streams: usize,
    /// How many consumers it has.
    #[serde(deserialize_with = "field::count")]
    pub consumers: usize,
    /// What it may use, unless it has tiers.
    pub limits: AccountLimits,
    /// The JetStream domain.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// Its use of the API.
    pub api: ApiStats,
    /// Its use and limits for each number of replicas, under names such as `R3`, if it has tiers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tiers: BTreeMap<String, TierInfo>,
}

/// What an account uses for its streams with one number of replicas, and what it may use.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TierInfo {
    /// Bytes in memory streams.
    pub memory: u64,
    /// Bytes in file streams.
    pub storage: u64,
    /// The sum of the memory streams' `max_bytes`.
    pub reserved_memory: u64,
    /// The sum of the file streams' `max_bytes`.
    pub reserved_storage: u64,
    /// How many streams it has.
    #[serde(deserialize_with = "field::count")]
    pub streams: usize,
    /// How many consumers they have.
    #[serde(deserialize_with = "field::count")]
    pub consumers: usize,
    /// What they may use.
    pub limits: AccountLimits,
}

/// What an account may use. `None` is no limit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AccountLimits {
    /// Bytes in memory streams. 0 allows no such stream.
    #[serde(with = "field::allowance")]
    pub max_memory: Option<u64>,
    /// Bytes in file streams. 0 allows no such stream.
    #[serde(with = "field::allowance")]
    pub max_storage: Option<u64>,
    /// Streams.
    #[serde(with = "field::limit")]
    pub max_streams: Option<u64>,
    /// Consumers of one stream.
    #[serde(with = "field::limit")]
    pub max_consumers: Option<u64>,
    /// Unacknowledged deliveries of one consumer.
    #[serde(with = "field::limit")]
    pub max_ack_pending: Option<u64>,
    /// The `max_bytes` of one memory stream.
    #[serde(with = "field::limit")]
    pub memory_max_stream_bytes: Option<u64>,
    /// The `max_bytes` of one file stream.
    #[serde(with = "field::limit")]
    pub storage_max_stream_bytes: Option<u64>,
    /// Every stream must set `max_bytes`.
    pub max_bytes_required: bool,
}

/// Use of the API.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ApiStats {
    /// The API level that the server speaks.
    pub level: u32,
    /// Requests answered.
    pub total: u64,
    /// Those that were answered with an error.
    pub errors: u64,
    /// Requests being worked on.
    #[serde(skip_serializing_if = "is_default")]
    pub inflight: u64,
}
