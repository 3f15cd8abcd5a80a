//! Imports between the accounts of an operator.

use gnatwire_core::Broker;
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::mint::{Realm, jwt, now};
use crate::rig::PATIENCE;

/// The subject under which the importer hears what the exporter publishes.
async fn heard(broker: &Broker, from: &KeyPair, to: &KeyPair, subject: &str) -> Option<String> {
    let [from, to] = [from, to].map(|key| broker.client_in(&key.public_key()).unwrap());
    let mut all = to.subscribe(">").await.unwrap();
    from.publish(subject, "").await.unwrap();
    if all.pending() == 0 {
        return None;
    }
    Some(all.next().await?.unwrap().subject.to_string())
}

fn claims(field: &str, entries: impl IntoIterator<Item = Value>) -> Value {
    json!({"nats": {field: Vec::from_iter(entries)}})
}

fn activation(issuer: &KeyPair, importer: &KeyPair, patch: Value) -> String {
    let nats = json!({"type": "activation", "kind": "stream", "subject": "a.mine.>"});
    jwt(issuer, &importer.public_key(), nats, patch)
}

#[tokio::test]
async fn both_forms_of_renaming_work_for_streams_and_services() {
    let (realm, from, to) = (Realm::new(), KeyPair::new_account(), KeyPair::new_account());
    let exports = [("a.>", "stream"), ("s.>", "service")];
    let exports = exports.map(|(subject, kind)| json!({"subject": subject, "type": kind}));
    let account = from.public_key();
    let imports = [
        json!({"account": account, "type": "stream", "subject": "a.old", "to": "pre"}),
        json!({"account": account, "type": "stream", "subject": "a.*.*", "local_subject": "b.$2.$1"}),
        json!({"account": account, "type": "service", "subject": "here", "to": "s.old"}),
        json!({"account": account, "type": "service", "subject": "s.new", "local_subject": "near"}),
    ];
    let rig = realm
        .start(&[(&from, claims("exports", exports)), (&to, claims("imports", imports))])
        .await;
    assert_eq!(heard(&rig.broker, &from, &to, "a.old").await.unwrap(), "pre.a.old");
    assert_eq!(heard(&rig.broker, &from, &to, "a.1.2").await.unwrap(), "b.2.1");
    assert_eq!(heard(&rig.broker, &to, &from, "here").await.unwrap(), "s.old");
    assert_eq!(heard(&rig.broker, &to, &from, "near").await.unwrap(), "s.new");
}

#[tokio::test]
async fn a_private_export_needs_a_token_for_just_that_import() {
    let realm = Realm::new();
    let [from, to, signing, scoped, stranger] = [(); 5].map(|()| KeyPair::new_account());
    let export = json!({
        "subject": "a.>", "type": "stream", "token_req": true, "revocations": {to.public_key(): 5},
    });
    let keys = json!([signing.public_key(), {"kind": "user_scope", "key": scoped.public_key()}]);
    let exporter = json!({"nats": {"exports": [export], "signing_keys": keys}});
    let delegated = json!({"nats": {"issuer_account": from.public_key()}});
    let import = |subject: &str, token: &str| json!({"account": from.public_key(), "type": "stream", "subject": subject, "token": token});
    let rig = realm.start(&[]).await;
    for (index, (token, allowed)) in [
        (activation(&from, &to, json!({})), true),
        (activation(&signing, &to, delegated.clone()), true),
        (String::new(), false),
        (activation(&scoped, &to, delegated.clone()), false),
        (activation(&stranger, &to, delegated), false),
        (activation(&to, &to, json!({})), false),
        (activation(&from, &stranger, json!({})), false),
        (activation(&from, &to, json!({"nats": {"kind": "service"}})), false),
        (activation(&from, &to, json!({"nats": {"subject": "a.mine.x"}})), false),
        (activation(&from, &to, json!({"nats": {"max": 3}})), false),
        (activation(&from, &to, json!({"exp": now() - 1})), false),
        (activation(&from, &to, json!({"iat": 5})), false),
    ]
    .into_iter()
    .enumerate()
    {
        let imports = claims("imports", [import("a.mine.*", &token), import("a.theirs", &token)]);
        rig.reload(realm.options(&[(&from, exporter.clone()), (&to, imports)]));
        assert_eq!(heard(&rig.broker, &from, &to, "a.mine.x").await.is_some(), allowed, "{index}");
        assert_eq!(heard(&rig.broker, &from, &to, "a.theirs").await, None);
    }
}

#[tokio::test]
async fn an_account_token_position_must_hold_the_importers_key() {
    let (realm, from, to) = (Realm::new(), KeyPair::new_account(), KeyPair::new_account());
    let export = json!({"subject": "a.*", "type": "stream", "account_token_position": 2});
    let (own, other) = (format!("a.{}", to.public_key()), format!("a.{}", from.public_key()));
    let imports = [&*own, &*other, "a.*"]
        .map(|subject| json!({"account": from.public_key(), "type": "stream", "subject": subject}));
    let rig = realm
        .start(&[(&from, claims("exports", [export])), (&to, claims("imports", imports))])
        .await;
    assert_eq!(heard(&rig.broker, &from, &to, &own).await, Some(own));
    assert_eq!(heard(&rig.broker, &from, &to, &other).await, None);
}

#[tokio::test]
async fn an_import_ends_when_its_token_expires() {
    let (realm, from, to) = (Realm::new(), KeyPair::new_account(), KeyPair::new_account());
    let export = json!({"subject": "a.>", "type": "stream", "token_req": true});
    let token = activation(&from, &to, json!({"exp": now() + 4}));
    let import = json!({"account": from.public_key(), "type": "stream", "subject": "a.mine.x", "token": token});
    let rig = realm
        .start(&[(&from, claims("exports", [export])), (&to, claims("imports", [import]))])
        .await;
    let mut changes = rig.broker.changes();
    assert!(heard(&rig.broker, &from, &to, "a.mine.x").await.is_some());
    while heard(&rig.broker, &from, &to, "a.mine.x").await.is_some() {
        tokio::time::timeout(PATIENCE, changes.changed()).await.unwrap().unwrap();
    }
}
