//! The checker as a whole: bytes go through an inbox into a ledger.

use anyhow::Result;

use super::frame::{Batch, MessageId, Template};
use super::inbox::{Event, Inbox};
use super::ledger::{Audience, Ledger};

fn template() -> Template {
    Template::new("MSG bench.##### 1", 3, 24)
}

fn frames(sequences: &[u64]) -> Vec<u8> {
    let frame = |&sequence: &u64| template().frame(MessageId { publisher: 0, sequence }).to_vec();
    sequences.iter().flat_map(frame).collect()
}

/// Publishes four messages, and gives each subscriber its stream in reads of `chunk` bytes.
fn check(audience: Audience, streams: &[Vec<u8>], chunk: usize) -> Result<Vec<Event>> {
    let mut ledger = Ledger::new(1, audience);
    ledger.publish(0, 4);
    let mut controls = Vec::new();
    for (subscriber, stream) in streams.iter().enumerate() {
        let mut inbox = Inbox::new();
        inbox.accept(template());
        for mut bytes in stream.chunks(chunk) {
            while inbox.fill(&mut bytes)? > 0 {
                while let Some(event) = inbox.next_event()? {
                    match event {
                        Event::Message(id) => ledger.receive(subscriber, id)?,
                        control => controls.push(control),
                    }
                }
            }
        }
    }
    ledger.close().map(|()| controls)
}

/// The kind of fault found when the subscribers get these sequences, or "none".
fn fault(audience: fn(usize) -> Audience, sequences: &[&[u64]]) -> String {
    let streams: Vec<Vec<u8>> = sequences.iter().map(|sequences| frames(sequences)).collect();
    match check(audience(streams.len()), &streams, 4096) {
        Ok(_) => "none".to_owned(),
        Err(error) => error.to_string().split(':').next().unwrap().to_owned(),
    }
}

#[test]
fn a_batch_is_consecutive_frames_with_subjects_in_turn() {
    let mut batch = Batch::new(&Template::new("PUB a.#####", 100_000, 16), 80);
    assert_eq!(batch.messages(), 2);
    assert_eq!(
        batch.frames(MessageId { publisher: 2, sequence: 99_999 }),
        b"PUB a.99999 16\r\n\x9f\x86\x01\0\0\0\x02\0\x60\x79\xfe\xff\xff\xff\xfd\xff\r\n\
          PUB a.00000 16\r\n\xa0\x86\x01\0\0\0\x02\0\x5f\x79\xfe\xff\xff\xff\xfd\xff\r\n"
    );
}

#[test]
fn control_lines_may_stand_between_messages_however_the_bytes_are_split() {
    let info = format!("INFO {{\"name\":\"{}\"}}\r\n", "n".repeat(1500)).into_bytes();
    let stream = [frames(&[0]), b"PING\r\n".to_vec(), frames(&[1, 2]), info, frames(&[3])].concat();
    for chunk in (1..100).chain([stream.len()]) {
        let controls = check(Audience::All(1), std::slice::from_ref(&stream), chunk).unwrap();
        assert_eq!(controls, [Event::Ping, Event::Info]);
    }
}

#[test]
fn loss_is_caught() {
    assert_eq!(fault(Audience::All, &[&[0, 1, 2, 3], &[0, 1, 2, 3]]), "none");
    assert_eq!(fault(Audience::All, &[&[0, 2, 3]]), "lost or reordered");
    assert_eq!(fault(Audience::All, &[&[0, 1, 2, 3], &[0, 1, 2]]), "lost");
    assert_eq!(fault(Audience::OneOf, &[&[0, 3], &[1, 2]]), "none");
    assert_eq!(fault(Audience::OneOf, &[&[0, 3], &[2]]), "lost");
}

#[test]
fn reordering_is_caught() {
    assert_eq!(fault(Audience::All, &[&[0, 2, 1, 3]]), "lost or reordered");
    assert_eq!(fault(Audience::OneOf, &[&[3, 0], &[1, 2]]), "reordered");
}

#[test]
fn a_duplicate_is_caught_even_when_it_makes_up_for_a_loss() {
    assert_eq!(fault(Audience::All, &[&[0, 1, 2, 2]]), "duplicate");
    assert_eq!(fault(Audience::All, &[&[0, 1, 2, 3, 3]]), "duplicate");
    assert_eq!(fault(Audience::OneOf, &[&[0, 1], &[1, 3]]), "duplicate");
}

#[test]
fn an_invented_message_is_caught() {
    assert_eq!(fault(Audience::All, &[&[0, 1, 2, 3, 4]]), "never published");
    let stranger = template().frame(MessageId { publisher: 1, sequence: 0 }).to_vec();
    let error = check(Audience::OneOf(1), &[stranger], 4096).unwrap_err();
    assert!(error.to_string().starts_with("never published"));
}

#[test]
fn a_starved_queue_member_is_caught() {
    assert_eq!(fault(Audience::OneOf, &[&[0, 1, 2, 3], &[]]), "uneven");
}

#[test]
fn any_flipped_bit_or_missing_byte_is_caught() {
    let sound = frames(&[0, 1, 2, 3]);
    for at in 0..sound.len() {
        for bit in 0..8 {
            let mut stream = sound.clone();
            stream[at] ^= 1 << bit;
            assert!(check(Audience::All(1), &[stream], 4096).is_err(), "byte {at}, bit {bit}");
        }
        let stream = [&sound[..at], &sound[at + 1..]].concat();
        assert!(check(Audience::All(1), &[stream], 4096).is_err(), "without byte {at}");
    }
}

#[test]
fn every_byte_of_a_frame_on_a_fixed_subject_is_checked() {
    let mut template = Template::new("MSG bench 1", 1, 16);
    let id = MessageId { publisher: 3, sequence: 7 };
    let sound = template.frame(id).to_vec();
    for at in 0..sound.len() {
        let mut frame = sound.clone();
        frame[at] ^= 1;
        assert!(template.check(&frame).is_err(), "byte {at}");
    }
    assert_eq!(template.check(&sound).unwrap(), id);
}

#[test]
fn a_server_error_fails_the_run_with_its_text() {
    let stream = [frames(&[0]), b"-ERR 'Slow Consumer'\r\n".to_vec()].concat();
    let error = check(Audience::All(1), &[stream], 4096).unwrap_err();
    assert!(error.to_string().contains("Slow Consumer"));
}

#[test]
fn a_message_is_in_flight_until_the_slowest_subscriber_has_it() {
    let mut ledger = Ledger::new(1, Audience::All(2));
    let id = ledger.publish(0, 1);
    ledger.receive(0, id).unwrap();
    assert_eq!((ledger.in_flight(), ledger.deliveries()), (1, 1));
    ledger.receive(1, id).unwrap();
    assert_eq!((ledger.in_flight(), ledger.deliveries()), (0, 2));
}
