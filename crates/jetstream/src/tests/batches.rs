//! Atomic and fast batches.

use std::time::Duration;

use serde_json::{Value, json};

use super::rig::{Machine, Rig, assert_ok, body, error_code};

/// Sends a batch of messages, each a subject and more headers, and returns the last answer.
fn atomic(rig: &Rig, id: &str, messages: &[(&str, &str)]) -> Value {
    for (place, (subject, more)) in (1..).zip(messages) {
        let commit = u8::from(place == messages.len());
        let commit = ["", "\r\nNats-Batch-Commit: 1"][usize::from(commit)];
        let headers =
            format!("Nats-Batch-Id: {id}\r\nNats-Batch-Sequence: {place}{commit}\r\n{more}");
        let payload = if more.contains("Incr") { String::new() } else { id.repeat(700) };
        rig.send(subject, headers.trim_end(), payload.as_bytes());
    }
    rig.settle().last().map(body).unwrap_or_default()
}

fn begin(rig: &Rig, id: &str) -> Option<u64> {
    rig.send("S.a", &format!("Nats-Batch-Id: {id}\r\nNats-Batch-Sequence: 1"), b"x");
    rig.settle().iter().find(|it| !it.payload.is_empty()).and_then(|it| error_code(&body(it)))
}

#[test]
fn a_power_cut_at_any_point_leaves_each_batch_whole_or_absent() {
    for cut in 0.. {
        let machine = Machine::new(cut);
        let rig = machine.start();
        rig.create("S", json!({"allow_atomic": true}));
        machine.disk.cut_power_at(machine.disk.operations() + cut);
        let acked =
            ["a", "b", "c", "d"].map(|id| atomic(&rig, id, &[("S.a", ""); 9])["count"] == 9);
        let was_cut = !machine.disk.has_power();
        rig.crash();
        let held = machine.start().state("S")["messages"].as_u64().unwrap();
        let acked = acked.iter().filter(|&&acked| acked).count() as u64;
        assert!([9 * acked, 9 * (acked + 1)].contains(&held), "{held} messages after cut {cut}");
        if !was_cut {
            return assert_eq!(held, 36);
        }
    }
}

#[test]
fn a_batch_that_fails_any_check_leaves_no_trace() {
    let rig = Machine::new(1).start();
    let limits =
        json!({"allow_atomic": true, "max_msgs": 3, "max_msgs_per_subject": 1, "discard": "new"});
    rig.create("S", limits);
    assert_ok(&rig.request("S.a", "Nats-Msg-Id: old", ""));
    for (code, second) in [
        (10201, ("S.c", "Nats-Msg-Id: old")),
        (10201, ("S.c", "Nats-Msg-Id: new")),
        (10177, ("S.c", "Nats-Expected-Last-Msg-Id: old")),
        (10164, ("S.b", "Nats-Expected-Last-Subject-Sequence: 0")),
        (10071, ("S.a", "Nats-Expected-Last-Subject-Sequence: 0")),
        (10166, ("S.c", "Nats-TTL: 5")),
        (10077, ("S.c", "")),
    ] {
        let answer = atomic(&rig, "x", &[("S.b", "Nats-Msg-Id: new"), second, ("S.d", "")]);
        assert_eq!(
            (error_code(&answer), rig.state("S")["last_seq"].take()),
            (Some(code), json!(1))
        );
    }
    let replacing = [("S.b", "Nats-Msg-Id: new"), ("S.b", ""), ("S.a", ""), ("S.d", "")];
    assert_eq!(
        atomic(&rig, "x", &replacing),
        json!({"stream": "S", "seq": 5, "batch": "x", "count": 4})
    );
}

#[test]
fn counters_add_up_within_a_batch() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"allow_atomic": true, "allow_msg_counter": true}));
    let adds = [("S.a", "Nats-Incr: 2"), ("S.b", "Nats-Incr: 10"), ("S.a", "Nats-Incr: 3")];
    assert_eq!(atomic(&rig, "x", &adds)["val"], "5");
}

#[test]
fn an_abandoned_batch_is_reported_and_frees_its_room() {
    let mut machine = Machine::new(1);
    machine.options.limits.batch.max_inflight_total = 2;
    let rig = machine.start();
    rig.create("S", json!({"allow_atomic": true}));
    assert_eq!(["a", "b", "c"].map(|id| begin(&rig, id)), [None, None, Some(10210)]);
    let staged =
        || rig.jetstream.tenant("$G")?.host("S")?.with_replica(|it| it.stream.staging().bytes);
    assert!(staged() > Some(0));
    rig.listen("$JS.EVENT.ADVISORY.STREAM.BATCH_ABANDONED.S");
    let reports = rig.pass(Duration::from_secs(10));
    assert_eq!(
        reports.iter().map(|it| body(it)["reason"].take()).collect::<Vec<_>>(),
        ["timeout"; 2]
    );
    assert_eq!((staged(), begin(&rig, "c"), rig.contents("S").len()), (Some(0), None, 0));
}

fn fast(rig: &Rig, control: &str) -> Value {
    let reply = format!("inbox.{control}.$FI");
    rig.send_as(gnatwire_core::routing::Kind::Client, "S.a", &reply, "", b"x");
    rig.settle().iter().map(body).collect()
}

#[test]
fn a_fast_batch_is_acked_at_its_flow_goes_on_after_a_crash_and_tells_of_gaps() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({"allow_batched": true}));
    let ack = |seq| json!({"type": "ack", "seq": seq, "msgs": 2});
    let gap = |from, to| json!({"type": "gap", "last_seq": from, "seq": to});
    let end = |id, seq, count| json!({"stream": "S", "seq": seq, "batch": id, "count": count});
    assert_eq!(fast(&rig, "u.2.ok.1.0"), json!([ack(0)]));
    assert_eq!(fast(&rig, "u.2.ok.2.1"), json!([ack(2)]));
    assert_eq!(fast(&rig, "u.2.ok.3.1"), json!([]));
    assert_eq!(fast(&rig, "v.2.fail.1.0"), json!([ack(0)]));
    assert_eq!(fast(&rig, "w.2.fail.1.0"), json!([ack(0)]));
    rig.crash();

    let rig = machine.start();
    assert_eq!(fast(&rig, "u.2.ok.6.1"), json!([gap(4, 6), ack(6)]));
    assert_eq!(fast(&rig, "u.2.ok.6.4"), json!([ack(6)]));
    assert_eq!(fast(&rig, "u.2.ok.7.3"), json!([end("u", 6, 6)]));
    assert_eq!(fast(&rig, "v.2.fail.3.1"), json!([gap(2, 3), end("v", 4, 1)]));
    rig.pass(Duration::from_secs(10));
    for (control, code) in [("v.2.fail.4.1", 10208), ("w.2.fail.2.1", 10208), ("x.2.ok.1.9", 10206)]
    {
        assert_eq!(error_code(&fast(&rig, control)[0]), Some(code));
    }
}
