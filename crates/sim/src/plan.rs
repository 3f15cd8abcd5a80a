//! What a seed stands for: the cluster, its streams, and the kinds of fault that it meets.
//!
//! Each seed leaves out most kinds of fault. With all of them at once a cluster is seldom well
//! enough to get into trouble.

use std::time::Duration;

use fastrand::Rng;
use gnatwire_replication::Planted;
use gnatwire_store::FolderOptions;

use crate::faults::Fault;

/// The machines and the servers' settings. Times are in microseconds.
#[derive(Debug, Clone)]
pub(crate) struct Setup {
    pub servers: usize,
    /// The longest that a message takes between servers.
    pub latency: u64,
    /// The longest that a sync takes.
    pub sync_time: u64,
    pub max_payload: usize,
    /// Small, so that a few seconds see new segments, checkpoints and compaction.
    pub folder: FolderOptions,
    /// Whether replication's fragments, windows and passes are small too.
    pub is_cramped: bool,
    pub planted: Option<Planted>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    /// It keeps each message until that is deleted or purged.
    Log,
    WorkQueue,
    Bucket,
    /// It has limits of count and age, so clients cannot know what it should hold.
    Window,
}

#[derive(Debug, Clone)]
pub(crate) struct StreamPlan {
    pub name: String,
    pub usage: Usage,
    pub in_memory: bool,
    pub replicas: usize,
    /// The longest that a publisher rests, in milliseconds.
    pub rest: u64,
}

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    pub setup: Setup,
    pub streams: Vec<StreamPlan>,
    pub faults: Vec<Fault>,
    /// The only servers whose files are damaged. They are a minority of every stream's replicas.
    pub fragile: Vec<usize>,
    /// Whether the others are also never restarted, so that memory streams must lose nothing.
    pub spares_memory: bool,
    /// The fewest replicas that a stream is ever given.
    pub min_replicas: usize,
    /// Whether the first stream begins on a server that is not yet in a cluster.
    pub adopts: bool,
    /// Whether other streams come and go.
    pub churns: bool,
    /// The replicas of the [relay](crate::workload::relay) streams, if there are any.
    pub relays: Option<usize>,
    /// How long the faults go on, and the longest between two of them, in milliseconds.
    pub length: Duration,
    pub lull: u64,
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Setup {
    pub(crate) fn new(rng: &mut Rng, servers: usize, planted: Option<Planted>) -> Self {
        let mut folder = FolderOptions::default();
        folder.segment_bytes = one_of(rng, &[4 << 10, 8 << 10, 32 << 10]);
        folder.checkpoint_bytes = one_of(rng, &[2 << 10, 8 << 10, 64 << 10]);
        (folder.page_messages, folder.reserve_bytes) = (one_of(rng, &[4, 32]), 64 << 10);
        folder.cache_bytes = one_of(rng, &[4 << 10, 1 << 20]);
        folder.history_bytes = one_of(rng, &[2 << 10, 16 << 10, 1 << 20]);
        Self {
            servers,
            latency: one_of(rng, &[200, 2_000, 10_000]),
            sync_time: one_of(rng, &[200, 4_000, 20_000]),
            max_payload: one_of(rng, &[16 << 10, 1 << 20]),
            folder,
            is_cramped: rng.u8(..3) > 0,
            planted,
        }
    }
}

impl StreamPlan {
    pub(crate) fn new(name: &str, usage: Usage) -> Self {
        Self { name: name.to_owned(), usage, in_memory: false, replicas: 3, rest: 100 }
    }
}

impl Plan {
    pub(crate) fn new(rng: &mut Rng, planted: Option<Planted>) -> Self {
        let servers = one_of(rng, &[3, 3, 5]);
        let setup = Setup::new(rng, servers, planted);
        let (damages, spares_memory, odds) = (rng.u8(..3) == 0, rng.u8(..6) == 0, rng.u8(2..6));
        let min_replicas = match damages || spares_memory {
            true => one_of(rng, &[3, 3, servers]),
            false => 1,
        };
        let mut fragile: Vec<usize> = (0..servers).collect();
        rng.shuffle(&mut fragile);
        fragile.truncate(min_replicas / 2);

        let mut faults: Vec<Fault> = Fault::SURVIVABLE.into();
        faults.retain(|&fault| rng.u8(..odds) == 0 && !(spares_memory && fault == Fault::Blackout));
        faults.push(one_of(rng, &[Fault::Partition, Fault::Crash, Fault::Pause]));
        faults.extend((0..2).filter(|_| damages).map(|_| one_of(rng, &Fault::DAMAGE)));

        let count = one_of(rng, &[1, 1, 1, 2, 2, 3]);
        let streams = ["A", "B", "C"][..count].iter().map(|name| {
            let in_memory = rng.u8(..if spares_memory { 2 } else { 8 }) == 0;
            let usages = [Usage::Log, Usage::Log, Usage::WorkQueue, Usage::Bucket, Usage::Bucket];
            let forgets = (in_memory && !spares_memory) || rng.u8(..12) == 0;
            StreamPlan {
                in_memory,
                replicas: one_of(rng, &[1, 3, 3, 3, 3, servers, servers]).max(min_replicas),
                rest: one_of(rng, &[80, 160, 600]) * count as u64,
                ..StreamPlan::new(name, if forgets { Usage::Window } else { one_of(rng, &usages) })
            }
        });
        let streams: Vec<_> = streams.collect();
        let mut plan = Self {
            relays: None,
            adopts: !streams[0].in_memory && rng.u8(..10) == 0,
            churns: rng.u8(..4) == 0,
            length: Duration::from_millis(rng.u64(1_500..4_500)),
            lull: one_of(rng, &[300, 700, 1_500]),
            setup,
            streams,
            faults,
            fragile,
            spares_memory,
            min_replicas,
        };
        let draw = rng.clone().u8(..32);
        let may_be_single = draw == 0 && !plan.may_remove_a_server();
        plan.relays = (draw < 4).then_some(min_replicas.max(if may_be_single { 1 } else { 3 }));
        plan
    }

    /// Whether the other servers could take any one's place in every stream.
    pub(crate) fn may_remove_a_server(&self) -> bool {
        let resizes = self.faults.iter().any(|it| matches!(it, Fault::Resize | Fault::Move));
        let is_relayed_by_all = self.relays.is_some_and(|replicas| replicas > 3);
        !(resizes || is_relayed_by_all)
            && self.setup.servers == 5
            && self.streams.iter().all(|it| it.replicas == 3)
    }
}
