//! What the host program can see of gateways.

use std::collections::BTreeSet;
use std::sync::Arc;

use gnatwire_transport::{Address, Url};

use super::{Gateways, RemoteGateway};
use crate::link::Link;
use crate::{LinkStats, Links};

/// Another cluster, and this server's links with it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GatewayStats {
    /// The cluster's name.
    pub name: String,
    /// Whether it is in the settings, and was not just learned of.
    pub configured: bool,
    /// Where it is dialled.
    pub addresses: Vec<Address>,
    /// The link that takes this server's messages there, if it is up.
    pub outbound: Option<LinkStats>,
    /// The links that bring its servers' messages here.
    pub inbound: Vec<LinkStats>,
}

impl Links {
    /// Where gateways are accepted, with the port that is in use.
    pub fn gateway_address(&self) -> Option<Address> {
        self.0.gateways.as_ref().map(|gateways| gateways.listener.address().clone())
    }

    /// What a server of another cluster on this host dials to reach this one.
    pub fn as_gateway(&self) -> Option<RemoteGateway> {
        let gateways = self.0.gateways.as_ref()?;
        let url = Url::new("nats", gateways.listener.dial_address());
        Some(RemoteGateway::new(&gateways.settings.load().options.name, [url]))
    }

    /// The other clusters that are dialled or have dialled in, by name.
    pub fn gateways(&self) -> Vec<GatewayStats> {
        self.0.gateways.as_ref().map(|gateways| gateways.stats()).unwrap_or_default()
    }

    /// Waits until this server has dialled at least `count` other clusters and knows their interest,
    /// and the servers that have dialled it know its own; or until the links close.
    pub async fn wait_for_gateways(&self, count: usize) {
        match &self.0.gateways {
            _ if count == 0 => {}
            Some(gateways) => {
                self.wait_for(gateways.changed.subscribe(), || gateways.linked(count)).await;
            }
            None => self.0.shared.ended().await,
        }
    }
}

impl Gateways {
    /// All the links, if at least `count` were dialled.
    fn linked(&self, count: usize) -> Option<Vec<Arc<Link>>> {
        let directory = self.directory.lock();
        let outbound = || directory.remotes.values().filter_map(|remote| remote.link());
        (outbound().count() >= count)
            .then(|| outbound().chain(directory.inbound()).cloned().collect())
    }

    fn stats(&self) -> Vec<GatewayStats> {
        let (settings, directory) = (self.settings.load(), self.directory.lock());
        let callers = directory.inbound().map(|link| &link.peer().cluster);
        let names: BTreeSet<_> = directory.remotes.keys().chain(callers).collect();
        let gather = |name: &String| {
            let outbound = directory.remotes.get(name).and_then(|remote| remote.link().cloned());
            let inbound: Vec<Arc<Link>> = directory.inbound_from(name).cloned().collect();
            (name.clone(), self.addresses_of(&directory, name), outbound, inbound)
        };
        let all: Vec<_> = names.into_iter().map(gather).collect();
        // A link's figures take its own locks.
        drop(directory);
        all.into_iter()
            .map(|(name, addresses, outbound, inbound)| GatewayStats {
                configured: settings.remote(&name).is_some(),
                outbound: outbound.map(|link| link.stats()),
                inbound: inbound.iter().map(|link| link.stats()).collect(),
                addresses,
                name,
            })
            .collect()
    }
}
