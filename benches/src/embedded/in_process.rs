//! Messages of 128 B between tasks: through the in-process client, and through a bare tokio channel as
//! the floor. Each result is the mean time of one, in nanoseconds.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use gnatwire::jetstream::Options;
use gnatwire::{Bytes, Client, Server, Subject};
use tokio::sync::{mpsc, oneshot};

const MESSAGES: u32 = 2_000_000;
const REQUESTS: u32 = 200_000;
const STARTS: u32 = 50;
const BURST: u32 = 100;
const PAYLOAD: Bytes = Bytes::from_static(&[7; 128]);

pub(crate) async fn run(name: &str) -> Result<f64> {
    let server = Server::builder().start().await?;
    let started = Instant::now();
    let count = match name {
        "channel" => channel().await?,
        "publish" => publish(server.client()).await?,
        "channel-request" => channel_request().await?,
        "request" => request(server.client()).await?,
        "two-flows" => {
            let [one, other] =
                ["a", "b"].map(|subject| tokio::spawn(flow(server.client(), subject)));
            one.await?? + other.await??
        }
        "start" | "start-jetstream" => return start(name != "start").await,
        _ => bail!("no workload {name}"),
    };
    Ok(started.elapsed().as_nanos() as f64 / f64::from(count))
}

async fn channel() -> Result<u32> {
    let (sender, mut receiver) = mpsc::channel(4096);
    tokio::spawn(async move {
        for _ in 0..MESSAGES {
            sender.send(PAYLOAD).await?;
        }
        anyhow::Ok(())
    });
    for _ in 0..MESSAGES {
        ensure!(receiver.recv().await.context("a message is missing")?.len() == 128);
    }
    Ok(MESSAGES)
}

async fn publish(client: Client) -> Result<u32> {
    let (subject, mut subscription) = (Subject::new("bench")?, client.subscribe("bench").await?);
    tokio::spawn(async move {
        for _ in 0..MESSAGES {
            client.publish(&subject, PAYLOAD).await?;
        }
        anyhow::Ok(())
    });
    for _ in 0..MESSAGES {
        ensure!(subscription.next().await.context("a message is missing")??.payload.len() == 128);
    }
    Ok(MESSAGES)
}

/// One task that publishes and reads in turn. Two share an account and nothing else.
async fn flow(client: Client, subject: &str) -> Result<u32> {
    let (subject, mut subscription) = (Subject::new(subject)?, client.subscribe(subject).await?);
    for _ in 0..MESSAGES / BURST {
        for _ in 0..BURST {
            client.publish(&subject, PAYLOAD).await?;
        }
        for _ in 0..BURST {
            ensure!(subscription.next().await.context("a message is missing")??.subject == subject);
        }
    }
    Ok(MESSAGES)
}

async fn channel_request() -> Result<u32> {
    let (sender, mut receiver) = mpsc::channel::<(Bytes, oneshot::Sender<Bytes>)>(4096);
    tokio::spawn(async move {
        while let Some((payload, reply)) = receiver.recv().await {
            let _ = reply.send(payload);
        }
    });
    for _ in 0..REQUESTS {
        let (reply, answer) = oneshot::channel();
        sender.send((PAYLOAD, reply)).await?;
        ensure!(answer.await?.len() == 128);
    }
    Ok(REQUESTS)
}

async fn request(client: Client) -> Result<u32> {
    let (subject, mut requests, responder) =
        (Subject::new("bench")?, client.subscribe("bench").await?, client.clone());
    tokio::spawn(async move {
        while let Some(Ok(request)) = requests.next().await {
            responder.respond(&request, request.payload.clone()).await?;
        }
        anyhow::Ok(())
    });
    for _ in 0..REQUESTS {
        ensure!(client.request(&subject, PAYLOAD).await?.payload.len() == 128);
    }
    Ok(REQUESTS)
}

/// With a port, and not counting the shutdown.
async fn start(with_jetstream: bool) -> Result<f64> {
    let mut total = 0.0;
    for _ in 0..STARTS {
        let (builder, started) = (Server::builder().listen("127.0.0.1:0"), Instant::now());
        let server = if with_jetstream { builder.jetstream(Options::temporary()) } else { builder }
            .start()
            .await?;
        total += started.elapsed().as_nanos() as f64;
        server.shutdown().await;
    }
    Ok(total / f64::from(STARTS))
}
