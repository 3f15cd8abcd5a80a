//! What a cluster reports: elections, lost quorums and removed servers.

use serde::{Deserialize, Serialize};

use super::Event;
use crate::PeerInfo;
use crate::json::field;

/// A stream has a new leader.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamLeaderElected {
    /// The stream's account. It is given only in the system account.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// The stream.
    pub stream: String,
    /// The leading server's name.
    pub leader: String,
    /// The other replicas.
    #[serde(with = "field::null_if_empty")]
    pub replicas: Vec<PeerInfo>,
}

impl Event for StreamLeaderElected {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.stream_leader_elected";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED.{}", self.stream)
    }
}

/// Too few replicas of a stream are in touch to elect a leader.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamQuorumLost {
    /// The stream's account. It is given only in the system account.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// The stream.
    pub stream: String,
    /// The other replicas.
    #[serde(with = "field::null_if_empty")]
    pub replicas: Vec<PeerInfo>,
}

impl Event for StreamQuorumLost {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.stream_quorum_lost";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.STREAM.QUORUM_LOST.{}", self.stream)
    }
}

/// A consumer has a new leader.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerLeaderElected {
    /// The stream's account. It is given only in the system account.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// The stream.
    pub stream: String,
    /// The consumer.
    pub consumer: String,
    /// The leading server's name.
    pub leader: String,
    /// The other replicas.
    #[serde(with = "field::null_if_empty")]
    pub replicas: Vec<PeerInfo>,
}

impl Event for ConsumerLeaderElected {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.consumer_leader_elected";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.CONSUMER.LEADER_ELECTED.{}.{}", self.stream, self.consumer)
    }
}

/// Too few replicas of a consumer are in touch to elect a leader.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerQuorumLost {
    /// The stream's account. It is given only in the system account.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// The stream.
    pub stream: String,
    /// The consumer.
    pub consumer: String,
    /// The other replicas.
    #[serde(with = "field::null_if_empty")]
    pub replicas: Vec<PeerInfo>,
}

impl Event for ConsumerQuorumLost {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.consumer_quorum_lost";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.CONSUMER.QUORUM_LOST.{}.{}", self.stream, self.consumer)
    }
}

/// The metadata group has a new leader.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DomainLeaderElected {
    /// The leading server's name.
    pub leader: String,
    /// The other replicas.
    #[serde(with = "field::null_if_empty")]
    pub replicas: Vec<PeerInfo>,
    /// The leader's cluster.
    pub cluster: String,
}

impl Event for DomainLeaderElected {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.domain_leader_elected";

    fn subject(&self) -> String {
        "$JS.EVENT.ADVISORY.DOMAIN.LEADER_ELECTED".to_owned()
    }
}

/// A server has been removed from the metadata group.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ServerRemoved {
    /// The server's name.
    pub server: String,
    /// The server's id.
    pub server_id: String,
    /// The server's cluster.
    pub cluster: String,
}

impl Event for ServerRemoved {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.server_removed";

    fn subject(&self) -> String {
        "$JS.EVENT.ADVISORY.SERVER.REMOVED".to_owned()
    }
}
