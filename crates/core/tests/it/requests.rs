use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use gnatwire_core::{Client, Request, RequestError};
use tokio::time::{Instant, sleep};

use crate::broker;

/// Answers each request on `ask` with each of `replies`, that many milliseconds after the last.
async fn responder(client: &Client, replies: &'static [(u64, &'static str)]) {
    let (mut requests, client) = (client.subscribe("ask").await.unwrap(), client.clone());
    tokio::spawn(async move {
        while let Some(Ok(request)) = requests.next().await {
            for &(delay, reply) in replies {
                sleep(Duration::from_millis(delay)).await;
                client.respond(&request, reply).await.unwrap();
            }
        }
    });
}

#[tokio::test(start_paused = true)]
async fn concurrent_requests_get_their_own_answers_through_one_subscription() {
    let broker = broker(|_| {});
    let client = broker.client();
    let service = client.subscribe("echo").await.unwrap();
    let answering = async {
        for request in service.take(50).collect::<Vec<_>>().await.into_iter().flatten().rev() {
            client.respond(&request, request.payload.clone()).await.unwrap();
        }
    };
    let asking = join_all((0..50).map(|n| client.request("echo", n.to_string())));
    for (n, answer) in tokio::join!(asking, answering).0.into_iter().enumerate() {
        assert_eq!(answer.unwrap().payload, n.to_string());
    }
    assert_eq!(broker.stats().subscriptions, 1);
    drop(client);
    assert_eq!(broker.stats().subscriptions, 0);
}

#[tokio::test(start_paused = true)]
async fn a_request_fails_at_once_without_responders_and_else_in_its_own_time() {
    let (broker, start) = (broker(|_| {}), Instant::now());
    let client = broker.client();
    assert_eq!(client.request("ask", "").await, Err(RequestError::NoResponders));
    assert_eq!(start.elapsed(), Duration::ZERO);

    responder(&client, &[]).await;
    assert_eq!(client.request("ask", "").await, Err(RequestError::TimedOut));
    assert_eq!(start.elapsed(), Duration::from_secs(10));

    let patient = client.send_request("ask", Request::new("").timeout(Duration::MAX));
    let stop = async {
        sleep(Duration::from_secs(3600)).await;
        broker.shutdown().await;
    };
    assert_eq!(tokio::join!(patient, stop).0, Err(RequestError::Closed));
    assert_eq!(client.request("ask", "").await, Err(RequestError::Closed));
}

#[tokio::test(start_paused = true)]
async fn gathering_ends_at_whichever_condition_comes_first() {
    let client = broker(|_| {}).client();
    responder(&client, &[(100, "a"), (10, "b"), (200, ""), (10, "c")]).await;
    let (request, ms) = (Request::new("").timeout(Duration::from_secs(1)), Duration::from_millis);
    for (request, wanted, took) in [
        (request.clone(), "a,b,,c", 1000),
        (request.clone().timeout(ms(105)), "a", 105),
        (request.clone().max_replies(2), "a,b", 110),
        (request.clone().idle_timeout(ms(50)), "a,b", 160),
        (request.clone().idle_timeout(Duration::MAX), "a,b,,c", 1000),
        (request.until_empty_reply(), "a,b", 310),
    ] {
        let start = Instant::now();
        let replies = client.request_many("ask", request).await.unwrap();
        let texts = replies.map(|reply| String::from_utf8(reply.unwrap().payload.into()).unwrap());
        let texts = texts.collect::<Vec<_>>().await.join(",");
        assert_eq!((texts.as_str(), start.elapsed()), (wanted, ms(took)));
        sleep(Duration::from_secs(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn answers_that_came_in_time_can_be_read_late() {
    let client = broker(|_| {}).client();
    responder(&client, &[(1, "a")]).await;
    responder(&client, &[(2, "b")]).await;
    let replies = client.request_many("ask", Request::new("")).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(replies.count().await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_gathering_that_shutdown_cuts_short_ends_with_an_error() {
    let broker = broker(|_| {});
    responder(&broker.client(), &[(1, "a")]).await;
    let mut replies = broker.client().request_many("ask", Request::new("")).await.unwrap();
    assert!(replies.next().await.unwrap().is_ok());
    broker.shutdown().await;
    assert_eq!(replies.collect::<Vec<_>>().await, [Err(RequestError::Closed)]);
}
