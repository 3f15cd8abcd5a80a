#![allow(clippy::unwrap_used)]

use std::io;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::Compression::{self, Accept, Auto, Best, Better, Fast, Off, Uncompressed};

fn run<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

fn pack(mode: Compression, plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    run(Writer::new(&mut packed, Level::new(mode)).write_all(plain)).unwrap();
    packed
}

fn unpack(packed: &[u8], level: Level) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    run(Reader::new(packed, Vec::new(), level).read_to_end(&mut plain)).map(|_| plain)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn bytes_survive_any_level_and_any_split(
        mode in select(&[Uncompressed, Fast, Better, Best][..]),
        writes in vec((vec(any::<u8>(), 1..60), 1..400usize), 1..5),
        pipe in 1..3000usize,
    ) {
        let writes: Vec<_> = writes.iter().map(|(text, times)| text.repeat(*times)).collect();
        let (near, far) = tokio::io::duplex(pipe);
        let mut read = Vec::new();
        let mut reader = Reader::new(far, Vec::new(), Level::new(mode));
        let write = async {
            let mut writer = Writer::new(near, Level::new(mode));
            for bytes in &writes {
                writer.write_all(bytes).await.unwrap();
            }
            writer.shutdown().await.unwrap();
        };
        run(async { tokio::join!(write, reader.read_to_end(&mut read)) }).1.unwrap();
        prop_assert_eq!(read, writes.concat());
    }

    #[test]
    fn damage_never_yields_other_bytes(damage in vec((any::<Index>(), any::<u8>()), 60)) {
        let plain: Vec<u8> = (0..60).flat_map(|n| format!("LMSG a.{n} 2\r\nhi\r\n").into_bytes()).collect();
        let packed = pack(Fast, &plain);
        for (at, byte) in damage {
            let mut damaged = packed.clone();
            *at.get_mut(&mut damaged) = byte;
            if let Ok(read) = unpack(&damaged, Level::new(Fast)) {
                prop_assert!(read == plain || read.is_empty());
            }
        }
    }
}

#[test]
fn a_chunk_from_nats_server_is_read_and_written_alike() {
    let ping = b"\xff\x06\x00\x00S2sTwO\x01\n\x00\x00\xab\x90\xcc$PING\r\n";
    assert_eq!(unpack(&ping.repeat(2), Level::new(Auto)).unwrap(), b"PING\r\nPING\r\n");
    assert_eq!(pack(Auto, b"PING\r\n"), ping);
}

#[test]
fn a_small_chunk_that_would_grow_beyond_the_limit_is_refused() {
    let packed = pack(Fast, &[0; 100_000]);
    assert!(packed.len() < 100);
    let level = Level::new(Fast);
    level.limit_blocks(Some(1000));
    assert!(unpack(&packed, level.clone()).unwrap_err().to_string().contains("too large"));
    level.limit_blocks(None);
    assert_eq!(unpack(&packed, level).unwrap().len(), 100_000);
}

#[test]
fn a_link_is_compressed_if_one_side_asks_and_neither_refuses() {
    for (ours, theirs, mode) in [
        (Auto, "", None),
        (Auto, "off", None),
        (Off, "s2_best", None),
        (Accept, "accept", None),
        (Accept, "s2_auto", Some(Fast)),
        (Accept, "s2_best", Some(Best)),
        (Better, "accept", Some(Better)),
        (Fast, "s2_best", Some(Fast)),
        (Auto, "s2_best", Some(Uncompressed)),
    ] {
        assert_eq!(negotiate(ours, theirs).map(|level| level.mode()), mode, "{ours} {theirs}");
    }
}

#[test]
fn auto_works_harder_as_the_round_trip_grows() {
    let level = Level::new(Auto);
    for (millis, mode) in
        [(10, Uncompressed), (11, Fast), (51, Better), (101, Best), (1, Uncompressed)]
    {
        level.observe(Duration::from_millis(millis));
        assert_eq!(level.mode(), mode);
    }
}
