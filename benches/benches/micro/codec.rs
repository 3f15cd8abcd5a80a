//! Decoding and encoding. `pub` in lower case goes through the grammar, so it shows what the fast
//! path for `PUB` earns.

use std::hint::black_box;

use anyhow::{Context, Result};
use criterion::{Criterion, Throughput};
use gnatwire_proto::{ClientFrame, Decoded, Limits, MessageRef, ServerFrame, Token};

const FRAMES: usize = 1000;

pub(crate) fn run(criterion: &mut Criterion) -> Result<()> {
    let mut group = criterion.benchmark_group("codec");
    group.throughput(Throughput::Elements(FRAMES as u64));
    for (name, frame) in [
        ("decode PUB", "PUB orders.eu.new 16\r\n0123456789abcdef\r\n"),
        ("decode pub", "pub orders.eu.new 16\r\n0123456789abcdef\r\n"),
        ("decode HPUB", "HPUB orders.eu.new 18 20\r\nNATS/1.0\r\nK: v\r\n\r\nhi\r\n"),
        ("decode SUB", "SUB orders.*.new workers 42\r\n"),
    ] {
        let bytes = frame.repeat(FRAMES);
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                let mut rest = black_box(bytes.as_bytes());
                while let Ok(Decoded::Frame(frame, len)) =
                    ClientFrame::decode(rest, Limits::default())
                {
                    black_box(frame);
                    rest = &rest[len..];
                }
                assert!(rest.is_empty());
            });
        });
    }

    let (subject, sid) = Token::new(b"orders.eu.new").zip(Token::new(b"42")).context("tokens")?;
    let frame = ServerFrame::Message { sid, message: MessageRef::new(subject, &[0; 16]) };
    let mut out = Vec::new();
    group.bench_function("encode MSG", |bencher| {
        bencher.iter(|| {
            out.clear();
            (0..FRAMES).for_each(|_| black_box(&frame).encode(&mut out));
        });
    });
    group.finish();
    Ok(())
}
