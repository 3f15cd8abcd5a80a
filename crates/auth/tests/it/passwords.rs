//! Tokens, passwords, nkeys and default users.

use futures_util::future::join_all;
use gnatwire_auth::{Creds, CredsError, Options, Secret, User, UserTable, Verifier};
use gnatwire_core::access::{Authenticator, ConnectionType, Login, Permissions, Rule};
use nkeys::KeyPair;
use serde_json::json;

use crate::mint::{Person, sign};
use crate::rig::{Rig, VIOLATION};

fn hash(password: &str) -> String {
    bcrypt::hash(password, 4).unwrap()
}

fn login(kind: ConnectionType, user: &str, password: &str, token: &str) -> Login {
    let mut login = Login::default();
    login.connection_type = kind;
    login.credentials.user = user.to_owned();
    login.credentials.password = Secret::new(password);
    login.credentials.token = Secret::new(token);
    login
}

#[tokio::test]
async fn without_options_nothing_is_asked() {
    let rig = Rig::start(Options::default()).await;
    assert!(rig.broker.authenticator().is_none());
    assert!(rig.login(|_| json!({})).await.is_ok());
}

#[tokio::test]
async fn only_the_token_itself_is_taken() {
    for stored in ["t0ken".to_owned(), hash("t0ken")] {
        let rig = Rig::start(Options::default().token(stored.as_str())).await;
        let wire = rig.login(|_| json!({"auth_token": "t0ken"})).await.unwrap();
        assert_eq!(wire.info["auth_required"], true);
        for wrong in ["", "t0ke", "t0ken ", "T0KEN", &hash("t0ken")] {
            assert_eq!(rig.login(|_| json!({"auth_token": wrong})).await.unwrap_err(), VIOLATION);
        }
    }
}

#[tokio::test]
async fn a_password_admits_its_own_user_to_its_own_account() {
    let hashed = hash("two");
    let options = Options::default()
        .user(User::password("a", "one").in_account("A"))
        .user(User::password("b", hashed.as_str()).in_account("B"));
    let rig = Rig::start(options).await;
    for (user, password, account) in [("a", "one", "A"), ("b", "two", "B")] {
        let grant = rig.judge(&login(ConnectionType::Standard, user, password, "")).await.unwrap();
        assert_eq!((&*grant.user, &*grant.account), (user, account));
    }
    for (user, password) in
        [("a", "two"), ("b", "one"), ("b", &hashed), ("A", "one"), ("c", ""), ("", ""), ("a", "")]
    {
        assert_eq!(rig.password(user, password).await.unwrap_err(), VIOLATION, "{user}");
    }
}

#[tokio::test]
async fn a_crowd_with_one_good_password_is_admitted_amid_a_flood_of_bad_ones() {
    let users = [User::password("a", hash("one")), User::password("b", hash("two"))];
    let table = UserTable::new(&users, Verifier::new(1.try_into().unwrap())).unwrap();
    let name = |n| if n % 2 == 0 { "a".to_owned() } else { format!("invented{n}") };
    let bad = (0..1100).map(|n| login(ConnectionType::Standard, &name(n), &n.to_string(), ""));
    let good = (0..2000).map(|_| login(ConnectionType::Standard, "b", "two", ""));
    let (bad, good): (Vec<_>, Vec<_>) = (bad.collect(), good.collect());
    let checked = std::cell::Cell::new(0);
    let flood = join_all(bad.iter().map(async |login| {
        assert!(table.authenticate(login).await.is_err());
        checked.set(checked.get() + 1);
    }));
    let crowd = join_all(good.iter().map(|login| table.authenticate(login)));
    tokio::select! {
        biased;
        _ = flood => panic!("the whole flood was checked first"),
        grants = crowd => assert!(grants.iter().all(Result::is_ok)),
    }
    // Those that found the queue full, and a few turns.
    assert!(checked.get() < 100, "{} went first", checked.get());
}

#[tokio::test]
async fn an_nkey_must_sign_this_connections_nonce() {
    let (key, other) = (KeyPair::new_user(), KeyPair::new_user());
    let rig = Rig::start(Options::default().user(User::nkey(key.public_key()))).await;
    let fields = |claimed: &KeyPair, sig: String| json!({"nkey": claimed.public_key(), "sig": sig});
    let first = rig.login(|nonce| fields(&key, sign(&key, nonce))).await.unwrap();
    let old = first.info["nonce"].as_str().unwrap();
    for refused in [
        rig.login(|_| fields(&key, sign(&key, old))).await,
        rig.login(|nonce| fields(&key, sign(&other, nonce))).await,
        rig.login(|nonce| fields(&other, sign(&other, nonce))).await,
        rig.login(|_| fields(&key, String::new())).await,
        rig.password(&key.public_key(), "").await,
    ] {
        assert_eq!(refused.unwrap_err(), VIOLATION);
    }

    let mut unchallenged = Login::default();
    unchallenged.credentials.nkey = key.public_key();
    unchallenged.credentials.signature = Secret::new(sign(&key, ""));
    assert!(rig.judge(&unchallenged).await.is_err());
}

#[tokio::test]
async fn default_users_are_for_clients_without_credentials_and_never_for_links() {
    use ConnectionType::{Leaf, LeafWebSocket, Standard, WebSocket};
    let base = Options::default().user(User::password("a", "one").in_account("A"));
    let mut anonymous = base.clone();
    anonymous.anonymous = true;
    for (options, account, required) in
        [(base.no_auth_user("a"), "A", false), (anonymous, "$G", true)]
    {
        let rig = Rig::start(options).await;
        assert_eq!(rig.authenticator().challenge(Standard).required, required);
        for kind in [Standard, WebSocket] {
            assert_eq!(rig.judge(&login(kind, "", "", "")).await.unwrap().account, account);
        }
        for kind in [Leaf, LeafWebSocket] {
            assert!(rig.authenticator().challenge(kind).required);
            assert!(rig.judge(&login(kind, "", "", "")).await.is_err());
        }
        for (user, password, token) in [("a", "", ""), ("", "x", ""), ("", "", "x")] {
            assert!(rig.judge(&login(Standard, user, password, token)).await.is_err());
        }
    }
}

#[tokio::test]
async fn connection_types_bind_the_default_user_too() {
    let user = User::password("a", "one").connection_types([ConnectionType::WebSocket]);
    let rig = Rig::start(Options::default().user(user).no_auth_user("a")).await;
    for (user, password) in [("a", "one"), ("", "")] {
        assert!(rig.judge(&login(ConnectionType::WebSocket, user, password, "")).await.is_ok());
        assert!(rig.judge(&login(ConnectionType::Standard, user, password, "")).await.is_err());
    }
}

#[tokio::test]
async fn the_websocket_listeners_own_authorization_holds_there_alone() {
    use ConnectionType::{LeafWebSocket, Standard, WebSocket};
    let mut options = Options::default();
    options.websocket.token = Some("ws".into());
    let rig = Rig::start(options.clone()).await;
    assert!(rig.judge(&login(Standard, "", "", "")).await.is_ok());
    assert!(rig.judge(&login(WebSocket, "", "", "")).await.is_err());

    rig.reload(options.token("tcp"));
    for (kind, right, wrong) in
        [(Standard, "tcp", "ws"), (WebSocket, "ws", "tcp"), (LeafWebSocket, "tcp", "ws")]
    {
        assert!(rig.judge(&login(kind, "", "", right)).await.is_ok());
        assert!(rig.judge(&login(kind, "", "", wrong)).await.is_err());
    }

    let mut options = Options::default().user(User::password("a", "one").in_account("A"));
    options.websocket.no_auth_user = Some("a".into());
    rig.reload(options);
    assert_eq!(rig.judge(&login(WebSocket, "", "", "")).await.unwrap().account, "A");
    assert!(rig.judge(&login(Standard, "", "", "")).await.is_err());
    assert!(rig.judge(&login(LeafWebSocket, "", "", "")).await.is_err());
}

#[tokio::test]
async fn a_reload_judges_open_connections_again() {
    let users = |second: &str, permissions: Permissions| {
        Options::default()
            .user(User::password("a", hash("one")).permissions(permissions))
            .user(User::password("b", second))
    };
    let rig = Rig::start(users("two", Permissions::default())).await;
    let mut kept = rig.password("a", "one").await.unwrap();
    let mut changed = rig.password("b", "two").await.unwrap();
    assert!(kept.may_publish("x").await);

    rig.reload(users("new", Permissions::default().publish(Rule::default().deny(["x"]).unwrap())));
    rig.broker.reviewed().await;
    assert_eq!(changed.line().await, VIOLATION);
    assert!(!kept.may_publish("x").await);

    rig.reload(Options::default());
    assert!(rig.login(|_| json!({})).await.is_ok());
}

#[test]
fn creds_are_read_from_a_file_or_a_seed_and_sign_only_nonces() {
    let Person { key, jwt } = Person::new(&KeyPair::new_account(), json!({}));
    let seed = key.seed().unwrap();
    let file = format!(
        "-----BEGIN NATS USER JWT-----\r\n{jwt}\r\n------END NATS USER JWT------\r\n\r\n\
         -----BEGIN USER NKEY SEED-----\r\n{seed}\r\n------END USER NKEY SEED------\r\n"
    );
    let creds = Creds::parse(&file).unwrap();
    assert_eq!(creds.jwt().unwrap().expose(), jwt);
    assert_eq!(creds.sign("nonce").expose(), sign(&key, "nonce"));
    assert_eq!(creds.sign(jwt.rsplit_once('.').unwrap().0).expose(), "");
    assert!(!format!("{creds:?}").contains(&seed));
    assert_eq!(Creds::parse(&seed).unwrap().public_key(), key.public_key());
    assert_eq!(Creds::parse(&jwt), Err(CredsError::NoSeed));
    assert_eq!(Creds::parse(&seed[..57]), Err(CredsError::BadSeed));
}
