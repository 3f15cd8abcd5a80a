//! The cluster's catalog: limits, refusals, the system account's requests, and servers that come and go.

use std::fs;
use std::time::Duration;

use gnatwire::Config;
use gnatwire::testing::Cluster;
use serde_json::{Value, json};

use super::steps::eventually;

const ACCOUNTS: &str = "system_account: SYS
    accounts {
        A { jetstream: enabled }
        B { jetstream: enabled }
        SMALL { jetstream { max_file: 30000, max_streams: 2 } }
        NONE {}
        SYS {}
    }
    jetstream { max_file: 1000000 }";

async fn start(clusters: &[(&str, usize)]) -> Cluster {
    let plan = clusters.iter().fold(Cluster::builder(), |plan, it| plan.cluster(it.0, it.1));
    let config = Config::parse(ACCOUNTS).unwrap();
    plan.configure(move |_, server| server.config(&config)).start().await.unwrap()
}

/// An account, as a client of one server has it.
struct User(gnatwire::Client);

impl User {
    fn of(cluster: &Cluster, index: usize, account: &str) -> Self {
        Self(cluster.server(index).client_in(account).unwrap())
    }

    /// Null if nobody answers.
    async fn send(&self, subject: &str, body: String) -> Value {
        let answer = tokio::time::timeout(Duration::from_secs(6), self.0.request(subject, body));
        let answer = answer.await.ok().and_then(Result::ok);
        answer.map_or(Value::Null, |answer| serde_json::from_slice(&answer.payload).unwrap())
    }

    async fn api(&self, operation: &str, body: Value) -> Value {
        self.send(&format!("$JS.API.{operation}"), body.to_string()).await
    }

    /// The number of the error that answers it, or 0.
    async fn code(&self, operation: &str, body: Value) -> u64 {
        let answer = self.api(operation, body).await;
        assert!(answer.is_object(), "{operation} has no answer");
        answer["error"]["err_code"].as_u64().unwrap_or(0)
    }

    async fn create(&self, name: &str, mut config: Value) -> u64 {
        config["name"] = name.into();
        self.code(&format!("STREAM.CREATE.{name}"), config).await
    }

    /// Makes `S`, with one message.
    async fn fill(&self, replicas: usize) {
        assert_eq!(self.create("S", json!({"num_replicas": replicas})).await, 0);
        assert_eq!(self.send("S", "one".into()).await["seq"], 1);
    }

    /// Waits until `S` has its message, on servers that are current and that `suit`. Returns them.
    async fn servers(&self, suit: impl Fn(&[String]) -> bool) -> Vec<String> {
        eventually("S is where it should be", async || {
            let info = self.api("STREAM.INFO.S", json!({})).await;
            let peers = info["cluster"]["replicas"].as_array().cloned().unwrap_or_default();
            let names = peers.iter().map(|peer| &peer["name"]).chain([&info["cluster"]["leader"]]);
            let names: Vec<_> = names.filter_map(Value::as_str).map(String::from).collect();
            let is_whole = peers.iter().all(|peer| peer["current"] == true);
            (is_whole && info["state"]["messages"] == 1 && suit(&names)).then_some(names)
        })
        .await
    }
}

fn index_of(cluster: &Cluster, name: &str) -> usize {
    (0..cluster.size()).find(|&index| cluster.name(index) == name).unwrap()
}

/// The directories of a server's logs: the metadata's, and one for each replica.
fn logs(cluster: &Cluster, index: usize) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(cluster.store_dir(index).join("jetstream")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

#[tokio::test]
async fn what_cannot_be_done_gets_nats_servers_error() {
    let cluster = start(&[("c", 3)]).await;
    let [user, none, system] = ["A", "NONE", "SYS"].map(|account| User::of(&cluster, 1, account));
    user.fill(3).await;
    let moved = json!({"name": "S", "placement": {"cluster": "c"}});
    for (who, operation, body, code) in [
        (&user, "STREAM.CREATE.S", json!({"name": "S", "num_replicas": 3}), 0),
        (&user, "STREAM.CREATE.S", json!({"name": "S"}), 10058),
        (&user, "STREAM.CREATE.T", json!({"name": "T", "subjects": ["S"]}), 10065),
        (&user, "STREAM.CREATE.T", json!({"name": "T", "num_replicas": 5}), 10005),
        (&user, "STREAM.CREATE.T", json!({"name": "T", "max_bytes": 2_000_000}), 10005),
        (&user, "STREAM.CREATE.T", json!({"name": "T", "placement": {"cluster": "x"}}), 10005),
        (&user, "STREAM.CREATE.T", json!({"name": "T", "placement": {"preferred": "c-0"}}), 10052),
        (&user, "STREAM.UPDATE.S", json!({"name": "S", "num_replicas": 5}), 10005),
        (&user, "STREAM.UPDATE.S", moved, 10123),
        (&user, "STREAM.UPDATE.T", json!({"name": "T"}), 10059),
        (&user, "STREAM.DELETE.T", json!({}), 10059),
        (&user, "CONSUMER.INFO.T.c", json!({}), 10059),
        (&user, "STREAM.PEER.REMOVE.S", json!({}), 10003),
        (&user, "STREAM.PEER.REMOVE.S", json!({"peer": "x"}), 10040),
        (&none, "INFO", json!({}), 10039),
        (&system, "INFO", json!({}), 10039),
        (&system, "SERVER.REMOVE", json!({"peer": "x"}), 10044),
        (&system, "META.LEADER.STEPDOWN", json!({"placement": {"preferred": "x"}}), 10005),
        (&system, "ACCOUNT.STREAM.MOVE.X.S", json!({"server": "c-0"}), 10035),
        (&system, "ACCOUNT.STREAM.MOVE.B.S", json!({"server": "c-0"}), 10059),
        (&system, "ACCOUNT.STREAM.MOVE.A.S", json!({"server": "c-0"}), 10005),
        (&system, "ACCOUNT.STREAM.CANCEL_MOVE.A.S", json!({}), 10129),
    ] {
        assert_eq!(who.code(operation, body.clone()).await, code, "{operation} {body}");
    }
    user.servers(|servers| servers.len() == 3).await;
}

#[tokio::test]
async fn an_account_reaches_only_its_own_streams_and_the_system_purges_just_one() {
    let cluster = start(&[("c", 3)]).await;
    let [a, b, system] = ["A", "B", "SYS"].map(|account| User::of(&cluster, 0, account));
    a.fill(3).await;
    assert_eq!(b.code("STREAM.DELETE.S", json!({})).await, 10059);
    assert_eq!(b.code("STREAM.PEER.REMOVE.S", json!({"peer": "c-0"})).await, 10059);
    for operation in ["ACCOUNT.PURGE.A", "META.LEADER.STEPDOWN", "ACCOUNT.STREAM.MOVE.A.S"] {
        assert_eq!(b.api(operation, json!({})).await, Value::Null);
    }
    b.fill(3).await;
    assert_eq!(system.api("ACCOUNT.PURGE.B", json!({})).await["initiated"], true);
    assert_eq!(b.api("STREAM.NAMES", json!({})).await["total"], 0);
    let list = a.api("STREAM.LIST", json!({})).await;
    assert_eq!(list["streams"][0]["state"]["messages"], 1);
}

#[tokio::test]
async fn an_accounts_limits_count_every_replica_on_every_server() {
    let cluster = start(&[("c", 3)]).await;
    let user = User::of(&cluster, 0, "SMALL");
    assert_eq!(user.create("S", json!({"num_replicas": 3, "max_bytes": 10_001})).await, 10047);
    assert_eq!(user.create("S", json!({"num_replicas": 3})).await, 0);
    assert_eq!(user.create("T", json!({})).await, 0);
    assert_eq!(user.create("U", json!({})).await, 10027);
    for sequence in 1..=9 {
        assert_eq!(user.send("S", "x".repeat(969)).await["seq"], sequence);
    }
    assert_eq!(user.send("S", "x".repeat(1969)).await["error"]["err_code"], 10002);
    let info = user.api("INFO", json!({})).await;
    assert_eq!((&info["storage"], &info["streams"]), (&json!(27_000), &json!(2)));
    eventually("T is short of the room that S takes", async || {
        user.api("STREAM.PURGE.T", json!({})).await;
        (user.send("T", "x".repeat(4000)).await["error"]["err_code"] == 10002).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_request_made_before_the_election_waits_for_it() {
    let mut cluster = start(&[("c", 3)]).await;
    for index in 0..3 {
        cluster.stop(index).await;
        fs::remove_dir_all(cluster.store_dir(index)).unwrap();
    }
    cluster.restart(2).await.unwrap();
    let user = User::of(&cluster, 2, "A");
    tokio::join!(user.fill(3), async {
        cluster.restart(0).await.unwrap();
        cluster.restart(1).await.unwrap();
    });
}

#[tokio::test]
async fn a_deletion_that_a_streams_servers_have_not_confirmed_says_so() {
    let mut cluster = start(&[("c", 3)]).await;
    let first = User::of(&cluster, 0, "A");
    assert_eq!(first.create("S", json!({})).await, 0);
    let holder = cluster.leader_in("A", "S").await.unwrap();
    cluster.kill(holder).await;
    cluster.meta_leader().await.unwrap();
    let user = User::of(&cluster, (holder + 1) % 3, "A");
    assert_eq!(user.code("STREAM.DELETE.S", json!({})).await, 10005);
    assert_eq!(user.code("STREAM.DELETE.S", json!({})).await, 10059);
    cluster.shutdown().await;
}

#[tokio::test]
async fn a_server_that_was_down_learns_of_a_creation_and_a_deletion() {
    let mut cluster = start(&[("c", 3)]).await;
    let away = (cluster.meta_leader().await.unwrap() + 1) % 3;
    let user = User::of(&cluster, (away + 1) % 3, "A");
    assert_eq!(user.create("OLD", json!({"num_replicas": 3})).await, 0);
    cluster.ready().await.unwrap();
    let before = logs(&cluster, away);
    cluster.kill(away).await;
    assert_eq!(user.code("STREAM.DELETE.OLD", json!({})).await, 0);
    user.fill(3).await;
    cluster.restart(away).await.unwrap();
    user.servers(|servers| servers.len() == 3).await;
    eventually("the old replica's files have gone", async || {
        let after = logs(&cluster, away);
        (after.len() == before.len() && after != before).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_move_can_be_cancelled_until_it_has_arrived() {
    let mut cluster = start(&[("c", 3)]).await;
    let leader = cluster.meta_leader().await.unwrap();
    let [user, system] = ["A", "SYS"].map(|account| User::of(&cluster, leader, account));
    user.fill(1).await;
    let mut home = user.servers(|_| true).await;
    loop {
        assert_eq!(system.code("ACCOUNT.STREAM.MOVE.A.S", json!({"server": home[0]})).await, 0);
        home = user.servers(|servers| servers.len() == 1 && servers != home).await;
        if home[0] != cluster.name(leader) {
            break;
        }
    }
    eventually("the catalog knows that it has arrived", async || {
        let is_alone = |index| logs(&cluster, index).len() == 1;
        ((0..3).filter(|&index| is_alone(index)).count() == 2).then_some(())
    })
    .await;

    // Without its only replica it cannot get anywhere.
    let from = index_of(&cluster, &home[0]);
    cluster.stop(from).await;
    assert_eq!(system.code("ACCOUNT.STREAM.MOVE.A.S", json!({})).await, 10008);
    assert_eq!(system.code("ACCOUNT.STREAM.MOVE.A.S", json!({})).await, 10124);
    system.api("ACCOUNT.STREAM.CANCEL_MOVE.A.S", json!({})).await;
    cluster.restart(from).await.unwrap();
    cluster.ready().await.unwrap();
    user.servers(|servers| servers == home).await;
    assert_eq!(system.code("ACCOUNT.STREAM.CANCEL_MOVE.A.S", json!({})).await, 10129);
}

#[tokio::test]
async fn a_removed_server_hands_its_replicas_on_and_rejoins_after_a_restart() {
    let mut cluster = start(&[("c", 3)]).await;
    let gone = cluster.meta_leader().await.unwrap();
    let name = cluster.name(gone).to_owned();
    let [user, system] = ["A", "SYS"].map(|account| User::of(&cluster, (gone + 1) % 3, account));
    user.fill(3).await;
    assert_eq!(system.code("SERVER.REMOVE", json!({"peer": name})).await, 0);
    user.servers(|servers| servers.len() == 2 && !servers.contains(&name)).await;
    eventually("another server leads the metadata", async || {
        (cluster.meta_leader().await.ok()? != gone).then_some(())
    })
    .await;
    assert_eq!(user.create("T", json!({"num_replicas": 3})).await, 10005);
    cluster.restart(gone).await.unwrap();
    user.servers(|servers| servers.len() == 3).await;
}

#[tokio::test]
async fn the_metadata_goes_to_the_preferred_server_and_no_request_is_lost_on_the_way() {
    let cluster = start(&[("c", 3)]).await;
    let [user, system] = ["A", "SYS"].map(|account| User::of(&cluster, 0, account));
    for round in 0..3 {
        let heir = (cluster.meta_leader().await.unwrap() + 2) % 3;
        let wish = json!({"placement": {"preferred": cluster.name(heir)}});
        assert_eq!(system.code("META.LEADER.STEPDOWN", wish).await, 0);
        assert_eq!(user.create(&format!("S{round}"), json!({})).await, 0);
        assert_eq!(cluster.meta_leader().await.unwrap(), heir);
    }
}

#[tokio::test]
async fn a_stream_is_served_after_a_restart_while_the_metadata_has_no_leader() {
    let mut cluster = start(&[("c", 3)]).await;
    let user = User::of(&cluster, 0, "A");
    user.fill(1).await;
    let home = index_of(&cluster, &user.servers(|_| true).await[0]);
    for index in 0..3 {
        cluster.stop(index).await;
    }
    cluster.restart(home).await.unwrap();
    let user = User::of(&cluster, home, "A");
    user.servers(|_| true).await;
    assert_eq!(user.send("S", "two".into()).await["seq"], 2);
}

#[tokio::test]
async fn a_stream_is_made_in_the_cluster_where_it_was_asked_for() {
    let cluster = start(&[("east", 2), ("west", 2)]).await;
    for (index, name) in [(1, "east"), (3, "west")] {
        let config = json!({"name": name, "num_replicas": 2});
        let info =
            User::of(&cluster, index, "A").api(&format!("STREAM.CREATE.{name}"), config).await;
        assert_eq!(info["cluster"]["name"], name, "{info}");
    }
}

#[tokio::test]
async fn a_single_server_refuses_the_store_of_one_in_a_cluster() {
    let mut cluster = start(&[("c", 2)]).await;
    cluster.stop(0).await;
    let store = gnatwire::jetstream::Options::directory(cluster.store_dir(0));
    let error = gnatwire::Server::builder().jetstream(store).start().await.unwrap_err();
    assert!(error.to_string().contains("belongs to a server of a cluster"), "{error}");
}
