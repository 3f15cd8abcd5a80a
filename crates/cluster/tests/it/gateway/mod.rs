//! Gateways.

mod discovery;
mod messages;
mod replies;
mod security;
mod wire;

use std::time::Duration;

use gnatwire_cluster::{Event, GatewayOptions, Options, Reason, RemoteGateway, RouteOptions};
use gnatwire_core::Subscription;
use gnatwire_transport::{Address, Url};
use tokio::net::TcpListener;

use crate::rig::{Node, Script, any_port, named, next, soon, until};

fn cluster(name: &str) -> GatewayOptions {
    let mut options = GatewayOptions::new(name, any_port());
    options.tuning.handshake_timeout = Duration::from_secs(20);
    options
}

/// A cluster that dials the one of `seed`.
fn joining(name: &str, seed: &Node) -> GatewayOptions {
    cluster(name).gateway(seed.links.as_gateway().unwrap())
}

fn at(name: &str, address: &Address) -> RemoteGateway {
    RemoteGateway::new(name, [Url::new("nats", address.clone())])
}

/// The first server of its cluster, with the accounts `A` and `B`.
async fn server(gateway: GatewayOptions) -> Node {
    server_with(named(&gateway.name.clone(), &["A", "B"]), gateway, None).await
}

/// A further server, with a route to `first` and no gateways in its settings.
async fn sibling(name: &str, first: &Node) -> Node {
    let gateway = cluster(&first.links.cluster_name().unwrap());
    let node = server_with(named(name, &["A", "B"]), gateway, Some(first)).await;
    for node in [&node, first] {
        soon(node.links.wait_for_servers(1)).await;
    }
    node
}

async fn server_with(
    broker: gnatwire_core::Options,
    gateway: GatewayOptions,
    seed: Option<&Node>,
) -> Node {
    let (mut options, mut routes) = (Options::default(), RouteOptions::new(any_port()));
    routes.routes.extend(seed.and_then(|seed| seed.links.route_url()));
    (options.gateway, options.cluster) = (Some(gateway), Some(routes));
    Node::start(broker, options).await
}

fn gateway(options: &mut Options) -> &mut GatewayOptions {
    options.gateway.as_mut().unwrap()
}

/// Waits until each has dialled all other clusters, and interest and messages have gone everywhere.
async fn settle(nodes: &[&Node]) {
    let clusters: std::collections::BTreeSet<_> =
        nodes.iter().map(|node| node.links.cluster_name()).collect();
    for node in nodes {
        soon(node.links.wait_for_gateways(clusters.len() - 1)).await;
    }
    for node in nodes.iter().cycle().take(4 * nodes.len()) {
        node.flush().await;
    }
}

async fn pair() -> (Node, Node) {
    let east = server(cluster("east")).await;
    let west = server(joining("west", &east)).await;
    settle(&[&east, &west]).await;
    (east, west)
}

async fn subscribe(node: &Node, filter: &str) -> Subscription {
    node.broker.client().subscribe(filter).await.unwrap()
}

/// The clusters that it knows of.
fn known(node: &Node) -> Vec<String> {
    node.links.gateways().into_iter().map(|gateway| gateway.name).collect()
}

async fn dial_failure(node: &mut Node) -> Reason {
    node.event(|event| match event {
        Event::DialFailed { reason, .. } => Some(reason),
        _ => None,
    })
    .await
}

async fn refusal(node: &mut Node) -> Reason {
    node.event(|event| match event {
        Event::Refused { reason, .. } => Some(reason),
        _ => None,
    })
    .await
}

async fn link_down(node: &mut Node, wanted: Reason) {
    node.event(|event| {
        matches!(event, Event::LinkDown { reason, .. } if reason == wanted).then_some(())
    })
    .await;
}

/// What nats-server puts before the replies of the server `XID` of the cluster `X`.
const FROM_X: &str = "_GR_.Dglu96.SluBjC.";
const MODERN: &str = r#","gateway_nrp":true,"gateway_iom":true"#;

/// The `INFO` of that server, with `more` fields.
fn info_of_x(more: &str) -> String {
    format!("INFO {{\"server_id\":\"XID\",\"gateway\":\"X\",\"headers\":true{more}}}\n")
}

/// Both links with a scripted cluster.
struct Scripted {
    /// It sends messages here, and is told interest.
    dialled: Script,
    /// It tells interest here, and is sent messages.
    accepted: Script,
    listener: TcpListener,
}

impl Scripted {
    /// It dials `node`, and is dialled back.
    async fn meet(node: &Node, more: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let urls = format!(r#"{more},"gateway_urls":["{}"]"#, listener.local_addr().unwrap());
        let mut dialled = Script::dial(&node.links.gateway_address().unwrap()).await;
        dialled.exchange(&format!("CONNECT {{\"gateway\":\"X\"}}\n{}", info_of_x(&urls))).await;
        let accepted = Self::accept(&listener, &urls).await;
        Self { dialled, accepted, listener }
    }

    async fn accept(listener: &TcpListener, more: &str) -> Script {
        let mut accepted = Script::new(soon(listener.accept()).await.unwrap().0);
        accepted.send(&info_of_x(more)).await;
        accepted.find(|line| line.starts_with("INFO")).await;
        accepted.exchange("").await;
        accepted
    }
}
