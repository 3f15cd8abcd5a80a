//! What the monitoring endpoints show. Fields have nats-server's names, and serialize to its JSON.

mod accounts;
mod connz;
mod healthz;
#[cfg(feature = "jetstream")]
mod jsz;
#[cfg(feature = "cluster")]
mod links;
mod subsz;
mod varz;

pub use accounts::{
    AccountDetail, AccountStat, Accountz, Accstatz, DestinationDetail, ExportDetail, Flow,
    ImportDetail,
};
pub(crate) use connz::transport;
pub use connz::{Connection, Connz, ConnzOptions, Listing, Sort, State};
use gnatwire_core::access::{Entry, Rule};
pub use healthz::{Health, HealthError, HealthzOptions, Part, Scope};
#[cfg(feature = "jetstream")]
pub use jsz::{
    AccountUse, JetStreamConfig, JetStreamStats, JetStreamSummary, Jsz, JszOptions, Meta,
    StreamDetail,
};
#[cfg(feature = "cluster")]
pub use links::{
    ClusterPort, Gateway, GatewayAccount, GatewayConnection, Gatewayz, GatewayzOptions, Leaf,
    Leafz, LeafzOptions, Link, LinkPort, LinkSummary, Route, Routez, RoutezOptions,
};
use serde::Serialize;
pub use subsz::{Subscription, Subsz, SubszOptions};
pub use varz::{Varz, WebSocketPort};

use crate::format;

/// The size of a page, unless another is asked for.
const PAGE: usize = 1024;

/// Why a report cannot be made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server has no account of this name.
    #[error("Account {0} does not exist")]
    UnknownAccount(String),
}

/// One side of a set of permissions.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Permission {
    /// What is allowed, if not everything.
    #[serde(skip_serializing_if = "format::is_default")]
    pub allow: Option<Vec<String>>,
    /// What is refused even so.
    #[serde(skip_serializing_if = "format::is_default")]
    pub deny: Vec<String>,
}

impl Permission {
    /// `None` if `rule` refuses nothing.
    pub(crate) fn of(rule: &Rule) -> Option<Self> {
        let texts = |entries: &Vec<Entry>| entries.iter().map(Entry::to_string).collect();
        (!rule.is_open())
            .then(|| Self { allow: rule.allow.as_ref().map(texts), deny: texts(&rule.deny) })
    }
}
