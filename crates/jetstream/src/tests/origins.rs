//! What is trusted, and what is held back, by where a message comes from.

use gnatwire_core::Filter;
use gnatwire_core::accounts::{Export, Import};
use gnatwire_core::routing::{Envelope, Kind, Origin};
use gnatwire_proto::{MessageRef, Token};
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
fn a_link_is_not_held_through_an_import_either() {
    let mut machine = Machine::with_accounts(&["A", "B"]);
    let (accounts, subject) = (&mut machine.broker.accounts, Filter::new("S.>").unwrap());
    accounts.get_mut("A").unwrap().exports.push(Export::stream(subject.clone()));
    accounts.get_mut("B").unwrap().imports.push(Import::stream("A", subject));
    let rig = machine.start();
    rig.on("B").create("S", json!({"storage": "memory", "max_msgs": 1}));
    let payload = vec![0; 1 << 20];
    rig.on("A");
    assert!((0..40).all(|_| rig.send_as(Kind::Leaf, "S.a", "inbox.a", "", &payload).is_none()));
    assert!(rig.send("S.a", "", &payload).is_some());
    rig.settle();
    assert_eq!(rig.on("B").state("S")["last_seq"], 33);
}

#[test]
fn consumers_deliver_to_interest_that_only_a_link_has_while_it_lasts() {
    for link in LINKS {
        let rig = Machine::new(1).start();
        rig.create("S", json!({}));
        rig.consume("S", "pull");
        let config = json!({"durable_name": "push", "deliver_subject": "far.push"});
        rig.api("CONSUMER.CREATE.S.push", json!({"stream_name": "S", "config": config}));
        for text in ["a", "b"] {
            rig.publish("S.a", text);
            let far = [rig.attach(link, "far.push"), rig.attach(link, "far.pull.*")];
            rig.send_as(link, "$JS.API.CONSUMER.MSG.NEXT.S.pull", "far.pull.1", "", b"5");
            let delivered: Vec<_> = rig.settle().into_iter().map(|it| it.payload).collect();
            assert_eq!(delivered, [text; 2], "{link:?}");
            drop(far);
            rig.settle();
        }
    }
}

#[test]
fn a_delivery_from_elsewhere_is_stored_under_the_subject_that_it_was_sent_to() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    let (subject, route) = (Token::new(b"S.other").unwrap(), Token::new(b"S.mine").unwrap());
    let message = MessageRef { subject, reply: None, headers: &[], payload: &[] };
    for origin in [Kind::Import, Kind::Service].into_iter().chain(LINKS) {
        rig.account()
            .batch(Origin::new(origin))
            .publish(&Envelope::borrowed(message).routed_to(route));
    }
    let info = rig.api("STREAM.INFO.S", json!({"subjects_filter": ">"}));
    assert_eq!(info["state"]["subjects"], json!({"S.mine": 6}));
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
