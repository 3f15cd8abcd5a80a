//! Three servers that act as one, and carry on when one of them stops:
//! `cargo run --example cluster`. They share a process here; on three hosts the code is the same.

use anyhow::{Context, Result, ensure};
use gnatwire::links::{Authorization, Event, RouteOptions, Url};
use gnatwire::{Server, Subscription};

const JOBS: usize = 300;

async fn start(name: &str, seed: Option<Url>) -> Result<Server> {
    let mut routes = RouteOptions::new("127.0.0.1:0".parse()?)
        .name("east")
        .authorization(Authorization::new("route", "s3cret"));
    routes.routes.extend(seed);
    // Socket clients are told of all three ports, and move to another when theirs goes.
    Ok(Server::builder().name(name).listen("127.0.0.1:0").cluster(routes).start().await?)
}

/// Publishes the jobs on `server`, and returns how many of them each worker got.
async fn share_out(server: &Server, workers: &mut [Subscription]) -> Result<Vec<usize>> {
    let client = server.client();
    for job in 0..JOBS {
        client.publish("jobs.resize", job.to_string()).await?;
    }
    server.links().flush().await;

    let shares: Vec<_> = workers.iter().map(Subscription::pending).collect();
    for worker in workers {
        while worker.pending() > 0 {
            worker.next().await.context("the worker's server has stopped")??;
        }
    }
    println!("{} published {JOBS} jobs, and the workers got {shares:?}", server.name());
    ensure!(shares.iter().sum::<usize>() == JOBS, "each job must be done once");
    Ok(shares)
}

/// Returns the workers' shares before and after the seed stops.
async fn run() -> Result<(Vec<usize>, Vec<usize>)> {
    // Two and three know only of one. They learn of each other from it.
    let one = start("one", None).await?;
    let two = start("two", one.links().route_url()).await?;
    let three = start("three", one.links().route_url()).await?;

    // A queue group spans the cluster: each job goes to one worker, wherever that is.
    let mut workers = Vec::new();
    for server in [&three, &two, &one] {
        server.links().wait_for_servers(2).await;
        workers.push(server.client().queue_subscribe("jobs.*", "workers").await?);
        server.links().flush().await;
    }
    let before = share_out(&three, &mut workers).await?;

    // The seed is a server like any other. The rest stay joined without it.
    let mut events = three.links().events();
    one.shutdown().await;
    workers.pop();
    while let Some(event) = events.next().await {
        if let Event::ServerLeft { name, reason, .. } = event {
            println!("{name} has left: {reason}");
            break;
        }
    }
    let after = share_out(&three, &mut workers).await?;

    two.shutdown().await;
    three.shutdown().await;
    Ok((before, after))
}

#[tokio::main]
async fn main() -> Result<()> {
    run().await.map(drop)
}

#[tokio::test]
async fn every_running_server_gets_a_share_of_the_jobs() -> Result<()> {
    let (before, after) = tokio::time::timeout(std::time::Duration::from_secs(30), run()).await??;
    assert_eq!((before.len(), after.len()), (3, 2));
    assert!(!before.contains(&0) && !after.contains(&0), "{before:?}, then {after:?}");
    Ok(())
}
