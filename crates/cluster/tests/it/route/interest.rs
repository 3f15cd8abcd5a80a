//! Interest, from its subscriber's coming to its going.

use super::*;
use crate::rig::{next, until};

#[tokio::test]
async fn interest_is_told_once_and_ends_with_its_last_subscriber() {
    let a = server("a", cluster()).await;
    let client = a.broker.client_in("A").unwrap();
    let mut plain =
        vec![client.subscribe("x").await.unwrap(), client.subscribe("x").await.unwrap()];
    let (mut peer, told) = scripted(&a, "").await;
    assert_eq!(told, ["RS+ A x"]);

    let mut members = Vec::new();
    for weight in 1..=2 {
        members.push(client.queue_subscribe("x", "q").await.unwrap());
        assert_eq!(peer.exchange("").await, [format!("RS+ A x q {weight}")]);
    }
    drop((plain.pop(), members.pop()));
    assert_eq!(peer.exchange("RS+ A theirs\n").await, ["RS+ A x q 1"]);
    drop((plain, members));
    assert_eq!(peer.exchange("").await, ["RS- A x", "RS- A x q"]);

    drop(peer);
    until(|| a.broker.account("A").unwrap().subscription_count() == 0).await;
}

#[tokio::test]
async fn far_more_interest_than_the_link_can_buffer_gets_across() {
    let mut small = named("a", &[]);
    (small.max_payload, small.max_pending) = (1024, 8192);
    let a = server_with(small, cluster()).await;
    let client = a.broker.client();
    let mut subscriptions = Vec::new();
    for n in 0..10_000 {
        subscriptions.push(client.subscribe(&format!("some.long.subject.{n}")).await.unwrap());
    }
    let mut b = server("b", joining(&a)).await;
    meshed(&[&a, &b]).await;
    assert_eq!(b.broker.default_account().subscription_count(), 10_000);
    drop(subscriptions);
    a.flush().await;
    assert_eq!(b.broker.default_account().subscription_count(), 0);

    b.links.close();
    assert_eq!(link_down(&mut b).await, Reason::Shutdown, "no route was lost before");
}

#[tokio::test]
async fn interest_waits_for_an_account_and_leaves_with_it() {
    let (a, b) = pair().await;
    a.broker.reload(named("a", &["late"])).unwrap();
    let mut early = a.broker.client_in("late").unwrap().subscribe("x").await.unwrap();
    until(|| b.interest() == ["late x"]).await;

    for round in ["first", "second"] {
        b.broker.reload(named("b", &["late"])).unwrap();
        let client = b.broker.client_in("late").unwrap();
        let _theirs = client.subscribe("y").await.unwrap();
        until(|| a.interest() == ["late y"]).await;
        client.publish("x", round).await.unwrap();
        assert_eq!(next(&mut early).await.payload, round);
        b.broker.reload(named("b", &[])).unwrap();
        until(|| a.interest().is_empty()).await;
    }
}

#[tokio::test]
async fn interest_in_unknown_accounts_is_bounded_and_fetched_anew_when_one_appears() {
    let mut a = server("a", cluster()).await;
    let (mut peer, _) = scripted(&a, "").await;
    let flood: String = (0..66_000).map(|n| format!("RS+ U{} {n}\n", n % 7)).collect();
    peer.exchange(&format!("{flood}RS+ A known\n")).await;
    assert_eq!(a.links.links()[0].subscriptions, 65_536 + 1);

    a.broker.reload(named("a", &["A", "U1"])).unwrap();
    assert_eq!(link_down(&mut a).await, Reason::Reconfigured);
}
