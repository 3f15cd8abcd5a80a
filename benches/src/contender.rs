//! A server program under measurement.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use gnatwire_testkit::{ProcessCluster, ServerProcess};

/// How much of the server's log a failed run shows.
const LOG_LINES: usize = 10;

/// When JetStream syncs to disk.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Syncing {
    /// Each server's own default: gnatwire before every PubAck, nats-server every two minutes.
    Default,
    Always,
    EveryTwoMinutes,
}

/// A program that takes nats-server's flags.
#[derive(Debug, Clone)]
pub(crate) struct Contender {
    program: PathBuf,
    version: String,
    /// Where each run's store folder is made.
    pub(crate) stores: PathBuf,
    /// The config of a run that has none of its own.
    settings: Option<&'static str>,
    /// Further arguments.
    arguments: &'static [&'static str],
    /// The `nats` command, for the workloads that use it.
    pub(crate) nats: PathBuf,
}

impl Contender {
    /// Asks the program for its version, so that a wrong path fails before the first run.
    pub(crate) fn new(program: PathBuf, stores: &Path, nats: &Path) -> Result<Self> {
        let shown = program.display();
        let output = Command::new(&program)
            .arg("-v")
            .output()
            .with_context(|| format!("cannot run {shown}"))?;
        ensure!(output.status.success(), "`{shown} -v` failed: {}", output.status);
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        Ok(Self {
            program,
            version,
            stores: stores.into(),
            settings: None,
            arguments: &[],
            nats: nats.into(),
        })
    }

    /// The same program, with `config` in place of its default settings.
    pub(crate) fn with_settings(&self, config: &'static str) -> Self {
        Self { settings: Some(config), ..self.clone() }
    }

    /// The same program, with more arguments.
    pub(crate) fn with_arguments(&self, arguments: &'static [&'static str]) -> Self {
        Self { arguments, ..self.clone() }
    }

    /// `gnatwire-embedded`, which is built beside this program.
    pub(crate) fn embedded() -> Result<PathBuf> {
        Ok(std::env::current_exe()?.with_file_name("gnatwire-embedded"))
    }

    /// gnatwire on a disk whose every sync takes 2 ms longer, or on the same one without that.
    pub(crate) fn on_slow_disk(&self, is_slow: bool) -> Result<Self> {
        Ok(Self {
            program: Self::embedded()?,
            ..self.with_arguments(if is_slow { &["serve", "2"] } else { &["serve", "0"] })
        })
    }

    /// Has the system forget the program's cached pages. It maps them in larger runs after a build has
    /// written them than after it has read them, which changes the resident set by megabytes.
    pub(crate) fn uncache(&self) -> Result<()> {
        let file = File::open(&self.program)?;
        file.sync_all()?;
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
        Ok(())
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
        work: impl FnOnce(&mut ServerProcess) -> Result<T>,
    ) -> Result<T> {
        let mut server =
            ServerProcess::start(&self.program, self.arguments, config.or(self.settings))?;
        work(&mut server).map_err(|error| {
            let log = server.log();
            let lines: Vec<&str> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
            anyhow!("{error:#}\nthe server's log ends:\n{tail}")
        })
    }

    /// Runs `work` on three fresh processes that form a JetStream cluster.
    pub(crate) fn with_cluster<T>(
        &self,
        work: impl FnOnce(&mut ProcessCluster) -> Result<T>,
    ) -> Result<T> {
        let mut cluster = ProcessCluster::new(&self.program, 3, &self.stores)?;
        let outcome = cluster.start_all().and_then(|()| work(&mut cluster));
        let outcome = cluster.explain(outcome);
        drop(cluster);
        File::open(&self.stores)?.sync_all()?;
        outcome
    }

    /// As [`with_server`](Self::with_server), with JetStream on a new store that is then removed.
    pub(crate) fn with_jetstream<T>(
        &self,
        syncing: Syncing,
        work: impl FnOnce(&mut ServerProcess) -> Result<T>,
    ) -> Result<T> {
        self.with_store(syncing, |server, _| work(server))
    }

    /// As [`with_jetstream`](Self::with_jetstream), for work that looks at the store's folder.
    pub(crate) fn with_store<T>(
        &self,
        syncing: Syncing,
        work: impl FnOnce(&mut ServerProcess, &Path) -> Result<T>,
    ) -> Result<T> {
        let store = tempfile::Builder::new().prefix("gnatwire-bench-").tempdir_in(&self.stores)?;
        let sync = match syncing {
            Syncing::Default => "",
            Syncing::Always => "sync_interval: always",
            Syncing::EveryTwoMinutes => "sync_interval: \"2m\"",
        };
        let config = format!(
            "jetstream {{\nstore_dir: '{}'\n{sync}\n}}\n{}",
            store.path().display(),
            self.settings.unwrap_or_default()
        );
        let outcome = self.with_server(Some(&config), |server| work(server, store.path()));
        store.close()?;
        // Otherwise the next run's first sync would pay for freeing this one's blocks.
        File::open(&self.stores)?.sync_all()?;
        outcome
    }
}
