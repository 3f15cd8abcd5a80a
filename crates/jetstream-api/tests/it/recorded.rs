//! What nats-server wrote is read, and written again, byte for byte.

use gnatwire_jetstream_api::advisory::{self, Advisory, Event};
use gnatwire_jetstream_api::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

fn rewrite<T: Serialize + DeserializeOwned>(kind: ResponseKind, line: &str) -> Option<Vec<u8>> {
    line.contains(kind.type_name()).then(|| kind.write(&read_response::<T>(line.as_bytes())))
}

#[test]
fn answers_are_written_as_nats_server_writes_them() {
    use ResponseKind as Kind;
    for line in include_str!("answers.jsonl").lines() {
        let written = [
            rewrite::<AccountInfo>(Kind::AccountInfo, line),
            rewrite::<StreamCreated>(Kind::StreamCreate, line),
            rewrite::<StreamInfo>(Kind::StreamUpdate, line),
            rewrite::<Success>(Kind::StreamDelete, line),
            rewrite::<StreamInfoPage>(Kind::StreamInfo, line),
            rewrite::<StreamNames>(Kind::StreamNames, line),
            rewrite::<StreamList>(Kind::StreamList, line),
            rewrite::<Purged>(Kind::StreamPurge, line),
            rewrite::<Success>(Kind::StreamRestore, line),
            rewrite::<MessageResponse>(Kind::MessageGet, line),
            rewrite::<Success>(Kind::MessageDelete, line),
            rewrite::<ConsumerInfo>(Kind::ConsumerCreate, line),
            rewrite::<Success>(Kind::ConsumerDelete, line),
            rewrite::<ConsumerInfo>(Kind::ConsumerInfo, line),
            rewrite::<ConsumerNames>(Kind::ConsumerNames, line),
            rewrite::<ConsumerList>(Kind::ConsumerList, line),
            rewrite::<Paused>(Kind::ConsumerPause, line),
            rewrite::<ConsumerReset>(Kind::ConsumerReset, line),
        ];
        let written = written.into_iter().flatten().next().unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), line);
    }
}

fn rewrite_advisory<E: Event + DeserializeOwned>(body: &str) -> Option<String> {
    body.contains(E::TYPE).then(|| {
        let read: Advisory<E> = serde_json::from_str(body).unwrap();
        let advisory = Advisory::new(read.id, read.timestamp, read.event);
        format!("{} {}", advisory.event.subject(), serde_json::to_string(&advisory).unwrap())
    })
}

#[test]
fn advisories_have_the_subjects_and_bodies_of_nats_server() {
    for line in include_str!("advisories.txt").lines() {
        let (_, body) = line.split_once(' ').unwrap();
        let written = [
            rewrite_advisory::<advisory::StreamAction>(body),
            rewrite_advisory::<advisory::ConsumerAction>(body),
            rewrite_advisory::<advisory::ConsumerPause>(body),
            rewrite_advisory::<advisory::MaxDeliveries>(body),
            rewrite_advisory::<advisory::Nak>(body),
            rewrite_advisory::<advisory::Terminated>(body),
            rewrite_advisory::<advisory::AckMetric>(body),
        ];
        assert_eq!(written.into_iter().flatten().next().as_deref(), Some(line));
    }
}
