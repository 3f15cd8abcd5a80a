use std::time::Duration;

use futures_util::{FutureExt, StreamExt, TryStreamExt};
use gnatwire_jetstream_api::ConsumerConfig;
use gnatwire_jetstream_api::client::{Error, Fetch, Message, Messages, Prefetch};

use super::{Rig, soon, until};

async fn next(messages: &mut Messages) -> Message {
    soon(messages.next()).await.unwrap().unwrap()
}

#[tokio::test]
async fn every_message_comes_once_and_in_order_whatever_the_limits() {
    let rig = Rig::start().await;
    let size = |seq: usize| if seq.is_multiple_of(50) { 5000 } else { seq * 37 % 300 };
    rig.fill((1..=300).map(size)).await;
    let unlimited = ConsumerConfig::ephemeral();
    let limited = unlimited.clone().max_batch(3).max_bytes(700).max_expires(Duration::from_secs(9));
    let cases = [(1, 1), (2, 400), (7, 1000), (64, 4096), (usize::MAX, usize::MAX)];
    for config in [unlimited, limited] {
        for (count, bytes) in cases {
            let consumer = rig.stream.create_consumer(config.clone()).await.unwrap();
            let prefetch =
                Prefetch::new().max_messages(count).max_bytes(bytes).expires(Duration::MAX);
            let mut messages = consumer.messages_with(prefetch).await.unwrap();
            for seq in 1..=300 {
                // A read that is given up loses nothing.
                let message = match messages.next().now_or_never() {
                    Some(message) => message.unwrap().unwrap(),
                    None => next(&mut messages).await,
                };
                let info = message.info();
                assert_eq!((info.stream_sequence, info.pending), (seq, 300 - seq));
                assert_eq!(message.payload.len(), size(seq as usize));
            }
        }
    }
}

#[tokio::test]
async fn no_more_is_taken_than_the_buffer_holds() {
    let rig = Rig::start().await;
    rig.fill([1000; 60]).await;
    for prefetch in [Prefetch::new().max_messages(10), Prefetch::new().max_bytes(11_000)] {
        let consumer = rig.stream.create_consumer(ConsumerConfig::ephemeral()).await.unwrap();
        let mut messages = consumer.messages_with(prefetch).await.unwrap();
        for read in 1..=50 {
            next(&mut messages).await;
            let ahead = consumer.info().await.unwrap().delivered.stream_seq - read;
            assert!((1..=10).contains(&ahead), "{ahead} ahead after {read}");
        }
    }
}

#[tokio::test]
async fn each_kind_of_answer_takes_effect() {
    let rig = Rig::start().await;
    rig.fill([1; 4]).await;
    let consumer = rig.consumer().await;
    let mut messages = consumer.messages().await.unwrap();
    let batch: Vec<_> = messages.by_ref().take(4).try_collect().await.unwrap();
    let stored = rig.stream.get_message(1).await.unwrap().unwrap();
    let info = batch[0].info();
    assert_eq!((info.stream, info.consumer, info.time), ("S", "C", stored.time));

    batch[0].in_progress().await.unwrap();
    batch[0].ack().await.unwrap();
    batch[1].term().await.unwrap();
    batch[2].nak_after(Duration::from_secs(3600)).await.unwrap();
    batch[3].nak().await.unwrap();
    let again = next(&mut messages).await;
    let info = again.info();
    assert_eq!((info.stream_sequence, info.consumer_sequence, info.deliveries), (4, 5, 2));
    again.double_ack().await.unwrap();
    let info = consumer.info().await.unwrap();
    assert_eq!((info.ack_floor.stream_seq, info.num_ack_pending), (2, 1));
}

#[tokio::test]
async fn pulls_that_expire_are_renewed() {
    let rig = Rig::start().await;
    let mut pulls = rig.js.client().subscribe("$JS.API.CONSUMER.MSG.NEXT.>").await.unwrap();
    let prefetch = Prefetch::new().expires(Duration::from_millis(20));
    let mut messages = rig.consumer().await.messages_with(prefetch).await.unwrap();
    let reader = tokio::spawn(async move { next(&mut messages).await });
    soon(pulls.by_ref().take(4).count()).await;
    rig.fill([1]).await;
    assert_eq!(reader.await.unwrap().info().stream_sequence, 1);
}

#[tokio::test]
async fn deleting_the_consumer_ends_the_stream_whether_or_not_a_pull_waits() {
    for buffered in [1, 100] {
        let rig = Rig::start().await;
        rig.fill([1]).await;
        let (consumer, prefetch) = (rig.consumer().await, Prefetch::new().max_messages(buffered));
        let mut messages = consumer.messages_with(prefetch).await.unwrap();
        rig.stream.delete_consumer("C").await.unwrap();
        assert_eq!(next(&mut messages).await.double_ack().await, Err(Error::ConsumerDeleted));
        assert_eq!(soon(messages.next()).await.unwrap().unwrap_err(), Error::ConsumerDeleted);
        assert!(messages.next().await.is_none());
        let mut batch = consumer.fetch(Fetch::new(1)).await.unwrap();
        assert_eq!(soon(batch.next()).await.unwrap().unwrap_err(), Error::ConsumerDeleted);
    }
}

#[tokio::test]
async fn stopping_the_server_is_an_error_and_draining_the_client_is_not() {
    let rig = Rig::start().await;
    rig.fill([1]).await;
    let consumer = rig.consumer().await;
    let mut drained = consumer.messages().await.unwrap();
    until(async || consumer.info().await.unwrap().num_ack_pending == 1).await;
    rig.js.client().drain().await;
    next(&mut drained).await.double_ack().await.unwrap();
    assert!(soon(drained.next()).await.is_none());

    let js = gnatwire_jetstream_api::client::Context::new(rig.broker.client());
    let consumer = js.get_stream("S").await.unwrap().get_consumer("C").await.unwrap();
    let mut messages = consumer.messages().await.unwrap();
    rig.stop().await;
    assert_eq!(soon(messages.next()).await.unwrap().unwrap_err(), Error::Closed);
    assert!(messages.next().await.is_none());
}

#[tokio::test]
async fn a_dropped_stream_leaves_no_pull_no_task_and_no_message_held() {
    let rig = Rig::start().await;
    rig.fill([1; 3]).await;
    let config = ConsumerConfig::durable("C").ack_wait(Duration::from_secs(3600));
    let consumer = rig.stream.create_consumer(config).await.unwrap();
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let before = tasks();
    let mut messages = consumer.messages().await.unwrap();
    next(&mut messages).await.ack().await.unwrap();
    assert_eq!((consumer.info().await.unwrap().num_waiting, tasks()), (1, before));

    drop(messages);
    until(async || consumer.info().await.unwrap().num_waiting == 0 && tasks() == before).await;
    let mut successor = consumer.messages().await.unwrap();
    for seq in [2, 3] {
        assert_eq!(next(&mut successor).await.info().stream_sequence, seq);
    }
}

#[tokio::test]
async fn a_fetch_ends_at_whichever_limit_comes_first() {
    let rig = Rig::start().await;
    rig.fill([1000; 10]).await;
    let config = ConsumerConfig::durable("C").max_ack_pending(8);
    let consumer = rig.stream.create_consumer(config).await.unwrap();
    let fetch = async |fetch| soon(consumer.fetch(fetch).await?.try_collect::<Vec<_>>()).await;

    let mut held = fetch(Fetch::new(3)).await.unwrap();
    assert_eq!(held.len(), 3);
    held.extend(fetch(Fetch::new(9).max_bytes(2500)).await.unwrap());
    assert_eq!(held.len(), 5);
    assert!(matches!(
        fetch(Fetch::new(9).max_bytes(10)).await,
        Err(Error::Status { code: 409, .. })
    ));
    held.extend(fetch(Fetch::new(9)).await.unwrap());
    assert_eq!(held.len(), 8);
    for message in held {
        message.ack().await.unwrap();
    }
    assert_eq!(fetch(Fetch::new(9).expires(Duration::from_millis(20))).await.unwrap().len(), 2);
    assert!(fetch(Fetch::new(9)).await.unwrap().is_empty());
    assert!(matches!(fetch(Fetch::new(0)).await, Err(Error::InvalidRequest(_))));
}
