//! More work than the server can do, and work that would feed on itself.

use std::time::Duration;

use gnatwire_core::routing::Pressure;
use serde_json::json;

use super::rig::{Machine, assert_ok, body, error_code};

#[test]
fn a_flood_is_held_back_then_refused_and_every_publish_is_answered() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"storage": "memory", "max_msgs": 1}));
    let payload = vec![0; 1 << 20];
    let stalls: Vec<_> = (0..70).map(|_| rig.send("S.a", "", &payload)).collect();
    assert_eq!(stalls.iter().position(Option::is_some), Some(2), "publishers are held from 3 MiB");
    assert!(stalls[2..].iter().all(|stall| stall.as_ref().is_some_and(|stall| !stall.is_over())));

    let refused = rig.received();
    assert_eq!(refused.len(), 6, "the queue ends at 64 MiB");
    assert!(refused.iter().all(|answer| error_code(&body(answer)) == Some(10167)));
    rig.send("$JS.API.STREAM.INFO.S", "", b"");

    let answers = rig.settle();
    assert!(stalls.iter().flatten().all(|stall| stall.is_over()));
    assert!(answers.iter().zip(1..=64).all(|(answer, seq)| body(answer)["seq"] == seq));
    assert_eq!(body(&answers[64])["state"]["last_seq"], 64, "requests still have room");
}

#[test]
fn a_flood_of_api_requests_is_refused_past_its_queue() {
    let rig = Machine::new(1).start();
    (0..10_005).for_each(|_| drop(rig.send("$JS.API.STREAM.NAMES", "", b"")));
    let refused: Vec<_> = rig.received().iter().map(|answer| error_code(&body(answer))).collect();
    assert_eq!(refused, [Some(10167); 5]);
    assert_eq!(rig.settle().len(), 10_000);
}

#[test]
fn a_slow_receiver_holds_back_deliveries_and_not_publishes() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"storage": "memory"}));
    (0..10).for_each(|_| assert_ok(&rig.publish("S.a", &"x".repeat(1 << 20))));
    rig.consume("S", "c");

    *rig.tap.pressure.lock() = Some(Pressure::default());
    rig.send("$JS.API.CONSUMER.MSG.NEXT.S.c", "", b"10");
    assert_eq!(rig.settle().len(), 2);
    assert_eq!(rig.pass(Duration::from_millis(10)), []);
    assert_eq!(rig.publish("S.a", "x")["seq"], 11);

    *rig.tap.pressure.lock() = None;
    assert_eq!(rig.pass(Duration::from_millis(10)).len(), 8);
}

#[test]
fn a_stream_does_not_store_what_it_delivers() {
    let rig = Machine::new(1).start();
    assert_ok(&rig.api("STREAM.CREATE.S", json!({"name": "S", "subjects": ["S.>", "inbox.>"]})));
    rig.publish("S.a", "x");
    assert_ok(&rig.consume("S", "c"));
    let before = rig.state("S")["messages"].clone();
    assert_eq!(before, rig.fetch("S", "c", 100).len());
    assert_eq!(rig.state("S")["messages"], before);
}

#[test]
fn streams_that_republish_to_each_other_come_to_rest() {
    let rig = Machine::new(1).start();
    for (name, other) in [("A", "B"), ("B", "A")] {
        let republish = json!({"src": format!("{name}.>"), "dest": format!("{other}.>")});
        rig.create(name, json!({"storage": "memory", "max_msgs": 1, "republish": republish}));
    }
    assert_ok(&rig.publish("A.x", "round and round"));
    assert!((2..1000).contains(&rig.state("B")["last_seq"].as_u64().unwrap()));
}

#[test]
fn full_duplicate_windows_refuse_new_ids_and_forget_none() {
    let mut machine = Machine::new(1);
    machine.options.max_duplicate_bytes = 3 * 19;
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.create("T", json!({}));
    let publish = |subject, id| rig.request(subject, &format!("Nats-Msg-Id: {id}"), "");
    for (subject, id) in [("S.a", 1), ("S.a", 2), ("T.a", 3)] {
        assert_ok(&publish(subject, id));
    }
    assert_eq!(error_code(&publish("T.a", 4)), Some(10077));
    assert_eq!(publish("S.a", 1)["duplicate"], true);
    assert_ok(&rig.publish("T.a", "no id"));
    rig.pass(Duration::from_secs(121));
    assert_ok(&publish("T.a", 4));
}
