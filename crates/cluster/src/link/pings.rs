//! When to ping a peer, when to give up on it, and who waits for its pongs. It does no I/O.
//!
//! Unlike a client, a link is pinged however busy it is: its round trip picks the compression level,
//! and a pong shows that the peer has applied all that went before.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

/// How long a peer has to answer a probe.
const PROBE_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Due {
    Nothing,
    Ping,
    Stale,
}

pub(super) struct Pings {
    interval: Duration,
    most_unanswered: u32,
    next: Instant,
    /// Pings since the peer was last heard from.
    unanswered: u32,
    probe_ends: Option<Instant>,
    sent: u64,
    answered: u64,
    /// The number and time of the ping whose round trip is being measured.
    timed: Option<(u64, Instant)>,
    waiting: VecDeque<(u64, oneshot::Sender<()>)>,
}

impl Pings {
    /// The first ping is due at once. `outstanding` ones were sent during the handshake.
    pub(super) fn new(now: Instant, outstanding: u64) -> Self {
        Self {
            interval: PROBE_TIME,
            most_unanswered: 1,
            next: now,
            unanswered: 0,
            probe_ends: None,
            sent: outstanding,
            answered: 0,
            timed: None,
            waiting: VecDeque::new(),
        }
    }

    pub(super) fn configure(&mut self, now: Instant, interval: Duration, most_unanswered: u32) {
        (self.interval, self.most_unanswered) = (interval, most_unanswered);
        self.next = self.next.min(now + interval);
    }

    /// Any bytes show that the peer is alive.
    #[inline]
    pub(super) fn heard(&mut self) {
        (self.unanswered, self.probe_ends) = (0, None);
    }

    /// Notes a ping that is sent out of turn. `waiting` are told of its pong.
    pub(super) fn pinged(&mut self, now: Instant, waiting: Vec<oneshot::Sender<()>>) {
        self.sent += 1;
        self.timed.get_or_insert((self.sent, now));
        self.waiting.retain(|(_, waiter)| !waiter.is_closed());
        self.waiting.extend(waiting.into_iter().map(|waiter| (self.sent, waiter)));
    }

    /// Starts a probe, and says whether it needs a ping.
    pub(super) fn probe(&mut self, now: Instant) -> bool {
        let is_new = self.probe_ends.is_none();
        self.probe_ends.get_or_insert(now + PROBE_TIME);
        is_new
    }

    /// Notes a pong, and returns the round trip if this one was timed.
    pub(super) fn ponged(&mut self, now: Instant) -> Option<Duration> {
        self.answered = self.sent.min(self.answered + 1);
        while let Some((_, waiter)) = self.waiting.pop_front_if(|(n, _)| *n <= self.answered) {
            let _ = waiter.send(());
        }
        self.timed.take_if(|(number, _)| *number <= self.answered).map(|(_, sent)| now - sent)
    }

    pub(super) fn deadline(&self) -> Instant {
        self.probe_ends.map_or(self.next, |ends| ends.min(self.next))
    }

    pub(super) fn poll(&mut self, now: Instant) -> Due {
        if now < self.deadline() {
            return Due::Nothing;
        }
        self.next = now + self.interval;
        if self.probe_ends.take_if(|ends| *ends <= now).is_some()
            || self.unanswered >= self.most_unanswered
        {
            return Due::Stale;
        }
        self.unanswered += 1;
        self.pinged(now, Vec::new());
        Due::Ping
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_silent_peer_is_stale_after_its_pings_or_a_probe() {
        let start = Instant::now();
        let mut pings = Pings::new(start, 0);
        pings.configure(start, 30 * SECOND, 2);
        let dues = [0, 29, 30, 60].map(|seconds| pings.poll(start + seconds * SECOND));
        assert_eq!(dues, [Due::Ping, Due::Nothing, Due::Ping, Due::Stale]);

        pings.heard();
        assert!(pings.probe(start + 61 * SECOND) && !pings.probe(start + 62 * SECOND));
        assert_eq!(pings.deadline(), start + 66 * SECOND);
        assert_eq!(pings.poll(pings.deadline()), Due::Stale);
    }

    #[test]
    fn only_the_pong_to_its_own_ping_ends_a_wait() {
        let (start, (done, mut wait)) = (Instant::now(), oneshot::channel());
        let mut pings = Pings::new(start, 1);
        pings.pinged(start, vec![done]);
        assert_eq!(pings.ponged(start + SECOND), None);
        assert!(wait.try_recv().is_err());
        assert_eq!(pings.ponged(start + 2 * SECOND), Some(2 * SECOND));
        assert!(wait.try_recv().is_ok());
    }
}
