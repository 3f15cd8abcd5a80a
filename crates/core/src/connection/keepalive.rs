//! When to ping a connection, and when to give up on it. Takes the time; does no I/O.

use std::time::Duration;

use tokio::time::Instant;

use crate::Options;

/// The first ping comes early, to measure the round trip.
const FIRST_PING: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Due {
    Nothing,
    Ping,
    Stale,
}

#[derive(Debug)]
pub(super) struct Keepalive {
    /// When the peer was last heard from, or last pinged.
    quiet_since: Instant,
    first_ping: Option<Instant>,
    /// When the oldest ping that has had no pong was sent.
    pinged: Option<Instant>,
    unanswered: u32,
}

impl Keepalive {
    pub(super) fn new(now: Instant) -> Self {
        Self { quiet_since: now, first_ping: None, pinged: None, unanswered: 0 }
    }

    pub(super) fn connected(&mut self, now: Instant, options: &Options) {
        self.first_ping = Some(now + FIRST_PING.min(options.ping_interval));
    }

    /// Any bytes show that the peer is alive, so a busy one is never pinged.
    pub(super) fn heard(&mut self, now: Instant) {
        self.quiet_since = now;
        self.unanswered = 0;
    }

    /// Notes a pong, and returns the round-trip time if a ping was out.
    pub(super) fn ponged(&mut self, now: Instant) -> Option<Duration> {
        self.pinged.take().map(|pinged| now - pinged)
    }

    pub(super) fn deadline(&self, options: &Options) -> Instant {
        self.first_ping.unwrap_or(self.quiet_since + options.ping_interval)
    }

    pub(super) fn poll(&mut self, now: Instant, options: &Options) -> Due {
        if now < self.deadline(options) {
            return Due::Nothing;
        }
        if self.unanswered >= options.ping_max {
            return Due::Stale;
        }
        self.unanswered += 1;
        self.quiet_since = now;
        self.first_ping = None;
        self.pinged.get_or_insert(now);
        Due::Ping
    }
}
