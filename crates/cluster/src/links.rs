//! The handle on all of a server's links.

use std::fmt;
use std::sync::Arc;

use gnatwire_core::stats::Traffic;
use gnatwire_core::{Broker, Topology};
use gnatwire_transport::{Address, Url};
use tokio::sync::watch;

use crate::gateway::{self, Gateways};
use crate::leaf::{self, Leaves};
use crate::link::{self, Link};
use crate::route::{self, Routes};
use crate::shared::Shared;
use crate::{ClusterMember, Error, Events, LinkStats, Options, OptionsError, PeerInterest};

/// Where this server's own clients connect. The other servers of its cluster pass that on to theirs,
/// for failing over. A host that means "every interface" becomes the address that routes use.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientAddresses {
    /// For clients on TCP.
    pub tcp: Vec<Address>,
    /// For clients on WebSocket.
    pub websocket: Vec<Address>,
}

/// A broker's routes, gateways and leaf connections. Clones are handles on the same ones.
///
/// They run until their server stops.
#[derive(Clone)]
pub struct Links(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) shared: Arc<Shared>,
    /// The name that the settings give the cluster.
    name: Option<String>,
    pub(crate) routes: Option<Arc<Routes>>,
    pub(crate) gateways: Option<Arc<Gateways>>,
    pub(crate) leaves: Arc<Leaves>,
}

impl Links {
    /// Opens the ports, and starts dialling. It does not wait for any peer.
    ///
    /// ```
    /// use gnatwire_cluster::{Links, Options, RouteOptions};
    /// use gnatwire_core::Broker;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (a, b) = (Broker::new(Default::default())?, Broker::new(Default::default())?);
    /// let routes = RouteOptions::new("127.0.0.1:0".parse()?).name("east");
    /// let mut options = Options::default();
    /// options.cluster = Some(routes.clone());
    /// let seed = Links::start(&a, options.clone(), Default::default()).await?;
    ///
    /// options.cluster = seed.route_url().map(|url| routes.route(url));
    /// let joiner = Links::start(&b, options, Default::default()).await?;
    /// joiner.wait_for_servers(1).await;
    /// assert_eq!(joiner.servers()[0].id, a.id());
    /// # joiner.shutdown().await;
    /// # seed.shutdown().await;
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    /// Outside a tokio runtime. The runtime needs its timer and I/O enabled.
    #[doc(hidden)]
    pub async fn start(
        broker: &Broker,
        options: Options,
        clients: ClientAddresses,
    ) -> Result<Self, Error> {
        options.validate()?;
        let (shared, name) = (Shared::new(broker, clients), options.cluster_name());
        shared.cluster.send_modify(|cluster| cluster.name = name.unwrap_or_default().to_owned());
        let routes = match options.cluster.clone() {
            Some(cluster) => Some(Routes::bind(&shared, cluster, name).await?),
            None => None,
        };
        let gateways = match options.gateway.clone() {
            Some(gateway) => Some(Gateways::bind(&shared, gateway).await?),
            None => None,
        };
        let leaves = Leaves::bind(&shared, options.leaf.clone()).await?;

        if let Some(gateways) = &gateways {
            shared.gateways.get_or_init(|| Arc::downgrade(gateways));
        }
        if let (None, Some(name)) = (&routes, name) {
            let mut topology = Topology::default();
            name.clone_into(&mut topology.cluster);
            broker.set_topology(topology);
        }
        let mut changes = broker.changes();
        routes.iter().for_each(Routes::start);
        gateways.iter().for_each(Gateways::start);
        leaves.start();
        let links = Self(Arc::new(Parts {
            shared,
            name: name.map(str::to_owned),
            routes,
            gateways,
            leaves,
        }));
        let follower = links.clone();
        links.0.shared.spawn(async move {
            while !follower.0.shared.broker.is_closed() && changes.changed().await.is_ok() {
                follower.refresh();
            }
            follower.close();
        });
        Ok(links)
    }

    /// Checks new settings and reads their files. Nothing changes until [`Prepared::apply`].
    ///
    /// Ports and the cluster's name cannot change. Routes are made anew when their pool, their pinned
    /// accounts or their compression change, or TLS is turned on or off.
    #[doc(hidden)]
    pub fn prepare(&self, options: Options, clients: ClientAddresses) -> Result<Prepared, Error> {
        options.validate()?;
        let Parts { name, routes, gateways, leaves, .. } = &*self.0;
        OptionsError::unless_same("cluster", routes.is_some(), options.cluster.is_some())?;
        OptionsError::unless_same("gateway", gateways.is_some(), options.gateway.is_some())?;
        OptionsError::unless_same("cluster.name", name.as_deref(), options.cluster_name())?;
        let routes = routes.as_ref().zip(options.cluster);
        let gateways = gateways.as_ref().zip(options.gateway);
        Ok(Prepared {
            routes: routes.map(|(routes, options)| routes.prepare(options)).transpose()?,
            gateways: gateways.map(|(gateways, options)| gateways.prepare(options)).transpose()?,
            leaves: leaves.prepare(options.leaf)?,
            links: self.clone(),
            clients,
        })
    }

    /// Follows the links: first a [`LinkUp`](crate::Event::LinkUp) for each that is up, oldest
    /// first, and then all that happens.
    pub fn events(&self) -> Events {
        self.0.shared.events()
    }

    /// The links that are up, oldest first.
    pub fn links(&self) -> Vec<LinkStats> {
        self.0.shared.links().iter().map(|link| link.stats()).collect()
    }

    /// What the peer on a [link](crate::Peer::link) has subscribed to, in order.
    pub fn interest(&self, link: u64) -> Vec<PeerInterest> {
        self.0.shared.link(link).map(|link| link.interest()).unwrap_or_default()
    }

    /// What all links have carried, those that have ended included.
    pub fn traffic(&self) -> Traffic {
        self.0.shared.traffic()
    }

    /// The other servers of the cluster, by id.
    pub fn servers(&self) -> Vec<ClusterMember> {
        self.0.shared.cluster.borrow().servers.clone()
    }

    /// Waits until all the routes to at least `count` other servers are up and have exchanged
    /// their interest, or the links close.
    pub async fn wait_for_servers(&self, count: usize) {
        match &self.0.routes {
            _ if count == 0 => {}
            Some(routes) => self.wait_for(routes.changes(), || routes.complete(count)).await,
            None => self.0.shared.ended().await,
        }
    }

    /// Waits until `wanted`, which is asked after each of `changes`, gives links that then exchange
    /// their interest; or until the links close.
    pub(crate) async fn wait_for(
        &self,
        mut changes: watch::Receiver<()>,
        wanted: impl Fn() -> Option<Vec<Arc<Link>>>,
    ) {
        let exchanged = async {
            loop {
                let is_done = match wanted() {
                    Some(links) => link::exchange(&links).await,
                    None => false,
                };
                if is_done || changes.changed().await.is_err() {
                    break;
                }
            }
        };
        tokio::select! {
            () = exchanged => {}
            () = self.0.shared.ended() => {}
        }
    }

    /// The name of the cluster, if this server is in one.
    pub fn cluster_name(&self) -> Option<String> {
        Some(self.0.shared.cluster.borrow().name.clone()).filter(|name| !name.is_empty())
    }

    /// Where routes are accepted, with the port that is in use.
    pub fn route_address(&self) -> Option<Address> {
        self.0.routes.as_ref().map(|routes| routes.address().clone())
    }

    /// Where its settings say to dial for routes.
    #[doc(hidden)]
    pub fn configured_routes(&self) -> Vec<Address> {
        self.0.routes.iter().flat_map(|routes| routes.configured()).collect()
    }

    /// What another server on this host dials to join the cluster.
    pub fn route_url(&self) -> Option<Url> {
        self.0.routes.as_ref().map(|routes| Url::new("nats-route", routes.dial_address()))
    }

    /// Waits until the peer of each link that is up has applied the subscriptions made so far, and has
    /// routed the messages sent so far. It says nothing of the servers beyond those peers.
    pub async fn flush(&self) {
        link::exchange(&self.0.shared.links()).await;
    }

    /// Has the other servers stop offering this one to their clients, and stops offering it to its
    /// own. Links stay up. Call it before [`Broker::lame_duck`].
    #[doc(hidden)]
    pub fn lame_duck(&self) {
        self.0.shared.enter_lame_duck();
        self.refresh();
    }

    /// Frees the ports and tells every link to end, without waiting. Each still sends what it has.
    #[doc(hidden)]
    pub fn close(&self) {
        let Parts { shared, routes, gateways, leaves, .. } = &*self.0;
        routes.iter().for_each(|routes| routes.close());
        gateways.iter().for_each(|gateways| gateways.close());
        leaves.close();
        shared.close();
    }

    /// [Closes](Self::close) the links, and waits until every task has ended.
    #[doc(hidden)]
    pub async fn shutdown(&self) {
        self.close();
        self.0.shared.ended().await;
    }

    fn refresh(&self) {
        self.0.routes.iter().for_each(|routes| routes.refresh());
        self.0.shared.poke_links();
    }
}

impl fmt::Debug for Links {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Links").field("cluster", &self.cluster_name()).finish_non_exhaustive()
    }
}

/// New settings that have been checked, and can no longer fail.
#[must_use = "nothing changes until it is applied"]
pub struct Prepared {
    links: Links,
    clients: ClientAddresses,
    routes: Option<route::Prepared>,
    gateways: Option<gateway::Prepared>,
    leaves: leaf::Prepared,
}

impl Prepared {
    /// Puts them in force. Links that are up follow in a moment.
    pub fn apply(self) {
        let Self { links, clients, routes, gateways, leaves } = self;
        routes.into_iter().for_each(route::Prepared::apply);
        gateways.into_iter().for_each(gateway::Prepared::apply);
        leaves.apply();
        links.0.shared.advertise(|advertised| advertised.clients = clients);
        links.refresh();
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").finish_non_exhaustive()
    }
}
