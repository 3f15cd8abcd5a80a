use gnatwire::Server;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{connect, eventually, listening, sync};

pub(crate) async fn get(server: &Server, path: &str) -> (u16, String) {
    let address = server.monitor_url().unwrap().trim_start_matches("http://");
    let (mut stream, mut response) = (TcpStream::connect(address).await.unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    stream.read_to_string(&mut response).await.unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub(crate) async fn get_json(server: &Server, path: &str) -> Value {
    let (status, body) = get(server, path).await;
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

#[track_caller]
pub(crate) fn assert_has(actual: &Value, wanted: Value) {
    for (key, value) in wanted.as_object().unwrap() {
        assert_eq!(&actual[key], value, "{key}");
    }
}

#[tokio::test]
async fn varz_and_connz_count_messages_and_keep_them_after_the_client_has_gone() {
    let server = listening().monitor("127.0.0.1:0").start().await.unwrap();
    let name = "\"</script>\n";
    let options = async_nats::ConnectOptions::new().name(name);
    let client = options.connect(server.url().unwrap()).await.unwrap();
    let subscription = client.queue_subscribe("a.*", "q".into()).await.unwrap();
    for _ in 0..3 {
        client.publish("a.b", "hello".into()).await.unwrap();
    }
    eventually(|| server.stats().traffic.out_msgs == 3).await;

    let traffic = json!({"in_msgs": 3, "out_msgs": 3, "in_bytes": 15, "out_bytes": 15});
    let connection = &get_json(&server, "/connz?subs=detail").await["connections"][0];
    assert_has(connection, traffic.clone());
    assert_has(connection, json!({"cid": 1, "name": name, "lang": "rust", "ip": "127.0.0.1"}));
    let detail = &connection["subscriptions_list_detail"][0];
    assert_has(detail, json!({"subject": "a.*", "qgroup": "q", "msgs": 3}));

    drop((subscription, client));
    eventually(|| server.stats().connections == 0).await;
    let varz = get_json(&server, "/varz").await;
    assert_has(&varz, traffic);
    assert_has(&varz, json!({"connections": 0, "total_connections": 1, "max_payload": 1 << 20}));
    assert_eq!(varz["http_req_stats"], json!({"/connz": 1, "/varz": 1}));
    let closed = &get_json(&server, "/connz?state=closed").await["connections"][0];
    assert_has(closed, json!({"cid": 1, "in_msgs": 3}));
    assert!(closed["stop"].is_string() && closed["reason"].is_string());
}

#[tokio::test]
async fn connz_sorts_filters_and_pages() {
    let server = listening().monitor("127.0.0.1:0").start().await.unwrap();
    let mut clients = Vec::new();
    for messages in [1, 5, 3] {
        let client = connect(&server).await;
        for _ in 0..messages {
            client.publish("a", "".into()).await.unwrap();
        }
        sync(&client).await;
        clients.push(client);
    }
    for (query, total, cids) in [
        ("", 3, &[1, 2, 3][..]),
        ("sort=msgs_from", 3, &[2, 3, 1]),
        ("sort=msgs_from&offset=1&limit=1", 3, &[3]),
        ("offset=18446744073709551615", 3, &[]),
        ("cid=2", 1, &[2]),
        ("acc=other", 0, &[]),
    ] {
        let page = get_json(&server, &format!("/connz?{query}")).await;
        let found =
            page["connections"].as_array().unwrap().iter().map(|c| c["cid"].as_u64().unwrap());
        assert_eq!(
            (&page["total"], &found.collect::<Vec<_>>()[..]),
            (&json!(total), cids),
            "{query}"
        );
    }
    for query in ["sort=x", "sort=stop", "limit=-1", "state=x", "subs=x"] {
        let (status, body) = get(&server, &format!("/connz?{query}")).await;
        assert!(
            status == 400 && body.contains(query.split('=').next().unwrap()),
            "{query}: {body}"
        );
    }
}

#[tokio::test]
async fn a_base_path_is_plain_text() {
    let builder = listening().monitor("127.0.0.1:0").monitor_base_path("n/*x/");
    let server = builder.start().await.unwrap();
    assert_eq!(get_json(&server, "/n/*x/healthz").await, json!({"status": "ok"}));
    assert!(get(&server, "/n/*x").await.1.contains("/n/*x/varz\n"));
    assert_eq!(
        (get(&server, "/healthz").await.0, get(&server, "/n/y/healthz").await.0),
        (404, 404)
    );
}

#[tokio::test]
async fn healthz_fails_in_lame_duck_mode() {
    let server = listening().monitor("127.0.0.1:0").start().await.unwrap();
    let _client = connect(&server).await;
    tokio::select! {
        biased;
        () = server.lame_duck() => panic!("a client is still connected"),
        (status, body) = get(&server, "/healthz") => assert!(status == 503 && body.contains("lame duck")),
    }
}
