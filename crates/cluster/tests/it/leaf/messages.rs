use gnatwire_auth::User;
use gnatwire_core::accounts::{Export, Mapping};

use super::*;

#[tokio::test]
async fn only_what_the_other_side_wants_crosses_and_nothing_comes_back() {
    let (hub, leaf) = pair().await;
    for (from, to) in [(&leaf, &hub), (&hub, &leaf)] {
        let (mut near, mut far) = (subscribe(from, "a.*").await, subscribe(to, "a.*").await);
        settle(&[from, to]).await;
        publish(from, &["a.1", "b", "a.2"]).await;
        settle(&[from, to]).await;
        assert_eq!(arrived(&mut far).await, ["a.1", "a.2"]);
        assert_eq!(arrived(&mut near).await, ["a.1", "a.2"]);
        assert_eq!(from.links.traffic().out_msgs, 2);
    }
    settle(&[&hub, &leaf]).await;
    assert_eq!((wanted(&hub), wanted(&leaf)), (vec![], vec![]));
}

#[tokio::test]
async fn a_request_with_headers_is_answered_either_way() {
    let (hub, leaf) = pair().await;
    for (from, to) in [(&leaf, &hub), (&hub, &leaf)] {
        let mut service = to.wire_client();
        service.exchange("CONNECT {\"verbose\":false,\"headers\":true}\nSUB svc 1\n").await;
        settle(&[from, to]).await;
        let mut asker = from.wire_client();
        asker.send("CONNECT {\"verbose\":false,\"headers\":true}\nSUB r 1\n").await;
        asker.send("HPUB svc r 18 20\nNATS/1.0\nK: v\n\nhi\n").await;
        assert_eq!(service.find(|line| line.starts_with("HMSG")).await, "HMSG svc 1 r 18 20");
        service.exchange("UNSUB 1\nPUB r 2\nok\n").await;
        assert_eq!(asker.find(|line| line.starts_with("MSG")).await, "MSG r 1 2");
    }
}

#[tokio::test]
async fn a_queue_group_prefers_its_own_side_and_falls_back_to_the_other() {
    let (hub, leaf) = pair().await;
    let mut near = leaf.broker.client().queue_subscribe("jobs", "q").await.unwrap();
    let mut far = hub.broker.client().queue_subscribe("jobs", "q").await.unwrap();
    settle(&[&hub, &leaf]).await;
    publish(&leaf, &["jobs"; 20]).await;
    assert_eq!(arrived(&mut near).await.len(), 20);
    drop(near);
    publish(&leaf, &["jobs"; 5]).await;
    settle(&[&hub, &leaf]).await;
    assert_eq!(arrived(&mut far).await.len(), 5);
}

#[tokio::test]
async fn each_remote_joins_its_own_pair_of_accounts() {
    let users =
        listening().user(User::password("a", "a").in_account("A")).user(User::password("g", "g"));
    let hub = server("hub", users).await;
    let remotes =
        dialling(to(&hub).password("a", "a")).remote(to(&hub).password("g", "g").account("B"));
    let leaf = server("leaf", remotes).await;
    let mut in_a = hub.broker.client_in("A").unwrap().subscribe(">").await.unwrap();
    let mut in_default = subscribe(&hub, ">").await;
    settle(&[&hub, &leaf]).await;
    publish(&leaf, &["default"]).await;
    for account in ["A", "B"] {
        leaf.broker.client_in(account).unwrap().publish(account, "").await.unwrap();
    }
    settle(&[&hub, &leaf]).await;
    assert_eq!(arrived(&mut in_a).await, ["default"]);
    assert_eq!(arrived(&mut in_default).await, ["B"]);
}

#[tokio::test]
async fn a_mapping_on_the_hub_draws_and_maps_a_leafs_messages() {
    let mut options = named("hub", &[]);
    options.mappings.push(Mapping::new("old.*".parse().unwrap(), "new.$1"));
    let hub = server_with(options, listening(), None).await;
    let leaf = leaf("leaf", to(&hub)).await;
    let mut mapped = subscribe(&hub, "new.*").await;
    settle(&[&hub, &leaf]).await;
    publish(&leaf, &["old.1"]).await;
    assert_eq!(next(&mut mapped).await.subject.to_string(), "new.1");
}

#[tokio::test]
async fn a_leaf_cannot_forge_who_is_asking() {
    let (mut options, mut leaves) = (named("hub", &["A"]), listening());
    options.accounts.get_mut("A").unwrap().exports.push(Export::service("svc".parse().unwrap()));
    "A".clone_into(&mut leaves.account);
    let hub = server_with(options, leaves, None).await;
    let mut all = hub.broker.client_in("A").unwrap().subscribe("svc").await.unwrap();
    let mut leaf = admitted(&hub, r#""name":"l""#).await;
    let forged = "NATS/1.0\nNats-Request-Info: {}\nK: v\nNats-Request-Info: {}\n\n";
    let len = forged.replace('\n', "\r\n").len();
    leaf.exchange(&format!("HMSG svc {len} {len}\n{forged}\n")).await;
    let headers = next(&mut all).await.headers;
    assert!(headers.get("K").is_some() && headers.get("Nats-Request-Info").is_none());
}

#[tokio::test]
async fn a_request_that_crossed_a_gateway_is_answered_before_its_interest_comes() {
    let hub = server("hub", listening()).await;
    let mut service = subscribe(&hub, "svc").await;
    let mut beyond = admitted(&hub, r#""name":"beyond""#).await;
    beyond.send("LS+ _GR_.>\nLMSG svc _GR_.aaaaaa.bbbbbb.inbox 0\n\n").await;
    hub.broker.client().respond(&next(&mut service).await, "ok").await.unwrap();
    let answer = beyond.find(|line| line.starts_with("LMSG")).await;
    assert_eq!(answer, "LMSG _GR_.aaaaaa.bbbbbb.inbox 2");
}
