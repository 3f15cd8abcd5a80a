//! Replicas and leaders: what is said of them, and the requests that change them.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Placement;
use crate::json::field::{self, is_default};

/// Who leads a stream or consumer, and who follows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ClusterInfo {
    /// The cluster.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The name of its Raft group.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub raft_group: Option<String>,
    /// The leading server's name.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub leader: Option<String>,
    /// When that server was elected.
    #[serde(with = "field::optional_time", skip_serializing_if = "Option::is_none")]
    pub leader_since: Option<Timestamp>,
    /// Whether the replicas talk in the system account.
    #[serde(rename = "system_account", skip_serializing_if = "is_default")]
    pub in_system_account: bool,
    /// The account in which they talk.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub traffic_account: Option<String>,
    /// The replicas other than the leader, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<PeerInfo>,
}

/// A replica, as its leader sees it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PeerInfo {
    /// The server's name.
    pub name: String,
    /// Whether it has everything that is committed.
    pub current: bool,
    /// Whether the server is out of touch.
    #[serde(skip_serializing_if = "is_default")]
    pub offline: bool,
    /// The time since it was last heard from.
    #[serde(with = "field::nanoseconds")]
    pub active: Duration,
    /// How many batches it is behind.
    #[serde(skip_serializing_if = "is_default")]
    pub lag: u64,
    /// The server's id among its peers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub peer: String,
}

/// The body of a stream's, a consumer's or the metadata group's `LEADER.STEPDOWN`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StepDownRequest {
    /// Where the next leader should be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

/// The body of `STREAM.PEER.REMOVE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RemovePeerRequest {
    /// The server's name.
    pub peer: String,
}

/// The body of `SERVER.REMOVE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RemoveServerRequest {
    /// The server's name.
    pub peer: String,
    /// Its id among its peers, which goes before the name.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub peer_id: Option<String>,
}

/// The body of `ACCOUNT.STREAM.MOVE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MoveRequest {
    /// The server that the stream is to leave.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// That server's cluster.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// That server's JetStream domain.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// Tags that the next server must have, beside those of the stream's placement.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
}

/// The answer to `ACCOUNT.PURGE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AccountPurged {
    /// Whether the account's streams are being deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub initiated: bool,
}
