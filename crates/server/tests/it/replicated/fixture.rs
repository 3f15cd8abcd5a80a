//! Three servers in the place of one, and steps that only a cluster has.

use std::ops::Deref;

use async_nats::jetstream::Context;
use gnatwire::testing::Cluster;
use gnatwire::{Config, Server};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::steps::{connect, eventually, limits, publish};

/// The first server of a cluster.
pub(super) struct Host(Cluster);

impl Deref for Host {
    type Target = Server;

    fn deref(&self) -> &Server {
        self.0.server(0)
    }
}

/// With the `accounts` block of a config file.
pub(super) async fn host(dir: &TempDir, accounts: &'static str) -> Host {
    let dir = dir.path().to_owned();
    let plan = Cluster::builder().cluster("test", 3).configure(move |index, server| {
        let store = dir.join(index.to_string());
        let config = format!("jetstream {{ store_dir: {store:?} }}\n{accounts}");
        server.config(&Config::parse(&config).unwrap())
    });
    Host(plan.start().await.unwrap())
}

/// How all servers end.
#[derive(Debug, Clone, Copy)]
pub(super) enum Stop {
    Orderly,
    Abrupt,
}

pub(super) struct Fixture {
    pub(super) js: Context,
    cluster: Cluster,
}

impl Fixture {
    pub(super) async fn new() -> Self {
        let cluster = Cluster::start(3).await.unwrap();
        Self { js: connect(&cluster.url(0)).await, cluster }
    }

    pub(super) async fn restart(self, stop: Stop) -> Self {
        let mut cluster = self.cluster;
        for index in 0..3 {
            match stop {
                Stop::Orderly => cluster.stop(index).await,
                Stop::Abrupt => cluster.kill(index).await,
            }
        }
        for index in 0..3 {
            cluster.restart(index).await.unwrap();
        }
        cluster.ready().await.unwrap();
        Self { js: connect(&cluster.url(1)).await, cluster }
    }
}

/// A client that stays with this server.
pub(super) async fn through(cluster: &Cluster, index: usize) -> Context {
    let options = async_nats::ConnectOptions::new().ignore_discovered_servers();
    async_nats::jetstream::new(options.connect(cluster.url(index)).await.unwrap())
}

/// Three servers, and `S` on all of them with the messages `1` to `count`.
pub(super) async fn filled(count: u64) -> Cluster {
    let cluster = Cluster::start(3).await.unwrap();
    let js = through(&cluster, 0).await;
    js.create_stream(limits()).await.unwrap();
    fill(&js, 1..=count).await;
    cluster
}

pub(super) async fn fill(js: &Context, sequences: std::ops::RangeInclusive<u64>) {
    for sequence in sequences {
        assert_eq!(publish(js, "s.a", &body(sequence)).await, sequence);
    }
}

pub(super) fn body(sequence: u64) -> String {
    format!("<message {sequence}>")
}

/// Checks that `S` holds just what `fill` has put there.
pub(super) async fn assert_holds(js: &Context, count: u64) {
    let stream = eventually("S answers", async || js.get_stream("S").await.ok()).await;
    assert_eq!(stream.cached_info().state.messages, count);
    for sequence in 1..=count {
        let read = async || stream.get_raw_message(sequence).await.ok();
        assert_eq!(eventually("a message is read", read).await.payload, body(sequence));
    }
}

pub(super) async fn api(js: &Context, operation: &str, body: Value) -> Value {
    js.request(operation.to_owned(), &body).await.unwrap()
}

/// Waits until `S` has this many replicas, all current. Returns their servers, the leader first.
pub(super) async fn settled(js: &Context, replicas: usize) -> Vec<String> {
    eventually(&format!("S has {replicas} current replicas"), async || {
        let cluster = js.get_stream("S").await.ok()?.cached_info().cluster.clone()?;
        let is_settled = cluster.replicas.len() + 1 == replicas
            && cluster.replicas.iter().all(|peer| peer.current);
        let followers = cluster.replicas.into_iter().map(|peer| peer.name);
        Some([cluster.leader?].into_iter().chain(followers).collect()).filter(|_| is_settled)
    })
    .await
}

pub(super) async fn make_leader(cluster: &Cluster, index: usize) {
    let js = through(cluster, index).await;
    let wish = json!({"placement": {"preferred": cluster.name(index)}});
    eventually("the preferred server leads", async || {
        if cluster.leader("S").await.unwrap() == index {
            return Some(());
        }
        js.request::<_, _, Value>("STREAM.LEADER.STEPDOWN.S", &wish).await.ok().and(None)
    })
    .await;
}
