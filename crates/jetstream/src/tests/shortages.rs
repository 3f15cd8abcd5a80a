//! Running out of disk, descriptors, or what the server's limits allow.

use std::time::Duration;

use serde_json::json;

use super::rig::{Machine, Rig, assert_ok, error_code, sequence};

const PAUSE: Duration = Duration::from_secs(3);

/// Publishes until that is refused, and returns how many were stored.
fn fill(rig: &Rig, subject: &str) -> u64 {
    let payload = "x".repeat(1000);
    let refused =
        (0..5000).find_map(|stored| Some((stored, error_code(&rig.publish(subject, &payload))?)));
    let (stored, code) = refused.unwrap();
    assert_eq!(code, 10077);
    stored
}

#[test]
fn on_a_full_disk_reads_acks_and_purges_work_and_writes_resume() {
    let machine = Machine::new(7654);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.consume("S", "c");
    machine.disk.set_capacity(Some(machine.disk.used_bytes() + (300 << 10)));
    let stored = fill(&rig, "S.a");
    assert!(stored > 50);

    assert_eq!(rig.jetstream.health(), Ok(()));
    assert_eq!(rig.state("S")["messages"], stored);
    assert_ok(&rig.api("STREAM.MSG.GET.S", json!({"seq": stored})));
    for (delivery, seq) in rig.fetch("S", "c", 20).iter().zip(1..) {
        assert_eq!((sequence(delivery), rig.ack(delivery)), (seq, true));
    }
    assert_eq!(rig.api("CONSUMER.INFO.S.c", json!({}))["ack_floor"]["stream_seq"], 20);
    assert_eq!(rig.api("STREAM.PURGE.S", json!({"keep": 1}))["purged"], stored - 1);

    rig.pass(PAUSE);
    assert_eq!(rig.publish("S.a", &"x".repeat(1000))["seq"], stored + 1);
    rig.crash();
    assert_eq!(machine.start().state("S")["messages"], 2);
}

#[test]
fn on_a_full_disk_the_server_restarts_and_a_stream_can_be_deleted() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("BIG", json!({}));
    rig.create("S", json!({}));
    machine.disk.set_capacity(Some(machine.disk.used_bytes() + (300 << 10)));
    let stored = fill(&rig, "BIG.a");
    let small = fill(&rig, "S.a");
    machine.disk.set_capacity(Some(machine.disk.used_bytes()));
    drop(rig);

    let rig = machine.start();
    assert_eq!(rig.state("BIG")["messages"], stored);
    assert_ok(&rig.api("STREAM.DELETE.BIG", json!({})));
    rig.pass(PAUSE);
    assert_eq!(rig.publish("S.a", &"x".repeat(1000))["seq"], small + 1);
    rig.create("NEW", json!({}));
}

#[test]
fn without_descriptors_requests_get_errors_and_writes_resume() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    machine.disk.set_max_open_files(Some(0));
    let stored = fill(&rig, "S.a");
    assert_eq!(error_code(&rig.try_create("T", json!({}))), Some(10049));
    rig.pass(PAUSE);

    machine.disk.set_max_open_files(None);
    rig.pass(PAUSE);
    assert_eq!(rig.publish("S.a", &"x".repeat(1000))["seq"], stored + 1);
    rig.create("T", json!({}));
    rig.crash();
    assert_eq!(machine.start().state("S")["messages"], stored + 1);
}

#[test]
fn a_stream_that_cannot_be_opened_again_keeps_trying() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.publish("S.a", "first");
    machine.disk.fail_next_sync();
    machine.disk.set_max_open_files(Some(0));
    assert_eq!(error_code(&rig.publish("S.a", "lost")), Some(10077));
    rig.pass(PAUSE);
    assert_eq!(error_code(&rig.publish("S.a", "refused")), Some(10077));
    assert!(rig.jetstream.health().unwrap_err().contains("descriptors"));

    machine.disk.set_max_open_files(None);
    rig.pass(PAUSE);
    assert_eq!(rig.jetstream.health(), Ok(()));
    assert_eq!(rig.publish("S.a", "second")["seq"], 2);
}

#[test]
fn the_servers_limits_bound_reservations_and_use() {
    let mut machine = Machine::new(1);
    (machine.options.max_memory, machine.options.max_file) = (Some(0), Some(2500));
    let rig = machine.start();
    assert_eq!(error_code(&rig.try_create("M", json!({"storage": "memory"}))), Some(10028));
    rig.create("A", json!({"max_bytes": 2000}));
    assert_eq!(error_code(&rig.try_create("B", json!({"max_bytes": 501}))), Some(10047));
    rig.create("B", json!({}));
    assert_ok(
        &rig.api("CONSUMER.CREATE.B", json!({"stream_name": "B", "config": {"mem_storage": true}})),
    );

    (0..3).for_each(|_| assert_ok(&rig.publish("B.a", &"x".repeat(1000))));
    drop(rig);
    let rig = machine.start();
    assert_eq!(error_code(&rig.publish("A.a", "x")), Some(10023));
    rig.api("STREAM.DELETE.B", json!({}));
    assert_ok(&rig.publish("A.a", "x"));
    let stats = rig.jetstream.stats();
    assert_eq!((stats.file, stats.reserved_file, stats.streams, stats.messages), (34, 2000, 1, 1));
}

#[test]
fn on_a_full_disk_consumers_are_refused_and_endless_naks_leave_room_for_a_purge() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.consume("S", "c");
    machine.disk.set_capacity(Some(machine.disk.used_bytes() + (300 << 10)));
    let stored = fill(&rig, "S.a");
    let describe = |name: &str| {
        let config = json!({"durable_name": name, "ack_policy": "explicit", "description": "d".repeat(3000)});
        rig.api(&format!("CONSUMER.CREATE.S.{name}"), json!({"stream_name": "S", "config": config}))
    };
    assert_eq!([error_code(&describe("new")), error_code(&describe("c"))], [Some(10012); 2]);
    assert_ok(&rig.consume("S", "c"));
    let ordered =
        json!({"stream_name": "S", "config": {"mem_storage": true, "ack_policy": "none"}});
    assert_ok(&rig.api("CONSUMER.CREATE.S", ordered));

    for _ in 0..1500 {
        // Another process takes whatever is free.
        machine.disk.set_capacity(Some(machine.disk.used_bytes()));
        let delivery = rig.fetch("S", "c", 1).remove(0);
        rig.send(delivery.reply.as_ref().unwrap(), "", b"-NAK");
        assert!(rig.settle()[0].payload.is_empty());
    }
    assert_eq!(rig.api("STREAM.PURGE.S", json!({}))["purged"], stored);
    rig.pass(PAUSE);
    assert!(fill(&rig, "S.a") > stored / 2);
}
