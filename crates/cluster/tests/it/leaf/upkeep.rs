//! Outages, failover, reloads and lame duck mode.

use gnatwire_transport::Url;

use super::*;
use crate::rig::{Cable, until};

#[tokio::test]
async fn a_leaf_serves_its_clients_while_the_hub_is_away_and_restores_interest() {
    let cable = Cable::new().await;
    let mut leaf =
        server("leaf", dialling(Remote::new(Url::new("nats", cable.address.clone())))).await;
    let mut local = subscribe(&leaf, "x").await;
    dial_failure(&mut leaf).await;
    publish(&leaf, &["x"]).await;
    assert_eq!(arrived(&mut local).await, ["x"]);

    let hub = server("hub", listening()).await;
    cable.plug(&hub.links.leaf_address().unwrap());
    leaf.reload(|options| options.leaf.remotes[0].ignore_discovered_servers = true);
    settle(&[&hub, &leaf]).await;
    assert_eq!(wanted(&hub), ["x"]);

    cable.cut();
    until(|| leaf_links(&leaf).is_empty() && leaf_links(&hub).is_empty()).await;
    drop(local);
    let mut later = subscribe(&leaf, "y").await;
    cable.heal();
    settle(&[&leaf, &hub]).await;
    assert_eq!(wanted(&hub), ["y"]);
    publish(&hub, &["y"]).await;
    next(&mut later).await;
}

#[tokio::test]
async fn a_leaf_fails_over_to_a_server_that_joined_the_hub_later() {
    let h1 = member("h1", "hub", None, listening()).await;
    let mut leaf = leaf("leaf", to(&h1)).await;
    let h2 = member("h2", "hub", Some(&h1), listening()).await;
    settle(&[&h1, &h2, &leaf]).await;
    h1.links.lame_duck();
    assert_eq!(crossing(&leaf, &h2, &["during"]).await, ["during"]);
    assert!(!h1.links.leaf_door().is_open());

    soon(h1.links.shutdown()).await;
    link_down(&mut leaf).await;
    assert_eq!(crossing(&leaf, &h2, &["after"]).await, ["after"]);
    let peer = &leaf_links(&leaf)[0].peer;
    assert_eq!((&*peer.server_name, peer.configured, peer.is_hub), ("h2", false, true));
}

#[tokio::test]
async fn the_urls_of_a_remote_are_tried_in_turn() {
    let (dead, hub) = (Cable::new().await, server("hub", listening()).await);
    let mut remote =
        Remote::new(Url::new("nats", dead.address.clone())).url(hub.links.leaf_url().unwrap());
    remote.no_randomize = true;
    let mut leaf = server("leaf", dialling(remote)).await;
    dial_failure(&mut leaf).await;
    assert_eq!(crossing(&leaf, &hub, &["x"]).await, ["x"]);
}

#[tokio::test]
async fn a_reload_touches_only_the_remotes_that_changed() {
    let (a, b) = (server("a", listening()).await, server("b", listening()).await);
    let mut leaf = leaf("leaf", to(&a)).await;
    let kept = leaf_links(&leaf)[0].peer.link;
    let added = to(&b);
    leaf.reload(|options| options.leaf.remotes.insert(0, added));
    assert_eq!(crossing(&leaf, &b, &["x", "y"]).await, ["x", "y"]);

    leaf.reload(|options| options.leaf.remotes[0].deny_exports.push("x".parse().unwrap()));
    assert_eq!(crossing(&leaf, &b, &["x", "y"]).await, ["y"]);
    assert_eq!(link_down(&mut leaf).await, Reason::Removed);

    leaf.reload(|options| options.leaf.remotes[0].disabled = true);
    assert_eq!(link_down(&mut leaf).await, Reason::Removed);
    assert_eq!(leaf_links(&leaf).iter().map(|link| link.peer.link).collect::<Vec<_>>(), [kept]);
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_by_name() {
    let (hub, leaf) = pair().await;
    let folder = tempfile::tempdir().unwrap();
    let missing = gnatwire_cluster::leaf::Credentials::File(folder.path().join("missing.creds"));
    let garbage = gnatwire_cluster::leaf::Credentials::memory("hunter2");
    let mut old = LeafOptions::default();
    old.min_version = Some("two".to_owned());
    for (options, name) in [
        (listening(), "leafnodes.listen"),
        (old, "leafnodes.min_version"),
        (dialling(to(&hub)).remote(to(&hub)), "leafnodes.remotes[1]"),
        (dialling(to(&hub).url("ws://127.0.0.1".parse().unwrap())), "leafnodes.remotes[0].urls"),
        (dialling(to(&hub).credentials(missing)), "leafnodes.remotes[0].credentials"),
        (dialling(to(&hub).credentials(garbage)), "leafnodes.remotes[0].credentials"),
    ] {
        let mut all = Options::default();
        all.leaf = options;
        let error = leaf.links.prepare(all, Default::default()).unwrap_err().to_string();
        assert!(error.starts_with(name) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_leaf_that_returns_replaces_its_old_link_even_in_a_full_account() {
    let mut options = named("hub", &["A"]);
    options.accounts.get_mut("A").unwrap().max_leafnodes = Some(1);
    let mut leaves = listening();
    "A".clone_into(&mut leaves.account);
    let hub = server_with(options, leaves, None).await;
    let same = r#""name":"l","remote_account":"$G""#;
    let mut old = admitted(&hub, same).await;
    let _new = admitted(&hub, same).await;
    assert_eq!(old.exchange("").await, ["-ERR 'Duplicate Remote LeafNode Connection'"]);

    let mut other = scripted(&hub, r#""name":"other","remote_account":"$G""#).await;
    assert_eq!(other.exchange("").await, ["-ERR 'maximum account active connections exceeded'"]);
}

#[tokio::test]
async fn a_link_ends_with_its_account_and_returns_with_it() {
    let hub = server("hub", listening()).await;
    let mut leaf = leaf("leaf", to(&hub).account("A")).await;
    leaf.broker.reload(named("leaf", &[])).unwrap();
    assert_eq!(link_down(&mut leaf).await, Reason::AccountRemoved);
    assert!(dial_failure(&mut leaf).await.to_string().contains("no account \"A\""));
    leaf.broker.reload(named("leaf", &["A"])).unwrap();
    soon(leaf.links.wait_for_remotes()).await;
}
