//! Keeps what strangers can cause from flooding the log.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(1);
const LINES_PER_WINDOW: u32 = 20;

/// When the window began, and how many lines it has had.
#[derive(Default)]
pub(crate) struct LogBudget(Mutex<Option<(Instant, u32)>>);

impl LogBudget {
    /// Whether one more line may be logged now.
    pub(crate) fn admits(&self) -> bool {
        let (now, mut window) = (Instant::now(), self.0.lock());
        window.take_if(|(began, _)| now - *began >= WINDOW);
        let (_, lines) = window.get_or_insert((now, 0));
        *lines = lines.saturating_add(1);
        *lines <= LINES_PER_WINDOW
    }
}
