//! What an account's streams hold, tier by tier.

use gnatwire_jetstream_api::{StorageKind, StreamConfig, TierInfo};

use crate::rules::stream::MAX_REPLICAS;

/// The sums of an account's streams. Each stream counts once, however many replicas it has.
#[derive(Debug, Clone, Default)]
pub struct Figures([TierInfo; MAX_REPLICAS]);

impl Figures {
    /// Those of a single server, whose streams are all in the first tier.
    pub(crate) fn lone(tier: TierInfo) -> Self {
        let mut figures = Self::default();
        figures.0[0] = tier;
        figures
    }

    /// Counts a stream.
    pub fn add(&mut self, config: &StreamConfig, bytes: u64, consumers: u64) {
        let Some(tier) = self.0.get_mut(config.num_replicas.saturating_sub(1)) else { return };
        let (used, reserved) = match config.storage {
            StorageKind::Memory => (&mut tier.memory, &mut tier.reserved_memory),
            StorageKind::File => (&mut tier.storage, &mut tier.reserved_storage),
        };
        *used = used.saturating_add(bytes);
        *reserved = reserved.saturating_add(config.max_bytes.unwrap_or(0));
        tier.streams += 1;
        tier.consumers = tier.consumers.saturating_add(consumers as usize);
    }

    /// What the streams with so many `replicas` hold, in one replica each.
    pub(crate) fn bytes(&self, replicas: usize, storage: StorageKind) -> u64 {
        let tier = self.0.get(replicas.wrapping_sub(1));
        tier.map_or(0, |it| if storage == StorageKind::Memory { it.memory } else { it.storage })
    }

    /// The sums of the tiers that are `counted`, with the stored bytes of every replica.
    pub(crate) fn sum(&self, counted: impl Fn(usize) -> bool) -> TierInfo {
        let mut sum = TierInfo::default();
        for (replicas, tier) in (1..).zip(&self.0).filter(|(replicas, _)| counted(*replicas)) {
            for (sum, more) in [
                (&mut sum.memory, tier.memory.saturating_mul(replicas as u64)),
                (&mut sum.storage, tier.storage.saturating_mul(replicas as u64)),
                (&mut sum.reserved_memory, tier.reserved_memory),
                (&mut sum.reserved_storage, tier.reserved_storage),
            ] {
                *sum = sum.saturating_add(more);
            }
            sum.streams += tier.streams;
            sum.consumers = sum.consumers.saturating_add(tier.consumers);
        }
        sum
    }
}
