//! What permissions cost on the core workloads.
//!
//! Each runs in turn with and without permissions, on fresh servers. The reading is the median of
//! the pairs, as a percentage of the cost without. The user has lists to allow and to deny in both
//! directions, and some denied subjects lie under the wildcards that it uses, so every message is
//! checked as it is published and again as it is delivered.

use std::time::Duration;

use anyhow::{Context, Result};

use super::WORKLOADS;
use crate::contender::Contender;
use crate::measure::{Measure, Readings, Unit};
use crate::statistics::Summary;

const PAIRS: usize = 9;
const TIME: Duration = Duration::from_secs(1);
const CONFIG: &str = r#"
RULE: {
    allow: [bench, "bench.*", service, "_INBOX.>", "orders.*.new", "metrics.>"]
    deny: ["bench.secret", "_INBOX.admin.>", "*.private.>", "$SYS.>"]
}
authorization { users: [{ user: u, password: p, permissions: { publish: $RULE, subscribe: $RULE } }] }
no_auth_user: u
"#;

/// Each measure has the name of its workload.
pub(super) const LIMITS: [(Measure, f64); 5] = [
    limit("pubsub-16b"),
    limit("pubsub-1k"),
    limit("fan-out"),
    limit("wildcard"),
    limit("request-reply"),
];

const fn limit(name: &'static str) -> (Measure, f64) {
    (Measure { name, unit: Unit::Percent }, 115.0)
}

pub(super) fn run(open: &Contender) -> Result<Readings> {
    let guarded = open.with_settings(CONFIG);
    let compare = |(measure, _): (Measure, f64)| {
        let workload = WORKLOADS.iter().find(|workload| workload.name == measure.name);
        let workload = workload.context("no such workload")?;
        let cost = |server| (workload.run)(server, TIME)?.get(workload.measure).context("no cost");
        let pairs = (0..PAIRS).map(|_| Ok(100.0 * cost(&guarded)? / cost(open)?));
        let summary = Summary::of(pairs.collect::<Result<Vec<_>>>()?).context("no pairs")?;
        Ok((measure, summary.median))
    };
    LIMITS.into_iter().map(compare).collect::<Result<_>>().map(Readings)
}
