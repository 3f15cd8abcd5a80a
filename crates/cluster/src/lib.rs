//! Links between NATS servers, on nats-server's own wire: a gnatwire broker can join a cluster of
//! either kind of server, be a gateway to one, or be its leaf or its hub.
//!
//! | Module | Joins | Set up with |
//! |---|---|---|
//! | [`route`] | The servers of one cluster, in a full mesh | [`RouteOptions`] |
//! | [`gateway`] | Clusters, into a super-cluster | [`GatewayOptions`] |
//! | [`leaf`] | One account of an edge server to a hub | [`LeafOptions`] |
//!
//! [`Links`] shows the state and the events of all three. Whatever its kind, a link
//! tells its peer what is subscribed to behind it, and carries only messages that somebody wants, one
//! copy of each. The `gnatwire` crate's builder takes the options, and runs the links.

mod dial;
mod door;
mod error;
mod event;
mod expected;
pub mod gateway;
pub mod leaf;
mod link;
mod links;
mod options;
mod reason;
pub mod route;
mod s2;
mod shared;
mod snapshot;
mod wire;

pub use error::Error;
pub use event::{Event, Events};
pub use gateway::{GatewayOptions, GatewayStats, RemoteGateway};
pub use leaf::LeafOptions;
pub use links::Links;
#[doc(hidden)]
pub use links::{ClientAddresses, Prepared};
pub use options::{Authorization, Compression, Options, OptionsError, Tuning};
pub use reason::Reason;
pub use route::RouteOptions;
pub use snapshot::{ClusterMember, LinkKind, LinkStats, Peer, PeerInterest};
