//! JetStream between sites, through the typed client: domains, accounts, and gateways.

use std::time::Duration;

use gnatwire::jetstream::{
    ConsumerConfig, Context, Error, ErrorCode, Fetch, Options, Priority, PriorityPolicy, Publish,
    Retention, Stream, StreamConfig, StreamSource,
};
use gnatwire::links::{LeafOptions, Remote};
use gnatwire::testing::Cluster;
use gnatwire::{Config, Server, kv};

async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let mut ticks = tokio::time::interval(Duration::from_millis(5));
    let poll = async {
        while !holds().await {
            ticks.tick().await;
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(20), poll).await.is_ok(), "never: {what}");
}

async fn await_count(stream: &Stream, count: u64) {
    let has = async || stream.info().await.is_ok_and(|info| info.state.messages == count);
    eventually(&format!("{} has {count} messages", stream.name()), has).await;
}

/// Fills a work queue on `from` with more than one window, and checks that `origin` moves all of it.
async fn moves_a_queue(from: &Context, to: &Context, origin: StreamSource) {
    let queue = StreamConfig::new("Q").retention(Retention::WorkQueue).allow_batched(true);
    let (queue, mut batch) =
        (from.create_stream(queue).await.unwrap(), from.fast_batch().await.unwrap());
    for number in 1..=2500 {
        batch.add("Q", Publish::new(number.to_string())).await.unwrap();
    }
    assert_eq!(batch.commit().await.unwrap().seq, 2500);
    let copy = to.create_stream(StreamConfig::new("COPY").source(origin)).await.unwrap();
    await_count(&queue, 0).await;
    assert_eq!(copy.info().await.unwrap().state.messages, 2500);
    assert_eq!(copy.get_message(2500).await.unwrap().unwrap().payload, "2500");
}

#[tokio::test]
async fn each_side_of_a_leaf_link_reaches_the_others_domain_and_a_bucket_is_mirrored() {
    let hub = Server::builder().jetstream(Options::temporary().domain("hub"));
    let hub = hub.leafnodes(
        LeafOptions::default().listen("127.0.0.1:0".parse::<gnatwire::Address>().unwrap()),
    );
    let hub = hub.start().await.unwrap();
    let leaf = Server::builder().jetstream(Options::temporary().domain("leaf"));
    let leaf =
        leaf.leafnodes(LeafOptions::default().remote(Remote::new(hub.links().leaf_url().unwrap())));
    let leaf = leaf.start().await.unwrap();
    leaf.links().wait_for_remotes().await;
    let (at_hub, at_leaf) = (hub.jetstream().unwrap(), leaf.jetstream().unwrap());
    for (side, domain) in [(&at_leaf, "hub"), (&at_hub, "leaf"), (&at_hub, "hub")] {
        let info = side.clone().with_domain(domain).unwrap().account_info().await.unwrap();
        assert_eq!(info.domain.as_deref(), Some(domain));
    }
    moves_a_queue(&at_leaf, &at_hub, StreamSource::new("Q").domain("leaf")).await;

    let origin = kv::create_bucket(&at_hub, kv::Config::new("prices")).await.unwrap();
    let copy = kv::Config::new("local").mirror(StreamSource::new("prices").domain("hub"));
    let copy = kv::create_bucket(&at_leaf, copy).await.unwrap();
    let merged = kv::Config::new("merged").source(StreamSource::new("prices"));
    let merged = kv::create_bucket(&at_hub, merged).await.unwrap();
    copy.put("tea", "3").await.unwrap();
    assert_eq!(origin.get("tea").await.unwrap().unwrap(), "3");
    for bucket in [&copy, &merged] {
        eventually("it is copied", async || bucket.get("tea").await.unwrap().is_some()).await;
    }
    hub.shutdown().await;
    assert_eq!(copy.get("tea").await.unwrap().unwrap(), "3");
    let is_told = async || copy.stream().info().await.unwrap().mirror.unwrap().error.is_some();
    eventually("the mirror says that it has stalled", is_told).await;
    leaf.shutdown().await;
}

#[tokio::test]
async fn a_source_crosses_accounts_by_imports() {
    let dir = tempfile::tempdir().unwrap();
    let config = format!(
        r#"jetstream {{ store_dir: {:?} }}
        accounts {{
          A {{ jetstream: on, exports: [
            {{service: "$JS.API.CONSUMER.>"}}, {{service: "$JS.FC.>"}}, {{stream: "to.b.>"}} ] }}
          B {{ jetstream: on, imports: [
            {{service: {{account: A, subject: "$JS.API.CONSUMER.>"}}, to: "a.API.CONSUMER.>"}}
            {{service: {{account: A, subject: "$JS.FC.>"}}}}, {{stream: {{account: A, subject: "to.b.>"}}}} ] }}
        }}"#,
        dir.path()
    );
    let server = Server::builder().config(&Config::parse(&config).unwrap()).start().await.unwrap();
    let [a, b] = ["A", "B"].map(|account| server.jetstream_in(account).unwrap());
    moves_a_queue(&a, &b, StreamSource::new("Q").external("a.API", "to.b")).await;
    server.shutdown().await;
}

#[tokio::test]
async fn a_source_crosses_a_gateway() {
    let cluster = Cluster::builder().cluster("east", 2).cluster("west", 2).start().await.unwrap();
    let [east, west] = [0, 2].map(|index| cluster.server(index).jetstream().unwrap());
    moves_a_queue(&east, &west, StreamSource::new("Q")).await;
    let places = [cluster.leader("Q").await.unwrap(), cluster.leader("COPY").await.unwrap()];
    assert_eq!(places.map(|server| server / 2), [0, 1]);
    cluster.shutdown().await;
}

#[tokio::test]
async fn a_batch_that_is_refused_says_why() {
    let server = Server::builder().jetstream(Options::temporary()).start().await.unwrap();
    let jetstream = server.jetstream().unwrap();
    let config = StreamConfig::new("S").allow_atomic(true).allow_batched(true).max_msg_size(200);
    let stream = jetstream.create_stream(config).await.unwrap();
    let [small, large] = [1, 201].map(|len| Publish::new(vec![0; len]));
    let too_large = Some(ErrorCode::StreamMessageExceedsMaximum);
    let refused = jetstream.publish_atomic([("S", large.clone()), ("S", small.clone())]).await;
    assert_eq!(refused.unwrap_err().code(), too_large);
    let astray = jetstream.publish_atomic([
        ("S", small.clone()),
        ("T", small.clone()),
        ("S", small.clone()),
    ]);
    assert_eq!(astray.await, Err(Error::NoStream));

    let mut batch = jetstream.fast_batch().await.unwrap();
    batch.add("S", small).await.unwrap();
    let added = batch.add("S", large).await;
    assert_eq!(added.and(batch.commit().await).unwrap_err().code(), too_large);
    assert_eq!(stream.info().await.unwrap().state.messages, 1);
    server.shutdown().await;
}

#[tokio::test]
async fn a_handle_keeps_its_pin_until_that_is_taken() {
    let server = Server::builder().jetstream(Options::temporary()).start().await.unwrap();
    let jetstream = server.jetstream().unwrap();
    let stream = jetstream.create_stream(StreamConfig::new("S")).await.unwrap();
    for _ in 0..4 {
        jetstream.publish("S", "").await.unwrap().await.unwrap();
    }
    let config = ConsumerConfig::durable("c").priority_group("g", PriorityPolicy::PinnedClient);
    let first = stream.create_consumer(config).await.unwrap();
    let second = first.with_priority(Priority::new());
    let mut served = Vec::new();
    for (turn, reader) in [&first, &second, &first, &second, &first].into_iter().enumerate() {
        if turn == 3 {
            stream.unpin_consumer("c", "g").await.unwrap();
        }
        let message = reader.fetch(Fetch::new(1)).await.unwrap().next().await;
        served.push(message.transpose().unwrap().is_some());
    }
    assert_eq!(served, [true, false, true, true, false]);
    assert_eq!(stream.reset_consumer("c", None).await.unwrap().info.num_pending, 4);
    server.shutdown().await;
}
