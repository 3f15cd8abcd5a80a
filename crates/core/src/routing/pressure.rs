//! Back-pressure from a receiver that is falling behind.
//!
//! An episode starts when a receiver's queue is three quarters full and ends when it is half empty.
//! During it, publishers pause after each batch, and so trickle at a few megabytes a second at most.
//! An episode that outlasts `max_stall` holds nobody up any more: the queue runs to its limit, and the
//! receiver is dropped. So a subscriber can hold its publishers to its own pace only if it clears a
//! quarter of its queue in that time.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

/// The pause for each `BYTES_PER_PAUSE` that a batch gave the receiver. Publishers go on between
/// pauses, so their other subscribers and their own pings are only delayed.
const PAUSE: Duration = Duration::from_millis(10);
const BYTES_PER_PAUSE: u64 = 64 << 10;
const MOST_PAUSES: u64 = 25;

/// A request that a publisher pause, for a receiver that is falling behind.
#[derive(Debug)]
pub struct Stall {
    relieved: CancellationToken,
    /// The longest wait, unless the receiver insists.
    pause: Option<Duration>,
}

impl Stall {
    /// Waits until the receiver has caught up or is gone. For a subscriber, that is 10 ms at most for
    /// each 64 KiB that it was just given, and never over a quarter of a second.
    pub async fn wait(self) {
        // Running out of time is as good an end as relief.
        let _ = timeout(self.pause.unwrap_or(Duration::MAX), self.relieved.cancelled()).await;
    }

    /// Whether the receiver has caught up or is gone, for a publisher that cannot wait.
    pub fn is_over(&self) -> bool {
        self.relieved.is_cancelled()
    }

    /// Fits the pause to a batch of `bytes`.
    pub(super) fn fitted(mut self, bytes: u64) -> Self {
        let pauses = bytes.div_ceil(BYTES_PER_PAUSE).clamp(1, MOST_PAUSES);
        self.pause = self.pause.map(|pause| pause * pauses as u32);
        self
    }

    /// Whichever holds longer.
    pub fn longer(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).max_by_key(|stall| stall.pause.unwrap_or(Duration::MAX))
    }
}

/// How full a queue is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fill {
    /// Half or less.
    Low,
    /// Under three quarters.
    Middling,
    /// Up to its limit.
    High,
    /// Beyond its limit.
    Over,
}

impl Fill {
    /// The fill of a queue that holds `len`, and may hold `limit`.
    #[inline]
    pub fn of(len: usize, limit: usize) -> Self {
        if len <= limit / 2 {
            Self::Low
        } else if len > limit {
            Self::Over
        } else if len < limit - limit / 4 {
            Self::Middling
        } else {
            Self::High
        }
    }
}

/// The episode that a queue is in, if any. It lives under the queue's own lock.
#[derive(Debug, Default)]
pub struct Pressure(Option<Episode>);

#[derive(Debug)]
struct Episode {
    started: Instant,
    relieved: CancellationToken,
}

impl Pressure {
    /// Notes that a subscriber's queue grew, and says whether its publisher should pause.
    #[inline]
    pub(crate) fn grew(&mut self, fill: Fill, max_stall: Duration) -> Option<Stall> {
        let episode = self.episode(fill).filter(|episode| episode.started.elapsed() < max_stall)?;
        Some(Stall { relieved: episode.relieved.clone(), pause: Some(PAUSE) })
    }

    /// As [`grew`](Self::grew), for a receiver that must never be dropped, such as a stream. Its
    /// stall holds a publisher until the episode ends, however long that takes.
    #[inline]
    pub fn insist(&mut self, fill: Fill) -> Option<Stall> {
        Some(Stall { relieved: self.episode(fill)?.relieved.clone(), pause: None })
    }

    /// Notes that the queue shrank.
    #[inline]
    pub fn shrank(&mut self, fill: Fill) {
        if fill == Fill::Low {
            self.0 = None;
        }
    }

    #[inline]
    fn episode(&mut self, fill: Fill) -> Option<&Episode> {
        if fill >= Fill::High && self.0.is_none() {
            self.0 = Some(Episode { started: Instant::now(), relieved: CancellationToken::new() });
        }
        self.0.as_ref()
    }
}

impl Drop for Episode {
    fn drop(&mut self) {
        self.relieved.cancel();
    }
}
