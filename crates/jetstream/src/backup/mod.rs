//! Backups and restores: a stream as an archive, sent or received in chunks.
//!
//! | File | Job |
//! |---|---|
//! | `record`, `framing` | The archive's format |
//! | `sending`, `receiving` | The two protocols |
//! | `rebuild` | Making a log of an archive, out of sight until it is known to be whole |
//! | `transfer` | Running either on the pool |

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
