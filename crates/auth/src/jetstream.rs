//! What an operator allows each account of JetStream.

use std::collections::BTreeMap;

use crate::jwt::claims::{AccountLimits, Tier};

/// The JetStream limits in an account's JWT.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JetStreamLimits {
    /// One set for all the account's streams.
    Untiered(TierLimits),
    /// One set for each number of replicas: tier `R3` is under 3. A stream whose number has
    /// none is not allowed.
    Tiered(BTreeMap<u8, TierLimits>),
}

/// Limits on a set of streams. `None` is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TierLimits {
    /// Bytes in memory streams.
    pub max_memory: Option<u64>,
    /// Bytes in file streams.
    pub max_storage: Option<u64>,
    /// Streams.
    pub max_streams: Option<u64>,
    /// Consumers of each stream.
    pub max_consumers: Option<u64>,
    /// The highest `max_ack_pending` of a consumer.
    pub max_ack_pending: Option<u64>,
    /// The highest `max_bytes` of a memory stream.
    pub memory_max_stream_bytes: Option<u64>,
    /// The highest `max_bytes` of a file stream.
    pub storage_max_stream_bytes: Option<u64>,
    /// Whether every stream must set `max_bytes`.
    pub max_bytes_required: bool,
}

impl JetStreamLimits {
    /// `None` if the account has no JetStream.
    pub(crate) fn claimed(limits: &AccountLimits) -> Result<Option<Self>, &'static str> {
        let untiered = TierLimits::claimed(&limits.jetstream);
        if limits.tiered_limits.is_empty() {
            return Ok(untiered.map(Self::Untiered));
        }
        if untiered.is_some() {
            return Err("it has JetStream limits both with and without tiers");
        }
        let tiers: BTreeMap<_, _> = limits
            .tiered_limits
            .iter()
            .filter_map(|(name, tier)| {
                Some((name.strip_prefix('R')?.parse().ok()?, TierLimits::claimed(tier)?))
            })
            .collect();
        Ok((!tiers.is_empty()).then_some(Self::Tiered(tiers)))
    }
}

impl TierLimits {
    fn claimed(tier: &Tier) -> Option<Self> {
        // Zero means none at all for the two stores, and no limit for the rest.
        let positive = |claim: i64| u64::try_from(claim).ok().filter(|&limit| limit > 0);
        (tier.mem_storage != 0 || tier.disk_storage != 0).then(|| Self {
            max_memory: tier.mem_storage.try_into().ok(),
            max_storage: tier.disk_storage.try_into().ok(),
            max_streams: positive(tier.streams),
            max_consumers: positive(tier.consumer),
            max_ack_pending: positive(tier.max_ack_pending),
            memory_max_stream_bytes: positive(tier.mem_max_stream_bytes),
            storage_max_stream_bytes: positive(tier.disk_max_stream_bytes),
            max_bytes_required: tier.max_bytes_required,
        })
    }
}
