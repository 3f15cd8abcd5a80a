//! What consumers deliver, in the cases that are easy to get wrong.

use std::time::Duration;

use async_nats::jetstream::consumer::{DeliverPolicy, pull};
use async_nats::jetstream::stream::{self, DiscardPolicy};
use futures_util::TryStreamExt;

use super::fixture::{Fixture, Stop};
use super::steps::{
    consumer, create, durable, fetch, limits, next, publish, publish_with, pull, state, text,
    texts, work_queue,
};

#[tokio::test]
async fn no_removal_moves_a_consumer_past_a_message_that_remains() {
    for removal in ["empty rollup", "rollup", "purge", "delete", "limit"] {
        let fixture = Fixture::new().await;
        let js = &fixture.js;
        let config = stream::Config { allow_rollup: true, max_messages_per_subject: 2, ..limits() };
        let filter_subjects = vec!["s.h".into(), "s.p".into()];
        let one_at_a_time = pull::Config { filter_subjects, max_ack_pending: 1, ..durable() };
        let consumer = create(js, config, one_at_a_time).await;
        let stream = js.get_stream("S").await.unwrap();

        publish(js, "s.h", "A").await;
        let mut held = pull(&consumer).await;
        publish(js, "s.h", "B").await;
        if removal != "empty rollup" {
            publish(js, "s.p", "doomed").await;
        }
        let mut expected = vec!["B", "P"];
        if removal.ends_with("rollup") {
            publish_with(js, "s.p", ["Nats-Rollup", "sub"], "P").await;
        } else {
            publish(js, "s.p", "P").await;
        }
        match removal {
            "purge" => assert_eq!(stream.purge().filter("s.p").keep(1).await.unwrap().purged, 1),
            "delete" => assert!(stream.delete_message(3).await.unwrap()),
            "limit" => {
                publish(js, "s.p", "Q").await;
                expected.push("Q");
            }
            _ => {}
        }
        for wanted in expected {
            held.double_ack().await.unwrap();
            held = pull(&consumer).await;
            assert_eq!(text(&held), wanted, "{removal}");
        }
    }
}

#[tokio::test]
async fn a_work_queue_keeps_messages_that_ran_out_of_deliveries() {
    let mut fixture = Fixture::new().await;
    let js = &fixture.js;
    let subject = "$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.S.C";
    let mut advisories = js.client().subscribe(subject).await.unwrap();
    let twice = pull::Config { max_deliver: 2, ack_wait: Duration::from_millis(300), ..durable() };
    let worker = create(js, work_queue(), twice).await;
    for body in ["ok", "poison", "ok", "poison", "ok"] {
        publish(js, "s.a", body).await;
    }

    let mut messages = worker.messages().await.unwrap();
    let mut poisoned = 0;
    while poisoned < 4 {
        let message = next(&mut messages).await.unwrap();
        match text(&message) {
            "ok" => message.double_ack().await.unwrap(),
            _ => poisoned += 1,
        }
    }
    let mut given_up = Vec::new();
    for _ in 0..2 {
        let advisory: serde_json::Value =
            serde_json::from_slice(&next(&mut advisories).await.payload).unwrap();
        given_up.push(advisory["stream_seq"].as_u64().unwrap());
    }
    given_up.sort_unstable();
    assert_eq!(given_up, [2, 4]);
    drop(messages);

    for stop in [None, Some(Stop::Abrupt), Some(Stop::Orderly)] {
        if let Some(stop) = stop {
            fixture = fixture.restart(stop).await;
        }
        assert!(fetch(&consumer(&fixture.js).await).await.is_empty(), "{stop:?}");
        let state = state(&fixture.js).await;
        assert_eq!((state.messages, state.first_sequence), (2, 2), "{stop:?}");
    }
}

#[tokio::test]
async fn one_messages_long_backoff_does_not_delay_anothers_short_one() {
    let fixture = Fixture::new().await;
    let backoff = vec![Duration::from_millis(50), Duration::from_secs(3600)];
    let consumer = create(&fixture.js, limits(), pull::Config { backoff, ..durable() }).await;
    for body in ["A", "B"] {
        publish(&fixture.js, "s.a", body).await;
        for delivery in [1, 2] {
            let message = pull(&consumer).await;
            assert_eq!((text(&message), message.info().unwrap().delivered), (body, delivery));
        }
    }
}

#[tokio::test]
async fn a_confirmed_ack_has_already_made_room_in_a_work_queue() {
    let fixture = Fixture::new().await;
    let one_per_subject = stream::Config {
        max_messages_per_subject: 1,
        discard: DiscardPolicy::New,
        discard_new_per_subject: true,
        ..work_queue()
    };
    let consumer = create(&fixture.js, one_per_subject, durable()).await;
    for round in 1..=100 {
        assert_eq!(publish(&fixture.js, "s.a", "job").await, round);
        pull(&consumer).await.double_ack().await.unwrap();
    }
}

#[tokio::test]
async fn last_per_subject_counts_only_what_it_will_deliver() {
    let fixture = Fixture::new().await;
    let history = stream::Config { max_messages_per_subject: 5, ..limits() };
    let stream = fixture.js.create_stream(history).await.unwrap();
    for (key, body) in [(1, "old"), (1, "a"), (2, "b"), (3, "c"), (4, "d"), (5, "e")] {
        publish(&fixture.js, &format!("s.{key}"), body).await;
    }
    let config = pull::Config {
        deliver_policy: DeliverPolicy::LastPerSubject,
        filter_subject: "s.>".into(),
        ..durable()
    };
    let consumer = stream.create_consumer(config).await.unwrap();
    assert_eq!(consumer.cached_info().num_pending, 5);
    let messages = fetch(&consumer).await;
    assert_eq!(texts(&messages), ["a", "b", "c", "d", "e"]);
    let pending: Vec<u64> =
        messages.iter().map(|message| message.info().unwrap().pending).collect();
    assert_eq!(pending, [4, 3, 2, 1, 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ordered_consumer_follows_concurrent_publishers_without_a_gap() {
    let fixture = Fixture::new().await;
    let stream = fixture.js.create_stream(limits()).await.unwrap();
    let consumer = stream.create_consumer(pull::OrderedConfig::default()).await.unwrap();
    let mut messages = consumer.messages().await.unwrap().map_ok(|message| {
        (
            message.info().unwrap().stream_sequence,
            message.subject.to_string(),
            text(&message).to_owned(),
        )
    });
    for publisher in 0..4 {
        let js = fixture.js.clone();
        tokio::spawn(async move {
            for number in 0..250 {
                publish(&js, &format!("s.{publisher}"), &number.to_string()).await;
            }
        });
    }
    let mut counts = [0; 4];
    for expected in 1..=1000 {
        let (sequence, subject, body) = next(&mut messages).await.unwrap();
        let count = &mut counts[subject[2..].parse::<usize>().unwrap()];
        assert_eq!((sequence, body), (expected, count.to_string()));
        *count += 1;
    }
}
