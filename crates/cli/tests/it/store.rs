//! `gnatwire store check` and `salvage`, on real files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gnatwire_testkit::Client;
use rustix::process::Signal;

use crate::harness::{Folder, PROGRAM, Process};

fn start(folder: &Folder) -> (Process, Client) {
    let server = folder.start("-js -sd data");
    let client = Client::connect(server.address().parse().unwrap()).unwrap();
    (server, client)
}

/// The streams `S` and `T`. In `S`, the consumer `victim` was made between the messages 2 and 3.
fn stopped() -> Folder {
    let folder = Folder::with("");
    let (mut server, mut client) = start(&folder);
    for name in ["S", "T"] {
        client.api(&format!("STREAM.CREATE.{name}"), &format!(r#"{{"name":"{name}"}}"#)).unwrap();
    }
    for step in ["kept", "<1>", "<2>", "victim", "<3>", "<4>"] {
        let consumer = format!(r#"{{"stream_name":"S","config":{{"durable_name":"{step}"}}}}"#);
        match step.starts_with('<') {
            true => drop(client.request("S", &[], &step.repeat(3)).unwrap()),
            false => drop(client.api(&format!("CONSUMER.CREATE.S.{step}"), &consumer).unwrap()),
        }
    }
    assert!(store(&folder, "check data").1.contains("in use"));
    server.signal(Signal::TERM);
    server.await_exit();
    folder
}

fn store(folder: &Folder, arguments: &str) -> (i32, String) {
    let output = Command::new(PROGRAM)
        .arg("store")
        .args(arguments.split(' '))
        .current_dir(folder.path(""))
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            fs::read(&path).map_or_else(|_| files(&path), |bytes| [(path.clone(), bytes)].into())
        })
        .collect()
}

/// Changes a byte wherever `text` is stored.
fn damage(folder: &Folder, text: &str) {
    for (path, mut bytes) in files(&folder.path("data")) {
        while let Some(at) = bytes.windows(text.len()).position(|it| it == text.as_bytes()) {
            bytes[at] ^= 1;
            fs::write(&path, &bytes).unwrap();
        }
    }
}

#[test]
fn a_check_names_a_damaged_message_and_changes_nothing() {
    let folder = stopped();
    let (code, report) = store(&folder, "check data");
    assert!(code == 0 && report.contains("0 of 3 logs damaged; 4 intact messages"), "{report}");
    assert!(store(&folder, "salvage data S").1.contains("needs no salvage"));
    damage(&folder, "<3><3><3>");
    let before = files(&folder.path("data"));
    let (code, report) = store(&folder, "check data/jetstream");
    assert!(code == 2 && report.contains("\"S\": message 3 cannot be read"), "{report}");
    assert!(files(&folder.path("data")) == before);
    for wrong in ["check nowhere", "check", "check data --accept-loss", "salvage data NONE"] {
        assert_eq!(store(&folder, wrong).0, 1, "{wrong}");
    }
    assert!(!folder.path("nowhere").exists());
}

#[test]
fn a_missing_list_or_marker_is_named_with_its_remedy() {
    let (folder, other) = (stopped(), stopped());
    fs::remove_dir_all(folder.path("data/jetstream").join("0".repeat(32))).unwrap();
    let (code, report) = store(&folder, "check data");
    assert!(code == 2 && report.contains("the list of streams is missing"), "{report}");
    let marker = "data/jetstream/gnatwire.store";
    fs::remove_file(folder.path(marker)).unwrap();
    let (code, report) = store(&folder, "check data");
    assert_eq!((code, report.matches("copy that file").count()), (1, 1), "{report}");
    fs::copy(other.path(marker), folder.path(marker)).unwrap();
    assert!(store(&folder, "check data").1.contains("4 intact messages"));
}

#[test]
fn a_stream_that_does_not_open_is_salvaged_only_with_consent_and_the_original_is_kept() {
    let folder = stopped();
    damage(&folder, "victim");
    let before = files(&folder.path("data"));
    let (code, report) = store(&folder, "check data");
    assert!(
        code == 2 && report.contains("\"S\" does not open") && report.contains("store salvage"),
        "{report}"
    );
    let (code, terms) = store(&folder, "salvage data S");
    assert!(code == 2 && terms.contains("Kept: 4 messages") && terms.contains("Lost: "), "{terms}");
    assert!(files(&folder.path("data")) == before);

    let (code, outcome) = store(&folder, "salvage data S --accept-loss");
    assert_eq!((code, store(&folder, "check data").0), (0, 0), "{outcome}");
    let original = files(&folder.path(outcome.split_once("is kept in ").unwrap().1.trim()));
    assert!(
        original.len() > 1 && original.values().all(|bytes| before.values().any(|it| it == bytes))
    );
    let (_server, mut client) = start(&folder);
    assert_eq!(client.api("CONSUMER.INFO.S.kept", "").unwrap()["num_pending"], 4);
    assert_eq!(client.request("S", &[], "next").unwrap().json().unwrap()["seq"], 5);
}
