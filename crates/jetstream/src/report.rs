//! What monitoring sees of this server's streams and consumers. Looking changes none of them.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use gnatwire_jetstream_api::{ConsumerInfo, StreamInfo};

use crate::catalog::{Entry, Label};
use crate::seam::Status;
use crate::stream::{cluster_info, timestamp};
use crate::{JetStream, Latencies, Options};

/// This server's replica of a stream.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamReport {
    /// Whose it is.
    pub account: String,
    /// As `STREAM.INFO` gives it, with what is not committed yet.
    pub info: StreamInfo,
    /// Whether its store is open. If not, its state has only the bytes and consumers that it last had.
    pub is_open: bool,
    /// Whether this server leads it, as a single server does.
    pub is_leader: bool,
    /// Whether it has a leader, and most of its servers are in touch.
    pub has_quorum: bool,
    /// In a cluster, the name of its group. `info` has it only where there are several replicas.
    pub group: Option<String>,
    /// Why it has stopped.
    pub trouble: Option<String>,
    /// Its consumers by name, if they were asked for.
    pub consumers: Vec<ConsumerReport>,
}

/// A consumer. Only the leader of its stream knows more than its name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerReport {
    /// Its name.
    pub name: String,
    /// As `CONSUMER.INFO` gives it.
    pub info: Option<ConsumerInfo>,
    /// Why it is not delivering.
    pub holdup: Option<Holdup>,
    /// The repeated deliveries that it has made under this leader.
    pub redeliveries: u64,
    /// The dead letters that it has had stored under this leader.
    pub dead_letters: u64,
    /// Those that wait to be stored.
    pub waiting_letters: u64,
}

/// Why a consumer is not delivering. But for the first two, it has messages to deliver.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Holdup {
    /// Its stream has no leader, or too few servers.
    NoQuorum,
    /// It has been paused.
    Paused,
    /// `max_ack_pending` deliveries await their acks.
    AckLimit,
    /// Too many of its dead letters wait to be stored.
    DeadLetters,
    /// It is ordered by key, and each message within reach waits for an earlier one of its key.
    KeyBlocked,
    /// Nobody pulls from it.
    NoPulls,
    /// Nobody subscribes to its deliver subject.
    NoSubscriber,
    /// Its subscriber has yet to answer flow control.
    FlowControl,
}

impl fmt::Display for Holdup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoQuorum => "no quorum",
            Self::Paused => "paused",
            Self::AckLimit => "ack limit reached",
            Self::DeadLetters => "dead letters waiting",
            Self::KeyBlocked => "key blocked",
            Self::NoPulls => "no pulls",
            Self::NoSubscriber => "no subscriber",
            Self::FlowControl => "flow control",
        })
    }
}

/// A stream that is not as it should be on this server.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trouble {
    /// Whose it is.
    pub account: String,
    /// Its name.
    pub stream: String,
    /// What is wrong, such as `has no leader`.
    pub what: String,
}

impl Trouble {
    /// Says `what` of a stream.
    pub fn new(account: &str, stream: &str, what: String) -> Self {
        Self { account: account.to_owned(), stream: stream.to_owned(), what }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stream {} {}", Label(&self.account, &self.stream), self.what)
    }
}

/// What JetStream has done on this server since it started.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// How long each batch took to write and sync.
    pub syncs: Latencies,
    /// How long each batch of a file stream that is led here took, from its end until it was committed.
    pub commits: Latencies,
    /// How often a stream has elected this server.
    pub elections: u64,
    /// The damaged messages that were fetched from other replicas.
    pub repaired_messages: u64,
    /// How often a replica was filled, as it was new or too far behind.
    pub fills: u64,
}

impl StreamReport {
    pub(crate) fn new(account: &str, trouble: Option<String>) -> Self {
        Self { account: account.to_owned(), trouble, ..Self::default() }
    }

    pub(crate) fn describe_closed(&mut self, entry: &Entry, group: Option<&Status>) {
        (self.info.config, self.info.created) = (entry.config.clone(), timestamp(entry.created));
        self.info.cluster = group.map(cluster_info);
    }
}

#[doc(hidden)]
impl JetStream {
    /// The options that it was started with.
    pub fn options(&self) -> &Options {
        &self.engine.options
    }

    /// This server's replicas of the streams of `account`, or only that of `stream`, by name. It blocks
    /// for a moment on each that is busy.
    pub fn streams(
        &self,
        account: &str,
        stream: Option<&str>,
        with_consumers: bool,
    ) -> Vec<StreamReport> {
        let Some(tenant) = self.tenant(account) else { return Vec::new() };
        let hosts: Vec<_> = match stream {
            Some(name) => tenant.host(name).into_iter().collect(),
            None => tenant.hosts.read().values().cloned().collect(),
        };
        hosts.iter().map(|host| host.report(with_consumers)).collect()
    }

    /// What it has done since it started.
    pub fn activity(&self) -> Activity {
        let engine = &self.engine;
        let (repaired_messages, fills) =
            engine.folder.lock().as_ref().map_or((0, 0), |it| it.repairs());
        let (syncs, commits) = (engine.syncs.read(), engine.commits.read());
        Activity {
            syncs,
            commits,
            elections: engine.elections.load(Relaxed),
            repaired_messages,
            fills,
        }
    }
}
