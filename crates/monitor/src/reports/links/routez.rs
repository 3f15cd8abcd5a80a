//! `/routez`: the routes to the other servers of the cluster.

use gnatwire_cluster::{LinkKind, LinkStats};
use jiff::Timestamp;
use serde::Serialize;

use super::Link;
use crate::params::Params;
use crate::reports::{Listing, Permission};
use crate::{Monitor, format};

/// What [`Monitor::routez`] shows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RoutezOptions {
    /// What is shown of the peers' subscriptions.
    pub subscriptions: Listing,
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

impl RoutezOptions {
    pub(crate) fn parse(params: &Params) -> Result<Self, String> {
        Ok(Self { subscriptions: Listing::parse(params)? })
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
}
