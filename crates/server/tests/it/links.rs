//! Links as the builder sets them up, and as monitoring shows them.

use gnatwire::auth::User;
use gnatwire::links::{GatewayOptions, LeafOptions, Remote, RouteOptions};
use gnatwire::{Address, Server, ServerBuilder};
use serde_json::json;

use crate::eventually;
use crate::monitoring::{assert_has, get, get_json};

fn anywhere() -> Address {
    Address::new("127.0.0.1", 0)
}

fn named(name: &str) -> ServerBuilder {
    Server::builder().name(name).monitor("127.0.0.1:0")
}

#[tokio::test]
async fn monitoring_shows_routes_gateways_and_leaves_and_none_of_their_secrets() {
    let routes = RouteOptions::new(anywhere()).name("east");
    let east = GatewayOptions::new("east", anywhere());
    let leaves = LeafOptions::default().listen(anywhere()).user(User::password("l", "planted"));
    let hub = named("hub").cluster(routes.clone()).gateway(east.clone()).leafnodes(leaves);
    let hub = hub.start().await.unwrap();
    let links = hub.links();
    let peer = named("peer").cluster(routes.route(links.route_url().unwrap())).gateway(east);
    let peer = peer.start().await.unwrap();
    let west = GatewayOptions::new("west", anywhere());
    let west = west.gateway(links.as_gateway().unwrap());
    let west = named("far").gateway(west).start().await.unwrap();
    let remote = Remote::new(links.leaf_url().unwrap()).password("l", "planted");
    let leaf = named("edge").leafnodes(LeafOptions::default().remote(remote));
    let leaf = leaf.start().await.unwrap();

    let mut listeners = Vec::new();
    for server in [&peer, &west, &leaf] {
        listeners.push(server.client().subscribe("news").await.unwrap());
    }
    let wants_news = |link: u64| links.interest(link).iter().any(|one| one.filter == "news");
    eventually(|| links.links().iter().filter(|link| wants_news(link.peer.link)).count() == 3)
        .await;
    hub.client().publish("news", "hello").await.unwrap();
    for listener in &mut listeners {
        assert_eq!(listener.next().await.unwrap().unwrap().payload, "hello");
    }

    let routez = get_json(&hub, "/routez?subs=1").await;
    let mut routes = routez["routes"].as_array().unwrap().iter();
    let route = routes.find(|route| route["out_bytes"] == 5).unwrap();
    assert_has(route, json!({"remote_name": "peer", "did_solicit": false, "out_msgs": 1}));
    assert!(route["subscriptions_list"].as_array().unwrap().contains(&json!("news")));
    let gatewayz = get_json(&hub, "/gatewayz?accs=1").await;
    let outbound = &gatewayz["outbound_gateways"]["west"];
    assert_has(&outbound["connection"], json!({"name": west.id(), "out_msgs": 1}));
    // The other is the way back for answers from the system account.
    assert_has(&outbound["accounts"][0], json!({"name": "$G", "num_subs": 2}));
    assert_eq!(gatewayz["name"], "east");
    let shown = &get_json(&leaf, "/leafz").await["leafs"][0];
    assert_has(shown, json!({"name": "hub", "is_spoke": true, "account": "$G", "in_msgs": 1}));
    assert_has(&get_json(&hub, "/varz").await, json!({"remotes": 1, "leafnodes": 1}));
    assert_eq!(get(&hub, "/leafz?subs=maybe").await.0, 400);

    for server in [&hub, &leaf] {
        for path in get(server, "/").await.1.lines() {
            assert!(!get(server, path).await.1.contains("planted"), "{path}");
        }
        assert!(!format!("{:?}", server.settings()).contains("planted"));
    }
}
