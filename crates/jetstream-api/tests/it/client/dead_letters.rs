use gnatwire_core::Headers;
use gnatwire_jetstream_api::client::{Error, Publish, Stream};
use gnatwire_jetstream_api::{ConsumerConfig, OrderBy, StreamConfig};

use super::{Rig, soon, until};

async fn dead_stream(rig: &Rig) -> Stream {
    rig.js.create_stream(StreamConfig::new("DEAD").subjects(["dead.>"])).await.unwrap()
}

async fn bury(rig: &Rig, subject: &str) {
    let block = "NATS/1.0\r\nTrace: 7\r\nGnatwire-Hops: 1\r\nGnatwire-Stream: S\r\nGnatwire-Consumer: C\r\n\
        Gnatwire-Sequence: 4\r\nGnatwire-Deliveries: 2\r\nGnatwire-Reason: why\r\n\r\n";
    let headers = Headers::from_wire(block.into());
    rig.js.publish_with_headers(subject, headers, "body").await.unwrap().await.unwrap();
}

#[tokio::test]
async fn letters_go_back_without_their_marks_and_other_messages_stay() {
    let rig = Rig::start().await;
    let dead = dead_stream(&rig).await;
    bury(&rig, "dead.x.s.a").await;
    rig.js.publish("dead.x.s.note", "no dead letter").await.unwrap().await.unwrap();
    bury(&rig, "dead.xy.s.a").await;
    bury(&rig, "dead.x.s.b").await;
    let letter = dead.get_message(1).await.unwrap().unwrap().dead_letter().unwrap();
    assert_eq!((&*letter.stream, &*letter.consumer, &*letter.reason), ("S", "C", "why"));
    assert_eq!((letter.sequence, letter.deliveries), (4, 2));

    assert_eq!(dead.redrive_message("dead.x", 3).await, Ok(false));
    assert_eq!(dead.redrive("dead.x").await.unwrap().sent, 2);
    assert_eq!(dead.info().await.unwrap().state.messages, 2);
    for (seq, subject) in [(1, "s.a"), (2, "s.b")] {
        let back = rig.stream.get_message(seq).await.unwrap().unwrap();
        assert_eq!((back.subject.as_str(), &back.payload[..]), (subject, &b"body"[..]));
        assert!(back.headers.iter().map(|(name, _)| name).eq(["Trace", "Nats-Msg-Id"]));
    }
    assert_eq!(dead.redrive_message("dead.xy", 3).await, Ok(true));
}

#[tokio::test]
async fn a_letter_that_is_not_stored_stays() {
    let rig = Rig::start().await;
    let dead = dead_stream(&rig).await;
    bury(&rig, "dead.nowhere").await;
    assert_eq!(dead.redrive_message("dead", 1).await, Err(Error::NoStream));
    let narrow = StreamConfig::new("N").subjects(["nowhere"]).max_msg_size(1);
    rig.js.create_stream(narrow).await.unwrap();
    assert!(dead.redrive("dead").await.unwrap().failed[&1].api().is_some());
    assert!(dead.get_message(1).await.unwrap().is_some());

    rig.js.update_stream(dead.cached_info().config.clone().deny_delete(true)).await.unwrap();
    assert!(matches!(dead.redrive("dead").await, Err(Error::InvalidRequest(_))));
}

#[tokio::test]
async fn a_repeat_after_a_crash_between_the_two_steps_doubles_nothing() {
    let rig = Rig::start().await;
    let dead = dead_stream(&rig).await;
    bury(&rig, "dead.s.a").await;
    // The first attempt speaks through a relay, and is dropped when it asks for the removal.
    let client = rig.js.client();
    let mut requests = client.subscribe("RELAY.>").await.unwrap();
    let relay = async {
        while let Some(Ok(mut request)) = requests.next().await
            && !request.subject.contains("DELETE")
        {
            request.subject = request.subject.replace("RELAY", "$JS.API").parse().unwrap();
            client.publish_message(request).await.unwrap();
        }
    };
    let relayed = rig.js.clone().with_prefix("RELAY").unwrap();
    tokio::select! {
        () = relay => {}
        end = async { relayed.get_stream("DEAD").await?.redrive("dead").await } => panic!("{end:?}"),
    }
    assert_eq!(rig.stream.info().await.unwrap().state.messages, 1);

    assert_eq!(dead.redrive("dead").await.unwrap().sent, 1);
    assert_eq!(rig.stream.info().await.unwrap().state.messages, 1);
    assert_eq!(dead.info().await.unwrap().state.messages, 0);
}

#[tokio::test]
async fn a_poison_message_is_set_aside_frees_its_key_and_comes_back() {
    let rig = Rig::start().await;
    let dead = dead_stream(&rig).await;
    let config = ConsumerConfig::durable("C").dead_letter("dead").order_by(OrderBy::tokens([2]));
    let consumer = rig.stream.create_consumer(config).await.unwrap();
    for subject in ["s.a.1", "s.a.2", "s.b.1"] {
        let publish = Publish::new("x").message_id(subject);
        rig.js.send_publish(subject, publish).await.unwrap().await.unwrap();
    }
    let mut messages = consumer.messages().await.unwrap();
    let mut next = async |subject: &str| {
        let message = soon(messages.next()).await.unwrap().unwrap();
        assert_eq!(message.subject, subject);
        message
    };
    let poison = next("s.a.1").await;
    next("s.b.1").await.ack().await.unwrap();
    poison.term_with_reason("no such card").await.unwrap();
    next("s.a.2").await.ack().await.unwrap();

    until(async || dead.get_message(1).await.unwrap().is_some()).await;
    let letter = dead.get_message(1).await.unwrap().unwrap().dead_letter().unwrap();
    assert_eq!((&*letter.stream, &*letter.consumer), ("S", "C"));
    assert_eq!((letter.sequence, letter.deliveries), (1, 1));
    assert!(letter.reason.contains("no such card"), "{letter:?}");
    assert_eq!(dead.redrive("dead").await.unwrap().sent, 1);
    let back = next("s.a.1").await;
    assert_eq!((back.info().stream_sequence, back.dead_letter()), (4, None));
}

#[tokio::test]
async fn refused_letters_are_named_up_to_a_limit_and_hold_up_no_other() {
    let rig = Rig::start().await;
    let dead = dead_stream(&rig).await;
    for _ in 0..1001 {
        bury(&rig, "dead.nowhere").await;
    }
    bury(&rig, "dead.s.a").await;
    let redriven = dead.redrive("dead").await.unwrap();
    assert_eq!((redriven.sent, redriven.failed_count), (1, 1001));
    assert!(redriven.failed.into_iter().eq((1..=1000).map(|seq| (seq, Error::NoStream))));
    assert_eq!(dead.info().await.unwrap().state.messages, 1001);
}

#[tokio::test]
async fn a_letter_with_no_room_for_an_id_goes_back_without() {
    for (size, is_stream_limit) in [(1 << 20, false), (100, true)] {
        let rig = Rig::start().await;
        let dead = dead_stream(&rig).await;
        if is_stream_limit {
            let config = rig.stream.cached_info().config.clone().max_msg_size(100);
            rig.js.update_stream(config).await.unwrap();
        }
        let config = ConsumerConfig::durable("C").dead_letter("dead");
        let consumer = rig.stream.create_consumer(config).await.unwrap();
        rig.fill([size]).await;
        let mut messages = consumer.messages().await.unwrap();
        soon(messages.next()).await.unwrap().unwrap().term().await.unwrap();
        until(async || dead.info().await.unwrap().state.messages == 1).await;
        assert_eq!(dead.redrive("dead").await.unwrap().sent, 1);
        let back = rig.stream.get_message(2).await.unwrap().unwrap();
        assert_eq!((back.payload.len(), back.headers.iter().count()), (size, 0));
    }
}
