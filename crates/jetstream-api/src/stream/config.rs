//! How a stream is set up.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::field::{self, is_default};
use crate::json::policy::policy;

/// How a stream is set up. A limit of `None` is no limit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamConfig {
    /// Unique in the account.
    pub name: String,
    /// Free text.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The filters whose messages it stores. Empty asks for the stream's name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<String>,
    /// When a message that is within the limits is removed.
    pub retention: Retention,
    /// The most consumers.
    #[serde(with = "field::limit")]
    pub max_consumers: Option<u64>,
    /// The most messages.
    #[serde(with = "field::limit")]
    pub max_msgs: Option<u64>,
    /// The most bytes, counted as in [`StreamState::bytes`](crate::StreamState::bytes).
    #[serde(with = "field::limit")]
    pub max_bytes: Option<u64>,
    /// How long a message is kept.
    #[serde(with = "field::duration")]
    pub max_age: Option<Duration>,
    /// The most messages on any one subject.
    #[serde(with = "field::limit")]
    pub max_msgs_per_subject: Option<u64>,
    /// The most bytes of headers and payload in one message.
    #[serde(with = "field::limit32")]
    pub max_msg_size: Option<u64>,
    /// What gives way at a limit.
    pub discard: Discard,
    /// Where messages are kept.
    pub storage: StorageKind,
    /// How many servers keep a copy. 0 asks for the default, 1.
    #[serde(deserialize_with = "field::count")]
    pub num_replicas: usize,
    /// Publishes get no [`PubAck`](crate::PubAck).
    #[serde(skip_serializing_if = "is_default")]
    pub no_ack: bool,
    /// How long a message id is remembered. `None` asks for the default.
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub duplicate_window: Option<Duration>,
    /// Which servers may hold it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// The stream that this one copies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<StreamSource>,
    /// The streams that feed this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<StreamSource>,
    /// How stored messages are compressed.
    pub compression: Compression,
    /// The sequence of the first message, if not 1.
    #[serde(with = "field::sequence", skip_serializing_if = "Option::is_none")]
    pub first_seq: Option<u64>,
    /// Rewrites subjects before they are stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_transform: Option<SubjectTransform>,
    /// Publishes each message again once it is stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub republish: Option<Republish>,
    /// Answers on `$JS.API.DIRECT.GET`.
    pub allow_direct: bool,
    /// A mirror answers direct gets for its origin.
    pub mirror_direct: bool,
    /// [`Discard::New`] applies to `max_msgs_per_subject` too.
    #[serde(skip_serializing_if = "is_default")]
    pub discard_new_per_subject: bool,
    /// Nothing may be added or removed, for good.
    pub sealed: bool,
    /// Messages cannot be deleted one by one.
    pub deny_delete: bool,
    /// The stream cannot be purged.
    pub deny_purge: bool,
    /// A message may replace earlier ones with the `Nats-Rollup` header.
    #[serde(rename = "allow_rollup_hdrs")]
    pub allow_rollup: bool,
    /// Defaults and ceilings for its consumers.
    pub consumer_limits: ConsumerLimits,
    /// A message may set its own lifetime with the `Nats-TTL` header.
    pub allow_msg_ttl: bool,
    /// How long the marker lives that replaces a subject's last message.
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub subject_delete_marker_ttl: Option<Duration>,
    /// Each subject is a counter.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_msg_counter: bool,
    /// Accepts atomic batches.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_atomic: bool,
    /// Accepts scheduled messages.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_msg_schedules: bool,
    /// Whether a publish is acknowledged before it is on disk.
    #[serde(skip_serializing_if = "is_default")]
    pub persist_mode: PersistMode,
    /// Accepts fast batches.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_batched: bool,
    /// The user's own pairs. Keys that start with `_nats.` are the server's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
}

impl StreamConfig {
    /// A stream called `name`, with every other setting left to the server.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

policy! {
    /// When a message that is within the stream's limits is removed.
    #[non_exhaustive]
    Retention {
        /// Never.
        #[default]
        Limits = "limits",
        /// Once every consumer that matches it has acknowledged it.
        Interest = "interest",
        /// Once its one consumer has acknowledged it.
        WorkQueue = "workqueue",
    }
}

policy! {
    /// What gives way when a stream is at a limit.
    #[non_exhaustive]
    Discard {
        /// The oldest messages are removed.
        #[default]
        Old = "old" | "Old" | "OLD",
        /// The new message is refused.
        New = "new" | "New" | "NEW",
    }
}

policy! {
    /// Where a stream keeps its messages.
    StorageKind {
        /// On disk.
        #[default]
        File = "file",
        /// In memory, until the server stops.
        Memory = "memory",
    }
}

policy! {
    /// How stored messages are compressed.
    #[non_exhaustive]
    Compression {
        /// They are not.
        #[default]
        None = "none",
        /// With S2.
        S2 = "s2",
    }
}

policy! {
    /// Whether a publish is acknowledged before it is on disk.
    #[non_exhaustive]
    PersistMode {
        /// As the server is set up.
        #[default]
        Default = "default" | "",
        /// It is, and a crash may lose it.
        Async = "async",
    }
}

/// Defaults and ceilings for a stream's consumers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerLimits {
    /// For [`ConsumerConfig::inactive_threshold`](crate::ConsumerConfig::inactive_threshold).
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub inactive_threshold: Option<Duration>,
    /// For [`ConsumerConfig::max_ack_pending`](crate::ConsumerConfig::max_ack_pending).
    #[serde(with = "field::positive", skip_serializing_if = "Option::is_none")]
    pub max_ack_pending: Option<u64>,
}

/// A rewrite of subjects.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SubjectTransform {
    /// The filter that it applies to. Empty means all.
    pub src: String,
    /// The new subject, which may refer to the filter's wildcards.
    pub dest: String,
}

/// Where a stream publishes messages again once they are stored.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Republish {
    /// The filter that it applies to. Empty means all.
    #[serde(skip_serializing_if = "is_default")]
    pub src: String,
    /// The new subject, which may refer to the filter's wildcards.
    pub dest: String,
    /// Sends the payload's size in place of the payload.
    #[serde(skip_serializing_if = "is_default")]
    pub headers_only: bool,
}

/// Which servers may hold a stream.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Placement {
    /// The cluster that they are in.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The tags that they all have.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The server that should lead.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub preferred: Option<String>,
}

/// A stream that another one copies from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamSource {
    /// Its name.
    pub name: String,
    /// The first sequence to copy.
    #[serde(with = "field::sequence", skip_serializing_if = "Option::is_none")]
    pub opt_start_seq: Option<u64>,
    /// The time to copy from.
    #[serde(with = "field::optional_time", skip_serializing_if = "Option::is_none")]
    pub opt_start_time: Option<Timestamp>,
    /// Copies only what matches.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub filter_subject: Option<String>,
    /// Copies only what matches one of these, and rewrites it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subject_transforms: Vec<SubjectTransform>,
    /// How to reach it in another account or domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<ExternalStream>,
    /// An existing consumer to read it through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer: Option<SourceConsumer>,
}

/// How to reach a stream in another account or domain.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ExternalStream {
    /// What stands for `$JS.API` there.
    pub api: String,
    /// The prefix of the subjects that messages arrive on.
    pub deliver: String,
}

/// The consumer through which a source is read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SourceConsumer {
    /// Its name.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The subject that it pushes to.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub deliver_subject: Option<String>,
}
