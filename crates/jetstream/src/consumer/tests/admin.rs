use std::time::Duration;

use gnatwire_jetstream_api::{ConsumerRequest, ErrorCode};
use serde_json::json;

use super::rig::{Rig, SECOND};
use crate::consumer::CreateConsumer;
use crate::consumer::clock::timestamp;

#[test]
fn each_deliver_policy_starts_in_its_place() {
    let mut rig = Rig::new();
    rig.publish("aba");
    rig.wait(SECOND);
    let middle = timestamp(rig.now).to_string();
    rig.publish("babc");
    rig.remove(1);
    let by_sequence = |seq| json!({"deliver_policy": "by_start_sequence", "opt_start_seq": seq});
    let cases = [
        (json!({}), 1, vec![2, 3, 4, 5, 6, 7]),
        (json!({"filter_subjects": ["s.a", "s.c"]}), 1, vec![3, 5, 7]),
        (json!({"deliver_policy": "new"}), 7, vec![]),
        (json!({"deliver_policy": "last"}), 6, vec![7]),
        (json!({"deliver_policy": "last", "filter_subject": "s.a"}), 4, vec![5]),
        (json!({"deliver_policy": "last", "filter_subject": "s.z"}), 1, vec![]),
        (json!({"deliver_policy": "last_per_subject", "filter_subject": "s.*"}), 4, vec![5, 6, 7]),
        (json!({"deliver_policy": "by_start_time", "opt_start_time": middle}), 3, vec![4, 5, 6, 7]),
        (by_sequence(6), 5, vec![6, 7]),
        (by_sequence(100), 99, vec![]),
    ];
    for (config, before, expected) in cases {
        let info = rig.create(config.clone());
        assert_eq!(
            (info.delivered.stream_seq, info.ack_floor.stream_seq),
            (before, before),
            "{config}"
        );
        assert_eq!(
            (info.num_pending, rig.fetch(10)),
            (expected.len() as u64, expected),
            "{config}"
        );
        rig.delete("C");
    }
}

#[test]
fn last_per_subject_counts_down_over_subjects_and_not_over_history() {
    let mut rig = Rig::new();
    rig.publish("112345");
    let info = rig.create(json!({"deliver_policy": "last_per_subject", "filter_subject": "s.>"}));
    assert_eq!(info.num_pending, 5);
    rig.ask("C", "inbox", "10");
    let sent = rig.take();
    let counts = sent.iter().filter_map(super::rig::ack_subject).map(|ack| ack.pending);
    assert_eq!(counts.collect::<Vec<_>>(), [4, 3, 2, 1, 0]);
}

#[test]
fn last_per_subject_keeps_its_choice_through_changes_and_restarts() {
    let mut rig = Rig::new();
    rig.publish("abacb");
    rig.create(json!({"deliver_policy": "last_per_subject", "filter_subject": "s.*"}));
    rig.publish("bb");
    rig.remove(4);
    rig.restart();
    assert_eq!(rig.info("C").num_pending, 4);
    assert_eq!(rig.fetch(10), [3, 5, 6, 7]);
}

#[test]
fn filters_that_overlap_in_part_deliver_and_count_a_message_once() {
    let mut rig = Rig::new();
    rig.create(json!({"filter_subjects": ["s.a.*", "s.*.b"]}));
    rig.publish_to("s.a.b", b"", b"");
    assert_eq!((rig.info("C").num_pending, rig.fetch(5)), (1, vec![1]));
}

#[test]
fn subject_and_body_have_to_agree() {
    use ErrorCode::*;
    let mut rig = Rig::new();
    for (stream, name, filter, durable_subject, config, code) in [
        ("T", None, None, false, json!({}), StreamMismatch),
        ("S", None, None, false, json!({"durable_name": "a"}), ConsumerEphemeralWithDurableName),
        ("S", Some("a"), None, true, json!({}), ConsumerDurableNameNotSet),
        (
            "S",
            Some("a"),
            None,
            false,
            json!({"durable_name": "b"}),
            ConsumerDurableNameNotMatchSubject,
        ),
        ("S", Some("a"), Some("s.a"), false, json!({}), ConsumerCreateFilterSubjectMismatch),
        (
            "S",
            Some("a"),
            Some("s.a"),
            false,
            json!({"filter_subjects": ["s.a"]}),
            ConsumerMultipleFiltersNotAllowed,
        ),
    ] {
        let body = json!({"stream_name": stream, "config": config});
        let body: ConsumerRequest = serde_json::from_value(body).unwrap();
        let request = CreateConsumer {
            name,
            filter,
            durable_subject,
            body: &body,
            limits: &Default::default(),
        };
        let error = rig.step(|consumers, turn| consumers.create(request, turn)).unwrap_err();
        assert_eq!(error.kind(), Some(code));
    }
    assert_eq!(rig.request(Some("a"), json!({"name": "b"}), "").unwrap().name, "a");
}

#[test]
fn the_action_says_whether_a_consumer_may_or_must_exist() {
    let mut rig = Rig::new();
    rig.config.max_consumers = Some(1);
    let mut request = |name, description, action| {
        let answer = rig.request(Some(name), json!({"description": description}), action);
        answer.err().and_then(|error| error.kind())
    };
    assert_eq!(request("a", "one", "update"), Some(ErrorCode::ConsumerDoesNotExist));
    assert_eq!(request("a", "one", "create"), None);
    assert_eq!(request("a", "one", "create"), None);
    assert_eq!(request("a", "two", "create"), Some(ErrorCode::ConsumerAlreadyExists));
    assert_eq!(request("a", "two", "update"), None);
    assert_eq!(request("b", "one", ""), Some(ErrorCode::MaximumConsumersLimit));
    assert_eq!(rig.advisories("CREATED").len(), 1);
}

#[test]
fn a_new_filter_applies_from_the_last_delivery_and_keeps_what_is_pending() {
    let mut rig = Rig::new();
    rig.create(json!({"filter_subject": "s.a"}));
    rig.publish("ababbb");
    assert_eq!(rig.fetch(5), [1, 3]);
    assert_eq!(rig.create(json!({"filter_subject": "s.b"})).num_pending, 3);
    rig.restart();
    rig.remove(1);
    rig.tell(3, "-NAK");
    assert_eq!(rig.fetch(9), [3, 4, 5, 6]);
    assert_eq!(rig.info("C").num_ack_pending, 4);
}

#[test]
fn a_consumer_is_not_moved_away_from_its_subscriber() {
    let mut rig = Rig::new();
    rig.create(json!({"deliver_subject": "push"}));
    rig.subscribe("push", None);
    let error = rig.try_create("C", json!({"deliver_subject": "other"})).unwrap_err();
    assert!(error.is(ErrorCode::ConsumerNameExist));
}

#[test]
fn a_stream_may_not_change_to_capture_its_pushes_or_to_undercut_its_consumers() {
    let mut rig = Rig::new();
    rig.create(json!({"deliver_subject": "push.here"}));
    let mut wider = rig.config.clone();
    wider.subjects.push("push.>".into());
    let error = rig.consumers.check_stream_update(&rig.config, &wider).unwrap_err();
    assert!(error.is(ErrorCode::ConsumerDeliverCycle));
    let mut stricter = rig.config.clone();
    stricter.consumer_limits.max_ack_pending = Some(5);
    let error = rig.consumers.check_stream_update(&rig.config, &stricter).unwrap_err();
    assert_eq!(error.description, "change to limits violates consumers: C");
}

#[test]
fn a_pause_outlasts_updates_restarts_and_inactivity_and_ends_by_itself() {
    let mut rig = Rig::new();
    rig.create(json!({"inactive_threshold": SECOND}));
    rig.publish("a");
    let until = timestamp(rig.now + Duration::from_secs(60));
    let left = rig.step(|consumers, turn| consumers.pause("C", Some(until), turn));
    assert_eq!(left, Ok(Some(Duration::from_secs(60))));
    rig.create(json!({"inactive_threshold": 2 * SECOND}));
    rig.restart();
    rig.wait(59 * SECOND);
    assert_eq!(rig.info("C").pause_remaining, Some(Duration::from_secs(1)));
    assert_eq!(rig.pull(json!({"no_wait": true})), ["404 No Messages"]);
    assert!(rig.pull(json!(1)).is_empty());
    rig.wait(SECOND);
    assert_eq!(rig.heard(), ["1"]);
    let states: Vec<_> = rig.advisories("PAUSE").iter().map(|body| &body["paused"]).collect();
    assert_eq!(states, [true, false]);
}

#[test]
fn lists_are_pages_in_the_order_of_names() {
    let mut rig = Rig::new();
    for name in ["d", "b", "a", "c"] {
        rig.try_create(name, json!({})).unwrap();
    }
    let page = rig.step(|consumers, turn| consumers.list(1, 2, turn)).unwrap();
    assert_eq!(page.iter().map(|info| &*info.name).collect::<Vec<_>>(), ["b", "c"]);
}

#[test]
fn an_update_without_the_durable_name_leaves_the_consumer_durable() {
    let mut rig = Rig::new();
    rig.create(json!({"max_deliver": 10}));
    let config = json!({"ack_policy": "explicit", "max_deliver": 20});
    let config = rig.request(Some("C"), config, "update").unwrap().config;
    assert_eq!((config.max_deliver, config.inactive_threshold), (Some(20), None));
    assert!(config.is_durable());
}
