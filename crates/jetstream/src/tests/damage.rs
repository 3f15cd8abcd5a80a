//! Bytes that change on the disk, and files that the catalog does not explain.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gnatwire_store::{Folder, FolderOptions, LogId};
use serde_json::json;

use super::rig::{Machine, assert_ok, error_code, sequence};

#[test]
fn a_damaged_message_costs_only_itself() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.consume("S", "c");
    for payload in ["first", "the victim", "third"] {
        rig.publish("S.a", payload);
    }
    drop(rig);
    assert_eq!(machine.damage("the victim"), 1);

    let rig = machine.start();
    assert_eq!(rig.fetch("S", "c", 9).iter().map(sequence).collect::<Vec<_>>(), [1, 3]);
    assert_eq!(error_code(&rig.api("STREAM.MSG.GET.S", json!({"seq": 2}))), Some(10037));
    assert_eq!(rig.api("CONSUMER.INFO.S.c", json!({}))["num_pending"], 0);
    rig.crash();
    let state = machine.start().state("S");
    assert_eq!((&state["messages"], &state["lost"]["msgs"]), (&json!(2), &json!([2])));
}

#[test]
fn a_stream_whose_records_are_all_damaged_stops_and_says_why() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("BAD", json!({}));
    rig.create("GOOD", json!({}));
    rig.consume("BAD", "victim");
    rig.publish("BAD.a", "later");
    rig.publish("BAD.a", "still later");
    drop(rig);
    assert!(machine.damage("victim") >= 2);

    let rig = machine.start();
    let why = rig.jetstream.health().unwrap_err();
    assert!(why.contains("\"BAD\"") && why.contains("damaged"), "{why}");
    assert_eq!(error_code(&rig.publish("BAD.a", "x")), Some(10077));
    assert_eq!(error_code(&rig.api("STREAM.INFO.BAD", json!({}))), Some(10194));
    assert_eq!(rig.api("STREAM.LIST", json!({}))["missing"], json!(["BAD"]));
    assert_ok(&rig.publish("GOOD.a", "x"));

    assert_ok(&rig.api("STREAM.DELETE.BAD", json!({})));
    assert_eq!(rig.jetstream.health(), Ok(()));
}

#[test]
fn data_that_the_catalog_does_not_explain_is_set_aside() {
    let machine = Machine::new(1);
    drop(machine.start());
    let open = || {
        let disk = Arc::new(machine.disk.clone());
        Folder::open(disk, Path::new("/data/jetstream"), FolderOptions::default()).unwrap()
    };
    let mut stray = open().create(LogId(7)).unwrap();
    stray.note(b"somebody's data");
    stray.commit().unwrap();
    drop(stray);

    assert_eq!(machine.start().jetstream.stats().streams, 0);
    assert_eq!(open().logs().unwrap(), [LogId(0)]);
    assert!(!machine.find("somebody's data").is_empty());
}

#[test]
fn erased_messages_and_deleted_streams_leave_the_disk() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.publish("S.a", "a secret");
    rig.publish("S.a", "no matter");
    assert_ok(&rig.api("STREAM.MSG.DELETE.S", json!({"seq": 1})));
    rig.pass(Duration::from_secs(2));
    assert_eq!((machine.find("a secret").len(), machine.find("no matter").len()), (0, 1));
    assert_ok(&rig.api("STREAM.DELETE.S", json!({})));
    assert_eq!(machine.find("no matter"), []);
}

#[test]
fn memory_streams_never_touch_the_disk_and_vanish_on_restart() {
    let machine = Machine::new(1);
    let rig = machine.start();
    let before = machine.disk.operations();
    rig.create("M", json!({"storage": "memory"}));
    assert_ok(&rig.publish("M.a", "x"));
    assert_eq!(machine.disk.operations(), before);
    drop(rig);
    assert_eq!(error_code(&machine.start().api("STREAM.INFO.M", json!({}))), Some(10059));
}
