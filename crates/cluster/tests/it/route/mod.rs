//! Routes.

mod interest;
mod mesh;
mod messages;
mod security;
mod wire;

use gnatwire_cluster::{Event, Options, Reason, RouteOptions};
use gnatwire_transport::{Address, Url};

use crate::rig::{Node, Script, any_port, named, soon};

fn cluster() -> RouteOptions {
    let mut options = RouteOptions::new(any_port()).name("c");
    // A busy machine must not turn one kind of failure into another.
    options.tuning.handshake_timeout = std::time::Duration::from_secs(25);
    options
}

fn url(address: &Address) -> Url {
    Url::new("nats", address.clone())
}

/// A server of the cluster that dials `seed`.
fn joining(seed: &Node) -> RouteOptions {
    cluster().route(seed.links.route_url().unwrap())
}

/// A server with the accounts `A` and `B`.
async fn server(name: &str, routes: RouteOptions) -> Node {
    server_with(named(name, &["A", "B"]), routes).await
}

async fn server_with(broker: gnatwire_core::Options, routes: RouteOptions) -> Node {
    let mut options = Options::default();
    options.cluster = Some(routes);
    Node::start(broker, options).await
}

fn routes(options: &mut Options) -> &mut RouteOptions {
    options.cluster.as_mut().unwrap()
}

/// Waits until each has all its routes to the others, and knows their interest.
async fn meshed(nodes: &[&Node]) {
    for node in nodes {
        soon(node.links.wait_for_servers(nodes.len() - 1)).await;
    }
    for node in nodes {
        node.flush().await;
    }
}

async fn pair() -> (Node, Node) {
    let a = server("a", cluster()).await;
    let b = server("b", joining(&a)).await;
    meshed(&[&a, &b]).await;
    (a, b)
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

async fn link_down(node: &mut Node) -> Reason {
    node.event(|event| match event {
        Event::LinkDown { reason, .. } => Some(reason),
        _ => None,
    })
    .await
}

/// The opening of a server with this id, and `more` fields in its `INFO`.
fn opening(id: &str, more: &str) -> String {
    let info = format!(r#""server_id":"{id}","server_name":"{id}","cluster":"c","headers":true"#);
    format!("CONNECT {{\"name\":\"{id}\",\"cluster\":\"c\"}}\nINFO {{{info}{more}}}\n")
}

/// A scripted peer with one route, which has been told of the interest so far.
async fn scripted(node: &Node, more: &str) -> (Script, Vec<String>) {
    let mut peer = Script::dial(&node.links.route_address().unwrap()).await;
    let told = peer.exchange(&opening("PEER", more)).await;
    (peer, told)
}
