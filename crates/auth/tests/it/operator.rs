//! The chain of trust, and what happens to open connections when it changes.

use std::sync::{Arc, Mutex};

use gnatwire_auth::{JetStreamLimits, Operator, Options, Secret};
use gnatwire_core::access::{ConnectionType, Login};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::mint::{Person, Realm, account_jwt, base64, now, sign};
use crate::rig::{Rig, VIOLATION, core_options};

#[tokio::test]
async fn a_user_needs_its_accounts_signature_and_its_own_key() {
    let (realm, [account, signing, other]) =
        (Realm::new(), [(); 3].map(|()| KeyPair::new_account()));
    let keys = json!({"nats": {"signing_keys": [signing.public_key()]}});
    let rig = realm.start(&[(&account, keys), (&other, json!({}))]).await;
    let of_account = || json!({"nats": {"issuer_account": account.public_key()}});

    for person in [Person::new(&account, json!({})), Person::new(&signing, of_account())] {
        let grant = rig.judge(&person.login()).await.unwrap();
        assert_eq!((grant.account, grant.user), (account.public_key(), person.key.public_key()));
        assert!(rig.login(person.connect()).await.is_ok());
    }
    for person in [
        Person::new(&other, of_account()),
        Person::new(&signing, json!({})),
        Person::new(&realm.operator, of_account()),
        Person::new(&other, json!({"iss": account.public_key()})),
        Person::new(&KeyPair::new_account(), json!({})),
        Person { key: KeyPair::new_user(), ..Person::new(&account, json!({})) },
        Person::new(&account, json!({"exp": now() - 1})),
        Person::new(&account, json!({"nbf": now() + 3600})),
    ] {
        assert_eq!(rig.login(person.connect()).await.unwrap_err(), VIOLATION);
    }
    assert_eq!(rig.login(|_| json!({})).await.unwrap_err(), VIOLATION);
}

#[tokio::test]
async fn strict_use_leaves_only_signing_keys() {
    let (realm, signer) = (Realm::new(), KeyPair::new_operator());
    let (account, signing) = (KeyPair::new_account(), KeyPair::new_account());
    let strict =
        json!({"nats": {"strict_signing_key_usage": true, "signing_keys": [signer.public_key()]}});
    let signed_by = |issuer| {
        let jwt = account_jwt(
            issuer,
            &account,
            json!({"nats": {"signing_keys": [signing.public_key()]}}),
        );
        let operator = Operator::new(realm.operator_jwt(strict.clone()));
        Options::default().operator(operator.account(account.public_key(), jwt))
    };
    let refused = signed_by(&realm.operator);
    assert!(refused.validate(&core_options(&refused)).is_err());

    let rig = Rig::start(signed_by(&signer)).await;
    for (issuer, admitted) in [(&signing, true), (&account, false)] {
        let person = Person::new(issuer, json!({"nats": {"issuer_account": account.public_key()}}));
        assert_eq!(rig.judge(&person.login()).await.is_ok(), admitted);
    }
}

#[tokio::test]
async fn version_1_jwts_work_under_a_trusted_key() {
    let (operator, account, key) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_user());
    let old = |issuer: &KeyPair, subject: &KeyPair, kind: &str, nats: Value| {
        let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "type": kind, "nats": nats});
        let payload = base64(claims.to_string());
        format!(
            "{}.{payload}.{}",
            base64(r#"{"typ":"jwt","alg":"ed25519"}"#),
            sign(issuer, &payload)
        )
    };
    let limits = json!({"limits": {"subs": -1, "conn": -1, "payload": -1}});
    let mut trust = Operator::default()
        .account(account.public_key(), old(&operator, &account, "account", limits));
    trust.trusted_keys.push(operator.public_key());
    let rig = Rig::start(Options::default().operator(trust)).await;

    let jwt = old(&account, &key, "user", json!({"pub": {"deny": ["x"]}}));
    let mut wire = rig.login(Person { key, jwt }.connect()).await.unwrap();
    assert!(!wire.may_publish("x").await);
    assert_eq!(wire.exchange("SUB y 1\r\nPUB y 1\r\n!\r\n").await, ["y"]);
}

#[tokio::test]
async fn a_bearer_needs_no_signature_unless_its_account_says_so() {
    let (realm, account) = (Realm::new(), KeyPair::new_account());
    let rig = realm.start(&[(&account, json!({}))]).await;
    let bearer = Person::new(&account, json!({"nats": {"bearer_token": true}}));
    let ordinary = Person::new(&account, json!({}));
    assert!(rig.login(|_| json!({"jwt": ordinary.jwt})).await.is_err());
    let mut wire = rig.login(|_| json!({"jwt": bearer.jwt})).await.unwrap();

    rig.reload(
        realm.options(&[(&account, json!({"nats": {"limits": {"disallow_bearer": true}}}))]),
    );
    assert_eq!(wire.line().await, VIOLATION);
    assert!(rig.login(bearer.connect()).await.is_err());
}

#[tokio::test]
async fn the_default_sentinel_stands_in_for_clients_and_not_for_links() {
    let (realm, account) = (Realm::new(), KeyPair::new_account());
    let mut options = realm.options(&[(&account, json!({}))]);
    let bearer = Person::new(&account, json!({"nats": {"bearer_token": true}}));
    options.operator.as_mut().unwrap().default_sentinel = Some(Secret::new(bearer.jwt));
    let rig = Rig::start(options).await;
    let mut login = Login::default();
    assert_eq!(rig.judge(&login).await.unwrap().account, account.public_key());
    login.connection_type = ConnectionType::Leaf;
    assert!(rig.judge(&login).await.is_err());
}

#[tokio::test]
async fn pinned_accounts_shut_out_all_others_but_the_system_account() {
    let (realm, pinned, other) = (Realm::new(), KeyPair::new_account(), KeyPair::new_account());
    let mut options = realm.options(&[(&pinned, json!({})), (&other, json!({}))]);
    options.operator.as_mut().unwrap().pinned_accounts.push(pinned.public_key());
    let rig = Rig::start(options).await;
    for (account, admitted) in [(&pinned, true), (&realm.system, true), (&other, false)] {
        assert_eq!(rig.judge(&Person::new(account, json!({})).login()).await.is_ok(), admitted);
    }
}

#[tokio::test]
async fn revocation_closes_users_issued_up_to_its_time() {
    let (realm, account) = (Realm::new(), KeyPair::new_account());
    let rig = realm.start(&[(&account, json!({}))]).await;
    let [named, old, new] = [30, 10, 11].map(|iat| Person::new(&account, json!({"iat": iat})));
    let mut wires = Vec::new();
    for person in [&named, &old, &new] {
        wires.push(rig.login(person.connect()).await.unwrap());
    }
    let revocations = json!({"nats": {"revocations": {named.key.public_key(): 30, "*": 10}}});
    rig.reload(realm.options(&[(&account, revocations)]));
    rig.broker.reviewed().await;
    assert!(wires.pop().unwrap().is_open().await);
    for mut wire in wires {
        assert_eq!(wire.line().await, "-ERR 'User Authentication Revoked'");
    }
    assert_eq!(rig.login(named.connect()).await.unwrap_err(), VIOLATION);
}

#[tokio::test]
async fn removing_a_signing_key_closes_its_users() {
    let (realm, account, signing) = (Realm::new(), KeyPair::new_account(), KeyPair::new_account());
    let keys = json!({"nats": {"signing_keys": [signing.public_key()]}});
    let rig = realm.start(&[(&account, keys)]).await;
    let person = Person::new(&signing, json!({"nats": {"issuer_account": account.public_key()}}));
    let mut wire = rig.login(person.connect()).await.unwrap();
    rig.reload(realm.options(&[(&account, json!({}))]));
    assert_eq!(wire.line().await, VIOLATION);
}

#[tokio::test]
async fn connections_close_when_their_user_or_account_expires() {
    let (realm, lasting, brief) = (Realm::new(), KeyPair::new_account(), KeyPair::new_account());
    let soon = json!({"exp": now() + 4});
    let rig = realm.start(&[(&lasting, json!({})), (&brief, soon.clone())]).await;
    let (brief_user, of_brief) = (Person::new(&lasting, soon), Person::new(&brief, json!({})));
    let mut first = rig.login(brief_user.connect()).await.unwrap();
    let mut second = rig.login(of_brief.connect()).await.unwrap();
    assert_eq!(first.line().await, "-ERR 'User Authentication Expired'");
    assert_eq!(second.line().await, "-ERR 'Account Authentication Expired'");
    assert_eq!(rig.login(of_brief.connect()).await.unwrap_err(), VIOLATION);
}

#[tokio::test]
async fn the_hook_hears_of_jetstream_limits_before_the_accounts_next_login() {
    let (realm, account) = (Realm::new(), KeyPair::new_account());
    let limits = |limits: Value| realm.options(&[(&account, json!({"nats": {"limits": limits}}))]);
    let rig = Rig::start(limits(json!({"disk_storage": -1, "streams": 3, "consumer": -1}))).await;
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&heard);
    let hook = move |account, limits| {
        let log = Arc::clone(&log);
        async move {
            tokio::task::yield_now().await;
            log.lock().unwrap().push((account, limits));
        }
    };
    rig.auth.on_jetstream_limits(hook).await;
    let take = || {
        let [(name, limits)] = std::mem::take(&mut *heard.lock().unwrap()).try_into().unwrap();
        assert_eq!(name, account.public_key());
        limits
    };
    let Some(JetStreamLimits::Untiered(flat)) = take() else { panic!() };
    let found = [flat.max_memory, flat.max_storage, flat.max_streams, flat.max_consumers];
    assert_eq!(found, [Some(0), None, Some(3), None]);

    let login = Person::new(&account, json!({})).login();
    rig.reload(limits(json!({"tiered_limits": {"R3": {"mem_storage": i64::MAX}}})));
    rig.judge(&login).await.unwrap();
    let Some(JetStreamLimits::Tiered(tiers)) = take() else { panic!() };
    assert_eq!(tiers[&3].max_memory, i64::MAX.try_into().ok());

    rig.reload(limits(json!({})));
    rig.judge(&login).await.unwrap();
    assert_eq!(take(), None);
}

#[tokio::test]
async fn the_authenticator_does_not_keep_its_broker_alive() {
    let rig = Realm::new().start(&[]).await;
    let weak = rig.broker.downgrade();
    rig.broker.shutdown().await;
    rig.auth.shutdown().await;
    drop(rig);
    assert!(weak.upgrade().is_none());
}
