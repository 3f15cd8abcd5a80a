//! What crosses a route.

use std::sync::{Arc, Mutex};

use gnatwire_cluster::Compression;
use gnatwire_core::access::Rule;
use gnatwire_core::routing::{Delivery, Fill, Handover, Kind, Pressure, Receiver, Stage};
use gnatwire_core::{Message, Subject};
use gnatwire_proto::Token;
use gnatwire_subject::Filter;

use super::*;
use crate::rig::{next, until};

#[tokio::test]
async fn each_subscriber_gets_each_message_once_in_order_and_each_route_one_copy() {
    let (a, b) = pair().await;
    let (c, idle) = (server("c", joining(&a)).await, server("idle", joining(&a)).await);
    let mut subscriptions = Vec::new();
    for (node, filter) in [(&a, "n.*"), (&b, "n.*"), (&b, "n.>"), (&b, ">"), (&c, "*.x")] {
        subscriptions.push(node.broker.client_in("A").unwrap().subscribe(filter).await.unwrap());
    }
    let other_account = b.broker.client_in("B").unwrap().subscribe(">").await.unwrap();
    meshed(&[&a, &b, &c, &idle]).await;

    let publisher = a.broker.client_in("A").unwrap();
    for n in 0..500 {
        publisher.publish("n.x", n.to_string()).await.unwrap();
    }
    meshed(&[&a, &b, &c, &idle]).await;
    for subscription in &mut subscriptions {
        assert_eq!(subscription.pending(), 500);
        for n in 0..500 {
            assert_eq!(next(subscription).await.payload, n.to_string());
        }
    }
    assert_eq!(other_account.pending(), 0);
    assert_eq!([&a, &b, &c, &idle].map(|node| node.links.traffic().in_msgs), [0, 500, 500, 0]);
}

#[tokio::test]
async fn a_queue_group_is_served_once_and_by_the_weight_of_each_server() {
    let (a, b) = pair().await;
    let c = server("c", joining(&a)).await;
    let mut members = Vec::new();
    for node in [&a, &b, &b, &b, &b, &c] {
        members.push(node.broker.client().queue_subscribe("work", "q").await.unwrap());
    }
    let onlooker = b.broker.client().subscribe("work").await.unwrap();
    meshed(&[&a, &b, &c]).await;
    assert_eq!(a.interest(), ["$G work", "$G work q 1", "$G work q 4"]);

    for _ in 0..3000 {
        a.broker.client().publish("work", "").await.unwrap();
    }
    a.flush().await;
    let shares: Vec<_> = members.iter().map(|member| member.pending()).collect();
    assert_eq!((shares.iter().sum::<usize>(), onlooker.pending()), (3000, 3000));
    // Each expects 500, give or take 20.
    assert!(shares.iter().all(|share| (330..670).contains(share)), "{shares:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_request_never_overtakes_the_subscription_to_its_reply() {
    let (a, b) = pair().await;
    let (service, client) = (b.broker.client(), a.broker.client());
    let mut requests = service.subscribe("echo").await.unwrap();
    b.flush().await;
    tokio::spawn(async move {
        while let Some(Ok(request)) = requests.next().await {
            service.respond(&request, request.payload.clone()).await.unwrap();
        }
    });
    for n in 0..500 {
        let mut reply = client.subscribe(&format!("reply.{n}")).await.unwrap();
        client.publish_with_reply("echo", &format!("reply.{n}"), n.to_string()).await.unwrap();
        assert_eq!(next(&mut reply).await.payload, n.to_string());
    }
}

#[tokio::test]
async fn headers_and_large_payloads_cross_with_and_without_compression() {
    use Compression::{Accept, Auto, Best, Fast, Off};
    let modes = [(Accept, Accept), (Fast, Accept), (Accept, Best), (Auto, Auto), (Off, Fast)];
    for (ours, theirs) in modes {
        let mut options = cluster();
        options.compression = ours;
        let a = server("a", options).await;
        let mut options = joining(&a);
        options.compression = theirs;
        let b = server("b", options).await;
        meshed(&[&a, &b]).await;
        let is_plain = ours == Off || (ours, theirs) == (Accept, Accept);
        for (from, to) in [(&a, &b), (&b, &a)] {
            assert!(to.links.links().iter().all(|link| (link.compression == Off) == is_plain));
            let mut all = to.broker.client().subscribe(">").await.unwrap();
            to.flush().await;
            for len in [0, 100, 300_000] {
                let payload: Vec<_> = (0..len).map(|n| (n % 251) as u8).collect();
                let mut message = Message::new(Subject::new("s").unwrap(), payload);
                message.headers.append("Key", "value").unwrap();
                message.reply = Subject::new("r").ok();
                from.broker.client().publish_message(message.clone()).await.unwrap();
                assert!(next(&mut all).await == message, "{ours} {theirs} {len}");
            }
        }
    }
}

#[tokio::test]
async fn import_and_export_hold_for_wildcards_and_queues_and_follow_a_reload() {
    let mut options = cluster();
    options.export = Rule::default().allow(["pub.>"]).unwrap().deny(["pub.secret"]).unwrap();
    let mut a = server("a", options).await;
    let mut options = joining(&a);
    options.import = Rule::default().deny(["pub.noise"]).unwrap();
    let b = server("b", options).await;
    let client = b.broker.client();
    let (mut all, _hidden) = (client.subscribe(">").await.unwrap(), client.subscribe("x").await);
    let _remote_member = client.queue_subscribe("pub.*", "q").await.unwrap();
    let local_member = a.broker.client().queue_subscribe("pub.noise", "q").await.unwrap();
    meshed(&[&a, &b]).await;
    assert_eq!(a.interest(), ["$G >", "$G pub.* q 1"]);

    for subject in ["x", "pub.secret"].into_iter().chain(["pub.noise"; 50]).chain(["pub.ok"]) {
        a.broker.client().publish(subject, "").await.unwrap();
    }
    assert_eq!(next(&mut all).await.subject, Subject::new("pub.ok").unwrap());
    assert_eq!((local_member.pending(), a.links.traffic().out_msgs), (50, 1));

    a.reload(|options| routes(options).export = Rule::default().allow(["x"]).unwrap());
    until(|| a.interest() == ["$G >", "$G x"]).await;
    for subject in ["pub.ok", "x"] {
        a.broker.client().publish(subject, "").await.unwrap();
    }
    assert_eq!(next(&mut all).await.subject, Subject::new("x").unwrap());
}

/// A receiver that asks every publisher to wait for ever.
struct Stuck(Mutex<Pressure>);

impl Receiver for Stuck {
    fn stage(&self, _delivery: &Delivery<'_>, _stage: &mut Stage) {}

    fn accept(&self, _stage: &mut Stage, _may_write: bool) -> Handover {
        Handover::Behind(self.0.lock().unwrap().insist(Fill::High).unwrap())
    }

    fn close(&self) {}
}

#[tokio::test]
async fn a_receiver_that_is_stuck_does_not_hold_up_the_route() {
    let (a, b) = pair().await;
    let stuck = b.broker.default_account().attach(Arc::new(Stuck(Mutex::default())), Kind::Client);
    stuck.edit().subscribe(Token::new(b"1").unwrap(), Filter::new("bulk").unwrap(), None);
    let mut other = b.broker.client().subscribe("bulk").await.unwrap();
    b.flush().await;
    for n in 0..100 {
        a.broker.client().publish("bulk", n.to_string()).await.unwrap();
        assert_eq!(next(&mut other).await.payload, n.to_string());
    }
}
