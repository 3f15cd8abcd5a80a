use std::task::{Context, Poll};

use tokio::time::Instant;

use super::{Input, Parsed};
use crate::CloseReason;

/// What the bytes of a stream mean. It does no I/O but through its [`Outlet`](super::Outlet), on
/// which it can also [ask to close](super::Outlet::request_close).
pub trait Protocol: Send + 'static {
    /// Called at the start of each turn, which [`Outlet::wake`](super::Outlet::wake) can cause.
    /// Nothing is read while this is pending.
    fn poll_ready(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<()>;

    /// Acts on as many frames as one turn has time for. An error closes the stream.
    fn receive(&mut self, input: Input<'_>, now: Instant) -> Result<Parsed, CloseReason>;

    /// Reading is paused for a slow receiver, so the peer's silence says nothing about it.
    fn held_back(&mut self, now: Instant);

    /// Does what is due, such as a ping, and returns when to call again.
    fn keep_alive(&mut self, now: Instant) -> Instant;

    /// The most bytes to read in the next turn.
    fn read_limit(&self) -> usize {
        usize::MAX
    }

    /// The stream is closing. Called once. Last words may still be sent.
    fn closed(&mut self, reason: CloseReason);
}
