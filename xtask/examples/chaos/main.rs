//! Real server processes under load from a real client, while they are killed, paused and cut off.
//! `cargo xtask chaos` builds and runs this.
//!
//! - [`load`]: publishers, consumers and a bucket's user, all on async-nats.
//! - [`ledger`]: what they were told, and the checks of it.
//! - [`faults`], [`relay`]: what goes wrong, to processes and to the routes between them.
#![cfg_attr(not(unix), allow(dead_code))]

mod faults;
mod ledger;
mod load;
mod relay;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use gnatwire_testkit::ProcessCluster;
use tokio::runtime::Runtime;

use crate::faults::{Fault, Stage};
use crate::load::{Load, Publisher};
use crate::relay::Relays;

const PUBLISHERS: [Publisher; 3] = [
    Publisher { in_flight: 1, rest: Duration::from_millis(10), ballast: 0 },
    Publisher { in_flight: 1, rest: Duration::from_millis(10), ballast: 0 },
    Publisher { in_flight: 40, rest: Duration::from_millis(150), ballast: 0 },
];

/// Runs a cluster under load and faults, and checks that nothing acknowledged is lost and that no
/// consumer stalls.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask chaos")]
struct Arguments {
    /// The server binary [default: a debug build of gnatwire]
    #[arg(long, value_name = "PATH", required = true, overrides_with = "program")]
    program: PathBuf,
    /// The size of each cluster that is run, in turn
    #[arg(long, value_name = "N,..", default_value = "3,5", value_delimiter = ',',
          value_parser = clap::value_parser!(u8).range(3..=5))]
    servers: Vec<u8>,
    /// For how long faults are begun in each
    #[arg(long, value_name = "S", default_value_t = 600)]
    seconds: u32,
    /// The longest that one fault lasts
    #[arg(long, value_name = "MS", default_value_t = 4000, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    fault_millis: u64,
    /// The faults to choose from [default: all]
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Fault>,
    /// Chooses the faults and their victims, though not the timing of the rest [default: any]
    #[arg(long)]
    seed: Option<u64>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    for &size in &arguments.servers {
        let mut cluster =
            ProcessCluster::new(&arguments.program, size.into(), &std::env::temp_dir())?;
        let outcome = run(&mut cluster, &arguments);
        if let Err(error) = cluster.explain(outcome) {
            println!("The logs and stores are in {}", cluster.keep_files().display());
            return Err(error);
        }
    }
    Ok(())
}

fn run(cluster: &mut ProcessCluster, arguments: &Arguments) -> Result<()> {
    let seed = arguments.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("{} servers for {} s, with seed {seed}", cluster.size(), arguments.seconds);
    let runtime = Runtime::new()?;
    let relays = runtime.block_on(Relays::before(cluster))?;
    cluster.start_all()?;
    let urls = (0..cluster.size()).map(|index| cluster.url(index)).collect();
    let mut load = runtime.block_on(Load::start(urls, &PUBLISHERS, None))?;

    let (began, mut count) = (Instant::now(), 0);
    let mut stage = Stage {
        cluster,
        relays: &relays,
        load: &load,
        runtime: &runtime,
        rng: fastrand::Rng::with_seed(seed),
        longest: Duration::from_millis(arguments.fault_millis),
    };
    let mut round = Vec::new();
    while began.elapsed().as_secs() < arguments.seconds.into() {
        // Each kind comes once before any comes again.
        let Some(fault) = round.pop() else {
            round =
                if arguments.faults.is_empty() { Fault::all() } else { arguments.faults.clone() };
            stage.rng.shuffle(&mut round);
            continue;
        };
        println!("{:6.1} s  {fault:?}", began.elapsed().as_secs_f64());
        stage.play(fault)?;
        runtime.block_on(load.await_progress())?;
        println!("          {}", load.ledger.take_pauses());
        count += 1;
    }
    runtime.block_on(load.finish())?;
    println!("{count} faults; {}", load.ledger.summary());
    Ok(())
}
