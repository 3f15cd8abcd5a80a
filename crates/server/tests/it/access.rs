//! Accounts and authentication, set up through the builder.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_nats::ConnectOptions;
use futures_util::StreamExt;
use gnatwire::access::{Authenticator, Denial, Grant, Login, Permissions, Rule, async_trait};
use gnatwire::accounts::{AccountOptions, Export, Import};
use gnatwire::auth::{self, User};
use gnatwire::{Filter, ReloadError, Server, ServerBuilder, StartError};
use serde_json::json;

use crate::monitoring::{assert_has, get, get_json};
use crate::{eventually, listening};

async fn login(server: &Server, user: &str, password: &str) -> Option<async_nats::Client> {
    let options = ConnectOptions::with_user_and_password(user.into(), password.into());
    options.max_reconnects(1).connect(server.url().unwrap()).await.ok()
}

fn two_accounts(users: impl IntoIterator<Item = User>) -> ServerBuilder {
    let price = Filter::new("price").unwrap();
    listening()
        .account("SHOP", AccountOptions::default().export(Export::service(price.clone())))
        .account("WEB", AccountOptions::default().import(Import::service("SHOP", price)))
        .auth(users.into_iter().fold(auth::Options::default(), auth::Options::user))
}

fn visitor() -> User {
    User::password("visitor", "planted-secret").in_account("WEB")
}

#[tokio::test]
async fn a_socket_client_calls_an_in_process_service_of_another_account() {
    let server = two_accounts([visitor()]).start().await.unwrap();
    let shop = server.client_in("SHOP").unwrap();
    let mut requests = shop.subscribe("price").await.unwrap();
    let client = login(&server, "visitor", "planted-secret").await.unwrap();
    let answer = async { shop.respond(&requests.next().await.unwrap().unwrap(), "9").await };
    let (reply, answered) = tokio::join!(client.request("price", "".into()), answer);
    assert_eq!((reply.unwrap().payload, answered), ("9".into(), Ok(())));
    assert!(login(&server, "visitor", "wrong").await.is_none());
}

#[tokio::test]
async fn a_reload_is_in_force_when_it_returns_and_a_refused_one_changes_nothing() {
    let other = || User::password("other", "x").in_account("WEB");
    let server = two_accounts([visitor(), other()]).start().await.unwrap();
    let client = login(&server, "visitor", "planted-secret").await.unwrap();
    let _other = login(&server, "other", "x").await.unwrap();
    let mut news = client.subscribe("news.*").await.unwrap();
    crate::sync(&client).await;

    let elsewhere = server.reload(two_accounts([other()]).listen("127.0.0.1:1")).await;
    assert!(matches!(elsewhere, Err(ReloadError::Fixed("listen"))));
    let homeless = server.reload(two_accounts([other().in_account("NONE")])).await;
    assert!(homeless.unwrap_err().to_string().contains("NONE"));
    assert_eq!(server.connections().len(), 2);

    let no_gossip =
        Permissions::default().subscribe(Rule::default().deny(["news.gossip"]).unwrap());
    server.reload(two_accounts([visitor().permissions(no_gossip)])).await.unwrap();
    assert!(server.connections().iter().all(|connection| connection.user != "other"));
    for subject in ["news.gossip", "news.weather"] {
        server.client_in("WEB").unwrap().publish(subject, "").await.unwrap();
    }
    assert_eq!(news.next().await.unwrap().subject.as_str(), "news.weather");
}

struct Switch(Arc<AtomicBool>);

#[async_trait]
impl Authenticator for Switch {
    async fn authenticate(&self, login: &Login) -> Result<Grant, Denial> {
        tokio::task::yield_now().await;
        match self.0.load(Ordering::Relaxed) {
            true => Ok(Grant::default().user(&login.credentials.user)),
            false => Err(Denial::Revoked),
        }
    }
}

#[tokio::test]
async fn a_programs_own_authenticator_decides_and_can_change_its_mind() {
    let is_open = Arc::new(AtomicBool::new(true));
    let server = listening().authenticator(Switch(Arc::clone(&is_open))).start().await.unwrap();
    let _client = login(&server, "anybody", "").await.unwrap();
    server.reload(server.settings()).await.unwrap();
    assert_eq!(server.connections()[0].user, "anybody");
    assert!(matches!(server.reload(listening()).await, Err(ReloadError::Fixed(_))));

    is_open.store(false, Ordering::Relaxed);
    server.recheck().await;
    assert!(server.connections().iter().all(|connection| connection.user.is_empty()));

    let both = two_accounts([visitor()]).authenticator(Switch(is_open)).start().await;
    assert!(matches!(both, Err(StartError::TwoAuthenticators)));
}

#[tokio::test]
async fn monitoring_shows_who_is_connected_and_no_secret() {
    let server = two_accounts([visitor()]).monitor("127.0.0.1:0").start().await.unwrap();
    let _client = login(&server, "visitor", "planted-secret").await.unwrap();
    assert!(login(&server, "visitor", "planted-mistake").await.is_none());
    let token = ConnectOptions::with_token("planted-token".into());
    assert!(token.connect(server.url().unwrap()).await.is_err());
    eventually(|| server.connections().len() == 1).await;

    let connection = &get_json(&server, "/connz?auth=1&acc=WEB").await["connections"][0];
    assert_has(connection, json!({"authorized_user": "visitor", "account": "WEB"}));
    assert_eq!(get_json(&server, "/connz?acc=SHOP").await["total"], 0);
    assert_eq!(get_json(&server, "/varz").await["auth_required"], true);
    for path in get(&server, "/").await.1.lines() {
        let (status, body) = get(&server, &format!("{path}?auth=1&state=all&subs=1")).await;
        assert!(status == 200 && !body.contains("planted"), "{body}");
    }
    assert!(!format!("{server:?} {:?}", server.settings()).contains("planted"));
}

#[tokio::test]
async fn a_file_without_users_leaves_those_that_the_program_has_set() {
    let open = gnatwire::Config::parse("listen: 127.0.0.1:-1").unwrap();
    let users = auth::Options::default().user(User::password("u", "p"));
    let server = Server::builder().auth(users).config(&open).start().await.unwrap();
    assert!(login(&server, "u", "wrong").await.is_none());
}

#[tokio::test]
async fn a_first_account_does_not_take_the_default_accounts_streams_away() {
    use gnatwire::jetstream::{Options, StreamConfig};
    let server = Server::builder().jetstream(Options::temporary()).start().await.unwrap();
    let jetstream = server.jetstream().unwrap();
    jetstream.create_stream(StreamConfig::new("S")).await.unwrap();
    for name in ["A", "B"] {
        server.reload(server.settings().account(name, AccountOptions::default())).await.unwrap();
        assert_eq!(jetstream.stream_names().await.unwrap(), ["S"]);
    }
}
