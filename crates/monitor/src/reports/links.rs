//! `/routez`, `/gatewayz` and `/leafz`, and the links' part of `/varz`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use gnatwire_cluster::{LinkKind, LinkStats, Links, PeerInterest};
use gnatwire_transport::Address;
use jiff::Timestamp;
use serde::Serialize;

use super::{Listing, Permission, Subscription};
use crate::params::Params;
use crate::{Monitor, format};

/// What [`Monitor::routez`] shows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RoutezOptions {
    /// What is shown of the peers' subscriptions.
    pub subscriptions: Listing,
}

/// What [`Monitor::leafz`] shows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeafzOptions {
    /// What is shown of the peers' subscriptions.
    pub subscriptions: Listing,
    /// Only the links of this account.
    pub account: Option<String>,
}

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

/// The routes to other servers of the cluster.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Routez {
    /// The server's id.
    pub server_id: String,
    /// When the report was made.
    pub now: Timestamp,
    /// The server's name.
    pub server_name: String,
    /// How many there are.
    pub num_routes: usize,
    /// Each of them.
    pub routes: Vec<Route>,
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

/// The links to leaf nodes and hubs.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Leafz {
    /// The server's id.
    pub server_id: String,
    /// When the report was made.
    pub now: Timestamp,
    /// The server's name.
    pub server_name: String,
    /// How many there are.
    pub leafnodes: usize,
    /// Each of them.
    pub leafs: Vec<Leaf>,
}

/// What every kind of link has.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// The peer's address.
    pub ip: IpAddr,
    /// Its port.
    pub port: u16,
    /// When it was made.
    pub start: Timestamp,
    /// When it last carried more than a ping.
    pub last_activity: Timestamp,
    /// The latest round-trip time.
    #[serde(skip_serializing_if = "format::is_default", serialize_with = "format::as_rtt")]
    pub rtt: Option<Duration>,
    /// How long it has been open.
    #[serde(serialize_with = "format::as_uptime")]
    pub uptime: Duration,
    /// How long it has carried nothing.
    #[serde(serialize_with = "format::as_uptime")]
    pub idle: Duration,
    /// Messages received.
    pub in_msgs: u64,
    /// Messages sent.
    pub out_msgs: u64,
    /// Header and payload bytes received.
    pub in_bytes: u64,
    /// Header and payload bytes sent.
    pub out_bytes: u64,
    /// How many subscriptions the peer has announced.
    pub subscriptions: usize,
    /// Their subjects.
    #[serde(skip_serializing_if = "format::is_default")]
    pub subscriptions_list: Vec<String>,
    /// The same with their accounts and queue groups.
    #[serde(skip_serializing_if = "format::is_default")]
    pub subscriptions_list_detail: Vec<Subscription>,
    /// Its TLS version.
    #[serde(skip_serializing_if = "format::is_default")]
    pub tls_version: Option<String>,
    /// Its cipher suite.
    #[serde(skip_serializing_if = "format::is_default")]
    pub tls_cipher_suite: Option<String>,
}

/// One route. There is a pool of them to each server.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Route {
    /// This server's number for it.
    pub rid: u64,
    /// The peer's id.
    pub remote_id: String,
    /// Its name.
    pub remote_name: String,
    /// Whether this server dialled.
    pub did_solicit: bool,
    /// Whether it did so because of its settings.
    pub is_configured: bool,
    /// Its figures.
    #[serde(flatten)]
    pub link: Link,
    /// Bytes that wait to be sent.
    pub pending_size: usize,
    /// The account that has it to itself.
    #[serde(skip_serializing_if = "format::is_default")]
    pub account: Option<String>,
    /// How this server compresses on it.
    pub compression: &'static str,
    /// What may come over it.
    #[serde(skip_serializing_if = "format::is_default")]
    pub import: Option<Permission>,
    /// What may go over it.
    #[serde(skip_serializing_if = "format::is_default")]
    pub export: Option<Permission>,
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

/// One leaf link.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Leaf {
    /// This server's number for it.
    pub id: u64,
    /// The peer's name.
    pub name: String,
    /// Whether this server is the leaf.
    pub is_spoke: bool,
    /// The account that it carries.
    pub account: String,
    /// Its figures.
    #[serde(flatten)]
    pub link: Link,
    /// How this server compresses on it.
    pub compression: &'static str,
}

/// Where a server listens for gateways or leaf nodes.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LinkPort {
    /// For gateways, its cluster's name.
    #[serde(skip_serializing_if = "format::is_default")]
    pub name: Option<String>,
    /// The host.
    pub host: String,
    /// The port.
    pub port: u16,
}

/// Where a server listens for routes.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClusterPort {
    /// Its cluster's name.
    pub name: Option<String>,
    /// The host.
    pub addr: String,
    /// The port.
    pub cluster_port: u16,
    /// The routes that it is configured with, as `HOST:PORT`.
    #[serde(skip_serializing_if = "format::is_default")]
    pub urls: Vec<String>,
}

/// The links' part of [`Varz`](super::Varz).
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LinkSummary {
    /// The port for routes.
    #[serde(skip_serializing_if = "format::is_default")]
    pub cluster: Option<ClusterPort>,
    /// The port for gateways.
    #[serde(skip_serializing_if = "format::is_default")]
    pub gateway: Option<LinkPort>,
    /// The port for leaf nodes.
    #[serde(skip_serializing_if = "format::is_default")]
    pub leaf: Option<LinkPort>,
    /// How many routes are up.
    pub routes: usize,
    /// How many servers those lead to.
    pub remotes: usize,
    /// How many leaf links are up.
    pub leafnodes: usize,
}

impl RoutezOptions {
    pub(crate) fn parse(params: &Params) -> Result<Self, String> {
        Ok(Self { subscriptions: Listing::parse(params)? })
    }
}

impl LeafzOptions {
    pub(crate) fn parse(params: &Params) -> Result<Self, String> {
        Ok(Self {
            subscriptions: Listing::parse(params)?,
            account: params.text(&["acc", "account"]),
        })
    }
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
    /// The routes to other servers of the cluster.
    pub fn routez(&self, options: &RoutezOptions) -> Routez {
        let route = |link: LinkStats| Route {
            rid: link.peer.link,
            remote_id: link.peer.server_id.clone(),
            remote_name: link.peer.server_name.clone(),
            did_solicit: link.peer.dialled,
            is_configured: link.peer.configured,
            link: self.link(&link, options.subscriptions),
            pending_size: link.pending_bytes,
            account: link.peer.account.clone(),
            compression: link.compression.as_str(),
            import: Permission::of(&link.import),
            export: Permission::of(&link.export),
        };
        let routes: Vec<_> = self.links_of(LinkKind::Route).map(route).collect();
        let (server_id, server_name, now) = self.heading();
        Routez { server_id, server_name, now, num_routes: routes.len(), routes }
    }

    /// The links to leaf nodes and hubs.
    pub fn leafz(&self, options: &LeafzOptions) -> Leafz {
        let is_wanted =
            |link: &LinkStats| options.account.is_none() || options.account == link.peer.account;
        let leaf = |link: LinkStats| Leaf {
            id: link.peer.link,
            name: link.peer.server_name.clone(),
            is_spoke: link.peer.is_hub,
            account: link.peer.account.clone().unwrap_or_default(),
            link: self.link(&link, options.subscriptions),
            compression: link.compression.as_str(),
        };
        let leafs: Vec<_> = self.links_of(LinkKind::Leaf).filter(is_wanted).map(leaf).collect();
        let (server_id, server_name, now) = self.heading();
        Leafz { server_id, server_name, now, leafnodes: leafs.len(), leafs }
    }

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

    pub(super) fn link_summary(&self) -> LinkSummary {
        let links = self.links();
        let cluster = |at: Address| ClusterPort {
            name: links.and_then(Links::cluster_name),
            addr: at.host,
            cluster_port: at.port,
            urls: links
                .into_iter()
                .flat_map(Links::configured_routes)
                .map(|at| at.to_string())
                .collect(),
        };
        LinkSummary {
            cluster: links.and_then(Links::route_address).map(cluster),
            gateway: links.and_then(own_gateway),
            leaf: links.and_then(Links::leaf_address).map(|at| LinkPort {
                name: None,
                host: at.host,
                port: at.port,
            }),
            routes: self.links_of(LinkKind::Route).count(),
            remotes: links.map_or(0, |links| links.servers().len()),
            leafnodes: self.links_of(LinkKind::Leaf).count(),
        }
    }

    pub(crate) fn links_of(&self, kind: LinkKind) -> impl Iterator<Item = LinkStats> {
        self.links().into_iter().flat_map(Links::links).filter(move |link| link.peer.kind == kind)
    }

    fn heading(&self) -> (String, String, Timestamp) {
        (self.broker().id().to_owned(), self.broker().name().to_owned(), Timestamp::now())
    }

    fn interest(&self, link: &LinkStats, is_wanted: bool) -> impl Iterator<Item = PeerInterest> {
        self.links()
            .filter(|_| is_wanted)
            .into_iter()
            .flat_map(|links| links.interest(link.peer.link))
    }

    fn link(&self, link: &LinkStats, listing: Listing) -> Link {
        let (LinkStats { peer, traffic, .. }, now) = (link, SystemTime::now());
        let detail = |it: PeerInterest| Subscription {
            account: it.account,
            subject: it.filter.to_string(),
            qgroup: it.queue,
            sid: String::new(),
            msgs: None,
            max: None,
            cid: Some(peer.link),
        };
        Link {
            ip: peer.address.ip(),
            port: peer.address.port(),
            start: format::timestamp(link.started),
            last_activity: format::timestamp(link.last_activity),
            rtt: link.rtt,
            uptime: format::between(link.started, now),
            idle: format::between(link.last_activity, now),
            in_msgs: traffic.in_msgs,
            out_msgs: traffic.out_msgs,
            in_bytes: traffic.in_bytes,
            out_bytes: traffic.out_bytes,
            subscriptions: link.subscriptions,
            subscriptions_list: self
                .interest(link, listing == Listing::Subjects)
                .map(|it| it.filter.to_string())
                .collect(),
            subscriptions_list_detail: self
                .interest(link, listing == Listing::Detail)
                .map(detail)
                .collect(),
            tls_version: peer.tls.as_ref().map(|tls| tls.version.clone()),
            tls_cipher_suite: peer.tls.as_ref().map(|tls| tls.cipher.clone()),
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

fn own_gateway(links: &Links) -> Option<LinkPort> {
    let at = links.gateway_address()?;
    Some(LinkPort { name: links.cluster_name(), host: at.host, port: at.port })
}
