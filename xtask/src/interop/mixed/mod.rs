//! gnatwire and nats-server in one deployment, joined by routes, gateways and leaf links.
//!
//! Each [`Check`] runs on each deployment of `plans.rs`. With `--server nats-server` that takes
//! gnatwire's places too, which shows that the checks themselves are right.

mod audience;
mod connection;
mod delivery;
mod deployment;
mod forwarding;
mod jetstream;
mod migration;
mod node;
mod plans;
mod relay;
mod requests;

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use self::deployment::Deployment;
use self::plans::{Make, Member, PLANS};
use super::{Case, Server};
use crate::install::Tool;
use crate::workspace::Workspace;

/// The longest that any one condition is waited for.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// What must hold, and how to find out.
type Check = (&'static str, fn(&Deployment) -> Result<()>);

/// These run again after a server has been killed and started anew.
const AFTER_A_CRASH_TOO: [Check; 3] = [
    ("each message arrives once and in order", delivery::once_and_in_order),
    ("a queue group prefers its own cluster", delivery::queue_own_cluster_first),
    ("a request gets its answer", requests::request_reply),
];
const AT_FIRST: [Check; 6] = [
    ("headers and bodies arrive unchanged", delivery::headers_and_sizes),
    ("accounts are kept apart", delivery::accounts_apart),
    ("a queue group is served from elsewhere", delivery::queue_elsewhere),
    ("a stream import crosses", delivery::stream_import),
    ("a service import crosses", requests::service_import),
    ("interest ends with its subscriber", requests::interest_ends),
];
/// This counts bytes, so it needs the links to itself.
const ALONE: Check = ("a compressed link carries fewer bytes", delivery::compression);

#[derive(Debug)]
struct Programs<'a> {
    under_test: &'a Path,
    nats_server: &'a Path,
}

impl Programs<'_> {
    fn of(&self, make: Make) -> &Path {
        match make {
            Make::Gnatwire => self.under_test,
            Make::NatsServer => self.nats_server,
        }
    }
}

pub(super) fn cases(workspace: &Workspace, only: Option<Server>) -> Result<Vec<Case>> {
    let nats_server = Tool::NatsServer.install(workspace)?;
    let case = |&(name, plan): &(&str, &'static [Member])| {
        let nats_server = nats_server.clone();
        let run = move |under_test: &Path| {
            deploy_and_check(plan, &Programs { under_test, nats_server: &nats_server })
        };
        Case { name: name.into(), run: Box::new(run) }
    };
    let mut cases: Vec<_> = PLANS.iter().map(case).collect();
    cases.extend(jetstream::through_a_go_leaf(workspace, &nats_server)?);
    if only != Some(Server::NatsServer) {
        cases.extend(jetstream::of_gnatwire(workspace, &nats_server)?);
        cases.extend(forwarding::cases(&nats_server));
        cases.push(migration::case(workspace, &nats_server)?);
    }
    Ok(cases)
}

fn deploy_and_check(plan: &'static [Member], programs: &Programs<'_>) -> Result<()> {
    let mut deployment = Deployment::new(plan)?;
    let mut run = || {
        deployment.start(programs)?;
        check(&deployment, &[&AT_FIRST[..], &AFTER_A_CRASH_TOO].concat())?;
        check(&deployment, &[ALONE])?;
        let outcome = deployment.crash_last().and_then(|()| check(&deployment, &AFTER_A_CRASH_TOO));
        outcome.context("after the last server was killed and started again")
    };
    node::explain(run(), &deployment.nodes)
}

/// The checks use different subjects, so they run at once.
fn check(deployment: &Deployment, checks: &[Check]) -> Result<()> {
    let mut failures = Vec::new();
    thread::scope(|scope| {
        let threads: Vec<_> =
            checks.iter().map(|(_, run)| scope.spawn(|| run(deployment))).collect();
        for ((name, _), thread) in checks.iter().zip(threads) {
            let outcome = thread.join().unwrap_or_else(|_| Err(anyhow!("the check panicked")));
            failures.extend(outcome.err().map(|error| format!("not so: {name}: {error:#}")));
        }
    });
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// Tries until it succeeds, or patience runs out.
fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, POLL_INTERVAL);
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => thread::sleep(pause),
            outcome => return outcome,
        }
        pause = (pause * 2).min(POLL_INTERVAL * 32);
    }
}
