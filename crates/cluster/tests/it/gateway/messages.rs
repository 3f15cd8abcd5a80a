//! What crosses between clusters.

use gnatwire_core::Headers;
use gnatwire_core::accounts::{AccountOptions, Export, Import};
use gnatwire_subject::Filter;

use super::*;

#[tokio::test]
async fn only_what_is_wanted_crosses_and_just_once_for_a_whole_cluster() {
    let (east, west) = pair().await;
    let east2 = sibling("east2", &east).await;
    let north = server(joining("north", &east)).await;
    let mut all = [subscribe(&east, "a.*").await, subscribe(&east2, "a.>").await];
    let mut third = subscribe(&north, "a.b").await;
    let elsewhere = east.broker.client_in("A").unwrap().subscribe(">").await.unwrap();
    let nodes = [&east, &east2, &west, &north];
    settle(&nodes).await;

    let (client, mut headers) = (west.broker.client(), Headers::default());
    headers.append("Key", "value").unwrap();
    client.publish("nobody", "").await.unwrap();
    client.publish_with_headers("a.b", headers.clone(), "hi").await.unwrap();
    settle(&nodes).await;
    for subscription in all.iter_mut().chain([&mut third]) {
        assert_eq!(subscription.pending(), 1);
        assert_eq!(next(subscription).await.headers, headers);
    }
    assert_eq!((west.links.traffic().out_msgs, elsewhere.pending()), (2, 0));
}

#[tokio::test]
async fn a_queue_group_prefers_its_own_cluster_and_fails_over_to_one_other() {
    let (east, west) = pair().await;
    let west2 = sibling("west2", &west).await;
    let north = server(joining("north", &east)).await;
    let nodes = [&east, &west, &west2, &north];
    let join = async |node: &Node| node.broker.client().queue_subscribe("job", "q").await.unwrap();
    let (near, far) = (join(&west2).await, [join(&east).await, join(&north).await]);
    let watcher = subscribe(&east, "job").await;
    let burst = async || {
        settle(&nodes).await;
        for _ in 0..50 {
            west.broker.client().publish("job", "").await.unwrap();
        }
        settle(&nodes).await;
        far.iter().map(Subscription::pending).sum::<usize>()
    };
    assert_eq!((burst().await, near.pending()), (0, 50));
    drop(near);
    assert_eq!((burst().await, watcher.pending()), (50, 100));
}

#[tokio::test]
async fn the_nearest_cluster_gets_a_queue_groups_messages() {
    let (east, mut west) = pair().await;
    let near = east.broker.client().queue_subscribe("job", "q").await.unwrap();
    let rtt = west.links.gateways().remove(0).outbound.unwrap().rtt.unwrap();
    let distance = 4 * rtt.max(Duration::from_millis(5));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let remote = at("X", &listener.local_addr().unwrap().into());
    west.reload(|options| gateway(options).gateways.push(remote));
    let mut far = Script::new(soon(listener.accept()).await.unwrap().0);
    far.send(&info_of_x(MODERN)).await;
    far.find(|line| line.starts_with("INFO")).await;
    // The far cluster answers no ping afterwards, so this stays its distance.
    tokio::time::pause();
    tokio::time::advance(distance).await;
    tokio::time::resume();
    far.send("RS+ $G job q 1000\n").await;
    until(|| west.interest().len() == 2).await;

    for _ in 0..20 {
        west.broker.client().publish("job", "").await.unwrap();
    }
    until(|| near.pending() == 20).await;
}

#[tokio::test]
async fn imports_work_across_clusters() {
    let broker = |name| {
        let filter = |text| Filter::new(text).unwrap();
        let exporter = AccountOptions::default().export(Export::stream(filter("news")));
        let exporter = exporter.export(Export::service(filter("help")));
        let importer = AccountOptions::default().import(Import::service("A", filter("help")));
        let importer = importer.import(Import::stream("A", filter("news")).prefix("a"));
        let mut options = named(name, &[]);
        options.accounts.extend([("A".to_owned(), exporter), ("B".to_owned(), importer)]);
        options
    };
    let east = server_with(broker("e"), cluster("east"), None).await;
    let west = server_with(broker("w"), joining("west", &east), None).await;
    let (a, b) = (east.broker.client_in("A").unwrap(), west.broker.client_in("B").unwrap());
    let mut help = a.subscribe("help").await.unwrap();
    let mut news = b.subscribe("a.news").await.unwrap();
    settle(&[&east, &west]).await;

    a.publish("news", "extra").await.unwrap();
    let serve = async { a.respond(&next(&mut help).await, "here").await.unwrap() };
    assert_eq!(tokio::join!(b.request("help", ""), serve).0.unwrap().payload, "here");
    settle(&[&east, &west]).await;
    assert_eq!((news.pending(), help.pending()), (1, 0));
    assert_eq!(next(&mut news).await.payload, "extra");
}

#[tokio::test]
async fn an_account_may_come_and_go_in_one_cluster_before_the_other() {
    let (east, west) = pair().await;
    for _ in 0..2 {
        east.broker.reload(named("east", &["C"])).unwrap();
        let mut late = east.broker.client_in("C").unwrap().subscribe("x").await.unwrap();
        until(|| west.interest() == ["C x"]).await;
        west.broker.reload(named("west", &["C"])).unwrap();
        let account = west.broker.account("C").unwrap();
        until(|| account.has_interest("x")).await;
        west.broker.client_in("C").unwrap().publish("x", "hi").await.unwrap();
        assert_eq!(next(&mut late).await.payload, "hi");

        west.broker.reload(named("west", &[])).unwrap();
        east.broker.reload(named("east", &[])).unwrap();
        until(|| west.interest().is_empty()).await;
    }
}
