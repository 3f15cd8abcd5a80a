//! A stream's time, which never goes back, whichever server leads it.
//!
//! A leader whose clock is behind what the log shows carries on from there, a little slower than real
//! time, until its clock has caught up. So every wait lasts about as long as it should.

use gnatwire_store::Time;

/// It loses one part in this many.
const SLOWNESS: u64 = 16;

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct StreamClock {
    /// The log's latest time and this server's at the election, if the first was later.
    ahead: Option<(Time, Time)>,
}

impl StreamClock {
    pub(super) fn new(latest: Time, now: Time) -> Self {
        Self { ahead: (latest > now).then_some((latest, now)) }
    }

    /// The stream's time when this server's is `now`.
    #[inline]
    pub(super) fn at(self, now: Time) -> Time {
        let Some((latest, then)) = self.ahead else { return now };
        let elapsed = now.0.saturating_sub(then.0);
        now.max(Time(latest.0.saturating_add(elapsed - elapsed / SLOWNESS)))
    }

    /// This server's time when the stream's has reached `deadline`.
    pub(super) fn when(self, deadline: Time) -> Time {
        let Some((latest, then)) = self.ahead else { return deadline };
        let wait = deadline.0.saturating_sub(latest.0);
        deadline.min(Time(then.0.saturating_add(wait).saturating_add(wait / (SLOWNESS - 1))))
    }
}

#[cfg(test)]
mod tests {
    use super::{StreamClock, Time};

    #[test]
    fn it_carries_on_from_the_log_and_wakes_when_a_deadline_has_come() {
        let clock = StreamClock::new(Time(1100), Time(1000));
        assert_eq!(
            [1000, 1016, 2600, 9000].map(|now| clock.at(Time(now)).0),
            [1100, 1115, 2600, 9000]
        );
        for deadline in (1100..4000).map(Time) {
            let late = clock.at(clock.when(deadline)).0.checked_sub(deadline.0);
            assert!(matches!(late, Some(0 | 1)), "{deadline:?}");
        }
    }
}
