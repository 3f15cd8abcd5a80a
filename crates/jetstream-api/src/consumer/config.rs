//! How a consumer is set up.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::field::{self, is_default};
use crate::json::policy::policy;

/// How a consumer is set up. It pushes if it has a `deliver_subject`, and is pulled from otherwise.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerConfig {
    /// Its name, if it should outlive inactivity.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub durable_name: Option<String>,
    /// Its name. Without either name the server makes one up.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Free text.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Where in the stream it starts.
    pub deliver_policy: DeliverPolicy,
    /// For [`DeliverPolicy::ByStartSequence`].
    #[serde(with = "field::sequence", skip_serializing_if = "Option::is_none")]
    pub opt_start_seq: Option<u64>,
    /// For [`DeliverPolicy::ByStartTime`].
    #[serde(with = "field::optional_time", skip_serializing_if = "Option::is_none")]
    pub opt_start_time: Option<Timestamp>,
    /// Which deliveries need an acknowledgement.
    pub ack_policy: AckPolicy,
    /// How long a delivery may go unacknowledged. `None` asks for the default.
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub ack_wait: Option<Duration>,
    /// How often one message is delivered at most.
    #[serde(with = "field::limit")]
    pub max_deliver: Option<u64>,
    /// The waits after the first, second and later deliveries, in place of `ack_wait`.
    #[serde(with = "field::durations", skip_serializing_if = "Vec::is_empty")]
    pub backoff: Vec<Duration>,
    /// Delivers only what matches.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub filter_subject: Option<String>,
    /// Delivers only what matches one of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub filter_subjects: Vec<String>,
    /// How fast stored messages are delivered.
    pub replay_policy: ReplayPolicy,
    /// The most bits pushed in a second.
    #[serde(with = "field::sequence", skip_serializing_if = "Option::is_none")]
    pub rate_limit_bps: Option<u64>,
    /// The percentage of acknowledgements to report, such as `10` or `10%`.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub sample_freq: Option<String>,
    /// The most pulls that may wait. `None` asks for the default.
    #[serde(with = "field::positive", skip_serializing_if = "Option::is_none")]
    pub max_waiting: Option<u64>,
    /// The most deliveries that may be unacknowledged.
    #[serde(skip_serializing_if = "is_default")]
    pub max_ack_pending: AckLimit,
    /// Pushes only as fast as the receiver answers flow-control requests.
    #[serde(skip_serializing_if = "is_default")]
    pub flow_control: bool,
    /// Sends the payload's size in place of the payload.
    #[serde(skip_serializing_if = "is_default")]
    pub headers_only: bool,
    /// The most messages that one pull may ask for.
    #[serde(with = "field::positive", skip_serializing_if = "Option::is_none")]
    pub max_batch: Option<u64>,
    /// The longest that one pull may ask to wait.
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub max_expires: Option<Duration>,
    /// The most bytes that one pull may ask for.
    #[serde(with = "field::positive", skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u64>,
    /// Where it pushes to.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub deliver_subject: Option<String>,
    /// The queue group that it pushes to.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub deliver_group: Option<String>,
    /// How often it pushes a heartbeat while it has nothing else.
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub idle_heartbeat: Option<Duration>,
    /// It is deleted after this long without a client.
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub inactive_threshold: Option<Duration>,
    /// The fewest servers that keep its state. 0 means as many as the stream has.
    #[serde(deserialize_with = "field::count")]
    pub num_replicas: usize,
    /// Its state need not outlive the server.
    #[serde(skip_serializing_if = "is_default")]
    pub mem_storage: bool,
    /// It feeds another stream, and is not listed.
    #[serde(skip_serializing_if = "is_default")]
    pub direct: bool,
    /// It feeds another stream.
    #[serde(skip_serializing_if = "is_default")]
    pub sourcing: bool,
    /// The user's own pairs. Keys that start with `_nats.` are the server's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
    /// It delivers nothing before this time.
    #[serde(with = "field::time_or_zero", skip_serializing_if = "Option::is_none")]
    pub pause_until: Option<Timestamp>,
    /// The groups that pulls may name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub priority_groups: Vec<String>,
    /// How the pulls of a group are ranked.
    #[serde(skip_serializing_if = "is_default")]
    pub priority_policy: PriorityPolicy,
    /// How long a pinned client may stay away.
    #[serde(with = "field::duration", skip_serializing_if = "Option::is_none")]
    pub priority_timeout: Option<Duration>,
}

impl ConsumerConfig {
    /// Its filters, from whichever field holds them. None means every message.
    pub fn filters(&self) -> impl Iterator<Item = &str> {
        self.filter_subject.iter().chain(&self.filter_subjects).map(String::as_str)
    }

    /// Whether it pushes to a subject.
    pub fn is_push(&self) -> bool {
        self.deliver_subject.is_some()
    }

    /// Whether it has a durable name.
    pub fn is_durable(&self) -> bool {
        self.durable_name.is_some()
    }

    /// `sample_freq` as a number: 0 if it is unset, and `None` if it is no percentage.
    pub fn sample_percent(&self) -> Option<u64> {
        let Some(text) = &self.sample_freq else { return Some(0) };
        let percent: i64 = text.strip_suffix('%').unwrap_or(text).parse().ok()?;
        percent.try_into().ok()
    }
}

/// The most deliveries that may be unacknowledged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "i64", into = "i64")]
pub enum AckLimit {
    /// Left to the server. It stays so on a consumer that needs no acknowledgements.
    #[default]
    Unset,
    /// Any number.
    Unlimited,
    /// This many.
    Max(u64),
}

impl AckLimit {
    /// The number, if there is one.
    pub fn get(self) -> Option<u64> {
        match self {
            Self::Max(max) => Some(max),
            Self::Unset | Self::Unlimited => None,
        }
    }
}

impl From<i64> for AckLimit {
    fn from(number: i64) -> Self {
        match u64::try_from(number) {
            Ok(0) => Self::Unset,
            Ok(max) => Self::Max(max),
            Err(_) => Self::Unlimited,
        }
    }
}

impl From<AckLimit> for i64 {
    fn from(limit: AckLimit) -> Self {
        match limit {
            AckLimit::Unset => 0,
            AckLimit::Unlimited => -1,
            AckLimit::Max(max) => field::saturate(max),
        }
    }
}

policy! {
    /// Where in the stream a consumer starts.
    #[non_exhaustive]
    DeliverPolicy {
        /// At the oldest message.
        #[default]
        All = "all" | "undefined",
        /// At the newest message.
        Last = "last",
        /// After the newest message.
        New = "new",
        /// At `opt_start_seq`.
        ByStartSequence = "by_start_sequence",
        /// At the first message stored at or after `opt_start_time`.
        ByStartTime = "by_start_time",
        /// With the newest message of each subject.
        LastPerSubject = "last_per_subject",
    }
}

policy! {
    /// Which deliveries need an acknowledgement.
    #[non_exhaustive]
    AckPolicy {
        /// None does.
        #[default]
        None = "none",
        /// An acknowledgement covers every earlier delivery too.
        All = "all",
        /// Each needs its own.
        Explicit = "explicit",
        /// Answers to flow-control requests acknowledge.
        FlowControl = "flow_control",
    }
}

policy! {
    /// How fast stored messages are delivered.
    #[non_exhaustive]
    ReplayPolicy {
        /// As fast as they are taken.
        #[default]
        Instant = "instant",
        /// With the gaps that they arrived with.
        Original = "original",
    }
}

policy! {
    /// How the pulls of a priority group are ranked.
    #[non_exhaustive]
    PriorityPolicy {
        /// They are not.
        #[default]
        None = "none",
        /// A pull may ask to be served only when there is a backlog.
        Overflow = "overflow",
        /// One client gets everything until it goes away.
        PinnedClient = "pinned_client",
        /// Pulls with a lower number come first.
        Prioritized = "prioritized",
    }
}
