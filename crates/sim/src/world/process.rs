//! One running server: a real broker and a real node. Only this file knows their API.

use std::sync::Arc;

use gnatwire_core::accounts::{DEFAULT, SYSTEM};
use gnatwire_core::{Broker, Filter, Message};
use gnatwire_jetstream::JetStream;
use gnatwire_jetstream::seam::{self, Inspection, Platform, Scheduler};
use gnatwire_replication::{BULK_ACCOUNT, ClusterOptions, Node};
use gnatwire_store::{LogId, Sequence, StoreError, Time};

use super::machine::Machine;
use super::name;
use super::ports::Ports;
use crate::plan::Setup;
use crate::workload::operator;

/// What a replica holds, a fact a line.
pub(crate) type Replica = Vec<String>;

pub(crate) struct Process {
    server: usize,
    pub(super) ports: Ports,
    role: Role,
    scheduler: Scheduler,
    broker: Broker,
}

enum Role {
    Alone(JetStream),
    Member(Node),
}

/// How the reply subjects of this process's clients begin.
pub(super) fn inbox_prefix(server: usize, boot: u64) -> String {
    format!("_INBOX.{server}.{boot}")
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

fn cluster_options(server: usize, setup: &Setup) -> ClusterOptions {
    let mut cluster = ClusterOptions::new("sim", setup.servers);
    cluster.tags = operator::tags(server, setup.servers);
    let peers = &mut cluster.peers;
    peers.planted = setup.planted;
    if setup.is_cramped {
        (peers.fragment, peers.window, peers.append_bytes) = (2 << 10, 16 << 10, 2 << 10);
        (peers.cache_bytes, peers.fill_bytes_per_second) = (16 << 10, 64 << 10);
    }
    cluster
}

impl Process {
    pub(super) fn start(
        server: usize,
        machine: &Machine,
        setup: &Setup,
        seed: u64,
        alone: bool,
    ) -> Result<Self, String> {
        let mut options = gnatwire_core::Options::default();
        (options.server_name, options.max_payload) = (Some(name(server)), setup.max_payload);
        options.accounts.insert(BULK_ACCOUNT.to_owned(), Default::default());
        let broker =
            Broker::with_id(options, format!("ID{server}B{}", machine.boot)).map_err(text)?;
        let inboxes =
            Filter::new(&format!("{}.>", inbox_prefix(server, machine.boot))).map_err(text)?;
        let ports = Ports::new(&broker.accounts(), setup.servers, &inboxes, &machine.disk);

        let (clock, disk) = (Arc::clone(&machine.clock), Arc::new(machine.disk.clone()));
        let mut platform = Platform::simulated(seed, move || clock.read());
        platform.folder = setup.folder;
        let options = gnatwire_jetstream::Options::directory("/data");
        let mut options = options.account(DEFAULT, gnatwire_jetstream::AccountLimits::default());
        (options.max_memory, options.max_file) = (Some(1 << 30), Some(1 << 30));
        let failed = |why| format!("{} does not start: {why}", name(server));
        let (scheduler, role) = if alone {
            let scheduler = Scheduler::new(platform);
            let jetstream = seam::open_alone(disk, &broker, options, scheduler.clone());
            (scheduler, Role::Alone(jetstream.map_err(failed)?))
        } else {
            let cluster = cluster_options(server, setup);
            let node = Node::open(disk, &broker, options, cluster, platform).map_err(failed)?;
            (node.scheduler().clone(), Role::Member(node))
        };
        Ok(Self { server, ports, role, scheduler, broker })
    }

    fn node(&self) -> Option<&Node> {
        if let Role::Member(node) = &self.role { Some(node) } else { None }
    }

    fn jetstream(&self) -> &JetStream {
        match &self.role {
            Role::Alone(jetstream) => jetstream,
            Role::Member(node) => node.jetstream(),
        }
    }

    /// Does all that is due. Returns its next deadline, and how much work waits for the disk.
    pub(super) fn work(&self) -> (Option<Time>, usize) {
        self.scheduler.run_ready(usize::MAX);
        (self.scheduler.next_deadline(), self.scheduler.held_disk_work())
    }

    pub(super) fn finish_disk_work(&self, nth: usize) {
        self.scheduler.run_disk_work(nth);
    }

    /// Says whether anybody listens.
    pub(super) fn request(&self, system: bool, message: &Message) -> bool {
        self.ports.request(if system { SYSTEM } else { DEFAULT }, message)
    }

    pub(super) fn lose_peer(&self, peer: usize) {
        self.ports.forget(peer);
        self.node().inspect(|node| node.peer_lost(&name(peer)));
    }

    pub(crate) fn hand_over(&self) {
        self.node().inspect(|node| node.hand_over());
    }

    pub(crate) fn close(&self) {
        self.node().map_or_else(|| self.jetstream().close(), Node::close);
    }

    /// Frees its memory, and does no more work.
    pub(super) fn dismantle(self) {
        self.scheduler.halt();
        self.broker.close();
    }

    pub(crate) fn health(&self) -> Result<(), String> {
        let health = self.node().map_or_else(|| self.jetstream().health(), Node::health);
        health.map_err(|why| format!("{}: {why}", name(self.server)))
    }

    pub(crate) fn leads(&self, stream: &str) -> bool {
        self.node().and_then(|node| node.stream_leader(DEFAULT, stream)) == Some(name(self.server))
    }

    pub(crate) fn leads_metadata(&self) -> bool {
        self.node().and_then(Node::meta_leader) == Some(name(self.server))
    }

    pub(crate) fn metadata_log(&self) -> Option<LogId> {
        self.node()?.meta_log()
    }

    /// What it holds of a stream, if it has a replica that is open.
    pub(crate) fn replica(&self, stream: &str) -> Option<Result<Replica, String>> {
        let facts = self.jetstream().inspect(DEFAULT, stream, facts)?;
        Some(facts.map_err(|why| format!("{}: {why}", name(self.server))))
    }
}

fn facts(replica: Inspection<'_>) -> Result<Replica, StoreError> {
    let (state, store) = (replica.store.state(), replica.store);
    let mut facts = vec![format!("batch {}", replica.last_batch), format!("{state:?}")];
    facts.push(format!("{:?}", replica.config));
    facts.extend(replica.consumers.into_values());
    for sequence in state.first.0..=state.last.0 {
        if let Some(message) = store.load(Sequence(sequence))? {
            let parts = [message.subject, message.headers, message.payload];
            let [subject, headers, payload] = parts.map(String::from_utf8_lossy);
            facts.push(format!("{sequence} {} {subject} {headers} {payload}", message.time.0));
        }
    }
    Ok(facts)
}
