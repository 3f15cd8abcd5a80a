//! Messages with a lifetime of their own, and the markers that expiry leaves.

use std::time::Duration;

use gnatwire_core::Message;
use serde_json::json;

use super::rig::{Machine, Rig, assert_ok, error_code};

const SECOND: u64 = 1_000_000_000;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[track_caller]
fn put(rig: &Rig, subject: &str, ttl: &str) {
    assert_ok(&rig.request(subject, &format!("Nats-TTL: {ttl}"), "value"));
}

/// The subjects of the messages in `S`, in order. A marker's is followed by `!`.
fn contents(rig: &Rig) -> String {
    assert_ok(&rig.consume("S", "look"));
    let name = |message: &Message| {
        format!("{}{}", &message.subject[2..], if message.payload.is_empty() { "!" } else { "" })
    };
    let names: Vec<_> = rig.fetch("S", "look", 1000).iter().map(name).collect();
    assert_ok(&rig.api("CONSUMER.DELETE.S.look", json!({})));
    names.join(" ")
}

/// Runs `story` with no restart between its steps, with a clean one, and with a power cut.
fn with_restarts(story: impl Fn(Rig, &dyn Fn(Rig) -> Rig)) {
    for stop in [None, Some(drop as fn(Rig)), Some(Rig::crash)] {
        let machine = Machine::new(43);
        story(machine.start(), &|rig| match stop {
            Some(stop) => {
                stop(rig);
                machine.start()
            }
            None => rig,
        });
    }
}

#[test]
fn each_message_goes_at_its_own_time_and_never_outlasts_max_age() {
    with_restarts(|mut rig, restart| {
        rig.create("S", json!({"allow_msg_ttl": true, "max_age": 60 * SECOND}));
        for (subject, ttl) in [("S.n", "never"), ("S.h", "1h"), ("S.b", "20"), ("S.a", "10s")] {
            put(&rig, subject, ttl);
        }
        rig.publish("S.plain", "value");
        let stages = [(9, "n h b a plain"), (1, "n h b plain"), (10, "n h plain"), (40, "n")];
        for (wait, left) in stages {
            rig = restart(rig);
            rig.pass(seconds(wait));
            assert_eq!(contents(&rig), left);
        }
        rig.publish("S.late", "value");
        rig.pass(seconds(59));
        assert_eq!(contents(&rig), "n late");
        rig = restart(rig);
        rig.pass(seconds(100_000));
        assert_eq!(contents(&rig), "n");
    });
}

#[test]
fn only_the_last_message_of_a_subject_leaves_a_marker_and_a_marker_leaves_none() {
    with_restarts(|mut rig, restart| {
        rig.create("S", json!({"subject_delete_marker_ttl": 5 * SECOND, "max_age": 20 * SECOND}));
        for (subject, ttl) in [("S.a", "10"), ("S.b", "10"), ("S.b", "1h"), ("S.raised", "1")] {
            put(&rig, subject, ttl);
        }
        let stages =
            [(4, "a b b raised"), (1, "a b b raised!"), (5, "b a!"), (5, "b"), (5, "b!"), (5, "")];
        for (wait, left) in stages {
            rig = restart(rig);
            rig.pass(seconds(wait));
            assert_eq!(contents(&rig), left);
        }
        assert_eq!(rig.state("S")["last_seq"], 7);
    });
}

#[test]
fn a_purged_key_stays_gone_once_its_marker_has_expired() {
    with_restarts(|rig, restart| {
        rig.create("S", json!({"subject_delete_marker_ttl": SECOND, "max_msgs_per_subject": 1}));
        for _ in 0..4 {
            rig.publish("S.key", "value");
        }
        assert_ok(&rig.request(
            "S.key",
            "KV-Operation: PURGE\r\nNats-Rollup: sub\r\nNats-TTL: 1s",
            "",
        ));
        rig.pass(seconds(2));
        let rig = restart(rig);
        assert_eq!((contents(&rig).as_str(), &rig.state("S")["last_seq"]), ("", &json!(5)));
    });
}

#[test]
fn a_waiting_consumer_is_sent_the_marker_with_nothing_else_going_on() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"subject_delete_marker_ttl": SECOND}));
    rig.consume("S", "c");
    put(&rig, "S.a", "3");
    assert_eq!(rig.fetch("S", "c", 1).len(), 1);
    rig.send("$JS.API.CONSUMER.MSG.NEXT.S.c", "", b"1");
    assert!(rig.pass(seconds(2)).is_empty() && rig.pass(Duration::from_millis(900)).is_empty());
    let sent = rig.pass(Duration::from_millis(100));
    assert!(matches!(&sent[..], [marker] if marker.subject == "S.a" && marker.payload.is_empty()));
}

/// In each of these, nats-server refuses or misplaces its own marker, and the message never expires.
#[test]
fn limits_and_transforms_do_not_stand_in_a_markers_way() {
    let per_subject =
        json!({"discard": "new", "discard_new_per_subject": true, "max_msgs_per_subject": 1});
    for (mut config, left) in [
        (json!({"discard": "new", "max_msgs": 1}), "a!"),
        (per_subject, "a!"),
        (json!({"max_msg_size": 40}), "a!"),
        (json!({"subject_transform": {"src": "S.>", "dest": "S.x.>"}}), "x.a!"),
    ] {
        let rig = Machine::new(1).start();
        config["subject_delete_marker_ttl"] = SECOND.into();
        rig.create("S", config);
        put(&rig, "S.a", "1");
        rig.pass(seconds(1));
        assert_eq!(contents(&rig), left);
    }
}

#[test]
fn lifetimes_are_limited_in_number_and_those_of_replaced_messages_do_not_count() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"allow_msg_ttl": true, "max_msgs_per_subject": 1, "storage": "memory"}));
    (0..1200).for_each(|_| put(&rig, "S.0", "never"));
    (1..512).for_each(|key| {
        rig.pass(seconds(5));
        put(&rig, &format!("S.{key}"), "never");
    });
    assert_eq!(error_code(&rig.request("S.more", "Nats-TTL: 1h", "")), Some(10077));
    assert_ok(&rig.publish("S.more", "without one"));
    assert_ok(&rig.api("STREAM.PURGE.S", json!({"filter": "S.1"})));
    rig.pass(seconds(5));
    put(&rig, "S.more", "1h");
}

#[test]
fn wherever_the_power_goes_each_stored_key_expires_and_leaves_one_marker() {
    const KEYS: u64 = 12;
    for operation in 0.. {
        let machine = Machine::new(operation);
        let rig = machine.start();
        rig.create(
            "S",
            json!({"subject_delete_marker_ttl": 9000 * SECOND, "max_msgs_per_subject": 1}),
        );
        machine.disk.cut_power_at(machine.disk.operations() + operation);
        let mut acknowledged = 0;
        for key in 0..KEYS {
            // Large enough that checkpoints come between.
            let ttl = format!("Nats-TTL: {}", 1 + key * 7 % 5);
            if error_code(&rig.request(&format!("S.{key}"), &ttl, &"x".repeat(2000))).is_some() {
                break;
            }
            acknowledged += 1;
            rig.pass(seconds(1));
        }
        let was_cut = !machine.disk.has_power();
        rig.crash();

        let rig = machine.start();
        rig.pass(seconds(10));
        let left = contents(&rig);
        let markers = left.matches('!').count();
        assert_eq!(left.split_whitespace().count(), markers, "cut at {operation}: {left}");
        assert!((acknowledged..=acknowledged + 1).contains(&markers), "cut at {operation}: {left}");
        assert_eq!(rig.state("S")["last_seq"], 2 * markers, "cut at {operation}");
        if !was_cut {
            assert!(operation > 2 * KEYS);
            break;
        }
    }
}

#[test]
fn more_markers_than_a_batch_holds_are_all_left_before_anyone_looks() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"subject_delete_marker_ttl": 60 * SECOND, "max_age": 60 * SECOND}));
    for round in 0..4 {
        for key in 0..400 {
            rig.send(&format!("S.{round}.{key:03000}"), "", b"value");
        }
        assert_eq!(rig.settle().len(), 400);
    }
    rig.send("S.kept", "Nats-TTL: never", b"value");
    rig.settle();
    rig.pass(seconds(60));
    let state = rig.state("S");
    assert_eq!((&state["messages"], &state["last_seq"]), (&json!(1601), &json!(3201)));
    rig.pass(seconds(60));
    assert_eq!(contents(&rig), "kept");
}

#[test]
fn on_a_full_disk_messages_expire_without_waiting_for_room_for_markers() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({"subject_delete_marker_ttl": 10 * SECOND, "max_age": 60 * SECOND}));
    machine.disk.set_capacity(Some(machine.disk.used_bytes() + (200 << 10)));
    let refused = |key| error_code(&rig.publish(&format!("S.{key}"), &"x".repeat(1000))).is_some();
    let stored = (0..5000).position(refused).unwrap();
    rig.pass(seconds(60));
    assert_eq!(rig.state("S")["first_seq"], stored + 1);
    rig.pass(seconds(10));
    assert_eq!(rig.state("S")["messages"], 0);
    // Space is given back in a quiet moment.
    rig.pass(seconds(3));
    assert_ok(&rig.publish("S.a", &"x".repeat(1000)));
}
