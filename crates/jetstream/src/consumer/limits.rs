//! The bounds on everything that a client can make consumers hold or do.

use std::time::Duration;

/// Consumers of one stream, whatever `max_consumers` allows.
pub(super) const MAX_CONSUMERS: usize = 100_000;

/// Unacknowledged deliveries of one consumer, whatever `max_ack_pending` allows. Each takes 56
/// bytes. At the limit nothing new is delivered.
pub(super) const MAX_PENDING: usize = 10_000_000;

/// Messages that one consumer remembers as having used up `max_deliver`. Past that the oldest is
/// forgotten: it stays in the stream, but no longer on this consumer's account.
pub(super) const MAX_EXHAUSTED: usize = 1_000_000;

/// Waiting pulls of one consumer, whatever `max_waiting` allows.
pub(super) const MAX_WAITING: usize = 65_536;

/// Ack waits that one consumer ends in one step; the others follow in the next.
pub(super) const MAX_LAPSES_PER_STEP: usize = 4096;

/// The bytes of a `+TERM` reason that its advisory repeats.
pub(super) const MAX_REASON_BYTES: usize = 1024;

/// Heartbeats come no more often than this.
pub(super) const MIN_HEARTBEAT: Duration = Duration::from_millis(1);

/// A consumer lives at least this long without a client, so that one can reach it.
pub(super) const MIN_INACTIVITY: Duration = Duration::from_millis(100);

/// A push consumer whose subscriber is behind looks again after this long.
pub(super) const BACKLOG_WAIT: Duration = Duration::from_millis(10);

/// Messages that an ordered-by-key consumer holds back because their keys are busy. At the limit it
/// looks no further ahead.
pub(super) const MAX_PARKED: usize = 65_536;

/// The last token of a subject that can be part of its key.
pub(super) const MAX_KEY_POSITION: usize = 64;

/// The length of a dead letter prefix.
pub(super) const MAX_PREFIX_BYTES: usize = 256;

/// While so many dead letters of a consumer wait, whatever `max_ack_pending` allows, it delivers
/// nothing new.
pub(super) const MAX_LETTERS: usize = 65_536;

/// Dead letters of one consumer that are on their way at once. Part of the format.
pub(super) const LETTER_SLOTS: usize = 256;

/// The bytes of a `+TERM` reason that a dead letter repeats.
pub(super) const MAX_LETTER_REASON_BYTES: usize = 256;

/// How often one message can become a dead letter. Consumers that read each other's letters would
/// otherwise multiply them without end.
pub(super) const MAX_LETTER_HOPS: u64 = 4;

/// Consumers whose last dead letters a stream remembers, at 16 bytes a slot. Past that it forgets
/// the one that has been quiet longest.
pub(super) const MAX_LETTER_SOURCES: usize = 10_000;

/// Deliveries are logged as ranges and replayed one by one, so each counts as this many bytes of log.
/// That bounds a restart to about half a million of them.
pub(super) const DELIVERY_REPLAY_COST: u64 = 64;

/// Consumers of one stream that feed other streams and are not listed. `max_consumers` does not
/// count them.
pub(super) const MAX_DIRECT: usize = 10_000;
