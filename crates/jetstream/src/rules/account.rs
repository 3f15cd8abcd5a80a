//! What an account's limits allow. Among its counts, and its sizes of one stream, 0 is no limit.

use gnatwire_jetstream_api::{
    AccountLimits, AckLimit, AckPolicy, ApiError, ConsumerConfig, ErrorCode, StorageKind,
    StreamConfig,
};

use super::{Limits, ceiling};
use crate::quota::max_bytes;

/// The most streams in an account, whatever its limits.
const MAX_STREAMS: u64 = 100_000;

/// What a stream, new or changed, has to fit beside.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Holdings {
    /// The account's streams.
    pub streams: u64,
    /// The sum of the `max_bytes` of those on the same kind of storage.
    pub reserved: u64,
    /// The same sum for all accounts, and the server's limit for it.
    pub server_reserved: u64,
    pub server_limit: u64,
}

/// Checks what does not depend on the account's other streams.
pub(crate) fn check_size(config: &StreamConfig, limits: &AccountLimits) -> Result<(), ErrorCode> {
    let most = match config.storage {
        StorageKind::Memory => limits.memory_max_stream_bytes,
        StorageKind::File => limits.storage_max_stream_bytes,
    };
    match (config.max_bytes, ceiling(most)) {
        (None, _) if limits.max_bytes_required => Err(ErrorCode::StreamMaxBytesRequired),
        (Some(bytes), Some(most)) if bytes > most => Err(ErrorCode::StreamMaxStreamBytesExceeded),
        _ => Ok(()),
    }
}

/// Checks that there is room for a new stream, or for what an update adds to the `old` one. So an
/// account that is over its limits can still shrink its streams.
pub(crate) fn check_room(
    config: &StreamConfig,
    old: Option<&StreamConfig>,
    limits: &AccountLimits,
    held: Holdings,
) -> Result<(), ErrorCode> {
    if old.is_none()
        && held.streams >= ceiling(limits.max_streams).unwrap_or(u64::MAX).min(MAX_STREAMS)
    {
        return Err(ErrorCode::MaximumStreamsLimit);
    }
    if ceiling(limits.max_consumers).is_some_and(|most| config.max_consumers > Some(most)) {
        return Err(ErrorCode::MaximumConsumersLimit);
    }
    let had = old.and_then(|old| old.max_bytes).unwrap_or(0);
    let more = config.max_bytes.unwrap_or(0).saturating_sub(had);
    // A new stream without `max_bytes` reserves nothing, but needs a byte that nobody has reserved.
    let needed = more.max(old.is_none().into());
    let most = max_bytes(limits, config.storage).unwrap_or(u64::MAX);
    let is_over = (needed > 0 && held.reserved.saturating_add(needed) > most)
        || (more > 0 && held.server_reserved.saturating_add(more) > held.server_limit)
        || (old.is_none() && held.server_limit == 0);
    match config.storage {
        _ if !is_over => Ok(()),
        StorageKind::Memory => Err(ErrorCode::MemoryResourcesExceeded),
        StorageKind::File => Err(ErrorCode::StorageResourcesExceeded),
    }
}

/// [`consumer::admit`](super::consumer::admit), under the account's limits as well as the server's.
pub(crate) fn admit_consumer(
    config: ConsumerConfig,
    stream: &StreamConfig,
    (server, account): (&Limits, &AccountLimits),
    pedantic: bool,
) -> Result<ConsumerConfig, ApiError> {
    let most = ceiling(account.max_ack_pending);
    let max_ack_pending = most.into_iter().chain(ceiling(server.max_ack_pending)).min();
    let limits = Limits { max_ack_pending, ..server.clone() };
    let mut config = super::consumer::admit(config, stream, &limits, pedantic)?;
    // To ask for no limit is to ask for all that the account may have.
    if let Some(most) = most.and(max_ack_pending)
        && config.max_ack_pending == AckLimit::Unlimited
        && config.ack_policy != AckPolicy::None
    {
        if pedantic {
            return Err(ErrorCode::ConsumerMaxPendingAckExcess.with(most));
        }
        config.max_ack_pending = AckLimit::Max(most);
    }
    Ok(config)
}

/// The most consumers that a stream may have.
pub(crate) fn max_consumers(stream: &StreamConfig, limits: &AccountLimits) -> Option<u64> {
    stream.max_consumers.into_iter().chain(ceiling(limits.max_consumers)).min()
}
