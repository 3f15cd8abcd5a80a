//! Monitoring says why a consumer is not moving.

use serde_json::json;

use super::rig::{Machine, assert_ok};
use crate::Holdup;

#[test]
fn each_reason_is_told_and_goes_with_its_cause() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    let holdup = |name| {
        rig.jetstream
            .streams("$G", Some("S"), true)
            .remove(0)
            .consumers
            .into_iter()
            .find(|it| it.name == name)
            .unwrap()
            .holdup
    };
    for (name, mut config) in [
        ("pull", json!({})),
        ("limit", json!({"max_ack_pending": 1})),
        ("paused", json!({"pause_until": "2100-01-01T00:00:00Z"})),
        ("push", json!({"deliver_subject": "nobody"})),
        ("keyed", json!({"metadata": {"gnatwire.order_by": "2"}})),
    ] {
        (config["durable_name"], config["ack_policy"]) = (name.into(), "explicit".into());
        assert_ok(&rig.api(
            &format!("CONSUMER.CREATE.S.{name}"),
            json!({"stream_name": "S", "config": config}),
        ));
    }
    assert_eq!(["pull", "push", "paused"].map(holdup), [None, None, Some(Holdup::Paused)]);
    (0..2).for_each(|_| assert_ok(&rig.publish("S.a", "m")));
    let taken = ["limit", "keyed"].map(|name| rig.fetch("S", name, 2).remove(0));
    let wanted = [Holdup::NoPulls, Holdup::NoSubscriber, Holdup::AckLimit, Holdup::KeyBlocked];
    assert_eq!(["pull", "push", "limit", "keyed"].map(holdup), wanted.map(Some));
    assert!(taken.iter().all(|it| rig.ack(it)) && rig.fetch("S", "pull", 2).len() == 2);
    assert_eq!(["pull", "limit", "keyed"].map(holdup), [None, None, Some(Holdup::NoPulls)]);
}
