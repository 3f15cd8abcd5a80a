use serde_json::json;

use super::rig::{MS, Rig, SECOND};
use crate::consumer::Closing;

fn rig() -> Rig {
    let mut rig = Rig::new();
    rig.create(json!({}));
    rig
}

#[test]
fn a_pull_that_breaks_a_rule_is_told_which() {
    let mut rig = Rig::new();
    rig.create(json!({"max_batch": 10, "max_expires": 1500 * MS, "max_bytes": 1000}));
    for (pull, status) in [
        (json!({"batch": 11}), "409 Exceeded MaxRequestBatch of 10"),
        (json!({"expires": 2 * SECOND}), "409 Exceeded MaxRequestExpires of 1.5s"),
        (json!({"max_bytes": 1001}), "409 Exceeded MaxRequestMaxBytes of 1000"),
        (json!({"idle_heartbeat": MS}), "400 Bad Request - heartbeat value too large"),
        (json!({"min_pending": 1}), "400 Bad Request - Not a Overflow Priority consumer"),
        (json!({"id": "x"}), "400 Bad Request - Not a Pinned Client Priority consumer"),
    ] {
        assert_eq!(rig.pull(pull), [status]);
    }
    rig.ask("C", "inbox", "{");
    assert!(rig.heard()[0].starts_with("400 Bad Request - "));
    assert_eq!(rig.info("C").num_waiting, 0);
}

#[test]
fn a_pull_that_expires_says_what_it_did_not_get() {
    let mut rig = rig();
    rig.pull(json!({"batch": 3, "expires": SECOND, "idle_heartbeat": 400 * MS}));
    rig.wait(500 * MS);
    rig.publish("a");
    rig.wait(SECOND);
    let heard = [
        "100 Idle Heartbeat, Last-Consumer: 0, Last-Stream: 0",
        "1",
        "100 Idle Heartbeat, Last-Consumer: 1, Last-Stream: 1",
        "408 Request Timeout, Pending-Messages: 2, Pending-Bytes: 0",
    ];
    assert_eq!(rig.heard(), heard);
}

#[test]
fn no_wait_ends_with_the_last_message_or_waits_for_a_first_one_until_it_expires() {
    let mut rig = rig();
    assert_eq!(rig.pull(json!({"no_wait": true})), ["404 No Messages"]);
    assert!(rig.pull(json!({"batch": 3, "no_wait": true, "expires": SECOND})).is_empty());
    rig.publish("a");
    assert_eq!(rig.heard(), ["1", "404 No Messages"]);
}

#[test]
fn no_wait_does_not_queue_behind_pulls_that_will_take_everything() {
    let mut rig = Rig::new();
    rig.create(json!({"max_ack_pending": 1}));
    rig.publish("aa");
    assert_eq!(rig.pull(json!(2)), ["1"]);
    assert_eq!(rig.pull(json!({"no_wait": true})), ["408 Requests Pending"]);
}

#[test]
fn max_bytes_counts_subject_reply_and_payload() {
    let mut rig = rig();
    rig.publish("aaaaaa");
    let too_large = "409 Message Size Exceeds MaxBytes, Pending-Messages: 3, Pending-Bytes: 26";
    assert_eq!(rig.pull(json!({"batch": 5, "max_bytes": 120})), ["1", "2", too_large]);
    let completed = "409 Batch Completed, Pending-Messages: 0, Pending-Bytes: 73";
    assert_eq!(rig.pull(json!({"batch": 1, "max_bytes": 120})), ["3", completed]);
    assert_eq!(rig.pull(json!({"batch": 3, "max_bytes": 47})), ["4"]);
    assert_eq!(rig.state(), "delivered 4/4 floor 0/0 unacked 4 redelivered 0 ahead 2");
}

#[test]
fn waiting_pulls_take_turns() {
    let mut rig = rig();
    rig.ask("C", "x", "3");
    rig.ask("C", "y", "1");
    rig.publish("aaaaa");
    assert_eq!(rig.take().iter().map(|sent| &*sent.route).collect::<String>(), "xyxx");
}

#[test]
fn a_pull_whose_requester_has_gone_gets_nothing() {
    let mut rig = rig();
    rig.ask("C", "gone", "5");
    rig.publish("a");
    rig.world.deaf.insert("gone".into());
    rig.publish("a");
    assert_eq!(rig.heard(), ["1"]);
    assert_eq!(rig.pull(json!(1)), ["2"]);
}

#[test]
fn max_waiting_counts_only_pulls_with_a_requester() {
    let mut rig = Rig::new();
    rig.create(json!({"max_waiting": 1}));
    rig.ask("C", "first", "1");
    assert_eq!(rig.pull(json!(1)), ["409 Exceeded MaxWaiting"]);
    assert!(rig.pull(json!({"expires": SECOND, "idle_heartbeat": 100 * MS})).is_empty());
    rig.world.deaf.insert("first".into());
    rig.pull(json!(1));
    rig.publish("a");
    assert_eq!(rig.take()[0].route, "inbox");
}

#[test]
fn waiting_pulls_hear_of_a_deletion_or_a_shutdown() {
    let mut rig = rig();
    rig.pull(json!(3));
    rig.step(|consumers, turn| consumers.closing(Closing::Shutdown, turn));
    assert_eq!(rig.heard(), ["409 Server Shutdown, Pending-Messages: 3, Pending-Bytes: 0"]);
    rig.pull(json!(3));
    rig.delete("C");
    assert_eq!(rig.heard(), ["409 Consumer Deleted"]);
    assert_eq!(rig.pull(json!(1)), ["503, Subject: $JS.API.CONSUMER.MSG.NEXT.S.C"]);
    rig.create(json!({}));
    rig.pull(json!(3));
    rig.step(|consumers, turn| consumers.closing(Closing::StreamDeleted, turn));
    assert_eq!(rig.heard(), ["409 Consumer Deleted"]);
    assert_eq!(rig.advisories("DELETED").len(), 2);
}

#[test]
fn a_full_outbox_stops_deliveries_until_it_has_room() {
    let mut rig = rig();
    rig.publish("aa");
    rig.out.set_stalled(true);
    rig.input(|consumers, turn| {
        consumers.pull("C", b"inbox", b"2", turn);
        consumers.run(turn).unwrap();
    });
    assert!(rig.out.take_all().is_empty());
    rig.out.set_stalled(false);
    rig.step(|_, _| ());
    assert_eq!(rig.heard(), ["1", "2"]);
}

#[test]
fn a_pull_consumer_lives_while_a_pull_waits_or_a_worker_has_time() {
    let mut rig = Rig::new();
    rig.create(json!({"inactive_threshold": SECOND, "ack_wait": 10 * SECOND}));
    rig.pull(json!(1));
    rig.wait(5 * SECOND);
    rig.publish("a");
    rig.wait(11 * SECOND - 1);
    assert_eq!(rig.consumers.count(), 1);
    rig.wait(1);
    assert_eq!((rig.consumers.count(), rig.advisories("DELETED").len()), (0, 1));
    rig.restart();
    assert_eq!(rig.consumers.count(), 0);
}

#[test]
fn an_abandoned_pull_does_not_keep_a_consumer_alive() {
    let mut rig = Rig::new();
    rig.create(json!({"inactive_threshold": SECOND}));
    rig.pull(json!(1));
    rig.world.deaf.insert("inbox".into());
    rig.wait(SECOND);
    assert_eq!(rig.consumers.count(), 0);
}

#[test]
fn a_no_wait_pull_that_max_ack_pending_cut_short_ends_at_its_first_heartbeat() {
    let mut rig = Rig::new();
    rig.create(json!({"max_ack_pending": 2}));
    rig.publish("aaa");
    let pull =
        json!({"batch": 9, "no_wait": true, "expires": 900 * MS, "idle_heartbeat": 100 * MS});
    assert_eq!(rig.pull(pull), ["1", "2"]);
    rig.wait(100 * MS);
    rig.ack(1);
    assert_eq!(rig.heard(), ["404 No Messages"]);
}
