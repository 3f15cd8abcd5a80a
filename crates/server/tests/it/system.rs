//! The system account's services and events.

use std::time::Duration;

use gnatwire::testing::Cluster;
use gnatwire::{Client, Config, Server, ServerBuilder, Subscription};
use serde_json::{Value, json};

use crate::monitoring::assert_has;
use crate::{eventually, sync};

fn settings(builder: ServerBuilder) -> ServerBuilder {
    let config = "system_account: SYS, server_tags: [east], accounts { SYS {}
        A { users: [{user: a, password: a, permissions: {publish: {deny: x}}}] }, B { users: [{user: b, password: b}] } }";
    builder.config(&Config::parse(config).unwrap()).listen("127.0.0.1:0")
}

async fn start() -> (Server, Client) {
    let server = settings(Server::builder()).start().await.unwrap();
    let system = server.client_in("SYS").unwrap();
    (server, system)
}

async fn log_in(
    server: &Server,
    user: &str,
    password: &str,
) -> Result<async_nats::Client, async_nats::ConnectError> {
    let options = async_nats::ConnectOptions::with_user_and_password(user.into(), password.into());
    options.name(user).connect(server.url().unwrap()).await
}

async fn ask(client: &Client, subject: &str, body: Value) -> Value {
    serde_json::from_slice(
        &client.request(format!("$SYS.REQ.{subject}"), body.to_string()).await.unwrap().payload,
    )
    .unwrap()
}

async fn next(events: &mut Subscription) -> Value {
    let event = tokio::time::timeout(Duration::from_secs(30), events.next()).await.unwrap();
    serde_json::from_slice(&event.unwrap().unwrap().payload).unwrap()
}

#[tokio::test]
async fn a_server_answers_for_itself_and_says_what_is_wrong_with_a_request() {
    let (server, system) = start().await;
    let _clients =
        [log_in(&server, "a", "a").await.unwrap(), log_in(&server, "b", "b").await.unwrap()];
    let ping = ask(&system, "SERVER.PING", json!({"tags": ["EAST"]})).await;
    assert_has(&ping["server"], json!({"id": server.id(), "tags": ["east"], "jetstream": false}));
    assert_has(
        &ping["statsz"],
        json!({"connections": 2, "active_accounts": 2, "active_servers": 1}),
    );
    let own = |name| format!("SERVER.{}.{name}", server.id());
    let connz =
        ask(&system, &own("CONNZ"), json!({"acc": "B", "state": 0, "limit": 0, "sort": ""})).await;
    assert_has(&connz["data"]["connections"][0], json!({"authorized_user": "b"}));
    for (name, body, code) in [
        ("CONNZ", json!([]), 400),
        ("CONNZ", json!({"limit": -1}), 400),
        ("PROFILEZ", json!({}), 501),
        ("KICK", json!({"cid": 99}), 500),
        ("RELOAD", json!({}), 500),
    ] {
        assert_eq!(ask(&system, &own(name), body).await["error"]["code"], code, "{name}");
    }
    assert_eq!(ask(&system, "SERVER.PING.KICK", json!({"cid": 1})).await["error"]["code"], 400);

    // Requests are answered in order, so silence shows as the next answer.
    let mut answers = system.subscribe("answers").await.unwrap();
    for (name, body) in [
        ("VARZ", json!({"server_name": "other"})),
        ("VARZ", json!({"tags": ["west"]})),
        ("HEALTHZ", json!({})),
    ] {
        system
            .publish_with_reply(format!("$SYS.REQ.SERVER.PING.{name}"), "answers", body.to_string())
            .await
            .unwrap();
    }
    assert_eq!(next(&mut answers).await["data"], json!({"status": "ok", "status_code": 200}));
}

#[tokio::test]
async fn a_user_learns_of_itself_and_its_account_and_of_no_other() {
    let (server, _) = start().await;
    let (a, _b) =
        (log_in(&server, "a", "a").await.unwrap(), log_in(&server, "b", "b").await.unwrap());
    let ask = async |subject: &str, body: Value| {
        let mut forged = async_nats::HeaderMap::new();
        forged.insert("Nats-Request-Info", r#"{"acc":"B","id":2}"#);
        let answer = a
            .request_with_headers(format!("$SYS.REQ.{subject}"), forged, body.to_string().into())
            .await
            .ok()?;
        Some(serde_json::from_slice::<Value>(&answer.payload).unwrap()["data"].take())
    };
    let user = ask("USER.INFO", json!({})).await.unwrap();
    assert_has(
        &user,
        json!({"user": "a", "account": "A", "permissions": {"publish": {"deny": ["x"]}, "subscribe": null}}),
    );
    for subject in ["ACCOUNT.PING.CONNZ", "SERVER.PING.CONNZ"] {
        let connz = ask(subject, json!({"acc": "B"})).await.unwrap();
        assert_eq!((&connz["total"], &connz["connections"][0]["name"]), (&json!(1), &json!("a")));
    }
    let statz = ask("ACCOUNT.PING.STATZ", json!({"accounts": ["B"], "include_unused": true}))
        .await
        .unwrap();
    assert_eq!(
        (statz["account_statz"].as_array().unwrap().len(), &statz["account_statz"][0]["acc"]),
        (1, &json!("A"))
    );
    for subject in ["SERVER.PING", "SERVER.PING.VARZ", "ACCOUNT.B.CONNZ", "USER.B.INFO"] {
        assert_eq!(ask(subject, json!({})).await, None, "{subject}");
    }
}

#[tokio::test]
async fn comings_kicks_refusals_and_the_end_are_told() {
    let (server, system) = start().await;
    let listen = async |subject: &str| system.subscribe(format!("$SYS.{subject}")).await.unwrap();
    let (mut visits, mut counts) =
        (listen("ACCOUNT.A.*").await, listen("ACCOUNT.A.SERVER.CONNS").await);
    let (mut refusals, mut ends) =
        (listen("SERVER.*.CLIENT.AUTH.ERR").await, listen("SERVER.*.SHUTDOWN").await);
    let client = log_in(&server, "a", "a").await.unwrap();
    sync(&client).await;
    assert_has(
        &next(&mut visits).await["client"],
        json!({"id": 1, "acc": "A", "user": "a", "lang": "rust"}),
    );
    assert_has(&next(&mut counts).await, json!({"acc": "A", "conns": 1}));
    assert_eq!(
        ask(&system, &format!("SERVER.{}.KICK", server.id()), json!({"cid": 1})).await["error"],
        Value::Null
    );
    assert_has(
        &next(&mut visits).await,
        json!({"type": "io.nats.server.advisory.v1.client_disconnect", "reason": "Kicked", "sent": {"msgs": 1, "bytes": 0}}),
    );
    log_in(&server, "b", "hunter2").await.unwrap_err();
    let refusal = next(&mut refusals).await;
    assert!(
        refusal["reason"] == "Authentication Failure" && !refusal.to_string().contains("hunter2"),
        "{refusal}"
    );
    server.shutdown().await;
    assert_eq!(next(&mut ends).await["id"], server.id());
}

#[tokio::test]
async fn a_request_to_reload_is_the_programs_to_answer() {
    let (server, system) = start().await;
    let (mut requests, subject) =
        (server.reload_requests(), format!("SERVER.{}.RELOAD", server.id()));
    for (outcome, error) in
        [(Ok(()), Value::Null), (Err("no".to_owned()), json!({"code": 500, "description": "no"}))]
    {
        let (answer, ()) = tokio::join!(ask(&system, &subject, json!({})), async {
            requests.next().await.unwrap().answer(outcome);
        });
        assert_eq!(answer["error"], error);
    }
}

#[tokio::test(start_paused = true)]
async fn a_heartbeat_comes_every_ten_seconds() {
    let server = Server::builder().start().await.unwrap();
    let (mut beats, began) = (
        server.client_in("$SYS").unwrap().subscribe("$SYS.SERVER.*.STATSZ").await.unwrap(),
        tokio::time::Instant::now(),
    );
    for seconds in [10, 20] {
        assert_eq!(
            (next(&mut beats).await["statsz"]["connections"].as_u64(), began.elapsed().as_secs()),
            (Some(0), seconds)
        );
    }
}

#[tokio::test]
async fn every_server_of_a_super_cluster_answers_even_beyond_the_largest_payload() {
    let mut cluster = Cluster::builder()
        .cluster("east", 2)
        .cluster("west", 1)
        .configure(|_, it| settings(it))
        .start()
        .await
        .unwrap();
    let system = cluster.server(0).client_in("SYS").unwrap();
    let far = cluster.server(2).client_in("A").unwrap();
    let mut held = Vec::new();
    for n in 0..400 {
        held.push(far.subscribe(format!("{n}.{}", "x".repeat(3000))).await.unwrap());
    }
    let subsz = ask(
        &system,
        &format!("SERVER.{}.SUBSZ", cluster.server(2).id()),
        json!({"subscriptions": true, "account": "A"}),
    )
    .await;
    assert!(subsz.to_string().len() > 1 << 20);

    let mut answers = system.subscribe("answers").await.unwrap();
    cluster.server(0).links().flush().await;
    system.publish_with_reply("$SYS.REQ.SERVER.PING.IDZ", "answers", "").await.unwrap();
    eventually(|| answers.pending() == 3).await;
    let mut names = [next(&mut answers).await, next(&mut answers).await, next(&mut answers).await]
        .map(|it| it["name"].to_string());
    names.sort();
    assert_eq!(names, ["\"east-0\"", "\"east-1\"", "\"west-0\""]);
    for active in [3, 2] {
        let own = format!("SERVER.{}.STATSZ", cluster.server(0).id());
        let counted = async {
            while ask(&system, &own, json!({})).await["statsz"]["active_servers"] != active {}
        };
        tokio::time::timeout(Duration::from_secs(30), counted).await.unwrap();
        cluster.kill(1).await;
    }
}
