//! What each claim of a user or account does, and claims that make no sense.

use gnatwire_core::access::{ConnectionType, Entry, Grant};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::mint::{Person, Realm, base64, now};
use crate::rig::{Rig, core_options};

async fn account_with(nats: Value) -> (Rig, KeyPair) {
    let account = KeyPair::new_account();
    (Realm::new().start(&[(&account, json!({"name": "shop", "nats": nats}))]).await, account)
}

fn allowed(grant: &Grant) -> Vec<String> {
    let rule = &grant.permissions.as_ref().unwrap().publish;
    rule.allow.as_ref().unwrap().iter().map(Entry::to_string).collect()
}

#[tokio::test]
async fn default_permissions_are_for_users_that_have_none() {
    let (rig, account) =
        account_with(json!({"default_permissions": {"pub": {"deny": ["x"]}}})).await;
    for (nats, may) in [
        (json!({"pub": {}, "sub": {"allow": null}}), false),
        (json!({"sub": {"deny": ["y"]}}), true),
        (json!({"Pub": {"DENY": ["x"]}, "sub": {"deny": ["y"]}}), false),
        (json!({"resp": {"max": 0, "ttl": 0}}), false),
    ] {
        let person = Person::new(&account, json!({"nats": nats}));
        assert_eq!(
            rig.login(person.connect()).await.unwrap().may_publish("x").await,
            may,
            "{nats}"
        );
    }
}

#[tokio::test]
async fn limits_of_users_and_accounts_reach_the_broker() {
    let limits = json!({"conn": 1, "payload": 4});
    let mappings = json!({"From": [{"subject": "To"}]});
    let (rig, account) = account_with(json!({"limits": limits, "mappings": mappings})).await;
    let person = Person::new(&account, json!({"nats": {"subs": 1}}));
    let mut wire = rig.login(person.connect()).await.unwrap();
    let full = rig.login(person.connect()).await.unwrap_err();
    assert_eq!(full, "-ERR 'maximum account active connections exceeded'");
    assert_eq!(wire.exchange("SUB To 1\r\nPUB From 0\r\n\r\n").await, ["To"]);
    assert_eq!(wire.exchange("SUB b 2\r\n").await, ["-ERR 'maximum subscriptions exceeded'"]);
    assert_eq!(wire.exchange("PUB a 5\r\n12345\r\n").await[0], "-ERR 'Maximum Payload Violation'");
}

#[tokio::test]
async fn restrictions_are_enforced_or_refuse_the_user() {
    let (rig, account) = account_with(json!({})).await;
    let clock = |offset: i64| {
        jiff::Timestamp::from_second(now() + offset).unwrap().strftime("%H:%M:%S").to_string()
    };
    let window = |start, end| json!({"times": [{"start": clock(start), "end": clock(end)}], "times_location": "UTC"});
    for (nats, admitted) in [
        (json!({"src": ["10.0.0.0/8"]}), true),
        (json!({"src": "192.0.2.0/24, 10.1.0.0/16"}), true),
        (json!({"src": ["10.2.0.0/16"]}), false),
        (json!({"src": ["nonsense", ""]}), false),
        (json!({"allowed_connection_types": ["websocket", "FUTURE"]}), true),
        (json!({"allowed_connection_types": ["STANDARD"]}), false),
        (json!({"allowed_connection_types": ["MQTT"]}), false),
        (window(-600, 600), true),
        (window(600, 1200), false),
        (json!({"proxy_required": true}), false),
        (json!({"data": 1024}), false),
        (json!({"sub": {"deny": ["a..b"]}}), false),
        (json!({"pub": {"deny": ["a queue"]}}), false),
        (json!({"pub": {"deny": "a"}}), false),
        (json!({"pub": {}, "PUB": {"deny": ["a"]}}), false),
        (json!({"version": 3}), false),
        (json!({"type": "activation"}), false),
    ] {
        let mut login = Person::new(&account, json!({"nats": nats})).login();
        login.address = Some("[::ffff:10.1.2.3]:1".parse().unwrap());
        login.connection_type = ConnectionType::WebSocket;
        let grant = rig.judge(&login).await;
        assert_eq!(grant.is_ok(), admitted, "{nats}");
        assert!(grant.iter().all(|grant| grant.expires.is_some() == nats.get("times").is_some()));
    }
    let nowhere = Person::new(&account, json!({"nats": {"src": ["0.0.0.0/0"]}})).login();
    assert!(rig.judge(&nowhere).await.is_err());
}

#[tokio::test]
async fn a_scoped_key_gives_its_template_and_nothing_else() {
    let key = KeyPair::new_account();
    let allow = ["{{account-name()}}.{{ Name() }}", "t-{{tag(team)}}.{{account-tag(env)}}.>"];
    let template = json!({"pub": {"allow": allow}, "sub": {"deny": ["{{tag(not)}}"]}, "subs": 5});
    let scope = json!({"kind": "user_scope", "key": key.public_key(), "template": template});
    let (rig, account) = account_with(json!({"signing_keys": [scope], "tags": ["env:dev"]})).await;
    let judge = async |name: &str, nats: Value| {
        rig.judge(&Person::scoped(&key, &account, json!({"name": name, "nats": nats})).login())
            .await
    };

    let grant = judge("pam", json!({"tags": ["team:a", "team:b", "not:z"]})).await.unwrap();
    assert_eq!(allowed(&grant), ["shop.pam", "t-a.dev.>", "t-b.dev.>"]);
    assert_eq!((grant.max_subscriptions, grant.max_payload), (Some(5), None));
    for name in ["", "*", "a.>", "a b"] {
        let grant = judge(name, json!({"tags": ["not:z"]})).await.unwrap();
        assert!(allowed(&grant).is_empty(), "{name}");
    }
    let many: Vec<_> = (0..2000).map(|n| format!("not:{n}")).collect();
    for nats in [
        json!({}),
        json!({"tags": many}),
        json!({"tags": ["not:z"], "pub": {"allow": [">"]}}),
        json!({"tags": ["not:z"], "subs": -1}),
        json!({"tags": ["not:z"], "bearer_token": true}),
    ] {
        assert!(judge("pam", nats).await.is_err());
    }
}

#[test]
fn an_account_that_oversteps_or_cannot_be_followed_is_refused() {
    let (realm, account) = (Realm::new(), KeyPair::new_account());
    let export = json!({"subject": "a.*", "type": "stream"});
    for nats in [
        json!({"limits": {"data": 1}}),
        json!({"limits": {"exports": 0}, "exports": [export]}),
        json!({"limits": {"wildcards": false}, "exports": [export]}),
        json!({"limits": {"mem_storage": 1, "tiered_limits": {"R1": {"mem_storage": 1}}}}),
        json!({"exports": [{"subject": "a b", "type": "stream"}]}),
        json!({"exports": [{"subject": "a", "type": "other"}]}),
        json!({"imports": [{"subject": "a", "type": "stream", "account": "$G"}]}),
        json!({"signing_keys": [{"kind": "other", "key": account.public_key()}]}),
        json!({"default_permissions": {"pub": {"deny": ["a..b"]}}}),
        json!({"authorization": {"auth_users": ["a"], "xkey": "X"}}),
    ] {
        let options = realm.options(&[(&account, json!({"nats": nats}))]);
        assert!(options.validate(&core_options(&options)).is_err(), "{nats}");
    }
}

#[tokio::test]
async fn the_largest_and_smallest_numbers_mean_what_they_say() {
    for n in [i64::MAX, i64::MIN] {
        let size = n.unsigned_abs();
        let export = json!({"subject": "a", "type": "service", "response_threshold": size});
        let limits =
            json!({"subs": n, "payload": n, "conn": n, "leaf": n, "exports": n, "streams": n});
        let (rig, account) = account_with(json!({"limits": limits, "exports": [export]})).await;
        let nats =
            json!({"subs": n, "payload": n, "resp": {"max": n, "ttl": n}, "pub": {"allow": ["a"]}});
        let person = Person::new(
            &account,
            json!({"iat": n, "exp": i64::MAX, "nbf": i64::MIN, "nats": nats}),
        );
        let mut wire = rig.login(person.connect()).await.unwrap();
        assert_eq!(wire.exchange("SUB a 1\r\nPUB a b 1\r\n!\r\n").await, ["a"]);
    }
    let (rig, account) = account_with(json!({})).await;
    for patch in [
        json!({"exp": i64::MIN}),
        json!({"exp": u64::MAX}),
        json!({"exp": 1e300}),
        json!({"nbf": i64::MAX}),
        json!({"nats": {"subs": u64::MAX}}),
        json!({"nats": {"payload": 0.5}}),
    ] {
        assert!(rig.judge(&Person::new(&account, patch.clone()).login()).await.is_err(), "{patch}");
    }
}

#[tokio::test]
async fn a_malformed_or_altered_jwt_is_refused_without_being_quoted() {
    let (rig, account) = account_with(json!({})).await;
    let Person { key, jwt } = Person::new(&account, json!({}));
    let [header, payload, signature] = jwt.split('.').collect::<Vec<_>>()[..] else { panic!() };
    let with_payload = |json: &str| format!("{header}.{}.{signature}", base64(json));
    let mut broken = vec![
        "..".to_owned(),
        format!("{header}.{payload}"),
        format!("{header}.{payload}."),
        format!("{jwt}.{signature}"),
        format!("{}.{payload}.", base64(r#"{"typ":"JWT","alg":"none"}"#)),
        format!("{}.{payload}.{signature}", base64(r#"{"typ":"JWT","alg":"ed25519"}"#)),
        with_payload("[]"),
        with_payload(r#"{"type":"user","nats":7}"#),
        with_payload(r#"{"nats":{"type":"user","subs":"planted"}}"#),
        with_payload(r#"{"iss":"planted\r\n","nats":{"type":"user"}}"#),
        with_payload(&r#"{"a":"#.repeat(100_000)),
        "é".repeat(1 << 20),
    ];
    broken.extend((0..jwt.len()).step_by(23).map(|at| {
        let other = if &jwt[at..=at] == "A" { "B" } else { "A" };
        [&jwt[..at], other, &jwt[at + 1..]].concat()
    }));
    for jwt in broken {
        let denial = rig.judge(&Person { key: key.clone(), jwt }.login()).await.unwrap_err();
        assert!(!denial.to_string().contains("planted"));
    }
}
