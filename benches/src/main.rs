//! `gnatwire-bench` runs named workloads on gnatwire and nats-server side by side, and prints the
//! ratios. `cargo xtask bench` builds and calls it.
//!
//! # Method
//!
//! Absolute figures drift on a shared machine, so every result is a ratio taken in one sitting. A
//! *run* starts a fresh server with its default settings, warms it up and measures it. A *pair* is
//! a run of nats-server followed by a run of gnatwire. The result is the median of the pairs'
//! ratios. A workload is not told which server it drives, so it cannot favour either.
//! A *trial* is the exception: one run of gnatwire alone, against absolute limits.
//!
//! A run that loses, repeats, reorders or damages a message ends the program with an error. A
//! missed target does not: the table reports it.
//!
//! # Map
//!
//! - [`workloads`]: the table of workloads, and one file for each kind.
//! - [`load`]: the load generator's sockets, frames and checks.
//! - [`contender`], [`host`]: starting a server, and what the operating system knows about it.
//! - [`measure`], [`statistics`], [`report`]: from readings to the table.

mod contender;
mod host;
mod load;
mod measure;
mod report;
mod statistics;
mod workloads;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::contender::Contender;
use crate::measure::Readings;
use crate::report::{Pair, Setting};
use crate::workloads::{TRIALS, WORKLOADS, Workload};

/// Runs workloads on gnatwire and nats-server side by side, and prints the ratios.
#[derive(Debug, Parser)]
#[command(name = "gnatwire-bench")]
struct Arguments {
    /// The gnatwire binary
    #[arg(long, value_name = "PATH", required_unless_present = "list")]
    gnatwire: Option<PathBuf>,
    /// The nats-server binary
    #[arg(long, value_name = "PATH", required_unless_present = "list")]
    rival: Option<PathBuf>,
    /// Runs of each server per workload; figures to publish need at least 5
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=1000))]
    pairs: u16,
    /// Seconds that a run measures for, after its warm-up
    #[arg(long, value_name = "S", default_value = "1.5", value_parser = parse_seconds)]
    seconds: Duration,
    /// Where JetStream's stores are made and removed; up to 4 GB [default: beside this program]
    #[arg(long, value_name = "DIR")]
    store_dir: Option<PathBuf>,
    /// List the workloads and exit
    #[arg(long)]
    list: bool,
    /// The workloads to run [default: all]
    #[arg(value_name = "WORKLOAD", value_parser = workloads::find)]
    workloads: Vec<&'static str>,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.05..=60.0).contains(&seconds), "expected 0.05 to 60");
    Ok(Duration::from_secs_f64(seconds))
}

fn main() -> Result<()> {
    let Arguments { gnatwire, rival, pairs, seconds, store_dir, list, workloads: names } =
        Arguments::parse();
    let mut out = io::stdout().lock();
    if list {
        for (name, title) in workloads::list() {
            writeln!(out, "{name:<16}{title}")?;
        }
        return Ok(());
    }
    let is_chosen = |name: &str| names.is_empty() || names.contains(&name);
    let workloads: Vec<&Workload> =
        WORKLOADS.iter().filter(|workload| is_chosen(workload.name)).collect();
    // Not the system's temporary folder, which may be in memory.
    let stores = match store_dir {
        Some(dir) => std::path::absolute(dir)?,
        None => std::env::current_exe()?.parent().context("pass --store-dir")?.into(),
    };
    if cfg!(debug_assertions) {
        eprintln!("warning: a debug build of the load generator is too slow to load a server");
    }
    let rival = Contender::new(rival.context("--rival is required")?, &stores)?;
    let gnatwire = Contender::new(gnatwire.context("--gnatwire is required")?, &stores)?;
    let setting = Setting {
        rival: rival.version(),
        gnatwire: gnatwire.version(),
        machine: &host::describe(),
        sync_time: host::sync_time(&stores)?,
        pairs,
        duration: seconds,
    };

    // The table waits for the end, so that progress lines do not cut through it on a terminal.
    let mut text = report::header(&setting);
    for (index, workload) in workloads.iter().enumerate() {
        eprintln!("[{}/{}] {}: {}", index + 1, workloads.len(), workload.name, workload.title);
        let results = (1..=pairs).map(|pair| {
            let run = |label: &str, contender: &Contender| -> Result<Readings> {
                let readings = (workload.run)(contender, seconds)
                    .with_context(|| format!("{} failed on {label}, pair {pair}", workload.name))?;
                eprintln!("  {pair}/{pairs} {label:<11}  {readings}");
                Ok(readings)
            };
            Ok(Pair { rival: run("nats-server", &rival)?, gnatwire: run("gnatwire", &gnatwire)? })
        });
        text += &report::rows(workload, &results.collect::<Result<Vec<Pair>>>()?)?;
    }
    for trial in TRIALS.iter().filter(|trial| is_chosen(trial.name)) {
        eprintln!("{}: {}", trial.name, trial.title);
        let readings = (trial.run)(&gnatwire).with_context(|| format!("{} failed", trial.name))?;
        eprintln!("  {readings}");
        text += &report::trial_rows(trial, &readings)?;
    }
    Ok(out.write_all(text.as_bytes())?)
}
