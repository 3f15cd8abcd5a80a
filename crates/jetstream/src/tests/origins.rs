//! What is trusted, and what is held back, by where a message comes from.

use gnatwire_core::routing::Kind;
use serde_json::json;

use super::rig::{Machine, body, error_code};

const LINKS: [Kind; 4] = [Kind::Route, Kind::Gateway, Kind::Leaf, Kind::Hub];

#[test]
fn a_link_is_refused_early_and_never_held() {
    for link in LINKS {
        let rig = Machine::new(1).start();
        rig.create("S", json!({"storage": "memory", "max_msgs": 1}));
        let payload = vec![0; 1 << 20];
        assert!((0..40).all(|_| rig.send_as(link, "S.a", "inbox.link", "", &payload).is_none()));
        let refused: Vec<_> =
            rig.received().iter().map(|it| body(it)["error"]["code"].take()).collect();
        assert_eq!(refused, [429; 8]);

        assert!((0..32).all(|_| rig.send("S.a", "", &payload).is_some()), "a client is held");
        assert!(rig.send_as(link, "$JS.API.STREAM.INFO.S", "inbox.link", "", b"").is_none());
        let answers = rig.settle();
        assert!(answers.iter().all(|answer| error_code(&body(answer)).is_none()));
        assert_eq!(body(&answers[64])["state"]["last_seq"], 64);
    }
}

#[test]
fn who_asked_is_not_stored() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    rig.consume("S", "c");
    for origin in [Kind::Client, Kind::Service, Kind::Route] {
        rig.send_as(origin, "S.a", "inbox.a", "Nats-Request-Info: {}", b"");
        rig.send_as(origin, "S.a", "inbox.a", "A: b\r\nNats-Request-Info: {}", b"");
        rig.settle();
        let headers: Vec<_> = rig.fetch("S", "c", 2).into_iter().map(|it| it.headers).collect();
        assert!(headers[0].is_empty() && headers[1].get("A").is_some(), "{headers:?}");
        assert!(headers[1].get("Nats-Request-Info").is_none());
    }
}

#[test]
fn the_audit_believes_only_a_server_about_who_asked() {
    let rig = Machine::new(1).start();
    rig.listen("$JS.EVENT.ADVISORY.API");
    for (origin, account) in [
        (Kind::Service, "other"),
        (Kind::Route, "other"),
        (Kind::Client, "$G"),
        (Kind::Import, "$G"),
        (Kind::Leaf, "$G"),
    ] {
        rig.send_as(
            origin,
            "$JS.API.INFO",
            "inbox.a",
            r#"Nats-Request-Info: {"acc":"other"}"#,
            b"",
        );
        assert_eq!(body(&rig.settle()[1])["client"], json!({"acc": account}), "{origin:?}");
    }
}

#[test]
fn a_link_is_not_told_that_an_account_has_no_jetstream() {
    let rig = Machine::with_accounts(&["A"]).start();
    for link in LINKS {
        rig.send_as(link, "$JS.API.INFO", "inbox.a", "", b"");
        assert_eq!(rig.settle(), []);
    }
}

#[test]
fn an_account_without_jetstream_leaves_the_answer_to_its_hub() {
    let rig = Machine::with_accounts(&["A"]).start();
    let hub = rig.attach(Kind::Hub, "$JS.API.>");
    rig.send("$JS.API.INFO", "", b"");
    assert_eq!(
        rig.settle().iter().map(|it| it.subject.as_str()).collect::<Vec<_>>(),
        ["$JS.API.INFO"]
    );
    drop(hub);
    assert_eq!(error_code(&rig.api("INFO", json!({}))), Some(10039));
}

#[test]
fn only_a_stream_of_the_account_can_settle_or_send_a_dead_letter() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"retention": "workqueue"}));
    let metadata = json!({"gnatwire.dead_letter": "DEAD"});
    let config = json!({"durable_name": "c", "ack_policy": "explicit", "metadata": metadata});
    rig.api("CONSUMER.CREATE.S.c", json!({"stream_name": "S", "config": config}));
    rig.listen("DEAD.>");
    rig.publish("S.a", "x");
    rig.send(rig.fetch("S", "c", 1)[0].reply.as_ref().unwrap(), "", b"+TERM");
    let letter = rig.settle().into_iter().find(|it| it.subject.starts_with("DEAD.")).unwrap();
    let postmark = letter.reply.unwrap();
    rig.create("DEAD", json!({}));

    let strangers = [Kind::Client, Kind::Import, Kind::Service].into_iter().chain(LINKS);
    for (origin, count) in strangers.zip(1..) {
        rig.send_as(origin, &postmark, "$JS.LETTER", "", b"");
        rig.send_as(origin, &letter.subject, &postmark, "", b"forged");
        rig.settle();
        assert_eq!(
            (&rig.state("S")["messages"], &rig.state("DEAD")["messages"]),
            (&json!(1), &json!(count))
        );
    }
    rig.send_as(Kind::Internal, &postmark, "$JS.LETTER", "", b"");
    rig.settle();
    assert_eq!(rig.state("S")["messages"], 0);
}
