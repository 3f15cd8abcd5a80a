//! What a test cluster is to consist of, and the settings that follow for each of its servers.

use std::fmt;
use std::net::SocketAddr;

use super::network::{Door, Network};
use super::{Cluster, Error, Member};
use crate::jetstream::{Options, Storage};
use crate::links::{GatewayOptions, RemoteGateway, RouteOptions, Url};
use crate::{Address, ServerBuilder};

type Configure = Box<dyn Fn(usize, ServerBuilder) -> ServerBuilder + Send>;

/// Describes a [`Cluster`], or a super-cluster.
///
/// ```
/// use gnatwire::testing::Cluster;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let cluster = Cluster::builder()
///     .cluster("east", 2)
///     .cluster("west", 1)
///     .configure(|_, server| server.monitor("127.0.0.1:0"))
///     .start()
///     .await?;
/// assert_eq!(cluster.name(2), "west-0");
/// # cluster.shutdown().await;
/// # Ok(()) }
/// ```
#[derive(Default)]
#[must_use]
pub struct ClusterBuilder {
    clusters: Vec<(String, usize)>,
    configure: Option<Configure>,
}

/// A server's cluster, and the ports at which the others reach it.
struct Seat<'a> {
    cluster: &'a str,
    route: SocketAddr,
    gateway: SocketAddr,
}

impl ClusterBuilder {
    /// Adds a cluster of this many servers, named `NAME-0`, `NAME-1` and so on. Several clusters are
    /// joined by gateways, and their servers are numbered through.
    pub fn cluster(mut self, name: impl Into<String>, servers: usize) -> Self {
        self.clusters.push((name.into(), servers));
        self
    }

    /// Has `configure` make each server's settings, given its number: accounts, users, tags, limits or
    /// a whole [configuration file](ServerBuilder::config). The name, the client port, the routes and
    /// the gateways are set afterwards; so is the store, unless it is given a directory of its own.
    pub fn configure(
        self,
        configure: impl Fn(usize, ServerBuilder) -> ServerBuilder + Send + 'static,
    ) -> Self {
        Self { configure: Some(Box::new(configure)), ..self }
    }

    /// Starts the servers, and waits until each of them can take JetStream requests.
    pub async fn start(self) -> Result<Cluster, Error> {
        let size = self.clusters.iter().map(|(_, size)| size).sum();
        if size < 2 || self.clusters.iter().any(|(_, size)| *size == 0) {
            return Err(Error::TooSmall);
        }
        let dir = tempfile::Builder::new().prefix("gnatwire-cluster-").tempdir()?;
        let (mut network, mut seats, mut names) = (Network::new(size), Vec::new(), Vec::new());
        for (cluster, size) in &self.clusters {
            for number in 0..*size {
                let route = network.relay(seats.len(), Door::Route).await?;
                let gateway = network.relay(seats.len(), Door::Gateway).await?;
                seats.push(Seat { cluster, route, gateway });
                names.push(format!("{cluster}-{number}"));
            }
        }
        let configure = |index| match &self.configure {
            Some(configure) => configure(index, ServerBuilder::default()),
            None => ServerBuilder::default(),
        };
        let all: Vec<_> = (0..size).map(configure).collect();
        let stores: Vec<_> = all.iter().map(|it| Some(it.jetstream.clone()?.storage)).collect();
        let is_own = |store| stores.iter().flatten().filter(|&it| it == store).count() == 1;
        let mut members = Vec::new();
        for (index, ((seat, name), mut settings)) in seats.iter().zip(names).zip(all).enumerate() {
            let mut jetstream = settings.jetstream.take().unwrap_or_else(Options::temporary);
            let store = match &stores[index] {
                Some(own @ Storage::Directory(store)) if is_own(own) => store.clone(),
                _ => dir.path().join(index.to_string()),
            };
            jetstream.storage = Storage::Directory(store.clone());
            let settings = self.link(settings.name(&name).jetstream(jetstream), seat, &seats);
            members.push(Member::new(name, store, settings));
        }
        Cluster::launch(members, network, dir).await
    }

    fn link(&self, settings: ServerBuilder, own: &Seat<'_>, seats: &[Seat<'_>]) -> ServerBuilder {
        let anywhere = Address::new("127.0.0.1", 0);
        let address = |at: SocketAddr| Address::new("127.0.0.1", at.port());
        let url = |at| Url::new("nats", address(at));
        let of = |cluster| seats.iter().filter(move |seat| seat.cluster == cluster);

        let mut routes = RouteOptions::new(anywhere.clone()).name(own.cluster);
        routes.advertise = Some(address(own.route));
        routes.routes = of(own.cluster).map(|seat| url(seat.route)).collect();
        let settings = settings.cluster(routes);
        if self.clusters.len() == 1 {
            return settings;
        }
        let mut gateways = GatewayOptions::new(own.cluster, anywhere);
        gateways.advertise = Some(address(own.gateway));
        for (name, _) in &self.clusters {
            let urls = of(name).map(|seat| url(seat.gateway));
            gateways.gateways.push(RemoteGateway::new(name, urls));
        }
        settings.gateway(gateways)
    }
}

impl fmt::Debug for ClusterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterBuilder").field("clusters", &self.clusters).finish_non_exhaustive()
    }
}
