//! Scenarios for the `nats` command.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use gnatwire_testkit::ProcessCluster;
use tempfile::TempDir;

use super::{Case, nats_cli_buckets, nats_cli_cluster, nats_cli_jetstream};
use crate::install::Tool;
use crate::job::{Job, POLL_INTERVAL, TIME_LIMIT};
use crate::workspace::Workspace;

pub(super) type Scenario = fn(&Nats) -> Result<()>;

const SCENARIOS: &[(&str, Scenario)] = &[
    ("pub-sub", pub_sub),
    ("queue-sub", queue_sub),
    ("request-reply", request_reply),
    ("scatter-gather", scatter_gather),
    ("no-responders", no_responders),
    ("rtt", rtt),
    ("bench-pub-sub", bench_pub_sub),
    ("bench-service", bench_service),
];

pub(super) fn cases(workspace: &Workspace) -> Result<Vec<Case>> {
    let program = Tool::Nats.install(workspace)?;
    let mut cases = Vec::new();
    let jetstream = "jetstream { store_dir: store }";
    for (table, config) in [
        (SCENARIOS, ""),
        (nats_cli_jetstream::SCENARIOS, jetstream),
        (nats_cli_buckets::SCENARIOS, jetstream),
    ] {
        for &(name, scenario) in table {
            let program = program.clone();
            cases.push(Case::on_server(name, config, move |server| {
                scenario(&Nats::new(&program, server.url())?)
            }));
        }
    }
    for &(name, scenario) in nats_cli_cluster::SCENARIOS {
        let program = program.clone();
        let run = move |server: &Path| {
            let mut cluster =
                ProcessCluster::new(server, nats_cli_cluster::SERVERS, &std::env::temp_dir())?;
            let nats = Nats::new(&program, cluster.url(0))?;
            let outcome = cluster.start_all().and_then(|()| scenario(&nats));
            cluster.explain(outcome)
        };
        cases.push(Case { name: name.into(), run: Box::new(run) });
    }
    Ok(cases)
}

fn pub_sub(nats: &Nats) -> Result<()> {
    let sub = nats.start("sub orders.* --count 1")?;
    let output = nats.feed(sub, "pub orders.eu hello --reply receipts -H Trace:abc")?;
    expect(&output, &[r#"Received on "orders.eu" with reply "receipts""#, "Trace: abc", "hello"])
}

fn queue_sub(nats: &Nats) -> Result<()> {
    let sub = nats.start("sub work.> --queue workers --count 3 --raw")?;
    expect(&nats.feed(sub, "pub work.a.b job --count 3")?, &["job\njob\njob\n"])
}

fn request_reply(nats: &Nats) -> Result<()> {
    let _service = nats.start("reply greet got-{{Request}} -H From:service")?;
    nats.eventually("request greet hello", &["From: service", "got-hello"])
}

fn scatter_gather(nats: &Nats) -> Result<()> {
    let _north = nats.start("reply survey from-north --queue north")?;
    let _south = nats.start("reply survey from-south --queue south")?;
    nats.eventually("request survey hello --replies 2 --raw", &["from-north", "from-south"])
}

fn no_responders(nats: &Nats) -> Result<()> {
    expect(&nats.run("request nobody hello")?, &["No responders are available"])
}

fn rtt(nats: &Nats) -> Result<()> {
    let output = nats.run("rtt 2 --json")?;
    let report: serde_json::Value = serde_json::from_str(&output)?;
    ensure!(report[0]["results"][0]["rtt"].as_u64() > Some(0), "no round trip in:\n{output}");
    Ok(())
}

fn bench_pub_sub(nats: &Nats) -> Result<()> {
    let sub = nats.start("bench sub load --msgs 20000 --clients 2 --no-progress")?;
    let output = nats.feed(sub, "bench pub load --msgs 20000 --clients 2 --no-progress")?;
    expect(&output, &["subscriber aggregated stats", "msgs/sec"])
}

fn bench_service(nats: &Nats) -> Result<()> {
    let _service = nats.start("bench service serve load --clients 2 --no-progress")?;
    let request = "bench service request load --msgs 1000 --clients 2 --no-progress";
    nats.eventually(request, &["requester aggregated stats", "msgs/sec"])
}

pub(super) fn expect(output: &str, parts: &[&str]) -> Result<()> {
    for part in parts {
        ensure!(output.contains(part), "expected {part:?} in:\n{output}");
    }
    Ok(())
}

/// The `nats` command, aimed at one server and kept from the user's contexts and variables.
///
/// It gives no sign once the server has its subscription, so the other side tries until it is heard.
pub(super) struct Nats {
    program: PathBuf,
    url: String,
    home: TempDir,
}

impl Nats {
    pub(super) fn new(program: &Path, url: String) -> Result<Self> {
        Ok(Self { program: program.to_owned(), url, home: TempDir::new()? })
    }

    /// Where it runs, and so reads and writes files.
    pub(super) fn folder(&self) -> &Path {
        self.home.path()
    }

    /// Starts `nats` with `args`, which are split at blanks.
    pub(super) fn start(&self, args: &str) -> Result<Job> {
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", self.home.path()).env("XDG_CONFIG_HOME", self.home.path());
        command.args(["--no-context", "-s", &self.url]).args(args.split(' '));
        Job::start(command.current_dir(self.home.path()))
    }

    pub(super) fn run(&self, args: &str) -> Result<String> {
        self.start(args)?.finish()
    }

    /// Runs `args` until `subscriber` has had enough, and returns what that printed.
    fn feed(&self, mut subscriber: Job, args: &str) -> Result<String> {
        loop {
            self.run(args)?;
            if let Some(output) = subscriber.poll()? {
                return Ok(output);
            }
        }
    }

    /// Runs `args` until it prints all of `parts`.
    pub(super) fn eventually(&self, args: &str, parts: &[&str]) -> Result<()> {
        self.until(args, |output| expect(output, parts))
    }

    /// Runs `args` until `read` is content with what it prints.
    pub(super) fn until<T>(&self, args: &str, read: impl Fn(&str) -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + TIME_LIMIT;
        loop {
            match self.run(args).and_then(|output| read(&output)) {
                Err(_) if Instant::now() < deadline => thread::sleep(POLL_INTERVAL),
                outcome => return outcome,
            }
        }
    }
}
