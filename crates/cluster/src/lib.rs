//! Links between NATS servers, on nats-server's own wire: a gnatwire broker can join a cluster of
//! either kind of server, be a gateway to one, or be its leaf or its hub.
//!
//! | Module | Joins | Set up with |
//! |---|---|---|
//! | [`route`] | The servers of one cluster, in a full mesh | [`RouteOptions`] |
//! | [`gateway`] | Clusters, into a super-cluster | [`GatewayOptions`] |
//! | [`leaf`] | One account of an edge server to a hub | [`LeafOptions`] |
//!
//! [`Links`] runs all three for one [`Broker`](gnatwire_core::Broker). Whatever its kind, a link
//! tells its peer what is subscribed to behind it, and carries only messages that somebody wants, one
//! copy of each. Most programs want the `gnatwire` crate, whose builder takes the same options.
//!
//! ```
//! use gnatwire_cluster::{Links, Options, RouteOptions};
//! use gnatwire_core::Broker;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (a, b) = (Broker::new(Default::default())?, Broker::new(Default::default())?);
//! let routes = RouteOptions::new("127.0.0.1:0".parse()?).name("east");
//! let mut options = Options::default();
//! options.cluster = Some(routes.clone());
//! let seed = Links::start(&a, options.clone(), Default::default()).await?;
//!
//! options.cluster = seed.route_url().map(|url| routes.route(url));
//! let joiner = Links::start(&b, options, Default::default()).await?;
//! joiner.wait_for_servers(1).await;
//! assert_eq!(joiner.servers()[0].id, a.id());
//! # joiner.shutdown().await;
//! # seed.shutdown().await;
//! # Ok(()) }
//! ```

mod dial;
mod door;
mod error;
mod event;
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
pub use links::{ClientAddresses, Links, Prepared};
pub use options::{Authorization, Compression, Options, OptionsError, Tuning};
pub use reason::Reason;
pub use route::RouteOptions;
pub use snapshot::{LinkKind, LinkStats, Peer, PeerInterest, Server};
