//! The faults. Each is a script that does its harm, waits, and undoes it. They overlap.

pub(crate) mod damage;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use crate::plan::Plan;
use crate::script::{Sim, Verdict, millis};
use crate::trace::say;
use crate::workload::{Stream, operator};
use crate::world::{Death, Weather, name};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Partition,
    /// Messages pass one way only, or two servers cannot talk while both can reach a third.
    OddPartition,
    Reset,
    BadWeather,
    Pause,
    ClockJump,
    Crash,
    /// Every server loses power at once.
    Blackout,
    SlowDisk,
    FullDisk,
    FailedSync,
    Resize,
    Move,
    RemovePeer,
    RemoveServer,
    StepDown,
    LameDuck,
    BitFlip,
    Truncation,
    Wipe,
}

impl Fault {
    /// Those that may strike any server.
    pub(crate) const SURVIVABLE: [Self; 17] = [
        Self::Partition,
        Self::OddPartition,
        Self::Reset,
        Self::BadWeather,
        Self::Pause,
        Self::ClockJump,
        Self::Crash,
        Self::Blackout,
        Self::SlowDisk,
        Self::FullDisk,
        Self::FailedSync,
        Self::Resize,
        Self::Move,
        Self::RemovePeer,
        Self::RemoveServer,
        Self::StepDown,
        Self::LameDuck,
    ];
    pub(crate) const DAMAGE: [Self; 3] = [Self::BitFlip, Self::Truncation, Self::Wipe];
}

/// Whoever causes the faults of a run.
pub(crate) struct Nemesis {
    pub sim: Sim,
    pub plan: Plan,
    pub streams: Vec<Rc<Stream>>,
    /// The one server that the operator has tried to remove from the cluster.
    pub retiring: Cell<Option<usize>>,
}

impl Nemesis {
    /// Causes faults `until` that time, and returns when the last has been undone.
    pub(crate) async fn run(self: Rc<Self>, until: Duration) -> Verdict {
        let (sim, mut faults) = (&self.sim, Vec::new());
        while sim.now() < until {
            let fault = sim.pick(self.plan.faults.iter().copied());
            faults.extend(fault.map(|fault| sim.spawn(Rc::clone(&self).strike(fault))));
            sim.linger(0..self.plan.lull).await;
        }
        sim.join(faults).await;
        sim.all().try_for_each(|server| sim.world().start(server, false))
    }

    async fn strike(self: Rc<Self>, fault: Fault) -> Verdict {
        let (sim, server) = (&self.sim, self.victim());
        let mortal = if self.plan.spares_memory { self.fragile() } else { server };
        match fault {
            Fault::Partition | Fault::OddPartition => self.partition(fault, server).await,
            Fault::Reset => {
                say!(Story, "some connections of {} break", name(server));
                sim.all().filter(|_| sim.chance(60)).for_each(|it| sim.world().reset(server, it));
            }
            Fault::BadWeather => self.bad_weather().await,
            Fault::Pause => {
                say!(Story, "{} is paused", name(server));
                sim.world().pause(server);
                self.last_a_while().await;
                say!(Story, "{} goes on", name(server));
                sim.world().resume(server);
            }
            Fault::ClockJump => self.shift_clock(server),
            Fault::Crash => self.crash(&[mortal], self.death(), || Ok(())).await?,
            Fault::Blackout => {
                self.crash(&sim.all().collect::<Vec<_>>(), Death::PowerCut, || Ok(())).await?;
            }
            Fault::SlowDisk | Fault::FullDisk | Fault::FailedSync => {
                self.ail_disk(fault, mortal).await;
            }
            Fault::LameDuck => self.lame_duck(mortal).await?,
            Fault::BitFlip | Fault::Truncation | Fault::Wipe => self.damage(fault).await?,
            Fault::Resize
            | Fault::Move
            | Fault::RemovePeer
            | Fault::RemoveServer
            | Fault::StepDown => {
                self.operate(fault, server).await;
            }
        }
        Ok(())
    }

    /// A leader, as often as not.
    fn victim(&self) -> usize {
        let stream = self.sim.pick(&self.streams).filter(|_| self.sim.chance(50));
        stream.and_then(|stream| stream.leader()).unwrap_or_else(|| self.anyone())
    }

    fn anyone(&self) -> usize {
        self.sim.pick(self.sim.all()).unwrap_or_default()
    }

    fn fragile(&self) -> usize {
        self.sim.pick(self.plan.fragile.iter().copied()).unwrap_or_default()
    }

    fn death(&self) -> Death {
        if self.sim.chance(50) { Death::Kill } else { Death::PowerCut }
    }

    /// Shorter than an election, about as long, or longer.
    async fn last_a_while(&self) {
        let longest = self.sim.pick([200, 1_500, 3_000]).unwrap_or_default();
        self.sim.linger(1..longest).await;
    }

    async fn partition(&self, fault: Fault, server: usize) {
        let sim = &self.sim;
        let mut side = vec![server];
        side.extend(sim.chance(30).then(|| self.anyone()));
        let rest: Vec<usize> = sim.all().filter(|it| !side.contains(it)).collect();
        let out: Vec<_> = side.iter().flat_map(|&a| rest.iter().map(move |&b| (a, b))).collect();
        let back: Vec<_> = out.iter().map(|&(a, b)| (b, a)).collect();
        let paths = match (fault, sim.number(..3)) {
            (Fault::Partition, _) => [out, back].concat(),
            (_, 0) => out,
            (_, 1) => back,
            _ => vec![out[0], back[0]],
        };
        let (is_noticed, times_out) = (sim.chance(30), sim.chance(50));
        let text = paths.iter().map(|&(from, to)| format!("{}>{}", name(from), name(to)));
        let text = text.collect::<Vec<_>>().join(" ");
        say!(Story, "blocked{}: {text}", if is_noticed { " and reset" } else { "" });
        for &(from, to) in &paths {
            sim.world().block(from, to);
            if is_noticed {
                sim.world().reset(from, to);
            }
        }
        self.last_a_while().await;
        say!(Story, "unblocked{}: {text}", if times_out { " and reset" } else { "" });
        paths.iter().for_each(|&(from, to)| sim.world().unblock(from, to, times_out));
    }

    async fn bad_weather(&self) {
        let sim = &self.sim;
        let chance = || sim.pick([0, 2, 10, 30]).unwrap_or_default();
        let delay = sim.pick([0, 20_000, 300_000]).unwrap_or_default();
        let weather = Weather { loss: chance(), repeats: chance(), stragglers: chance(), delay };
        say!(Story, "{weather:?}");
        sim.world().weather = weather;
        self.last_a_while().await;
        say!(Story, "the weather clears");
        sim.world().weather = Weather::default();
    }

    fn shift_clock(&self, server: usize) {
        let sim = &self.sim;
        let by = millis(sim.number(..sim.pick([500, 5_000, 600_000]).unwrap_or(1)));
        let back = !sim.world().is_up(server);
        say!(
            Story,
            "the clock of {} jumps {} {by:?}",
            name(server),
            if back { "back" } else { "on" }
        );
        sim.world().shift_clock(server, by, back);
    }

    /// Ends the servers, at once or in the midst of disk work, and starts them again `after` that.
    async fn crash(&self, servers: &[usize], death: Death, after: impl Fn() -> Verdict) -> Verdict {
        let sim = &self.sim;
        if sim.chance(60) {
            for &server in servers {
                let operations = sim.number(..12);
                sim.world().stop_after(server, operations, death);
            }
            let deadline = sim.now() + millis(300);
            while sim.now() < deadline && servers.iter().all(|&it| sim.world().is_up(it)) {
                sim.sleep(millis(2)).await;
            }
        }
        servers.iter().for_each(|&server| sim.world().stop(server, death));
        after()?;
        self.restart(servers).await
    }

    async fn restart(&self, servers: &[usize]) -> Verdict {
        let sim = &self.sim;
        if self.plan.faults.contains(&Fault::ClockJump) {
            servers.iter().filter(|_| sim.chance(50)).for_each(|&it| self.shift_clock(it));
        }
        self.last_a_while().await;
        let first = self.anyone();
        for &server in servers.iter().cycle().skip(first).take(servers.len()) {
            // One that cannot start on an ailing disk is started again when the faults are over.
            let started = sim.world().start(server, false);
            let ails = |it: &Fault| matches!(it, Fault::FullDisk | Fault::FailedSync);
            started.or_else(|why| self.plan.faults.iter().any(ails).then_some(()).ok_or(why))?;
            if sim.chance(30) {
                sim.linger(0..1_000).await;
            }
        }
        Ok(())
    }

    async fn lame_duck(&self, server: usize) -> Verdict {
        let sim = &self.sim;
        if !sim.world().is_running(server) {
            return Ok(());
        }
        say!(Story, "{} is a lame duck", name(server));
        sim.world().with_process(server, |process| process.hand_over());
        sim.linger(0..500).await;
        say!(Story, "{} shuts down", name(server));
        sim.world().with_process(server, |process| process.close());
        sim.linger(50..200).await;
        sim.world().stop(server, Death::Kill);
        self.restart(&[server]).await
    }

    async fn ail_disk(&self, fault: Fault, server: usize) {
        let (sim, disk) = (&self.sim, self.sim.world().disk(server));
        say!(Story, "{fault:?} on {}", name(server));
        match fault {
            Fault::SlowDisk => {
                let longest = sim.pick([50_000, 300_000, 2_000_000]);
                sim.world().set_sync_time(server, longest);
                self.last_a_while().await;
                sim.world().set_sync_time(server, None);
            }
            Fault::FullDisk => {
                disk.set_capacity(Some(disk.used_bytes() + sim.number(..4_000)));
                self.last_a_while().await;
                disk.set_capacity(None);
            }
            _ if sim.world().is_up(server) => return disk.fail_next_sync(),
            _ => {}
        }
        say!(Story, "{fault:?} on {} is over", name(server));
    }

    async fn damage(&self, fault: Fault) -> Verdict {
        let (sim, server) = (&self.sim, self.fragile());
        let harm = || {
            match fault {
                Fault::Truncation => damage::truncate(sim, server)?,
                Fault::Wipe => {
                    say!(Story, "{} is wiped", name(server));
                    sim.world().wipe(server);
                }
                _ => (0..sim.number(1..4)).for_each(|_| {
                    damage::flip_bit(sim, server, damage::is_in_a_log);
                }),
            }
            Ok(())
        };
        match fault == Fault::BitFlip && sim.chance(40) {
            true => harm(),
            false => self.crash(&[server], self.death(), harm).await,
        }
    }

    async fn operate(&self, fault: Fault, server: usize) {
        let (sim, servers) = (&self.sim, self.plan.setup.servers);
        let Some(stream) = sim.pick(&self.streams) else { return };
        let sizes = [1, 1, 2, 3, 3, 4, 5, 5].into_iter();
        let sizes = sizes.filter(|size| (self.plan.min_replicas..=servers).contains(size));
        let replicas = sim.pick(sizes).unwrap_or(self.plan.min_replicas);
        let preferred = sim.chance(60).then(|| self.anyone());
        // After a second removal, the fragile servers might be all that a stream has.
        let may_shrink = |it: &Rc<Stream>| self.plan.fragile.is_empty() || it.removals.get() == 0;
        let _ = match fault {
            Fault::Resize => operator::place(stream, replicas, None).await,
            Fault::Move if replicas == 1 => {
                operator::place(stream, 1, Some(&name(self.anyone()))).await
            }
            Fault::Move => {
                operator::place(stream, replicas, Some(&format!("not-{}", name(server)))).await
            }
            Fault::RemovePeer if may_shrink(stream) => {
                stream.removals.update(|count| count + 1);
                operator::remove_peer(stream, server).await
            }
            Fault::RemoveServer
                if self.retiring.get().is_none()
                    && self.streams.iter().all(may_shrink)
                    && self.plan.may_remove_a_server() =>
            {
                self.retiring.set(Some(server));
                self.streams.iter().for_each(|it| it.removals.update(|count| count + 1));
                operator::remove_server(sim, server).await
            }
            _ if sim.chance(25) => operator::step_down_metadata(sim, preferred).await,
            _ => operator::step_down(stream, preferred).await,
        };
    }
}
