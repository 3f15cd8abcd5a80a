//! The workloads. A new kind is one file here, and one row in [`WORKLOADS`].

mod churn;
mod flood;
mod idle;
mod request;

use std::time::Duration;

use anyhow::{Context, Result};

use self::flood::{CPU_PER_DELIVERY, DELIVERY_RATE, Flood};
use crate::contender::Contender;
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

const ONE_TO_ONE: Flood =
    Flood { publishers: 1, audience: Audience::All(1), subjects: 1, payload: 128, churn: false };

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
];

/// The workload of that name.
pub(crate) fn find(name: &str) -> Result<&'static Workload> {
    WORKLOADS.iter().find(|workload| workload.name == name).with_context(|| {
        let names: Vec<&str> = WORKLOADS.iter().map(|workload| workload.name).collect();
        format!("the workloads are {}", names.join(", "))
    })
}
