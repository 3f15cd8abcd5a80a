//! How long a link waits for a receiver that is falling behind.
//!
//! A link carries many publishers and accounts, so one slow receiver must not set its pace: the
//! others would wait, and the peer's queue would overflow. It pauses only once for each [`STRIDE`]
//! that it reads. That helps a receiver which takes about 100 MB a second; a slower one is dropped.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use gnatwire_core::routing::Stall;
use tokio::time::{Timeout, timeout};

const PAUSE: Duration = Duration::from_millis(10);
const STRIDE: usize = 1 << 20;

type Relief = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Default)]
pub(super) struct Patience {
    /// The bytes to be read before the next pause.
    owed: usize,
    pause: Option<Pin<Box<Timeout<Relief>>>>,
}

impl Patience {
    /// Notes that `len` bytes were routed, and that a receiver may have asked for a pause.
    #[inline]
    pub(super) fn routed(&mut self, len: usize, stall: Option<Stall>) {
        self.owed = self.owed.saturating_sub(len);
        if let Some(stall) = stall.filter(|_| self.owed == 0) {
            self.owed = STRIDE;
            self.pause = Some(Box::pin(timeout(PAUSE, Box::pin(stall.wait()) as Relief)));
        }
    }

    pub(super) fn is_pausing(&self) -> bool {
        self.pause.is_some()
    }

    /// Pending during a pause.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(pause) = &mut self.pause {
            // Running out of time is as good an end as relief.
            let _ = ready!(pause.as_mut().poll(cx));
            self.pause = None;
        }
        Poll::Ready(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use gnatwire_core::routing::{Fill, Pressure};
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_receiver_that_never_catches_up_costs_one_pause_for_each_stride() {
        let (mut patience, mut pressure) = (Patience::default(), Pressure::default());
        let start = Instant::now();
        for _ in 0..8 * 64 {
            patience.routed(STRIDE / 64, pressure.insist(Fill::High));
            poll_fn(|cx| patience.poll(cx)).await;
        }
        assert_eq!(start.elapsed(), 8 * PAUSE);
    }
}
