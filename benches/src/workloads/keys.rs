//! A Key-Value bucket with a history of one, and values of [`VALUE`] bytes.
//!
//! [`KEYS`] keys are written once each, in scattered order. Memory is the whole server's, after
//! [`SETTLE`] of quiet. For the restart, the process is killed as soon as the last write has been
//! acknowledged, and the clock runs until a new one has answered a read. The page cache stays warm.
//!
//! Or one key is written [`OVERWRITES`] times, and the store's files are measured as that goes on.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use gnatwire_testkit::{Client, Stop};

use super::idle::MEMORY;
use super::publish::{Content, TIME_PER_ACK, Writers, expect_stored};
use super::pull::LONGEST_PHASE;
use super::scale::REOPENING;
use crate::contender::{Contender, Syncing};
use crate::host::{disk_use, resident_memory};
use crate::load::delivery::STREAM;
use crate::load::pipeline::Pipeline;
use crate::measure::{Measure, Readings, Unit};

pub(super) const PEAK_DISK: Measure = Measure { name: "most disk in use", unit: Unit::Bytes };
pub(super) const FINAL_DISK: Measure = Measure { name: "disk in use at rest", unit: Unit::Bytes };
const EARLY_DISK: Measure = Measure { name: "most in the first fifth", unit: Unit::Bytes };
const WRITING: Measure = Measure { name: "writing", unit: Unit::Nanoseconds };

pub(super) const TIME_PER_GET: Measure = Measure::time("time per get");

const GETS: u64 = 100_000;
const KEYS: u64 = 1_000_000;
const VALUE: usize = 64;
const OVERWRITES: u64 = 10_000_000;
const WRITES_PER_SAMPLE: u64 = 50_000;
const SETTLE: Duration = Duration::from_secs(3);
/// Without its number.
const KEY: &str = "$KV.bench.key.";

/// What client libraries ask for when they create a bucket.
const BUCKET: &str = r#""subjects":["$KV.bench.>"],"storage":"file","max_msgs_per_subject":1,
    "discard":"new","allow_rollup_hdrs":true,"deny_delete":true,"allow_direct":true"#;

pub(super) fn memory(contender: &Contender) -> Result<Readings> {
    contender.with_jetstream(Syncing::Default, |server| {
        let writing = fill(server.addr(), KEYS)?;
        read(server.addr(), KEYS / 2)?;
        thread::sleep(SETTLE);
        let memory = resident_memory(server.pid())?;
        Ok(Readings(vec![(MEMORY, memory as f64), (WRITING, writing.as_nanos() as f64)]))
    })
}

pub(super) fn restart(contender: &Contender) -> Result<Readings> {
    contender.with_jetstream(Syncing::Default, |server| {
        fill(server.addr(), KEYS)?;
        let killed = Instant::now();
        server.restart(Stop::Kill)?;
        let (mut client, _) = read(server.addr(), KEYS / 2)?;
        let reopening = killed.elapsed();
        expect_stored(&mut client, KEYS)?;
        let memory = resident_memory(server.pid())?;
        Ok(Readings(vec![(REOPENING, reopening.as_nanos() as f64), (MEMORY, memory as f64)]))
    })
}

pub(super) fn overwrite(contender: &Contender) -> Result<Readings> {
    contender.with_store(Syncing::Default, |server, store| {
        let mut writers = start(server.addr(), 1)?;
        let (started, mut samples) = (Instant::now(), Vec::new());
        for _ in 0..OVERWRITES / WRITES_PER_SAMPLE {
            writers.write(WRITES_PER_SAMPLE, LONGEST_PHASE)?;
            samples.push(disk_use(store)?);
        }
        let writing = started.elapsed();
        let (_, revision) = read(server.addr(), 0)?;
        ensure!(revision == OVERWRITES, "the key is at revision {revision}");
        thread::sleep(SETTLE);
        let most = |samples: &[u64]| samples.iter().copied().max().unwrap_or(0) as f64;
        Ok(Readings(vec![
            (PEAK_DISK, most(&samples)),
            (EARLY_DISK, most(&samples[..samples.len() / 5])),
            (FINAL_DISK, disk_use(store)? as f64),
            (WRITING, writing.as_nanos() as f64),
        ]))
    })
}

/// `keys` are written, and then got at random, with 100 gets in flight.
pub(super) fn gets(contender: &Contender, keys: u64) -> Result<Readings> {
    contender.with_jetstream(Syncing::Default, |server| {
        let put = fill(server.addr(), keys)?.as_nanos() as f64 / keys as f64;
        // Another order than they were written in.
        let key = |number: u64| {
            format!("{KEY}{:07}", (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20) % keys)
        };
        let get = Pipeline::open(server.addr())?.run(
            (GETS, 100),
            |n, out| out.request(n, format_args!("$JS.API.DIRECT.GET.{STREAM}.{}", key(n)), ""),
            |entry, _| entry.expect(&key(entry.number()?)),
        )?;
        Ok(Readings(vec![
            (TIME_PER_GET, get),
            (TIME_PER_ACK, put),
            (MEMORY, resident_memory(server.pid())? as f64),
        ]))
    })
}

fn start(server: SocketAddr, keys: u64) -> Result<Writers> {
    let content = Content { settings: BUCKET, subject: KEY, keys: Some(keys), payload: VALUE };
    Writers::start_with(content, server, 1, 4_000)
}

/// Writes every key, and returns how long that took.
fn fill(server: SocketAddr, keys: u64) -> Result<Duration> {
    let (mut writers, started) = (start(server, keys)?, Instant::now());
    let stored = writers.write(keys, LONGEST_PHASE)?;
    let writing = started.elapsed();
    ensure!(stored == keys, "only {stored} keys were stored in {LONGEST_PHASE:?}");
    writers.finish(server)?;
    Ok(writing)
}

/// Gets a key as client libraries do, on a new connection. Returns that and the key's revision.
fn read(server: SocketAddr, key: u64) -> Result<(Client, u64)> {
    let mut client = Client::connect(server)?;
    let entry = client.request(&format!("$JS.API.DIRECT.GET.{STREAM}.{KEY}{key:07}"), &[], "")?;
    let revision = entry.headers.iter().find(|(name, _)| name == "Nats-Sequence");
    match revision.filter(|_| entry.payload.len() == VALUE) {
        Some((_, revision)) => Ok((client, revision.parse()?)),
        None => bail!("key {key} reads as {entry:?}"),
    }
}
