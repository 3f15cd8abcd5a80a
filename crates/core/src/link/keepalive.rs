//! When to ping a connection, and when to give up on it. Takes the time; does no I/O.

use std::time::Duration;

use tokio::time::Instant;

use crate::options::LONGEST_TIME;

/// The first ping comes early, to measure the round trip.
const FIRST_PING: Duration = Duration::from_secs(2);

/// What a [`Keepalive`] wants done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Due {
    /// Nothing yet.
    Nothing,
    /// A ping is to be sent.
    Ping,
    /// The peer is to be given up on.
    Stale,
}

/// One peer's pings.
#[derive(Debug)]
pub struct Keepalive {
    interval: Duration,
    most_unanswered: u32,
    /// When the peer was last heard from, or last pinged.
    quiet_since: Instant,
    first_ping: Option<Instant>,
    /// When the oldest ping that has had no pong was sent.
    pinged: Option<Instant>,
    unanswered: u32,
}

impl Keepalive {
    /// Pings after each silent `interval`, and gives up after `most_unanswered` of them.
    pub fn new(now: Instant, interval: Duration, most_unanswered: u32) -> Self {
        let (interval, (first_ping, pinged, unanswered)) =
            (interval.min(LONGEST_TIME), Default::default());
        Self { interval, most_unanswered, quiet_since: now, first_ping, pinged, unanswered }
    }

    /// Changes those two.
    pub fn configure(&mut self, interval: Duration, most_unanswered: u32) {
        (self.interval, self.most_unanswered) = (interval.min(LONGEST_TIME), most_unanswered);
    }

    /// The handshake is over, so the first ping is soon due.
    pub fn connected(&mut self, now: Instant) {
        self.first_ping = Some(now + FIRST_PING.min(self.interval));
    }

    /// Any bytes show that the peer is alive, so a busy one is never pinged.
    pub fn heard(&mut self, now: Instant) {
        self.quiet_since = now;
        self.unanswered = 0;
    }

    /// Notes a pong, and returns the round-trip time if a ping was out.
    pub fn ponged(&mut self, now: Instant) -> Option<Duration> {
        self.pinged.take().map(|pinged| now - pinged)
    }

    /// When to [`poll`](Self::poll) next.
    pub fn deadline(&self) -> Instant {
        self.first_ping.unwrap_or(self.quiet_since + self.interval)
    }

    /// What is due. It takes a ping that it asks for as sent.
    pub fn poll(&mut self, now: Instant) -> Due {
        if now < self.deadline() {
            return Due::Nothing;
        }
        if self.unanswered >= self.most_unanswered {
            return Due::Stale;
        }
        self.unanswered += 1;
        self.quiet_since = now;
        self.first_ping = None;
        self.pinged.get_or_insert(now);
        Due::Ping
    }
}
