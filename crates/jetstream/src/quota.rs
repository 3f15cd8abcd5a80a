//! What an account may use of JetStream.

use std::collections::BTreeMap;

use gnatwire_jetstream_api::{AccountLimits, StorageKind};

/// What an account may use of JetStream. The default is whatever the server has.
///
/// A `max_memory` or `max_storage` of 0 allows no stream of that kind. Any other limit of 0 is none.
///
/// ```
/// use gnatwire_jetstream::{AccountLimits, Options};
///
/// let mut limits = AccountLimits::default();
/// (limits.max_storage, limits.max_streams) = (Some(1 << 30), Some(10));
/// let options = Options::temporary().account("shop", limits).account("lab", AccountLimits::default());
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quota {
    /// One set of limits for all of its streams.
    Flat(AccountLimits),
    /// A set of limits for the streams with each number of replicas: 1 is the tier `R1`. A stream
    /// for which there is no tier is refused.
    Tiered(BTreeMap<u8, AccountLimits>),
}

impl Quota {
    /// The limits for streams with so many `replicas`.
    pub(crate) fn tier(&self, replicas: usize) -> Option<&AccountLimits> {
        match self {
            Self::Flat(limits) => Some(limits),
            Self::Tiered(tiers) => tiers.get(&replicas.try_into().ok()?),
        }
    }

    /// Whether it has any limit on stored bytes.
    pub(crate) fn limits_bytes(&self) -> bool {
        let limits = |it: &AccountLimits| it.max_memory.or(it.max_storage).is_some();
        match self {
            Self::Flat(flat) => limits(flat),
            Self::Tiered(tiers) => tiers.values().any(limits),
        }
    }

    /// The bytes of `storage` that the server sets aside for it.
    pub(crate) fn claim(&self, storage: StorageKind) -> u64 {
        let claim = |limits| max_bytes(limits, storage).unwrap_or(0);
        match self {
            Self::Flat(limits) => claim(limits),
            Self::Tiered(tiers) => tiers.values().map(claim).fold(0, u64::saturating_add),
        }
    }
}

impl Default for Quota {
    fn default() -> Self {
        Self::Flat(AccountLimits::default())
    }
}

impl From<AccountLimits> for Quota {
    fn from(limits: AccountLimits) -> Self {
        Self::Flat(limits)
    }
}

/// The limit for all streams on `storage` together.
pub(crate) fn max_bytes(limits: &AccountLimits, storage: StorageKind) -> Option<u64> {
    if storage == StorageKind::Memory { limits.max_memory } else { limits.max_storage }
}
