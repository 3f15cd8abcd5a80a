//! The names of JetStream's headers.

/// Publish: a repeat of this id within the duplicate window is not stored.
pub const MSG_ID: &str = "Nats-Msg-Id";
/// Publish: store only in the stream of this name.
pub const EXPECTED_STREAM: &str = "Nats-Expected-Stream";
/// Publish: store only if this is the stream's last sequence.
pub const EXPECTED_LAST_SEQUENCE: &str = "Nats-Expected-Last-Sequence";
/// Publish: store only if the last message had this id.
pub const EXPECTED_LAST_MSG_ID: &str = "Nats-Expected-Last-Msg-Id";
/// Publish: store only if this is the subject's last sequence, or 0 and it has none.
pub const EXPECTED_LAST_SUBJECT_SEQUENCE: &str = "Nats-Expected-Last-Subject-Sequence";
/// Publish: the filter to look at for [`EXPECTED_LAST_SUBJECT_SEQUENCE`].
pub const EXPECTED_LAST_SUBJECT_SEQUENCE_SUBJECT: &str =
    "Nats-Expected-Last-Subject-Sequence-Subject";
/// Publish: replace the earlier messages of the subject (`sub`) or the stream (`all`).
pub const ROLLUP: &str = "Nats-Rollup";
/// Publish: the message's lifetime.
pub const TTL: &str = "Nats-TTL";
/// Marker: why the subject's last message went.
pub const MARKER_REASON: &str = "Nats-Marker-Reason";
/// Publish: what to add to a counter.
pub const INCR: &str = "Nats-Incr";
/// Publish: the atomic batch that the message is in.
pub const BATCH_ID: &str = "Nats-Batch-Id";
/// Publish: the message's place in its batch.
pub const BATCH_SEQUENCE: &str = "Nats-Batch-Sequence";
/// Publish: the batch ends here.
pub const BATCH_COMMIT: &str = "Nats-Batch-Commit";
/// Publish: when to produce messages from this one.
pub const SCHEDULE: &str = "Nats-Schedule";
/// Publish: the subject of the messages that a schedule produces.
pub const SCHEDULE_TARGET: &str = "Nats-Schedule-Target";
/// Publish: the subject whose last message a schedule sends in place of its own.
pub const SCHEDULE_SOURCE: &str = "Nats-Schedule-Source";
/// Publish: the lifetime of the messages that a schedule produces.
pub const SCHEDULE_TTL: &str = "Nats-Schedule-TTL";
/// Publish: the zone in which a cron schedule is read.
pub const SCHEDULE_TIME_ZONE: &str = "Nats-Schedule-Time-Zone";
/// Publish: `sub`, if each message that a schedule produces replaces the last.
pub const SCHEDULE_ROLLUP: &str = "Nats-Schedule-Rollup";
/// A scheduled message: the subject of its schedule. On a publish, the schedule that it ends.
pub const SCHEDULER: &str = "Nats-Scheduler";
/// A scheduled message: when the next is due, or `purge` if the schedule has ended.
pub const SCHEDULE_NEXT: &str = "Nats-Schedule-Next";
/// A sourced message: its stream, sequence, filters, destinations and subject there.
pub const STREAM_SOURCE: &str = "Nats-Stream-Source";
/// A counter: what each of its sources has added, as JSON.
pub const COUNTER_SOURCES: &str = "Nats-Counter-Sources";
/// A delivery to a pinned client: the id that its pulls must give.
pub const PIN_ID: &str = "Nats-Pin-Id";
/// Any request: refuse it if the server's API level is lower.
pub const REQUIRED_API_LEVEL: &str = "Nats-Required-Api-Level";
/// Direct get and republish: the stream.
pub const STREAM: &str = "Nats-Stream";
/// Direct get and republish: the stored subject.
pub const SUBJECT: &str = "Nats-Subject";
/// Direct get and republish: the message's sequence.
pub const SEQUENCE: &str = "Nats-Sequence";
/// Direct get and republish: when the message was stored.
pub const TIME_STAMP: &str = "Nats-Time-Stamp";
/// Republish: the subject's previous sequence. Batched get: the previous one sent.
pub const LAST_SEQUENCE: &str = "Nats-Last-Sequence";
/// Batched get: how many more messages match.
pub const NUM_PENDING: &str = "Nats-Num-Pending";
/// Batched get: the sequence at which the subjects were read.
pub const UP_TO_SEQUENCE: &str = "Nats-UpTo-Sequence";
/// Headers only: the size of the payload that was left out.
pub const MSG_SIZE: &str = "Nats-Msg-Size";
/// Heartbeat: the last delivery's consumer sequence.
pub const LAST_CONSUMER: &str = "Nats-Last-Consumer";
/// Heartbeat: the last delivery's stream sequence.
pub const LAST_STREAM: &str = "Nats-Last-Stream";
/// Heartbeat: the flow-control subject that has yet to be answered.
pub const CONSUMER_STALLED: &str = "Nats-Consumer-Stalled";
/// End of a pull: the messages that it did not get.
pub const PENDING_MESSAGES: &str = "Nats-Pending-Messages";
/// End of a pull: the bytes that it did not get.
pub const PENDING_BYTES: &str = "Nats-Pending-Bytes";
