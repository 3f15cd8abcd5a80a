use futures_util::{FutureExt, StreamExt};
use gnatwire_core::{Bytes, Headers, Message, PublishError, Subject, SubscribeError, Subscription};

use crate::broker;
use crate::wire::Wire;

async fn payloads(subscription: Subscription) -> Vec<Bytes> {
    subscription.map(|message| message.unwrap().payload).collect().await
}

#[tokio::test]
async fn a_payload_is_shared_and_not_copied() {
    let (client, payload) = (broker(|_| {}).client(), Bytes::from(vec![1; 64]));
    let mut subscription = client.subscribe("a.>").await.unwrap();
    client.publish("a.b", payload.clone()).await.unwrap();
    assert_eq!(subscription.next().await.unwrap().unwrap().payload.as_ptr(), payload.as_ptr());
}

#[tokio::test]
async fn messages_cross_between_the_process_and_a_connection_whole() {
    let broker = broker(|_| {});
    let mut wire = Wire::connect(&broker, 4096, "SUB out 9\r\n").await;
    let client = broker.client();
    let mut subscription = client.subscribe("in.*").await.unwrap();

    wire.send("HPUB in.1 back 18 20\r\nNATS/1.0\r\nK: v\r\n\r\nhi\r\n").await;
    let mut message = subscription.next().await.unwrap().unwrap();
    assert_eq!((&*message.subject, message.reply.as_deref()), ("in.1", Some("back")));
    assert_eq!((message.headers.get("K"), &message.payload[..]), (Some("v"), &b"hi"[..]));

    message.subject = Subject::new("out").unwrap();
    client.publish_message(message).await.unwrap();
    for line in ["HMSG out 9 back 18 20", "NATS/1.0", "K: v", "", "hi"] {
        assert_eq!(wire.line().await, line);
    }
    let traffic = broker.stats().traffic;
    assert_eq!((traffic.in_msgs, traffic.out_msgs, traffic.in_bytes), (2, 2, 40));
}

#[tokio::test]
async fn dropping_a_subscription_unsubscribes_and_dropping_its_client_does_not() {
    let broker = broker(|_| {});
    let mut subscription = broker.client().subscribe("a").await.unwrap();
    broker.client().publish("a", "x").await.unwrap();
    assert_eq!(subscription.next().await.unwrap().unwrap().payload, "x");
    drop(subscription);
    assert_eq!((broker.stats().subscriptions, broker.stats().traffic.out_msgs), (0, 1));
}

#[tokio::test]
async fn a_limit_counts_from_the_start_of_the_subscription() {
    let broker = broker(|_| {});
    let client = broker.client();
    let mut subscription = client.subscribe("a").await.unwrap();
    client.publish("a", "1").await.unwrap();
    subscription.unsubscribe_after(2).await;
    client.publish("a", "2").await.unwrap();
    assert_eq!(broker.stats().subscriptions, 0);
    client.publish("a", "3").await.unwrap();
    assert_eq!(payloads(subscription).await, ["1", "2"]);
}

#[tokio::test]
async fn a_drained_client_reads_what_it_has_and_can_still_answer() {
    let client = broker(|_| {}).client();
    let subscription = client.subscribe("a").await.unwrap();
    client.publish("a", "before").await.unwrap();
    client.drain().await;
    client.publish("a", "after").await.unwrap();
    assert_eq!(client.subscribe("b").await.unwrap_err(), SubscribeError::Drained);
    assert!(client.drained().now_or_never().is_none());
    assert_eq!(payloads(subscription).await, ["before"]);
    assert!(client.drained().now_or_never().is_some());
}

#[tokio::test]
async fn a_subscription_that_has_had_its_limit_counts_as_read() {
    let client = broker(|_| {}).client();
    let mut subscription = client.subscribe("a").await.unwrap();
    subscription.unsubscribe_after(1).await;
    client.publish("a", "").await.unwrap();
    subscription.next().await.unwrap().unwrap();
    client.drain().await;
    assert!(client.drained().now_or_never().is_some());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn members_that_come_and_drain_lose_no_job() {
    let client = broker(|_| {}).client();
    let (mut stayer, publisher) = (client.queue_subscribe("a", "q").await.unwrap(), client.clone());
    let publishing = tokio::spawn(async move {
        for _ in 0..20_000 {
            publisher.publish("a", "").await.unwrap();
        }
    });
    let mut done = 0;
    while !publishing.is_finished() {
        let mut leaver = client.queue_subscribe("a", "q").await.unwrap();
        leaver.drain().await;
        done += payloads(leaver).await.len();
    }
    stayer.drain().await;
    assert_eq!(done + payloads(stayer).await.len(), 20_000);
}

#[tokio::test]
async fn shutdown_ends_streams_after_their_messages_and_refuses_the_rest() {
    let broker = broker(|_| {});
    let client = broker.client();
    let subscription = client.subscribe("a").await.unwrap();
    client.publish("a", "last").await.unwrap();
    client.flush().await.unwrap();
    broker.shutdown().await;
    assert_eq!(payloads(subscription).await, ["last"]);
    assert_eq!(client.publish("a", "").await, Err(PublishError::Closed));
    assert_eq!(client.subscribe("a").await.unwrap_err(), SubscribeError::Closed);
    assert!(client.flush().await.is_err());
}

#[tokio::test]
async fn each_refusal_says_what_is_wrong() {
    let client = broker(|options| options.max_payload = 20).client();
    let mut headers = Headers::new();
    headers.append("K", "v").unwrap();
    let plain = Message::new(Subject::new("a").unwrap(), "");
    let errors = [
        client.publish("a b", "").await,
        client.publish("a.*", "").await,
        client.publish("a".repeat(4097), "").await,
        client.publish_with_headers("a", headers, "123").await,
        client.publish("$NRG.x", "").await,
        client.publish_with_reply("a", "_R_.x", "").await,
        client.respond(&plain, "").await,
    ];
    let texts = [
        "white space",
        "wildcards",
        "max_control_line is 4096",
        "21 bytes, and max_payload is 20",
        "Publish to \"$NRG.x\"",
        "Reply of \"_R_.x\"",
        "no reply subject",
    ];
    for (error, text) in errors.into_iter().zip(texts) {
        assert!(error.unwrap_err().to_string().contains(text), "{text}");
    }
    assert!(matches!(client.subscribe(">.a").await, Err(SubscribeError::InvalidFilter(_))));
    assert!(matches!(client.queue_subscribe("a", "").await, Err(SubscribeError::InvalidQueue(_))));
    assert!(matches!(client.queue_subscribe("a", "_sys_").await, Err(SubscribeError::Denied(_))));
}
