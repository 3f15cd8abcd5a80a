//! Settings that are refused, and secrets that are not shown.

use std::time::Duration;

use gnatwire_auth::{Callout, FullResolver, Operator, Options, Secret, User};
use nkeys::KeyPair;
use serde_json::json;

use crate::mint::{Person, Realm, account_jwt};
use crate::rig::core_options;

fn assert_refused(option: &str, options: &Options, secret: &str) {
    let error = options.validate(&core_options(options)).unwrap_err();
    assert_eq!(error.option(), option, "{error}");
    assert!(!format!("{error} {error:?}").contains(secret), "{error}");
}

#[test]
fn a_bad_setting_is_refused_by_name_without_quoting_it() {
    let seed = KeyPair::new_user().seed().unwrap();
    let issuer = KeyPair::new_account().public_key();
    let none = Options::default;
    let one = || none().user(User::password("a", &*seed));
    for (option, options) in [
        ("token", one().token(&*seed)),
        ("token", none().token("")),
        ("token", none().token(format!("$2a$11${seed}"))),
        ("users", one().user(User::certificate("a"))),
        ("users", none().user(User::nkey(&seed))),
        ("users", none().user(User::nkey(&issuer))),
        ("users", none().user(User::password("", &*seed))),
        ("users", none().user(User::password("a", format!("$2a$99${}", ".".repeat(53))))),
        ("users", none().user(User::password("a", "b").in_account("C"))),
        ("no_auth_user", one().no_auth_user(&seed)),
        ("timeout", one().timeout(Duration::ZERO)),
        ("timeout", one().timeout(Duration::MAX)),
        ("auth_callout", one().callout(Callout::new(&seed, "a"))),
        ("auth_callout", one().callout(Callout::new(&issuer, &seed))),
        ("auth_callout", one().callout(Callout::new(&issuer, "a").xkey(&seed))),
        ("auth_callout", one().callout(Callout::new(&issuer, "a").in_account("C"))),
    ] {
        assert_refused(option, &options, &seed);
    }
}

#[test]
fn a_bad_operator_setting_is_refused_by_name_without_quoting_it() {
    let (realm, account) = (Realm::new(), KeyPair::new_account());
    let (key, seed) = (account.public_key(), account.seed().unwrap());
    let with = |edit: &dyn Fn(&mut Operator)| {
        let mut options = realm.options(&[]);
        edit(options.operator.as_mut().unwrap());
        options
    };
    let claiming = |patch| Options::default().operator(Operator::new(realm.operator_jwt(patch)));
    let preloading =
        |key: &str, jwt: String| with(&|o| drop(o.preload.insert(key.into(), jwt.clone())));
    let full = |edit: &dyn Fn(&mut FullResolver)| {
        let mut resolver = FullResolver::new("jwts");
        edit(&mut resolver);
        with(&|o| *o = o.clone().full_resolver(resolver.clone()))
    };
    let not_bearer = Person::new(&account, json!({})).jwt;
    for (option, options) in [
        ("operator", with(&|o| o.jwts.clear())),
        ("operator", with(&|o| o.jwts = vec![seed.clone()])),
        ("operator", with(&|o| o.jwts = vec![realm.account(&account, json!({}))])),
        ("operator", claiming(json!({"exp": 1}))),
        ("operator", claiming(json!({"nats": {"assert_server_version": "2.100.0"}}))),
        ("trusted_keys", with(&|o| o.trusted_keys.push(realm.operator.public_key()))),
        ("users", realm.options(&[]).user(User::password("a", "b"))),
        ("resolver_preload", preloading(&seed, realm.account(&account, json!({})))),
        ("resolver_preload", preloading(&key, seed.clone())),
        ("resolver_preload", preloading(&key, realm.account(&realm.system, json!({})))),
        (
            "resolver_preload",
            preloading(&key, account_jwt(&KeyPair::new_operator(), &account, json!({}))),
        ),
        ("resolver_preload", preloading(&key, account_jwt(&account, &account, json!({})))),
        ("resolver_pinned_accounts", with(&|o| o.pinned_accounts.push(seed.clone()))),
        ("default_sentinel", with(&|o| o.default_sentinel = Some(Secret::new(&not_bearer)))),
        ("resolver", full(&|full| full.hard_delete = true)),
        ("resolver", full(&|full| full.limit = Some(0))),
        ("resolver", full(&|full| full.interval = Duration::MAX)),
    ] {
        assert_refused(option, &options, &seed);
    }
    let error = realm.options(&[]).validate(&Default::default()).unwrap_err();
    assert_eq!(error.option(), "system_account");
}

#[tokio::test]
async fn the_operator_and_the_resolver_cannot_be_reloaded() {
    let realm = Realm::new();
    let rig = realm.start(&[]).await;
    let mut full = realm.options(&[]);
    full.operator = full.operator.map(|o| o.full_resolver(FullResolver::new("jwts")));
    for (option, options) in [
        ("operator", Options::default()),
        ("operator", Realm::new().options(&[])),
        ("resolver", full),
    ] {
        assert_eq!(rig.auth.prepare(options, &rig.broker.options()).unwrap_err().option(), option);
    }
}

#[test]
fn debug_shows_no_secret() {
    let mut operator = Operator::default();
    operator.default_sentinel = Some(Secret::new("planted"));
    let mut options =
        Options::default().token("planted").user(User::password("a", "planted")).operator(operator);
    options.websocket.token = Some("planted".into());
    assert!(!format!("{options:#?}").contains("planted"));
}
