//! Replies to requests that have overtaken their requester's interest.

use gnatwire_cluster::LeafOptions;
use gnatwire_cluster::leaf::Remote;

use super::*;

/// Answers the next request, and returns the reply subject that the responder saw.
async fn answer(node: &Node, service: &mut Subscription) -> String {
    let request = next(service).await;
    node.broker.client().respond(&request, "ok").await.unwrap();
    request.reply.unwrap().to_string()
}

/// The prefix that `node` gives its replies.
async fn prefix_of(node: &Node, link: &mut Script) -> String {
    link.exchange("RS+ $G probe\n").await;
    node.broker.client().publish_with_reply("probe", "r", "").await.unwrap();
    let line = link.exchange("RS- $G probe\n").await.remove(0);
    line.strip_prefix("RMSG $G probe ").unwrap().strip_suffix("r 0").unwrap().to_owned()
}

#[tokio::test]
async fn a_reply_takes_the_prefix_only_until_its_interest_comes() {
    let east = server(cluster("east")).await;
    let mut service = subscribe(&east, "help").await;
    let mut x = Scripted::meet(&east, MODERN).await;
    x.dialled
        .send(&format!("RMSG $G help {FROM_X}in.1 0\n\nRMSG $G help {FROM_X}in.2 0\n\n"))
        .await;
    assert_eq!(answer(&east, &mut service).await, "in.1");
    assert_eq!(
        x.accepted.exchange("RS+ $G *.2\n").await,
        [&format!("RMSG $G {FROM_X}in.1 2"), "ok"]
    );
    assert_eq!(answer(&east, &mut service).await, "in.2");
    assert_eq!(x.accepted.exchange("").await, ["RMSG $G in.2 2", "ok"]);

    let account = east.broker.default_account();
    until(|| !account.has_interest("in.1")).await;
}

#[tokio::test]
async fn a_reply_that_has_another_subscriber_is_not_handed_over_to_be_published_again() {
    let east = server(cluster("east")).await;
    let (mut service, watcher) = (subscribe(&east, "help").await, subscribe(&east, "in.*").await);
    let mut x = Scripted::meet(&east, MODERN).await;
    x.dialled.send(&format!("RMSG $G help {FROM_X}in.1 0\n\n")).await;
    answer(&east, &mut service).await;
    assert_eq!(x.accepted.exchange("").await, ["RMSG $G in.1 2", "ok"]);
    assert_eq!(watcher.pending(), 1);
}

#[tokio::test]
async fn a_responder_behind_a_route_answers_over_its_own_gateway() {
    let east = server(cluster("east")).await;
    let mut x = Scripted::meet(&east, MODERN).await;
    let east2 = sibling("east2", &east).await;
    let mut second = Scripted::accept(&x.listener, MODERN).await;
    let mut service = east2.broker.client().queue_subscribe("help", "q").await.unwrap();
    x.dialled.find(|line| line == "RS+ $G help q 1").await;
    x.dialled.send(&format!("RMSG $G help + {FROM_X}in.1 q 0\n\n")).await;
    assert_eq!(answer(&east2, &mut service).await, "in.1");
    assert_eq!(second.exchange("").await, [&format!("RMSG $G {FROM_X}in.1 2"), "ok"]);
    assert_eq!(x.accepted.exchange("").await, [""; 0]);
}

#[tokio::test]
async fn a_responder_on_a_leaf_is_told_of_the_way_back() {
    let mut options = Options::default();
    (options.gateway, options.leaf) =
        (Some(cluster("east")), LeafOptions::default().listen(any_port()));
    let hub = Node::start(named("hub", &[]), options).await;
    let mut options = Options::default();
    options.leaf = LeafOptions::default().remote(Remote::new(hub.links.leaf_url().unwrap()));
    let leaf = Node::start(named("leaf", &[]), options).await;
    let mut x = Scripted::meet(&hub, MODERN).await;
    let mut service = subscribe(&leaf, "help").await;
    x.dialled.find(|line| line == "RS+ $G help").await;
    x.dialled.send(&format!("RMSG $G help {FROM_X}in.1 0\n\n")).await;
    assert_eq!(answer(&leaf, &mut service).await, "in.1");
    assert_eq!(x.accepted.line().await.unwrap(), format!("RMSG $G {FROM_X}in.1 2"));

    // A leaf is shown no prefix, and one of its own making leads nowhere.
    assert_eq!(x.accepted.line().await.unwrap(), "ok");
    let prefix = prefix_of(&hub, &mut x.accepted).await;
    x.accepted.exchange("RS+ $G >\n").await;
    let all = subscribe(&hub, ">").await;
    let mut script = Script::dial(&hub.links.leaf_address().unwrap()).await;
    let forged = format!("LMSG {prefix}secret 0\n\nLMSG {FROM_X}secret 0\n\nLMSG plain 0\n\n");
    script.exchange(&format!("CONNECT {{\"name\":\"s\"}}\n{forged}")).await;
    assert_eq!(x.accepted.exchange("").await, ["RMSG $G plain 0", ""]);
    assert_eq!(all.pending(), 1);
}

#[tokio::test]
async fn a_leaf_hides_the_prefix_that_its_hub_passes_on() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = Url::new("nats", listener.local_addr().unwrap().into());
    let mut options = Options::default();
    options.leaf = LeafOptions::default().remote(Remote::new(url));
    let leaf = Node::start(named("leaf", &[]), options).await;
    let mut service = subscribe(&leaf, "help").await;
    let mut hub = Script::new(soon(listener.accept()).await.unwrap().0);
    hub.send("INFO {\"server_id\":\"H\",\"client_id\":1,\"leafnode_urls\":[\"127.0.0.1:1\"]}\n")
        .await;
    hub.find(|line| line == "LS+ help").await;
    hub.exchange(&format!("LS+ _GR_.>\nLMSG help {FROM_X}in.1 0\n\n")).await;
    assert_eq!(answer(&leaf, &mut service).await, "in.1");
    assert_eq!(hub.exchange("").await, [&format!("LMSG {FROM_X}in.1 2"), "ok"]);
}

#[tokio::test]
async fn a_prefixed_reply_is_published_once_for_all_clusters_whichever_server_it_comes_to() {
    let (east, west) = pair().await;
    let mut x = Scripted::meet(&east, MODERN).await;
    let mut of_west = Scripted::accept(&x.listener, MODERN).await;
    let prefix = prefix_of(&east, &mut x.accepted).await;
    let east2 = sibling("east2", &east).await;
    let mut of_east2 = Scripted::accept(&x.listener, MODERN).await;
    let prefix2 = prefix_of(&east2, &mut of_east2).await;
    let group = west.broker.client().queue_subscribe("in.1", "q").await.unwrap();
    // The other server does not know this for a requester's filter, so the reply takes the route.
    let all = [subscribe(&east, "in.1").await, subscribe(&east2, "*.1").await, group];
    until(|| [&east, &east2].iter().all(|node| node.interest().len() >= 2)).await;

    let gone = format!("{}gone00.", &prefix[..12]);
    let replies = [&prefix, &prefix2, &gone, FROM_X].map(|to| format!("RMSG $G {to}in.1 0\n\n"));
    x.dialled.exchange(&replies.concat()).await;
    until(|| all.iter().all(|one| one.pending() >= 3)).await;
    for link in [&mut x.accepted, &mut of_east2, &mut of_west] {
        assert_eq!(link.exchange("").await, [""; 0]);
    }
    assert_eq!(all.map(|one| one.pending()), [3; 3]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_fresh_inbox_gets_its_reply_exactly_once() {
    let (east, west) = pair().await;
    let (east2, west2) = (sibling("east2", &east).await, sibling("west2", &west).await);
    let mut service = subscribe(&east2, "help").await;
    let nodes = [&east, &east2, &west, &west2];
    settle(&nodes).await;
    let mut inboxes = Vec::new();
    for node in [&west, &west2].into_iter().cycle().take(100) {
        let client = node.broker.client();
        let inbox = client.new_inbox();
        inboxes.push(client.subscribe(&inbox).await.unwrap());
        client.publish_with_reply("help", &inbox, "").await.unwrap();
        assert_eq!(answer(&east2, &mut service).await, inbox.to_string());
    }
    settle(&nodes).await;
    assert!(inboxes.iter().all(|inbox| inbox.pending() == 1));
}
