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
}
