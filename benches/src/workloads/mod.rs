//! The workloads. A new kind is one file here, and one row in [`WORKLOADS`], [`CONTRASTS`] or [`TRIALS`].

mod against_rival;
mod alone;
mod churn;
mod embedding;
mod flood;
mod growth;
mod idle;
mod keys;
mod latency;
mod many;
mod object;
mod overheads;
mod publish;
mod pull;
mod real_clients;
mod replicas;
mod request;
mod route;
mod scale;

use std::time::Duration;

pub(crate) use against_rival::WORKLOADS;
pub(crate) use alone::{CONTRASTS, TRIALS};
use anyhow::{Context, Result, anyhow};

use self::flood::Flood;
use self::publish::Publish;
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
    /// The measures for the table. Any other readings show only in the progress lines.
    pub(crate) measures: &'static [Measure],
    /// For the first of them.
    pub(crate) target: Option<f64>,
    /// One run: starts the servers that it needs, warms them up, and measures for the given time.
    pub(crate) run: fn(&Contender, Duration) -> Result<Readings>,
}

/// Something that gnatwire runs in two ways, in turn.
#[derive(Debug)]
pub(crate) struct Contrast {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) pairs: u16,
    /// The measures, and what the second way's reading over the first's should stay under.
    pub(crate) limits: &'static [(Measure, Option<f64>)],
    /// Is told whether to take the second way.
    pub(crate) run: fn(&Contender, bool) -> Result<Readings>,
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
const ONE_TO_ONE: Flood<'_> = Flood {
    publishers: 1,
    audience: Audience::All(1),
    distinct_sids: false,
    subjects: 1,
    payload: 128,
    churn: false,
    authority: None,
};

/// What a thread of the generator came to.
fn join<T>(outcome: std::thread::Result<Result<T>>) -> Result<T> {
    outcome.map_err(|_| anyhow!("a thread panicked"))?
}

/// The names and titles of all three kinds, in the order of the report.
pub(crate) fn list() -> impl Iterator<Item = (&'static str, &'static str)> {
    let workloads = WORKLOADS.iter().map(|workload| (workload.name, workload.title));
    workloads
        .chain(CONTRASTS.iter().map(|it| (it.name, it.title)))
        .chain(TRIALS.iter().map(|trial| (trial.name, trial.title)))
}

/// Checks that one of them has that name.
pub(crate) fn find(name: &str) -> Result<&'static str> {
    let names: Vec<&str> = list().map(|(name, _)| name).collect();
    let found = names.iter().copied().find(|known| *known == name);
    found.with_context(|| format!("the workloads are {}", names.join(", ")))
}
