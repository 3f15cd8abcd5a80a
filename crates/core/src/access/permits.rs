//! The reply subjects of the requests that one client has been given, and may answer.

use std::num::NonZeroU32;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Responses;
use crate::expiring::Expiring;

/// The memory for one client's unanswered requests: some 100,000 usual ones. Beyond it, the oldest
/// can no longer be answered.
const MOST_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(crate) struct Permits {
    terms: Responses,
    /// How many answers are left for each; `None` for any number.
    open: Mutex<Expiring<Option<NonZeroU32>>>,
}

impl Permits {
    pub(super) fn new(terms: Responses) -> Self {
        Self { terms, open: Mutex::new(Expiring::new(MOST_BYTES)) }
    }

    pub(super) fn take_over(&self, old: &Self) {
        let open = std::mem::replace(&mut *old.open.lock(), Expiring::new(MOST_BYTES));
        *self.open.lock() = open;
    }

    pub(crate) fn grant(&self, reply: &[u8]) {
        let life = self.terms.expires.unwrap_or(crate::options::LONGEST_TIME);
        self.open.lock().insert(reply, self.terms.max, 0, Instant::now(), life);
    }

    /// Uses up one answer to `reply`, if one is left.
    pub(super) fn spend(&self, reply: &[u8]) -> bool {
        let mut open = self.open.lock();
        let Some(left) = open.get_mut(reply, Instant::now()) else { return false };
        match left.map(|left| NonZeroU32::new(left.get() - 1)) {
            Some(None) => drop(open.remove(reply)),
            Some(fewer) => *left = fewer,
            None => {}
        }
        true
    }
}
