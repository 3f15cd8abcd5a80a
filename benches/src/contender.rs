//! A server program under measurement.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use gnatwire_testkit::ServerProcess;

/// How much of the server's log a failed run shows.
const LOG_LINES: usize = 10;

/// A program that takes nats-server's flags.
#[derive(Debug)]
pub(crate) struct Contender {
    program: PathBuf,
    version: String,
}

impl Contender {
    /// Asks the program for its version, so that a wrong path fails before the first run.
    pub(crate) fn new(program: PathBuf) -> Result<Self> {
        let shown = program.display();
        let output = Command::new(&program)
            .arg("-v")
            .output()
            .with_context(|| format!("cannot run {shown}"))?;
        ensure!(output.status.success(), "`{shown} -v` failed: {}", output.status);
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        Ok(Self { program, version })
    }

    /// What the program prints for `-v`.
    pub(crate) fn version(&self) -> &str {
        &self.version
    }

    /// Runs `work` on a fresh process on loopback, with default settings apart from `config`. An
    /// error carries the end of the server's log, which says why it dropped a connection.
    pub(crate) fn with_server<T>(
        &self,
        config: Option<&str>,
        work: impl FnOnce(&ServerProcess) -> Result<T>,
    ) -> Result<T> {
        let server = ServerProcess::start(&self.program, &[], config)?;
        work(&server).map_err(|error| {
            let log = server.log();
            let lines: Vec<&str> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
            anyhow!("{error:#}\nthe server's log ends:\n{tail}")
        })
    }
}
