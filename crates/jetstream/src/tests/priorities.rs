//! Priority groups, and resetting a consumer.

use std::time::Duration;

use gnatwire_core::Message;
use gnatwire_core::routing::Kind;
use serde_json::{Value, json};

use super::rig::{Machine, Rig, assert_ok, error_code, sequence};

fn with_policy(policy: &str) -> Rig {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    let config = json!({
        "durable_name": "c", "ack_policy": "explicit", "ack_wait": 3_600_000_000_000_u64,
        "priority_policy": policy, "priority_groups": ["g"],
    });
    assert_ok(&rig.api("CONSUMER.CREATE.S.c", json!({"stream_name": "S", "config": config})));
    rig
}

fn pull(rig: &Rig, mut request: Value) -> Vec<Message> {
    request["group"] = "g".into();
    let request = request.to_string();
    rig.send_as(
        Kind::Client,
        "$JS.API.CONSUMER.MSG.NEXT.S.c",
        "inbox.pull",
        "",
        request.as_bytes(),
    );
    rig.settle()
}

/// The deliveries that a publish causes.
fn publish(rig: &Rig) -> Vec<Message> {
    rig.send("S.a", "", b"");
    rig.settle().into_iter().filter(|message| message.reply.is_some()).collect()
}

fn info(rig: &Rig) -> Value {
    rig.api("CONSUMER.INFO.S.c", json!({}))
}

#[test]
fn an_overflow_pull_is_served_only_while_there_is_a_backlog() {
    let rig = with_policy("overflow");
    assert_eq!(pull(&rig, json!({"batch": 9, "min_pending": 3})), []);
    assert_eq!([(); 4].map(|()| publish(&rig).len()), [0, 0, 1, 1]);
    assert_eq!(pull(&rig, json!({"batch": 1, "min_ack_pending": 3})), []);
    assert_eq!(pull(&rig, json!({"batch": 1})).iter().map(sequence).collect::<Vec<_>>(), [3, 4]);
}

#[test]
fn the_lowest_priority_is_served_first() {
    let rig = with_policy("prioritized");
    for (batch, priority) in [(5, 7), (2, 1), (1, 3)] {
        pull(&rig, json!({"batch": batch, "priority": priority}));
    }
    let waiting = [(); 4].map(|()| (publish(&rig), info(&rig)["num_waiting"].take()).1);
    assert_eq!(waiting, [3, 2, 1, 1]);
}

#[test]
fn pulls_that_come_together_are_served_by_priority() {
    let rig = with_policy("prioritized");
    publish(&rig);
    for (batch, priority) in [(5, 1), (1, 0)] {
        let request = json!({"batch": batch, "priority": priority, "group": "g"}).to_string();
        let next = "$JS.API.CONSUMER.MSG.NEXT.S.c";
        rig.send_as(Kind::Client, next, "inbox.pull", "", request.as_bytes());
    }
    assert_eq!(rig.settle().len(), 1);
    assert_eq!(info(&rig)["num_waiting"], 1);
}

#[test]
fn a_pinned_client_gets_all_until_it_stays_away_or_is_unpinned() {
    let rig = with_policy("pinned_client");
    let pin = |deliveries: &[Message]| {
        deliveries.last().unwrap().headers.get("Nats-Pin-Id").unwrap().to_owned()
    };
    [1, 9].into_iter().for_each(|batch| drop(pull(&rig, json!({"batch": batch}))));
    let first = pin(&publish(&rig));
    assert_eq!(publish(&rig), []);
    rig.pass(Duration::from_secs(100));
    assert_eq!(pin(&pull(&rig, json!({"id": first}))), first);
    assert_eq!(pull(&rig, json!({"id": "other"}))[0].headers.status(), Some(423));
    assert_eq!((publish(&rig), rig.pass(Duration::from_secs(119))), (vec![], vec![]));

    let second = pin(&rig.pass(Duration::from_secs(1)));
    assert!(second != first && info(&rig)["priority_groups"][0]["pinned_client_id"] == second);
    rig.send("$JS.API.CONSUMER.UNPIN.S.c", "", br#"{"group":"g"}"#);
    assert!(rig.settle().iter().any(|it| it.headers.status() == Some(423)));
    assert_eq!(info(&rig)["priority_groups"][0]["pinned_client_id"], Value::Null);
}

#[test]
fn a_reset_is_durable_and_frees_what_it_passes_on_an_interest_stream() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({"retention": "interest"}));
    rig.consume("S", "c");
    (0..5).for_each(|_| drop(publish(&rig)));
    assert!(rig.ack(&rig.fetch("S", "c", 3)[0]));
    assert_eq!(rig.api("CONSUMER.RESET.S.c", json!({}))["reset_seq"], 2);
    assert_eq!(sequence(&rig.fetch("S", "c", 1)[0]), 2);
    assert_eq!(error_code(&rig.api("CONSUMER.RESET.S.c", json!({"seq": u64::MAX}))), Some(10204));
    assert_ok(&rig.api("CONSUMER.RESET.S.c", json!({"seq": 4})));
    rig.crash();
    let rig = machine.start();
    assert_eq!(rig.state("S")["first_seq"], 4);
    assert_eq!(rig.fetch("S", "c", 9).iter().map(sequence).collect::<Vec<_>>(), [4, 5]);
}
