//! A cluster of three and a leaf, as real processes, under a steady mixed load for a long time.
//! `cargo xtask soak` builds and runs this.
//!
//! - [`load`], [`ledger`]: the chaos driver's clients, and its checks of what they were told.
//! - [`queues`]: a work queue, and another on the leaf that the cluster sources.
//! - [`rounds`]: clients that repeat one thing: [`crossing`] the leaf link, [`keys`] and [`churn`].
//! - [`levels`]: memory, descriptors and disk, and whether they level off.

mod churn;
mod crossing;
mod keys;
#[path = "../chaos/ledger.rs"]
mod ledger;
mod levels;
#[path = "../chaos/load.rs"]
mod load;
mod queues;
mod rounds;

use std::ops::Range;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gnatwire_testkit::{ProcessCluster, Stop};
use tokio::runtime::{Builder, Runtime};

use crate::churn::Churn;
use crate::crossing::Crossing;
use crate::keys::Keys;
use crate::levels::Levels;
use crate::load::{Load, Publisher};
use crate::queues::Queue;
use crate::rounds::Rounds;

/// The cluster's servers are numbered from 0, and the leaf comes after them.
const HUBS: usize = 3;
const SERVERS: usize = HUBS + 1;
/// The run has six equal periods. These servers are restarted in each. The first server gains clients
/// and streams whenever its peers restart, so it has that load in an early period and a late one.
const RESTARTED: [Range<usize>; 6] = [0..SERVERS, 1..SERVERS, 0..0, 0..0, 0..0, 1..SERVERS];
/// In less, the logs do not go through enough segments to show their level.
const FEWEST_MINUTES_JUDGED: u32 = 30;
const DOWNTIME: Duration = Duration::from_secs(2);
const LONGEST_UPTIME: Duration = Duration::from_secs(12);
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

const PUBLISHERS: [Publisher; 2] = [
    Publisher { in_flight: 1, rest: Duration::from_millis(100), ballast: 0 },
    Publisher { in_flight: 12, rest: Duration::from_millis(250), ballast: 4 << 10 },
];
/// About three minutes of those.
const MESSAGES_KEPT: u32 = 10_000;

/// Runs a cluster and a leaf under load and restarts, and checks that nothing acknowledged is lost,
/// and that memory, descriptors and disk use level off. Needs Linux.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Arguments {
    /// The server binary [default: a debug build of gnatwire]
    #[arg(long, value_name = "PATH", required = true, overrides_with = "program")]
    program: PathBuf,
    /// How long it runs. Under 30, the levels are shown but not judged
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut cluster = ProcessCluster::with_leaf(&arguments.program, HUBS, &std::env::temp_dir())?;
    // The default list would still be filling at the end, and look like a leak.
    cluster.configure("max_closed_clients: 50");
    let outcome = run(&mut cluster, arguments.minutes);
    cluster.explain(outcome).inspect_err(|_| {
        println!("The logs and stores are in {}", cluster.keep_files().display());
    })
}

fn run(cluster: &mut ProcessCluster, minutes: u32) -> Result<()> {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    cluster.start_all()?;
    let urls: Vec<_> = (0..SERVERS).map(|index| cluster.url(index)).collect();
    let clients = runtime.block_on(Clients::start(&urls))?;
    let mut soak = Soak { cluster, runtime: &runtime, clients, levels: Levels::default() };
    let length = Duration::from_secs(60) * minutes / RESTARTED.len() as u32;
    let mut restarts = 0;
    for (period, servers) in RESTARTED.into_iter().enumerate() {
        soak.levels.begin_period();
        let count = if servers.is_empty() {
            soak.stay_calm(length).map(|()| 0)
        } else {
            soak.restart_in_turn(servers, length)
        };
        let count = count.with_context(|| format!("in period {}", period + 1))?;
        println!("{}: {count} restarts; {}", period + 1, soak.clients.load.ledger.take_pauses());
        restarts += count;
    }
    let Soak { clients, levels, .. } = soak;
    let risen = levels.report();
    runtime.block_on(clients.finish(&urls))?;
    if minutes < FEWEST_MINUTES_JUDGED {
        println!("{restarts} restarts. The run was too short to judge the levels");
    } else {
        ensure!(risen.is_empty(), "these have not levelled off: {}", risen.join(", "));
        println!("{restarts} restarts. Everything has levelled off");
    }
    Ok(())
}

struct Soak<'a> {
    cluster: &'a mut ProcessCluster,
    runtime: &'a Runtime,
    clients: Clients,
    levels: Levels,
}

impl Soak<'_> {
    /// With nothing wrong, even core NATS must lose nothing.
    fn stay_calm(&mut self, length: Duration) -> Result<()> {
        let before = self.clients.crossings.each_ref().map(Rounds::failures);
        self.watch(length)?;
        for (crossing, before) in self.clients.crossings.iter().zip(before) {
            ensure!(crossing.failures() == before, "with no restart: {crossing}");
        }
        self.runtime.block_on(self.clients.await_progress())
    }

    /// Each gets both signals, however long that takes. Returns the number of restarts.
    fn restart_in_turn(&mut self, servers: Range<usize>, length: Duration) -> Result<usize> {
        let turn = [Stop::Terminate, Stop::Kill]
            .map(|stop| servers.clone().map(|index| (index, stop)).collect::<Vec<_>>())
            .concat();
        let (began, mut count) = (Instant::now(), 0);
        for &(index, stop) in turn.iter().cycle() {
            if count >= turn.len() && began.elapsed() + LONGEST_UPTIME * 2 > length {
                break;
            }
            self.restart(index, stop).with_context(|| format!("after {stop:?} for n{index}"))?;
            self.watch(LONGEST_UPTIME.min(length / 20))?;
            count += 1;
        }
        self.watch(length.saturating_sub(began.elapsed()))?;
        Ok(count)
    }

    fn restart(&mut self, index: usize, stop: Stop) -> Result<()> {
        self.cluster.stop(index, stop)?;
        sleep(DOWNTIME);
        self.cluster.start_all()?;
        self.runtime.block_on(self.clients.load.await_replicas())?;
        self.runtime.block_on(self.clients.await_progress())
    }

    fn watch(&mut self, length: Duration) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < length {
            sleep(SAMPLE_INTERVAL);
            self.levels.sample(self.cluster)?;
        }
        Ok(())
    }
}

struct Clients {
    load: Load,
    queues: [Queue; 2],
    crossings: [Rounds; 2],
    keys: Rounds,
    churn: Rounds,
}

impl Clients {
    async fn start(urls: &[String]) -> Result<Self> {
        let (hubs, leaf) = urls.split_at(HUBS);
        let clients = Self {
            load: Load::start(hubs.to_vec(), &PUBLISHERS, Some(MESSAGES_KEPT)).await?,
            queues: [Queue::replicated(hubs).await?, Queue::forwarded(leaf, hubs).await?],
            crossings: [
                Rounds::start("leaf to hub", Crossing::new("up", leaf, hubs).await?),
                Rounds::start("hub to leaf", Crossing::new("down", hubs, leaf).await?),
            ],
            keys: Rounds::start("keys", Keys::new(hubs).await?),
            churn: Rounds::start("churn", Churn::new(urls)),
        };
        clients.await_progress().await?;
        Ok(clients)
    }

    fn rounds(&self) -> impl Iterator<Item = &Rounds> {
        self.crossings.iter().chain([&self.keys, &self.churn])
    }

    async fn await_progress(&self) -> Result<()> {
        self.load.await_progress().await?;
        for queue in &self.queues {
            queue.await_progress().await?;
        }
        for rounds in self.rounds() {
            rounds.await_more(2).await?;
        }
        Ok(())
    }

    async fn finish(mut self, urls: &[String]) -> Result<()> {
        self.keys.await_more(keys::COUNT).await?;
        self.rounds().for_each(|rounds| println!("{rounds}"));
        drop(self.churn);
        churn::await_no_trace(&urls[..HUBS]).await?;
        for queue in self.queues {
            queue.finish().await?;
        }
        self.load.finish().await?;
        println!("{}: {}", load::STREAM, self.load.ledger.summary());
        Ok(())
    }
}
