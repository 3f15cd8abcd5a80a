//! The reports on accounts, subscriptions and JetStream; metrics; and the ways in which they are served.

use gnatwire::jetstream::{ConsumerConfig, Options, StreamConfig};
use gnatwire::tls::{Pem, TlsOptions};
use gnatwire::{Config, Server};
use gnatwire_testkit::certificates::Authority;
use gnatwire_transport::{Stream, TlsConnector};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::monitoring::{assert_has, get, get_json};
use crate::{connect, listening, sync};

async fn with_stream(name: &str) -> Server {
    let server =
        listening().monitor("127.0.0.1:0").jetstream(Options::temporary()).start().await.unwrap();
    let js = server.jetstream().unwrap();
    let stream = js.create_stream(StreamConfig::new(name).subjects(["s"])).await.unwrap();
    stream.create_consumer(ConsumerConfig::durable("C")).await.unwrap();
    for _ in 0..3 {
        js.publish("s", "secret payload").await.unwrap().await.unwrap();
    }
    server
}

#[tokio::test]
async fn accounts_and_subscriptions_are_counted_and_described() {
    let config = "no_auth_user: a, accounts { A { users: [{user: a}], exports: [{service: svc}], mappings { m: n } }
        B { imports: [{service: {account: A, subject: svc}, to: ask}] } }";
    let server = Server::builder()
        .config(&Config::parse(config).unwrap())
        .listen("127.0.0.1:0")
        .monitor("127.0.0.1:0")
        .start()
        .await
        .unwrap();
    let client = connect(&server).await;
    let _held = (
        client.queue_subscribe("q.*", "g".into()).await.unwrap(),
        client.subscribe("q.b").await.unwrap(),
    );
    client.publish("q.a", "hello".into()).await.unwrap();
    sync(&client).await;

    let subsz = get_json(&server, "/subsz?subs=1&acc=A&test=q.a").await;
    assert_eq!(subsz["total"], 1);
    assert_has(
        &subsz["subscriptions_list"][0],
        json!({"account": "A", "subject": "q.*", "qgroup": "g", "msgs": 1, "cid": 1}),
    );
    let page = get_json(&server, "/subsz?subs=1&test=q.b&offset=1&limit=5").await;
    assert_eq!(
        (&page["total"], page["subscriptions_list"].as_array().unwrap().len()),
        (&json!(2), 1)
    );

    let stats = &get_json(&server, "/accstatz").await["account_statz"];
    assert_eq!(stats.as_array().unwrap().len(), 1);
    assert_has(&stats[0], json!({"acc": "A", "conns": 1, "received": {"msgs": 2, "bytes": 5}}));
    assert_eq!(get_json(&server, "/accountz").await["accounts"], json!(["$G", "$SYS", "A", "B"]));
    let detail = &get_json(&server, "/accountz?acc=A").await["account_detail"];
    assert_has(
        detail,
        json!({"client_connections": 1, "mappings": {"m": [{"subject": "n", "weight": 100}]}}),
    );
    assert_has(&detail["exports"][0], json!({"subject": "svc", "type": "service"}));
    let import = &get_json(&server, "/accountz?acc=B").await["account_detail"]["imports"][0];
    assert_has(import, json!({"account": "A", "subject": "svc", "local_subject": "ask"}));
    for bad in ["/accountz?acc=Z", "/subsz?test=a.*", "/accstatz?unused=maybe", "/jsz?limit=x"] {
        assert_eq!(get(&server, bad).await.0, 400, "{bad}");
    }
    assert_eq!(get_json(&server, "/jsz").await["disabled"], true);
}

#[tokio::test]
async fn jsz_and_healthz_look_as_deep_as_they_are_asked_to() {
    let server = with_stream("S").await;
    let jsz = get_json(&server, "/jsz").await;
    assert_has(
        &jsz,
        json!({"streams": 1, "consumers": 1, "messages": 3, "accounts": 1, "account_details": null}),
    );
    let stream = &get_json(&server, "/jsz?consumers=1&config=1").await["account_details"][0]["stream_detail"]
        [0];
    assert_eq!(
        (&stream["config"]["subjects"], &stream["state"]["bytes"]),
        (&json!(["s"]), &jsz["bytes"])
    );
    assert_has(&stream["consumer_detail"][0], json!({"name": "C", "num_pending": 3}));
    for (query, status) in [
        ("account=$G&stream=S&consumer=C", 200),
        ("account=$G&stream=S&consumer=D", 404),
        ("account=$G&stream=X", 404),
        ("account=Z", 404),
        ("stream=S", 400),
    ] {
        assert_eq!(get(&server, &format!("/healthz?{query}")).await.0, status, "{query}");
    }
}

#[tokio::test]
async fn metrics_keep_names_as_text_and_nothing_shows_a_payload() {
    let server = with_stream("a\"b}").await;
    let (metrics, labels) = (get(&server, "/metrics").await.1, r#"account="$G",stream="a\"b}""#);
    for line in [
        format!("gnatwire_stream_messages{{{labels}}} 3"),
        format!("gnatwire_consumer_pending_messages{{{labels},consumer=\"C\"}} 3"),
        format!("gnatwire_consumer_held_up{{{labels},consumer=\"C\",reason=\"no pulls\"}} 1"),
        "gnatwire_jetstream_ready 1".to_owned(),
    ] {
        assert!(metrics.lines().any(|it| it == line), "no {line} in\n{metrics}");
    }
    assert!(
        !metrics.contains("_sync_seconds_count 0") && !metrics.contains("_commit_seconds_count 0")
    );
    let console = get_json(&server, "/console.json").await;
    assert_has(&console["consumers"]["rows"][0], json!({"name": "C", "holdup": "no pulls"}));
    assert!(!console.to_string().contains("secret"));
    assert_eq!(get_json(&server, "/console.json?filter=other").await["streams"]["total"], 0);
}

#[tokio::test]
async fn the_series_of_accounts_are_bounded() {
    let builder = (0..1100)
        .fold(Server::builder(), |builder, n| builder.account(format!("A{n}"), Default::default()));
    let metrics = builder.start().await.unwrap().monitor().metrics();
    assert_eq!(metrics.matches("gnatwire_account_connections{").count(), 1000);
    assert!(metrics.contains("gnatwire_metrics_omitted{kind=\"accounts\"} 102\n"));
}

async fn fetch(mut stream: Stream, path: &str) -> String {
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    let mut response = Vec::new();
    let _ = stream.read_to_end(&mut response).await;
    String::from_utf8_lossy(&response).into_owned()
}

#[tokio::test]
async fn https_uses_the_clients_certificate_and_asks_for_none() {
    let (authority, dir) = (Authority::new(), tempfile::tempdir().unwrap());
    let (certificate, key) = authority.issue(&["127.0.0.1"]).write(dir.path(), "server");
    let tls = format!(
        "tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {:?}, verify: true }}",
        authority.write(dir.path())
    );
    let config = Config::parse(&format!("listen: 127.0.0.1:-1, https_port: -1, {tls}")).unwrap();
    let server = Server::builder().config(&config).start().await.unwrap();
    let address = server.monitor_url().unwrap().strip_prefix("https://").unwrap().parse().unwrap();
    let connector = TlsConnector::new(&TlsOptions::new().ca(Pem::memory(authority.pem()))).unwrap();
    let secured =
        connector.connect(Stream::dial(&address).await.unwrap(), "127.0.0.1").await.unwrap();
    assert!(fetch(secured, "/varz").await.contains(&format!("\"https_port\": {}", address.port)));
    assert!(!fetch(Stream::dial(&address).await.unwrap(), "/varz").await.contains("server_id"));
    for (text, why) in [
        ("https_port: 1".to_owned(), "\"tls\", which is not set"),
        (format!("http_port: 1, https: 2, {tls}"), "not both"),
    ] {
        assert!(Config::parse(&text).unwrap_err().to_string().contains(why), "{text}");
    }
}

#[tokio::test]
async fn the_router_is_nested_in_an_app() {
    let server = Server::builder().name("guest").start().await.unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string().parse().unwrap();
    let app = tokio::spawn(
        axum::serve(listener, axum::Router::new().nest("/nats", server.monitor().router()))
            .into_future(),
    );
    for (path, part) in
        [("/nats/varz", "\"guest\""), ("/nats/console", "src=\"console.js\""), ("/varz", " 404 ")]
    {
        assert!(fetch(Stream::dial(&address).await.unwrap(), path).await.contains(part), "{path}");
    }
    app.abort();
}
