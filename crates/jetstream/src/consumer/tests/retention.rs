use gnatwire_jetstream_api::{ErrorCode, Retention};
use serde_json::json;

use super::rig::{Rig, SECOND};
use crate::consumer::Consumers;

#[test]
fn a_work_queue_drops_what_is_acked_or_terminated_and_keeps_the_rest_for_a_successor() {
    let mut rig = Rig::with(Retention::WorkQueue);
    rig.publish("aaaa");
    rig.create(json!({}));
    rig.fetch(3);
    rig.ack(2);
    rig.tell(3, "+TERM");
    rig.ack(4);
    rig.delete("C");
    rig.create(json!({}));
    assert_eq!((rig.stored(), rig.fetch(9)), (vec![1, 4], vec![1, 4]));
}

#[test]
fn the_consumers_of_a_work_queue_may_not_overlap() {
    let mut rig = Rig::with(Retention::WorkQueue);
    rig.create(json!({"filter_subject": "s.a"}));
    let mut create = |filter| rig.try_create("D", json!({"filter_subject": filter})).err()?.kind();
    for _created_and_then_updated in 0..2 {
        assert_eq!(create(""), Some(ErrorCode::ConsumerWorkQueueMultipleUnfiltered));
        assert_eq!(create("s.*"), Some(ErrorCode::ConsumerWorkQueueConsumerNotUnique));
        assert_eq!(create("s.b"), None);
    }
    assert_eq!(create("s.b.>"), None);
}

#[test]
fn messages_that_use_up_their_deliveries_stay_stored_and_undelivered() {
    let mut rig = Rig::with(Retention::WorkQueue);
    rig.create(json!({"max_deliver": 2, "ack_wait": SECOND}));
    rig.publish("aaaaa");
    rig.pull(json!(100));
    [1, 3, 5].into_iter().for_each(|seq| rig.ack(seq));
    rig.wait(10 * SECOND);
    assert_eq!(rig.heard(), ["2x2", "4x2"]);
    rig.restart();
    rig.wait(10 * SECOND);
    assert_eq!((rig.stored(), rig.fetch(9)), (vec![2, 4], vec![]));
    assert_eq!(rig.advisories("MAX_DELIVERIES").len(), 2);
    rig.ack(2);
    assert_eq!(rig.stored(), [4]);
}

#[test]
fn an_interest_stream_keeps_a_message_until_its_last_consumer_is_done() {
    let mut rig = Rig::with(Retention::Interest);
    rig.create(json!({"ack_policy": "all", "filter_subjects": ["s.a", "s.b"]}));
    rig.try_create("D", json!({"ack_policy": "none", "filter_subject": "s.a"})).unwrap();
    rig.publish("ababz");
    rig.try_create("late", json!({"deliver_policy": "new"})).unwrap();
    rig.fetch(4);
    rig.ack(3);
    assert_eq!(rig.stored(), [1, 3, 4]);
    rig.fetch_from("D", 1);
    assert_eq!(rig.stored(), [3, 4]);
}

#[test]
fn an_interest_stream_drops_what_a_deleted_or_refiltered_consumer_leaves() {
    for rounds in [2, 1100] {
        let mut rig = Rig::with(Retention::Interest);
        rig.create(json!({}));
        rig.try_create("D", json!({"filter_subject": "s.a"})).unwrap();
        rig.publish(&"ab".repeat(rounds));
        rig.fetch_from("D", 1);
        rig.delete("C");
        assert_eq!(rig.stored(), (1..2 * rounds as u64).step_by(2).collect::<Vec<_>>());
        rig.try_create("D", json!({"filter_subject": "s.c"})).unwrap();
        assert_eq!(rig.stored(), [1]);
        rig.delete("D");
        assert!(rig.stored().is_empty());
    }
}

#[test]
fn a_change_to_interest_retention_drops_what_nobody_needs_and_logs_every_consumer() {
    let mut rig = Rig::new();
    rig.publish("abab");
    rig.request(Some("C"), json!({"filter_subject": "s.a", "mem_storage": true}), "").unwrap();
    rig.fetch(1);
    rig.config.retention = Retention::Interest;
    rig.step(Consumers::stream_updated);
    rig.restart();
    assert_eq!((rig.stored(), rig.fetch(9)), (vec![3], vec![3]));
}
