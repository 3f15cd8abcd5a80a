//! What the reports on links have in common, and the links' part of `/varz`.

mod gatewayz;
mod leafz;
mod routez;

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use gnatwire_cluster::{LinkKind, LinkStats, Links, PeerInterest};
use gnatwire_transport::Address;
use jiff::Timestamp;
use serde::Serialize;

pub use self::gatewayz::{Gateway, GatewayAccount, GatewayConnection, Gatewayz, GatewayzOptions};
pub use self::leafz::{Leaf, Leafz, LeafzOptions};
pub use self::routez::{Route, Routez, RoutezOptions};
use super::{Listing, Subscription};
use crate::{Monitor, format};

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

impl Monitor {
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
}

fn own_gateway(links: &Links) -> Option<LinkPort> {
    let at = links.gateway_address()?;
    Some(LinkPort { name: links.cluster_name(), host: at.host, port: at.port })
}
