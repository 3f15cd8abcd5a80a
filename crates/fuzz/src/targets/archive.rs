//! The input is an archive's records as `parts`, each a letter and a body; the lengths, the blocks and
//! the end are added. One that starts as a whole archive does is sent as it is, with its blocks'
//! checksums put right. Whatever is restored is then used, backed up and opened again.

use std::time::Duration;

use crc_fast::CrcAlgorithm::Crc64Nvme;
use serde_json::{Value, json};

use crate::server::{self, Server};
use crate::{Target, parts, samples};

pub(super) const TARGET: Target = Target { name: "archive", run, seeds, vocabulary: &[] };

const OPENING: &[u8] = b"\xff\x06\x00\x00S2sTwO\x9e\x11\x00\x00gnatwire archive\x01";
const MOMENT: Duration = Duration::from_millis(25);

fn run(input: &[u8]) {
    restore(input);
}

/// Says whether a stream came of it.
fn restore(input: &[u8]) -> bool {
    let (archive, plain) = match input.first() {
        Some(0xff) => repair(input),
        _ => pack(parts::split(input)),
    };
    let config = records(&plain).next().and_then(|it| serde_json::from_slice(&it[1..]).ok());
    let config: Value = config.unwrap_or_else(|| json!({"name": "S"}));
    let name = config["name"].as_str().unwrap_or("S");

    let mut server = Server::new();
    let begun = server.api(&format!("STREAM.RESTORE.{name}"), &json!({"config": config}));
    let Some(to) = begun["deliver_subject"].as_str() else { return false };
    for chunk in archive.chunks(500).chain([&[][..]]) {
        server.send(to.as_bytes(), b"", chunk);
    }
    server.pass(MOMENT);
    let is_restored = !server.streams().is_empty();
    if is_restored {
        back_up(&mut server, name);
        server.use_streams();
        server.check_restart();
    }
    is_restored
}

fn checksum(block: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(block).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The archive of some records, and what it unpacks to.
fn pack<'a>(records: impl Iterator<Item = &'a [u8]>) -> (Vec<u8>, Vec<u8>) {
    let mut plain = Vec::new();
    for (letter, body) in records.filter_map(<[u8]>::split_first) {
        plain.extend([&[*letter], &(body.len() as u32).to_le_bytes()[..], body].concat());
    }
    let sum = crc_fast::checksum(Crc64Nvme, &plain);
    plain.extend([&b"Z\x08\0\0\0"[..], &sum.to_le_bytes()].concat());
    let head = ((plain.len() as u32 + 4) << 8 | 1).to_le_bytes();
    ([OPENING, &head, &checksum(&plain), &plain].concat(), plain)
}

/// The archive with good checksums on its blocks, and what those unpack to.
fn repair(archive: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (mut archive, mut plain) = (archive.to_vec(), Vec::new());
    let mut rest = archive.get_mut(OPENING.len()..).unwrap_or_default();
    while let Some((&mut [kind, a, b, c], after)) = rest.split_first_chunk_mut()
        && let Some((body, after)) =
            after.split_at_mut_checked(u32::from_le_bytes([a, b, c, 0]) as _)
        && let Some((sum, data)) = body.split_first_chunk_mut()
    {
        let mut block = data.to_vec();
        if let (0, Ok((len @ ..0x4_0000, _))) = (kind, minlz::s2::decode_len(data)) {
            block = vec![0; len];
            let _ = minlz::s2::decode_into(&mut block, data);
        }
        *sum = checksum(&block);
        plain.extend(block);
        rest = after;
    }
    (archive, plain)
}

/// Each letter and body before the end.
fn records(mut plain: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let (&[letter, len @ ..], rest) = plain.split_first_chunk::<5>()?;
        let body;
        (body, plain) = rest.split_at_checked(u32::from_le_bytes(len) as usize)?;
        (letter != b'Z').then(|| [&[letter], body].concat())
    })
}

fn back_up(server: &mut Server, stream: &str) -> Vec<u8> {
    let subject = format!("$JS.API.STREAM.SNAPSHOT.{stream}");
    let mut received = server.send(subject.as_bytes(), b"", br#"{"deliver_subject":"chunks"}"#);
    received.extend(server.pass(MOMENT));
    received.iter().filter(|it| it.subject == "chunks").flat_map(|it| it.payload.to_vec()).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for script in server::scripts() {
        let mut server = Server::new();
        server.play(&script);
        for config in server.streams() {
            let archive = back_up(&mut server, config["name"].as_str().unwrap());
            seeds.extend([parts::join(records(&repair(&archive).1)), archive]);
        }
    }
    samples::seeds(seeds)
}

#[test]
fn a_due_schedule_in_a_stream_that_allows_none_leaves_it_at_rest() {
    let last = [&b"L"[..], &[0; 16]].concat();
    let mark = b"NM\ts\0\0\0\0\0\0\0\x01\0\x08\x8a\x84_\x1d\x02\x18";
    let records = [br#"C{"name":"S","subjects":["s.>"]}"#.to_vec(), last, mark.to_vec()];
    assert!(restore(&parts::join(records.into_iter())));
}
