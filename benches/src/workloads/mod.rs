//! The workloads. A new kind is one file here, and one row in [`WORKLOADS`].

mod churn;
mod flood;
mod idle;
mod keys;
mod permissions;
mod publish;
mod pull;
mod replicas;
mod request;
mod route;
mod scale;

use std::time::Duration;

use anyhow::{Context, Result};

use self::flood::{CPU_PER_DELIVERY, DELIVERY_RATE, Flood};
use self::publish::{CPU_PER_ACK, Publish, TIME_PER_ACK};
use crate::contender::{Contender, Syncing};
use crate::load::ledger::Audience;
use crate::measure::{Measure, Readings};

/// How long a fresh server carries a timed workload before the measurement starts.
const WARM_UP: Duration = Duration::from_millis(400);

/// Something to measure, and the ratio that gnatwire should reach on it.
#[derive(Debug)]
pub(crate) struct Workload {
    /// Selects it on the command line.
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    /// The measure that the target applies to.
    pub(crate) measure: Measure,
    pub(crate) target: f64,
    /// Further measures for the table. Any other readings show only in the progress lines.
    pub(crate) beside: &'static [Measure],
    /// One run: starts the servers that it needs, warms them up, and measures for the given time.
    pub(crate) run: fn(&Contender, Duration) -> Result<Readings>,
}

/// Something that gnatwire alone runs, once, and the absolute limits that it should stay under.
#[derive(Debug)]
pub(crate) struct Trial {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) limits: &'static [(Measure, f64)],
    pub(crate) run: fn(&Contender) -> Result<Readings>,
}

const PIPELINED: Publish = Publish { connections: 4, in_flight: 1000, syncing: Syncing::Default };
const SERIAL: Publish = Publish { connections: 1, in_flight: 1, syncing: Syncing::Always };
const ONE_TO_ONE: Flood = Flood {
    publishers: 1,
    audience: Audience::All(1),
    distinct_sids: false,
    subjects: 1,
    payload: 128,
    churn: false,
};

/// Every workload, in the order of the report.
pub(crate) const WORKLOADS: &[Workload] = &[
    Workload {
        name: "pubsub-16b",
        title: "1 publisher, 1 subscriber, 16 B",
        measure: CPU_PER_DELIVERY,
        target: 8.0,
        beside: &[DELIVERY_RATE],
        run: |server, time| Flood { payload: 16, ..ONE_TO_ONE }.run(server, time),
    },
    Workload {
        name: "pubsub-1k",
        title: "1 publisher, 1 subscriber, 1 KiB",
        measure: CPU_PER_DELIVERY,
        target: 4.0,
        beside: &[DELIVERY_RATE],
        run: |server, time| Flood { payload: 1024, ..ONE_TO_ONE }.run(server, time),
    },
    Workload {
        name: "fan-out",
        title: "1 publisher, 10 subscribers, 128 B",
        measure: CPU_PER_DELIVERY,
        target: 8.0,
        beside: &[DELIVERY_RATE],
        run: |server, time| Flood { audience: Audience::All(10), ..ONE_TO_ONE }.run(server, time),
    },
    Workload {
        name: "fan-out-sids",
        title: "1 publisher, 10 subscribers with distinct sids, 128 B",
        measure: CPU_PER_DELIVERY,
        target: 8.0,
        beside: &[DELIVERY_RATE],
        run: |server, time| {
            Flood { audience: Audience::All(10), distinct_sids: true, ..ONE_TO_ONE }
                .run(server, time)
        },
    },
    Workload {
        name: "wildcard",
        title: "100,000 subjects into one wildcard, 128 B",
        measure: CPU_PER_DELIVERY,
        target: 10.0,
        beside: &[DELIVERY_RATE],
        run: |server, time| Flood { subjects: 100_000, ..ONE_TO_ONE }.run(server, time),
    },
    Workload {
        name: "request-reply",
        title: "Request and reply, one at a time, 128 B",
        measure: request::P99,
        target: 1.6,
        beside: &[request::P50],
        run: request::run,
    },
    Workload {
        name: "idle",
        title: "5,000 idle connections",
        measure: idle::MEMORY_EACH,
        target: 6.0,
        beside: &[],
        run: |server, _| idle::run(server),
    },
    Workload {
        name: "queue-group",
        title: "16 publishers into a queue group of 16, 128 B",
        measure: CPU_PER_DELIVERY,
        target: 2.0,
        beside: &[DELIVERY_RATE],
        run: |server, time| {
            Flood { publishers: 16, audience: Audience::OneOf(16), ..ONE_TO_ONE }.run(server, time)
        },
    },
    Workload {
        name: "churn",
        title: "Publishing beside 100,000 subscriptions under churn, 128 B",
        measure: CPU_PER_DELIVERY,
        target: 2.0,
        beside: &[DELIVERY_RATE],
        run: |server, time| Flood { subjects: 100, churn: true, ..ONE_TO_ONE }.run(server, time),
    },
    Workload {
        name: "route",
        title: "One hop over a route, 128 B",
        measure: CPU_PER_DELIVERY,
        target: 2.0,
        beside: &[DELIVERY_RATE],
        run: |server, time| route::run(ONE_TO_ONE, server, time),
    },
    Workload {
        name: "js-pipelined",
        title: "File stream, 4 connections × 1,000 in flight, 128 B, against default",
        measure: TIME_PER_ACK,
        target: 4.0,
        beside: &[CPU_PER_ACK],
        run: |server, time| PIPELINED.run(server, time),
    },
    Workload {
        name: "js-always",
        title: "File stream, 4 connections × 1,000 in flight, 128 B, against always",
        measure: TIME_PER_ACK,
        target: 80.0,
        beside: &[CPU_PER_ACK],
        run: |server, time| Publish { syncing: Syncing::Always, ..PIPELINED }.run(server, time),
    },
    Workload {
        name: "js-concurrent",
        title: "File stream, 64 connections × 1 in flight, 128 B, against always",
        measure: TIME_PER_ACK,
        target: 8.0,
        beside: &[CPU_PER_ACK],
        run: |server, time| Publish { connections: 64, ..SERIAL }.run(server, time),
    },
    Workload {
        name: "js-serial",
        title: "File stream, 1 connection × 1 in flight, 128 B, against always",
        measure: TIME_PER_ACK,
        target: 1.0,
        beside: &[CPU_PER_ACK],
        run: |server, time| SERIAL.run(server, time),
    },
    Workload {
        name: "js-serial-2m",
        title: "File stream, 1 connection × 1 in flight, 128 B, both with `sync_interval: 2m`",
        measure: TIME_PER_ACK,
        target: 1.0,
        beside: &[CPU_PER_ACK],
        run: |server, time| {
            Publish { syncing: Syncing::EveryTwoMinutes, ..SERIAL }.run(server, time)
        },
    },
    Workload {
        name: "js-pull",
        title: "Pull in batches of 500, ack each, 128 B",
        measure: pull::TIME_PER_MESSAGE,
        target: 5.0,
        beside: &[pull::CPU_PER_MESSAGE],
        run: pull::run,
    },
    Workload {
        name: "js-replicas",
        title: "Three replicas, 4 connections × 1,000 in flight, 128 B, against default",
        measure: TIME_PER_ACK,
        target: 3.0,
        beside: &[CPU_PER_ACK],
        run: replicas::pipelined,
    },
    Workload {
        name: "js-failover",
        title: "Three replicas, the leader killed",
        measure: replicas::OUTAGE,
        target: 1.0,
        beside: &[],
        run: |server, _| replicas::failover(server),
    },
    Workload {
        name: "js-idle",
        title: "Idle server with JetStream",
        measure: idle::MEMORY,
        target: 1.5,
        beside: &[],
        run: |server, _| idle::jetstream(server),
    },
    Workload {
        name: "kv-memory",
        title: "1,000,000 keys of 64 B",
        measure: idle::MEMORY,
        target: 3.0,
        beside: &[],
        run: |server, _| keys::memory(server),
    },
    Workload {
        name: "kv-restart",
        title: "1,000,000 keys of 64 B, restarted",
        measure: scale::REOPENING,
        target: 4.0,
        beside: &[],
        run: |server, _| keys::restart(server),
    },
];

/// Every trial. They follow the workloads in the report.
pub(crate) const TRIALS: &[Trial] = &[
    Trial {
        name: "permissions",
        title: "With permissions, as a share of the cost without",
        limits: &permissions::LIMITS,
        run: permissions::run,
    },
    Trial {
        name: "js-scale",
        title: "20 million messages of 128 B written, replayed and reopened",
        limits: &[(scale::PEAK_MEMORY, 200e6), (scale::REOPENING, 1e9)],
        run: scale::run,
    },
    Trial {
        name: "js-elections",
        title: "Three replicas: the worst of five leaders killed, and ten seconds of full load",
        limits: &[
            (replicas::OUTAGE, 1.5e9),
            (replicas::SILENT_OUTAGE, 1.5e9),
            (replicas::ELECTIONS, 1.0),
        ],
        run: replicas::trial,
    },
    Trial {
        name: "kv-overwrite",
        title: "One key of 64 B overwritten 10 million times, which is 1.1 GB of log",
        limits: &[(keys::PEAK_DISK, 100e6), (keys::FINAL_DISK, 50e6)],
        run: keys::overwrite,
    },
];

/// The names and titles of the workloads, then of the trials.
pub(crate) fn list() -> impl Iterator<Item = (&'static str, &'static str)> {
    let workloads = WORKLOADS.iter().map(|workload| (workload.name, workload.title));
    workloads.chain(TRIALS.iter().map(|trial| (trial.name, trial.title)))
}

/// Checks that a workload or a trial has that name.
pub(crate) fn find(name: &str) -> Result<&'static str> {
    let names: Vec<&str> = list().map(|(name, _)| name).collect();
    let found = names.iter().copied().find(|known| *known == name);
    found.with_context(|| format!("the workloads are {}", names.join(", ")))
}
