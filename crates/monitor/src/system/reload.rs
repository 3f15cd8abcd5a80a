//! Passing requests to reload on to the program, which knows where its settings come from.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

/// A request on `$SYS.REQ.SERVER.<id>.RELOAD`. Other requests to the server wait for its answer.
#[derive(Debug)]
#[must_use = "dropping it answers with an error"]
pub struct ReloadRequest(oneshot::Sender<Result<(), String>>);

impl ReloadRequest {
    /// Tells the requester how it went.
    pub fn answer(self, outcome: Result<(), String>) {
        // The server may have closed meanwhile.
        let _ = self.0.send(outcome);
    }
}

/// The requests to reload, in order.
#[derive(Debug)]
pub struct ReloadRequests(mpsc::Receiver<ReloadRequest>);

impl ReloadRequests {
    /// The next request, or `None` once no more can come. It is safe to cancel.
    pub async fn next(&mut self) -> Option<ReloadRequest> {
        self.0.recv().await
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Reloader(Arc<Mutex<Option<mpsc::Sender<ReloadRequest>>>>);

impl Reloader {
    pub(super) fn open(&self) -> ReloadRequests {
        let (sender, receiver) = mpsc::channel(1);
        *self.0.lock() = Some(sender);
        ReloadRequests(receiver)
    }

    pub(super) fn close(&self) {
        self.0.lock().take();
    }

    pub(super) async fn ask(&self) -> Result<(), String> {
        let (sender, outcome) = oneshot::channel();
        self.0.lock().as_ref().inspect(|taker| drop(taker.try_send(ReloadRequest(sender))));
        outcome.await.unwrap_or_else(|_| {
            Err("the program that runs this server does not reload on request".to_owned())
        })
    }
}
