use serde_json::{Value, json};

use super::rig::{MS, Rig, SECOND};
use crate::consumer::Change;
use crate::packet::Packet;

fn pushing(rig: &mut Rig, mut config: Value) {
    config["deliver_subject"] = "push".into();
    rig.create(config);
    rig.subscribe("push", None);
}

#[test]
fn nothing_is_pushed_without_a_subscriber() {
    let mut rig = Rig::new();
    rig.publish("a");
    assert!(!rig.create(json!({"deliver_subject": "push"})).push_bound);
    assert_eq!(rig.pull(json!(1)), ["409 Consumer is push based"]);
    rig.subscribe("push", None);
    assert_eq!(rig.heard(), ["1"]);
    assert!(rig.info("C").push_bound);
    // The news of this has not reached the stream yet.
    rig.world.subscribed.clear();
    rig.publish("a");
    assert!(rig.heard().is_empty());
}

#[test]
fn the_answer_to_a_create_counts_what_is_pushed_after_it() {
    let mut rig = Rig::new();
    rig.publish("aa");
    rig.subscribe("push", None);
    assert_eq!(rig.create(json!({"deliver_subject": "push"})).num_pending, 2);
    assert_eq!(rig.heard(), ["1", "2"]);
}

#[test]
fn pushing_waits_for_as_long_as_the_subscriber_is_behind() {
    let mut rig = Rig::new();
    pushing(&mut rig, json!({"ack_policy": "none"}));
    rig.world.is_behind = true;
    rig.publish("aa");
    rig.wait(10 * SECOND);
    assert!(rig.heard().is_empty());
    rig.world.is_behind = false;
    rig.wait(10 * MS);
    assert_eq!(rig.heard(), ["1", "2"]);
}

#[test]
fn a_deliver_group_waits_for_one_of_its_members() {
    let mut rig = Rig::new();
    rig.publish("a");
    pushing(&mut rig, json!({"deliver_group": "workers"}));
    rig.subscribe("push", Some("others"));
    assert!(rig.heard().is_empty());
    rig.subscribe("push", Some("workers"));
    assert_eq!(rig.heard(), ["1"]);
}

#[test]
fn a_subject_is_watched_while_any_consumer_pushes_to_it() {
    let mut rig = Rig::new();
    for name in ["C", "D"] {
        rig.try_create(name, json!({"deliver_subject": "push"})).unwrap();
    }
    rig.delete("C");
    rig.try_create("D", json!({"deliver_subject": "other"})).unwrap();
    let changes = [
        Change::Created("C".into()),
        Change::Watch("push".into()),
        Change::Created("D".into()),
        Change::Deleted("C".into()),
        Change::Unwatch("push".into()),
        Change::Watch("other".into()),
    ];
    assert_eq!(rig.consumers.take_changes(), changes);
    rig.restart();
    assert_eq!(rig.consumers.take_changes(), [changes[2].clone(), changes[5].clone()]);
}

#[test]
fn heartbeats_fill_the_silence() {
    let mut rig = Rig::new();
    pushing(&mut rig, json!({"idle_heartbeat": SECOND, "filter_subject": "s.a"}));
    rig.wait(900 * MS);
    rig.publish("ba");
    rig.wait(2 * SECOND);
    let beat = "100 Idle Heartbeat, Last-Consumer: 1, Last-Stream: 2";
    assert_eq!(rig.heard(), ["2", beat, beat]);
    rig.unsubscribe_all();
    rig.wait(2 * SECOND);
    assert!(rig.heard().is_empty());
}

#[test]
fn flow_control_stalls_at_a_window_that_each_answer_doubles() {
    let mut rig = Rig::new();
    for _ in 0..60 {
        rig.publish_to("s.a", b"", &vec![0; 100_000]);
    }
    pushing(
        &mut rig,
        json!({"idle_heartbeat": SECOND, "flow_control": true, "ack_policy": "none"}),
    );
    let sent = rig.take();
    assert_eq!((sent.len(), &*sent[11].headers), (22, "NATS/1.0 100 FlowControl Request\r\n\r\n"));
    let question = sent[11].reply.clone().unwrap();
    rig.step(|consumers, turn| consumers.flow_control(&Packet::to(b"$JS.FC.S.C.other"), turn));
    rig.wait(SECOND);
    let beat = "100 Idle Heartbeat, Last-Consumer: 21, Last-Stream: 21";
    assert_eq!(rig.heard(), [format!("{beat}, Consumer-Stalled: {question}")]);
    rig.step(|consumers, turn| consumers.flow_control(&Packet::to(question.as_bytes()), turn));
    assert_eq!(rig.take().len(), 33);
    // A new subscriber owes no answer.
    rig.unsubscribe_all();
    rig.subscribe("push", None);
    assert_eq!(rig.info("C").num_pending, 0);
}

#[test]
fn headers_only_sends_the_size_in_place_of_the_payload() {
    let mut rig = Rig::new();
    pushing(&mut rig, json!({"headers_only": true}));
    rig.publish("a");
    rig.publish_to("s.a", b"NATS/1.0\r\nA: b\r\n\r\n", b"hi");
    let sent = rig.take();
    assert_eq!(sent[0].headers, "NATS/1.0\r\nNats-Msg-Size: 5\r\n\r\n");
    assert_eq!(sent[1].headers, "NATS/1.0\r\nA: b\r\nNats-Msg-Size: 2\r\n\r\n");
    assert!(sent.iter().all(|sent| sent.payload.is_empty()));
}

#[test]
fn a_rate_limit_spaces_what_follows_the_first_burst() {
    let mut rig = Rig::new();
    for _ in 0..30 {
        rig.publish_to("s.a", b"", &vec![0; 100_000]);
    }
    pushing(&mut rig, json!({"rate_limit_bps": 8_000_000}));
    assert_eq!(rig.take().len(), 10);
    rig.wait(SECOND);
    assert_eq!(rig.take().len(), 10);
}

#[test]
fn original_replay_keeps_the_gaps_of_history_and_then_follows_live() {
    let mut rig = Rig::new();
    for gap in [SECOND, 3 * SECOND, 60 * SECOND] {
        rig.publish("a");
        rig.wait(gap);
    }
    pushing(&mut rig, json!({"replay_policy": "original"}));
    for (gap, seq) in [(SECOND, "1"), (3 * SECOND, "2")] {
        rig.wait(gap - 1);
        assert_eq!(rig.heard(), [seq]);
        rig.wait(1);
    }
    rig.publish("a");
    assert_eq!(rig.heard(), ["3", "4"]);
}

#[test]
fn an_ephemeral_consumer_goes_some_time_after_its_subscriber() {
    let mut rig = Rig::new();
    rig.subscribe("push", None);
    let name = rig.request(None, json!({"deliver_subject": "push"}), "").unwrap().name;
    rig.wait(60 * SECOND);
    rig.unsubscribe_all();
    rig.wait(5 * SECOND - 1);
    assert_eq!(rig.consumers.names().collect::<Vec<_>>(), [name]);
    rig.wait(1);
    assert_eq!((rig.consumers.count(), rig.consumers.deadline()), (0, None));
}

#[test]
fn a_change_of_interest_concerns_only_the_consumers_on_its_subject() {
    let mut rig = Rig::new();
    rig.publish("a");
    for name in ["x", "y"] {
        rig.try_create(name, json!({"deliver_subject": name})).unwrap();
    }
    rig.world.subscribed.insert(("y".into(), None));
    rig.subscribe("x", None);
    assert_eq!(rig.take().iter().map(|sent| &sent.route[..]).collect::<Vec<_>>(), ["x"]);
}
