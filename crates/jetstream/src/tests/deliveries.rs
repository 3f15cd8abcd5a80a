//! A crash or a failed write may repeat a delivery. It skips none, and leaves no pull in silence.

use std::time::Duration;

use gnatwire_core::Message;
use serde_json::{Value, json};

use super::rig::{Machine, Rig, assert_ok, sequence};

const PULL: &str = "$JS.API.CONSUMER.MSG.NEXT.S.c";

fn start(machine: &Machine, retention: &str, mut config: Value) -> Rig {
    let rig = machine.start();
    rig.create("S", json!({"retention": retention}));
    config["durable_name"] = "c".into();
    assert_ok(&rig.api("CONSUMER.CREATE.S.c", json!({"stream_name": "S", "config": config})));
    rig
}

fn delivered(messages: &[Message]) -> Vec<u64> {
    messages.iter().filter(|message| message.reply.is_some()).map(sequence).collect()
}

fn is_leadership_change(message: &Message) -> bool {
    format!("{message:?}").contains("Leadership Change")
}

#[test]
fn a_delivery_that_was_committed_and_never_sent_comes_again() {
    for (retention, config) in [
        ("limits", json!({"ack_policy": "none"})),
        ("interest", json!({"ack_policy": "none"})),
        ("limits", json!({"ack_policy": "all"})),
        ("workqueue", json!({"ack_policy": "explicit", "max_deliver": 1})),
    ] {
        let machine = Machine::new(1);
        let rig = start(&machine, retention, config.clone());
        rig.send(PULL, "", b"2");
        rig.settle();
        // The message's batch is written and synced, and then the power goes. Whatever the
        // server sends after that counts as never sent.
        machine.disk.cut_power_at(machine.disk.operations() + 2);
        rig.send("S.a", "", b"one");
        assert_eq!(delivered(&rig.settle()), [1]);
        drop(rig);
        machine.disk.restart();

        let rig = machine.start();
        let again = rig.fetch("S", "c", 9);
        assert_eq!(delivered(&again), [1], "{retention} {config}");
        assert!(again[0].reply.as_ref().unwrap().starts_with("$JS.ACK.S.c.1.1."));
        rig.crash();
        let rig = machine.start();
        assert_eq!(rig.fetch("S", "c", 9), [], "it is known to have left");
        assert_eq!(rig.state("S")["messages"], u64::from(retention != "interest"));
    }
}

#[test]
fn a_pull_hears_once_that_its_stream_has_reopened() {
    // The first still waits. The second has been served, but its delivery is lost with the batch.
    for (filter, batch) in [("S.other", "1"), ("S.a", "1"), ("S.a", "5")] {
        let machine = Machine::new(1);
        let config = json!({"ack_policy": "explicit", "filter_subject": filter});
        let rig = start(&machine, "limits", config);
        rig.send(PULL, "", batch.as_bytes());
        assert_eq!(rig.settle(), []);
        machine.disk.fail_next_sync();
        rig.send("S.a", "", b"lost");
        let mut answers = rig.settle();
        answers.extend(rig.pass(Duration::from_secs(1)));
        assert_eq!(answers.len(), 2, "{answers:?}");
        assert_eq!(answers.iter().filter(|answer| is_leadership_change(answer)).count(), 1);
    }
}
