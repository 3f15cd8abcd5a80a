//! Every later release must open what format version 1 stored. `tests/format-1` is never changed.
//!
//! It holds the stores of one server and of a cluster. Each had a round of [`fill`] that ended in a
//! checkpoint, and one that ended in SIGKILL, so each kind of record is there in both of its forms.
//! It was written with the clock set years back, so its deadlines have passed on any machine.
//! `GNATWIRE_KEEP_STORE=DIR` keeps what this release writes, to start the folder of a new version.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gnatwire_testkit::{Client, ProcessCluster};
use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{self, Folder, PROGRAM, eventually};

const ROUNDS: [&str; 2] = ["saved", "logged"];
const CENTURY: u64 = 100 * 365 * 86_400 * 1_000_000_000;

fn kept_in() -> Option<PathBuf> {
    std::env::var_os("GNATWIRE_KEEP_STORE").map(PathBuf::from)
}

/// In a cluster, a request can come before its stream has a leader.
fn api(client: &mut Client, operation: &str, body: Value) -> Value {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    eventually(|| client.api(operation, &body).inspect_err(|error| println!("{error}")).ok())
}

fn publish(client: &mut Client, subject: &str, headers: &[String]) -> Value {
    eventually(|| {
        client.request(subject, headers, subject).unwrap().json().filter(|it| it["seq"].is_u64())
    })
}

fn messages(client: &mut Client, stream: &str) -> u64 {
    api(client, &format!("STREAM.INFO.{stream}"), Value::Null)["state"]["messages"]
        .as_u64()
        .unwrap()
}

/// Returns the payload, how often it has been delivered, and where to acknowledge it.
fn pull(client: &mut Client, consumer: &str) -> (String, u64, String) {
    let subject = format!("$JS.API.CONSUMER.MSG.NEXT.WORK.{consumer}");
    let message = eventually(|| {
        Some(client.request(&subject, &[], r#"{"batch":1,"no_wait":true}"#).unwrap())
            .filter(|it| it.reply.is_some())
    });
    let reply = message.reply.unwrap();
    (
        String::from_utf8(message.payload).unwrap(),
        reply.rsplit('.').nth(4).unwrap().parse().unwrap(),
        reply,
    )
}

fn fill(server: SocketAddr, round: &str, replicas: usize) {
    // What is to happen soon must not have happened yet in a store that is kept.
    let soon = Duration::from_secs(if kept_in().is_some() { 15 } else { 1 });
    let client = &mut Client::connect(server).unwrap();
    let mut stream = |action: &str, name: &str, mut config: Value| {
        (config["name"], config["num_replicas"]) = (name.into(), replicas.into());
        api(client, &format!("STREAM.{action}.{name}"), config);
    };
    let all = json!({
        "subjects": ["all.>"], "description": round, "first_seq": 10, "duplicate_window": CENTURY,
        "allow_msg_ttl": true, "allow_msg_schedules": true, "allow_rollup_hdrs": true, "allow_batched": true,
    });
    if round == ROUNDS[0] {
        stream("CREATE", "ALL", all);
        stream("CREATE", "WORK", json!({"subjects": ["work.>", "dead.>"]}));
        stream(
            "CREATE",
            "COPY",
            json!({"sources": [{"name": "WORK", "filter_subject": "work.>"}]}),
        );
    } else {
        stream("UPDATE", "ALL", all);
    }
    stream("CREATE", "GONE", json!({}));
    api(client, "STREAM.DELETE.GONE", Value::Null);

    let mut put =
        |name: &str, headers: &[String]| publish(client, &format!("all.{round}.{name}"), headers);
    put("kept", &[format!("Nats-Msg-Id: {round}")]);
    put("expiring", &[format!("Nats-TTL: {}", soon.as_secs())]);
    put("purged", &[]);
    let at = (Timestamp::now() + soon).strftime("%FT%TZ");
    put(
        "schedule",
        &[format!("Nats-Schedule: @at {at}"), format!("Nats-Schedule-Target: all.{round}.fired")],
    );
    let seq = put("deleted", &[])["seq"].take();
    api(client, "STREAM.MSG.DELETE.ALL", json!({"seq": seq, "no_erase": true}));
    api(client, "STREAM.PURGE.ALL", json!({"filter": format!("all.{round}.purged")}));
    let mut batcher = harness::Client::connect(&server.to_string());
    batcher.send(&format!("SUB in.> 1\r\nPUB all.{round}.fast in.{round}.1.ok.1.0.$FI 0\r\n\r\n"));
    batcher.await_line("\"ack\"");

    let config = json!({
        "filter_subject": format!("work.{round}.*"), "ack_policy": "explicit", "ack_wait": soon.as_nanos() as u64,
        "metadata": {"gnatwire.dead_letter": "dead"},
    });
    for name in [round, "gone"] {
        let mut config = config.clone();
        config["durable_name"] = name.into();
        api(
            client,
            &format!("CONSUMER.CREATE.WORK.{name}"),
            json!({"stream_name": "WORK", "config": config}),
        );
    }
    api(client, "CONSUMER.DELETE.WORK.gone", Value::Null);
    for (name, answer) in [("acked", "+ACK"), ("ended", "+TERM"), ("pending", "")] {
        publish(client, &format!("work.{round}.{name}"), &[]);
        let (_, _, reply) = pull(client, round);
        if !answer.is_empty() {
            client.request(&reply, &[], answer).unwrap();
        }
    }
    publish(client, &format!("work.{round}.new"), &[]);
    let rounds = if round == ROUNDS[0] { 1 } else { 2 };
    eventually(|| {
        let info = api(client, &format!("CONSUMER.INFO.WORK.{round}"), Value::Null);
        (info["num_ack_pending"] == 1 && messages(client, "COPY") == 4 * rounds).then_some(())
    });
}

/// The subjects of a stream, which each have one message.
fn subjects(client: &mut Client, stream: &str) -> Vec<String> {
    let info = api(client, &format!("STREAM.INFO.{stream}"), json!({"subjects_filter": ">"}));
    let subjects = info["state"]["subjects"].as_object().unwrap();
    assert!(subjects.values().all(|count| count == 1), "{info}");
    subjects.keys().cloned().collect()
}

fn check(server: SocketAddr, replicas: usize) {
    let client = &mut Client::connect(server).unwrap();
    let both = |pattern: &str, names: &[&str]| {
        let of = |round| names.iter().map(move |name| format!("{pattern}.{round}.{name}"));
        of(ROUNDS[1]).chain(of(ROUNDS[0])).collect::<Vec<_>>()
    };
    assert_eq!(api(client, "STREAM.NAMES", Value::Null)["streams"], json!(["ALL", "COPY", "WORK"]));
    let info = api(client, "STREAM.INFO.ALL", Value::Null);
    assert_eq!(
        (&info["config"]["description"], &info["config"]["num_replicas"]),
        (&json!(ROUNDS[1]), &json!(replicas))
    );
    eventually(|| {
        (subjects(client, "ALL") == both("all", &["fast", "fired", "kept"])).then_some(())
    });
    let work = both("work", &["acked", "ended", "new", "pending"]);
    assert_eq!(subjects(client, "WORK"), [both("dead.work", &["ended"]), work.clone()].concat());

    for round in ROUNDS {
        let subject = format!("all.{round}.kept");
        let kept = client
            .api("STREAM.MSG.GET.ALL", &json!({"last_by_subj": subject}).to_string())
            .unwrap();
        let again = publish(client, &subject, &[format!("Nats-Msg-Id: {round}")]);
        assert_eq!((&again["duplicate"], &again["seq"]), (&json!(true), &kept["message"]["seq"]));
        assert_eq!(again["seq"] == 10, round == ROUNDS[0]);

        let mut pulled = [(); 2].map(|()| {
            let (payload, deliveries, reply) = pull(client, round);
            client.request(&reply, &[], "+ACK").unwrap();
            (payload, deliveries)
        });
        pulled.sort();
        assert_eq!(
            pulled,
            [(format!("work.{round}.new"), 1), (format!("work.{round}.pending"), 2)]
        );
        let info = api(client, &format!("CONSUMER.INFO.WORK.{round}"), Value::Null);
        assert!(info["num_pending"] == 0 && info["num_ack_pending"] == 0, "{info}");
    }
    assert!(client.api("CONSUMER.INFO.WORK.gone", "").is_err());

    publish(client, "work.z", &[]);
    eventually(|| (messages(client, "COPY") > 8).then_some(()));
    assert_eq!(subjects(client, "COPY"), [work, vec!["work.z".to_owned()]].concat());
}

/// But for the reserve, which is large and is made again.
fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    } else if !from.ends_with("reserve") {
        fs::copy(from, to).unwrap();
    }
}

fn version_1() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/cli/tests/format-1")
}

fn check_lone(folder: &Folder) {
    let server = folder.start("-js -sd lone");
    check(server.address().parse().unwrap(), 1);
}

fn cluster() -> ProcessCluster {
    ProcessCluster::new(PROGRAM.as_ref(), 3, &std::env::temp_dir()).unwrap()
}

#[test]
fn version_1_of_one_server_opens_whole() {
    let folder = Folder::with("");
    copy(&version_1().join("lone"), &folder.path("lone"));
    check_lone(&folder);
}

#[test]
fn version_1_of_a_cluster_opens_whole() {
    let mut cluster = cluster();
    (0..3).for_each(|n| copy(&version_1().join(ProcessCluster::name(n)), &cluster.store_dir(n)));
    cluster.start_all().unwrap();
    check(cluster.addr(0), 3);
}

#[test]
fn this_release_writes_the_same_contents_on_one_server() {
    let folder = Folder::with("");
    for (round, signal) in ROUNDS.into_iter().zip([Signal::TERM, Signal::KILL]) {
        let mut server = folder.start("-js -sd lone");
        fill(server.address().parse().unwrap(), round, 1);
        server.signal(signal);
        server.await_exit();
    }
    kept_in().inspect(|dir| copy(&folder.path("lone"), &dir.join("lone")));
    check_lone(&folder);
}

#[test]
fn this_release_writes_the_same_contents_in_a_cluster() {
    let mut cluster = cluster();
    for (round, stop) in ROUNDS.into_iter().zip([ProcessCluster::terminate, ProcessCluster::kill]) {
        cluster.start_all().unwrap();
        fill(cluster.addr(0), round, 3);
        (0..3).for_each(|n| stop(&mut cluster, n).unwrap());
    }
    for n in 0..3 {
        kept_in().inspect(|dir| copy(&cluster.store_dir(n), &dir.join(ProcessCluster::name(n))));
    }
    cluster.start_all().unwrap();
    check(cluster.addr(0), 3);
}
