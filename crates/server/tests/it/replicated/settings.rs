//! What a clustered server must be told, what it may be told later, and what it shows.

use gnatwire::auth::{self, User};
use gnatwire::links::RouteOptions;
use gnatwire::testing::Cluster;
use gnatwire::{Address, Server, ServerBuilder, jetstream};

use super::fixture::{assert_holds, fill, filled, through};
use super::steps::eventually;
use crate::monitoring::{get, get_json};

fn clustered(routes: impl FnOnce(RouteOptions) -> RouteOptions) -> ServerBuilder {
    let routes = routes(RouteOptions::new(Address::new("127.0.0.1", 0)));
    Server::builder().jetstream(jetstream::Options::temporary()).cluster(routes)
}

#[tokio::test]
async fn what_cannot_work_is_refused_by_name() {
    let whole = || clustered(|routes| routes.name("c")).name("n");
    let intruder = auth::Options::default().user(User::password("u", "p").in_account("$NRG"));
    for (settings, word) in [
        (clustered(|routes| routes.name("c")), "server_name"),
        (clustered(|routes| routes).name("n"), "cluster.name"),
        (whole().account("$NRG", Default::default()), "reserved"),
        (whole().auth(intruder), "$NRG"),
    ] {
        let error = settings.start().await.unwrap_err().to_string();
        assert!(error.contains(word), "{error}");
    }
}

#[tokio::test]
async fn a_seed_without_routes_and_one_that_dials_it_form_a_cluster() {
    let seed = clustered(|routes| routes.name("c")).name("seed").start().await.unwrap();
    assert!(!seed.is_jetstream_ready());
    let url = seed.links().route_url().unwrap();
    let other =
        clustered(|routes| routes.name("c").route(url)).name("other").start().await.unwrap();
    let is_ready = async || (seed.is_jetstream_ready() && other.is_jetstream_ready()).then_some(());
    eventually("both are ready", is_ready).await;
    let config = jetstream::StreamConfig::new("S").num_replicas(2_usize);
    other.jetstream().unwrap().create_stream(config).await.unwrap();
    seed.shutdown().await;
    other.shutdown().await;
}

#[tokio::test]
async fn a_reload_leaves_replication_running_and_cannot_change_tags() {
    let cluster = filled(1).await;
    for server in (0..3).map(|index| cluster.server(index)) {
        server.reload(server.settings().account("NEW", Default::default())).await.unwrap();
        assert_eq!(server.options().accounts.keys().collect::<Vec<_>>(), ["NEW"]);
        let error = server.reload(server.settings().unique_tag("az:")).await.unwrap_err();
        assert!(error.to_string().contains("unique_tag"), "{error}");
    }
    let js = through(&cluster, 0).await;
    assert_holds(&js, 1).await;
    fill(&js, 2..=3).await;
}

#[tokio::test]
async fn monitoring_shows_the_metadata_leader_and_the_loss_of_its_quorum() {
    let plan =
        Cluster::builder().cluster("c", 3).configure(|_, server| server.monitor("127.0.0.1:0"));
    let mut cluster = plan.start().await.unwrap();
    let leader = cluster.meta_leader().await.unwrap();
    let meta = &get_json(cluster.server(leader), "/varz").await["jetstream"]["meta"];
    assert_eq!((&meta["name"], &meta["cluster_size"]), (&"c".into(), &3.into()));
    assert_eq!(meta["leader"], cluster.name(leader));
    assert_eq!(get(cluster.server(0), "/healthz").await.0, 200);

    cluster.kill(1).await;
    cluster.kill(2).await;
    let server = cluster.server(0);
    eventually("it is unhealthy", async || (get(server, "/healthz").await.0 == 503).then_some(()))
        .await;
    assert_eq!(get(server, "/healthz?js-meta-only=true").await.0, 503);
    assert_eq!(get(server, "/healthz?js-enabled-only=true").await.0, 200);
}
