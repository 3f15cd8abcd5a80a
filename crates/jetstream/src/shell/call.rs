//! Work that the API service has a stream do, and the answer that it waits for.

use std::sync::mpsc::{self, Receiver};

use gnatwire_jetstream_api::ApiError;

use super::{Engine, refusal};
use crate::stream::{Context, Stream};

/// Says that what a call saw is committed. Dropping it says that it may be lost.
pub(super) type Confirm = Box<dyn FnOnce() + Send>;

/// It gets the reason instead of the stream if that has stopped, or is not led here.
pub(super) type Call =
    Box<dyn FnOnce(Result<(&mut Stream, &mut Context<'_>), ApiError>) -> Option<Confirm> + Send>;

type Then<T> = Box<dyn FnOnce(Result<T, ApiError>) + Send>;

/// Whoever waits for a result. One that is dropped unanswered gives an error. It is called under the
/// stream's lock, so it may only enqueue.
pub(super) struct Reply<T>(Option<Then<T>>);

impl<T: Send + 'static> Reply<T> {
    pub(super) fn new(then: impl FnOnce(Result<T, ApiError>) + Send + 'static) -> Self {
        Self(Some(Box::new(then)))
    }

    pub(super) fn with_ticket() -> (Self, Ticket<T>) {
        let (sender, receiver) = mpsc::sync_channel(1);
        // Nobody may be waiting any more.
        (Self::new(move |result| drop(sender.send(result))), Ticket(receiver))
    }

    pub(super) fn give(mut self, result: Result<T, ApiError>) {
        if let Some(then) = self.0.take() {
            then(result);
        }
    }

    /// The call that runs `work`, and gives its result here once that is confirmed.
    pub(super) fn after(
        self,
        work: impl FnOnce(&mut Stream, &mut Context<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Call {
        Box::new(move |stream| match stream {
            Ok((stream, cx)) => {
                let result = work(stream, cx);
                Some(Box::new(move || self.give(result)))
            }
            Err(why) => {
                self.give(Err(why));
                None
            }
        })
    }
}

impl<T> Drop for Reply<T> {
    fn drop(&mut self) {
        if let Some(then) = self.0.take() {
            then(Err(refusal::interrupted()));
        }
    }
}

/// The result of a call, to come.
pub(crate) struct Ticket<T>(Receiver<Result<T, ApiError>>);

impl<T> Ticket<T> {
    /// Blocks until the call has run, and everything that it saw is committed.
    pub(crate) fn wait(self, engine: &Engine) -> Result<T, ApiError> {
        engine.pool.wait(&self.0).ok_or_else(refusal::interrupted)?
    }
}
