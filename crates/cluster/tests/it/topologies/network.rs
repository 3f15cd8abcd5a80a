//! A random deployment, in which every link runs through a cable.

use std::fmt;
use std::num::NonZeroU8;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use gnatwire_auth::User;
use gnatwire_cluster::leaf::Remote;
use gnatwire_cluster::{
    Compression, GatewayOptions, LeafOptions, LinkKind, Options, RemoteGateway, RouteOptions,
    Tuning,
};
use gnatwire_core::accounts::{AccountOptions, Export, Import};
use gnatwire_subject::Filter;
use gnatwire_transport::Url;

use crate::rig::{Cable, Node, Script, any_port, named, soon, until};

pub(super) const ACCOUNTS: [&str; 2] = ["A", "B"];
/// What `B` imports from `A`, and the token that it puts in front.
pub(super) const EXPORTED: &str = "x.>";
pub(super) const IMPORTED_AS: &str = "a";

pub(super) struct Network {
    pub(super) servers: Vec<Server>,
    sites: Vec<Site>,
}

pub(super) struct Server {
    pub(super) node: Node,
    site: usize,
    /// They lead to its listeners.
    route: Cable,
    gateway: Cable,
    leaf: Cable,
}

/// A cluster, or a lone server.
struct Site {
    name: String,
    size: usize,
    /// The site that its servers are leaves of. Those without one are joined by gateways.
    hub: Option<usize>,
    depth: usize,
    pool_size: Option<NonZeroU8>,
}

fn url(cable: &Cable) -> Url {
    Url::new("nats", cable.address.clone())
}

fn patient() -> Tuning {
    let mut tuning = Tuning::default();
    tuning.handshake_timeout = Duration::from_secs(20);
    tuning
}

impl Network {
    pub(super) async fn random(rng: &mut Rng) -> Self {
        let mut network = Self { servers: Vec::new(), sites: Vec::new() };
        let (clusters, leaves) = (rng.usize(1..=3), rng.usize(..=4));
        for at in 0..clusters + leaves {
            let hub = (at >= clusters).then(|| if rng.bool() { at - 1 } else { rng.usize(..at) });
            network.sites.push(Site {
                name: format!("{}{at}", if hub.is_some() { "leaf" } else { "cluster" }),
                size: rng.usize(1..=if hub.is_some() { 2 } else { 3 }),
                depth: hub.map_or(0, |hub| network.sites[hub].depth + 1),
                pool_size: NonZeroU8::new(rng.u8(..3)),
                hub,
            });
        }
        for site in 0..network.sites.len() {
            for number in 0..network.sites[site].size {
                let server = network.start(site, number, rng).await;
                network.servers.push(server);
            }
        }
        network
    }

    fn clusters(&self) -> usize {
        self.sites.iter().filter(|site| site.hub.is_none()).count()
    }

    fn any_of(&self, site: usize, rng: &mut Rng) -> Option<&Server> {
        rng.choice(Vec::from_iter(self.servers.iter().filter(|server| server.site == site)))
    }

    async fn start(&self, at: usize, number: usize, rng: &mut Rng) -> Server {
        let (site, mut options) = (&self.sites[at], Options::default());
        let (route, gateway, leaf) = (Cable::new().await, Cable::new().await, Cable::new().await);
        if site.size > 1 {
            let mut routes = RouteOptions::new(any_port()).name(&site.name);
            routes.routes.extend(self.any_of(at, rng).map(|seed| url(&seed.route)));
            (routes.advertise, routes.pool_size) = (Some(route.address.clone()), site.pool_size);
            (routes.connect_retries, routes.tuning) = (1000, patient());
            options.cluster = Some(routes);
        }
        if site.hub.is_none() && self.clusters() > 1 {
            let mut gateways = GatewayOptions::new(&site.name, any_port());
            // The rest is left to gossip.
            if at > 0 && number == 0 {
                let seed = self.any_of(rng.usize(..at), rng).unwrap();
                let name = &self.sites[seed.site].name;
                gateways = gateways.gateway(RemoteGateway::new(name, [url(&seed.gateway)]));
            }
            gateways.advertise = Some(gateway.address.clone());
            (gateways.connect_retries, gateways.tuning) = (1000, patient());
            options.gateway = Some(gateways);
        }
        options.leaf =
            LeafOptions::default().listen(any_port()).reconnect(Duration::from_millis(20));
        (options.leaf.advertise, options.leaf.tuning) = (Some(leaf.address.clone()), patient());
        for account in ACCOUNTS {
            options.leaf.users.push(User::password(account, "p").in_account(account));
            if let Some(hub) = site.hub {
                let remote = Remote::new(url(&self.any_of(hub, rng).unwrap().leaf));
                let mut remote = remote.account(account).password(account, "p");
                remote.first_info_timeout = Duration::from_secs(20);
                remote.compression = if rng.bool() { Compression::Fast } else { Compression::Off };
                options.leaf.remotes.push(remote);
            }
        }

        let mut broker = named(&format!("{}-{number}", site.name), &ACCOUNTS);
        // A leaf that joins both accounts and imports as well would get those messages both ways.
        if site.hub.is_none() {
            let exported = Filter::new(EXPORTED).unwrap();
            let import = Import::stream("A", exported.clone()).prefix(IMPORTED_AS);
            let exporter = AccountOptions::default().export(Export::stream(exported));
            broker.accounts.insert("A".to_owned(), exporter);
            broker.accounts.insert("B".to_owned(), AccountOptions::default().import(import));
        }
        let node = Node::start(broker, options).await;
        let links = &node.links;
        let listeners = [links.route_address(), links.gateway_address(), links.leaf_address()];
        for (cable, listener) in [&route, &gateway, &leaf].into_iter().zip(listeners) {
            listener.inspect(|address| cable.plug(address));
        }
        Server { node, site: at, route, gateway, leaf }
    }

    /// Cuts about a third of the cables, and returns them once nothing more gets through.
    pub(super) async fn cut_some(&self, rng: &mut Rng) -> Vec<&Cable> {
        let all = self.servers.iter().flat_map(|one| [&one.route, &one.gateway, &one.leaf]);
        let cables: Vec<_> = all.filter(|_| rng.u8(..3) == 0).collect();
        for cable in &cables {
            cable.cut();
            assert_eq!(Script::dial(&cable.address).await.line().await, None);
        }
        cables
    }

    /// Whether every link that there should be is up at both of its ends.
    fn is_whole(&self) -> bool {
        let mut unpaired = 0;
        let is_linked = self.servers.iter().all(|server| {
            let (site, links) = (&self.sites[server.site], server.node.links.links());
            unpaired += links.iter().map(|l| if l.peer.dialled { 1 } else { -1 }).sum::<i32>();
            let dialled =
                |kind| links.iter().filter(|l| l.peer.dialled && l.peer.kind == kind).count();
            let expected = site.hub.map_or((self.clusters() - 1, 0), |_| (0, ACCOUNTS.len()));
            let neighbours = server.node.links.servers();
            neighbours.iter().filter(|neighbour| neighbour.is_complete).count() == site.size - 1
                && (dialled(LinkKind::Gateway), dialled(LinkKind::Leaf)) == expected
        });
        is_linked && unpaired == 0
    }

    fn link_numbers(&self) -> Vec<Vec<u64>> {
        let of = |server: &Server| server.node.links.links().iter().map(|l| l.peer.link).collect();
        self.servers.iter().map(of).collect()
    }

    /// Waits until all links are up, and have stayed so while interest went everywhere.
    pub(super) async fn settle(&self) {
        loop {
            until(|| self.is_whole()).await;
            let before = self.link_numbers();
            self.flush().await;
            if self.is_whole() && self.link_numbers() == before {
                return;
            }
        }
    }

    /// Flushes once for each hop of the longest path: up the leaves, across, and down again.
    pub(super) async fn flush(&self) {
        let depth = self.sites.iter().map(|site| site.depth).max().unwrap();
        for _ in 0..2 * depth + 4 {
            soon(join_all(self.servers.iter().map(|server| server.node.links.flush()))).await;
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Site { name, size, hub, .. } in &self.sites {
            let hub = hub.map(|hub| format!(" under {}", self.sites[hub].name));
            write!(f, "{name} of {size}{}; ", hub.unwrap_or_default())?;
        }
        Ok(())
    }
}
