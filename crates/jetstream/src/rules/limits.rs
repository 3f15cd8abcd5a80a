use std::time::Duration;

/// Server-wide ceilings on what streams and consumers may ask for: the `limits` block of
/// `jetstream` in a config file. `None` is no ceiling.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The highest number that a consumer's `max_ack_pending` may be. It lowers the default too.
    pub max_ack_pending: Option<u64>,
    /// The highest `max_batch` of a pull consumer, and its default.
    pub max_request_batch: Option<u64>,
    /// The longest `duplicate_window` of a stream. It shortens the default too.
    pub duplicate_window: Option<Duration>,
    /// Bounds on the atomic batches that wait for their commit.
    pub batch: BatchLimits,
}

/// Bounds on the atomic batches that wait for their commit, in memory.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchLimits {
    /// The most for one stream. 50.
    pub max_inflight_per_stream: u64,
    /// The most for the server. 1,000.
    pub max_inflight_total: u64,
    /// The most messages in one. 1,000.
    pub max_msgs: u64,
    /// How long a batch, atomic or fast, may go without a message. 10 seconds.
    pub timeout: Duration,
}

impl Default for BatchLimits {
    fn default() -> Self {
        let timeout = Duration::from_secs(10);
        Self { max_inflight_per_stream: 50, max_inflight_total: 1000, max_msgs: 1000, timeout }
    }
}
