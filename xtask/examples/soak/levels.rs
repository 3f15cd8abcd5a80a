//! What each server holds in each period, and whether that levels off.
//!
//! A period's level is the 90th percentile of its samples: near the top of a log's sawtooth, and
//! deaf to a brief peak. The highest level of periods 4 to 6 may pass the highest of periods 2 and 3
//! by a tenth, and an allowance. A process that is restarted in periods 2 and 6 is judged without them.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use gnatwire_testkit::{ProcessCluster, Usage};

use crate::{RESTARTED, SERVERS};

const MIB: f64 = (1 << 20) as f64;

struct Resource {
    name: &'static str,
    read: fn(&Sample) -> f64,
    allowance: f64,
    outlives_process: bool,
}

const RESOURCES: [Resource; 3] = [
    Resource {
        name: "memory, MiB",
        read: |sample| sample.usage.memory as f64 / MIB,
        allowance: 2.0,
        outlives_process: false,
    },
    Resource {
        name: "descriptors",
        read: |sample| sample.usage.descriptors as f64,
        allowance: 4.0,
        outlives_process: false,
    },
    // The allowance is one segment.
    Resource {
        name: "disk, MiB",
        read: |sample| sample.disk as f64 / MIB,
        allowance: 16.0,
        outlives_process: true,
    },
];

struct Sample {
    usage: Usage,
    disk: u64,
}

struct Moment {
    at: Instant,
    servers: Vec<Sample>,
    driver_cpu: Duration,
}

/// By period.
#[derive(Default)]
pub(crate) struct Levels(Vec<Vec<Moment>>);

impl Levels {
    pub(crate) fn begin_period(&mut self) {
        self.0.push(Vec::new());
    }

    pub(crate) fn sample(&mut self, cluster: &ProcessCluster) -> Result<()> {
        let sample = |index| {
            let usage = Usage::of(cluster.pid(index)?)?;
            Ok(Sample { usage, disk: size(&cluster.store_dir(index)) })
        };
        let servers = (0..SERVERS).map(sample).collect::<Result<_>>()?;
        let driver_cpu = Usage::of(std::process::id())?.cpu;
        if let Some(period) = self.0.last_mut() {
            period.push(Moment { at: Instant::now(), servers, driver_cpu });
        }
        Ok(())
    }

    /// Prints the table, and names what has not levelled off.
    pub(crate) fn report(&self) -> Vec<String> {
        let mut risen = Vec::new();
        let periods: String = (1..=self.0.len()).map(|period| format!("{period:7}")).collect();
        println!("{:15}{periods}  allowed", "period");
        for resource in &RESOURCES {
            for server in 0..SERVERS {
                let levels: Vec<_> = self.0.iter().map(|it| level(it, server, resource)).collect();
                let goes_on = resource.outlives_process || !RESTARTED[5].contains(&server);
                let (early, late) = if goes_on { (1..3, 3..6) } else { (2..3, 3..5) };
                let allowed = highest(&levels[early]) * 1.1 + resource.allowance;
                let has_risen = highest(&levels[late]) > allowed;
                let name = format!("{} {}", ProcessCluster::name(server), resource.name);
                let cells: String = levels.iter().map(|level| format!("{level:7.1}")).collect();
                println!("{name:15}{cells}{allowed:9.1}{}", if has_risen { "  rises" } else { "" });
                risen.extend(has_risen.then_some(name));
            }
        }
        if let (Some(first), Some(last)) = (self.0[2].first(), self.0[4].last()) {
            let cpu = |it: &Moment| it.servers.iter().map(|it| it.usage.cpu).sum::<Duration>();
            let share = |used: Duration| 100.0 * used.div_duration_f64(last.at - first.at);
            let (servers, clients) = (cpu(last) - cpu(first), last.driver_cpu - first.driver_cpu);
            let (servers, clients) = (share(servers), share(clients));
            println!("Of one core, the servers took {servers:.0}% and the clients {clients:.0}%");
        }
        risen
    }
}

fn level(period: &[Moment], server: usize, resource: &Resource) -> f64 {
    let mut values: Vec<_> = period.iter().map(|it| (resource.read)(&it.servers[server])).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() * 9 / 10]
}

fn highest(levels: &[f64]) -> f64 {
    levels.iter().copied().fold(0.0, f64::max)
}

/// The bytes in all files under `dir`. One that is deleted meanwhile counts for nothing.
fn size(dir: &Path) -> u64 {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let sizes = entries.filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        Some(if metadata.is_dir() { size(&entry.path()) } else { metadata.len() })
    });
    sizes.sum()
}
