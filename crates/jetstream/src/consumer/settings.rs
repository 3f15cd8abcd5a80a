//! A consumer's config, with what is worked out from it once.

use std::time::Duration;

use gnatwire_jetstream_api::{
    AckPolicy, ApiError, ConsumerConfig, ErrorCode, Retention, StreamConfig,
};
use gnatwire_store::Time;
use gnatwire_subject::Filter;
use jiff::Timestamp;

use super::clock;
use super::extensions::Extensions;
use super::limits::MAX_PENDING;
use crate::rules;

#[derive(Debug)]
pub(super) struct Settings {
    pub config: ConsumerConfig,
    /// Empty means every message.
    pub filters: Vec<Filter>,
    pub extensions: Extensions,
    pub max_pending: usize,
    pub sample_percent: u64,
    /// In the past, unless it is paused.
    pub pause_until: Time,
}

impl Settings {
    pub(super) fn new(config: ConsumerConfig) -> Result<Self, ApiError> {
        let max_pending = config.max_ack_pending.get().and_then(|max| max.try_into().ok());
        let filters = config.filters().map(Filter::new).collect::<Result<_, _>>();
        Ok(Self {
            filters: filters.map_err(|error| ErrorCode::ConsumerCreate.with(error))?,
            extensions: Extensions::read(&config)?,
            max_pending: max_pending.unwrap_or(usize::MAX).min(MAX_PENDING),
            sample_percent: config.sample_percent().unwrap_or(0),
            pause_until: config.pause_until.map(clock::time).unwrap_or_default(),
            config,
        })
    }

    pub(super) fn set_pause(&mut self, until: Option<Timestamp>) {
        self.config.pause_until = until;
        rules::consumer::refresh_metadata(&mut self.config);
        self.pause_until = until.map(clock::time).unwrap_or_default();
    }

    pub(super) fn needs_acks(&self) -> bool {
        self.config.ack_policy != AckPolicy::None
    }

    /// Whether an ack covers every earlier message too.
    pub(super) fn acks_all(&self) -> bool {
        matches!(self.config.ack_policy, AckPolicy::All | AckPolicy::FlowControl)
    }

    pub(super) fn feeds_direct_mirror(&self) -> bool {
        self.config.sourcing && self.config.metadata.contains_key(super::MIRROR_DIRECT)
    }

    /// How long the receiver has to acknowledge a message's first, second or later delivery.
    pub(super) fn wait(&self, deliveries: u64) -> Duration {
        let backoff = &self.config.backoff;
        let step = usize::try_from(deliveries.saturating_sub(1)).ok().and_then(|n| backoff.get(n));
        step.or(backoff.last()).copied().or(self.config.ack_wait).unwrap_or(Duration::MAX)
    }

    /// Whether a message that has been delivered so often may not be delivered again.
    pub(super) fn is_last_delivery(&self, deliveries: u64) -> bool {
        self.config.max_deliver.is_some_and(|max| deliveries >= max)
    }

    /// Whether a message might never come again if this delivery of it were lost.
    #[inline]
    pub(super) fn is_final(&self, deliveries: u64) -> bool {
        self.config.ack_policy != AckPolicy::Explicit || self.is_last_delivery(deliveries)
    }

    pub(super) fn matches(&self, subject: &[u8]) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| filter.matches(subject))
    }

    pub(super) fn overlaps(&self, other: &Filter) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| filter.overlaps(other))
    }

    pub(super) fn is_within(&self, other: &Filter) -> bool {
        !self.filters.is_empty() && self.filters.iter().all(|filter| filter.is_subset_of(other))
    }

    /// Whether this is an ordered consumer or the like: its client makes another if it goes, and
    /// no message is kept for its sake. With replicas it has to outlive a change of leader, which its
    /// client would take many seconds to notice; a mirror or source notices soon.
    pub(super) fn is_disposable(&self, stream: &StreamConfig) -> bool {
        !self.config.is_durable()
            && !self.needs_acks()
            && stream.retention == Retention::Limits
            && (self.config.direct || (self.config.mem_storage && stream.num_replicas <= 1))
    }
}
