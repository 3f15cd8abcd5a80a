//! One timer for the deadlines of all state machines. Each has at most one entry.

use std::collections::BTreeMap;
use std::time::Duration;

use gnatwire_store::Time;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::seam::Waker;

/// Deadlines are in wall-clock time, which can jump ahead, so no sleep is longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Timer {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    due: BTreeMap<(Time, u64), Waker>,
    alarms: u64,
    closed: bool,
}

impl Timer {
    /// A number for a new alarm, which orders it among those of the same time.
    pub(crate) fn next_number(&self) -> u64 {
        let mut state = self.state.lock();
        state.alarms += 1;
        state.alarms
    }

    pub(crate) fn next(&self) -> Option<Time> {
        self.state.lock().due.first_key_value().map(|(&(first, _), _)| first)
    }

    /// Moves an alarm's entry from one time to another.
    pub(crate) fn reset(&self, number: u64, waker: &Waker, from: Option<Time>, to: Option<Time>) {
        let mut state = self.state.lock();
        if let Some(from) = from {
            state.due.remove(&(from, number));
        }
        let Some(to) = to.filter(|_| !state.closed) else { return };
        let is_first = state.due.first_key_value().is_none_or(|(&(first, _), _)| to < first);
        state.due.insert((to, number), waker.clone());
        drop(state);
        if is_first {
            self.changed.notify_one();
        }
    }

    /// Wakes those that are due, and says when the next one is.
    pub(crate) fn fire(&self, now: Time) -> Option<Time> {
        loop {
            let mut state = self.state.lock();
            let first = state.due.first_entry()?;
            if first.key().0 > now {
                return Some(first.key().0);
            }
            let waker = first.remove();
            drop(state);
            waker.wake();
        }
    }

    /// Fires until it is closed.
    pub(crate) async fn run(&self, clock: &(dyn Fn() -> Time + Send + Sync)) {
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
        let mut state = self.state.lock();
        state.closed = true;
        let dropped = std::mem::take(&mut state.due);
        drop(state);
        drop(dropped);
        self.changed.notify_one();
    }
}
