use tokio::net::TcpListener;

use super::*;

const SUBJECTS: [&str; 5] =
    ["$JS.API.INFO", "$KV.b.k", "$OBJ.b", "$JS.hub.API.INFO", "$JS.ACK.s.c"];

#[tokio::test]
async fn a_leaf_reaches_its_hubs_jetstream_only_while_it_has_none_itself() {
    let (hub, leaf) = pair().await;
    assert_eq!(crossing(&leaf, &hub, &SUBJECTS).await, SUBJECTS);
    assert_eq!(crossing(&hub, &leaf, &SUBJECTS).await, SUBJECTS[3..]);
    leaf.links.set_local_jetstream(|account| account == "$G");
    assert_eq!(crossing(&leaf, &hub, &SUBJECTS).await, SUBJECTS[3..]);
    leaf.links.set_local_jetstream(|account| account == "A");
    assert_eq!(crossing(&leaf, &hub, &SUBJECTS).await, SUBJECTS);
}

#[tokio::test]
async fn a_system_account_shares_its_events_but_no_jetstream() {
    let mut options = listening();
    "$SYS".clone_into(&mut options.account);
    let hub = server("hub", options).await;
    let leaf = leaf("leaf", to(&hub).account("$SYS")).await;
    let mut all = hub.broker.client_in("$SYS").unwrap().subscribe(">").await.unwrap();
    settle(&[&hub, &leaf]).await;
    for subject in ["$JS.API.INFO", "$JSC.R.a", "$SYS.SERVER.N.STATSZ"] {
        leaf.broker.client_in("$SYS").unwrap().publish(subject, "").await.unwrap();
    }
    settle(&[&hub, &leaf]).await;
    assert_eq!(arrived(&mut all).await, ["$SYS.SERVER.N.STATSZ"]);
}

#[tokio::test]
async fn a_delivery_keeps_its_stored_subject_through_a_hub() {
    let (hub, leaf) = pair().await;
    let mut inbox = subscribe(&leaf, "deliver").await;
    let mut source = admitted(&hub, r#""name":"source""#).await;
    leaf.flush().await;
    source.send("LMSG deliver $JS.ACK.KV_b.c.1.1.1.1.0@$KV.b.k 0\n\n").await;
    let message = next(&mut inbox).await;
    assert_eq!(message.subject.to_string(), "$KV.b.k");
    assert_eq!(message.reply.unwrap().to_string(), "$JS.ACK.KV_b.c.1.1.1.1.0");
}

#[tokio::test]
async fn the_buckets_of_nats_server_are_used_although_it_does_not_announce_them() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = listener.local_addr().unwrap().to_string().parse().unwrap();
    let leaf = server("leaf", dialling(Remote::new(url))).await;
    let _watcher = subscribe(&leaf, "$KV.b.k").await;
    let mut hub = Script::new(soon(listener.accept()).await.unwrap().0);
    let urls = format!("[\"{}\"]", listener.local_addr().unwrap());
    hub.send(&format!("INFO {{\"client_id\":1,\"leafnode_urls\":{urls},\"jetstream\":true}}\n"))
        .await;
    hub.find(|line| line.starts_with("LS+ $LDS.")).await;
    hub.exchange("").await;
    assert_eq!(wanted(&leaf), ["$JS.API.DIRECT.GET.> _sys_ 1", "$KV.>"]);
    publish(&leaf, &["$KV.b.k", "$JS.API.DIRECT.GET.KV_b"]).await;
    let lines = hub.exchange("").await;
    assert_eq!(lines, ["LMSG $KV.b.k 0", "", "LMSG $JS.API.DIRECT.GET.KV_b | _sys_ 0", ""]);
}
