//! The deployments that every check runs on.

use Make::{Gnatwire as RUST, NatsServer as GO};
use Transport::{S2, Tcp, Tls, WebSocket};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Make {
    Gnatwire,
    NatsServer,
}

impl Make {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Gnatwire => "gnatwire",
            Self::NatsServer => "nats-server",
        }
    }
}

/// What a leaf link runs over.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Transport {
    /// The defaults, which on loopback mean S2 frames around bytes that are left as they are.
    Tcp,
    Tls,
    WebSocket,
    /// Compressed on both sides, through a relay that counts bytes.
    S2,
}

/// One server. Those of a site form a cluster, whose first is the seed. Sites are joined by
/// gateways, unless they are leaves.
#[derive(Debug)]
pub(super) struct Member {
    pub(super) make: Make,
    pub(super) site: &'static str,
    /// The place in the plan of the server that it is a leaf of.
    pub(super) hub: Option<(usize, Transport)>,
    pub(super) compresses_routes: bool,
}

const fn server(make: Make, site: &'static str) -> Member {
    Member { make, site, hub: None, compresses_routes: false }
}

const fn compressing(make: Make, site: &'static str) -> Member {
    Member { compresses_routes: true, ..server(make, site) }
}

const fn leaf(make: Make, site: &'static str, hub: usize, transport: Transport) -> Member {
    Member { hub: Some((hub, transport)), ..server(make, site) }
}

/// Servers start in this order.
pub(super) const PLANS: &[(&str, &[Member])] = &[
    ("cluster: gnatwire joins a Go one", &[server(GO, "a"), server(GO, "a"), server(RUST, "a")]),
    ("cluster: Go joins a gnatwire one", &[server(RUST, "a"), server(RUST, "a"), server(GO, "a")]),
    ("cluster: gnatwire seeds Go", &[server(RUST, "a"), server(GO, "a"), server(GO, "a")]),
    ("cluster: Go seeds gnatwire", &[server(GO, "a"), server(RUST, "a"), server(RUST, "a")]),
    ("cluster: S2", &[compressing(GO, "a"), compressing(RUST, "a"), compressing(GO, "a")]),
    ("gateway: gnatwire dials Go", &[server(GO, "a"), server(GO, "a"), server(RUST, "b")]),
    ("gateway: Go dials gnatwire", &[server(RUST, "a"), server(RUST, "a"), server(GO, "b")]),
    ("gateway: Go introduces", &[server(GO, "a"), server(RUST, "b"), server(GO, "c")]),
    ("gateway: gnatwire introduces", &[server(RUST, "a"), server(GO, "b"), server(GO, "c")]),
    ("leaf: of a Go hub", &[server(GO, "hub"), leaf(RUST, "edge", 0, Tcp)]),
    ("leaf: of a gnatwire hub", &[server(RUST, "hub"), leaf(GO, "edge", 0, Tcp)]),
    ("leaf: TLS to a Go hub", &[server(GO, "hub"), leaf(RUST, "edge", 0, Tls)]),
    ("leaf: TLS to a gnatwire hub", &[server(RUST, "hub"), leaf(GO, "edge", 0, Tls)]),
    ("leaf: WebSocket to a Go hub", &[server(GO, "hub"), leaf(RUST, "edge", 0, WebSocket)]),
    ("leaf: WebSocket to a gnatwire hub", &[server(RUST, "hub"), leaf(GO, "edge", 0, WebSocket)]),
    ("leaf: S2 to a Go hub", &[server(GO, "hub"), leaf(RUST, "edge", 0, S2)]),
    ("leaf: S2 to a gnatwire hub", &[server(RUST, "hub"), leaf(GO, "edge", 0, S2)]),
    ("leaf: a chain", &[server(GO, "hub"), leaf(RUST, "region", 0, Tcp), leaf(GO, "edge", 1, Tcp)]),
    (
        "leaf: on each server of a mixed cluster",
        &[server(GO, "a"), server(RUST, "a"), leaf(RUST, "x", 0, Tcp), leaf(GO, "y", 1, Tcp)],
    ),
    (
        "all three kinds of link",
        &[
            server(GO, "a"),
            server(RUST, "a"),
            server(RUST, "b"),
            server(GO, "b"),
            leaf(RUST, "x", 0, Tcp),
            leaf(GO, "y", 2, Tcp),
        ],
    ),
];
