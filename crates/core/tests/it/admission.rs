//! Letting connections in, and judging them again.

use std::time::{Duration, SystemTime};

use gnatwire_core::access::{Grant, Permissions, Rule};
use gnatwire_core::{Arrival, Broker, CloseReason};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout};

use crate::broker;
use crate::users::{account, accounts, set_users, waiting};
use crate::wire::{Wire, hello};

const REFUSED: [&str; 2] = ["-ERR 'Authorization Violation'", "closed"];

fn guarded() -> Broker {
    let broker = Broker::new(accounts([("A", account()), ("B", account())])).unwrap();
    set_users(&broker, [("a", Grant::new("A")), ("slow", Grant::new("A")), ("b", Grant::new("B"))]);
    broker
}

#[tokio::test(start_paused = true)]
async fn no_frame_has_an_effect_before_a_login() {
    let broker = guarded();
    let mut all = broker.client().subscribe(">").await.unwrap();
    let wrong = hello("nobody") + "PUB a 0\r\n\r\n";
    for first in [
        "PUB a 0\r\n\r\n",
        "PUB a 1000000\r\n",
        "HPUB a 12 12\r\nNATS/1.0\r\n\r\n\r\n",
        "SUB > 1\r\n",
        "PING\r\n",
        "PONG\r\n",
        "INFO {}\r\n",
        "GET / HTTP/1.1\r\n",
        "CONNECT {}\r\n",
        "CONNECT {\"account\":\"A\"}\r\n",
        &wrong,
        &(hello("nobody") + &hello("a")),
    ] {
        let (mut wire, info) = Wire::open(&broker).await;
        assert!(info.contains(r#""auth_required":true"#));
        assert_eq!(wire.ask(first).await, REFUSED, "{first:?}");
    }
    assert_eq!(waiting(&mut all).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn what_follows_connect_waits_for_the_verdict() {
    let broker = guarded();
    let (mut wire, _) = Wire::open(&broker).await;
    let frames = "CONNECT {\"user\":\"slow\"}\r\nSUB a 1\r\nPUB a 0\r\n\r\n";
    assert_eq!(wire.ask(frames).await, ["+OK", "+OK", "+OK", "MSG a 1 0"]);
    let [connection] = &broker.connections()[..] else { panic!() };
    assert_eq!((&*connection.account, &*connection.user), ("A", "slow"));
}

#[tokio::test(start_paused = true)]
async fn a_stranger_gets_two_seconds_and_a_few_kilobytes() {
    let broker = guarded();
    for start in [String::new(), "CONN".to_owned(), hello("undecided")] {
        let ((mut wire, _), began) = (Wire::open(&broker).await, Instant::now());
        wire.send(start).await;
        assert_eq!(wire.line().await, "-ERR 'Authentication Timeout'");
        assert_eq!(began.elapsed().as_secs(), 2);
    }

    let (mut wire, _) = Wire::open(&broker).await;
    let flood = [hello("undecided").into_bytes(), vec![b'x'; (64 + 8) << 10]].concat();
    assert!(timeout(Duration::from_secs(1), wire.0.write_all(&flood)).await.is_err());

    let (mut wire, _) = Wire::open(&broker).await;
    let endless = format!("CONNECT {}", "x".repeat(5000));
    assert_eq!(wire.ask(endless).await, ["-ERR 'maximum control line exceeded'", "closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_second_connect_cannot_change_the_user() {
    let broker = guarded();
    let mut wire = Wire::login(&broker, "a", "").await;
    assert_eq!(wire.ask(hello("a")).await, [""; 0]);
    assert_eq!(wire.ask(hello("b")).await, REFUSED);
}

#[tokio::test(start_paused = true)]
async fn accounts_do_not_share_subjects() {
    let broker = guarded();
    let mut a = Wire::login(&broker, "a", "SUB > 1\r\n").await;
    let mut b = Wire::login(&broker, "b", "SUB > 1\r\n").await;
    broker.client().publish("x", "").await.unwrap();
    broker.client_in("B").unwrap().publish("y", "").await.unwrap();
    assert_eq!(a.ask("PUB z 0\r\n\r\n").await, ["MSG z 1 0"]);
    assert_eq!(b.ask("").await, ["MSG y 1 0"]);
    assert!(broker.client_in("C").is_err());
}

#[tokio::test(start_paused = true)]
async fn a_grant_expires() {
    let (broker, mut grant) = (guarded(), Grant::new("A"));
    grant.expires = Some(SystemTime::now() + Duration::from_secs(60));
    set_users(&broker, [("a", grant)]);
    let (mut wire, began) = (Wire::login(&broker, "a", "").await, Instant::now());
    assert_eq!(wire.frame().await, "-ERR 'User Authentication Expired'");
    assert!((59..=60).contains(&began.elapsed().as_secs()));
}

#[tokio::test(start_paused = true)]
async fn open_connections_and_subscriptions_are_judged_again() {
    let broker = guarded();
    let mut kept = Wire::login(&broker, "a", "SUB x 1\r\nSUB y 2\r\nSUB * 3\r\n").await;
    let mut moved = Wire::login(&broker, "b", "").await;
    let mut removed = Wire::login(&broker, "slow", "").await;

    let no_x = Rule::default().deny(["x"]).unwrap();
    let tighter = Permissions::default().subscribe(no_x.clone()).publish(no_x);
    set_users(&broker, [("a", Grant::new("A").permissions(tighter)), ("b", Grant::new("A"))]);
    broker.reviewed().await;
    assert_eq!(broker.connections().len(), 1);
    broker.client_in("A").unwrap().publish("x", "").await.unwrap();
    assert_eq!(
        kept.ask("PUB x 0\r\n\r\n").await,
        [
            r#"-ERR 'Permissions Violation for Subscription to "x" (sid "1")'"#,
            r#"-ERR 'Permissions Violation for Publish to "x"'"#
        ]
    );
    assert_eq!(moved.line().await, REFUSED[0]);
    assert_eq!(removed.line().await, REFUSED[0]);

    set_users(&broker, [("a", Grant::new("A"))]);
    assert_eq!(kept.ask("PUB x 0\r\n\r\n").await, ["MSG x 3 0"]);
}

#[tokio::test(start_paused = true)]
async fn a_review_may_take_a_minute() {
    let broker = broker(|_| {});
    let mut wire = Wire::login(&broker, "undecided", "").await;
    set_users(&broker, []);
    let began = Instant::now();
    assert_eq!(wire.frame().await, "-ERR 'Authentication Timeout'");
    assert_eq!(began.elapsed().as_secs(), 60);
}

#[tokio::test(start_paused = true)]
async fn turning_authentication_on_keeps_only_those_who_brought_credentials() {
    let broker = broker(|_| {});
    let mut known = Wire::login(&broker, "a", "").await;
    let mut unknown = Wire::login(&broker, "", "").await;
    set_users(&broker, [("a", Grant::default())]);
    known.sync().await;
    assert_eq!(unknown.line().await, REFUSED[0]);
}

#[tokio::test(start_paused = true)]
async fn an_accounts_limits_hold_and_can_be_reloaded() {
    let broker = guarded();
    let mut first = Wire::login(&broker, "a", "SUB a 1\r\n").await;
    let mut second = Wire::login(&broker, "a", "").await;
    let mut other = Wire::login(&broker, "b", "").await;
    let in_process = broker.client_in("B").unwrap();

    let mut limited = account();
    (limited.max_connections, limited.max_subscriptions) = (Some(1), Some(1));
    limited.max_payload = Some(3);
    broker.reload(accounts([("A", limited)])).unwrap();
    let full = "-ERR 'maximum account active connections exceeded'";
    assert_eq!(second.line().await, full);
    assert_eq!(other.line().await, REFUSED[0]);
    assert!(in_process.publish("a", "").await.is_err());
    assert_eq!(Wire::open(&broker).await.0.ask(hello("a")).await, [full, "closed"]);

    assert!(broker.client_in("A").unwrap().publish("b", "four").await.is_err());
    assert_eq!(first.ask("SUB b 2\r\n").await, ["-ERR 'maximum subscriptions exceeded'"]);
    assert_eq!(first.ask("PUB b 4\r\n").await, ["-ERR 'Maximum Payload Violation'", "closed"]);
    Wire::login(&broker, "a", "").await;
}

#[tokio::test(start_paused = true)]
async fn a_handshake_holds_a_place_among_the_connections() {
    let broker = broker(|options| options.max_connections = 1);
    let greeting = broker.greet(Arrival::default());
    assert!(greeting.is_admitted() && !broker.greet(Arrival::default()).is_admitted());
    greeting.fail(CloseReason::TlsHandshake);
    assert_eq!(broker.closed_connections()[0].closed.unwrap().1, CloseReason::TlsHandshake);
    Wire::login(&broker, "", "").await;
}

#[tokio::test(start_paused = true)]
async fn long_subscriptions_are_refused_by_their_memory_until_some_end() {
    let broker = broker(|options| options.max_subscriptions = 10_000.try_into().ok());
    let mut client = Wire::login(&broker, "", "").await;
    let subscribe = |sid: usize| format!("SUB {}a {sid}\r\n", "a.".repeat(254));
    let refusals = client.ask(String::from_iter((0..2_000).map(subscribe))).await;
    assert_eq!(refusals, ["-ERR 'maximum subscriptions exceeded'"; 17]);
    assert!(client.ask(format!("UNSUB 0\r\n{}", subscribe(0))).await.is_empty());
}
