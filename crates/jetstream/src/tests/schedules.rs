//! Delayed and recurring messages.

use std::time::Duration;

use serde_json::{Value, json};

use super::rig::{Machine, Rig, assert_ok, error_code};

const SECOND: Duration = Duration::from_secs(1);
/// Five seconds after a machine's clock starts.
const SOON: &str = "@at 2027-01-15T08:00:05Z";

fn scheduling(machine: &Machine) -> Rig {
    let rig = machine.start();
    rig.create("S", json!({"allow_msg_schedules": true}));
    rig
}

fn schedule(rig: &Rig, subject: &str, pattern: &str, payload: &str) -> Value {
    rig.request(
        subject,
        &format!("Nats-Schedule: {pattern}\r\nNats-Schedule-Target: S.out"),
        payload,
    )
}

#[test]
fn a_delayed_message_comes_once_wherever_the_power_is_cut() {
    for cut in 0.. {
        let machine = Machine::new(cut);
        let rig = scheduling(&machine);
        assert_ok(&schedule(&rig, "S.1", SOON, "x"));
        rig.pass(4 * SECOND);
        assert_eq!(rig.contents("S"), ["1 S.1 x"]);
        machine.disk.cut_power_at(machine.disk.operations() + cut);
        [SECOND; 3].into_iter().for_each(|time| drop(rig.pass(time)));
        let was_cut = !machine.disk.has_power();
        rig.crash();
        assert_eq!(machine.start().contents("S"), ["2 S.out x"], "cut {cut}");
        if !was_cut {
            break;
        }
    }
}

#[test]
fn a_recurring_one_fires_once_for_all_that_it_missed_and_ends_when_replaced() {
    let machine = Machine::new(1);
    let rig = scheduling(&machine);
    assert_ok(&schedule(&rig, "S.1", "*/2 * * * * *", "x"));
    (0..5).for_each(|_| drop(rig.pass(SECOND)));
    assert_eq!(rig.state("S")["messages"], 3);
    drop(rig);
    machine.pass(60 * SECOND);
    let rig = machine.start();
    assert_eq!(rig.state("S")["messages"], 4);
    assert_ok(&schedule(&rig, "S.1", "@every 1m", "y"));
    rig.pass(61 * SECOND);
    assert_eq!(rig.contents("S")[3..], ["5 S.1 y", "6 S.out y"]);
}

#[test]
fn one_that_is_ended_purged_or_overwritten_never_fires() {
    let rig = scheduling(&Machine::new(1));
    ["S.1", "S.2", "S.3"].into_iter().for_each(|it| assert_ok(&schedule(&rig, it, SOON, "x")));
    assert_ok(&rig.request("S.off", "Nats-Scheduler: S.1\r\nNats-Schedule-Next: purge", "y"));
    assert_ok(&rig.api("STREAM.PURGE.S", json!({"filter": "S.2"})));
    assert_ok(&rig.publish("S.3", "z"));
    let not_a_schedule = "Nats-Scheduler: S.3\r\nNats-Schedule-Next: purge";
    assert_eq!(error_code(&rig.request("S.off", not_a_schedule, "")), Some(10212));
    rig.pass(9 * SECOND);
    assert_eq!(rig.contents("S"), ["3 S.3 x", "4 S.off y", "5 S.3 z"]);
}

#[test]
fn a_sample_is_the_last_message_of_its_subject() {
    let rig = scheduling(&Machine::new(1));
    let headers = "Nats-Schedule: @every 1s\r\nNats-Schedule-Target: S.out\r\n\
                   Nats-Schedule-Source: S.in\r\nNats-Schedule-Rollup: sub";
    assert_ok(&rig.request("S.1", headers, "none"));
    rig.pass(SECOND);
    ["a", "b"].into_iter().for_each(|reading| assert_ok(&rig.publish("S.in", reading)));
    assert_eq!(rig.contents("S")[1], "2 S.out none");
    rig.pass(SECOND);
    assert_eq!(rig.contents("S")[1..], ["3 S.in a", "4 S.in b", "5 S.out b"]);
}

#[test]
fn replaced_schedules_do_not_count_toward_the_limit() {
    let rig = scheduling(&Machine::new(1));
    (0..600).for_each(|_| assert_ok(&schedule(&rig, "S.same", "@daily", "")));
    let refused =
        (0..600).filter_map(|n| error_code(&schedule(&rig, &format!("S.{n}"), "@daily", "")));
    assert_eq!(refused.collect::<Vec<_>>(), [10077; 600 - 511]);
}

#[test]
fn the_headers_that_a_copy_gains_do_not_make_it_too_large() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"allow_msg_schedules": true, "max_msg_size": 200}));
    assert_ok(&schedule(&rig, &format!("S.{}", "long".repeat(20)), "@every 1s", &"x".repeat(120)));
    rig.pass(SECOND);
    assert_eq!(rig.state("S")["messages"], 2);
}
