//! What a lone stream's commit costs, and what becomes of one that fails.

use std::time::Duration;

use serde_json::json;

use super::rig::{Machine, assert_ok, error_code};
use crate::Durability;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_serial_publisher_costs_one_write_and_one_sync() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.publish("S.a", "warm");
    let before = machine.disk.operations();
    (0..5).for_each(|_| assert_ok(&rig.publish("S.a", "x")));
    assert_eq!(machine.disk.operations() - before, 10);
}

#[test]
fn publishes_that_arrive_together_share_a_write_and_a_sync() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.publish("S.a", "warm");
    let before = machine.disk.operations();
    (0..5).for_each(|_| drop(rig.send("S.a", "", b"x")));
    assert_eq!((rig.settle().len(), machine.disk.operations() - before), (5, 2));
}

#[test]
fn with_an_interval_or_async_persistence_the_sync_comes_after_the_ack() {
    for (durability, config) in [
        (Durability::Interval(SECOND / 4), json!({})),
        (Durability::Always, json!({"persist_mode": "async"})),
    ] {
        let mut machine = Machine::new(1);
        machine.options.durability = durability;
        let rig = machine.start();
        rig.create("S", config);
        rig.publish("S.a", "warm");
        let before = machine.disk.operations();
        (0..5).for_each(|_| assert_ok(&rig.publish("S.a", "x")));
        assert_eq!(machine.disk.operations() - before, 5, "each is written, and none synced");

        rig.pass(if durability == Durability::Always { SECOND } else { SECOND / 4 });
        assert!(machine.disk.operations() - before > 5);
        rig.crash();
        assert_eq!(machine.start().state("S")["messages"], 6);
    }
}

#[test]
fn a_failed_sync_is_answered_with_an_error_and_the_stream_recovers() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.consume("S", "c");
    rig.publish("S.a", "first");
    machine.disk.fail_next_sync();
    assert_eq!(error_code(&rig.publish("S.a", "lost")), Some(10077));
    rig.pass(SECOND);
    assert_eq!(rig.jetstream.health(), Ok(()));
    assert_eq!(rig.publish("S.a", "second")["seq"], 2);
    let payloads: Vec<_> = rig.fetch("S", "c", 9).into_iter().map(|m| m.payload).collect();
    assert_eq!(payloads, ["first", "second"]);
}

#[test]
fn messages_and_ids_expire_on_time_also_across_a_restart() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({"max_age": 10_000_000_000_u64}));
    (0..300).for_each(|n| drop(rig.send("S.a", &format!("Nats-Msg-Id: {n}"), b"")));
    rig.settle();
    rig.pass(5 * SECOND);
    rig.publish("S.a", "later");
    rig.crash();

    let rig = machine.start();
    rig.pass(4 * SECOND);
    assert_eq!(rig.request("S.a", "Nats-Msg-Id: 7", "")["duplicate"], true);
    rig.pass(SECOND);
    assert_eq!(rig.jetstream.stats().messages, 1, "no request is needed");
    assert_eq!(rig.request("S.a", "Nats-Msg-Id: 7", "")["seq"], 302);
}
