use std::time::Duration;

use gnatwire_core::{Broker, Headers};
use gnatwire_jetstream_api::client::{Context, Error};
use gnatwire_jetstream_api::{ConsumerConfig, ErrorCode, PurgeRequest, StorageKind, StreamConfig};

use super::Rig;

#[tokio::test]
async fn streams_are_created_found_updated_and_deleted() {
    let Rig { js, .. } = &Rig::start().await;
    let config = StreamConfig::new("T").subjects(["t.*"]).max_msgs(5);
    js.get_or_create_stream(config.clone()).await.unwrap();
    let other = config.max_msgs(9);
    let clash = js.create_stream(other.clone()).await.unwrap_err();
    assert_eq!(clash.code(), Some(ErrorCode::StreamNameExist));
    let found = js.get_or_create_stream(other.clone()).await.unwrap();
    assert_eq!(found.cached_info().config.max_msgs, Some(5));
    js.update_stream(other).await.unwrap();
    assert_eq!(found.info().await.unwrap().config.max_msgs, Some(9));
    assert_eq!(js.stream_by_subject("t.1").await.unwrap().as_deref(), Some("T"));
    assert_eq!(js.account_info().await.unwrap().streams, 2);
    js.delete_stream("T").await.unwrap();
    assert_eq!(js.get_stream("T").await.unwrap_err().code(), Some(ErrorCode::StreamNotFound));
}

#[tokio::test]
async fn consumers_are_created_found_paused_and_deleted() {
    let Rig { stream, .. } = &Rig::start().await;
    let config = ConsumerConfig::durable("C").filter_subjects(["s.a", "s.b"]).max_deliver(3);
    stream.get_or_create_consumer(config.clone()).await.unwrap();
    let other = config.max_deliver(4);
    let found = stream.get_or_create_consumer(other.clone()).await.unwrap();
    assert_eq!(found.cached_info().config.max_deliver, Some(3));
    let clash = stream.create_consumer_strict(other.clone()).await.unwrap_err();
    assert_eq!(clash.code(), Some(ErrorCode::ConsumerAlreadyExists));
    stream.update_consumer(other).await.unwrap();
    assert_eq!(found.info().await.unwrap().config.max_deliver, Some(4));

    let later = jiff::Timestamp::now() + Duration::from_secs(600);
    assert!(stream.pause_consumer("C", later).await.unwrap().paused);
    stream.resume_consumer("C").await.unwrap();
    assert!(!found.info().await.unwrap().paused);

    let unnamed = stream.create_consumer(ConsumerConfig::ephemeral()).await.unwrap();
    stream.delete_consumer("C").await.unwrap();
    assert_eq!(stream.consumer_names().await.unwrap(), [unnamed.name()]);
}

#[tokio::test]
async fn lists_go_on_past_their_first_page() {
    let Rig { js, stream, .. } = &Rig::start().await;
    let names: Vec<_> = (0..260).map(|n| format!("M{n:03}")).collect();
    let create = names.iter().map(async |name| {
        js.create_stream(StreamConfig::new(name).storage(StorageKind::Memory)).await.unwrap();
        stream.create_consumer(ConsumerConfig::durable(name)).await.unwrap();
    });
    futures_util::future::join_all(create).await;
    let streams = js.streams().await.unwrap();
    assert_eq!(streams.len(), 261);
    assert!(streams.iter().map(|info| &info.config.name).eq(&js.stream_names().await.unwrap()));
    assert!(stream.consumers().await.unwrap().iter().map(|info| &info.name).eq(&names));
}

#[tokio::test]
async fn a_name_that_would_change_the_subject_is_refused() {
    let Rig { js, stream, .. } = &Rig::start().await;
    for name in ["", "a.b", "*", ">", "a b", "a/b", "a\r\nb", &"n".repeat(256)] {
        let errors = [
            js.create_stream(StreamConfig::new(name)).await.err(),
            js.update_stream(StreamConfig::new(name)).await.err(),
            js.get_stream(name).await.err(),
            js.delete_stream(name).await.err(),
            stream.create_consumer(ConsumerConfig::durable(name)).await.err(),
            stream.get_consumer(name).await.err(),
            stream.delete_consumer(name).await.err(),
            stream.resume_consumer(name).await.err(),
        ];
        errors
            .into_iter()
            .for_each(|error| assert_eq!(error, Some(Error::InvalidName(name.into()))));
    }
}

#[tokio::test]
async fn a_purge_that_names_nothing_removes_nothing() {
    let rig = Rig::start().await;
    rig.fill([1; 5]).await;
    let empty = rig.stream.purge(PurgeRequest::all().filter("")).await;
    assert!(matches!(empty, Err(Error::InvalidSubject(_))));
    assert_eq!(rig.stream.purge(PurgeRequest::all().below(0)).await, Ok(0));
    assert_eq!(rig.stream.purge(PurgeRequest::all().below(3)).await, Ok(2));
    rig.stream.delete_message(3).await.unwrap();
    rig.stream.erase_message(4).await.unwrap();
    assert_eq!(rig.stream.subjects("s.*").await.unwrap(), [("s.a".to_owned(), 1)].into());
}

#[tokio::test]
async fn direct_and_api_gets_give_the_same_message() {
    let Rig { js, stream: plain, .. } = &Rig::start().await;
    let direct =
        js.update_stream(plain.cached_info().config.clone().allow_direct(true)).await.unwrap();
    // What could be taken for the server's own words.
    let mut headers = Headers::with_status(404, "Message Not Found").unwrap();
    headers.append("Nats-Stream", "OTHER").unwrap();
    headers.append("Nats-Sequence", "99").unwrap();
    js.publish_with_headers("s.a", headers.clone(), "one").await.unwrap().await.unwrap();
    js.publish("s.b", "two").await.unwrap().await.unwrap();

    let first = plain.get_message(1).await.unwrap();
    let second = plain.get_message(2).await.unwrap();
    assert_eq!(first.as_ref().map(|it| (it.sequence, &it.headers)), Some((1, &headers)));
    assert_eq!(second.as_ref().unwrap().payload, "two");
    for stream in [plain, &direct] {
        assert_eq!(stream.get_message(1).await.unwrap(), first);
        assert_eq!(stream.get_last_message("s.a").await.unwrap(), first);
        assert_eq!(stream.get_last_message("s.*").await.unwrap(), second);
        assert_eq!(stream.get_next_message("s.b", 0).await.unwrap(), second);
        assert_eq!(stream.get_last_message("s.c").await, Ok(None));
        assert_eq!(
            (stream.get_message(0).await, stream.get_message(3).await),
            (Ok(None), Ok(None))
        );
    }
    js.delete_stream("S").await.unwrap();
    assert_eq!(direct.get_message(1).await.unwrap_err().code(), Some(ErrorCode::StreamNotFound));
}

#[tokio::test]
async fn a_server_without_jetstream_says_so_at_once() {
    let broker = Broker::new(Default::default()).unwrap();
    assert_eq!(Context::new(broker.client()).stream_names().await, Err(Error::Unavailable));
}

#[tokio::test]
async fn calls_can_run_in_a_spawned_task() {
    let rig = Rig::start().await;
    let (js, stream) = (rig.js.clone(), rig.stream.clone());
    let task = tokio::spawn(async move {
        js.get_or_create_stream(StreamConfig::new("S")).await?;
        js.publish("s.a", "x").await?.await?;
        let consumer = stream.get_or_create_consumer(ConsumerConfig::durable("C")).await?;
        consumer.messages().await?.next().await.unwrap()?.double_ack().await?;
        stream.ordered(Default::default()).await?.next().await.unwrap()?;
        stream.redrive("s").await?;
        let lists = (js.streams().await?, stream.consumers().await?, stream.subjects(">").await?);
        Ok::<_, Error>([lists.0.len(), lists.1.len().min(1), lists.2.len()])
    });
    assert_eq!(task.await.unwrap(), Ok([1; 3]));
}
