//! The requests that keep a resolver up to date.

use std::fs;
use std::time::Duration;

use gnatwire_auth::FullResolver;
use gnatwire_core::{Client, Request, RequestError};
use nkeys::KeyPair;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::mint::{Person, Realm, account_jwt, jwt};
use crate::rig::{PATIENCE, Rig};

const UPDATE: &str = "$SYS.REQ.CLAIMS.UPDATE";
const DELETE: &str = "$SYS.REQ.CLAIMS.DELETE";
const PACK: &str = "$SYS.REQ.CLAIMS.PACK";

struct Full {
    rig: Rig,
    system: Client,
}

impl Full {
    async fn start(realm: &Realm, dir: &TempDir, edit: impl FnOnce(&mut FullResolver)) -> Self {
        let mut resolver = FullResolver::new(dir.path());
        resolver.timeout = Duration::from_millis(10);
        edit(&mut resolver);
        let mut options = realm.options(&[]);
        options.operator = options.operator.map(|operator| operator.full_resolver(resolver));
        let rig = Rig::start(options).await;
        Self { system: rig.broker.client_in(&realm.system.public_key()).unwrap(), rig }
    }

    async fn text(&self, subject: &str, body: &str) -> String {
        let answer = self.system.request(subject, body.to_owned()).await.unwrap();
        String::from_utf8(answer.payload.to_vec()).unwrap()
    }

    async fn ask(&self, subject: &str, body: &str) -> Value {
        serde_json::from_str(&self.text(subject, body).await).unwrap()
    }

    async fn accepts(&self, subject: &str, body: &str) -> bool {
        let answer = self.ask(subject, body).await;
        assert!(answer["data"]["code"] == 200 || answer["error"]["code"] == 500, "{answer}");
        answer["error"].is_null()
    }

    async fn stored(&self, account: &KeyPair) -> String {
        self.text(&format!("$SYS.REQ.ACCOUNT.{}.CLAIMS.LOOKUP", account.public_key()), "").await
    }

    async fn admits(&self, account: &KeyPair) -> bool {
        self.rig.judge(&Person::new(account, json!({})).login()).await.is_ok()
    }
}

fn deletion(issuer: &KeyPair, account: &KeyPair) -> String {
    jwt(issuer, &issuer.public_key(), json!({"accounts": [account.public_key()]}), json!({}))
}

#[tokio::test]
async fn a_pushed_account_is_served_listed_and_kept_over_a_restart() {
    let (realm, dir, account) = (Realm::new(), TempDir::new().unwrap(), KeyPair::new_account());
    let (key, pushed) = (account.public_key(), realm.account(&account, json!({})));
    let full = Full::start(&realm, &dir, |_| {}).await;
    assert!(!full.admits(&account).await);
    assert_eq!(full.stored(&account).await, "");

    let answer = full.ask(UPDATE, &pushed).await;
    assert_eq!(answer["data"], json!({"account": key, "code": 200, "message": "jwt updated"}));
    assert_eq!(answer["server"]["id"], full.rig.broker.id());
    assert!(full.admits(&account).await);
    let mut keys = [key.clone(), realm.system.public_key()];
    keys.sort();
    assert_eq!(full.ask("$SYS.REQ.CLAIMS.LIST", "").await["data"], json!(keys));
    assert_eq!(fs::read_to_string(dir.path().join(format!("{key}.jwt"))).unwrap(), pushed);

    let newer_system = realm.account(&realm.system, json!({"iat": 2000}));
    assert!(full.accepts(UPDATE, &newer_system).await);
    full.rig.auth.shutdown().await;
    let (damaged, misnamed) = (KeyPair::new_account(), KeyPair::new_account());
    fs::write(dir.path().join(format!("{}.jwt", damaged.public_key())), [0xff, 0]).unwrap();
    fs::write(dir.path().join(format!("{}.jwt", misnamed.public_key())), &pushed).unwrap();
    let full = Full::start(&realm, &dir, |_| {}).await;
    assert!(full.admits(&account).await);
    assert_eq!(full.stored(&realm.system).await, newer_system, "the preload is older");
    assert_eq!(full.ask("$SYS.REQ.CLAIMS.LIST", "").await["data"], json!(keys));
}

#[tokio::test]
async fn a_push_is_refused_if_untrusted_misaddressed_over_the_limit_or_not_stored() {
    let (realm, dir) = (Realm::new(), TempDir::new().unwrap());
    let (account, other) = (KeyPair::new_account(), KeyPair::new_account());
    let good = realm.account(&account, json!({}));
    let full = Full::start(&realm, &dir, |full| full.limit = Some(2)).await;
    let of_other = format!("$SYS.REQ.ACCOUNT.{}.CLAIMS.UPDATE", other.public_key());
    let old_form = format!("$SYS.ACCOUNT.{}.CLAIMS.UPDATE", other.public_key());
    for (subject, body) in [
        (UPDATE, String::new()),
        (UPDATE, account_jwt(&KeyPair::new_operator(), &account, json!({}))),
        (UPDATE, realm.account(&account, json!({"sub": "../outside"}))),
        (&of_other, good.clone()),
        (&old_form, good.clone()),
    ] {
        assert!(!full.accepts(subject, &body).await, "{subject}");
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);

    assert!(full.accepts(UPDATE, &good).await);
    assert!(!full.accepts(&of_other, &realm.account(&other, json!({}))).await);
    let newer = realm.account(&account, json!({"iat": 2000}));
    assert!(full.accepts(UPDATE, &newer).await);

    fs::remove_dir_all(&dir).unwrap();
    assert!(!full.accepts(UPDATE, &good).await);
    assert_eq!(full.stored(&account).await, newer);
}

#[tokio::test]
async fn only_the_system_account_reaches_the_resolver() {
    let (realm, dir, account) = (Realm::new(), TempDir::new().unwrap(), KeyPair::new_account());
    let full = Full::start(&realm, &dir, |_| {}).await;
    assert!(full.accepts(UPDATE, &realm.account(&account, json!({}))).await);
    let client = full.rig.broker.client_in(&account.public_key()).unwrap();
    let own = |operation| format!("$SYS.REQ.ACCOUNT.{}.CLAIMS.{operation}", account.public_key());
    for subject in [UPDATE, DELETE, PACK, "$SYS.REQ.CLAIMS.LIST", &own("UPDATE"), &own("LOOKUP")] {
        assert!(matches!(client.request(subject, "").await, Err(RequestError::NoResponders)));
    }
}

#[tokio::test]
async fn the_operator_deletes_an_account_and_its_users_are_told() {
    for hard in [false, true] {
        let (realm, dir, account) = (Realm::new(), TempDir::new().unwrap(), KeyPair::new_account());
        let order = deletion(&realm.operator, &account);
        let locked = Full::start(&realm, &dir, |_| {}).await;
        assert!(locked.accepts(UPDATE, &realm.account(&account, json!({}))).await);
        assert!(!locked.accepts(DELETE, &order).await);

        let full =
            Full::start(&realm, &dir, |f| (f.allow_delete, f.hard_delete) = (true, hard)).await;
        let mut wire = full.rig.login(Person::new(&account, json!({})).connect()).await.unwrap();
        for refused in [
            deletion(&KeyPair::new_operator(), &account),
            deletion(&account, &account),
            deletion(&realm.operator, &realm.system),
            realm.operator_jwt(json!({})),
        ] {
            assert!(!full.accepts(DELETE, &refused).await);
        }
        assert!(full.accepts(DELETE, &order).await);
        assert_eq!(wire.line().await, "-ERR 'Account Authentication Expired'");
        assert!(full.rig.broker.account(&account.public_key()).is_none());
        assert!(!full.admits(&account).await);
        let exists = |suffix| dir.path().join(account.public_key() + suffix).exists();
        assert_eq!((exists(".jwt"), exists(".jwt.deleted")), (false, !hard));
    }
}

#[tokio::test]
async fn a_pack_is_empty_for_one_who_has_the_same() {
    let (realm, dir) = (Realm::new(), TempDir::new().unwrap());
    let full = Full::start(&realm, &dir, |_| {}).await;
    let system = full.stored(&realm.system).await;
    let line = format!("{}|{system}", realm.system.public_key());
    for (digest, expected) in [(Vec::new(), vec![line]), (Sha256::digest(&system).to_vec(), vec![])]
    {
        let request = Request::new(digest).until_empty_reply();
        let mut answers = full.system.request_many(PACK, request).await.unwrap();
        let mut lines = Vec::new();
        while let Some(answer) = answers.next().await {
            lines.push(answer.unwrap().payload);
        }
        assert_eq!(lines, expected);
    }
}

#[tokio::test]
async fn a_sync_takes_what_is_new_and_nothing_old_deleted_or_untrusted() {
    let (realm, dir) = (Realm::new(), TempDir::new().unwrap());
    let [stale, deleted, foreign, new] = [(); 4].map(|()| KeyPair::new_account());
    let full = Full::start(&realm, &dir, |full| {
        (full.allow_delete, full.interval) = (true, Duration::from_millis(20));
    })
    .await;
    let current = realm.account(&stale, json!({"iat": 2000}));
    assert!(full.accepts(UPDATE, &current).await);
    assert!(full.accepts(UPDATE, &realm.account(&deleted, json!({}))).await);
    assert!(full.accepts(DELETE, &deletion(&realm.operator, &deleted)).await);

    let mut changes = full.rig.broker.changes();
    let request = full.system.subscribe(PACK).await.unwrap().next().await.unwrap().unwrap();
    assert_eq!(request.payload.len(), 32);
    for (account, issuer) in [
        (&stale, &realm.operator),
        (&deleted, &realm.operator),
        (&foreign, &KeyPair::new_operator()),
        (&new, &realm.operator),
    ] {
        let line = format!("{}|{}", account.public_key(), account_jwt(issuer, account, json!({})));
        full.system.respond(&request, line).await.unwrap();
    }
    while full.stored(&new).await.is_empty() {
        tokio::time::timeout(PATIENCE, changes.changed()).await.unwrap().unwrap();
    }
    assert_eq!(full.stored(&stale).await, current);
    assert_eq!([full.stored(&deleted).await, full.stored(&foreign).await], ["", ""]);
}

#[tokio::test]
async fn an_unknown_account_is_asked_for_at_login() {
    let (realm, dir, account) = (Realm::new(), TempDir::new().unwrap(), KeyPair::new_account());
    let full = Full::start(&realm, &dir, |full| full.timeout = PATIENCE).await;
    let mut topology = gnatwire_core::Topology::default();
    topology.cluster = "east".into();
    full.rig.broker.set_topology(topology);
    let mut lookups = full.system.subscribe("$SYS.REQ.ACCOUNT.*.CLAIMS.LOOKUP").await.unwrap();
    let peers = async {
        let request = lookups.next().await.unwrap().unwrap();
        let untrusted = account_jwt(&KeyPair::new_operator(), &account, json!({}));
        for answer in [String::new(), untrusted, realm.account(&account, json!({}))] {
            full.system.respond(&request, answer).await.unwrap();
        }
    };
    assert!(tokio::join!(full.admits(&account), peers).0);
    assert!(dir.path().join(account.public_key() + ".jwt").exists());
}

#[tokio::test]
async fn the_memory_resolver_updates_the_accounts_that_it_has() {
    let (realm, known, unknown) = (Realm::new(), KeyPair::new_account(), KeyPair::new_account());
    let rig = realm.start(&[(&known, json!({}))]).await;
    let memory = Full { system: rig.broker.client_in(&realm.system.public_key()).unwrap(), rig };
    for (account, accepted) in [(&known, true), (&unknown, false)] {
        let subject = format!("$SYS.REQ.ACCOUNT.{}.CLAIMS.UPDATE", account.public_key());
        let expired = realm.account(account, json!({"exp": 1}));
        assert_eq!(memory.accepts(&subject, &expired).await, accepted);
    }
    memory.rig.reload(realm.options(&[(&known, json!({}))]));
    assert!(!memory.admits(&known).await, "an unchanged preload undoes no update");
    memory.rig.reload(realm.options(&[]));
    assert!(memory.rig.broker.account(&known.public_key()).is_none());
}

#[tokio::test]
async fn a_reloaded_preload_takes_force_even_if_it_cannot_be_stored_yet() {
    let (realm, account, dir) = (Realm::new(), KeyPair::new_account(), TempDir::new().unwrap());
    let full = Full::start(&realm, &dir, |_| {}).await;
    let mut resolver = FullResolver::new(dir.path());
    resolver.timeout = Duration::from_millis(10);
    let mut options = realm.options(&[(&account, json!({}))]);
    options.operator = options.operator.map(|operator| operator.full_resolver(resolver));

    fs::remove_dir_all(&dir).unwrap();
    full.rig.reload(options.clone());
    assert!(full.admits(&account).await);

    fs::create_dir(&dir).unwrap();
    full.rig.reload(options);
    full.rig.auth.shutdown().await;
    assert!(dir.path().join(account.public_key() + ".jwt").exists());
}
