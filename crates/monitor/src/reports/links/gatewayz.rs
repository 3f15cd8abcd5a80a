//! `/gatewayz`: the links to other clusters.

use std::collections::BTreeMap;

use gnatwire_cluster::{LinkKind, LinkStats};
use jiff::Timestamp;
use serde::Serialize;

use super::{Link, LinkPort, own_gateway};
use crate::params::Params;
use crate::reports::Listing;
use crate::{Monitor, format};

/// What [`Monitor::gatewayz`] shows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GatewayzOptions {
    /// What is shown of the peers' subscriptions.
    pub subscriptions: Listing,
    /// Only the links to this cluster.
    pub name: Option<String>,
    /// Whether the accounts with interest are listed.
    pub accounts: bool,
    /// Lists only this account.
    pub account_name: Option<String>,
}

/// The links to other clusters.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Gatewayz {
    /// The server's id.
    pub server_id: String,
    /// When the report was made.
    pub now: Timestamp,
    /// The server's name.
    pub server_name: String,
    /// Where this server listens for them.
    #[serde(flatten)]
    pub own: Option<LinkPort>,
    /// Those that it has dialled, by cluster.
    pub outbound_gateways: BTreeMap<String, Gateway>,
    /// Those that it has accepted.
    pub inbound_gateways: BTreeMap<String, Vec<Gateway>>,
}

/// One link to another cluster.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Gateway {
    /// Whether the settings name that cluster.
    pub configured: bool,
    /// Its connection.
    pub connection: GatewayConnection,
    /// The accounts with interest behind it.
    #[serde(skip_serializing_if = "format::is_default")]
    pub accounts: Vec<GatewayAccount>,
}

/// A gateway's connection.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GatewayConnection {
    /// This server's number for it.
    pub cid: u64,
    /// The peer's id.
    pub name: String,
    /// Its figures.
    #[serde(flatten)]
    pub link: Link,
    /// Bytes that wait to be sent.
    pub pending_bytes: usize,
}

/// An account's interest behind a gateway.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GatewayAccount {
    /// The account.
    pub name: String,
    /// Its subscriptions.
    pub num_subs: usize,
    /// Those of them in queue groups.
    pub num_queue_subs: usize,
}

impl GatewayzOptions {
    pub(crate) fn parse(params: &Params) -> Result<Self, String> {
        Ok(Self {
            subscriptions: Listing::parse(params)?,
            name: params.text(&["gw_name", "name"]),
            accounts: params.switch(&["accs", "accounts"])?,
            account_name: params.text(&["acc_name", "account_name"]),
        })
    }
}

impl Monitor {
    /// The links to other clusters.
    pub fn gatewayz(&self, options: &GatewayzOptions) -> Gatewayz {
        let (mut outbound_gateways, mut inbound_gateways) =
            (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        let is_wanted =
            |link: &LinkStats| options.name.as_ref().is_none_or(|name| *name == link.peer.cluster);
        for link in self.links_of(LinkKind::Gateway).filter(is_wanted) {
            let (name, gateway) = (link.peer.cluster.clone(), self.gateway(&link, options));
            match link.peer.dialled {
                true => drop(outbound_gateways.insert(name, gateway)),
                false => inbound_gateways.entry(name).or_default().push(gateway),
            }
        }
        let (server_id, server_name, now) = self.heading();
        Gatewayz {
            server_id,
            server_name,
            now,
            own: self.links().and_then(own_gateway),
            outbound_gateways,
            inbound_gateways,
        }
    }

    fn gateway(&self, link: &LinkStats, options: &GatewayzOptions) -> Gateway {
        let (peer, only, mut counts) =
            (&link.peer, options.account_name.as_ref(), BTreeMap::<_, (usize, usize)>::new());
        for interest in self.interest(link, options.accounts || only.is_some()) {
            if only.is_none_or(|name| *name == interest.account) {
                let (all, queued) = counts.entry(interest.account).or_default();
                (*all, *queued) = (*all + 1, *queued + usize::from(interest.queue.is_some()));
            }
        }
        let account =
            |(name, (num_subs, num_queue_subs))| GatewayAccount { name, num_subs, num_queue_subs };
        Gateway {
            configured: peer.configured,
            connection: GatewayConnection {
                cid: peer.link,
                name: peer.server_id.clone(),
                link: self.link(link, options.subscriptions),
                pending_bytes: link.pending_bytes,
            },
            accounts: counts.into_iter().map(account).collect(),
        }
    }
}
