//! The metadata group's part of `/varz`.

use gnatwire_replication::Node;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Meta {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    leader: Option<String>,
    /// Only the leader knows how the others stand.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    replicas: Vec<Replica>,
    cluster_size: usize,
}

#[derive(Serialize)]
struct Replica {
    name: String,
    current: bool,
    offline: bool,
    active: u128,
    lag: u64,
}

pub(crate) fn meta(node: &Node, own_name: &str) -> Option<Meta> {
    let status = node.meta_status()?;
    let (cluster_size, leads) =
        (status.replicas.len() + 1, status.leader.as_deref() == Some(own_name));
    let replicas = status.replicas.into_iter().filter(|_| leads).map(|peer| Replica {
        name: peer.name,
        current: peer.current,
        offline: peer.offline,
        active: peer.active.as_nanos(),
        lag: peer.lag,
    });
    let replicas = replicas.collect();
    Some(Meta { name: status.cluster, leader: status.leader, replicas, cluster_size })
}
