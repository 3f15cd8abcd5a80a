//! Back-pressure from a receiver that is falling behind.
//!
//! An episode starts when a receiver's queue is three quarters full and ends when it is half empty.
//! During it, publishers pause briefly after each batch, so a subscriber that is merely slower than
//! its publisher loses nothing. An episode that outlasts `max_stall` holds nobody up any more: the
//! queue runs to its limit, and the receiver is dropped.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// The longest single pause. Publishers trickle on between pauses, so their other subscribers and
/// their own pings are delayed by no more than this.
const PAUSE: Duration = Duration::from_millis(10);

/// A request that a publisher pause, for a receiver that is falling behind.
#[derive(Debug)]
pub struct Stall {
    relieved: CancellationToken,
}

impl Stall {
    /// Waits until the receiver has caught up or is gone, but for 10 ms at most.
    pub async fn wait(self) {
        // Running out of time is as good an end as relief.
        let _ = tokio::time::timeout(PAUSE, self.relieved.cancelled()).await;
    }
}

/// How full a queue is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fill {
    Low,
    Middling,
    High,
    Over,
}

impl Fill {
    #[inline]
    pub(crate) fn of(len: usize, limit: usize) -> Self {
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

/// The episode that a queue is in, if any.
#[derive(Debug, Default)]
pub(crate) struct Pressure(Option<Episode>);

#[derive(Debug)]
struct Episode {
    started: Instant,
    relieved: CancellationToken,
}

impl Pressure {
    /// Notes that the queue grew, and says whether its publisher should pause.
    #[inline]
    pub(crate) fn grew(&mut self, fill: Fill, max_stall: Duration) -> Option<Stall> {
        if fill < Fill::High && self.0.is_none() {
            return None;
        }
        let now = Instant::now();
        let episode = self
            .0
            .get_or_insert_with(|| Episode { started: now, relieved: CancellationToken::new() });
        (now - episode.started < max_stall).then(|| Stall { relieved: episode.relieved.clone() })
    }

    /// Notes that the queue shrank.
    #[inline]
    pub(crate) fn shrank(&mut self, fill: Fill) {
        if fill == Fill::Low
            && let Some(episode) = self.0.take()
        {
            episode.relieved.cancel();
        }
    }
}
