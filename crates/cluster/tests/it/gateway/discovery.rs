//! Finding other clusters, and keeping links to them.

use super::*;
use crate::rig::Cable;

#[tokio::test]
async fn one_address_joins_every_server_to_every_cluster() {
    let east = server(cluster("east")).await;
    let east2 = sibling("east2", &east).await;
    let west = server(joining("west", &east)).await;
    let north = server(joining("north", &east2)).await;
    settle(&[&east, &east2, &west, &north]).await;
    let late = sibling("west2", &west).await;
    settle(&[&east, &east2, &west, &north, &late]).await;
    assert_eq!(known(&late), ["east", "north"]);

    let [to_east, to_north] = &west.links.gateways()[..] else { panic!() };
    assert_eq!((to_east.configured, to_north.configured), (true, false));
    assert_eq!((to_east.addresses.len(), to_north.addresses.len()), (2, 1));
    let peer = &to_north.outbound.as_ref().unwrap().peer;
    assert_eq!(
        (&*peer.cluster, &*peer.server_id, peer.dialled),
        ("north", north.broker.id(), true)
    );
    assert_eq!(north.links.gateways().iter().map(|g| g.inbound.len()).sum::<usize>(), 4);
}

#[tokio::test]
async fn a_link_fails_over_to_a_server_that_was_learned_of() {
    let (east, west) = pair().await;
    let east2 = sibling("east2", &east).await;
    until(|| west.links.gateways()[0].addresses.len() == 2).await;
    let mut orders = subscribe(&east2, "orders").await;
    settle(&[&east, &east2, &west]).await;
    drop(east);
    let dialled = || west.links.gateways().remove(0).outbound;
    until(|| dialled().is_some_and(|link| link.peer.server_name == "east2")).await;
    settle(&[&east2, &west]).await;
    west.broker.client().publish("orders", "1").await.unwrap();
    assert_eq!(next(&mut orders).await.payload, "1");
}

#[tokio::test]
async fn a_server_in_lame_duck_mode_is_no_longer_offered() {
    let east = server(cluster("east")).await;
    let east2 = sibling("east2", &east).await;
    let west = server(joining("west", &east)).await;
    settle(&[&east, &east2, &west]).await;
    assert_eq!(west.links.gateways()[0].addresses.len(), 2);
    east2.links.lame_duck();
    until(|| west.links.gateways()[0].addresses == [east.links.gateway_address().unwrap()]).await;
    assert!(east2.links.gateways()[0].outbound.is_some());
}

#[tokio::test]
async fn a_cut_link_is_made_again_at_the_advertised_address_with_the_interest_of_today() {
    let (cable, mut options) = (Cable::new().await, cluster("east"));
    options.advertise = Some(cable.address.clone());
    let east = server(options).await;
    cable.plug(&east.links.gateway_address().unwrap());
    let west = server(cluster("west").gateway(at("east", &cable.address))).await;
    let old = subscribe(&east, "old").await;
    settle(&[&east, &west]).await;
    assert_eq!(west.links.gateways()[0].addresses, std::slice::from_ref(&cable.address));
    cable.cut();
    until(|| west.interest().is_empty()).await;
    drop(old);
    let _new = subscribe(&east, "new").await;
    cable.heal();
    settle(&[&east, &west]).await;
    assert_eq!(west.interest(), ["$G new"]);
}

#[tokio::test]
async fn a_discovered_cluster_is_forgotten_after_its_retries() {
    let mut options = cluster("east");
    options.connect_retries = 2;
    let mut east = server(options).await;
    let x = Scripted::meet(&east, MODERN).await;
    drop(x.dialled);
    link_down(&mut east, Reason::PeerClosed).await;
    drop(x.accepted);
    for _ in 0..3 {
        assert_eq!(known(&east), ["X"]);
        drop(soon(x.listener.accept()).await);
    }
    until(|| known(&east).is_empty()).await;
}

#[tokio::test]
async fn its_own_cluster_is_not_dialled_and_a_wrong_name_is_reported() {
    let east = server(cluster("east")).await;
    let address = east.links.gateway_address().unwrap();
    let options = cluster("west").gateway(at("west", &address)).gateway(at("north", &address));
    let mut west = server(options).await;
    assert_eq!(dial_failure(&mut west).await, Reason::WrongCluster("east".to_owned()));
    assert_eq!((known(&west), known(&east)), (vec!["north".to_owned()], vec![]));
}

#[tokio::test]
async fn a_reload_adds_and_removes_clusters_but_cannot_rename() {
    let east = server(cluster("east")).await;
    let mut west = server(cluster("west")).await;
    west.reload(|options| gateway(options).gateways.extend(east.links.as_gateway()));
    settle(&[&east, &west]).await;
    west.reload(|options| {
        gateway(options).gateways.clear();
        gateway(options).reject_unknown_cluster = true;
    });
    link_down(&mut west, Reason::Removed).await;
    until(|| known(&west).is_empty() && known(&east).is_empty()).await;

    gateway(&mut west.options).name = "south".to_owned();
    let error = west.links.prepare(west.options.clone(), Default::default()).unwrap_err();
    assert!(error.to_string().ends_with(".name cannot change without a restart"), "{error}");
}

#[test]
fn a_websocket_url_is_refused_by_name() {
    let mut options = Options::default();
    let remote = RemoteGateway::new("west", ["ws://127.0.0.1:1".parse().unwrap()]);
    options.gateway = Some(cluster("east").gateway(remote));
    assert_eq!(options.validate().unwrap_err().option(), "gateway.gateways");
}
