//! Leaf nodes.

mod access;
mod jetstream;
mod messages;
mod permissions;
mod shapes;
mod transports;
mod upkeep;
mod wire;

use std::time::Duration;

use gnatwire_cluster::leaf::Remote;
use gnatwire_cluster::{Event, LeafOptions, LinkKind, LinkStats, Options, Reason, RouteOptions};
use gnatwire_core::Subscription;

use crate::rig::{Node, Script, any_port, named, next, soon};

fn listening() -> LeafOptions {
    LeafOptions::default().listen(any_port())
}

fn dialling(remote: Remote) -> LeafOptions {
    LeafOptions::default().remote(remote)
}

fn to(hub: &Node) -> Remote {
    Remote::new(hub.links.leaf_url().unwrap())
}

/// A server with the accounts `A` and `B`.
async fn server(name: &str, leaf: LeafOptions) -> Node {
    server_with(named(name, &["A", "B"]), leaf, None).await
}

async fn server_with(
    broker: gnatwire_core::Options,
    leaf: LeafOptions,
    routes: Option<RouteOptions>,
) -> Node {
    let mut options = Options::default();
    (options.leaf, options.cluster) = (leaf.reconnect(Duration::from_millis(20)), routes);
    options.leaf.tuning.handshake_timeout = Duration::from_secs(20);
    options.leaf.remotes.iter_mut().for_each(|r| r.first_info_timeout = Duration::from_secs(20));
    Node::start(broker, options).await
}

/// A server of `cluster`, which it joins at `seed`.
async fn member(name: &str, cluster: &str, seed: Option<&Node>, leaf: LeafOptions) -> Node {
    let mut routes = RouteOptions::new(any_port()).name(cluster);
    routes.routes.extend(seed.and_then(|seed| seed.links.route_url()));
    let node = server_with(named(name, &[]), leaf, Some(routes)).await;
    for node in seed.into_iter().flat_map(|seed| [seed, &node]) {
        soon(node.links.wait_for_servers(1)).await;
    }
    node
}

/// A leaf whose link is up.
async fn leaf(name: &str, remote: Remote) -> Node {
    let leaf = server(name, dialling(remote)).await;
    soon(leaf.links.wait_for_remotes()).await;
    leaf
}

async fn pair() -> (Node, Node) {
    let hub = server("hub", listening()).await;
    let leaf = leaf("leaf", to(&hub)).await;
    (hub, leaf)
}

/// Waits until interest and messages have gone as far as they can.
async fn settle(nodes: &[&Node]) {
    for node in nodes {
        soon(node.links.wait_for_remotes()).await;
    }
    for node in nodes.iter().cycle().take(nodes.len() * nodes.len()) {
        node.flush().await;
    }
}

async fn subscribe(node: &Node, filter: &str) -> Subscription {
    node.broker.client().subscribe(filter).await.unwrap()
}

async fn publish(node: &Node, subjects: &[&str]) {
    for &subject in subjects {
        node.broker.client().publish(subject, "").await.unwrap();
    }
}

/// The subjects of the messages that have arrived.
async fn arrived(subscription: &mut Subscription) -> Vec<String> {
    let mut subjects = Vec::new();
    while subscription.pending() > 0 {
        subjects.push(next(subscription).await.subject.to_string());
    }
    subjects
}

/// Which of `subjects` get from one server to a subscriber of everything on the other.
async fn crossing(from: &Node, to: &Node, subjects: &[&str]) -> Vec<String> {
    let mut all = subscribe(to, ">").await;
    settle(&[from, to]).await;
    publish(from, subjects).await;
    settle(&[from, to]).await;
    arrived(&mut all).await
}

fn leaf_links(node: &Node) -> Vec<LinkStats> {
    node.links.links().into_iter().filter(|link| link.peer.kind == LinkKind::Leaf).collect()
}

/// What its peers want in the default account, less their marks against loops.
fn wanted(node: &Node) -> Vec<String> {
    let all = node.interest();
    let all = all.iter().filter_map(|want| want.strip_prefix("$G "));
    all.filter(|want| !want.starts_with("$LDS.") && !want.starts_with("$SYS."))
        .map(str::to_owned)
        .collect()
}

/// A scripted leaf that has sent a `CONNECT` with these fields.
async fn scripted(hub: &Node, fields: &str) -> Script {
    let mut script = Script::dial(&hub.links.leaf_address().unwrap()).await;
    script.send(&format!("CONNECT {{\"headers\":true,{fields}}}\n")).await;
    script
}

/// The same, once its link runs.
async fn admitted(hub: &Node, fields: &str) -> Script {
    let mut script = scripted(hub, fields).await;
    script.find(|line| line.starts_with("LS+ $LDS.")).await;
    script.exchange("").await;
    script
}

async fn dial_failure(node: &mut Node) -> Reason {
    node.event(|event| match event {
        Event::DialFailed { reason, .. } => Some(reason),
        _ => None,
    })
    .await
}

async fn link_down(node: &mut Node) -> Reason {
    node.event(|event| match event {
        Event::LinkDown { peer, reason, .. } if peer.kind == LinkKind::Leaf => Some(reason),
        _ => None,
    })
    .await
}

fn says(text: &str) -> Reason {
    Reason::PeerError(text.to_owned())
}
