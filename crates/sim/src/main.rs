//! The program behind `cargo xtask sim`.

use std::io::{Write, stdout};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use gnatwire_sim::{Detail, Simulator};

/// Runs replicated JetStream on a simulated clock, network and disk, and checks what it does.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask sim")]
struct Options {
    /// Run only this seed.
    #[arg(long, conflicts_with_all = ["seeds", "from", "regressions"])]
    seed: Option<u64>,
    /// How many seeds to run.
    #[arg(long, default_value_t = 2000)]
    seeds: u64,
    /// The first of them.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run the seeds that have ever failed instead.
    #[arg(long, conflicts_with_all = ["seeds", "from"])]
    regressions: bool,
    /// Stop after this many failures.
    #[arg(long, default_value_t = 10)]
    max_failures: u64,
    /// How many seeds run at once. By default, one for each core.
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    simulator: Simulator,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let seeds: Box<dyn Iterator<Item = u64> + Send> = match options.seed {
        Some(seed) => Box::new([seed].into_iter()),
        None if options.regressions => Box::new(gnatwire_sim::regressions()),
        None => Box::new(options.from..options.from.saturating_add(options.seeds)),
    };
    let jobs = options.jobs.or(thread::available_parallelism().ok());
    let jobs = jobs.filter(|_| options.simulator.trace == Detail::Off).map_or(1, NonZeroUsize::get);

    let (began, mut simulated) = (Instant::now(), Duration::ZERO);
    let (mut passed, mut failed, mut events) = (0_u64, 0, 0);
    options.simulator.run_each(seeds, jobs, |outcome| {
        match outcome {
            Ok(run) => {
                (passed, simulated, events) =
                    (passed + 1, simulated + run.time, events + run.events);
            }
            Err(failure) => {
                failed += 1;
                let _ = writeln!(stdout(), "{failure}");
            }
        }
        if (passed + failed) % 1000 == 0 {
            eprintln!("{} seeds in {:.0?}", passed + failed, began.elapsed());
        }
        if failed < options.max_failures {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    });
    let (simulated, took) = (simulated.as_secs(), began.elapsed());
    let _ = writeln!(
        stdout(),
        "{passed} passed, {failed} failed; {events} events, {simulated} s simulated in {took:.1?}"
    );
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
