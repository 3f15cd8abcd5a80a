//! Dead letters at the edges: loops, the largest messages, full streams, and late naks.

use std::time::Duration;

use serde_json::json;

use super::dead_letters::{consume, counts, header, logged, read_all, say};
use super::rig::{Machine, Rig, assert_ok, error_code, sequence};

const SECOND: Duration = Duration::from_secs(1);

fn add_consumer(rig: &Rig, stream: &str, name: &str, prefix: &str) {
    let config = json!({
        "durable_name": name, "ack_policy": "explicit",
        "metadata": {"gnatwire.dead_letter": prefix},
    });
    let request = json!({"stream_name": stream, "config": config});
    assert_ok(&rig.api(&format!("CONSUMER.CREATE.{stream}.{name}"), request));
}

fn terminate_all(rig: &Rig, stream: &str, consumer: &str) {
    rig.fetch(stream, consumer, 100).iter().for_each(|delivery| say(rig, delivery, "+TERM"));
    rig.settle();
}

/// A work queue `S` whose consumer has these extensions, and a stream `D`.
fn queue(metadata: serde_json::Value) -> Rig {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"retention": "workqueue"}));
    rig.create("D", json!({}));
    assert_ok(&consume(&rig, metadata));
    rig
}

#[test]
fn a_message_that_has_been_a_letter_four_times_stays_in_its_stream() {
    let rig = Machine::new(1).start();
    for (stream, other) in [("S", "D"), ("D", "S")] {
        rig.create(stream, json!({"retention": "workqueue"}));
        add_consumer(&rig, stream, "c", other);
    }
    assert_ok(&rig.request("S.a", "Gnatwire-Hops: many", ""));
    let log = logged(|| ["S", "D"].repeat(5).iter().for_each(|s| terminate_all(&rig, s, "c")));
    assert!(log.contains("a dead letter too often"), "{log}");
    assert_eq!(counts(&rig), (json!(1), json!(0)));
    assert_eq!(rig.api("CONSUMER.INFO.S.c", json!({}))["num_ack_pending"], 0);
    rig.api("CONSUMER.DELETE.S.c", json!({}));
    let left = read_all(&rig, "S").remove(0);
    assert_eq!((left.subject.as_str(), header(&left, "Gnatwire-Hops")), ("S.D.S.D.S.a", "4"));
}

#[test]
fn the_largest_headers_fit_in_a_letter_but_no_client_gets_that_allowance() {
    let rig = Machine::new(1).start();
    let (stream, consumer) = ("S".repeat(255), "c".repeat(255));
    rig.create(&stream, json!({}));
    rig.create("D", json!({}));
    add_consumer(&rig, &stream, &consumer, "D");
    let value = "a".repeat(65_535 - "NATS/1.0\r\nA: \r\n\r\n".len());
    assert_eq!(error_code(&rig.request("D.a", &format!("A: a{value}"), "")), Some(10097));
    assert_ok(&rig.request(&format!("{stream}.a"), &format!("A: {value}"), ""));
    say(&rig, &rig.fetch(&stream, &consumer, 1)[0], &format!("+TERM {}", "x".repeat(300)));
    rig.settle();
    assert_eq!(header(&read_all(&rig, "D")[0], "A"), value);
}

#[test]
fn a_message_whose_letter_would_have_too_long_a_subject_stays_and_frees_its_key() {
    let rig = queue(json!({"gnatwire.dead_letter": "D", "gnatwire.order_by": "2"}));
    for length in [65_534, 65_533] {
        assert_ok(&rig.publish(&format!("S.a.{}", "x".repeat(length - 4)), ""));
    }
    let log = logged(|| (0..2).for_each(|_| terminate_all(&rig, "S", "c")));
    assert!(log.contains("subject would be too long"), "{log}");
    assert_eq!(counts(&rig), (json!(1), json!(1)));
    assert_eq!(rig.api("CONSUMER.INFO.S.c", json!({}))["num_ack_pending"], 0);
}

#[test]
fn a_letter_to_its_own_full_stream_takes_the_room_of_its_message_if_that_will_go() {
    for (retention, is_read_by_another, waiting) in [
        ("workqueue", false, 0),
        ("interest", false, 0),
        ("interest", true, 3),
        ("limits", false, 3),
    ] {
        for (limit, most) in [("max_msgs", 3), ("max_bytes", 3500)] {
            let rig = Machine::new(1).start();
            rig.create("S", json!({"retention": retention, "discard": "new", limit: most}));
            assert_ok(&consume(&rig, json!({"gnatwire.dead_letter": "S.dead"})));
            let filter = if is_read_by_another { "S.>" } else { "S.dead.>" };
            let config =
                json!({"durable_name": "r", "ack_policy": "explicit", "filter_subject": filter});
            assert_ok(
                &rig.api("CONSUMER.CREATE.S.r", json!({"stream_name": "S", "config": config})),
            );
            (0..3).for_each(|_| assert_ok(&rig.publish("S.a.1", &"x".repeat(1100))));
            terminate_all(&rig, "S", "c");
            let info = rig.api("CONSUMER.INFO.S.c", json!({}));
            assert_eq!(info["num_ack_pending"], waiting, "{retention} {limit}");
            let state = rig.state("S");
            assert_eq!((&state["messages"], &state["last_seq"]), (&json!(3), &json!(6 - waiting)));
        }
    }
}

#[test]
fn a_late_nak_does_not_take_a_message_from_its_next_worker() {
    for metadata in [json!({"gnatwire.dead_letter": "D"}), json!({"gnatwire.order_by": "2"})] {
        let rig = queue(metadata);
        rig.publish("S.a.1", "");
        let late = rig.fetch("S", "c", 1).remove(0);
        rig.pass(SECOND);
        let current = rig.fetch("S", "c", 1).remove(0);
        say(&rig, &late, "-NAK");
        assert_eq!(rig.fetch("S", "c", 1), []);
        assert_eq!(rig.api("CONSUMER.INFO.S.c", json!({}))["num_ack_pending"], 1);
        assert!(rig.ack(&current));
        assert_eq!(counts(&rig), (json!(0), json!(0)));
    }
}

#[test]
fn a_late_in_progress_extends_the_wait_only_without_extensions() {
    for (metadata, pending) in [(json!({"gnatwire.dead_letter": "D"}), 0), (json!({}), 1)] {
        let rig = queue(metadata);
        rig.publish("S.a.1", "");
        let late = rig.fetch("S", "c", 1).remove(0);
        rig.pass(SECOND);
        assert_eq!(rig.fetch("S", "c", 1).len(), 1);
        rig.pass(SECOND / 2);
        say(&rig, &late, "+WPI");
        rig.settle();
        rig.pass(SECOND / 2);
        assert_eq!(rig.api("CONSUMER.INFO.S.c", json!({}))["num_ack_pending"], pending);
    }
}

#[test]
fn a_nak_of_the_last_delivery_makes_the_letter_at_once() {
    for word in ["-NAK", "-NAK 1h"] {
        let rig = queue(json!({"gnatwire.dead_letter": "D"}));
        rig.publish("S.a.1", "");
        say(&rig, &rig.fetch("S", "c", 1)[0], "-NAK");
        let last = rig.fetch("S", "c", 1).remove(0);
        assert_eq!((sequence(&last), counts(&rig)), (1, (json!(1), json!(0))));
        say(&rig, &last, word);
        rig.settle();
        assert_eq!(counts(&rig), (json!(0), json!(1)));
        assert_eq!(header(&read_all(&rig, "D")[0], "Gnatwire-Reason"), "max_deliver");
    }
}
