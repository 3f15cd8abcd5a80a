//! Two data centres, each a cluster, joined by gateways. A service runs in both. Callers get the
//! near one, and the far one when that is gone: `cargo run --example data_centres`.

use anyhow::{Context, Result};
use gnatwire::links::{GatewayOptions, RemoteGateway, RouteOptions};
use gnatwire::{Client, Server};

/// Starts a cluster of two. It is enough for one side to know the other, which then dials back.
async fn start(name: &str, other: Option<RemoteGateway>) -> Result<[Server; 2]> {
    let routes = RouteOptions::new("127.0.0.1:0".parse()?);
    let mut gateways = GatewayOptions::new(name, "127.0.0.1:0".parse()?);
    gateways.gateways.extend(other);
    let builder = Server::builder().gateway(gateways);

    let first = builder.clone().name(format!("{name}-1")).cluster(routes.clone()).start().await?;
    let routes = routes.route(first.links().route_url().context("it has no routes")?);
    let second = builder.name(format!("{name}-2")).cluster(routes).start().await?;
    Ok([first, second])
}

/// Waits until every server knows of every subscription, which is at most a route and a gateway away.
async fn settle(servers: &[&Server]) {
    for server in servers.iter().chain(servers) {
        server.links().flush().await;
    }
}

/// Answers with the server's name, until the client that it returns is drained.
async fn serve_prices(server: &Server) -> Result<Client> {
    let (client, name) = (server.client(), server.name().to_owned());
    let (service, mut requests) = (client.clone(), client.queue_subscribe("price", "all").await?);
    tokio::spawn(async move {
        while let Some(request) = requests.next().await {
            service.respond(&request?, name.clone()).await?;
        }
        anyhow::Ok(())
    });
    Ok(client)
}

/// Asks for a price, and returns who answered.
async fn ask(server: &Server) -> Result<String> {
    let answer = server.client().request("price", "teapot").await?;
    let name = String::from_utf8(answer.payload.to_vec())?;
    println!("a caller on {} was served by {name}", server.name());
    Ok(name)
}

async fn run() -> Result<Vec<String>> {
    let [east_1, east_2] = start("east", None).await?;
    let [west_1, west_2] = start("west", east_1.links().as_gateway()).await?;
    let all = [&east_1, &east_2, &west_1, &west_2];
    for server in all {
        server.links().wait_for_servers(1).await;
        server.links().wait_for_gateways(1).await;
    }

    let in_east = serve_prices(&east_2).await?;
    serve_prices(&west_2).await?;
    settle(&all).await;
    let mut served_by = vec![ask(&east_1).await?, ask(&west_1).await?];

    // The east's service stops for an upgrade. Its callers need change nothing.
    in_east.drain().await;
    settle(&all).await;
    served_by.push(ask(&east_1).await?);

    // Only that last request had a reason to cross.
    for link in east_1.links().gateways().into_iter().filter_map(|cluster| cluster.outbound) {
        println!("messages from east-1 to {}: {}", link.peer.cluster, link.traffic.out_msgs);
    }
    for server in all {
        server.shutdown().await;
    }
    Ok(served_by)
}

#[tokio::main]
async fn main() -> Result<()> {
    run().await.map(drop)
}

#[tokio::test]
async fn callers_get_the_near_service_and_then_the_far_one() -> Result<()> {
    let served_by = tokio::time::timeout(std::time::Duration::from_secs(30), run()).await??;
    assert_eq!(served_by, ["east-2", "west-2", "west-2"]);
    Ok(())
}
