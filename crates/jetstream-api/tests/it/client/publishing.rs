use std::time::Duration;

use futures_util::FutureExt;
use gnatwire_core::{Broker, Headers};
use gnatwire_jetstream_api::ErrorCode;
use gnatwire_jetstream_api::client::{Context, Error, Publish, Rollup};

use super::{Rig, soon};

#[tokio::test]
async fn more_futures_than_the_window_can_be_gathered_and_keep_their_order() {
    let rig = Rig::start().await;
    let (js, mut acks) = (rig.js.clone().with_max_in_flight(64, 1 << 20), Vec::new());
    for _ in 0..2000 {
        acks.push(soon(js.publish("s.a", "x")).await.unwrap());
    }
    for (ack, seq) in acks.into_iter().zip(1..) {
        assert_eq!(ack.await.map(|ack| (ack.stream, ack.seq)), Ok(("S".into(), seq)));
    }
}

#[tokio::test(start_paused = true)]
async fn publishing_waits_at_either_limit_even_if_the_futures_are_dropped() {
    for (messages, bytes) in [(3, 1000), (1000, 30)] {
        let client = Broker::new(Default::default()).unwrap().client();
        let mut stream = client.subscribe("s").await.unwrap();
        let js = Context::new(client.clone()).with_max_in_flight(messages, bytes);
        let first = js.publish("s", vec![0; 10]).await.unwrap();
        for _ in 0..2 {
            drop(js.publish("s", vec![0; 10]).await.unwrap());
        }
        let waiter = tokio::spawn(first);
        tokio::task::yield_now().await;
        // It gives up while it waits for the same answer as `waiter`.
        assert!(js.publish("s", vec![0; 10]).now_or_never().is_none());
        assert_eq!(stream.pending(), 3);

        let start = tokio::time::Instant::now();
        let request = stream.next().await.unwrap().unwrap();
        client.respond(&request, r#"{"stream":"S","seq":1}"#).await.unwrap();
        assert_eq!(waiter.await.unwrap().unwrap().seq, 1);
        let unanswered = js.publish("s", vec![0; 10]).await.unwrap();
        assert_eq!(start.elapsed(), Duration::ZERO);
        assert_eq!(unanswered.await, Err(Error::TimedOut));
    }
}

#[tokio::test]
async fn instructions_reach_the_stream() {
    let rig = Rig::start().await;
    let config = rig.stream.cached_info().config.clone().allow_rollup(true);
    rig.js.update_stream(config).await.unwrap();
    let send = async |publish| rig.js.send_publish("s.a", publish).await?.await;
    let refusal = async |publish| send(publish).await.unwrap_err().code().unwrap();
    let new = || Publish::new("x");

    assert!(!send(new().message_id("1").headers(Headers::new())).await.unwrap().duplicate);
    assert!(send(new().message_id("1")).await.unwrap().duplicate);
    assert_eq!(refusal(new().expected_stream("T")).await, ErrorCode::StreamNotMatch);
    assert_eq!(refusal(new().expected_last_sequence(0)).await, ErrorCode::StreamWrongLastSequence);
    let stale = new().expected_last_subject_sequence(0);
    assert_eq!(refusal(stale).await, ErrorCode::StreamWrongLastSequence);
    assert_eq!(refusal(new().expected_last_message_id("2")).await, ErrorCode::StreamWrongLastMsgId);
    assert_eq!(refusal(new().ttl(Duration::from_secs(90))).await, ErrorCode::MessageTtlDisabled);
    send(new().expected_last_subject_sequence(1).rollup(Rollup::Subject)).await.unwrap();
    assert_eq!(rig.stream.info().await.unwrap().state.messages, 1);
    assert!(matches!(send(new().message_id("a\r\nb")).await, Err(Error::InvalidHeader(_))));
}

#[tokio::test]
async fn a_publish_that_no_stream_takes_is_an_error() {
    let rig = Rig::start().await;
    assert_eq!(rig.js.publish("other", "x").await.err(), Some(Error::NoStream));
    let mut service = rig.js.client().subscribe("other").await.unwrap();
    let ack = rig.js.publish("other", "x").await.unwrap();
    rig.js.client().respond(&service.next().await.unwrap().unwrap(), "{}").await.unwrap();
    assert!(matches!(ack.await, Err(Error::BadAnswer(_))));
    rig.stop().await;
    assert_eq!(rig.js.publish("s.a", "x").await.err(), Some(Error::Closed));
}
