//! Running one seed, or many.

use std::fmt;
use std::ops::ControlFlow;
use std::thread;
use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;
use gnatwire_replication::Planted;
use parking_lot::Mutex;

use crate::plan::{Plan, Setup};
use crate::script::Sim;
use crate::world::World;
use crate::{Case, Detail, story, trace};

const PLANTED: [(&str, Planted); 3] = [
    ("ack-before-sync", Planted::AckBeforeSync),
    ("skip-barrier", Planted::SkipBarrier),
    ("vote-when-wiped", Planted::VoteWhenWiped),
];

/// How seeds are run. By default each tells a story of its own, in silence, on the code as it is.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
#[non_exhaustive]
pub struct Simulator {
    /// Print what happens.
    #[arg(long, value_enum, default_value_t, default_missing_value = "story", num_args = 0..=1)]
    pub trace: Detail,
    /// Play a fixed script in place of the seed's own.
    #[arg(long, value_enum)]
    pub case: Option<Case>,
    /// Switch a bug on: ack-before-sync, skip-barrier or vote-when-wiped.
    #[arg(long, value_name = "BUG", value_parser = planted)]
    pub plant: Option<Planted>,
}

fn planted(name: &str) -> Result<Planted, &'static str> {
    PLANTED.iter().find(|it| it.0 == name).map(|it| it.1).ok_or("there is no such bug")
}

/// A run in which nothing was wrong. The same seed gives the same summary.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The simulated time that it took.
    pub time: Duration,
    /// How many things happened.
    pub events: u64,
    /// A hash of every message, with the time at which it was sent.
    pub digest: u64,
}

/// A run in which something was. It is shown with the command that plays it again.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Failure {
    /// Its seed.
    pub seed: u64,
    /// The simulated time at which a checker objected.
    pub time: Duration,
    /// What the checker said.
    pub reason: String,
    simulator: Simulator,
}

impl Simulator {
    /// Runs one seed on this thread.
    pub fn run(self, seed: u64) -> Result<Summary, Failure> {
        let mut time = Duration::ZERO;
        let outcome = trace::watch(self.trace, || {
            let mut rng = Rng::with_seed(seed);
            let mut plan = Plan::new(&mut rng, self.plant);
            if self.case.is_some() {
                plan.setup = Setup::new(&mut rng, 3, self.plant);
            }
            let sim = Sim::new(World::new(plan.setup.clone(), rng));
            let verdict = match self.case {
                Some(case) => sim.run(case.play(sim.clone())),
                None => sim.run(story::tell(sim.clone(), plan)),
            };
            let world = sim.world();
            time = world.now();
            verdict.map(|()| Summary { time, events: world.events(), digest: world.digest() })
        });
        outcome.flatten().map_err(|reason| Failure { seed, time, reason, simulator: self })
    }

    /// Runs seeds on so many `threads`, and tells `hear` of each outcome until that says to stop.
    pub fn run_each(
        self,
        seeds: impl Iterator<Item = u64> + Send,
        threads: usize,
        hear: impl FnMut(Result<Summary, Failure>) -> ControlFlow<()> + Send,
    ) {
        let (seeds, hear) = (Mutex::new(Some(seeds)), Mutex::new(hear));
        let work = || {
            while let Some(seed) = { seeds.lock().as_mut().and_then(Iterator::next) } {
                let outcome = self.run(seed);
                if hear.lock()(outcome).is_break() {
                    seeds.lock().take();
                }
            }
        };
        thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    }
}

/// Every seed that has ever failed.
pub fn regressions() -> impl Iterator<Item = u64> {
    let lines = include_str!("../regressions.txt").lines();
    let words =
        lines.flat_map(|line| line.split('#').next().unwrap_or_default().split_whitespace());
    words.filter_map(|word| word.parse().ok())
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, time, reason, simulator } = self;
        writeln!(f, "seed {seed} fails at {:.3} s: {reason}", time.as_secs_f64())?;
        write!(f, "    cargo xtask sim --seed {seed} --trace")?;
        if let Some(case) = simulator.case.as_ref().and_then(Case::to_possible_value) {
            write!(f, " --case {}", case.get_name())?;
        }
        let bug = PLANTED.iter().find(|it| Some(it.1) == simulator.plant);
        bug.map_or(Ok(()), |(name, _)| write!(f, " --plant {name}"))
    }
}

impl std::error::Error for Failure {}
