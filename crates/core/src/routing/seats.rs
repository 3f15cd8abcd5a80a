//! How many connections an account has.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Account, Kind};

#[derive(Default)]
pub(super) struct Seats {
    clients: AtomicUsize,
    leaves: AtomicUsize,
}

impl Seats {
    fn of(&self, is_leaf: bool) -> &AtomicUsize {
        if is_leaf { &self.leaves } else { &self.clients }
    }
}

/// One of the connections that an account's limit allows. Dropping it frees the place.
#[derive(Debug)]
#[must_use = "dropping this frees the seat"]
pub struct Seat {
    account: Arc<Account>,
    is_leaf: bool,
}

impl Account {
    /// A place for a leaf node's link, or for a client if `kind` is no link; unless all are taken.
    pub fn seat(self: &Arc<Self>, kind: Kind) -> Option<Seat> {
        let (is_leaf, limits) = (kind.is_link(), self.limits());
        let most = if is_leaf { limits.max_leafnodes } else { limits.max_connections };
        let one_more = |taken| (taken < most.unwrap_or(usize::MAX)).then(|| taken + 1);
        self.seats.of(is_leaf).fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(Seat { account: Arc::clone(self), is_leaf })
    }

    /// How many [seats](Self::seat) of that kind are taken.
    pub fn seated(&self, kind: Kind) -> usize {
        self.seats.of(kind.is_link()).load(Relaxed)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.account.seats.of(self.is_leaf).fetch_sub(1, Relaxed);
    }
}
