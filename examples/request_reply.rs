//! A service with three workers in a queue group: `cargo run --example request_reply`.

use anyhow::Result;
use gnatwire::{Client, RequestError, Server, Subscription};
use tokio::task::JoinSet;

/// Answers until it is drained, and returns how often it did.
async fn work(client: Client, mut requests: Subscription) -> Result<usize> {
    let mut answered = 0;
    while let Some(request) = requests.next().await {
        let request = request?;
        client.respond(&request, request.payload.to_ascii_uppercase()).await?;
        answered += 1;
    }
    Ok(answered)
}

async fn run() -> Result<usize> {
    let server = Server::builder().start().await?;
    let (service, caller) = (server.client(), server.client());

    // Each request goes to one member of the group, picked at random.
    let mut workers = JoinSet::new();
    for _ in 0..3 {
        workers.spawn(work(service.clone(), service.queue_subscribe("shout", "shouters").await?));
    }
    for word in ["one", "two", "three", "four", "five", "six"] {
        let answer = caller.request("shout", word).await?;
        println!("{word} -> {}", str::from_utf8(&answer.payload)?);
    }

    service.drain().await;
    let shares = workers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    println!("the workers answered {shares:?}");

    // With nobody listening, a request fails at once instead of timing out.
    assert_eq!(caller.request("shout", "seven").await, Err(RequestError::NoResponders));
    Ok(shares.iter().sum())
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("{} answers in all", run().await?);
    Ok(())
}

#[tokio::test]
async fn each_request_is_answered_once() -> Result<()> {
    assert_eq!(run().await?, 6);
    Ok(())
}
