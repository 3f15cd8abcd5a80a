//! A group of replicas as one of them sees it.

use std::time::Duration;

use gnatwire_jetstream_api::PeerInfo;
use gnatwire_store::Time;

/// What `cluster` in stream and consumer infos is made from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Status {
    /// The name of this server's cluster.
    pub cluster: String,
    /// The group's name, as `raft_group` shows it.
    pub group: String,
    /// The system account, in which the group's members watch and elect each other.
    pub account: String,
    /// The name of the server that leads, if one is known.
    pub leader: Option<String>,
    /// When this server became the leader, if it is.
    pub leader_since: Option<Time>,
    /// The current term.
    pub term: u64,
    /// The members other than this server, learners too, in the order of their names.
    pub replicas: Vec<PeerStatus>,
}

/// Another member of a group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PeerStatus {
    /// Its server's name.
    pub name: String,
    /// Its server's id in the group.
    pub id: u64,
    /// Whether it has everything that is committed, and has been heard from lately.
    pub current: bool,
    /// Whether its server is silent.
    pub offline: bool,
    /// How many batches it lacks.
    pub lag: u64,
    /// How long ago it was last heard from.
    pub active: Duration,
}

impl From<&PeerStatus> for PeerInfo {
    fn from(status: &PeerStatus) -> Self {
        let mut peer = Self::default();
        (peer.name, peer.peer) = (status.name.clone(), format!("{:016x}", status.id));
        (peer.current, peer.offline) = (status.current, status.offline);
        (peer.active, peer.lag) = (status.active, status.lag);
        peer
    }
}
