use std::time::Duration;

use futures_util::future::join_all;
use gnatwire_core::CloseReason;
use proptest::collection::vec;
use proptest::prelude::*;
use tokio::time::Instant;

use crate::broker;
use crate::wire::{Wire, publish};

#[tokio::test(start_paused = true)]
async fn a_silent_client_is_pinged_early_then_at_each_interval_then_dropped() {
    let (broker, start) = (broker(|_| {}), Instant::now());
    let mut wire = Wire::connect(&broker, 4096, "").await;
    for (line, at) in [("PING", 2), ("PING", 122), ("-ERR 'Stale Connection'", 242), ("", 242)] {
        assert_eq!((wire.line().await.as_str(), start.elapsed().as_secs()), (line, at));
    }
    assert_eq!(broker.stats().stale_connections, 1);
}

#[tokio::test(start_paused = true)]
async fn a_pong_gives_the_round_trip_time() {
    let broker = broker(|_| {});
    let mut wire = Wire::connect(&broker, 4096, "").await;
    assert_eq!(wire.line().await, "PING");
    tokio::time::advance(Duration::from_millis(30)).await;
    wire.send("PONG\r\n").await;
    wire.sync().await;
    assert_eq!(broker.connections()[0].rtt, Some(Duration::from_millis(30)));
}

#[tokio::test]
async fn a_filter_must_be_utf8_and_a_size_is_written_plainly() {
    let broker = broker(|_| {});
    let mut wire = Wire::connect(&broker, 4096, "SUB a 1\r\n").await;
    wire.send(b"SUB \xff 2\r\nPUB a 002\r\nhi\r\n").await;
    assert_eq!(wire.line().await, "-ERR 'Invalid Subject'");
    assert_eq!(wire.line().await, "MSG a 1 2");
}

#[tokio::test(start_paused = true)]
async fn half_a_frame_is_not_delivered_and_disturbs_nobody() {
    let broker = broker(|_| {});
    let mut subscriber = Wire::connect(&broker, 4096, "SUB a 1\r\n").await;
    let mut quitter = Wire::connect(&broker, 4096, "SUB b 1\r\n").await;
    quitter.send("PUB a 1\r\nx\r\nPUB a 500000\r\nhalf").await;
    drop(quitter);
    assert_eq!(subscriber.payload().await, b"x");
    subscriber.sync().await;
    assert_eq!(broker.closed_connections()[0].closed.unwrap().1, CloseReason::ClientClosed);
    assert_eq!((broker.stats().connections, broker.stats().subscriptions), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn shutdown_delivers_what_was_queued_and_gives_up_on_a_client_that_does_not_read() {
    let (broker, start) = (broker(|_| {}), Instant::now());
    let mut reader = Wire::connect(&broker, 64, "SUB a 1\r\n").await;
    let _sleeper = Wire::connect(&broker, 64, "SUB a 1\r\n").await;
    broker.client().publish("a", vec![7; 10_000]).await.unwrap();
    let ((), payload) = tokio::join!(broker.shutdown(), reader.payload());
    assert_eq!((payload, reader.line().await), (vec![7; 10_000], String::new()));
    assert_eq!((start.elapsed().as_secs(), broker.stats().connections), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn lame_duck_mode_warns_clients_and_then_closes_them_one_by_one() {
    let broker = broker(|options| options.lame_duck_duration = Duration::from_secs(12));
    let wires = join_all((0..4).map(|_| Wire::connect(&broker, 4096, ""))).await;
    let start = Instant::now();
    let closings = join_all(wires.into_iter().map(async |mut wire| {
        assert!(wire.frame().await.contains("\"ldm\":true"));
        assert_eq!(wire.frame().await, "");
        start.elapsed().as_millis()
    }));
    assert_eq!(tokio::join!(broker.lame_duck(), closings).1, [10_000, 10_500, 11_000, 11_500]);
}

#[tokio::test(start_paused = true)]
async fn a_reload_reaches_open_connections() {
    let broker = broker(|_| {});
    let mut old = Wire::connect(&broker, 4096, "").await;
    let mut new = Wire::connect(&broker, 4096, "").await;
    let mut options = (*broker.options()).clone();
    (options.max_payload, options.max_connections) = (4, 1);
    broker.reload(options).unwrap();

    assert_eq!(new.frame().await, "-ERR 'maximum connections exceeded'");
    assert!(old.frame().await.contains("\"max_payload\":4,"));
    old.send("PUB a 5\r\n").await;
    assert_eq!(old.frame().await, "-ERR 'Maximum Payload Violation'");
}

#[tokio::test(start_paused = true)]
async fn only_the_last_closed_connections_are_remembered() {
    let broker = broker(|options| options.max_closed_clients = 2);
    for _ in 0..3 {
        let mut wire = Wire::connect(&broker, 4096, "PUB a 1\r\nx\r\n").await;
        wire.send("?").await;
        assert_eq!(wire.frame().await, "-ERR 'Unknown Protocol Operation'");
    }
    assert_eq!(broker.closed_connections().iter().map(|c| c.id).collect::<Vec<_>>(), [2, 3]);
    assert_eq!(broker.stats().traffic.in_msgs, 3);
}

#[tokio::test(start_paused = true)]
async fn all_that_a_client_sent_is_routed_though_it_leaves_without_reading() {
    let broker = broker(|_| {});
    let mut subscription = broker.client().subscribe("a").await.unwrap();
    let mut wire = Wire::connect(&broker, 1 << 16, "").await;
    wire.send("PUB a 0\r\n\r\nPING\r\n".repeat(1000)).await;
    drop(wire);
    for _ in 0..1000 {
        subscription.next().await.unwrap().unwrap();
    }
}

/// Clients drain by unsubscribing and waiting for a pong; a message after it would be lost.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn nothing_arrives_after_the_pong_that_follows_an_unsubscribe() {
    let broker = broker(|_| {});
    let mut publisher = Wire::connect(&broker, 1 << 16, "").await;
    let flood = tokio::spawn(async move {
        loop {
            publisher.send(publish("a", b"").repeat(20)).await;
        }
    });
    let mut wire = Wire::connect(&broker, 1 << 16, "").await;
    for _ in 0..200 {
        wire.send("SUB a 1\r\n").await;
        wire.payload().await;
        wire.send("UNSUB 1\r\nPING\r\n").await;
        while wire.frame().await != "PONG" {}
        wire.sync().await;
    }
    flood.abort();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_publishers_each_keep_their_order_and_a_limit_is_exact() {
    let broker = broker(|_| {});
    let mut subscribers =
        join_all((0..3).map(|_| Wire::connect(&broker, 999, "SUB a 1\r\n"))).await;
    let mut limited = Wire::connect(&broker, 999, "SUB a 1\r\nUNSUB 1 1234\r\n").await;
    for id in 0..4 {
        let mut wire = Wire::connect(&broker, 4096, "").await;
        let frames = (0..2000).flat_map(|n| publish("a", format!("{id}{n}").as_bytes()));
        let frames: Vec<_> = frames.collect();
        tokio::spawn(async move {
            wire.send(frames).await;
            wire.sync().await;
        });
    }
    for subscriber in &mut subscribers {
        let mut next = [0; 4];
        for _ in 0..8000 {
            let payload = String::from_utf8(subscriber.payload().await).unwrap();
            let id: usize = payload[..1].parse().unwrap();
            assert_eq!(payload[1..], next[id].to_string());
            next[id] += 1;
        }
    }
    for _ in 0..1234 {
        limited.payload().await;
    }
    limited.sync().await;
}

fn payload_size() -> impl Strategy<Value = usize> {
    prop_oneof![6 => 0..200usize, 2 => 7_000..20_000usize, 1 => 250_000..300_000usize]
}

fn pipe_size() -> impl Strategy<Value = usize> {
    prop_oneof![500..9_000usize, Just(1 << 22)]
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    /// The sizes fall on each side of every threshold for copying, sharing and carrying over.
    #[test]
    fn messages_of_any_size_arrive_whole_however_they_are_read_and_written(
        messages in vec((any::<bool>(), payload_size()), 1..12),
        inward in pipe_size(),
        outward in vec((pipe_size(), 1..3u8), 1..5),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(async {
            let broker = broker(|_| {});
            let mut local = broker.client().subscribe("*").await.unwrap();
            let mut subscribers = Vec::new();
            for (pipe, sid) in outward {
                subscribers.push(Wire::connect(&broker, pipe, &format!("SUB * {sid}\r\n")).await);
            }
            let _extra = Wire::connect(&broker, 1 << 22, "SUB b 1\r\n").await;
            let payload = |size| (0..size).map(|at| (at % 251) as u8).collect::<Vec<_>>();
            let frames = messages.iter().map(|&(a, size)| publish(if a { "a" } else { "b" }, &payload(size)));
            let mut publisher = Wire::connect(&broker, inward, "").await;
            publisher.send(frames.collect::<Vec<_>>().concat()).await;

            for &(_, size) in &messages {
                assert!(local.next().await.unwrap().unwrap().payload == payload(size));
                for subscriber in &mut subscribers {
                    assert!(subscriber.payload().await == payload(size));
                }
            }
            assert_eq!(broker.connections()[0].traffic.out_msgs, messages.len() as u64);
        });
    }
}

#[tokio::test]
async fn subscribers_that_share_an_encoding_each_get_their_own_sid() {
    let (broker, large) = (broker(|_| {}), "x".repeat(20_000));
    let mut subscribers = Vec::new();
    for (headers, sid) in [true, false]
        .into_iter()
        .flat_map(|it| ["1", "2", "3", "3", "10", "21"].map(|sid| (it, sid)))
    {
        let (mut wire, _) = Wire::open(&broker).await;
        wire.send(format!(
            "CONNECT {{\"verbose\":false,\"headers\":{headers}}}\r\nSUB a.* {sid}\r\n"
        ))
        .await;
        wire.sync().await;
        subscribers.push((wire, headers, sid));
    }
    let mut publisher = Wire::connect(&broker, 1 << 16, "").await;
    let with_headers = "HPUB a.long r 12 14\r\nNATS/1.0\r\n\r\nhi\r\n";
    publisher.ask(format!("PUB a.b 2\r\nho\r\nPUB a.b 20000\r\n{large}\r\n{with_headers}")).await;
    for (mut wire, headers, sid) in subscribers {
        let last = if headers {
            format!("HMSG a.long {sid} r 12 14|NATS/1.0")
        } else {
            format!("MSG a.long {sid} r 2")
        };
        let expected = format!("MSG a.b {sid} 2|ho|MSG a.b {sid} 20000|{large}|{last}|hi");
        assert_eq!(wire.ask("").await.join("|"), expected);
    }
}
