//! A stream far larger than the memory that serving it may take.
//!
//! [`MESSAGES`] are published, then all pulled and acknowledged. The process is killed with
//! `SIGKILL`, and the clock runs from there until a new one has answered a read from the middle of
//! the stream. The operating system's page cache stays warm.

use std::time::Instant;

use anyhow::{Result, ensure};
use gnatwire_testkit::{Client, Stop};

use super::publish::expect_stored;
use super::pull::{LONGEST_PHASE, Reader, fill};
use crate::contender::{Contender, Syncing};
use crate::host::peak_resident_memory;
use crate::load::delivery::STREAM;
use crate::measure::{Measure, Readings, Unit};

pub(super) const PEAK_MEMORY: Measure = Measure { name: "peak resident memory", unit: Unit::Bytes };
pub(super) const REOPENING: Measure =
    Measure { name: "kill -9 to the first read", unit: Unit::Nanoseconds };
const WRITING: Measure = Measure { name: "writing", unit: Unit::Nanoseconds };
const REPLAYING: Measure = Measure { name: "replaying", unit: Unit::Nanoseconds };

const MESSAGES: u64 = 20_000_000;

pub(super) fn run(contender: &Contender) -> Result<Readings> {
    contender.with_jetstream(Syncing::Default, |server| {
        let started = Instant::now();
        fill(server.addr(), MESSAGES)?;
        let written = Instant::now();
        let replayed = Reader::start(server.addr())?.read(MESSAGES, LONGEST_PHASE)?;
        ensure!(replayed == MESSAGES, "only {replayed} messages came in {LONGEST_PHASE:?}");
        let peak = peak_resident_memory(server.pid())?;

        let killed = Instant::now();
        server.restart(Stop::Kill)?;
        let mut client = Client::connect(server.addr())?;
        let middle = MESSAGES / 2;
        let read =
            client.api(&format!("STREAM.MSG.GET.{STREAM}"), &format!("{{\"seq\":{middle}}}"))?;
        let reopening = killed.elapsed();
        ensure!(read["message"]["seq"] == middle, "message {middle} reads as {read}");
        expect_stored(&mut client, MESSAGES)?;

        Ok(Readings(vec![
            (PEAK_MEMORY, peak.max(peak_resident_memory(server.pid())?) as f64),
            (REOPENING, reopening.as_nanos() as f64),
            (WRITING, (written - started).as_nanos() as f64),
            (REPLAYING, (killed - written).as_nanos() as f64),
        ]))
    })
}
