//! The time of day, except that it never stands still or goes back.
//!
//! Messages are stamped with it, and timers run on it. If it followed a clock that is set back an
//! hour, every redelivery and pending sync would wait that hour. It goes on a little slower instead,
//! until the system's time has caught up. A step forward is followed at once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use gnatwire_store::Time;

pub(crate) struct SteadyClock {
    started: Instant,
    /// The most that the system's time has ever been ahead of the slowed time since the start.
    offset: AtomicU64,
}

impl SteadyClock {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), offset: AtomicU64::new(0) }
    }

    pub(crate) fn now(&self) -> Time {
        self.at(SystemTime::now().into(), self.started.elapsed())
    }

    fn at(&self, system: Time, elapsed: Duration) -> Time {
        let slowed = (Time(0) + (elapsed - elapsed / 16)).0;
        let offset = system.0.saturating_sub(slowed);
        Time(slowed.saturating_add(self.offset.fetch_max(offset, Relaxed).max(offset)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_system_but_goes_on_through_a_step_back() {
        let (clock, seconds) = (SteadyClock::new(), Duration::from_secs);
        for (elapsed, system, wanted) in [
            (0, 1000, 1000),
            (16, 1016, 1016),
            (32, 1022, 1031),
            (176, 1166, 1166),
            (177, 5000, 5000),
        ] {
            let now = clock.at(Time(0) + seconds(system), seconds(elapsed));
            assert_eq!(now, Time(0) + seconds(wanted));
        }
    }
}
