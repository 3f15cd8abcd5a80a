//! A NATS server for this machine: `cargo run --release --example server [HOST:PORT]`.

use anyhow::{Context, Result};
use gnatwire::{Server, jetstream};

/// Beside the build's own files, so that streams outlast a restart and `cargo clean` removes them.
const DATA: &str = "target/example-data";

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_target(false).with_writer(std::io::stderr).init();

    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:4222".to_owned());
    let server = Server::builder().listen(&address).jetstream(jetstream::Options::directory(DATA));
    let server = server.start().await.context(
        "cannot start; to use another port: cargo run --release --example server 127.0.0.1:4333",
    )?;
    let data = std::path::absolute(server.store_dir().context("JetStream is off")?)?;
    let (url, at) = server.url().zip(server.local_addr()).context("the server has no port")?;

    // A service that lives in this process, and that any NATS client can call.
    let client = server.client();
    let mut requests = client.subscribe("hello").await?;
    let service = async {
        while let Some(Ok(request)) = requests.next().await {
            let name = String::from_utf8_lossy(&request.payload);
            // A message that is no request needs no answer.
            client.respond(&request, format!("Hello, {name}!")).await.ok();
        }
        std::future::pending::<()>().await;
    };

    println!(
        "
gnatwire is serving {url}, and keeps its streams in {}.
In other terminals, try the nats CLI:

    nats -s {url} request hello world
    nats -s {url} sub 'greet.*'
    nats -s {url} pub greet.joe hi

    nats -s {url} stream add ORDERS --subjects 'orders.>' --defaults
    nats -s {url} pub --jetstream orders.new teapot
    nats -s {url} stream get ORDERS 1

or type the protocol yourself:

    telnet {} {}
    SUB greet.* 1
    PUB greet.joe 2
    hi

Ctrl-C stops the server.",
        data.display(),
        at.ip(),
        at.port()
    );

    tokio::select! {
        stopped = tokio::signal::ctrl_c() => stopped?,
        () = service => {}
    }
    server.shutdown().await;
    Ok(())
}
