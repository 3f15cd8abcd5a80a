//! `/leafz`: the links to leaf nodes and hubs.

use gnatwire_cluster::{LinkKind, LinkStats};
use jiff::Timestamp;
use serde::Serialize;

use super::Link;
use crate::Monitor;
use crate::params::Params;
use crate::reports::Listing;

/// What [`Monitor::leafz`] shows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeafzOptions {
    /// What is shown of the peers' subscriptions.
    pub subscriptions: Listing,
    /// Only the links of this account.
    pub account: Option<String>,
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

impl LeafzOptions {
    pub(crate) fn parse(params: &Params) -> Result<Self, String> {
        Ok(Self {
            subscriptions: Listing::parse(params)?,
            account: params.text(&["acc", "account"]),
        })
    }
}

impl Monitor {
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
}
