//! Auth callout, with and without an operator.

use std::time::Duration;

use gnatwire_auth::{Callout, Options, User};
use gnatwire_core::access::{Login, TlsSession};
use nkeys::{KeyPair, XKey};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::mint::{Person, Realm, jwt, payload, user_jwt};
use crate::rig::{Rig, VIOLATION};

const REQUESTS: &str = "$SYS.REQ.USER.AUTH";

/// How the service answers one request.
#[derive(Clone)]
struct Answer {
    signer: KeyPair,
    envelope: Value,
    user_signer: KeyPair,
    user: Value,
    xkey: Option<XKey>,
}

impl Answer {
    fn new(signer: &KeyPair, user: Value) -> Self {
        let (signer, user_signer) = (signer.clone(), signer.clone());
        Self { signer, envelope: json!({}), user_signer, user, xkey: None }
    }

    /// Answers the next request in `account`, and yields its claims.
    async fn give(self, rig: &Rig, account: &str) -> JoinHandle<Value> {
        let client = rig.broker.client_in(account).unwrap();
        let mut requests = client.subscribe(REQUESTS).await.unwrap();
        tokio::spawn(async move {
            let request = requests.next().await.unwrap().unwrap();
            let server = request.headers.get("Nats-Server-Xkey").map(XKey::from_public_key);
            let keys = self.xkey.map(|own| (own, server.unwrap().unwrap()));
            let text = match &keys {
                Some((own, server)) => own.open(&request.payload, server).unwrap(),
                None => request.payload.to_vec(),
            };
            let claims = payload(str::from_utf8(&text).unwrap());
            let key = claims["nats"]["user_nkey"].as_str().unwrap();
            let nats = json!({
                "type": "authorization_response",
                "jwt": user_jwt(&self.user_signer, key, self.user),
            });
            let mut envelope = self.envelope;
            envelope.as_object_mut().unwrap().entry("aud").or_insert(claims["iss"].clone());
            let answer = jwt(&self.signer, key, nats, envelope).into_bytes();
            let sealed = keys.map(|(own, server)| own.seal(&answer, &server).unwrap());
            client.respond(&request, sealed.unwrap_or(answer)).await.unwrap();
            claims
        })
    }
}

fn options(callout: Callout) -> Options {
    Options::default()
        .user(User::password("auth", "one").in_account("A"))
        .user(User::password("b", "two").in_account("B"))
        .callout(callout.in_account("A"))
}

async fn start() -> (Rig, KeyPair) {
    let issuer = KeyPair::new_account();
    (Rig::start(options(Callout::new(issuer.public_key(), "auth"))).await, issuer)
}

#[tokio::test]
async fn the_service_hears_the_login_and_decides_its_account_and_permissions() {
    let (rig, issuer) = start().await;
    let user = json!({"aud": "B", "name": "pam", "nats": {"pub": {"deny": ["x"]}, "subs": 0}});
    let asked = Answer::new(&issuer, user).give(&rig, "A").await;
    let mut wire = rig.password("b", "anything").await.unwrap();
    let request = asked.await.unwrap();
    assert_eq!([&request["iss"], &request["nats"]["server_id"]["id"]], [rig.broker.id(); 2]);
    assert_eq!(request["sub"], issuer.public_key());
    assert_eq!(
        request["nats"]["connect_opts"],
        json!({"user": "b", "pass": "anything", "protocol": 1})
    );
    assert!(!wire.may_publish("x").await);

    // The service has gone, and a reload does not need it.
    rig.reload(options(Callout::new(issuer.public_key(), "auth")));
    rig.broker.reviewed().await;
    assert!(!wire.may_publish("x").await);
    assert!(wire.exchange("SUB y 1\r\n").await.is_empty());
    rig.broker.client_in("B").unwrap().publish("y", "").await.unwrap();
    assert_eq!(wire.exchange("").await, ["y"]);
}

#[tokio::test]
async fn an_answer_counts_only_from_the_issuer_and_for_this_login() {
    let (rig, issuer) = start().await;
    let (stranger, someone) = (KeyPair::new_account(), KeyPair::new_user().public_key());
    let good = || Answer::new(&issuer, json!({"aud": "B"}));
    for (index, answer) in [
        Answer { signer: stranger.clone(), ..good() },
        Answer { user_signer: stranger.clone(), ..good() },
        Answer { signer: stranger, envelope: json!({"iss": issuer.public_key()}), ..good() },
        Answer { envelope: json!({"sub": someone}), ..good() },
        Answer { envelope: json!({"aud": KeyPair::new_server().public_key()}), ..good() },
        Answer { envelope: json!({"exp": 1}), ..good() },
        Answer { envelope: json!({"nats": {"error": "no"}}), ..good() },
        Answer { envelope: json!({"nats": {"jwt": ""}}), ..good() },
        Answer { user: json!({"aud": "B", "sub": someone}), ..good() },
        Answer { user: json!({"aud": "B", "exp": 1}), ..good() },
        Answer { user: json!({"aud": "C"}), ..good() },
        Answer { user: json!({}), ..good() },
    ]
    .into_iter()
    .enumerate()
    {
        let asked = answer.give(&rig, "A").await;
        assert_eq!(rig.password("b", "two").await.unwrap_err(), VIOLATION, "{index}");
        asked.await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn silence_refuses_all_but_those_who_need_no_callout() {
    let mut callout = Callout::new(KeyPair::new_account().public_key(), "auth");
    let rig = Rig::start(options(callout.clone()).timeout(Duration::from_secs(2))).await;
    assert!(rig.password("auth", "one").await.is_ok());
    assert_eq!(rig.password("auth", "wrong").await.unwrap_err(), VIOLATION);
    assert_eq!(rig.password("b", "two").await.unwrap_err(), VIOLATION);

    callout.allowed_accounts.push("A".into());
    rig.reload(options(callout));
    assert!(rig.password("b", "two").await.is_ok());
    assert_eq!(rig.password("b", "wrong").await.unwrap_err(), VIOLATION);
}

#[tokio::test]
async fn with_an_xkey_both_ways_are_encrypted_and_the_certificate_goes_along() {
    let (issuer, xkey) = (KeyPair::new_account(), XKey::new());
    let callout = Callout::new(issuer.public_key(), "auth").xkey(xkey.public_key());
    let rig = Rig::start(options(callout)).await;
    let answer =
        Answer { xkey: Some(xkey), ..Answer::new(&issuer, json!({"aud": "B", "name": "pam"})) };
    let asked = answer.give(&rig, "A").await;
    let (mut login, mut tls) = (Login::default(), TlsSession::default());
    tls.certificates.extend(["der".into(), "unverified".into()]);
    login.tls = Some(tls);
    assert_eq!(rig.judge(&login).await.unwrap().user, "pam");
    let request = &asked.await.unwrap()["nats"];
    assert_eq!(request["server_id"]["xkey"], rig.open().await.info["xkey"]);
    let pem = "-----BEGIN CERTIFICATE-----\nZGVy\n-----END CERTIFICATE-----\n";
    assert_eq!(request["client_tls"]["verified_chains"], json!([[pem]]));
}

#[tokio::test]
async fn ordinary_users_of_the_services_account_neither_hear_nor_forge_the_exchange() {
    let (rig, issuer) = start().await;
    let answer = Answer::new(&issuer, json!({"aud": "A", "name": "auth"}));
    answer.clone().give(&rig, "A").await;
    let mut ordinary = rig.password("x", "y").await.unwrap();
    let mut service = rig.password("auth", "one").await.unwrap();
    assert!(!ordinary.may_publish(REQUESTS).await && !service.may_publish(REQUESTS).await);
    assert!(!ordinary.may_publish("$SYS._INBOX.auth.x").await);
    assert!(service.may_publish("$SYS._INBOX.auth.x").await);

    ordinary.exchange(&format!("SUB > 1\r\nSUB $SYS.> q 2\r\nSUB {REQUESTS} 3\r\n")).await;
    service.exchange(&format!("SUB {REQUESTS} 1\r\n")).await;
    answer.give(&rig, "A").await;
    rig.password("x", "y").await.unwrap();
    assert_eq!(service.exchange("").await, [REQUESTS]);
    assert_eq!(ordinary.exchange("").await, [""; 0]);
}

#[tokio::test]
async fn an_accounts_service_places_users_only_where_both_accounts_agree() {
    let realm = Realm::new();
    let [origin, target, other] = [(); 3].map(|()| KeyPair::new_account());
    let (service, sentinel) =
        (Person::new(&origin, json!({})), Person::new(&origin, json!({"name": "s"})));
    let callout = json!({"auth_users": [service.key.public_key()], "allowed_accounts": [target.public_key()]});
    let accounts = |of_target: Value| {
        let of_origin = json!({"nats": {"authorization": callout}});
        realm.options(&[(&origin, of_origin), (&target, of_target), (&other, json!({}))])
    };
    let rig = Rig::start(accounts(json!({}))).await;
    assert!(!rig.login(service.connect()).await.unwrap().may_publish(REQUESTS).await);
    let by = |key: &KeyPair| Answer { user_signer: key.clone(), ..Answer::new(&origin, json!({})) };

    for account in [&origin, &target] {
        let asked = by(account).give(&rig, &origin.public_key()).await;
        let grant = rig.judge(&sentinel.login()).await.unwrap();
        assert_eq!(grant.account, account.public_key());
        assert_eq!(grant.permissions.is_some(), grant.account == origin.public_key());
        assert_eq!(asked.await.unwrap()["nats"]["client_info"]["name_tag"], "s");
    }
    let borrowed = json!({"nats": {"issuer_account": target.public_key()}});
    for answer in [by(&other), Answer::new(&origin, borrowed), Answer::new(&target, json!({}))] {
        answer.give(&rig, &origin.public_key()).await;
        assert!(rig.judge(&sentinel.login()).await.is_err());
    }

    by(&target).give(&rig, &origin.public_key()).await;
    let mut wire = rig.login(sentinel.connect()).await.unwrap();
    rig.reload(accounts(json!({"name": "renamed"})));
    rig.broker.reviewed().await;
    assert!(wire.is_open().await);
    rig.reload(accounts(json!({"nats": {"revocations": {"*": 1000}}})));
    assert_eq!(wire.line().await, "-ERR 'User Authentication Revoked'");
}
