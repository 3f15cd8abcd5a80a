//! A server's heartbeat, which is also its answer to a ping.

use std::num::NonZeroUsize;

use jiff::Timestamp;
use serde::Serialize;

use super::voice::{Server, Voice};
use crate::format;
use crate::reports::Flow;

#[derive(Serialize)]
pub(super) struct Heartbeat {
    server: Server,
    statsz: Statsz,
}

/// A part of `/varz`, under other names.
#[derive(Serialize)]
struct Statsz {
    start: Timestamp,
    #[serde(skip_serializing_if = "format::is_default")]
    mem: Option<u64>,
    #[serde(skip_serializing_if = "format::is_default")]
    cores: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "format::is_default")]
    cpu: Option<f64>,
    connections: usize,
    total_connections: u64,
    active_accounts: usize,
    subscriptions: usize,
    sent: Flow,
    received: Flow,
    sent_to_clients: Flow,
    received_from_clients: Flow,
    slow_consumers: u64,
    stale_connections: u64,
    stalled_clients: u64,
    #[cfg(feature = "cluster")]
    routes: Vec<Route>,
    #[cfg(feature = "cluster")]
    gateways: Vec<Gateway>,
    /// Tools wait for this many answers.
    active_servers: usize,
    #[cfg(feature = "jetstream")]
    #[serde(skip_serializing_if = "format::is_default")]
    jetstream: Option<crate::reports::JetStreamSummary>,
}

#[cfg(feature = "cluster")]
#[derive(Serialize)]
struct Route {
    rid: u64,
    name: String,
    sent: Flow,
    received: Flow,
    pending: usize,
}

#[cfg(feature = "cluster")]
#[derive(Serialize)]
struct Gateway {
    gwid: u64,
    name: String,
    sent: Flow,
    received: Flow,
    inbound_connections: usize,
}

impl Voice {
    pub(super) fn heartbeat(&self) -> Heartbeat {
        let (varz, flow) = (self.monitor.varz(), |msgs, bytes| Flow { msgs, bytes });
        let statsz = Statsz {
            start: varz.start,
            mem: varz.mem,
            cores: varz.cores,
            cpu: varz.cpu,
            connections: varz.connections,
            total_connections: varz.total_connections,
            active_accounts: self.monitor.accstatz(false).account_statz.len(),
            subscriptions: varz.subscriptions,
            sent: flow(varz.out_msgs, varz.out_bytes),
            received: flow(varz.in_msgs, varz.in_bytes),
            sent_to_clients: flow(varz.out_client_msgs, varz.out_client_bytes),
            received_from_clients: flow(varz.in_client_msgs, varz.in_client_bytes),
            slow_consumers: varz.slow_consumers,
            stale_connections: varz.stale_connections,
            stalled_clients: varz.stalled_clients,
            #[cfg(feature = "cluster")]
            routes: self.routes(),
            #[cfg(feature = "cluster")]
            gateways: self.gateways(),
            active_servers: self.monitor.servers().filter(|it| it.answers).count(),
            #[cfg(feature = "jetstream")]
            jetstream: varz.jetstream,
        };
        Heartbeat { server: self.server(), statsz }
    }

    #[cfg(feature = "cluster")]
    fn routes(&self) -> Vec<Route> {
        let links = self.monitor.links_of(gnatwire_cluster::LinkKind::Route);
        links
            .map(|link| Route {
                rid: link.peer.link,
                name: link.peer.server_name.clone(),
                sent: Flow::sent(&link.traffic),
                received: Flow::received(&link.traffic),
                pending: link.pending_bytes,
            })
            .collect()
    }

    /// One for each cluster that is dialled, with all that is sent to it and received from it.
    #[cfg(feature = "cluster")]
    fn gateways(&self) -> Vec<Gateway> {
        let links: Vec<_> = self.monitor.links_of(gnatwire_cluster::LinkKind::Gateway).collect();
        let dialled = links.iter().filter(|link| link.peer.dialled);
        dialled
            .map(|link| {
                let inbound = links
                    .iter()
                    .filter(|it| !it.peer.dialled && it.peer.cluster == link.peer.cluster);
                let mut traffic = link.traffic;
                inbound.clone().for_each(|it| traffic += it.traffic);
                Gateway {
                    gwid: link.peer.link,
                    name: link.peer.cluster.clone(),
                    sent: Flow::sent(&traffic),
                    received: Flow::received(&traffic),
                    inbound_connections: inbound.count(),
                }
            })
            .collect()
    }
}
