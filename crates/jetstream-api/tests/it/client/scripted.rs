//! What a healthy engine never does, on a fake clock.

use std::time::Duration;

use futures_util::{Stream, StreamExt};
use gnatwire_jetstream_api::client::{Error, Message, Ordered};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, advance};

use super::script::Script;

type Read = UnboundedReceiver<Result<u64, Error>>;

/// Reads in the background, and passes on the stream sequences.
fn read(messages: impl Stream<Item = Result<Message, Error>> + Send + 'static) -> Read {
    let (sender, receiver) = unbounded_channel();
    let sequences = messages.map(|message| message.map(|it| it.info().stream_sequence));
    tokio::spawn(sequences.for_each(move |item| {
        sender.send(item).ok();
        std::future::ready(())
    }));
    receiver
}

async fn endless() -> (Script, Read) {
    let script = Script::start().await;
    let messages = script.stream.get_consumer("C").await.unwrap().messages().await.unwrap();
    (script, read(messages))
}

#[tokio::test(start_paused = true)]
async fn a_pull_that_ends_for_a_passing_reason_is_sent_again() {
    for status in [
        "404 No Messages",
        "408 Request Timeout",
        "408 Interest Expired",
        "409 Exceeded MaxWaiting",
        "409 Exceeded MaxRequestBatch of 5",
        "409 Message Size Exceeds MaxBytes",
        "409 Leadership Change",
        "429 Too Many Requests",
        "503",
        "599 Unheard Of",
    ] {
        let ((mut script, mut read), start) = (endless().await, Instant::now());
        let inbox = script.pull().await;
        script.status(&inbox, status).await;
        let inbox = script.pull().await;
        script.deliver(&inbox, 7, 1);
        assert_eq!(read.recv().await, Some(Ok(7)), "{status}");
        assert!(start.elapsed() < Duration::from_millis(100), "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_lasts_is_retried_slowly_and_reported() {
    let ((mut script, mut read), start) = (endless().await, Instant::now());
    for _ in 0..8 {
        assert!(read.is_empty());
        let inbox = script.pull().await;
        script.status(&inbox, "429 Too Many Requests").await;
    }
    assert!(matches!(read.recv().await, Some(Err(Error::Status { code: 429, .. }))));
    assert!(start.elapsed() > Duration::from_secs(3));
    let inbox = script.pull().await;
    script.deliver(&inbox, 7, 1);
    assert_eq!(read.recv().await, Some(Ok(7)));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_cannot_pass_ends_the_stream() {
    for status in ["400 Bad Request - no", "409 Consumer is push based"] {
        let (mut script, mut read) = endless().await;
        let inbox = script.pull().await;
        script.status(&inbox, status).await;
        assert!(matches!(read.recv().await, Some(Err(Error::Status { .. }))));
        assert_eq!(read.recv().await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pull_is_replaced_only_after_two_missed_heartbeats() {
    let (mut script, mut read) = endless().await;
    let inbox = script.pull().await;
    for _ in 0..5 {
        advance(Duration::from_secs(5)).await;
        script.status(&inbox, "100 Idle Heartbeat").await;
    }
    assert_eq!(script.waiting_pulls(), 0);
    let start = Instant::now();
    script.pull().await;
    assert_eq!(start.elapsed().as_secs(), 10);
    script.broker.shutdown().await;
    assert_eq!(read.recv().await, Some(Err(Error::Closed)));
}

#[tokio::test(start_paused = true)]
async fn an_ordered_reader_starts_again_after_any_sign_of_loss() {
    for sign in ["gap", "heartbeat ahead", "silence"] {
        let mut script = Script::start().await;
        let mut read = read(script.stream.ordered(Ordered::new()).await.unwrap());
        assert_eq!(script.creation().await, None);
        let inbox = script.pull().await;
        script.deliver(&inbox, 10, 1);
        let start = Instant::now();
        match sign {
            "gap" => script.deliver(&inbox, 30, 3),
            "silence" => {}
            _ => script.status(&inbox, "100 Idle Heartbeat\r\nNats-Last-Consumer: 2").await,
        }
        assert_eq!(script.creation().await, Some(11), "{sign}");
        assert_eq!(start.elapsed().as_secs(), if sign == "silence" { 10 } else { 0 });
        script.deliver(&inbox, 40, 4);
        let inbox = script.pull().await;
        script.deliver(&inbox, 20, 1);
        assert_eq!((read.recv().await, read.recv().await), (Some(Ok(10)), Some(Ok(20))), "{sign}");
    }
}
