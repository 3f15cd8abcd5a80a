//! The memory that an idle connection costs, and that an idle server with JetStream takes.
//!
//! Clients connect one after another. Each sends `CONNECT`, subscribes to a subject of its own, and
//! has a `PING` answered. The figure is the growth of the server's resident memory over
//! [`CONNECTIONS`] of them, each side read after [`SETTLE`] of quiet. The first [`WARM_UP_CONNECTIONS`]
//! come before that and stay open, so that what a server sets up only once is not counted.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gnatwire_testkit::Client;

use crate::contender::{Contender, Syncing};
use crate::host::{allow_open_files, resident_memory};
use crate::load::connection::Connection;
use crate::measure::{Measure, Readings, Unit};

pub(super) const MEMORY_EACH: Measure = Measure { name: "memory each", unit: Unit::Bytes };
pub(super) const MEMORY: Measure = Measure { name: "resident memory", unit: Unit::Bytes };

const CONNECTIONS: u64 = 5_000;
const WARM_UP_CONNECTIONS: u64 = 16;
const SETTLE: Duration = Duration::from_millis(500);
/// Descriptors for everything but the connections.
const SPARE_FILES: u64 = 256;

pub(super) fn run(contender: &Contender) -> Result<Readings> {
    let total = WARM_UP_CONNECTIONS + CONNECTIONS;
    allow_open_files(total + SPARE_FILES)?;
    contender.with_server(None, |server| {
        let mut connections = Vec::new();
        let mut memory_with = |numbers: Range<u64>| {
            for number in numbers {
                let connection = Connection::subscribed(server.addr(), &format!("idle.{number}"));
                connections.push(connection.with_context(|| format!("connection {number}"))?);
            }
            thread::sleep(SETTLE);
            resident_memory(server.pid())
        };
        let before = memory_with(0..WARM_UP_CONNECTIONS)?;
        let after = memory_with(WARM_UP_CONNECTIONS..total)?;
        ensure!(after > before, "resident memory did not grow: is the machine swapping?");

        // A server that had dropped connections would have looked thrifty.
        connections.iter_mut().try_for_each(Connection::flush).context("after idling")?;
        Ok(Readings(vec![(MEMORY_EACH, (after - before) as f64 / CONNECTIONS as f64)]))
    })
}

/// The whole of a server that has no streams, and has answered one JetStream request.
pub(super) fn jetstream(contender: &Contender) -> Result<Readings> {
    contender.uncache()?;
    contender.with_jetstream(Syncing::Default, |server| {
        Client::connect(server.addr())?.api("INFO", "")?;
        thread::sleep(SETTLE);
        Ok(Readings(vec![(MEMORY, resident_memory(server.pid())? as f64)]))
    })
}
