//! What a host program waits for and follows, on links of every kind.

use gnatwire_cluster::leaf::Remote;
use gnatwire_cluster::{Event, GatewayOptions, LeafOptions, LinkKind, Options, RouteOptions};

use crate::rig::{Node, any_port, named, soon};

const KINDS: [LinkKind; 3] = [LinkKind::Route, LinkKind::Gateway, LinkKind::Leaf];

/// A server with a listener of this kind, which dials `seed`.
async fn server(kind: LinkKind, name: &str, seed: Option<&Node>) -> Node {
    let (mut options, mut broker) = (Options::default(), named(name, &[]));
    let seed = seed.map(|seed| &seed.links);
    match kind {
        LinkKind::Route => {
            let routes = options.cluster.insert(RouteOptions::new(any_port()).name("c"));
            routes.routes.extend(seed.and_then(|seed| seed.route_url()));
        }
        LinkKind::Gateway => {
            let gateway = options.gateway.insert(GatewayOptions::new(name, any_port()));
            gateway.gateways.extend(seed.and_then(|seed| seed.as_gateway()));
        }
        LinkKind::Leaf => {
            options.leaf = LeafOptions::default().listen(any_port());
            options.leaf.remotes.extend(seed.and_then(|seed| seed.leaf_url()).map(Remote::new));
        }
    }
    // Interest then takes many turns to tell.
    (broker.max_pending, broker.max_payload) = (8192, 1024);
    Node::start(broker, options).await
}

async fn wait(kind: LinkKind, node: &Node) {
    match kind {
        LinkKind::Route => soon(node.links.wait_for_servers(1)).await,
        LinkKind::Gateway => soon(node.links.wait_for_gateways(1)).await,
        LinkKind::Leaf => soon(node.links.wait_for_remotes()).await,
    }
}

#[tokio::test]
async fn a_wait_ends_only_once_all_the_peers_interest_has_come() {
    for kind in KINDS {
        let (first, mut kept) = (server(kind, "first", None).await, Vec::new());
        for n in 0..4000 {
            kept.push(first.broker.client().subscribe(format!("n.{n}")).await.unwrap());
        }
        let second = server(kind, "second", Some(&first)).await;
        wait(kind, &second).await;
        let told = second.interest().iter().filter(|want| want.starts_with("$G n.")).count();
        assert_eq!(told, kept.len(), "{kind}");
    }
}

#[tokio::test]
async fn events_begin_with_the_links_that_are_up_and_tell_of_each_once() {
    for kind in KINDS {
        let first = server(kind, "first", None).await;
        let second = server(kind, "second", Some(&first)).await;
        wait(kind, &second).await;
        wait(kind, &first).await;
        let up = Vec::from_iter(second.links.links().iter().map(|link| link.peer.link));
        let mut events = second.links.events();
        soon(second.links.shutdown()).await;
        let (mut ups, mut downs) = (Vec::new(), Vec::new());
        while let Some(event) = events.next().await {
            match event {
                Event::LinkUp(peer) => ups.push(peer.link),
                Event::LinkDown { peer, .. } => downs.push(peer.link),
                _ => {}
            }
        }
        downs.sort_unstable();
        assert!(!up.is_empty());
        assert_eq!((&ups, &downs), (&up, &up), "{kind}");
    }
}
