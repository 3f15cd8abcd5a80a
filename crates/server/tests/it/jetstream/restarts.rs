//! No answer depends on whether a restart came between.

use async_nats::jetstream::stream;
use futures_util::TryStreamExt;

use super::fixture::{Fixture, Stop};
use super::steps::{
    consumer, create, durable, fetch, limits, publish, publish_with, pull, state, texts, work_queue,
};

const STOPS: [Stop; 2] = [Stop::Orderly, Stop::Abrupt];

#[tokio::test]
async fn messages_config_and_acks_survive() {
    for stop in STOPS {
        let fixture = Fixture::new().await;
        let config = stream::Config { description: Some("kept".into()), ..limits() };
        let mut reader = create(&fixture.js, config, durable()).await;
        for body in ["a", "b", "c"] {
            publish_with(&fixture.js, "s.a", ["Colour", "green"], body).await;
        }
        pull(&reader).await.double_ack().await.unwrap();
        let before = fixture.js.get_stream("S").await.unwrap().cached_info().clone();
        let created = reader.info().await.unwrap().created;

        let fixture = fixture.restart(stop).await;
        let after = fixture.js.get_stream("S").await.unwrap().cached_info().clone();
        assert_eq!(
            (after.config, after.state, after.created),
            (before.config, before.state, before.created)
        );
        let reader = consumer(&fixture.js).await;
        assert_eq!(reader.cached_info().created, created);
        let rest = fetch(&reader).await;
        assert_eq!(texts(&rest), ["b", "c"], "{stop:?}");
        assert_eq!(rest[0].headers.as_ref().unwrap().get("Colour").unwrap().as_str(), "green");
    }
}

#[tokio::test]
async fn nothing_that_was_removed_returns() {
    for stop in STOPS {
        let fixture = Fixture::new().await;
        let js = &fixture.js;
        create(js, limits(), durable()).await;
        js.create_stream("GONE").await.unwrap();
        for subject in ["s.a", "s.b", "s.a", "s.b", "s.b"] {
            publish(js, subject, "m").await;
        }
        let stream = js.get_stream("S").await.unwrap();
        stream.purge().filter("s.a").await.unwrap();
        stream.delete_message(5).await.unwrap();
        stream.delete_consumer("C").await.unwrap();
        js.delete_stream("GONE").await.unwrap();

        let fixture = fixture.restart(stop).await;
        let names: Vec<String> = fixture.js.stream_names().try_collect().await.unwrap();
        assert_eq!(names, ["S"]);
        let state = state(&fixture.js).await;
        let seen =
            (state.messages, state.first_sequence, state.last_sequence, state.consumer_count);
        assert_eq!(seen, (2, 2, 5, 0), "{stop:?}");
    }
}

#[tokio::test]
async fn the_id_of_a_consumed_message_is_still_a_duplicate() {
    for stop in STOPS {
        let fixture = Fixture::new().await;
        let worker = create(&fixture.js, work_queue(), durable()).await;
        publish_with(&fixture.js, "s.a", ["Nats-Msg-Id", "job"], "m").await;
        pull(&worker).await.double_ack().await.unwrap();

        let fixture = fixture.restart(stop).await;
        let ack = publish_with(&fixture.js, "s.a", ["Nats-Msg-Id", "job"], "m").await;
        assert_eq!((ack.sequence, ack.duplicate), (1, true), "{stop:?}");
    }
}

#[tokio::test]
async fn an_emptied_work_queue_keeps_its_sequence_through_two_crashes() {
    let fixture = Fixture::new().await;
    let worker = create(&fixture.js, work_queue(), durable()).await;
    for _ in 0..50 {
        publish(&fixture.js, "s.a", "m").await;
        pull(&worker).await.double_ack().await.unwrap();
    }
    let fixture = fixture.restart(Stop::Abrupt).await.restart(Stop::Abrupt).await;
    assert_eq!(publish(&fixture.js, "s.a", "next").await, 51);
    assert_eq!(texts(&fetch(&consumer(&fixture.js).await).await), ["next"]);
}
