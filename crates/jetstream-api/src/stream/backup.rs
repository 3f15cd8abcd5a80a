//! The requests that begin a backup and a restore.

use serde::{Deserialize, Serialize};

use crate::json::field::{self, is_default};
use crate::{StreamConfig, StreamState};

/// The body of `STREAM.SNAPSHOT`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SnapshotRequest {
    /// Where the archive's chunks go.
    pub deliver_subject: String,
    /// Leaves the consumers out.
    #[serde(skip_serializing_if = "is_default")]
    pub no_consumers: bool,
    /// The most bytes in a chunk; 0 for the default.
    #[serde(deserialize_with = "field::count", skip_serializing_if = "is_default")]
    pub chunk_size: usize,
    /// The most bytes that are sent and not yet acknowledged; 0 for the default.
    #[serde(deserialize_with = "field::count", skip_serializing_if = "is_default")]
    pub window_size: usize,
    /// Fails the backup at a damaged message. Otherwise the archive lists it as lost.
    #[serde(skip_serializing_if = "is_default")]
    pub jsck: bool,
}

/// A stream when its backup began: the answer to `STREAM.SNAPSHOT`, and the body of `STREAM.RESTORE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its settings. A restore may change those that an update could.
    pub config: StreamConfig,
    /// What it held. A restore goes by the archive alone.
    pub state: StreamState,
}

/// The answer to `STREAM.RESTORE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RestoreBegun {
    /// Where to send the archive's chunks, each as a request, and then an empty one.
    pub deliver_subject: String,
}
