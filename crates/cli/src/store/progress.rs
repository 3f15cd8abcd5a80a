//! A progress bar on standard error, if that is a terminal.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

const WIDTH: usize = 40;
const INTERVAL: Duration = Duration::from_millis(100);

/// Dropping it clears its line.
pub(super) struct Progress {
    is_shown: bool,
    due: Instant,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self { is_shown: stderr().is_terminal(), due: Instant::now() }
    }

    pub(super) fn show(&mut self, done: u64, total: u64) {
        if self.is_shown && Instant::now() >= self.due {
            self.due = Instant::now() + INTERVAL;
            let _ = write!(stderr(), "\r{}\x1b[K", bar(done, total));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(stderr(), "\r\x1b[K");
        }
    }
}

fn bar(done: u64, total: u64) -> String {
    let share = if total == 0 { 1.0 } else { done.min(total) as f64 / total as f64 };
    let filled = "#".repeat((share * WIDTH as f64) as usize);
    format!("[{filled:WIDTH$}] {:3.0}% of {}", (100.0 * share).floor(), size(total))
}

pub(super) fn size(bytes: u64) -> String {
    match bytes.checked_ilog2().unwrap_or(0) / 10 {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}iB",
            bytes as f64 / 1024_f64.powi(power as i32),
            ["K", "M", "G", "T", "P", "E"][power as usize - 1]
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_fills_with_the_bytes_and_never_overflows() {
        assert_eq!(bar(1 << 20, 4 << 20), format!("[{:40}]  25% of 4.0 MiB", "#".repeat(10)));
        assert_eq!(bar(9, 5), format!("[{}] 100% of 5 B", "#".repeat(40)));
        assert_eq!(size(u64::MAX), "16.0 EiB");
    }
}
