//! Who is let in, and for how long.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use gnatwire_auth::User;
use gnatwire_cluster::leaf::Credentials;
use gnatwire_core::access::{
    Authenticator, ConnectionType, Denial, Grant, Login, Permissions, Rule, Secret, async_trait,
};

use super::*;

/// Gives every login the verdict that the test has set, and keeps the last one.
struct Oracle(Mutex<Result<Grant, Denial>>, Mutex<Login>);

#[async_trait]
impl Authenticator for Oracle {
    async fn authenticate(&self, login: &Login) -> Result<Grant, Denial> {
        login.clone_into(&mut self.1.lock().unwrap());
        self.0.lock().unwrap().clone()
    }
}

async fn judged_hub(grant: Grant) -> (Node, Arc<Oracle>) {
    let hub = server("hub", listening()).await;
    let oracle = Arc::new(Oracle(Mutex::new(Ok(grant)), Mutex::default()));
    hub.broker.set_authenticator(Some(oracle.clone()));
    (hub, oracle)
}

#[tokio::test]
async fn a_password_in_the_url_or_the_settings_is_checked() {
    let hub = server("hub", listening().user(User::password("u", "p"))).await;
    let mut url = hub.links.leaf_url().unwrap();
    (url.user, url.password) = ("u".to_owned(), "p".to_owned());
    leaf("in-url", Remote::new(url)).await;
    for remote in [to(&hub), to(&hub).password("u", "wrong"), to(&hub).password("other", "p")] {
        let mut stranger = server("stranger", dialling(remote)).await;
        assert_eq!(dial_failure(&mut stranger).await, says("Authorization Violation"));
    }
}

#[tokio::test]
async fn a_seed_signs_the_nonce_and_its_file_is_read_for_each_dial() {
    let (right, wrong) = (nkeys::KeyPair::new_user(), nkeys::KeyPair::new_user());
    let hub = server("hub", listening().user(User::nkey(right.public_key()))).await;
    leaf("in-memory", to(&hub).credentials(Credentials::memory(right.seed().unwrap()))).await;

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, wrong.seed().unwrap()).unwrap();
    let remote = to(&hub).credentials(Credentials::File(file.path().into()));
    let mut leaf = server("in-file", dialling(remote)).await;
    assert_eq!(dial_failure(&mut leaf).await, says("Authorization Violation"));
    std::fs::write(&file, right.seed().unwrap()).unwrap();
    soon(leaf.links.wait_for_remotes()).await;
}

#[tokio::test]
async fn without_users_of_its_own_a_hub_asks_the_brokers_authenticator() {
    let (hub, oracle) = judged_hub(Grant::new("A")).await;
    let _leaf = leaf("leaf", to(&hub).credentials(Credentials::Token(Secret::new("t")))).await;
    let login = oracle.1.lock().unwrap().clone();
    assert_eq!(
        (login.connection_type, login.credentials.token.expose()),
        (ConnectionType::Leaf, "t")
    );
    assert_eq!(leaf_links(&hub)[0].peer.account.as_deref(), Some("A"));
}

#[tokio::test]
async fn the_user_for_clients_without_credentials_is_not_for_leaves() {
    let hub = server("hub", listening()).await;
    let options = gnatwire_auth::Options::default().user(User::password("guest", "g"));
    let key = gnatwire_auth::ServerKey::generate();
    let _auth =
        gnatwire_auth::Auth::start(&hub.broker, options.no_auth_user("guest"), key).await.unwrap();
    let mut stranger = server("stranger", dialling(to(&hub))).await;
    assert_eq!(dial_failure(&mut stranger).await, says("Authorization Violation"));
    leaf("guest", to(&hub).password("guest", "g")).await;
}

#[tokio::test]
async fn a_link_ends_when_its_grant_expires() {
    let (hub, oracle) = judged_hub(Grant::default()).await;
    let mut leaf = leaf("leaf", to(&hub)).await;
    let soon = SystemTime::now() + Duration::from_millis(100);
    oracle.0.lock().unwrap().as_mut().unwrap().expires = Some(soon);
    hub.broker.recheck();
    assert_eq!(link_down(&mut leaf).await, says("User Authentication Expired"));
    assert_eq!(dial_failure(&mut leaf).await, says("User Authentication Expired"));
}

#[tokio::test]
async fn a_review_keeps_narrows_or_ends_a_link() {
    let (hub, oracle) = judged_hub(Grant::default()).await;
    let mut leaf = leaf("leaf", to(&hub)).await;
    let first = leaf_links(&hub)[0].peer.link;
    hub.broker.recheck();
    assert_eq!(crossing(&leaf, &hub, &["x", "y"]).await, ["x", "y"]);
    assert_eq!(leaf_links(&hub)[0].peer.link, first);

    let narrow = Permissions::default().publish(Rule::default().deny(["x"]).unwrap());
    *oracle.0.lock().unwrap() = Ok(Grant::default().permissions(narrow));
    hub.broker.recheck();
    link_down(&mut leaf).await;
    assert_eq!(crossing(&leaf, &hub, &["x", "y"]).await, ["y"]);

    *oracle.0.lock().unwrap() = Err(Denial::Revoked);
    hub.broker.recheck();
    assert_eq!(link_down(&mut leaf).await, says("User Authentication Revoked"));
}

#[tokio::test]
async fn a_reload_that_changes_the_password_ends_the_link_until_the_leaf_has_it_too() {
    let mut hub = server("hub", listening().user(User::password("u", "old"))).await;
    let mut leaf = leaf("leaf", to(&hub).password("u", "old")).await;
    hub.reload(|options| options.leaf.users = vec![User::password("u", "new")]);
    assert_eq!(link_down(&mut leaf).await, says("Authorization Violation"));
    let renewed = to(&hub).password("u", "new");
    leaf.reload(|options| options.leaf.remotes = vec![renewed]);
    assert_eq!(crossing(&leaf, &hub, &["x"]).await, ["x"]);
}

#[tokio::test]
async fn a_leaf_is_held_to_its_max_payload() {
    let mut grant = Grant::default();
    grant.max_payload = Some(3);
    let (hub, _oracle) = judged_hub(grant).await;
    let mut leaf = admitted(&hub, r#""name":"l""#).await;
    let mut all = subscribe(&hub, ">").await;
    leaf.send("LMSG large 4\n1234\nLMSG small 3\n123\n").await;
    leaf.find(|line| line == "-ERR 'Maximum Payload Violation on \"large\"'").await;
    assert_eq!(next(&mut all).await.subject.to_string(), "small");
}

#[tokio::test]
async fn a_subscription_beyond_the_limit_is_refused_and_the_link_stays() {
    let mut grant = Grant::default();
    grant.max_subscriptions = Some(2);
    let (mut hub, _oracle) = judged_hub(grant).await;
    let mut leaf = admitted(&hub, r#""name":"l""#).await;
    leaf.send("LS+ a\nLS+ b q 1\nLS+ c\n").await;
    leaf.find(|line| line == "-ERR 'maximum subscriptions exceeded by \"c\"'").await;
    leaf.exchange("LS+ b q 2\nLS- a\nLS+ d\nLS+ $LDS.x\n").await;
    assert_eq!(hub.interest(), ["$G $LDS.x", "$G b q 2", "$G d"]);

    leaf.send(&String::from_iter((0..1024).map(|n| format!("LS+ $LDS.{n}\n")))).await;
    assert_eq!(link_down(&mut hub).await, Reason::TooMuchInterest);
}

#[tokio::test]
async fn long_subscriptions_are_refused_by_their_memory_until_some_end() {
    let mut grant = Grant::default();
    grant.max_subscriptions = Some(100);
    let (hub, _oracle) = judged_hub(grant).await;
    let mut leaf = admitted(&hub, r#""name":"l""#).await;
    let long = |last: usize| format!("{}{last}", "a.".repeat(32_000));
    leaf.send(&String::from_iter((0..16).map(|last| format!("LS+ {}\n", long(last))))).await;
    leaf.send("LS+ b\n").await;
    leaf.find(|line| line == "-ERR 'maximum subscriptions exceeded by \"b\"'").await;
    leaf.exchange(&format!("LS+ $LDS.x\nLS- {}\nLS+ c\n", long(0))).await;
    assert!(["$G $LDS.x", "$G c"].iter().all(|one| hub.interest().contains(&one.to_string())));
}

#[tokio::test]
async fn a_leafs_subjects_are_bounded_by_max_control_line() {
    let hub = server("hub", listening()).await;
    let mut leaf = admitted(&hub, r#""name":"l""#).await;
    let (mut all, long) = (subscribe(&hub, ">").await, "x".repeat(16 * 4096 + 1));
    let subscriptions = format!("LS+ {long}\nLS+ a {long} 1\nLS+ short\n");
    leaf.exchange(&format!("{subscriptions}LMSG {long} 0\n\nLMSG a {long} 0\n\nLMSG b 0\n\n"))
        .await;
    assert_eq!((wanted(&hub), arrived(&mut all).await), (vec!["short".into()], vec!["b".into()]));
}
