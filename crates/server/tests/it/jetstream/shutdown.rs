//! What ends with a server that is on its own.

use async_nats::jetstream::stream::{self, StorageType};

use super::fixture::{Fixture, Stop};
use super::steps::{create, durable, eventually, limits, next, publish};

#[tokio::test]
async fn a_memory_stream_ends_with_its_server() {
    let fixture = Fixture::new().await;
    let in_memory = stream::Config { storage: StorageType::Memory, ..limits() };
    fixture.js.create_stream(in_memory).await.unwrap();
    publish(&fixture.js, "s.a", "m").await;

    let fixture = fixture.restart(Stop::Orderly).await;
    assert_eq!(fixture.js.query_account().await.unwrap().streams, 0);
}

#[tokio::test]
async fn a_waiting_pull_is_told_of_a_shutdown() {
    let fixture = Fixture::new().await;
    let mut reader = create(&fixture.js, limits(), durable()).await;
    let client = fixture.js.client();
    let mut inbox = client.subscribe("inbox").await.unwrap();
    client.publish_with_reply("$JS.API.CONSUMER.MSG.NEXT.S.C", "inbox", "".into()).await.unwrap();
    let is_waiting = async || (reader.info().await.unwrap().num_waiting == 1).then_some(());
    eventually("the pull waits", is_waiting).await;

    fixture.restart(Stop::Orderly).await;
    let ending = next(&mut inbox).await;
    assert_eq!(ending.status.map(u16::from), Some(409));
    assert_eq!(ending.description.as_deref(), Some("Server Shutdown"));
}
