//! Backups and restores: a stream as an archive, sent or received in chunks.
//!
//! | File | Job |
//! |---|---|
//! | `record`, `framing` | The archive's format |
//! | `sending`, `receiving` | The two protocols |
//! | `rebuild` | Making a log of an archive, out of sight until it is known to be whole |//! | `claim` | Holding that to the limits on storage |

//! | `transfer` | Running either on the pool |

mod claim;
mod framing;
mod rebuild;
mod receiving;
mod record;
mod sending;
mod transfer;

pub(crate) use receiving::{Restores, begin_restore};
pub(crate) use record::{MAX_RECORD, MAX_STATE, Record};
pub(crate) use sending::begin_backup;
pub(crate) use transfer::Transfers;

/// How long either side may be silent.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

/// Whether new messages replace old ones, so that a backup has to follow the stream to its end.
pub(crate) fn replaces(config: &gnatwire_jetstream_api::StreamConfig) -> bool {
    config.max_msgs_per_subject.is_some() || config.allow_rollup
}

/// The most that a backup of a stream of so many `bytes` reads before it gives up.
pub(crate) fn most_read(bytes: u64) -> u64 {
    bytes.saturating_mul(4).saturating_add(1 << 30)
}
