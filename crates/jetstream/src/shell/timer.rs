//! One timer for the deadlines of all streams. Each has at most one entry.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use gnatwire_store::{LogId, Time};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Clock, Host};

/// Deadlines are in wall-clock time, which can jump ahead, so no sleep is longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Timer {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    due: BTreeMap<(Time, LogId), Weak<Host>>,
    closed: bool,
}

impl Timer {
    /// Moves a stream's entry from one time to another.
    pub(super) fn reset(&self, host: &Arc<Host>, from: Option<Time>, to: Option<Time>) {
        let mut state = self.state.lock();
        if let Some(from) = from {
            state.due.remove(&(from, host.id));
        }
        let Some(to) = to else { return };
        let is_first = state.due.first_key_value().is_none_or(|(&(first, _), _)| to < first);
        state.due.insert((to, host.id), Arc::downgrade(host));
        drop(state);
        if is_first {
            self.changed.notify_one();
        }
    }

    /// Wakes the streams that are due, and says when the next one is.
    pub(crate) fn fire(&self, now: Time) -> Option<Time> {
        loop {
            let mut state = self.state.lock();
            let first = state.due.first_entry()?;
            if first.key().0 > now {
                return Some(first.key().0);
            }
            let host = first.remove();
            drop(state);
            if let Some(host) = host.upgrade() {
                host.signal(|signals| signals.timer = true);
            }
        }
    }

    /// Fires until it is closed.
    pub(crate) async fn run(&self, clock: &Clock) {
        while !self.state.lock().closed {
            let now = clock();
            match self.fire(now) {
                None => self.changed.notified().await,
                Some(next) => {
                    let sleep = next.since(now).min(LONGEST_SLEEP);
                    // Either end means that it is time to look again.
                    let _ = tokio::time::timeout(sleep, self.changed.notified()).await;
                }
            }
        }
    }

    pub(crate) fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_one();
    }
}
