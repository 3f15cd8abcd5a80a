use serde_json::json;

use super::rig::{MS, Rig, SECOND, START};
use crate::consumer::Consumers;
use crate::outbox::Sent;

fn holding(letters: &str, config: serde_json::Value) -> Rig {
    let mut rig = Rig::new();
    rig.publish(letters);
    rig.create(config);
    rig
}

#[test]
fn a_delivery_shows_its_stored_subject_and_says_where_it_stands() {
    let mut rig = holding("bab", json!({"filter_subject": "s.b"}));
    rig.ask("C", "inbox", "");
    let sent = rig.take().remove(0);
    assert_eq!((&*sent.route, &*sent.subject, &*sent.payload), ("inbox", "s.b", &b"hello"[..]));
    assert_eq!(sent.reply.unwrap(), format!("$JS.ACK.S.C.1.1.1.{}.1", START.0));
}

#[test]
fn the_floor_rises_to_the_first_unacknowledged_message() {
    let mut rig = holding("ababababb", json!({"filter_subject": "s.a"}));
    assert_eq!(rig.fetch(3), [1, 3, 5]);
    rig.ack(3);
    assert_eq!(rig.state(), "delivered 3/5 floor 0/0 unacked 2 redelivered 0 ahead 1");
    rig.ack(1);
    assert_eq!(rig.state(), "delivered 3/5 floor 2/4 unacked 1 redelivered 0 ahead 1");
    rig.tell(5, "-NAK");
    assert_eq!(rig.fetch(5), [5, 7]);
    rig.ack(7);
    assert_eq!(rig.state(), "delivered 5/7 floor 2/4 unacked 1 redelivered 1 ahead 0");
    rig.tell(5, "");
    assert_eq!(rig.state(), "delivered 5/7 floor 5/7 unacked 0 redelivered 0 ahead 0");
}

#[test]
fn with_ack_all_one_ack_covers_the_earlier_messages() {
    let mut rig = holding("aaaaa", json!({"ack_policy": "all"}));
    rig.fetch(4);
    rig.tell(2, "-NAK");
    assert_eq!(rig.fetch(1), [2]);
    rig.ack(3);
    rig.ack(1);
    assert_eq!(rig.state(), "delivered 5/4 floor 3/3 unacked 1 redelivered 0 ahead 1");
}

#[test]
fn with_ack_none_a_delivery_is_final_and_nobody_takes_acks() {
    let mut rig = holding("aaa", json!({"ack_policy": "none"}));
    rig.fetch(2);
    rig.say("C", 1, "+ACK", Some("confirm"));
    assert_eq!(rig.heard(), ["503, Subject: $JS.ACK.S.C.1000000.1.1.0.0"]);
    rig.wait(60 * SECOND);
    assert_eq!(rig.state(), "delivered 2/2 floor 2/2 unacked 0 redelivered 0 ahead 1");
}

#[test]
fn a_confirmation_waits_for_the_log_and_a_delivery_does_not() {
    let mut rig = holding("aa", json!({}));
    rig.fetch(1);
    rig.input(|consumers, turn| {
        consumers.ack(b"$JS.ACK._.hash.S.C.1.1.1.0.0.extra", Some(b"confirm"), b"+ACK", turn);
        consumers.pull("C", b"inbox", b"1", turn);
    });
    rig.input(Consumers::run).unwrap();
    rig.out.end_step(7);
    let mut released = |committed| {
        let packets = rig.out.release(committed).unwrap();
        assert!(rig.out.release(committed).is_none());
        packets.iter().map(|packet| Sent::from(&packet).route).collect::<Vec<_>>()
    };
    assert_eq!(released(6), ["inbox"]);
    assert_eq!(released(7), ["confirm"]);
}

#[test]
fn a_delivery_that_a_crash_forgot_is_repeated_and_its_ack_is_not_confirmed() {
    let mut rig = holding("aa", json!({}));
    rig.fetch(1);
    rig.say("C", 1, "+ACK", Some("confirm"));
    assert_eq!(rig.heard(), [""]);
    rig.input(|consumers, turn| consumers.pull("C", b"inbox", b"1", turn));
    rig.restart();
    rig.say("C", 2, "+ACK", Some("confirm"));
    assert!(rig.heard().is_empty());
    rig.wait(60 * SECOND);
    assert_eq!(rig.fetch(5), [2]);
}

#[test]
fn an_unknown_word_is_confirmed_and_changes_nothing() {
    let mut rig = holding("a", json!({}));
    rig.fetch(1);
    rig.say("C", 1, "+ACK please", Some("confirm"));
    assert_eq!(rig.heard(), [""]);
    assert_eq!(rig.info("C").num_ack_pending, 1);
}

#[test]
fn naked_messages_return_first_in_the_order_of_their_naks() {
    let mut rig = holding("aaaa", json!({}));
    rig.fetch(3);
    for seq in [3, 2, 3] {
        rig.tell(seq, "-NAK");
    }
    assert_eq!(rig.pull(json!(3)), ["3x2", "2x2", "4"]);
    assert_eq!(rig.advisories("MSG_NAKED")[1]["stream_seq"], 2);
}

#[test]
fn a_nak_may_ask_for_a_delay_in_either_form() {
    for nak in [r#"-NAK {"delay": 90000000000}"#, "-NAK 1m30s"] {
        let mut rig = holding("a", json!({}));
        assert_eq!(rig.pull(json!(2)), ["1"]);
        rig.tell(1, nak);
        rig.wait(90 * SECOND - 1);
        assert!(rig.heard().is_empty());
        rig.wait(1);
        assert_eq!(rig.heard(), ["1x2"]);
    }
}

#[test]
fn progress_starts_the_ack_wait_afresh() {
    let mut rig = holding("aa", json!({"ack_wait": SECOND}));
    rig.pull(json!(4));
    rig.wait(600 * MS);
    rig.tell(1, "+WPI");
    rig.wait(999 * MS);
    assert_eq!(rig.heard(), ["2x2"]);
    rig.wait(MS);
    assert_eq!(rig.heard(), ["1x2"]);
}

#[test]
fn a_terminated_message_is_settled_and_reported_with_its_reason() {
    let mut rig = holding("a", json!({}));
    rig.fetch(1);
    rig.tell(1, "+TERM bad card");
    assert_eq!(rig.state(), "delivered 1/1 floor 1/1 unacked 0 redelivered 0 ahead 0");
    let advisory = rig.advisories("MSG_TERMINATED")[0];
    assert_eq!((&advisory["reason"], &advisory["deliveries"]), (&json!("bad card"), &json!(1)));
}

#[test]
fn next_acknowledges_and_pulls() {
    let mut rig = holding("aaa", json!({}));
    rig.fetch(1);
    rig.say("C", 1, r#"+NXT {"batch": 5, "no_wait": true}"#, Some("inbox"));
    assert_eq!(rig.heard(), ["2", "3", "404 No Messages"]);
    assert_eq!(rig.info("C").ack_floor.stream_seq, 1);
}

#[test]
fn each_message_follows_the_backoff_by_itself() {
    let mut rig = holding("a", json!({"backoff": [500 * MS, 8 * SECOND]}));
    rig.pull(json!(100));
    rig.wait(SECOND);
    assert_eq!(rig.heard(), ["1x2"]);
    rig.publish("b");
    rig.wait(500 * MS);
    assert_eq!(rig.heard(), ["2", "2x2"]);
    rig.wait(15 * SECOND);
    assert_eq!(rig.heard(), ["1x3", "2x3", "1x4"]);
}

#[test]
fn a_new_ack_wait_applies_to_what_is_pending() {
    let mut rig = holding("aa", json!({"ack_wait": 3600 * SECOND}));
    rig.pull(json!(4));
    rig.tell(2, "+WPI");
    rig.create(json!({"ack_wait": SECOND}));
    rig.wait(SECOND);
    assert_eq!(rig.heard(), ["1x2", "2x2"]);
}

#[test]
fn a_message_is_given_up_when_its_last_ack_wait_ends_even_with_no_pull() {
    let mut rig = holding("aa", json!({"max_deliver": 2, "ack_wait": SECOND}));
    rig.fetch(1);
    rig.tell(1, "-NAK");
    rig.fetch(1);
    rig.tell(1, "-NAK");
    assert_eq!(rig.state(), "delivered 2/1 floor 0/0 unacked 1 redelivered 1 ahead 1");
    rig.wait(SECOND);
    assert_eq!(rig.advisories("MAX_DELIVERIES")[0]["deliveries"], 2);
    assert_eq!(rig.state(), "delivered 2/1 floor 0/0 unacked 0 redelivered 1 ahead 1");
    assert_eq!(rig.fetch(5), [2]);
    rig.ack(1);
    assert_eq!(rig.state(), "delivered 3/2 floor 0/0 unacked 1 redelivered 0 ahead 0");
}

#[test]
fn max_ack_pending_holds_back_new_messages_but_not_repeats() {
    let mut rig = holding("aaa", json!({"max_ack_pending": 2}));
    assert_eq!(rig.pull(json!(9)), ["1", "2"]);
    rig.tell(1, "-NAK");
    assert_eq!(rig.heard(), ["1x2"]);
    rig.ack(2);
    assert_eq!(rig.heard(), ["3"]);
}

#[test]
fn a_share_of_acks_is_sampled() {
    let mut rig = holding(&"a".repeat(200), json!({"sample_freq": "25%"}));
    let fetched = rig.fetch(200);
    rig.wait(7 * MS);
    fetched.into_iter().for_each(|seq| rig.ack(seq));
    let samples = rig.advisories("METRIC");
    assert!((25..75).contains(&samples.len()), "{}", samples.len());
    assert_eq!(samples[0]["ack_time"], 7 * MS);
}

#[test]
fn extreme_numbers_do_no_harm() {
    let max = i64::MAX;
    let config = json!({"ack_wait": max, "max_deliver": max, "max_ack_pending": max,
        "max_waiting": max, "inactive_threshold": max, "replay_policy": "original"});
    let mut rig = holding("aa", config);
    let pull = json!({"batch": max, "max_bytes": max, "expires": max, "idle_heartbeat": max / 2});
    assert_eq!(rig.pull(pull), ["1", "2"]);
    rig.tell(1, &format!(r#"-NAK {{"delay": {}}}"#, u64::MAX));
    rig.tell(u64::MAX, "+ACK");
    rig.tell(0, "+TERM");
    let far = json!({"deliver_policy": "by_start_sequence", "opt_start_seq": u64::MAX});
    assert_eq!(rig.try_create("D", far).unwrap().num_pending, 0);
    rig.subscribe("push", None);
    rig.try_create(
        "E",
        json!({"deliver_subject": "push", "rate_limit_bps": 1, "ack_policy": "none"}),
    )
    .unwrap();
    rig.take();
    rig.restart();
    rig.wait(3600 * SECOND);
    assert_eq!(rig.state(), "delivered 2/2 floor 0/0 unacked 2 redelivered 0 ahead 0");
}

#[test]
fn a_last_delivery_is_not_given_up_before_it_has_left() {
    let mut rig = Rig::new();
    rig.create(json!({"max_deliver": 1, "ack_wait": 1}));
    rig.publish("a");
    rig.input(|consumers, turn| consumers.pull("C", b"inbox", b"1", turn));
    rig.now.0 += 5;
    rig.input(crate::consumer::Consumers::run).unwrap();
    rig.store.commit().unwrap();
    rig.restart();
    assert_eq!(rig.fetch(1), [1]);
}

#[test]
fn deliveries_bring_a_checkpoint_nearer_though_their_notes_are_short() {
    let mut rig = holding(&"a".repeat(500), json!({}));
    rig.checkpoint();
    rig.store.add_replay_cost(gnatwire_store::FolderOptions::default().checkpoint_bytes - 20_000);
    assert!(!rig.store.wants_checkpoint());
    assert_eq!(rig.fetch(500).len(), 500);
    assert!(rig.store.wants_checkpoint());
}
