//! What goes wrong. Each fault is undone before the next.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use gnatwire_testkit::ProcessCluster;
use tokio::runtime::Runtime;

use crate::load::Load;
use crate::relay::{Cut, Relays};

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Fault {
    /// SIGKILL for a minority, which mostly has the stream's leader in it
    Kill,
    /// SIGSTOP for such a minority
    Pause,
    /// Its links to the others fall silent
    Partition,
    /// Its links to the others close
    Disconnect,
    /// It is heard, and hears nothing
    Deafen,
    /// One link falls silent, while both its ends reach the rest
    CutOneLink,
    /// SIGTERM and a restart for each server in turn
    RollingRestart,
    /// SIGKILL for all at once
    KillAll,
    /// SIGKILL for one, which comes back with an empty disk
    Wipe,
}

impl Fault {
    pub(crate) fn all() -> Vec<Self> {
        Self::value_variants().to_vec()
    }
}

pub(crate) struct Stage<'a> {
    pub(crate) cluster: &'a mut ProcessCluster,
    pub(crate) relays: &'a Relays,
    pub(crate) load: &'a Load,
    pub(crate) runtime: &'a Runtime,
    pub(crate) rng: fastrand::Rng,
    pub(crate) longest: Duration,
}

impl Stage<'_> {
    /// Returns when every server is healthy again.
    #[cfg(unix)]
    pub(crate) fn play(&mut self, fault: Fault) -> Result<()> {
        let order = self.order()?;
        let (minority, rest) = order.split_at(self.rng.usize(1..=(order.len() - 1) / 2));
        let time = self.longest.mul_f64(0.05 + 0.95 * self.rng.f64());
        let cluster = &mut *self.cluster;
        let pairs = || minority.iter().flat_map(|&one| rest.iter().map(move |&other| (one, other)));
        let sever = |(one, other), cut| {
            self.relays.cut(one, other, cut);
            self.relays.cut(other, one, cut);
        };
        match fault {
            Fault::Kill => minority.iter().try_for_each(|&index| cluster.kill(index))?,
            Fault::Pause => minority.iter().try_for_each(|&index| cluster.pause(index, true))?,
            Fault::Partition => pairs().for_each(|pair| sever(pair, Cut::Silent)),
            Fault::Disconnect => pairs().for_each(|pair| sever(pair, Cut::Closed)),
            Fault::Deafen => {
                pairs().for_each(|(one, other)| self.relays.cut(other, one, Cut::Silent));
            }
            Fault::CutOneLink => sever((minority[0], rest[0]), Cut::Silent),
            Fault::KillAll => order.iter().try_for_each(|&index| cluster.kill(index))?,
            Fault::RollingRestart => {
                return order.iter().try_for_each(|&index| {
                    cluster.terminate(index)?;
                    cluster.start_all()
                });
            }
            Fault::Wipe => {
                cluster.kill(minority[0])?;
                std::fs::remove_dir_all(cluster.store_dir(minority[0]))?;
            }
        }
        println!("          of {minority:?}, for {time:.1?}");
        sleep(time);
        self.relays.heal();
        if matches!(fault, Fault::Pause) {
            minority.iter().try_for_each(|&index| cluster.pause(index, false))?;
        }
        cluster.start_all()?;
        if matches!(fault, Fault::Wipe) {
            // Until then, one more fault could take a majority of the copies.
            self.runtime.block_on(self.load.await_replicas())?;
        }
        Ok(())
    }

    #[cfg(not(unix))]
    pub(crate) fn play(&mut self, _: Fault) -> Result<()> {
        anyhow::bail!("this platform has no SIGSTOP or SIGTERM")
    }

    /// All servers, at random; but two times in three the leader is first.
    fn order(&mut self) -> Result<Vec<usize>> {
        let mut order: Vec<usize> = (0..self.cluster.size()).collect();
        self.rng.shuffle(&mut order);
        if self.rng.u8(..3) > 0 {
            let leader = self.runtime.block_on(self.load.leader())?;
            order.sort_by_key(|&index| index != leader);
        }
        Ok(order)
    }
}
