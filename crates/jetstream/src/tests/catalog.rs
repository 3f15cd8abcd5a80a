//! A list of streams that is damaged, behind or gone.

use std::path::{Path, PathBuf};

use gnatwire_store::{Disk, FaultyDisk};
use serde_json::json;

use super::rig::{Machine, assert_ok, error_code};

const CATALOG: &str = "/data/jetstream/00000000000000000000000000000000";

type Files = Vec<(PathBuf, Vec<u8>)>;

fn files_in(disk: &FaultyDisk, dir: &Path) -> Files {
    disk.files().into_iter().filter(|(path, _)| path.starts_with(dir)).collect()
}

/// Makes `dir` hold just `files`.
fn restore(disk: &FaultyDisk, dir: &Path, files: &Files) {
    let _ = disk.remove(dir);
    disk.create_dir(dir).unwrap();
    for (path, bytes) in files {
        disk.create(path).unwrap().write_at(0, bytes).unwrap();
    }
}

fn dir_of(machine: &Machine, text: &str) -> PathBuf {
    machine.find(text)[0].0.parent().unwrap().to_owned()
}

fn zero_segments(disk: &FaultyDisk) {
    for (path, bytes) in files_in(disk, Path::new(CATALOG)) {
        if path.extension().is_some_and(|it| it == "seg") {
            disk.open(&path).unwrap().write_at(0, &vec![0; bytes.len()]).unwrap();
        }
    }
}

#[test]
fn the_catalog_needs_none_of_its_segments_after_a_change_or_a_clean_stop() {
    for (streams, is_clean) in [(1, false), (5, false), (131, true)] {
        let machine = Machine::new(1);
        let rig = machine.start();
        (0..streams).for_each(|n| rig.create(&format!("S{n}"), json!({})));
        let created = rig.api("STREAM.INFO.S0", json!({}))["created"].take();
        if is_clean {
            drop(rig);
        } else {
            rig.crash();
        }
        zero_segments(&machine.disk);

        let rig = machine.start();
        assert_eq!((rig.jetstream.stats().streams, rig.jetstream.health()), (streams, Ok(())));
        assert_eq!(rig.api("STREAM.INFO.S0", json!({}))["created"], created);
    }
}

#[test]
fn without_a_catalog_streams_are_adopted_from_their_logs() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({"max_msgs": 7}));
    rig.create("GONE", json!({}));
    rig.consume("S", "c");
    rig.publish("S.a", "kept");
    assert_ok(&rig.api("STREAM.DELETE.GONE", json!({})));
    drop(rig);
    machine.disk.remove(Path::new(CATALOG)).unwrap();

    for seq in [2, 3] {
        let rig = machine.start();
        assert_eq!(rig.api("STREAM.NAMES", json!({}))["streams"], json!(["S"]));
        assert_eq!(rig.api("STREAM.INFO.S", json!({}))["config"]["max_msgs"], 7);
        assert_ok(&rig.api("CONSUMER.INFO.S.c", json!({})));
        assert_eq!(rig.publish("S.a", "more")["seq"], seq);
    }
}

#[test]
fn a_log_whose_name_or_subjects_are_taken_is_set_aside() {
    for name in ["S", "T"] {
        let machine = Machine::new(1);
        let rig = machine.start();
        rig.create("S", json!({}));
        rig.publish("S.a", "the old one");
        let dir = dir_of(&machine, "the old one");
        let files = files_in(&machine.disk, &dir);
        assert_ok(&rig.api("STREAM.DELETE.S", json!({})));
        let subject = if name == "S" { "other" } else { "S.a" };
        let config = json!({"name": name, "subjects": [subject]});
        assert_ok(&rig.api(&format!("STREAM.CREATE.{name}"), config));
        drop(rig);
        restore(&machine.disk, &dir, &files);

        let rig = machine.start();
        assert_eq!((rig.jetstream.stats().streams, &rig.state(name)["messages"]), (1, &json!(0)));
        assert!(dir_of(&machine, "the old one").to_string_lossy().ends_with(".aside-1"));
    }
}

#[test]
fn losing_the_record_that_ends_a_creation_never_deletes_the_stream() {
    for is_readable in [true, false] {
        let machine = Machine::new(1);
        let rig = machine.start();
        let mut files = files_in(&machine.disk, Path::new(CATALOG));
        rig.create("S", json!({}));
        rig.publish("S.a", "precious");
        // The catalog as it was, with the batch that began the creation and no more.
        let (segment, mut bytes) = files_in(&machine.disk, Path::new(CATALOG))
            .into_iter()
            .find(|(path, _)| path.extension().is_some_and(|it| it == "seg"))
            .unwrap();
        bytes.truncate(memchr::memmem::rfind(&bytes, b"\xf1gw[").unwrap() + 100);
        files.push((segment, bytes));
        drop(rig);
        restore(&machine.disk, Path::new(CATALOG), &files);
        if !is_readable {
            machine.disk.remove(&dir_of(&machine, "precious").join("head")).unwrap();
        }

        let info = machine.start().api("STREAM.INFO.S", json!({}));
        assert_eq!(info["state"]["messages"] == 1, is_readable, "{info}");
        assert_eq!(machine.find("precious").len(), 1);
    }
}

#[test]
fn a_creation_or_deletion_cut_short_leaves_a_stream_or_nothing() {
    for cut in 0..90 {
        let machine = Machine::new(cut);
        let rig = machine.start();
        machine.disk.cut_power_at(machine.disk.operations() + cut);
        rig.try_create("S", json!({}));
        let deleted = error_code(&rig.api("STREAM.DELETE.S", json!({}))).is_none();
        rig.crash();

        let streams = machine.start().jetstream.stats().streams as usize;
        let names = machine.disk.list(Path::new("/data/jetstream")).unwrap();
        assert_eq!(names.len(), 3 + streams, "cut {cut}: {names:?}");
        assert!(!deleted || streams == 0, "cut {cut}");
    }
}

#[test]
fn a_stream_without_its_directory_says_which_and_can_be_deleted() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.publish("S.a", "a message");
    drop(rig);
    let dir = dir_of(&machine, "a message");
    machine.disk.remove(&dir).unwrap();

    let rig = machine.start();
    let why = rig.jetstream.health().unwrap_err();
    assert!(why.contains(&format!("{} is damaged", dir.display())), "{why}");
    assert_ok(&rig.api("STREAM.DELETE.S", json!({})));
    assert_eq!(rig.jetstream.health(), Ok(()));
}
