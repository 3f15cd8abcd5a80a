//! A few servers with one group, on one thread and a fake clock.

mod driver;
mod network;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub(crate) use driver::Driver;
use gnatwire_replication::{GroupOptions, PeerOptions, Placement};
use gnatwire_store::{FaultyDisk, Folder, FolderOptions, LogId, Time};
pub(crate) use network::Endpoint;

pub(crate) const LOG: LogId = LogId(7);
pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) fn name(server: usize) -> String {
    format!("s{server}")
}

pub(crate) fn names(servers: &[usize]) -> Vec<String> {
    servers.iter().copied().map(name).collect()
}

pub(crate) struct Cluster {
    pub rng: fastrand::Rng,
    clock: Arc<AtomicU64>,
    pub disks: Vec<FaultyDisk>,
    pub servers: Vec<Option<(Endpoint, Driver)>>,
    pub placement: Placement,
    pub in_memory: bool,
    pub lone_sync_interval: Option<Duration>,
    /// Directions in which nothing passes, and how many of a hundred messages are lost in the rest.
    pub cuts: BTreeSet<(usize, usize)>,
    pub loss: u8,
    pub acknowledged: Vec<u64>,
    next_number: u64,
}

impl Cluster {
    /// No server has started. The first member is preferred.
    pub(crate) fn planned(seed: u64, servers: usize, members: &[usize]) -> Self {
        let (members, preferred) = (names(members), members.first().copied().map(name));
        Self {
            rng: fastrand::Rng::with_seed(seed),
            clock: Arc::new(AtomicU64::new(1 << 40)),
            disks: (0..servers).map(|_| FaultyDisk::new(seed)).collect(),
            servers: (0..servers).map(|_| None).collect(),
            placement: Placement {
                has_begun: false,
                version: 1,
                wanted: members.clone(),
                members,
                preferred,
            },
            in_memory: false,
            lone_sync_interval: None,
            cuts: BTreeSet::new(),
            loss: 0,
            acknowledged: Vec::new(),
            next_number: 0,
        }
    }

    /// All are members, server 0 leads, ten numbers are committed, and the group sleeps.
    pub(crate) fn of(servers: usize) -> Self {
        let mut cluster = Self::planned(1, servers, &(0..servers).collect::<Vec<_>>());
        cluster.start_all();
        assert_eq!(cluster.leader(), 0);
        cluster.write(10);
        cluster.run(2 * SECOND);
        cluster
    }

    pub(crate) fn start_all(&mut self) {
        (0..self.servers.len()).for_each(|server| self.start(server));
    }

    /// Starts a server, unless it runs.
    pub(crate) fn start(&mut self, server: usize) {
        if self.servers[server].is_some() {
            return;
        }
        let mut sizes = PeerOptions::default();
        (sizes.fragment, sizes.window) = (1 << 10, 16 << 10);
        (sizes.append_bytes, sizes.cache_bytes) = (2 << 10, 8 << 10);
        let endpoint = Endpoint::start(&name(server), &self.clock, self.rng.u64(..), sizes);
        let mut options = GroupOptions::new(LOG, self.folder(server), self.placement.clone());
        options.memory = self.in_memory.then(|| options.folder.in_memory().unwrap());
        options.lone_sync_interval = self.lone_sync_interval;
        let driver = Driver::new(&endpoint.peers, options);
        self.servers[server] = Some((endpoint, driver));
    }

    pub(crate) fn folder(&self, server: usize) -> Folder {
        let mut options = FolderOptions::default();
        (options.segment_bytes, options.checkpoint_bytes) = (8 << 10, 8 << 10);
        (options.reserve_bytes, options.history_bytes) = (0, 64 << 10);
        Folder::open(Arc::new(self.disks[server].clone()), Path::new("/data"), options).unwrap()
    }

    /// Cuts a server's power.
    pub(crate) fn crash(&mut self, server: usize) {
        self.disks[server] = self.disks[server].after_power_cut(self.rng.u64(..));
        self.servers[server] = None;
    }

    pub(crate) fn wipe(&mut self, server: usize) {
        (self.disks[server], self.servers[server]) = (FaultyDisk::new(0), None);
    }

    pub(crate) fn isolate(&mut self, server: usize) {
        let others = 0..self.servers.len();
        self.cuts.extend(others.flat_map(|other| [(server, other), (other, server)]));
    }

    pub(crate) fn endpoint(&self, server: usize) -> &Endpoint {
        &self.servers[server].as_ref().unwrap().0
    }

    pub(crate) fn driver(&mut self, server: usize) -> &mut Driver {
        &mut self.servers[server].as_mut().unwrap().1
    }

    pub(crate) fn now(&self) -> Time {
        Time(self.clock.load(Relaxed))
    }

    pub(crate) fn jump(&self, by: Duration) {
        self.clock.store((self.now() + by).0, Relaxed);
    }

    /// Does what is due, or else moves the clock toward `limit`.
    fn turn(&mut self, limit: Time) {
        let (now, mut next, mut sent) = (self.now(), limit, Vec::new());
        for (from, server) in self.servers.iter_mut().enumerate() {
            let Some((endpoint, driver)) = server else { continue };
            endpoint.scheduler.run_ready(usize::MAX);
            if driver.deadline().is_some_and(|due| due <= now) {
                driver.step(now);
                self.acknowledged.append(&mut driver.acknowledged);
            }
            let deadlines = [driver.deadline(), endpoint.scheduler.next_deadline()];
            next = deadlines.into_iter().flatten().fold(next, Time::min);
            sent.extend(endpoint.take_sent().into_iter().map(|message| (from, message)));
        }
        let soon = now + Duration::from_micros(50);
        self.clock.store(if sent.is_empty() { next.max(soon).0 } else { soon.0 }, Relaxed);
        for (from, (lane, message)) in sent {
            for (to, server) in self.servers.iter().enumerate().filter(|it| it.0 != from) {
                if !self.cuts.contains(&(from, to)) && self.rng.u8(..100) >= self.loss {
                    server.iter().for_each(|(endpoint, _)| endpoint.receive(lane, &message));
                }
            }
        }
    }

    pub(crate) fn run(&mut self, time: Duration) {
        let end = self.now() + time;
        while self.now() < end {
            self.turn(end);
        }
    }

    /// Returns how long it took.
    #[track_caller]
    pub(crate) fn until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) -> Duration {
        let (start, end) = (self.now(), self.now() + 30 * SECOND);
        while !is_done(self) {
            let groups = self.servers.iter().map(|it| it.as_ref().map(|it| &it.1.group));
            assert!(self.now() < end, "it never came about: {:?}", groups.collect::<Vec<_>>());
            self.turn(self.now() + SECOND / 100);
        }
        self.now().since(start)
    }

    /// Those that take themselves for the leader.
    pub(crate) fn deciders(&self) -> Vec<usize> {
        let decides =
            |&server: &usize| self.servers[server].as_ref().is_some_and(|it| it.1.decides);
        (0..self.servers.len()).filter(decides).collect()
    }

    #[track_caller]
    pub(crate) fn leader(&mut self) -> usize {
        self.until(|it| it.deciders().len() == 1);
        self.deciders()[0]
    }

    pub(crate) fn publish(&mut self, server: usize) -> u64 {
        self.next_number += 1;
        let number = self.next_number;
        self.driver(server).publish(number);
        number
    }

    /// Commits so many numbers, one by one.
    #[track_caller]
    pub(crate) fn write(&mut self, count: usize) {
        for _ in 0..count {
            let leader = self.leader();
            let number = self.publish(leader);
            self.until(|it| it.acknowledged.last() == Some(&number));
        }
    }

    /// Asks for other members.
    pub(crate) fn want(&mut self, members: &[usize]) {
        self.placement.version += 1;
        self.placement.wanted = names(members);
        self.tell_placement();
    }

    /// Waits until the leader has walked there, and records that as the catalog would.
    #[track_caller]
    pub(crate) fn arrive(&mut self) {
        let version = Some(self.placement.version);
        self.until(|it| {
            it.deciders().iter().any(|&s| it.driver(s).handle.view().arrived == version)
        });
        self.placement.members.clone_from(&self.placement.wanted);
        self.tell_placement();
    }

    fn tell_placement(&self) {
        self.servers.iter().flatten().for_each(|it| it.1.handle.place(self.placement.clone()));
    }

    /// Waits until these hold the same, and checks that it is all that was acknowledged, once each.
    #[track_caller]
    pub(crate) fn agree(&mut self, servers: &[usize]) {
        self.write(1);
        self.until(|it| {
            let digest = |&server: &usize| {
                let driver = it.driver(server);
                let store = driver.store.as_mut().filter(|_| driver.handle.view().is_current)?;
                Some((store.last_batch(), store.synced_batch(), store.state()))
            };
            let all: Vec<_> = servers.iter().map(digest).collect();
            all.iter().all(|one| one.is_some() && *one == all[0])
        });
        let numbers = self.driver(servers[0]).numbers();
        let distinct: BTreeSet<_> = numbers.iter().collect();
        assert_eq!(distinct.len(), numbers.len());
        let lost: Vec<_> = self.acknowledged.iter().filter(|it| !distinct.contains(it)).collect();
        assert!(lost.is_empty(), "{lost:?} are lost");
        servers.iter().for_each(|&server| assert_eq!(self.driver(server).numbers(), numbers));
    }
}
