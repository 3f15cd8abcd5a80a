//! Nothing leaves a leader before it is committed, or tells of state that may be stale.

use std::time::Duration;

use serde_json::json;

use super::rig::{assert_ok, body, error_code, sequence};
use super::script::Group;

const SECOND: Duration = Duration::from_secs(1);

/// A stream `S` with one message and a consumer `c`.
fn group() -> Group {
    let group = Group::new(json!({"allow_direct": true}));
    assert_ok(&group.leader().request("S.a", "Nats-Msg-Id: first", "first"));
    assert_ok(&group.leader().consume("S", "c"));
    group
}

#[test]
fn acks_refusals_reads_and_deliveries_wait_for_the_commit() {
    let group = group();
    let rig = group.leader();
    group.script().holds_commits = true;
    rig.send("S.a", "Nats-Msg-Id: x", b"second");
    assert_eq!(rig.settle(), []);
    rig.send("S.a", "Nats-Msg-Id: x", b"duplicate");
    rig.send("S.a", "Nats-Expected-Last-Sequence: 1", b"refused");
    rig.send("$JS.API.DIRECT.GET.S.S.a", "", b"");
    rig.send("$JS.API.CONSUMER.MSG.NEXT.S.c", "", b"2");
    assert_eq!(group.pass(SECOND), []);

    let answers = group.change(|script| script.holds_commits = false);
    assert_eq!(body(&answers[0]), json!({"stream": "S", "seq": 2}));
    assert_eq!(body(&answers[1]), json!({"stream": "S", "seq": 2, "duplicate": true}));
    assert_eq!(error_code(&body(&answers[2])), Some(10071));
    assert_eq!(answers[3].payload, "second");
    assert_eq!(answers[4..].iter().map(sequence).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn progress_holds_up_confirmations_and_not_reads() {
    let group = group();
    let rig = group.leader();
    group.script().holds_commits = true;
    let delivery = rig.fetch("S", "c", 1).remove(0);
    assert!(!rig.ack(&delivery));
    rig.send("$JS.API.DIRECT.GET.S.S.a", "", b"");
    assert_eq!(rig.settle()[0].payload, "first");
    let confirmations = group.change(|script| script.holds_commits = false);
    assert_eq!(confirmations.len(), 1);
}

#[test]
fn whatever_tells_of_state_without_a_new_commit_waits_for_a_barrier() {
    let group = group();
    let rig = group.leader();
    let acked = rig.fetch("S", "c", 1).remove(0);
    assert!(rig.ack(&acked));
    rig.publish("S.a", "second");
    for (subject, headers, payload) in [
        ("$JS.API.DIRECT.GET.S.S.a", "", ""),
        ("$JS.API.DIRECT.GET.S.S.absent", "", ""),
        ("$JS.API.STREAM.MSG.GET.S", "", r#"{"seq":1}"#),
        ("$JS.API.STREAM.INFO.S", "", ""),
        ("$JS.API.CONSUMER.INFO.S.c", "", ""),
        ("$JS.API.CONSUMER.INFO.S.absent", "", ""),
        ("$JS.API.CONSUMER.NAMES.S", "", ""),
        ("S.a", "Nats-Msg-Id: first", "a duplicate"),
        ("S.a", "Nats-Expected-Last-Sequence: 9", "refused"),
        (acked.reply.as_ref().unwrap().as_str(), "", "+ACK"),
        ("$JS.API.CONSUMER.MSG.NEXT.S.c", "", "1"),
        ("$JS.API.CONSUMER.MSG.NEXT.S.c", "", r#"{"batch":1,"no_wait":true}"#),
    ] {
        group.script().holds_barriers = true;
        rig.send(subject, headers, payload.as_bytes());
        assert_eq!(group.settle(), [], "{subject} {payload}");
        assert_eq!(group.change(|script| script.holds_barriers = false).len(), 1, "{subject}");
    }
}

#[test]
fn what_its_own_commit_proves_and_what_tells_nothing_need_no_barrier() {
    let group = group();
    let rig = group.leader();
    let first = rig.fetch("S", "c", 1).remove(0);
    let before = group.script().barriers;
    assert!(rig.ack(&first));
    let pull =
        json!({"batch": 2, "expires": 3 * SECOND.as_nanos(), "idle_heartbeat": SECOND.as_nanos()});
    rig.send("$JS.API.CONSUMER.MSG.NEXT.S.c", "", pull.to_string().as_bytes());
    assert_eq!(group.settle(), []);
    rig.send("S.a", "", b"second");
    assert_eq!(group.settle().len(), 2, "a PubAck and a delivery");
    assert_eq!(group.pass(SECOND).len(), 1, "a heartbeat");
    assert_eq!(group.pass(2 * SECOND).len(), 1, "the pull's end");
    assert_ok(&rig.api("STREAM.PURGE.S", json!({})));
    assert_eq!(group.script().barriers, before);
}

#[test]
fn a_call_is_answered_after_a_barrier_and_only_by_the_leader() {
    let group = group();
    let (sender, answers) = std::sync::mpsc::channel();
    group.script().holds_barriers = true;
    for server in [0, 1] {
        let sender = sender.clone();
        group.host(server).ask(
            |stream, _| Ok(stream.state().messages),
            move |result| sender.send(result.map_err(|error| error.err_code)).unwrap(),
        );
    }
    group.settle();
    assert_eq!(answers.try_iter().collect::<Vec<_>>(), [Err(10008)]);
    group.change(|script| script.holds_barriers = false);
    assert_eq!(answers.try_iter().collect::<Vec<_>>(), [Ok(1)]);
}
