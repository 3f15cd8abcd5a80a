//! Histograms of how long batches take. Each batch costs two atomic additions.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The upper bounds of the buckets, in microseconds.
const BOUNDS: [u64; 16] = [
    100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000,
];

#[derive(Debug, Default)]
pub(crate) struct Meter {
    /// The last is for all that is beyond the bounds.
    buckets: [AtomicU64; BOUNDS.len() + 1],
    nanoseconds: AtomicU64,
}

/// How long something has taken, each time since the start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latencies {
    /// For each of some durations, in ascending order, how often it took no longer.
    pub within: Vec<(Duration, u64)>,
    /// How often it was measured.
    pub count: u64,
    /// The sum of those times.
    pub total: Duration,
}

impl Meter {
    pub(super) fn record(&self, time: Duration) {
        let bucket = BOUNDS.partition_point(|&bound| Duration::from_micros(bound) < time);
        self.buckets[bucket].fetch_add(1, Relaxed);
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub(crate) fn read(&self) -> Latencies {
        let mut read = Latencies {
            total: Duration::from_nanos(self.nanoseconds.load(Relaxed)),
            ..Latencies::default()
        };
        for (at, bucket) in self.buckets.iter().enumerate() {
            read.count += bucket.load(Relaxed);
            read.within
                .extend(BOUNDS.get(at).map(|&bound| (Duration::from_micros(bound), read.count)));
        }
        read
    }
}
