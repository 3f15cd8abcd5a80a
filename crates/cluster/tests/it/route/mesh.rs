//! Servers finding, keeping and losing each other.

use std::num::NonZeroU8;

use super::*;
use crate::rig::{Cable, next, until};

#[tokio::test]
async fn one_seed_makes_a_full_mesh_with_a_pool_and_a_system_route() {
    let seed = server("seed", cluster()).await;
    let mut nodes = Vec::new();
    for name in ["a", "b", "c", "d"] {
        nodes.push(server(name, joining(&seed)).await);
    }
    nodes.push(seed);
    meshed(&Vec::from_iter(&nodes)).await;
    for node in &nodes {
        until(|| node.links.links().len() == 16).await;
        let links = node.links.links();
        let pinned = links.iter().filter(|link| link.peer.account.as_deref() == Some("$SYS"));
        assert_eq!(pinned.count(), 4);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn servers_that_all_list_all_keep_one_route_for_each_slot() {
    let mut nodes = Vec::new();
    for name in ["a", "b", "c"] {
        nodes.push(server(name, cluster()).await);
    }
    // As on Kubernetes: each has the same list, with itself in it, by name and by number.
    let ports = nodes.iter().map(|node| node.links.route_address().unwrap().port);
    let addresses =
        ports.flat_map(|port| ["localhost", "127.0.0.1"].map(|h| Address::new(h, port)));
    let urls: Vec<_> = addresses.map(|address| url(&address)).collect();
    for node in &mut nodes {
        node.reload(|options| routes(options).routes = urls.clone());
    }
    meshed(&Vec::from_iter(&nodes)).await;
    until(|| nodes.iter().all(|node| node.links.links().len() == 8)).await;
    for node in &nodes {
        assert!(node.links.servers().iter().all(|server| server.id != node.broker.id()));
    }
}

#[tokio::test]
async fn a_cut_route_returns_with_its_interest_and_the_host_hears_of_both() {
    let (a, cable) = (server("a", cluster()).await, Cable::new().await);
    let mut b = server("b", cluster().route(url(&cable.address))).await;
    let mut kept = a.broker.client().subscribe("kept").await.unwrap();
    let dropped = a.broker.client().subscribe("dropped").await.unwrap();
    dial_failure(&mut b).await;
    cable.plug(&a.links.route_address().unwrap());
    let joined = |event| match event {
        Event::ServerJoined { name, .. } => Some(name),
        _ => None,
    };
    assert_eq!(b.event(joined).await, "a");
    meshed(&[&a, &b]).await;

    cable.cut();
    b.event(|event| matches!(event, Event::ServerLeft { .. }).then_some(())).await;
    assert_eq!(b.broker.default_account().subscription_count(), 0);
    until(|| a.links.servers().is_empty()).await;
    drop(dropped);
    cable.heal();
    assert_eq!(b.event(joined).await, "a");
    meshed(&[&a, &b]).await;
    assert_eq!(b.interest(), ["$G kept"]);
    b.broker.client().publish("kept", "again").await.unwrap();
    assert_eq!(next(&mut kept).await.payload, "again");
}

#[tokio::test]
async fn servers_without_a_cluster_name_agree_on_one_and_yield_to_a_chosen_one() {
    let nameless = || RouteOptions::new(any_port());
    let a = server("a", nameless()).await;
    let b = server("b", nameless().route(a.links.route_url().unwrap())).await;
    let c = server("c", nameless().route(b.links.route_url().unwrap())).await;
    meshed(&[&a, &b, &c]).await;
    until(|| [&b, &c].iter().all(|n| n.links.cluster_name() == a.links.cluster_name())).await;

    let d = server("d", joining(&c)).await;
    meshed(&[&a, &b, &c, &d]).await;
    assert!([&a, &b, &c].iter().all(|node| node.links.cluster_name().unwrap() == "c"));
}

#[tokio::test]
async fn another_cluster_and_a_second_server_of_one_name_are_refused() {
    let (mut a, _b) = pair().await;
    let mut stranger = server("x", joining(&a).name("other")).await;
    assert_eq!(dial_failure(&mut stranger).await, Reason::WrongCluster("c".to_owned()));
    assert!(refusal(&mut a).await.to_string().contains("does not match"));

    for name in ["a", "b"] {
        let mut twin = server(name, joining(&a)).await;
        assert!(dial_failure(&mut twin).await.to_string().contains(&format!("{name:?}")));
    }
    assert_eq!(a.links.servers().len(), 1);
}

#[tokio::test]
async fn any_two_pool_settings_carry_every_account() {
    let pools = [(0, 0, 1), (0, 3, 1), (3, 0, 1), (2, 5, 7), (5, 1, 7)];
    for (ours, theirs, connections) in pools {
        let mut options = cluster();
        options.pool_size = NonZeroU8::new(ours);
        let a = server("a", options).await;
        let mut options = joining(&a);
        options.pool_size = NonZeroU8::new(theirs);
        options.accounts.extend((theirs > 0).then(|| "B".to_owned()));
        let b = server("b", options).await;
        meshed(&[&a, &b]).await;
        assert_eq!(b.links.links().len(), connections, "{ours} {theirs}");
        for (from, to) in [(&a, &b), (&b, &a)] {
            for account in ["$G", "$SYS", "A", "B"] {
                let mut all = to.broker.client_in(account).unwrap().subscribe(">").await.unwrap();
                to.flush().await;
                from.broker.client_in(account).unwrap().publish("x", account).await.unwrap();
                from.flush().await;
                assert_eq!(all.pending(), 1);
                assert_eq!(next(&mut all).await.payload, account);
            }
        }
    }
}

#[tokio::test]
async fn clients_learn_of_servers_and_forget_a_lame_duck() {
    let mut a = server("a", cluster()).await;
    let mut client = a.wire_client();
    client.exchange("CONNECT {\"protocol\":1,\"verbose\":false}\n").await;
    let b = server("b", joining(&a)).await;
    let mut hidden = joining(&a);
    hidden.no_advertise = true;
    let c = server("c", hidden).await;
    meshed(&[&a, &b, &c]).await;
    client.find(|line| line.contains(r#""connect_urls":["a.test:4222","b.test:4222"]"#)).await;
    assert!(!c.wire_client().line().await.unwrap().contains("connect_urls"));

    b.links.lame_duck();
    client.find(|line| line.contains(r#""connect_urls":["a.test:4222"]"#)).await;
    a.event(|event| matches!(event, Event::ServerLeaving { .. }).then_some(())).await;
    assert!(b.wire_client().line().await.unwrap().contains(r#""connect_urls":["a.test:4222"]"#));
    assert_eq!(a.links.links().len(), 8, "its routes stay up while it drains");
}

#[tokio::test]
async fn a_reload_adds_and_removes_routes_and_remakes_the_pool() {
    let (a, mut b) = pair().await;
    let c = server("c", cluster()).await;
    b.reload(|options| routes(options).routes.clear());
    assert_eq!(link_down(&mut b).await, Reason::Removed);
    until(|| a.links.servers().is_empty() && b.links.servers().is_empty()).await;
    b.reload(|options| routes(options).routes.push(c.links.route_url().unwrap()));
    meshed(&[&b, &c]).await;

    b.reload(|options| routes(options).pool_size = NonZeroU8::new(5));
    until(|| [&b, &c].iter().all(|node| node.links.links().len() == 6)).await;
    let mut renamed = b.options.clone();
    routes(&mut renamed).name = Some("other".to_owned());
    let error = b.links.prepare(renamed, Default::default()).unwrap_err();
    assert_eq!(error.to_string(), "cluster.name cannot change without a restart");
}

#[tokio::test]
async fn shutdown_sends_what_is_queued_frees_the_port_and_ends_the_events() {
    let (a, b) = pair().await;
    let mut last = b.broker.client().subscribe("last").await.unwrap();
    b.flush().await;
    let mut events = a.links.events();
    a.broker.client().publish("last", "words").await.unwrap();
    soon(a.links.shutdown()).await;
    assert_eq!(next(&mut last).await.payload, "words");
    assert!(a.links.links().is_empty());
    gnatwire_transport::Listener::bind(&a.links.route_address().unwrap()).await.unwrap();

    let mut last = None;
    while let Some(event) = soon(events.next()).await {
        last = Some(event);
    }
    assert!(matches!(last, Some(Event::ServerLeft { reason: Reason::Shutdown, .. })), "{last:?}");
}

/// Moves the clock on without letting anything time out while it waits for a socket.
async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn servers_that_lack_each_other_are_introduced_again() {
    let a = server("a", cluster()).await;
    let (mut first, _) = scripted(&a, r#","port":1"#).await;
    let mut second = Script::dial(&a.links.route_address().unwrap()).await;
    second.exchange(&opening("SECOND", r#","port":2"#)).await;
    first.find(|line| line.contains(r#""ip":"nats-route://127.0.0.1:2/""#)).await;

    skip(13).await;
    first.find(|line| line.contains(r#""server_id":"SECOND""#)).await;
    second.find(|line| line.contains(r#""server_id":"PEER""#)).await;
}

#[tokio::test]
async fn a_server_that_vanished_soon_makes_way_for_its_successor() {
    let mut a = server("a", cluster()).await;
    let (_vanished, _) = scripted(&a, "").await;
    a.event(|event| matches!(event, Event::LinkUp(_)).then_some(())).await;
    let mut successor = server("PEER", joining(&a)).await;
    assert_eq!(refusal(&mut a).await, Reason::DuplicateName("PEER".to_owned()));
    dial_failure(&mut successor).await;

    skip(6).await;
    assert_eq!(link_down(&mut a).await, Reason::Connection(gnatwire_core::CloseReason::Stale));
    meshed(&[&a, &successor]).await;
}

#[tokio::test]
async fn a_server_without_routes_can_have_a_cluster_name() {
    let mut options = Options::default();
    options.name = Some("alone".to_owned());
    let a = Node::start(named("a", &[]), options).await;
    assert!(a.wire_client().line().await.unwrap().contains(r#""cluster":"alone""#));
    let error = a.links.prepare(Options::default(), Default::default()).unwrap_err();
    assert_eq!(error.to_string(), "cluster.name cannot change without a restart");
}
