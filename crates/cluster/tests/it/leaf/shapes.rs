//! Chains, stars, clusters on either side, and loops.

use super::*;
use crate::rig::until;

/// Each server's message reaches each server once, and a queue group with a member on each once.
async fn all_hear_each_other_once(nodes: &[&Node]) {
    let (mut plain, mut members) = (Vec::new(), Vec::new());
    for node in nodes {
        plain.push(subscribe(node, "from.*").await);
        members.push(node.broker.client().queue_subscribe("from.*", "q").await.unwrap());
    }
    let subjects: Vec<_> = (0..nodes.len()).map(|n| format!("from.{n}")).collect();
    // The group shrinks, so that its last members are reached from everywhere.
    while !members.is_empty() {
        settle(nodes).await;
        for (node, subject) in nodes.iter().zip(&subjects) {
            publish(node, &[subject]).await;
        }
        settle(nodes).await;
        let mut served = Vec::new();
        for member in &mut members {
            served.extend(arrived(member).await);
        }
        served.sort();
        assert_eq!(served, subjects, "with {} members", members.len());
        for (n, subscription) in plain.iter_mut().enumerate() {
            let mut heard = arrived(subscription).await;
            heard.sort();
            assert_eq!(heard, subjects, "on server {n}");
        }
        drop(members.remove(members.len() / 2));
    }
    drop(plain);
    settle(nodes).await;
    assert!(nodes.iter().all(|node| wanted(node).is_empty()));
}

#[tokio::test]
async fn a_tree_of_leaves_acts_as_one_server() {
    let top = server("top", listening()).await;
    let middle = server("middle", listening().remote(to(&top))).await;
    let (bottom, beside) = (leaf("bottom", to(&middle)).await, leaf("beside", to(&top)).await);
    all_hear_each_other_once(&[&top, &middle, &bottom, &beside]).await;
}

#[tokio::test]
async fn a_leaf_cluster_on_a_hub_cluster_has_no_duplicates_or_echoes() {
    for is_spread in [true, false] {
        let h1 = member("h1", "hub", None, listening()).await;
        let h2 = member("h2", "hub", Some(&h1), listening()).await;
        let e1 = member("e1", "edge", None, listening().remote(to(&h1))).await;
        let e2 =
            member("e2", "edge", Some(&e1), dialling(to(if is_spread { &h2 } else { &h1 }))).await;
        let (below, alone) = (leaf("below", to(&e1)).await, leaf("alone", to(&h2)).await);
        all_hear_each_other_once(&[&h1, &h2, &e1, &e2, &below, &alone]).await;
    }
}

#[tokio::test]
async fn a_hub_can_dial_its_leaves() {
    let (a, b) = (server("a", listening()).await, server("b", listening()).await);
    let as_hub = |node| {
        let mut remote = to(node);
        remote.hub = true;
        remote
    };
    let hub = server("hub", dialling(as_hub(&a)).remote(as_hub(&b))).await;
    all_hear_each_other_once(&[&a, &hub, &b]).await;
    assert!(leaf_links(&a)[0].peer.is_hub && !leaf_links(&hub)[0].peer.is_hub);
}

#[tokio::test]
async fn a_leaf_of_two_hubs_does_not_join_them() {
    let (a, b) = (server("a", listening()).await, server("b", listening()).await);
    let leaf = server("leaf", dialling(to(&a)).remote(to(&b))).await;
    let (mut here, mut there) = (subscribe(&leaf, "x").await, subscribe(&b, "x").await);
    settle(&[&a, &b, &leaf]).await;
    publish(&a, &["x"]).await;
    settle(&[&a, &b, &leaf]).await;
    assert_eq!((arrived(&mut here).await.len(), arrived(&mut there).await.len()), (1, 0));
}

#[tokio::test]
async fn an_isolated_leaf_hears_of_the_hubs_interest_only() {
    let hub = server("hub", listening()).await;
    let mut remote = to(&hub);
    remote.request_isolation = true;
    let (isolated, other) = (leaf("isolated", remote).await, leaf("other", to(&hub)).await);
    let _kept = (
        subscribe(&hub, "hub").await,
        subscribe(&other, "other").await,
        subscribe(&isolated, "iso").await,
    );
    settle(&[&hub, &isolated, &other]).await;
    assert_eq!(wanted(&isolated), ["hub"]);
    assert_eq!(wanted(&other), ["hub", "iso"]);
}

#[tokio::test]
async fn a_ring_is_broken_and_stays_so() {
    let mut a = server("a", listening()).await;
    let mut b = server("b", listening().remote(to(&a))).await;
    let mut c = server("c", listening().remote(to(&b))).await;
    settle(&[&a, &b, &c]).await;
    let closing = to(&c);
    a.reload(|options| options.leaf.remotes.push(closing));
    let reason = tokio::select! {
        reason = link_down(&mut a) => reason,
        reason = link_down(&mut b) => reason,
        reason = link_down(&mut c) => reason,
    };
    assert_eq!(reason, Reason::Loop);
    until(|| [&a, &b, &c].iter().map(|node| leaf_links(node).len()).sum::<usize>() <= 4).await;
}

#[tokio::test]
async fn a_leaf_of_a_hub_and_of_its_leaf_closes_a_loop() {
    let mut top = server("top", listening()).await;
    let mut middle = server("middle", listening().remote(to(&top))).await;
    settle(&[&top, &middle]).await;
    let mut both = server("both", dialling(to(&top)).remote(to(&middle))).await;
    let reason = tokio::select! {
        reason = link_down(&mut top) => reason,
        reason = link_down(&mut middle) => reason,
        reason = link_down(&mut both) => reason,
    };
    assert_eq!(reason, Reason::Loop);
}

#[tokio::test]
async fn a_server_cannot_be_a_leaf_of_its_own_cluster() {
    let hub = member("h1", "same", None, listening()).await;
    let mut twin = member("h2", "same", None, dialling(to(&hub))).await;
    assert_eq!(dial_failure(&mut twin).await, says("remote leafnode has same cluster name"));
}
