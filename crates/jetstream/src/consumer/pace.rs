//! What holds a delivery back for a while: a rate limit, replay at the original speed, or a read
//! that has to be tried again.

use std::time::Duration;

use gnatwire_store::Time;

/// What a rate limit lets through at once, unless the stream limits the size of a message.
const BURST_BYTES: u64 = 1 << 20;
/// A replay makes up for a timer that is this late, but not for a longer stop.
const CATCH_UP: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(super) struct Pace {
    held_until: Option<Time>,
    /// When the bytes sent so far will have been paid for, at the limited rate.
    paid_at: Time,
    /// When the last replayed message was due, and when it had been stored.
    replayed: Option<(Time, Time)>,
}

impl Pace {
    pub(super) fn deadline(&self) -> Option<Time> {
        self.held_until
    }

    pub(super) fn tick(&mut self, now: Time) {
        self.held_until = self.held_until.filter(|&until| until > now);
    }

    #[inline]
    pub(super) fn is_held(&self, now: Time) -> bool {
        self.held_until.is_some_and(|until| until > now)
    }

    pub(super) fn hold(&mut self, until: Time) {
        self.held_until = Some(until);
    }

    /// Forgets what it has worked out under other settings.
    pub(super) fn reset(&mut self) {
        (self.held_until, self.paid_at) = (None, Time(0));
    }

    /// Whether a message of `size` bytes fits the rate now. If so, it is charged.
    pub(super) fn afford(
        &mut self,
        size: u64,
        bits_per_second: u64,
        burst: Option<u64>,
        now: Time,
    ) -> bool {
        let cost = |bytes: u64| {
            let nanos = u128::from(bytes) * 8_000_000_000 / u128::from(bits_per_second.max(1));
            Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
        };
        let burst = burst.unwrap_or(BURST_BYTES).min(BURST_BYTES);
        let ready = self.paid_at - cost(burst.saturating_sub(size));
        if ready > now {
            self.hold(ready);
            return false;
        }
        self.paid_at = self.paid_at.max(now) + cost(size);
        true
    }

    /// Whether the gap before a message that was stored at `stored` has passed.
    pub(super) fn replay(&mut self, stored: Time, now: Time) -> bool {
        let due = self.replayed.map_or(now, |(due, previous)| due + stored.since(previous));
        if due > now {
            self.hold(due);
            return false;
        }
        self.replayed = Some((if now.since(due) > CATCH_UP { now } else { due }, stored));
        true
    }
}
