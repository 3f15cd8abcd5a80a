//! HTTP monitoring for the gnatwire NATS server: `/varz`, `/connz`, `/healthz`, `/routez`,
//! `/gatewayz` and `/leafz`, with nats-server's fields. It sees a broker only through snapshots, and changes nothing.
//!
//! Most programs turn it on with the `gnatwire` crate's `ServerBuilder::monitor`.

mod connz;
mod format;
mod healthz;
mod http;
#[cfg(feature = "jetstream")]
mod jetstream;
#[cfg(feature = "cluster")]
mod links;
mod process;
#[cfg(feature = "replication")]
mod replication;
mod routes;
mod varz;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use gnatwire_core::Broker;
use gnatwire_transport::{Address, Listener};
use parking_lot::Mutex;

/// The monitoring endpoints of one broker.
pub struct Monitor {
    broker: Broker,
    clients: Option<Address>,
    base_path: String,
    #[cfg(feature = "jetstream")]
    jetstream: Option<Arc<gnatwire_jetstream::JetStream>>,
    #[cfg(feature = "replication")]
    node: Option<Arc<gnatwire_replication::Node>>,
    #[cfg(feature = "cluster")]
    links: Option<gnatwire_cluster::Links>,
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").field("broker", &self.broker).finish_non_exhaustive()
    }
}

/// What the handlers share.
#[derive(Debug)]
struct Site {
    monitor: Monitor,
    address: Address,
    cpu: process::CpuMeter,
    /// Requests by endpoint. The keys are ours, so a client cannot grow it.
    requests: Mutex<BTreeMap<&'static str, u64>>,
}

impl Monitor {
    /// Monitors `broker`.
    pub fn new(broker: Broker) -> Self {
        Self {
            broker,
            clients: None,
            base_path: String::new(),
            #[cfg(feature = "jetstream")]
            jetstream: None,
            #[cfg(feature = "replication")]
            node: None,
            #[cfg(feature = "cluster")]
            links: None,
        }
    }

    /// Reports that clients connect at `address`.
    #[must_use]
    pub fn clients_at(self, address: Address) -> Self {
        Self { clients: Some(address), ..self }
    }

    /// Reports on `jetstream` too.
    #[cfg(feature = "jetstream")]
    #[must_use]
    pub fn jetstream(self, jetstream: Arc<gnatwire_jetstream::JetStream>) -> Self {
        Self { jetstream: Some(jetstream), ..self }
    }

    /// Reports on the cluster that `node` is a part of.
    #[cfg(feature = "replication")]
    #[must_use]
    pub fn replication(self, node: Arc<gnatwire_replication::Node>) -> Self {
        Self { node: Some(node), ..self }
    }

    /// Reports on `links` too.
    #[cfg(feature = "cluster")]
    #[must_use]
    pub fn links(self, links: gnatwire_cluster::Links) -> Self {
        Self { links: Some(links), ..self }
    }

    /// Puts `path` before each endpoint: with `/nats`, there is `/nats/varz`.
    #[must_use]
    pub fn base_path(self, path: &str) -> Self {
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        Self { base_path: segments.flat_map(|segment| ["/", segment]).collect(), ..self }
    }

    /// Answers requests until `listener` is closed, and then ends its connections.
    pub async fn serve(self, listener: Listener) {
        let (address, cpu) = (listener.address().clone(), process::CpuMeter::new());
        let site = Site { monitor: self, address, cpu, requests: Mutex::default() };
        http::serve(listener, routes::router(Arc::new(site))).await;
    }
}
