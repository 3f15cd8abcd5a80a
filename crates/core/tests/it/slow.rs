//! Subscribers that do not keep up.

use std::time::Duration;

use gnatwire_core::{Broker, CloseReason, SubscriptionError};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep};

use crate::broker;
use crate::wire::{Wire, publish};

const LIMIT: usize = 64 << 20;

fn reasons(broker: &Broker) -> Vec<CloseReason> {
    broker.closed_connections().iter().map(|closed| closed.closed.unwrap().1).collect()
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_stops_reading_stalls_its_publisher_for_a_while_and_is_then_dropped() {
    let broker = broker(|_| {});
    let _stuck = Wire::connect(&broker, 4096, "SUB a 1\r\n").await;
    let mut prompt = broker.client().subscribe("a").await.unwrap();
    let mut publisher = Wire::connect(&broker, 1 << 16, "").await;

    let (start, frame) = (Instant::now(), publish("a", &[0; 60_000]));
    for _ in 0..1300 {
        publisher.send(&frame).await;
        assert_eq!(prompt.next().await.unwrap().unwrap().payload.len(), 60_000);
        assert!(broker.connections()[0].pending_bytes <= LIMIT + frame.len());
    }
    assert_eq!(start.elapsed().as_secs(), 2);
    assert_eq!(reasons(&broker), [CloseReason::SlowConsumerPending]);
    assert_eq!(broker.stats().slow_consumers, 1);
    publisher.sync().await;
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_is_only_slower_than_its_publisher_loses_nothing() {
    let broker = broker(|options| options.max_pending = 2 << 20);
    let mut subscriber = Wire::connect(&broker, 1 << 16, "SUB a 1\r\n").await;
    let mut publisher = Wire::connect(&broker, 1 << 16, "").await;
    let publishing = async {
        for n in 0..1000_u32 {
            publisher.send(publish("a", &n.to_le_bytes().repeat(2500))).await;
        }
    };
    let reading = async {
        for n in 0..1000_u32 {
            assert_eq!(subscriber.payload().await[..4], n.to_le_bytes());
            sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::join!(publishing, reading);
    assert!(broker.stats().traffic.stalls > 0);
}

#[tokio::test(start_paused = true)]
async fn without_stalling_a_publisher_never_waits() {
    let (broker, start) = (broker(|options| options.max_stall = Duration::ZERO), Instant::now());
    let _stuck = Wire::connect(&broker, 4096, "SUB a 1\r\n").await;
    let (client, payload) = (broker.client(), gnatwire_core::Bytes::from(vec![0; 1 << 20]));
    while broker.stats().connections > 0 {
        client.publish("a", payload.clone()).await.unwrap();
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert_eq!(reasons(&broker), [CloseReason::SlowConsumerPending]);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_takes_nothing_is_dropped_at_the_write_deadline() {
    let broker = broker(|_| {});
    let _stuck = Wire::connect(&broker, 4096, "SUB a 1\r\n").await;
    broker.client().publish("a", vec![0; 20_000]).await.unwrap();
    sleep(Duration::from_millis(9_990)).await;
    assert_eq!(reasons(&broker), []);
    sleep(Duration::from_millis(20)).await;
    assert_eq!(reasons(&broker), [CloseReason::SlowConsumerDeadline]);
}

#[tokio::test(start_paused = true)]
async fn answers_that_a_client_never_reads_are_limited_too() {
    let broker = broker(|options| (options.max_payload, options.max_pending) = (100, 10_000));
    let mut wire = Wire::connect(&broker, 4096, "").await;
    assert!(wire.0.write_all(&b"PING\r\n".repeat(10_000)).await.is_err());
    assert_eq!(reasons(&broker), [CloseReason::SlowConsumerPending]);
}

#[tokio::test(start_paused = true)]
async fn an_overflowing_subscription_gets_an_error_and_the_clients_others_go_on() {
    let broker = broker(|_| {});
    let (client, start) = (broker.client(), Instant::now());
    let mut slow = client.subscribe("a").await.unwrap();
    let mut other = client.subscribe("a").await.unwrap();
    slow.set_max_pending_messages(1000);
    for n in 0..2000 {
        client.publish("a", n.to_string()).await.unwrap();
    }
    assert_eq!(start.elapsed().as_secs(), 2);
    assert_eq!((broker.stats().subscriptions, broker.stats().slow_consumers), (1, 1));

    for n in 0..2000 {
        assert_eq!(other.next().await.unwrap().unwrap().payload, n.to_string());
        match (n, slow.next().await) {
            (..1000, Some(Ok(message))) => assert_eq!(message.payload, n.to_string()),
            (1000, Some(Err(SubscriptionError::SlowConsumer))) | (1001.., None) => {}
            unexpected => panic!("{unexpected:?}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn empty_messages_count_toward_a_subscriptions_memory() {
    let client = broker(|_| {}).client();
    let mut slow = client.subscribe("a").await.unwrap();
    slow.set_max_pending_bytes(10_000);
    for _ in 0..1000 {
        client.publish("a", "").await.unwrap();
    }
    assert!((50..150).contains(&slow.pending()));
}

#[tokio::test(start_paused = true)]
async fn large_messages_are_slowed_as_much_as_small_ones() {
    let client = broker(|_| {}).client();
    let mut subscription = client.subscribe("a").await.unwrap();
    let payload = gnatwire_core::Bytes::from(vec![0; 1 << 20]);
    let publishing = async {
        for _ in 0..300 {
            client.publish("a", payload.clone()).await.unwrap();
        }
    };
    let reading = async {
        for _ in 0..300 {
            subscription.next().await.unwrap().unwrap();
            sleep(Duration::from_millis(40)).await;
        }
    };
    tokio::join!(publishing, reading);
}

#[tokio::test(start_paused = true)]
async fn one_burst_does_not_end_a_prompt_reader() {
    let broker = broker(|_| {});
    let mut subscription = broker.client().subscribe("a").await.unwrap();
    subscription.set_max_pending_messages(100);
    let mut publisher = Wire::connect(&broker, 1 << 16, "").await;
    publisher.send(publish("a", b"hi").repeat(2000)).await;
    for _ in 0..2000 {
        subscription.next().await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn one_message_for_very_many_subscriptions_is_not_copied_past_the_limit() {
    let broker = broker(|options| options.max_pending = 1 << 20);
    let subscriptions: String = (0..2000).map(|sid| format!("SUB a {sid}\r\n")).collect();
    let mut greedy = Wire::connect(&broker, 1 << 16, &subscriptions).await;
    broker.client().publish("a", vec![0; 16_000]).await.unwrap();
    assert_eq!(greedy.line().await, "");
    assert_eq!(reasons(&broker), [CloseReason::SlowConsumerPending]);
    assert_eq!(broker.closed_connections()[0].pending_bytes, 0);
}

#[tokio::test(start_paused = true)]
async fn a_sender_can_ask_whether_a_subjects_own_subscribers_are_behind() {
    let broker = broker(|_| {});
    let (client, account) = (broker.client(), broker.default_account());
    let mut watcher = client.subscribe(">").await.unwrap();
    let mut member = client.queue_subscribe("a", "q").await.unwrap();
    watcher.set_max_pending_messages(10);
    member.set_max_pending_messages(10);
    for _ in 0..6 {
        client.publish("a", "").await.unwrap();
    }
    assert!(account.is_behind("a"));
    member.next().await.unwrap().unwrap();
    assert!(!account.is_behind("a"));
}
