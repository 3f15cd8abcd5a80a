//! A restored stream is the stream as of one moment, and a bad archive restores nothing.

use std::time::Duration;

use gnatwire_core::routing::Kind;
use serde_json::{Value, json};

use super::rig::{Machine, Rig, assert_ok, error_code, sequence};

const MOMENT: Duration = Duration::from_millis(25);

struct Backup {
    snapshot: Value,
    archive: Vec<u8>,
}

/// Backs `S` up in small chunks, and calls `meanwhile` before each is acknowledged.
fn back_up(rig: &Rig, mut meanwhile: impl FnMut()) -> Backup {
    let request =
        json!({"deliver_subject": "inbox.chunks", "chunk_size": 1024, "window_size": 16384});

    // As in client libraries, the inbox's wildcard covers the subject before it is subscribed to.
    let mut backup =
        Backup { snapshot: rig.api("STREAM.SNAPSHOT.S", request), archive: Vec::new() };
    let _chunks = rig.attach(Kind::Client, "inbox.chunks");
    for _ in 0..10_000 {
        let mut last = None;
        let mut messages = rig.pass(MOMENT);
        // Each comes by both subscriptions.
        messages.sort_by_key(|it| {
            it.reply.as_ref().map_or(u64::MAX, |to| to.tokens().last().unwrap().parse().unwrap())
        });
        messages.dedup();
        for message in messages {
            match message.headers.status() {
                Some(status) => {
                    assert_eq!(status, 204);
                    return backup;
                }
                None if message.subject == "inbox.chunks" => {
                    backup.archive.extend(&message.payload);
                    last = message.reply;
                }

                None => {}
            }
        }
        meanwhile();
        rig.send(&last.unwrap(), "", b"");
    }
    panic!("the backup never ended");
}

/// Sends all of the archive, and returns the subject that takes the end.
fn upload(rig: &Rig, snapshot: &Value, archive: &[u8]) -> Result<String, String> {
    let begun = rig
        .api("STREAM.RESTORE.S", json!({"config": snapshot["config"], "state": snapshot["state"]}));
    let to =
        begun["deliver_subject"].as_str().filter(|to| !to.is_empty()).ok_or(begun.to_string())?;
    for chunk in archive.chunks(50_000) {
        rig.send(to, "", chunk);
        let answer = rig.settle().remove(0).payload;
        if !answer.is_empty() {
            return Err(String::from_utf8_lossy(&answer).into_owned());
        }
    }
    Ok(to.to_owned())
}

fn restore(rig: &Rig, snapshot: &Value, archive: &[u8]) -> Result<(), String> {
    let answer = rig.request(&upload(rig, snapshot, archive)?, "", "");
    rig.pass(MOMENT);
    error_code(&answer).map_or(Ok(()), |_| Err(answer.to_string()))
}

fn filled(config: Value, count: u64) -> Rig {
    let rig = Machine::new(1).start();
    rig.create("S", config);
    rig.consume("S", "c");
    (1..=count).for_each(|n| {
        assert_ok(&rig.request(
            &format!("S.{}", n % 7),
            &format!("Nats-Msg-Id: {n}"),
            &format!("<{n}>"),
        ));
    });
    rig
}

fn noise(rng: &mut fastrand::Rng) -> String {
    std::iter::repeat_with(|| rng.alphanumeric()).take(8000).collect()
}

#[test]
fn messages_gaps_consumers_and_ids_come_back_and_outlast_a_power_cut() {
    let rig = filled(json!({}), 30);
    for seq in [1, 9, 30] {
        assert_ok(&rig.api("STREAM.MSG.DELETE.S", json!({"seq": seq})));
    }
    let taken = rig.fetch("S", "c", 3);
    assert!(rig.ack(&taken[0]) && rig.ack(&taken[2]));
    let Backup { snapshot, archive } = back_up(&rig, || {});
    assert!(restore(&rig, &snapshot, &archive).unwrap_err().contains("10130"));

    let machine = Machine::new(2);
    let other = machine.start();
    restore(&other, &snapshot, &archive).unwrap();
    other.crash();
    let other = machine.start();
    assert_eq!((other.state("S"), other.contents("S")), (rig.state("S"), rig.contents("S")));
    assert_eq!(
        other.request("S.a", "Nats-Msg-Id: 12", "again"),
        json!({"stream": "S", "seq": 12, "duplicate": true})
    );
    assert_eq!(other.publish("S.a", "next")["seq"], 31);
    other.pass(Duration::from_secs(31));
    assert_eq!(other.fetch("S", "c", 3).iter().map(sequence).collect::<Vec<_>>(), [3, 5, 6]);
}

/// `format-1/archive` is never changed. It is the archive of the test above.
#[test]
fn an_archive_of_version_1_is_restored_whole() {
    let rig = Machine::new(2).start();
    let snapshot = json!({"config": {"name": "S", "subjects": ["S.>"]}, "state": {}});
    restore(&rig, &snapshot, include_bytes!("format-1/archive")).unwrap();
    let kept = (2..30).filter(|&n| n != 9).map(|n| format!("{n} S.{} <{n}>", n % 7));
    assert_eq!(rig.contents("S"), kept.collect::<Vec<_>>());
    assert_eq!(rig.request("S.a", "Nats-Msg-Id: 12", "again")["duplicate"], true);
    assert_eq!(rig.publish("S.a", "next")["seq"], 31);
    rig.pass(Duration::from_secs(31));
    assert_eq!(rig.fetch("S", "c", 3).iter().map(sequence).collect::<Vec<_>>(), [3, 5, 6]);
}

#[test]
fn a_stream_with_no_messages_keeps_its_sequence() {
    for count in [0, 5] {
        let (rig, other) = (filled(json!({}), count), Machine::new(2).start());
        assert_ok(&rig.api("STREAM.PURGE.S", json!({})));
        let Backup { snapshot, archive } = back_up(&rig, || {});
        restore(&other, &snapshot, &archive).unwrap();
        assert_eq!(other.state("S"), rig.state("S"));
        assert_eq!(other.publish("S.a", "next")["seq"], count + 1);
    }
}

#[test]
fn writes_during_a_backup_cost_it_no_message_and_no_key() {
    for config in [json!({}), json!({"max_msgs_per_subject": 1})] {
        let (rig, other, mut rng) =
            (filled(config, 0), Machine::new(2).start(), fastrand::Rng::with_seed(1));
        (0..150).for_each(|key| assert_ok(&rig.publish(&format!("S.{key}"), &noise(&mut rng))));
        let Backup { snapshot, archive } =
            back_up(&rig, || drop(rig.send(&format!("S.{}", rng.usize(..150)), "", b"newer")));
        restore(&other, &snapshot, &archive).unwrap();
        let state = other.state("S");
        assert_eq!((&state["messages"], &state["num_subjects"]), (&json!(150), &json!(150)));
        assert!(rig.state("S")["last_seq"].as_u64() > state["last_seq"].as_u64());
    }
}

#[test]
fn a_cut_or_damaged_archive_restores_nothing() {
    let Backup { snapshot, archive } = back_up(&filled(json!({}), 5), || {});
    let machine = Machine::new(2);
    let rig = machine.start();
    let files = || machine.disk.files().into_iter().map(|(path, _)| path).collect::<Vec<_>>();
    let before = files();
    let flipped = |at: usize| {
        let mut copy = archive.clone();
        copy[at] ^= 1 << (at % 8);
        copy
    };
    let places = (0..archive.len()).step_by(7).chain([archive.len() - 1]);
    for bad in
        places.flat_map(|at| [archive[..at].to_vec(), flipped(at)]).chain([archive.repeat(2)])
    {
        // A flip in a copy's offset may unpack to the same bytes.
        if restore(&rig, &snapshot, &bad).is_ok() {
            assert_eq!((bad.len(), rig.contents("S").len()), (archive.len(), 5));
            assert_ok(&rig.api("STREAM.DELETE.S", json!({})));
        }
        assert_eq!(rig.jetstream.stats().streams, 0);
    }
    assert_eq!(files(), before);
    restore(&rig, &snapshot, &archive).unwrap();
}

#[test]
fn an_archive_of_nats_servers_is_refused_with_a_pointer() {
    let snapshot = json!({"config": {"name": "S"}, "state": {}});
    let why =
        restore(&Machine::new(1).start(), &snapshot, b"\xff\x06\x00\x00S2sTwO\x00\x10\x00\x00tar")
            .unwrap_err();
    assert!(why.contains("docs/migrating.md"), "{why}");
}

#[test]
fn a_restore_that_is_abandoned_or_loses_power_leaves_nothing() {
    let Backup { snapshot, archive } = back_up(&filled(json!({}), 300), || {});
    let machine = Machine::new(2);
    let rig = machine.start();
    let files = || machine.disk.files().into_iter().map(|(path, _)| path).collect::<Vec<_>>();
    let before = files();
    (0..4).for_each(|_| drop(upload(&rig, &snapshot, &archive).unwrap()));
    assert!(upload(&rig, &snapshot, &archive).unwrap_err().contains("4 restores"));
    rig.pass(Duration::from_secs(31));
    assert_eq!(files(), before);
    upload(&rig, &snapshot, &archive).unwrap();
    rig.crash();
    assert_eq!((machine.start().jetstream.stats().streams, files()), (0, before));
}

#[test]
fn a_restore_is_held_to_the_accounts_storage() {
    let Backup { snapshot, archive } = back_up(&filled(json!({}), 100), || {});
    let mut machine = Machine::with_accounts(&["A"]);
    machine.limit("A", |limits| limits.max_storage = Some(1000));
    let rig = machine.start();
    assert!(
        restore(rig.on("A"), &snapshot, &archive).unwrap_err().contains("insufficient storage")
    );
}

#[test]
fn restores_at_once_share_the_accounts_storage_and_one_that_ends_gives_it_back() {
    let Backup { snapshot, archive } = back_up(&filled(json!({}), 100), || {});
    let mut machine = Machine::with_accounts(&["A"]);
    let size = snapshot["state"]["bytes"].as_u64().unwrap();
    machine.limit("A", |limits| limits.max_storage = Some(size * 3 / 2));
    let rig = machine.start();
    upload(rig.on("A"), &snapshot, &archive).unwrap();
    assert!(upload(&rig, &snapshot, &archive).unwrap_err().contains("insufficient storage"));
    rig.pass(Duration::from_secs(31));
    restore(&rig, &snapshot, &archive).unwrap();
}

#[test]
fn values_replaced_during_a_backup_do_not_count_against_the_account() {
    let (rig, mut rng) =
        (filled(json!({"max_msgs_per_subject": 1}), 0), fastrand::Rng::with_seed(1));
    let mut fill = || {
        (0..150)
            .for_each(|key| drop(rig.send(&format!("S.{key}"), "", noise(&mut rng).as_bytes())));
    };
    fill();
    rig.settle();
    let mut again = Some(fill);
    let Backup { snapshot, archive } =
        back_up(&rig, || again.take().into_iter().for_each(|mut fill| fill()));
    let size = rig.state("S")["bytes"].as_u64().unwrap();
    for (limit, fits) in [(size, true), (size - 1, false)] {
        let mut machine = Machine::with_accounts(&["A"]);
        machine.limit("A", |limits| limits.max_storage = Some(limit));
        assert_eq!(restore(machine.start().on("A"), &snapshot, &archive).is_ok(), fits);
    }
}

#[test]
fn a_message_lost_to_damage_is_listed_as_lost_after_a_restore() {
    let (machine, other) = (Machine::new(1), Machine::new(2));
    let rig = machine.start();
    rig.create("S", json!({}));
    ["first", "the victim", "third"].iter().for_each(|it| assert_ok(&rig.publish("S.a", it)));
    drop(rig);
    assert_eq!(machine.damage("the victim"), 1);
    let Backup { snapshot, archive } = back_up(&machine.start(), || {});
    restore(&other.start(), &snapshot, &archive).unwrap();
    let state = other.start().state("S");
    assert_eq!((&state["messages"], &state["lost"]["msgs"]), (&json!(2), &json!([2])));
}

#[test]
fn a_checked_backup_fails_at_damage_whichever_read_finds_it() {
    for restarts in [false, true] {
        let machine = Machine::new(1);
        let mut rig = machine.start();
        rig.create("S", json!({}));
        ["first", "the victim", "third"].iter().for_each(|it| assert_ok(&rig.publish("S.a", it)));
        rig.pass(Duration::from_secs(5));
        if restarts {
            drop(rig);
            rig = machine.start();
        }
        assert_eq!(machine.damage("the victim"), 1);
        rig.api("STREAM.SNAPSHOT.S", json!({"deliver_subject": "chunks", "jsck": true}));
        let _chunks = rig.attach(Kind::Client, "chunks");
        let outcome = rig.pass(MOMENT).pop().unwrap().headers;
        assert_eq!(outcome.status(), Some(500), "{outcome:?}");
        assert_eq!(rig.state("S")["lost"]["msgs"], json!([2]));
    }
}
