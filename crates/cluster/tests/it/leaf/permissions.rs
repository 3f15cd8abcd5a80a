use gnatwire_auth::User;
use gnatwire_core::access::{Permissions, Responses, Rule};

use super::*;

const USER: &str = r#""name":"l","user":"u","pass":"p""#;

fn rule(allow: &[&str], deny: &[&str]) -> Rule {
    Rule::default().allow(allow).unwrap().deny(deny).unwrap()
}

async fn hub_with(permissions: Permissions) -> Node {
    let restricted = User::password("u", "p").permissions(permissions);
    server("hub", listening().user(restricted).user(User::password("any", "p"))).await
}

async fn restricted_hub() -> Node {
    let permissions = Permissions::default().publish(rule(&["up.>"], &["up.no"]));
    hub_with(permissions.subscribe(rule(&["down.>"], &["down.no"]))).await
}

#[tokio::test]
async fn a_queue_member_on_a_leaf_that_may_use_only_its_subject_gets_the_message_once() {
    let only = || rule(&["svc.lock"], &[]);
    let hub = hub_with(Permissions::default().publish(only()).subscribe(only())).await;
    let leaf = leaf("leaf", to(&hub).password("u", "p")).await;
    let mut member = leaf.broker.client().queue_subscribe("svc.lock", "q").await.unwrap();
    settle(&[&hub, &leaf]).await;
    publish(&hub, &["svc.lock"]).await;
    settle(&[&hub, &leaf]).await;
    assert_eq!(arrived(&mut member).await, ["svc.lock"]);
}

#[tokio::test]
async fn a_permission_for_one_queue_group_serves_that_group_alone() {
    let hub = hub_with(Permissions::default().subscribe(rule(&["jobs workers"], &[]))).await;
    let leaf = leaf("leaf", to(&hub).password("u", "p")).await;
    let client = leaf.broker.client();
    let mut worker = client.queue_subscribe("jobs", "workers").await.unwrap();
    let mut other = client.queue_subscribe("jobs", "others").await.unwrap();
    settle(&[&hub, &leaf]).await;
    publish(&hub, &["jobs"]).await;
    settle(&[&hub, &leaf]).await;
    assert_eq!((arrived(&mut worker).await.len(), arrived(&mut other).await.len()), (1, 0));
}

#[tokio::test]
async fn a_leaf_keeps_to_the_permissions_that_the_hub_names() {
    let hub = restricted_hub().await;
    let leaf = leaf("leaf", to(&hub).password("u", "p")).await;
    let subjects = ["up.a", "up.no", "down.a", "down.no", "other"];
    assert_eq!(crossing(&leaf, &hub, &subjects).await, ["up.a"]);
    assert_eq!(leaf.links.traffic().out_msgs, 1);
    assert_eq!(crossing(&hub, &leaf, &subjects).await, ["down.a"]);
}

#[tokio::test]
async fn a_hub_holds_a_leaf_to_its_permissions_whatever_it_sends() {
    let hub = restricted_hub().await;
    let mut leaf = admitted(&hub, USER).await;
    let mut all = subscribe(&hub, ">").await;
    let lines =
        leaf.exchange("LMSG up.no 0\n\nLMSG other 0\n\nLMSG up.* 0\n\nLMSG up.a 0\n\n").await;
    let lines = [lines, leaf.exchange("LMSG _GR_.aaaaaa.bbbbbb.up.no 0\n\n").await].concat();
    assert!(lines.contains(&"-ERR 'Permissions Violation for Publish to \"up.no\"'".to_owned()));
    assert_eq!(arrived(&mut all).await, ["up.a"]);

    leaf.exchange("LS+ >\nLS+ down.no\nLS+ down.* q 1\nLS+ other q 1\n").await;
    assert_eq!(wanted(&hub), [">", "down.* q 1"]);
    publish(&hub, &["down.no", "other", "down.a"]).await;
    let lines = leaf.exchange("").await;
    assert_eq!(
        lines.iter().filter(|l| l.starts_with("LMSG")).collect::<Vec<_>>(),
        ["LMSG down.a | q 0"]
    );
}

#[tokio::test]
async fn a_leaf_is_not_told_of_subjects_that_it_may_not_publish_to() {
    let hub = restricted_hub().await;
    let leaf = leaf("leaf", to(&hub).password("u", "p")).await;
    let mut kept = Vec::new();
    for filter in ["up.a", "up.no", "secret"] {
        kept.push(subscribe(&hub, filter).await);
    }
    settle(&[&hub, &leaf]).await;
    assert_eq!(wanted(&leaf), ["up.a"]);
}

#[tokio::test]
async fn deny_rules_hold_under_wildcards_and_for_queue_groups() {
    let hub = server("hub", listening()).await;
    let remote =
        to(&hub).deny_export("out.no".parse().unwrap()).deny_import("in.no".parse().unwrap());
    let leaf = leaf("leaf", remote).await;
    let subjects = ["out.no", "in.no"];
    assert_eq!(crossing(&leaf, &hub, &subjects).await, ["in.no"]);
    assert_eq!(crossing(&hub, &leaf, &subjects).await, ["out.no"]);

    let mut member = hub.broker.client().queue_subscribe("out.*", "q").await.unwrap();
    settle(&[&hub, &leaf]).await;
    publish(&leaf, &["out.no", "out.yes"]).await;
    settle(&[&hub, &leaf]).await;
    assert_eq!(arrived(&mut member).await, ["out.yes"]);
}

#[tokio::test]
async fn a_mapping_does_not_carry_a_message_past_a_deny_rule() {
    let hub = server("hub", listening()).await;
    let mut options = named("leaf", &[]);
    options.mappings.push(gnatwire_core::accounts::Mapping::new("open".parse().unwrap(), "local"));
    let remote = to(&hub).deny_export("local".parse().unwrap());
    let leaf = server_with(options, dialling(remote), None).await;
    assert_eq!(crossing(&leaf, &hub, &["open", "other"]).await, ["other"]);
}

#[tokio::test]
async fn a_leaf_that_may_only_respond_answers_each_request_once() {
    let permissions = Permissions::default().publish(Rule::default().deny(["secret"]).unwrap());
    let hub = hub_with(permissions.responses(Responses::default())).await;
    let leaf = leaf("leaf", to(&hub).password("u", "p")).await;
    let (client, mut service) = (hub.broker.client(), subscribe(&leaf, "svc").await);
    let (mut inbox, mut secret) =
        (subscribe(&hub, "_INBOX.>").await, subscribe(&hub, "secret").await);
    settle(&[&hub, &leaf]).await;
    for reply in ["_INBOX.1", "secret", "_INBOX.1"] {
        client.publish_with_reply("svc", reply, "").await.unwrap();
        next(&mut service).await;
        publish(&leaf, &[reply, reply, "_INBOX.2"]).await;
        settle(&[&hub, &leaf]).await;
    }
    assert_eq!(arrived(&mut inbox).await, ["_INBOX.1", "_INBOX.1"]);
    assert_eq!((secret.pending(), wanted(&leaf)), (0, vec![]));
    assert!(arrived(&mut secret).await.is_empty());
}

#[tokio::test]
async fn a_consumers_delivery_does_not_carry_a_denied_subject_either_way() {
    let hub = restricted_hub().await;
    let mut all = subscribe(&hub, "up.inbox").await;
    let mut leaf = admitted(&hub, USER).await;
    let delivery = |to: &str, shown: &str| format!("LMSG {to} $JS.ACK.s.c.1.1.1.1.0@{shown} 0\n\n");
    leaf.exchange(&(delivery("up.inbox", "up.no") + &delivery("up.inbox", "stored"))).await;
    assert_eq!(arrived(&mut all).await, ["stored"]);

    leaf.exchange("LS+ down.inbox\n").await;
    let mut source = admitted(&hub, r#""name":"source","user":"any","pass":"p""#).await;
    source.exchange(&(delivery("down.inbox", "down.no") + &delivery("down.inbox", "stored"))).await;
    assert!(leaf.find(|line| line.starts_with("LMSG")).await.ends_with("@stored 0"));
}
