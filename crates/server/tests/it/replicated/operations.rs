//! Backups and monitoring in a cluster.

use futures_util::StreamExt;
use gnatwire::testing::Cluster;
use serde_json::{Value, json};

use super::fixture::{api, assert_holds, fill, filled, settled, through};
use super::steps::{consumer, create, durable, eventually, limits, pull, text};
use crate::monitoring::{get, get_json};

#[tokio::test]
async fn a_backup_is_restored_through_any_server_onto_three_replicas() {
    let mut cluster = filled(20).await;
    let js = through(&cluster, (cluster.leader("S").await.unwrap() + 1) % 3).await;
    pull(&create(&js, limits(), durable()).await).await.double_ack().await.unwrap();
    let (client, mut archive) = (js.client(), Vec::new());
    let mut chunks = client.subscribe("chunks").await.unwrap();
    let snapshot = api(&js, "STREAM.SNAPSHOT.S", json!({"deliver_subject": "chunks"})).await;
    while let Some(chunk) = chunks.next().await.filter(|it| !it.payload.is_empty()) {
        client.publish(chunk.reply.unwrap(), "".into()).await.unwrap();
        archive.push(chunk.payload);
    }
    for index in 0..3 {
        let js = through(&cluster, index).await;
        js.delete_stream("S").await.unwrap();
        let begun = api(
            &js,
            "STREAM.RESTORE.S",
            json!({"config": snapshot["config"], "state": snapshot["state"]}),
        )
        .await;
        let send = async |bytes| {
            js.client()
                .request(begun["deliver_subject"].as_str().unwrap().to_owned(), bytes)
                .await
                .unwrap()
                .payload
        };
        for chunk in &archive {
            assert_eq!(send(chunk.clone()).await, "");
        }
        let created: Value = serde_json::from_slice(&send("".into()).await).unwrap();
        assert_eq!(created["state"]["messages"], 20, "{created}");
    }
    // Once the restore has answered, the loss of the server that took it costs nothing.
    let gone = cluster.meta_leader().await.unwrap();
    cluster.kill(gone).await;
    let js = through(&cluster, (gone + 1) % 3).await;
    assert_holds(&js, 20).await;
    assert_eq!(text(&pull(&consumer(&js).await).await), "<message 2>");
}

#[tokio::test]
async fn a_lost_quorum_shows_everywhere_but_in_the_probes_that_would_restart_the_server() {
    let mut cluster = Cluster::builder()
        .cluster("test", 3)
        .configure(|_, it| it.monitor("127.0.0.1:0"))
        .start()
        .await
        .unwrap();
    let js = through(&cluster, 0).await;
    create(&js, limits(), durable()).await;
    fill(&js, 1..=2).await;
    settled(&js, 3).await;
    let leader = cluster.leader("S").await.unwrap();
    assert_eq!(get_json(cluster.server(leader), "/jsz").await["ha_assets"], 2);
    assert!(
        cluster
            .server(leader)
            .monitor()
            .metrics()
            .contains("gnatwire_stream_offline_replicas{account=\"$G\",stream=\"S\"} 0\n")
    );
    for other in [1, 2] {
        cluster.kill((leader + other) % 3).await;
    }
    let server = cluster.server(leader);
    eventually("it knows", async || {
        let console = get_json(server, "/console.json").await;
        (console["consumers"]["rows"][0]["holdup"] == "no quorum"
            && get(server, "/healthz").await.0 == 503)
            .then_some(())
    })
    .await;
    assert!(
        server.monitor().metrics().contains("gnatwire_stream_up{account=\"$G\",stream=\"S\"} 0\n")
    );
    for probe in ["js-server-only", "js-enabled-only"] {
        assert_eq!(get(server, &format!("/healthz?{probe}=true")).await.0, 200);
    }
}
