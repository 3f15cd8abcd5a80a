//! `gnatwire-bench` runs named workloads on gnatwire and nats-server side by side, and prints the
//! ratios. `cargo xtask bench` builds and calls it.
//!
//! # Method
//!
//! Absolute figures drift on a shared machine, so every result is a ratio taken in one sitting. A
//! *run* starts a fresh server with its default settings, warms it up and measures it. A *pair* is
//! a run of nats-server followed by a run of gnatwire. The result is the median of the pairs'
//! ratios. A workload is not told which server it drives, so it cannot favour either.
//! A *contrast* pairs two ways of running gnatwire, and a *trial* is one run against absolute limits.
//!
//! A run that loses, repeats, reorders or damages a message ends the program with an error. A
//! missed target does not: the table reports it.
//!
//! # Map
//!
//! - [`workloads`]: the table of workloads, and one file for each kind.
//! - [`load`]: the load generator's sockets, frames and checks.
//! - [`contender`], [`host`]: starting a server, and what the operating system knows about it.
//! - [`measure`], [`statistics`], [`report`], [`page`], [`chart`]: from readings to the table.

mod chart;
mod contender;
mod host;
mod load;
mod measure;
mod page;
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
use crate::workloads::{CONTRASTS, TRIALS, WORKLOADS};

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
    /// The `nats` command
    #[arg(long, value_name = "PATH", default_value = "nats")]
    nats: PathBuf,

    /// Write the results into this page, and their chart beside it
    #[arg(long, value_name = "FILE")]
    page: Option<PathBuf>,

    /// Runs of each server per workload; figures to publish need at least 5
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=1000))]
    pairs: u16,
    /// Seconds that a run measures for, after its warm-up
    #[arg(long, value_name = "S", default_value = "1.5", value_parser = parse_seconds)]
    seconds: Duration,
    /// Where JetStream's stores are made and removed; up to 6 GB [default: beside this program]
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
    let Arguments {
        gnatwire,
        rival,
        nats,
        page,
        pairs,
        seconds,
        store_dir,
        list,
        workloads: names,
    } = Arguments::parse();
    let mut out = io::stdout().lock();
    if list {
        for (name, title) in workloads::list() {
            writeln!(out, "{name:<20}{title}")?;
        }
        return Ok(());
    }
    let is_chosen = |name: &str| names.is_empty() || names.contains(&name);

    // Not the system's temporary folder, which may be in memory.
    let stores = match store_dir {
        Some(dir) => std::path::absolute(dir)?,
        None => std::env::current_exe()?.parent().context("pass --store-dir")?.into(),
    };
    if cfg!(debug_assertions) {
        eprintln!("warning: a debug build of the load generator is too slow to load a server");
    }
    let rival = Contender::new(rival.context("--rival is required")?, &stores, &nats)?;
    let gnatwire = Contender::new(gnatwire.context("--gnatwire is required")?, &stores, &nats)?;
    let setting = Setting {
        rival: rival.version(),
        gnatwire: gnatwire.version(),
        machine: &host::describe(),
        sync_time: host::sync_time(&stores)?,
        pairs,
        duration: seconds,
    };

    let (header, mut table) = (report::header(&setting), String::new());
    let mut keep = |rows: String| {
        table += &rows;
        page.as_ref().map_or(Ok(()), |page| page::update(page, &header, &table, !names.is_empty()))
    };
    for workload in WORKLOADS.iter().filter(|it| is_chosen(it.name)) {
        let run = |is_ours| (workload.run)(if is_ours { &gnatwire } else { &rival }, seconds);
        keep(report::rows(
            workload,
            &alternate(workload.name, pairs, ["nats-server", "gnatwire"], run)?,
        )?)?;
    }
    for contrast in CONTRASTS.iter().filter(|it| is_chosen(it.name)) {
        let (pairs, run) =
            (contrast.pairs.min(if pairs < 5 { pairs } else { u16::MAX }), |is_second| {
                (contrast.run)(&gnatwire, is_second)
            });
        keep(report::contrast_rows(
            contrast,
            &alternate(contrast.name, pairs, ["first", "second"], run)?,
        )?)?;
    }
    for trial in TRIALS.iter().filter(|it| is_chosen(it.name)) {
        let readings = (trial.run)(&gnatwire).with_context(|| format!("{} failed", trial.name))?;
        eprintln!("{}: {readings}", trial.name);
        keep(report::trial_rows(trial, &readings)?)?;
    }
    // The table waits for the end, so that progress lines do not cut through it on a terminal.
    Ok(write!(out, "{header}{}{table}", report::TABLE_HEAD)?)
}

fn alternate(
    name: &str,
    pairs: u16,
    labels: [&str; 2],
    run: impl Fn(bool) -> Result<Readings>,
) -> Result<Vec<Pair>> {
    let side = |pair, is_second: bool| {
        let (label, started) = (labels[usize::from(is_second)], std::time::Instant::now());
        let readings =
            run(is_second).with_context(|| format!("{name} failed on {label}, pair {pair}"))?;
        eprintln!("{name} {pair}/{pairs} {label:<11} [{:.0?}] {readings}", started.elapsed());
        anyhow::Ok(readings)
    };
    (1..=pairs).map(|pair| Ok([side(pair, false)?, side(pair, true)?])).collect()
}
