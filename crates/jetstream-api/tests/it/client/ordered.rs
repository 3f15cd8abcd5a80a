use futures_util::FutureExt;
use gnatwire_jetstream_api::client::{Error, Ordered, OrderedMessages, Prefetch};
use gnatwire_jetstream_api::{DeliverPolicy, ErrorCode, header};

use super::{Rig, soon, until};

async fn next_sequence(messages: &mut OrderedMessages) -> u64 {
    soon(messages.next()).await.unwrap().unwrap().info().stream_sequence
}

async fn delete_consumers(rig: &Rig) {
    for name in rig.stream.consumer_names().await.unwrap() {
        rig.stream.delete_consumer(name).await.unwrap();
    }
}

#[tokio::test]
async fn it_goes_on_where_it_was_when_its_consumer_is_deleted() {
    let rig = Rig::start().await;
    rig.fill([1; 40]).await;
    let ordered = Ordered::new().start_sequence(5).prefetch(Prefetch::new().max_messages(8));
    let mut messages = rig.stream.ordered(ordered).await.unwrap();
    assert_eq!(messages.pending_at_start(), 36);
    for seq in 5..=40 {
        assert_eq!(next_sequence(&mut messages).await, seq);
        if seq % 15 == 0 {
            delete_consumers(&rig).await;
        }
    }
}

#[tokio::test]
async fn new_means_since_it_was_opened_even_after_a_loss() {
    let rig = Rig::start().await;
    rig.fill([1; 2]).await;
    let mut messages =
        rig.stream.ordered(Ordered::new().deliver(DeliverPolicy::New)).await.unwrap();
    delete_consumers(&rig).await;
    rig.fill([1]).await;
    assert_eq!(next_sequence(&mut messages).await, 3);
}

#[tokio::test]
async fn it_reads_the_last_headers_of_each_matching_subject() {
    let rig = Rig::start().await;
    for subject in ["s.a", "s.b", "s.a", "s.c"] {
        rig.js.publish(subject, "12345").await.unwrap().await.unwrap();
    }
    let ordered = Ordered::new().filters(["s.a", "s.b"]).deliver(DeliverPolicy::LastPerSubject);
    let mut messages = rig.stream.ordered(ordered.headers_only()).await.unwrap();
    assert_eq!(messages.pending_at_start(), 2);
    assert_eq!(next_sequence(&mut messages).await, 2);
    let last = messages.next().await.unwrap().unwrap();
    assert_eq!((last.headers.get(header::MSG_SIZE), last.payload.len()), (Some("5"), 0));
}

#[tokio::test]
async fn dropping_it_or_its_opening_deletes_the_consumer() {
    let rig = Rig::start().await;
    let messages = rig.stream.ordered(Ordered::new()).await.unwrap();
    assert_eq!(rig.stream.consumer_names().await.unwrap().len(), 1);
    drop((messages, rig.stream.ordered(Ordered::new()).now_or_never()));
    until(async || rig.stream.consumer_names().await.unwrap().is_empty()).await;
}

#[tokio::test]
async fn it_ends_with_an_error_when_the_stream_or_the_server_goes() {
    let rig = Rig::start().await;
    let mut messages = rig.stream.ordered(Ordered::new()).await.unwrap();
    rig.js.delete_stream("S").await.unwrap();
    let error = soon(messages.next()).await.unwrap().unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::StreamNotFound));
    assert!(messages.next().await.is_none());

    let rig = Rig::start().await;
    let mut messages = rig.stream.ordered(Ordered::new()).await.unwrap();
    rig.stop().await;
    assert_eq!(soon(messages.next()).await.unwrap().unwrap_err(), Error::Closed);
}

#[tokio::test]
async fn a_new_stream_of_the_same_name_ends_old_reads_and_serves_new_ones() {
    let rig = Rig::start().await;
    rig.fill([1]).await;
    let mut messages = rig.stream.ordered(Ordered::new()).await.unwrap();
    assert_eq!(next_sequence(&mut messages).await, 1);
    rig.js.delete_stream("S").await.unwrap();
    rig.js.create_stream(rig.stream.cached_info().config.clone()).await.unwrap();
    rig.fill([1]).await;
    let error = soon(messages.next()).await.unwrap().unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::StreamNotFound));

    let mut messages = rig.stream.ordered(Ordered::new()).await.unwrap();
    rig.js.update_stream(rig.stream.cached_info().config.clone().max_msgs(9)).await.unwrap();
    delete_consumers(&rig).await;
    assert_eq!(next_sequence(&mut messages).await, 1);
}

#[tokio::test]
async fn after_a_loss_it_reads_the_last_of_each_subject_and_then_every_newer_message() {
    for lost_after in 0..6 {
        let rig = Rig::start().await;
        for subject in ["s.a", "s.b", "s.b", "s.c", "s.c", "s.d", "s.d"] {
            rig.js.publish(subject, "").await.unwrap().await.unwrap();
        }
        let ordered = Ordered::new().filters(["s.>"]).deliver(DeliverPolicy::LastPerSubject);
        let ordered = ordered.prefetch(Prefetch::new().max_messages(1));
        let mut messages = rig.stream.ordered(ordered).await.unwrap();
        for _ in 0..2 {
            rig.js.publish("s.e", "").await.unwrap().await.unwrap();
        }
        for (read, seq) in [1, 3, 5, 7, 8, 9].into_iter().enumerate() {
            if read == lost_after {
                delete_consumers(&rig).await;
            }
            assert_eq!(next_sequence(&mut messages).await, seq, "{lost_after}");
        }
    }
}
