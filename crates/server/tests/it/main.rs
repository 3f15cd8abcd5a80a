//! The assembled server, through its sockets and its in-process client.
#![allow(clippy::unwrap_used, clippy::panic)]

mod access;
mod buckets;
mod clients;
mod jetstream;
mod lifecycle;
mod links;
mod monitoring;
mod replicated;
mod reports;
mod sites;
mod system;
mod tls;
mod transcripts;
mod websocket;

use std::time::Duration;

use gnatwire::{Server, ServerBuilder};

fn listening() -> ServerBuilder {
    Server::builder().listen("127.0.0.1:0")
}

async fn connect(server: &Server) -> async_nats::Client {
    async_nats::connect(server.url().unwrap()).await.unwrap()
}

/// Waits until the server has acted on all that `client` has sent.
async fn sync(client: &async_nats::Client) {
    let error = client.request("nobody.listens.here", "".into()).await.unwrap_err();
    assert_eq!(error.kind(), async_nats::RequestErrorKind::NoResponders);
}

async fn eventually(mut holds: impl FnMut() -> bool) {
    let polling = async {
        while !holds() {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), polling).await.unwrap();
}
