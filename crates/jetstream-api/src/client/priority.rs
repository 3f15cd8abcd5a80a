//! Where a reader stands in a consumer's priority group.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Consumer;
use crate::{ConsumerConfig, PullRequest};

/// When a reader's pulls are served, among those of a [priority group](ConsumerConfig::priority_group).
///
/// ```
/// use gnatwire_jetstream_api::client::{Fetch, Priority};
/// use gnatwire_jetstream_api::{ConsumerConfig, PriorityPolicy};
/// # use gnatwire_jetstream_api::StreamConfig;
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
/// # fn main() { with_jetstream!(jetstream, {
/// # let jobs = jetstream.create_stream(StreamConfig::new("jobs")).await?;
/// # jetstream.publish("jobs", "resize").await?.await?;
///
/// let config = ConsumerConfig::durable("workers").priority_group("all", PriorityPolicy::Overflow);
/// let workers = jobs.create_consumer(config).await?;
/// let reserve = workers.with_priority(Priority::new().min_pending(100));
/// assert!(reserve.fetch(Fetch::new(10)).await?.next().await.is_none());
/// assert!(workers.fetch(Fetch::new(10)).await?.next().await.is_some());
/// # }) }
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Priority {
    group: Option<String>,
    rank: u8,
    min_pending: Option<u64>,
    min_ack_pending: Option<u64>,
}

impl Priority {
    /// In the consumer's first group, with no condition.
    pub fn new() -> Self {
        Self::default()
    }

    /// In this group.
    pub fn group(self, name: impl Into<String>) -> Self {
        Self { group: Some(name.into()), ..self }
    }

    /// With the policy `Prioritized`: only when no pull of a lower rank, from 0 to 9, is waiting.
    pub fn rank(self, rank: u8) -> Self {
        Self { rank, ..self }
    }

    /// With the policy `Overflow`: while so many messages are undelivered.
    pub fn min_pending(self, messages: u64) -> Self {
        Self { min_pending: Some(messages), ..self }
    }

    /// With the policy `Overflow`: while so many messages are unacknowledged.
    pub fn min_ack_pending(self, messages: u64) -> Self {
        Self { min_ack_pending: Some(messages), ..self }
    }
}

/// A reader's priority, and the pin that it has been given. Clones of a handle share it.
#[derive(Debug, Default)]
pub(super) struct Standing {
    priority: Priority,
    pub pin: Mutex<Option<String>>,
}

impl Standing {
    pub(super) fn apply(&self, config: &ConsumerConfig, pull: &mut PullRequest) {
        let Priority { group, rank, min_pending, min_ack_pending } = &self.priority;
        pull.group = group.as_ref().or(config.priority_groups.first()).cloned();
        (pull.priority, pull.id) = ((*rank).into(), self.pin.lock().clone());
        (pull.min_pending, pull.min_ack_pending) = (*min_pending, *min_ack_pending);
    }
}

impl Consumer {
    /// A handle whose pulls have this priority. Where the consumer pins, a handle and its clones are
    /// one client, and this is another.
    #[must_use]
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { standing: Arc::new(Standing { priority, pin: Mutex::default() }), ..self.clone() }
    }
}
