use gnatwire_store::{Sequence, Time};
use serde_json::json;

use super::rig::{Rig, SECOND, START};
use crate::consumer::Consumers;
use crate::consumer::codec::Reader;
use crate::consumer::journal::{Journal, Record, replay};
use crate::consumer::progress::Event;

fn pages(events: &[(Event, Sequence, Time)]) -> Vec<Vec<u8>> {
    let (mut journal, mut pages, mut read) = (Journal::default(), Vec::new(), Vec::new());
    events.iter().for_each(|&(event, seq, time)| journal.record(event, seq, time));
    journal.drain(|page| pages.push(page.to_vec()));
    for page in &pages {
        replay(Reader(page), |seq, record| {
            let Record::Event(event, time) = record else { panic!("{record:?}") };
            read.push((event, seq, time));
            Ok(())
        })
        .unwrap();
    }
    assert!(read == events);
    pages
}

#[test]
fn a_run_of_deliveries_and_acks_takes_a_few_bytes() {
    let run = |event| (1..=1000).map(move |seq| (event, Sequence(seq), Time(1)));
    let events: Vec<_> = run(Event::Delivered).chain(run(Event::Settled)).collect();
    assert_eq!(pages(&events), [[0, 2, 1, 2, 0xe8, 7, 3, 0, 0xe8, 7]]);
}

#[test]
fn scattered_events_fill_pages_of_bounded_size() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut event = |_| (Event::Delayed(Time(u64::MAX)), Sequence(random.u64(..)), START);
    let pages = pages(&(0..10_000).map(&mut event).collect::<Vec<_>>());
    assert!(pages.len() > 1 && pages.iter().all(|page| page.len() < 33_000));
}

#[test]
fn only_consumers_that_clients_recreate_stay_out_of_the_log() {
    let mut rig = Rig::new();
    rig.publish("a");
    rig.request(Some("ordered"), json!({"mem_storage": true}), "").unwrap();
    rig.input(|consumers, turn| {
        let before = turn.store.open_batch_len();
        consumers.pull("ordered", b"inbox", b"1", turn);
        consumers.run(turn).unwrap();
        assert_eq!(turn.store.open_batch_len(), before);
    });
    for (name, config) in [
        ("acked", json!({"mem_storage": true, "ack_policy": "all"})),
        ("durable", json!({"mem_storage": true, "durable_name": "durable"})),
        ("filed", json!({})),
    ] {
        rig.request(Some(name), config, "").unwrap();
    }
    rig.restart();
    assert_eq!(rig.consumers.names().collect::<Vec<_>>(), ["acked", "durable", "filed"]);
}

#[test]
fn a_checkpoint_holds_only_the_consumers_that_changed() {
    let mut rig = Rig::new();
    rig.publish("a");
    for name in ["busy", "gone", "idle"] {
        rig.try_create(name, json!({})).unwrap();
    }
    rig.checkpoint();
    rig.fetch_from("busy", 1);
    rig.delete("gone");
    rig.restart();
    let changed = rig.consumers.checkpoint();
    let changed: Vec<_> = changed.iter().map(|(key, blob)| (&key[..], blob.is_some())).collect();
    assert_eq!(changed, [(&b"Cbusy"[..], true), (b"Cgone", false)]);
}

#[test]
fn events_that_a_checkpoint_holds_are_not_folded_over_it_again() {
    let mut rig = Rig::new();
    rig.publish("aa");
    rig.create(json!({}));
    rig.input(|consumers, turn| consumers.pull("C", b"inbox", b"1", turn));
    rig.checkpoint();
    let state = rig.state();
    rig.restart();
    assert_eq!(rig.state(), state);
}

#[test]
fn a_record_from_a_later_release_is_refused() {
    let error = Consumers::default().note(b"C\x02\x03\x01C").unwrap_err();
    assert!(error.to_string().contains("version 2"), "{error}");
}

#[test]
fn mangled_records_are_refused_or_harmless() {
    let mut rig = Rig::new();
    rig.publish("abcdef");
    rig.create(
        json!({"max_deliver": 2, "deliver_policy": "last_per_subject", "filter_subject": "s.*"}),
    );
    rig.fetch(4);
    for (seq, word) in [(1, "-NAK"), (2, "-NAK 5s"), (3, "+WPI")] {
        rig.tell(seq, word);
    }
    let (key, blob) = rig.consumers.checkpoint().remove(0);
    let blob = blob.unwrap();
    for length in 0..blob.len() {
        assert!(Consumers::default().restore(&key, &blob[..length]).is_err());
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let (mut blob, mut note) = (blob.clone(), b"C\x01\x02\x01C".to_vec());
        let position = blob.len() - random.usize(1..80);
        blob[position] = random.u8(..);
        note.extend((0..random.usize(..12)).map(|_| random.u8(..12)));
        rig.consumers = Consumers::default();
        if rig.consumers.restore(&key, &blob).and_then(|()| rig.consumers.note(&note)).is_ok() {
            rig.step(Consumers::recovered);
            rig.fetch(9);
            rig.wait(60 * SECOND);
        }
    }
}

#[test]
fn stored_letters_are_remembered_through_notes_and_checkpoints_until_their_slot_is_used_again() {
    let subjects = [(0, 1), (1, 2), (0, 3)]
        .map(|(slot, seq)| format!("$JS.LETTER.T.c.5.{slot}.{seq}.9.0.{seq}"));
    let postmarks =
        subjects.each_ref().map(|s| crate::consumer::Postmark::parse(s.as_bytes()).unwrap());
    let mut rig = Rig::new();
    let known = [[true, false, false], [true, true, false], [false, true, true]];
    for (postmark, known) in postmarks.iter().zip(known) {
        rig.step(|consumers, turn| consumers.remember_letter(postmark, turn));
        for _ in 0..2 {
            rig.restart();
            assert_eq!(postmarks.map(|postmark| rig.consumers.knows_letter(&postmark)), known);
            rig.checkpoint();
        }
    }
}
