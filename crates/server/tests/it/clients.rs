//! async-nats over TCP, beside the in-process client.

use async_nats::HeaderMap;
use futures_util::StreamExt;
use gnatwire::Request;

use crate::{connect, listening, sync};

#[tokio::test(flavor = "multi_thread")]
async fn socket_and_in_process_subscribers_get_the_same_messages_in_order() {
    let server = listening().start().await.unwrap();
    let (publisher, remote) = (connect(&server).await, connect(&server).await);
    let mut over_tcp = remote.subscribe("n.*").await.unwrap();
    let mut in_process = server.client().subscribe("n.>").await.unwrap();
    sync(&remote).await;

    for n in 0..5000 {
        publisher.publish(format!("n.{}", n % 7), n.to_string().into()).await.unwrap();
    }
    for n in 0..5000 {
        assert_eq!(over_tcp.next().await.unwrap().payload, n.to_string());
        assert_eq!(in_process.next().await.unwrap().unwrap().payload, n.to_string());
    }
}

#[tokio::test]
async fn a_socket_client_asks_an_in_process_service_with_headers_and_a_full_payload() {
    let server = listening().start().await.unwrap();
    let (local, remote) = (server.client(), connect(&server).await);
    let mut service = local.subscribe("size").await.unwrap();
    let mut headers = HeaderMap::new();
    headers.insert("Unit", "bytes");

    let asking = remote.request_with_headers("size", headers, vec![0; 1_000_000].into());
    let answering = async {
        let request = service.next().await.unwrap().unwrap();
        let answer = format!("{} {}", request.payload.len(), request.headers.get("Unit").unwrap());
        local.respond(&request, answer).await.unwrap();
    };
    assert_eq!(tokio::join!(asking, answering).0.unwrap().payload, "1000000 bytes");
}

#[tokio::test]
async fn an_in_process_client_gathers_answers_from_socket_services() {
    let server = listening().start().await.unwrap();
    for name in ["a", "b", "c"] {
        let remote = connect(&server).await;
        let mut requests = remote.subscribe("who").await.unwrap();
        sync(&remote).await;
        tokio::spawn(async move {
            while let Some(request) = requests.next().await {
                remote.publish(request.reply.unwrap(), name.into()).await.unwrap();
            }
        });
    }
    let replies = server.client().request_many("who", Request::new("").max_replies(3)).await;
    let mut names: Vec<_> = replies.unwrap().map(|reply| reply.unwrap().payload).collect().await;
    names.sort();
    assert_eq!(names, ["a", "b", "c"]);
}

#[tokio::test]
async fn a_queue_group_spans_both_kinds_of_client() {
    let server = listening().start().await.unwrap();
    let (local, remote) = (server.client(), connect(&server).await);
    let in_process = local.queue_subscribe("job", "workers").await.unwrap();
    let over_tcp = remote.queue_subscribe("job", "workers".into()).await.unwrap();
    sync(&remote).await;

    for _ in 0..200 {
        local.publish("job", "").await.unwrap();
    }
    let rest = 200 - in_process.pending();
    assert!((1..200).contains(&rest));
    assert_eq!(over_tcp.take(rest).count().await, rest);
    assert_eq!(server.stats().traffic.out_msgs, 200);
}

#[tokio::test]
async fn clients_are_told_the_name_the_api_version_and_the_advertised_address() {
    let server = listening().name("edge").advertise("nats.example.com:0").start().await.unwrap();
    let info = connect(&server).await.server_info();
    assert_eq!((&*info.server_name, &*info.server_id), ("edge", server.id()));
    assert_eq!((&*info.version, &*info.host), ("2.14.0", "nats.example.com"));
    assert_eq!(info.port, server.local_addr().unwrap().port());
}
