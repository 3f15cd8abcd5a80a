//! The bound on publishes in flight.
//!
//! A place is freed when its answer comes, not when its future is awaited. So a caller may gather
//! any number of futures before it awaits the first, or drop them all, and is still bounded.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::Shared;
use futures_util::{FutureExt, StreamExt};
use gnatwire_core::{Bytes, Replies};
use parking_lot::Mutex;

use super::Error;

/// The body of the answer to one publish.
#[derive(Debug)]
pub(super) struct Answer(Replies);

impl Future for Answer {
    type Output = Result<Bytes, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(match ready!(self.0.poll_next_unpin(cx)) {
            Some(Ok(answer)) => match answer.headers.status() {
                None => Ok(answer.payload),
                Some(503) => Err(Error::NoStream),
                Some(_) => Err(Error::status(&answer.headers)),
            },
            Some(Err(error)) => Err(Error::of_request(error, Error::NoStream)),
            None => Err(Error::TimedOut),
        })
    }
}

pub(super) struct Window {
    max_messages: usize,
    max_bytes: usize,
    flight: Mutex<Flight>,
}

#[derive(Default)]
struct Flight {
    /// Oldest first, each with its message's size.
    answers: VecDeque<(Shared<Answer>, usize)>,
    bytes: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self::new(4096, 32 << 20)
    }
}

impl Window {
    pub(super) fn new(max_messages: usize, max_bytes: usize) -> Self {
        Self { max_messages, max_bytes, flight: Mutex::default() }
    }

    /// Waits until a message of `size` bytes fits. Any message fits into an empty window.
    pub(super) async fn room_for(&self, size: usize) {
        while let Some(oldest) = self.obstacle(size) {
            // The outcome is for that publish's own future to report.
            let _ = oldest.await;
        }
    }

    fn obstacle(&self, size: usize) -> Option<Shared<Answer>> {
        let mut flight = self.flight.lock();
        while let Some((_, freed)) = flight.answers.pop_front_if(|(it, _)| it.peek().is_some()) {
            flight.bytes -= freed;
        }
        let is_full = flight.answers.len() >= self.max_messages
            || flight.bytes.saturating_add(size) > self.max_bytes;
        flight.answers.front().filter(|_| is_full).map(|(oldest, _)| oldest.clone())
    }

    pub(super) fn enter(&self, replies: Replies, size: usize) -> Shared<Answer> {
        let answer = Answer(replies).shared();
        let mut flight = self.flight.lock();
        flight.answers.push_back((answer.clone(), size));
        flight.bytes += size;
        answer
    }
}
