use serde_json::json;

use super::rig::Rig;

#[test]
fn a_rollup_on_one_filter_does_not_skip_messages_on_another() {
    let mut rig = Rig::new();
    rig.create(json!({"filter_subjects": ["s.h", "s.p"], "max_ack_pending": 1}));
    rig.publish("hp");
    assert_eq!(rig.pull(json!(9)), ["1"]);
    rig.publish("hp");
    rig.purge(Some("s.p"), 4);
    for (acked, next) in [(1, "3"), (3, "4")] {
        rig.ack(acked);
        assert_eq!(rig.heard(), [next]);
    }
}

#[test]
fn a_removed_message_is_no_longer_pending_or_ahead() {
    let mut rig = Rig::new();
    rig.create(json!({}));
    rig.publish("aaaaaa");
    rig.fetch(3);
    rig.tell(2, "-NAK");
    [2, 1, 4].into_iter().for_each(|seq| rig.remove(seq));
    assert_eq!(rig.state(), "delivered 3/3 floor 2/2 unacked 1 redelivered 0 ahead 2");
    assert_eq!(rig.advisories("MSG_TERMINATED").len(), 2);
    assert_eq!(rig.fetch(9), [5, 6]);
}

#[test]
fn with_ack_all_a_removal_settles_only_its_own_message() {
    let mut rig = Rig::new();
    rig.create(json!({"ack_policy": "all"}));
    rig.publish("aaa");
    rig.fetch(3);
    rig.remove(2);
    rig.tell(1, "-NAK");
    assert_eq!(rig.fetch(3), [1]);
}

#[test]
fn expiry_in_bulk_makes_room_for_more_deliveries() {
    let mut rig = Rig::new();
    rig.create(json!({"max_ack_pending": 2}));
    rig.publish("aaaaa");
    assert_eq!(rig.pull(json!(3)), ["1", "2"]);
    rig.expire(4);
    assert_eq!(rig.heard(), ["4"]);
    assert_eq!(rig.state(), "delivered 3/4 floor 2/2 unacked 1 redelivered 0 ahead 1");
}

#[test]
fn a_purge_moves_the_positions_of_the_consumers_that_it_concerns() {
    for (own, filter, below, expected) in [
        (None, None, 11, "delivered 3/10 floor 3/10 unacked 0 redelivered 0 ahead 0"),
        (None, None, 3, "delivered 3/3 floor 2/2 unacked 1 redelivered 0 ahead 7"),
        (None, None, 8, "delivered 3/7 floor 3/7 unacked 0 redelivered 0 ahead 3"),
        (None, Some("s.a"), 11, "delivered 3/3 floor 1/1 unacked 1 redelivered 0 ahead 4"),
        (None, Some("s.b"), 11, "delivered 3/3 floor 0/0 unacked 2 redelivered 0 ahead 3"),
        (Some("s.a"), Some("s.a"), 11, "delivered 3/10 floor 3/10 unacked 0 redelivered 0 ahead 0"),
        (Some("s.a"), Some("s.a"), 9, "delivered 3/8 floor 3/8 unacked 0 redelivered 0 ahead 1"),
        (Some("s.a"), Some("s.*"), 4, "delivered 3/5 floor 2/4 unacked 1 redelivered 0 ahead 2"),
        (Some("s.b"), Some("s.a"), 11, "delivered 3/6 floor 0/0 unacked 3 redelivered 0 ahead 2"),
    ] {
        let mut rig = Rig::new();
        rig.create(json!({"filter_subject": own.unwrap_or_default()}));
        rig.publish("ababababab");
        rig.fetch(3);
        rig.purge(filter, below);
        assert_eq!(rig.state(), expected, "{own:?} {filter:?} {below}");
    }
}
