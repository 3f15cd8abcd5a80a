//! What is reported of backups and restores.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ClientInfo, Event};
use crate::StreamState;
use crate::json::field;

/// A backup has begun.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SnapshotCreate {
    /// The stream.
    pub stream: String,
    /// What it holds.
    pub state: StreamState,
    /// Who asked for it.
    pub client: ClientInfo,
}

impl Event for SnapshotCreate {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.snapshot_create";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.STREAM.SNAPSHOT_CREATE.{}", self.stream)
    }
}

/// A backup has been sent whole.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SnapshotComplete {
    /// The stream.
    pub stream: String,
    /// When it began.
    #[serde(with = "field::time")]
    pub start: Timestamp,
    /// When it ended.
    #[serde(with = "field::time")]
    pub end: Timestamp,
    /// Who asked for it.
    pub client: ClientInfo,
}

impl Event for SnapshotComplete {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.snapshot_complete";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.STREAM.SNAPSHOT_COMPLETE.{}", self.stream)
    }
}

/// A restore has begun.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RestoreCreate {
    /// The stream.
    pub stream: String,
    /// Who asked for it.
    pub client: ClientInfo,
}

impl Event for RestoreCreate {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.restore_create";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.STREAM.RESTORE_CREATE.{}", self.stream)
    }
}

/// An archive has been received whole, and found sound.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RestoreComplete {
    /// The stream.
    pub stream: String,
    /// When it began.
    #[serde(with = "field::time")]
    pub start: Timestamp,
    /// When it ended.
    #[serde(with = "field::time")]
    pub end: Timestamp,
    /// Its size.
    pub bytes: u64,
    /// Who asked for it.
    pub client: ClientInfo,
}

impl Event for RestoreComplete {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.restore_complete";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.STREAM.RESTORE_COMPLETE.{}", self.stream)
    }
}
