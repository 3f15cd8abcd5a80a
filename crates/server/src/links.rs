//! Links to other servers, gnatwire's or nats-server's. The builder's
//! [`cluster`](crate::ServerBuilder::cluster), [`gateway`](crate::ServerBuilder::gateway) and
//! [`leafnodes`](crate::ServerBuilder::leafnodes) set them up, and [`Server::links`] follows them.
//!
//! ```
//! use gnatwire::Server;
//! use gnatwire::links::RouteOptions;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let routes = RouteOptions::new("127.0.0.1:0".parse()?).name("east");
//! let seed = Server::builder().cluster(routes.clone()).start().await?;
//! let url = seed.links().route_url().ok_or("no cluster")?;
//! let other = Server::builder().cluster(routes.route(url)).start().await?;
//! other.links().wait_for_servers(1).await;
//!
//! let mut orders = other.client().subscribe("orders.*").await?;
//! other.links().flush().await;
//! seed.client().publish("orders.new", "1 teapot").await?;
//! assert_eq!(orders.next().await.unwrap()?.payload, "1 teapot");
//! # Ok(()) }
//! ```

use std::sync::Arc;

pub use gnatwire_cluster::gateway::GatewayStats;
pub use gnatwire_cluster::leaf::{Credentials, Remote};
pub use gnatwire_cluster::{
    Authorization, ClusterMember, Compression, Error, Event, Events, GatewayOptions, LeafOptions,
    LinkKind, LinkStats, Links, Options, OptionsError, Peer, PeerInterest, Reason, RemoteGateway,
    RouteOptions, Tuning,
};
use gnatwire_cluster::{ClientAddresses, Prepared};
use gnatwire_transport::Address;
pub use gnatwire_transport::{Url, UrlError, WebSocketRequest};

use crate::Server;
use crate::listen::{LeafDoor, ListenOptions, Listeners, Port, advertised};

impl Server {
    /// Its links to other servers: their addresses, their state and their events.
    pub fn links(&self) -> &Links {
        &self.links
    }

    pub(crate) fn prepare_links(
        &self,
        options: Options,
        next: &ListenOptions,
    ) -> Result<Prepared, Error> {
        self.links.prepare(options, client_addresses(&self.listeners, next))
    }

    /// Where the WebSocket listener sends leaf nodes, if the server takes any.
    pub(crate) fn leaf_door(&self) -> Option<LeafDoor> {
        let door = Some(self.links.leaf_door()).filter(|door| door.is_open())?;
        Some(Arc::new(move |stream, peer, names_user| door.accept(stream, peer, names_user)))
    }
}

/// Where clients are told that the server is, under the settings `listening`.
pub(crate) fn client_addresses(
    listeners: &Listeners,
    listening: &ListenOptions,
) -> ClientAddresses {
    let told = |port: Option<&Port>, advertise: Option<&Address>| {
        port.map(|port| advertised(&port.listener, advertise)).into_iter().collect()
    };
    let websocket = listening.websocket.as_ref().and_then(|options| options.advertise.as_ref());
    let mut addresses = ClientAddresses::default();
    addresses.tcp = told(listeners.clients(), listening.advertise.as_ref());
    addresses.websocket = told(listeners.websocket(), websocket);
    addresses
}

/// Tells `links` which accounts have JetStream here. They look again each time that this is called.
#[cfg(feature = "jetstream")]
pub(crate) fn tell_of_jetstream(links: &Links, jetstream: &Arc<gnatwire_jetstream::JetStream>) {
    let jetstream = Arc::downgrade(jetstream);
    links.set_local_jetstream(move |name| jetstream.upgrade().is_some_and(|js| js.serves(name)));
}
