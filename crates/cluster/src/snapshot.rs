//! Read-only views of links, for monitoring.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gnatwire_core::access::Rule;
use gnatwire_core::stats::{TlsInfo, Traffic};
use gnatwire_subject::Filter;

use crate::Compression;

/// The three kinds of link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LinkKind {
    /// To a server of the same cluster.
    Route,
    /// To a server of another cluster.
    Gateway,
    /// Between a leaf node and its hub.
    Leaf,
}

impl fmt::Display for LinkKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Route => "Route",
            Self::Gateway => "Gateway",
            Self::Leaf => "Leafnode",
        })
    }
}

/// The other end of a link, as the handshake showed it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peer {
    /// This server's number for the link.
    pub link: u64,
    /// The kind of link.
    pub kind: LinkKind,
    /// The peer's id.
    pub server_id: String,
    /// Its name.
    pub server_name: String,
    /// The name of its cluster, or nothing.
    pub cluster: String,
    /// The nats-server release that it is, or whose API it serves.
    pub version: String,
    /// The far end of the connection.
    pub address: SocketAddr,
    /// Whether this server dialled.
    pub dialled: bool,
    /// Whether it dialled because the settings say so, and not because of gossip.
    pub configured: bool,
    /// For a leaf link, whether this server is the leaf and the peer its hub.
    pub is_hub: bool,
    /// The one account that the link carries, if it carries just one.
    pub account: Option<String>,
    /// The TLS version and cipher suite, if there is TLS.
    pub tls: Option<TlsInfo>,
    /// Whether the link runs over WebSocket.
    pub websocket: bool,
}

/// A link that is up.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkStats {
    /// Who is at its other end.
    pub peer: Arc<Peer>,
    /// When it came up.
    pub started: SystemTime,
    /// When a message or a change of interest last crossed it.
    pub last_activity: SystemTime,
    /// The latest round-trip time.
    pub rtt: Option<Duration>,
    /// How this server compresses what it sends.
    pub compression: Compression,
    /// The bytes that wait to be sent.
    pub pending_bytes: usize,
    /// What it has carried.
    pub traffic: Traffic,
    /// How many subscriptions the peer has announced.
    pub subscriptions: usize,
    /// What may come over it.
    pub import: Rule,
    /// What may go over it.
    pub export: Rule,
}

/// A subscription that a peer has announced.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct PeerInterest {
    /// Its account, which this server may not have.
    pub account: String,
    /// The subjects.
    pub filter: Filter,
    /// Its queue group.
    pub queue: Option<String>,
    /// How many members that group has behind the link; 1 without a group.
    pub weight: u32,
    /// The cluster of the leaf that it comes from.
    pub origin: Option<String>,
}

/// Another server of the cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterMember {
    /// Its id, which is new each time that it starts.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Whether all the routes to it are up: the pool, and those of pinned accounts.
    pub is_complete: bool,
    /// Whether it is in lame duck mode.
    pub is_lame_duck: bool,
    /// Where its clients connect, if it says.
    pub connect_urls: Vec<String>,
    /// Where its WebSocket clients connect.
    pub ws_connect_urls: Vec<String>,
    /// Where it accepts gateways.
    pub gateway_url: Option<String>,
    /// Where it accepts leaf nodes.
    pub leaf_urls: Vec<String>,
}
