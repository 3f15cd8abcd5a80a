//! A server's machine: its disk, its clock, and the life of its process.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gnatwire_store::{FaultyDisk, Time};

use super::agenda::Input;
use super::process::Process;
use super::{World, micros, name};
use crate::trace::{self, say};

/// The time of day at which a run begins, in nanoseconds.
const EPOCH: u64 = 1_800_000_000_000_000_000;
/// A process that reads its clock this often at one instant is going round in circles.
const MAX_READINGS: u64 = 200_000;

/// What a process sees of time. It never goes back, as the real one does not.
#[derive(Default)]
pub(super) struct Clock {
    now: AtomicU64,
    readings: AtomicU64,
}

impl Clock {
    pub(super) fn read(&self) -> Time {
        let readings = self.readings.fetch_add(1, Relaxed);
        assert!(readings < MAX_READINGS, "a server spins without waiting for anything");
        Time(self.now.load(Relaxed))
    }
}

pub(super) struct Machine {
    pub disk: FaultyDisk,
    pub clock: Arc<Clock>,
    /// The time of day that its clock would have shown when the run began.
    epoch: u64,
    pub boot: u64,
    pub process: Option<Process>,
    /// How many faults are holding it still, and what has come for it meanwhile.
    pauses: usize,
    backlog: Vec<Input>,
    /// The longest that a sync takes, in microseconds.
    sync_time: u64,
    /// What is on the agenda for it.
    has_turn: bool,
    alarm: Option<Duration>,
    disk_work: usize,
    /// How the process is to end when its disk reaches the operation at which it stops.
    doom: Option<Death>,
}

/// How a process ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Death {
    /// As by `kill -9`: its writes stay in the page cache, and its peers are told.
    Kill,
    /// What was not synced may be lost, and nobody is told.
    PowerCut,
}

impl Machine {
    pub(super) fn new(seed: u64, sync_time: u64) -> Self {
        Self {
            disk: FaultyDisk::new(seed),
            clock: Arc::default(),
            epoch: EPOCH,
            boot: 0,
            process: None,
            pauses: 0,
            backlog: Vec::new(),
            sync_time,
            has_turn: false,
            alarm: None,
            disk_work: 0,
            doom: None,
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pauses > 0
    }

    fn set_clock(&self, now: Duration) {
        self.clock.now.store(self.epoch + now.as_nanos() as u64, Relaxed);
        self.clock.readings.store(0, Relaxed);
    }
}

impl World {
    pub(crate) fn is_up(&self, server: usize) -> bool {
        self.machines[server].process.is_some()
    }

    pub(crate) fn is_running(&self, server: usize) -> bool {
        self.is_up(server) && !self.machines[server].is_paused()
    }

    pub(crate) fn process(&self, server: usize) -> Option<&Process> {
        self.machines[server].process.as_ref()
    }

    pub(crate) fn disk(&self, server: usize) -> FaultyDisk {
        self.machines[server].disk.clone()
    }

    /// Starts a server that is down, as a member of the cluster or `alone`.
    pub(crate) fn start(&mut self, server: usize, alone: bool) -> Result<(), String> {
        let (now, seed) = (self.agenda.now(), self.rng.u64(..));
        let machine = &mut self.machines[server];
        if machine.process.is_some() {
            return Ok(());
        }
        say!(Story, "{} starts", name(server));
        machine.boot += 1;
        machine.set_clock(now);
        trace::set_place(now, Some(server));
        machine.process = Some(Process::start(server, machine, &self.setup, seed, alone)?);
        self.with_process(server, |_| {});
        (0..self.servers()).filter(|_| !alone).for_each(|peer| self.redial(server, peer));
        Ok(())
    }

    /// Ends a server's process at once.
    pub(crate) fn stop(&mut self, server: usize, death: Death) {
        self.flush(server);
        if let Some(panic) = trace::take_panic() {
            self.fail(format!("{} {panic}", name(server)));
        }
        let machine = &mut self.machines[server];
        if let Some(process) = machine.process.take() {
            say!(Story, "{} ends: {death:?}", name(server));
            machine.disk.cut_power_at(machine.disk.operations());
            trace::set_place(self.agenda.now(), None);
            process.dismantle();
            // Whatever it did without a disk never happened.
            trace::take_panic();
        }
        match death {
            Death::Kill => machine.disk.cut_power_at(u64::MAX),
            Death::PowerCut => machine.disk.restart(),
        }
        machine.backlog.clear();
        (machine.has_turn, machine.alarm, machine.disk_work, machine.doom) = (false, None, 0, None);
        for peer in 0..self.servers() {
            if self.drop_end(server, peer) && death == Death::Kill {
                self.hang_up_on(peer, server);
            }
        }
    }

    /// Ends it in the midst of its work, once its disk has done so many more `operations`.
    pub(crate) fn stop_after(&mut self, server: usize, operations: u64, death: Death) {
        let machine = &mut self.machines[server];
        if machine.process.is_some() {
            machine.disk.cut_power_at(machine.disk.operations() + operations);
            machine.doom = Some(death);
        }
    }

    /// Gives a server that is down an empty disk.
    pub(crate) fn wipe(&mut self, server: usize) {
        self.machines[server].disk = FaultyDisk::new(self.rng.u64(..));
    }

    pub(crate) fn pause(&mut self, server: usize) {
        self.machines[server].pauses += 1;
    }

    /// It may look at its clock before it reads what has come, or after.
    pub(crate) fn resume(&mut self, server: usize) {
        let machine = &mut self.machines[server];
        machine.pauses -= 1;
        let mut backlog = std::mem::take(&mut machine.backlog);
        let reads_first = self.rng.bool();
        backlog.sort_by_key(|input| matches!(input, Input::Alarm(_) | Input::Turn) == reads_first);
        let boot = machine.boot;
        backlog.into_iter().for_each(|input| self.deliver(server, boot, input));
    }

    /// Sets a clock forward, or back if its server is down.
    pub(crate) fn shift_clock(&mut self, server: usize, by: Duration, back: bool) {
        let (machine, by) = (&mut self.machines[server], by.as_nanos() as u64);
        let back = back && machine.process.is_none();
        machine.epoch = if back { machine.epoch - by } else { machine.epoch + by };
        self.with_process(server, |_| {});
    }

    /// In microseconds; `None` is as usual.
    pub(crate) fn set_sync_time(&mut self, server: usize, longest: Option<u64>) {
        self.machines[server].sync_time = longest.unwrap_or(self.setup.sync_time);
    }

    /// Calls into a server's code, and gives it a turn soon. More may arrive before that.
    pub(crate) fn with_process<T>(
        &mut self,
        server: usize,
        call: impl FnOnce(&Process) -> T,
    ) -> Option<T> {
        let result = self.enter(server, call)?;
        if !std::mem::replace(&mut self.machines[server].has_turn, true) {
            let time = self.agenda.now() + micros(self.rng.u64(..100));
            self.input_at(time, server, Input::Turn);
        }
        Some(result)
    }

    fn enter<T>(&mut self, server: usize, call: impl FnOnce(&Process) -> T) -> Option<T> {
        let (machine, now) = (&self.machines[server], self.agenda.now());
        machine.set_clock(now);
        trace::set_place(now, Some(server));
        machine.process.as_ref().map(call)
    }

    pub(super) fn deliver(&mut self, server: usize, boot: u64, input: Input) {
        let machine = &mut self.machines[server];
        if machine.boot != boot || machine.process.is_none() {
            return;
        } else if machine.is_paused() {
            return machine.backlog.push(input);
        }
        match input {
            Input::Frame { from, connection, account, frame } => {
                if self.is_connected(server, from, connection) {
                    self.with_process(server, |it| it.ports.receive(from, account, &frame));
                }
            }
            Input::Hangup { peer, connection } => self.hear_hangup(server, peer, connection),
            Input::Request { system, inbox, message } => {
                if self.with_process(server, |it| it.request(system, &message)) == Some(false) {
                    self.answer_no_responders(inbox, &message);
                }
            }
            Input::Turn => {
                machine.has_turn = false;
                self.take_turn(server);
            }
            Input::Alarm(time) => {
                if machine.alarm.take_if(|alarm| *alarm == time).is_some() {
                    self.take_turn(server);
                }
            }
            Input::Disk => {
                let nth = self.rng.usize(..machine.disk_work);
                machine.disk_work -= 1;
                self.enter(server, |process| process.finish_disk_work(nth));
                self.take_turn(server);
            }
        }
    }

    /// Lets a server do all that it can without waiting, and notes what it waits for.
    fn take_turn(&mut self, server: usize) {
        let Some((deadline, disk_work)) = self.enter(server, Process::work) else { return };
        self.flush(server);
        let (machine, now) = (&mut self.machines[server], self.agenda.now());
        if let Some(death) = machine.doom.filter(|_| !machine.disk.has_power()) {
            trace::take_panic();
            return self.stop(server, death);
        }
        let (begun, sync_time) = (machine.disk_work, machine.sync_time);
        machine.disk_work = begun.max(disk_work);
        if let Some(deadline) = deadline {
            let time = Duration::from_nanos(deadline.0.saturating_sub(machine.epoch));
            let time = time.max(now + micros(1));
            if machine.alarm.is_none_or(|alarm| time < alarm) {
                machine.alarm = Some(time);
                self.input_at(time, server, Input::Alarm(time));
            }
        }
        for _ in begun..disk_work {
            let time = now + micros(self.rng.u64(sync_time / 8..=sync_time));
            self.input_at(time, server, Input::Disk);
        }
    }
}
