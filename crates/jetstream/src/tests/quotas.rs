//! An account's limits. The codes, and their order, are nats-server's.

use serde_json::{Value, json};

use super::rig::{Machine, Rig, assert_ok, error_code};
use crate::{AccountLimits, Quota};

fn limited(set: impl FnOnce(&mut AccountLimits)) -> (Machine, Rig) {
    let mut machine = Machine::with_accounts(&["A", "B"]);
    machine.limit("A", set);
    let rig = machine.start();
    rig.on("A");
    (machine, rig)
}

#[track_caller]
fn check(rig: &Rig, steps: &[(&str, Value, Option<u64>)]) {
    for (subject, config, code) in steps {
        let mut config = config.clone();
        config["name"] = subject.rsplit('.').next().into();
        let answer = rig.api(&format!("STREAM.{subject}"), config.clone());
        assert_eq!(error_code(&answer), *code, "{subject} {config}: {answer}");
    }
}

#[test]
fn streams_are_counted_and_their_sizes_reserved() {
    let (_, rig) = limited(|it| {
        (it.max_memory, it.max_storage) = (Some(0), Some(4000));
        (it.max_streams, it.max_consumers) = (Some(3), Some(2));
    });
    check(
        &rig,
        &[
            ("CREATE.M", json!({"storage": "memory"}), Some(10028)),
            ("CREATE.S1", json!({"max_bytes": 4001}), Some(10047)),
            ("CREATE.S1", json!({"max_bytes": 4000}), None),
            ("CREATE.S2", json!({}), Some(10047)),
            ("UPDATE.S1", json!({"max_bytes": 4001}), Some(10047)),
            ("UPDATE.S1", json!({"max_bytes": 3000}), None),
            ("CREATE.S2", json!({"max_bytes": 1001}), Some(10047)),
            ("CREATE.S2", json!({"max_consumers": 3}), Some(10026)),
            ("CREATE.S2", json!({}), None),
            ("UPDATE.S2", json!({"max_consumers": 3}), Some(10026)),
            ("CREATE.S3", json!({}), None),
            ("CREATE.S3", json!({}), None),
            ("CREATE.S4", json!({"subjects": ["S1"], "max_bytes": 9999}), Some(10027)),
        ],
    );
    rig.on("B").create("S", json!({"max_bytes": 5000}));
    let info = rig.on("A").api("INFO", json!({}));
    assert_eq!((&info["streams"], &info["reserved_storage"]), (&json!(3), &json!(3000)));
    assert_eq!((&info["api"]["total"], &info["api"]["errors"]), (&json!(13), &json!(8)));
    let limits = json!({"max_memory": 0, "max_storage": 4000, "max_streams": 3, "max_consumers": 2,
        "max_ack_pending": -1, "memory_max_stream_bytes": -1, "storage_max_stream_bytes": -1,
        "max_bytes_required": false});
    assert_eq!(info["limits"], limits);
    assert_eq!(serde_json::from_value::<AccountLimits>(limits).unwrap().max_memory, Some(0));
    assert_eq!(rig.jetstream.stats().reserved_file, 8000);

    assert_ok(&rig.api("STREAM.DELETE.S1", json!({})));
    check(&rig, &[("CREATE.S4", json!({"max_bytes": 4000}), None)]);
}

#[test]
fn the_size_of_one_stream_can_be_required_and_bounded() {
    let (_, rig) = limited(|it| {
        (it.max_bytes_required, it.max_streams) = (true, Some(0));
        (it.memory_max_stream_bytes, it.storage_max_stream_bytes) = (Some(100), Some(5000));
    });
    check(
        &rig,
        &[
            ("CREATE.S", json!({}), Some(10113)),
            ("CREATE.S", json!({"max_bytes": 5001}), Some(10122)),
            ("CREATE.S", json!({"max_bytes": 5000}), None),
            ("UPDATE.S", json!({"max_bytes": 5001}), Some(10122)),
            ("UPDATE.S", json!({}), Some(10113)),
            ("CREATE.M", json!({"storage": "memory", "max_bytes": 101}), Some(10122)),
            ("CREATE.M", json!({"storage": "memory", "max_bytes": 100}), None),
        ],
    );
}

#[test]
fn accounts_draw_on_one_server_limit() {
    let (mut machine, rig) = limited(|_| {});
    check(&rig, &[("CREATE.S", json!({"max_bytes": 1 << 29}), None)]);
    check(rig.on("B"), &[("CREATE.S", json!({"max_bytes": (1 << 29) + 1}), Some(10047))]);
    machine.options.max_file = Some(2 << 30);
    rig.reload(&machine).unwrap();
    check(&rig, &[("CREATE.S", json!({"max_bytes": (1 << 29) + 1}), None)]);
    assert_eq!(rig.jetstream.stats().max_file, 2 << 30);
}

#[test]
fn a_publish_that_would_pass_the_accounts_bytes_is_refused() {
    let (mut machine, rig) = limited(|it| it.max_storage = Some(4000));
    let publish = |subject, len| error_code(&rig.publish(subject, &"x".repeat(len)));
    rig.create("S", json!({}));
    rig.create("T", json!({}));
    // A message here counts 33 bytes more than its payload.
    assert_eq!([1000; 4].map(|len| publish("S.a", len)), [None, None, None, Some(10002)]);
    assert_eq!([869, 868, 0].map(|len| publish("T.a", len)), [Some(10002), None, Some(10002)]);
    rig.on("B").create("S", json!({}));
    assert_eq!(publish("S.a", 5000), None);

    assert_ok(&rig.on("A").api("STREAM.PURGE.T", json!({})));
    assert_eq!(publish("S.a", 868), None);
    for (limit, code) in [(100, Some(10002)), (5000, None)] {
        machine.limit("A", |it| it.max_storage = Some(limit));
        rig.reload(&machine).unwrap();
        assert_eq!(rig.api("INFO", json!({}))["storage"], 4000, "nothing is removed");
        assert_eq!(publish("S.a", 1), code);
    }
}

#[test]
fn consumers_are_bounded_in_number_and_in_what_they_hold() {
    let (_, rig) = limited(|it| (it.max_consumers, it.max_ack_pending) = (Some(2), Some(10)));
    let create = |stream: &str, name: &str, pending: i64| {
        let config = json!({"name": name, "ack_policy": "explicit", "max_ack_pending": pending});
        let request = json!({"stream_name": stream, "config": config});
        let answer = rig.api(&format!("CONSUMER.CREATE.{stream}.{name}"), request);
        error_code(&answer).map_or_else(|| Ok(answer["config"]["max_ack_pending"].clone()), Err)
    };
    rig.create("S", json!({}));
    rig.create("T", json!({}));
    assert_eq!(create("S", "a", 11), Err(10121));
    assert_eq!(create("S", "a", 0), Ok(json!(10)));
    assert_eq!(create("S", "b", -1), Ok(json!(10)));
    assert_eq!(create("S", "c", 1), Err(10026));
    assert_eq!(create("S", "a", 5), Ok(json!(5)));
    assert_eq!(create("T", "a", 1), Ok(json!(1)));
}

#[test]
fn a_stream_is_held_to_its_tier_and_needs_one() {
    let (_, rig) = limited(|_| {});
    let mut limits = AccountLimits::default();
    limits.max_streams = Some(1);
    let tiers =
        |tiers: &[u8]| Some(Quota::Tiered(tiers.iter().map(|&n| (n, limits.clone())).collect()));
    rig.set_account("A", tiers(&[1, 3])).unwrap();
    check(
        &rig,
        &[("CREATE.S", json!({"max_bytes": 500}), None), ("CREATE.T", json!({}), Some(10027))],
    );
    assert_ok(&rig.publish("S", "x"));
    let info = rig.api("INFO", json!({}));
    let figures =
        |of: &Value| ["storage", "reserved_storage", "streams"].map(|it| of[it].as_u64().unwrap());
    let all = [&info, &info["tiers"]["R1"], &info["tiers"]["R3"]].map(figures);
    assert_eq!(all, [[32, 500, 1], [32, 500, 1], [0, 0, 0]]);
    assert_eq!(info["tiers"]["R3"]["limits"]["max_streams"], 1);

    rig.set_account("A", tiers(&[3])).unwrap();
    check(&rig, &[("CREATE.T", json!({}), Some(10120))]);
    assert_eq!(error_code(&rig.publish("S", "x")), Some(10120));
    assert_eq!(error_code(&rig.consume("S", "c")), Some(10120));
    assert_ok(&rig.api("STREAM.DELETE.S", json!({})));
}

#[test]
fn files_of_an_account_that_comes_late_count_as_room_once() {
    let mut machine = Machine::with_accounts(&["A", "B"]);
    machine.options.max_file = None;
    let rig = machine.start();
    rig.on("A").create("S", json!({}));
    rig.publish("S.a", &"x".repeat(40_000 - 33));
    drop(rig);

    machine.options.accounts.remove("A");
    let rig = machine.start();
    let before = rig.jetstream.stats().max_file;
    for quota in [Some(Quota::default()), None, Some(Quota::default())] {
        rig.set_account("A", quota).unwrap();
        assert_eq!(rig.jetstream.stats().max_file, before + 30_000);
    }
}
