//! The `nats bench` command, with its defaults and 128 B. The rate is the one that it prints. It shares the
//! cores with the server, and mostly sets the pace, so the server's CPU time stands beside it.

use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gnatwire_testkit::ServerProcess;

use super::pull::CPU_PER_MESSAGE;
use crate::contender::{Contender, Syncing};
use crate::host::cpu_time;
use crate::measure::{Measure, Readings, Unit};

pub(super) const MEASURES: &[Measure] =
    &[Measure { name: "messages", unit: Unit::PerSecond }, CPU_PER_MESSAGE];

/// A command gives no sign once it has subscribed.
const HEAD_START: Duration = Duration::from_millis(500);
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// What runs beside the command that is measured.
#[derive(Clone, Copy)]
pub(super) enum With {
    Nothing,
    /// This, to its end, first.
    Before(&'static str),
    /// This, from before it starts.
    Server(&'static str),
    /// This, once it has started.
    Feeder(&'static str),
}

/// Dropping it kills it.
struct Running(Child, String);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Running {
    fn finish(mut self) -> Result<String> {
        let deadline = Instant::now() + TIME_LIMIT;
        while self.0.try_wait()?.is_none() {
            ensure!(Instant::now() < deadline, "`nats bench {}` took over {TIME_LIMIT:?}", self.1);
            thread::sleep(Duration::from_millis(20));
        }
        let output = std::io::read_to_string(self.0.stdout.take().context("no output")?)?;
        ensure!(self.0.wait()?.success(), "`nats bench {}` failed: {output}", self.1);
        Ok(output)
    }
}

pub(super) fn run(
    contender: &Contender,
    measured: &str,
    with: With,
    messages: u64,
) -> Result<Readings> {
    let start = |server: &ServerProcess, arguments: &str| {
        let mut command = Command::new(&contender.nats);
        command
            .env_clear()
            .env("HOME", &contender.stores)
            .args(["--no-context", "-s", &server.url(), "bench"])
            .args(arguments.split(' '));
        command
            .args(["--no-progress", "--msgs", &messages.to_string()])
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        command
            .spawn()
            .map(|child| Running(child, arguments.to_owned()))
            .context("cannot run the nats command")
    };
    contender.with_jetstream(Syncing::Default, |server| {
        let _service = match with {
            With::Before(arguments) => start(server, arguments)?.finish().map(|_| None)?,
            With::Server(arguments) => {
                Some(start(server, arguments).inspect(|_| thread::sleep(HEAD_START))?)
            }
            With::Nothing | With::Feeder(_) => None,
        };
        let (before, running) = (cpu_time(server.pid())?, start(server, measured)?);
        if let With::Feeder(arguments) = with {
            thread::sleep(HEAD_START);
            start(server, arguments)?.finish()?;
        }
        let (output, cpu) = (running.finish()?, cpu_time(server.pid())? - before);
        let rate = output
            .rsplit_once("stats: ")
            .and_then(|(_, rest)| rest.split_once(" msgs/sec")?.0.replace(',', "").parse().ok());
        let rate = rate.with_context(|| format!("no rate in {output}"))?;
        Ok(Readings(vec![
            (MEASURES[0], rate),
            (CPU_PER_MESSAGE, cpu.as_nanos() as f64 / messages as f64),
        ]))
    })
}
