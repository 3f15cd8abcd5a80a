//! `cargo xtask interop`: transcripts, histories and client scenarios, each on servers of its own.

mod browser;
mod chaos;
mod clients;
mod crashes;
mod crossing;
mod histories;
mod mixed;
mod nats_cli;
mod nats_cli_buckets;
mod nats_cli_cluster;
mod nats_cli_jetstream;
mod operations;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use gnatwire_testkit::ServerProcess;
use gnatwire_testkit::transcript::{self, Transcript};

use crate::install::Tool;
use crate::workspace::Workspace;

/// Cases that have not started after this long count as failed. Installing is not included.
const RUN_LIMIT: Duration = Duration::from_secs(10 * 60);
const LOG_LINES_SHOWN: usize = 10;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// What to run: SUITE, or SUITE/TEXT for its cases whose name contains TEXT. The suites are
    /// transcripts, jetstream, histories, restarts, crashes, go, python, node, browser, crossing,
    /// mixed, cli, operations and chaos [default: all]
    #[arg(value_parser = Selection::parse)]
    names: Vec<Selection>,
    /// Use only this server. nats-server shows that the scenarios themselves are right
    /// [default: gnatwire, and both for transcripts and jetstream]
    #[arg(long)]
    server: Option<Server>,
    /// The gnatwire binary, such as an installed one [default: a debug build]
    #[arg(long, value_name = "PATH")]
    program: Option<PathBuf>,
    /// The seeds of the histories and restarts suites: N, or FROM..TO
    #[arg(long, default_value = "0..40", value_parser = histories::parse_seeds)]
    seeds: Range<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Server {
    NatsServer,
    Gnatwire,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    Transcripts,
    Jetstream,
    Histories,
    Restarts,
    Crashes,
    Go,
    Python,
    Node,
    Browser,
    Crossing,
    Mixed,
    Cli,
    Operations,
    Chaos,
}

#[derive(Debug, Clone)]
struct Selection {
    suite: Suite,
    text: String,
}

type Check = Box<dyn Fn(&Path) -> Result<()>>;

struct Case {
    name: String,
    /// Takes the server program.
    run: Check,
}

pub(crate) fn run(workspace: &Workspace, options: &Options) -> Result<bool> {
    let mut suites = Vec::new();
    for &suite in Suite::value_variants() {
        if options.names.is_empty() || options.names.iter().any(|name| name.suite == suite) {
            suites.push((suite, select(suite, suite.cases(workspace, options)?, &options.names)?));
        }
    }
    let mut runs = Vec::new();
    for &server in Server::value_variants() {
        let used: Vec<_> =
            suites.iter().filter(|(suite, _)| options.uses(server, *suite)).collect();
        if !used.is_empty() {
            runs.push((server, server.program(workspace, options)?, used));
        }
    }

    let mut tally = Tally { deadline: Instant::now() + RUN_LIMIT, passed: 0, failed: Vec::new() };
    for (server, program, suites) in runs {
        for (suite, cases) in suites {
            for case in cases {
                let title = format!("{}: {}/{}", label(&server), label(suite), case.name);
                tally.record(title, || (case.run)(&program));
            }
        }
    }
    Ok(tally.conclude())
}

impl Options {
    fn uses(&self, server: Server, suite: Suite) -> bool {
        // nats-server's answers do depend on restarts, it cannot be embedded, it has no console, and its
        // gets can be stale.
        if server == Server::NatsServer
            && matches!(suite, Suite::Restarts | Suite::Crossing | Suite::Operations | Suite::Chaos)
        {
            return false;
        }
        let is_transcripts = matches!(suite, Suite::Transcripts | Suite::Jetstream);
        let by_default = server == Server::Gnatwire || is_transcripts;
        self.server.map_or(by_default, |only| only == server)
    }
}

impl Server {
    fn program(self, workspace: &Workspace, options: &Options) -> Result<PathBuf> {
        match self {
            Self::NatsServer => Tool::NatsServer.install(workspace),
            Self::Gnatwire => {
                workspace.build_debug()?;
                let built = workspace.binary("debug", "gnatwire");
                Ok(std::path::absolute(options.program.as_ref().unwrap_or(&built))?)
            }
        }
    }
}

impl Suite {
    fn cases(self, workspace: &Workspace, options: &Options) -> Result<Vec<Case>> {
        match self {
            Self::Transcripts => Ok(transcript::all()?.into_iter().map(Case::replay).collect()),
            Self::Jetstream => Ok(transcript::jetstream()?.into_iter().map(Case::replay).collect()),
            Self::Histories => histories::against_nats_server(workspace, options.seeds.clone()),
            Self::Restarts => Ok(histories::across_restarts(options.seeds.clone())),
            Self::Crashes => Ok(crashes::cases()),
            Self::Go => clients::cases(&clients::go(workspace)?),
            Self::Python => clients::cases(&clients::python(workspace)?),
            Self::Node => clients::cases(&clients::node(workspace)?),
            Self::Browser => browser::cases(workspace),
            Self::Crossing => crossing::cases(workspace),
            Self::Mixed => mixed::cases(workspace, options.server),
            Self::Cli => nats_cli::cases(workspace),
            Self::Operations => operations::cases(workspace),
            Self::Chaos => chaos::cases(workspace),
        }
    }
}

impl Selection {
    fn parse(name: &str) -> Result<Self, String> {
        let (suite, text) = name.split_once('/').unwrap_or((name, ""));
        let suite = Suite::from_str(suite, false).map_err(|_| {
            let suites: Vec<_> = Suite::value_variants().iter().map(label).collect();
            format!("the suites are {}", suites.join(", "))
        })?;
        Ok(Self { suite, text: text.into() })
    }
}

/// The cases that `names` ask for. A name that matches none is an error, lest a typo pass.
fn select(suite: Suite, mut cases: Vec<Case>, names: &[Selection]) -> Result<Vec<Case>> {
    ensure!(!cases.is_empty(), "the {} suite is empty", label(&suite));
    let texts: Vec<&str> =
        names.iter().filter(|name| name.suite == suite).map(|name| name.text.as_str()).collect();
    for text in &texts {
        let found = cases.iter().any(|case| case.name.contains(text));
        ensure!(found, "no name in the {} suite contains {text:?}", label(&suite));
    }
    cases.retain(|case| texts.is_empty() || texts.iter().any(|text| case.name.contains(text)));
    Ok(cases)
}

impl Case {
    /// A case that `check`s one fresh server. It runs in a temporary folder, so a relative path in
    /// `config` is temporary too.
    fn on_server(
        name: &str,
        config: &str,
        check: impl Fn(&ServerProcess) -> Result<()> + 'static,
    ) -> Self {
        let config = config.to_owned();
        Self {
            name: name.into(),
            run: Box::new(move |program| Self::serve(program, &config, &check)),
        }
    }

    fn replay(transcript: Transcript) -> Self {
        let name = transcript.name().to_owned();
        let config = transcript.config_with_store(Path::new("store"));
        Self::on_server(&name, &config, move |server| transcript.replay(server.addr()))
    }

    fn serve(
        program: &Path,
        config: &str,
        check: impl Fn(&ServerProcess) -> Result<()>,
    ) -> Result<()> {
        let server =
            ServerProcess::start(program, &[], Some(config).filter(|text| !text.is_empty()))?;
        let outcome = check(&server);
        let log = server.log();
        // A panic ends only its own task, so a client may well not notice.
        let panicked = log.contains("panicked at");
        let outcome = if panicked { Err(anyhow!("the server panicked")) } else { outcome };
        outcome.map_err(|error| {
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            anyhow!("{error:#}\nthe server's log ends:\n{tail}")
        })
    }
}

struct Tally {
    deadline: Instant,
    passed: usize,
    failed: Vec<String>,
}

impl Tally {
    fn record(&mut self, title: String, case: impl FnOnce() -> Result<()>) {
        let in_time = Instant::now() < self.deadline;
        match if in_time { case() } else { Err(anyhow!("not run: {RUN_LIMIT:?} have passed")) } {
            Ok(()) => {
                println!("ok    {title}");
                self.passed += 1;
            }
            Err(error) => {
                println!("FAIL  {title}");
                format!("{error:#}").lines().for_each(|line| println!("        {line}"));
                self.failed.push(title);
            }
        }
    }

    fn conclude(self) -> bool {
        println!();
        self.failed.iter().for_each(|title| println!("failed: {title}"));
        println!("{} passed, {} failed", self.passed, self.failed.len());
        self.failed.is_empty()
    }
}

/// A value as the command line spells it.
fn label(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
