//! The accounts' queues of API work, and whose turn it is.
//!
//! A turn is one request, or one change to the account. An account has one turn at a time, and then
//! goes to the back, so however long its queue is, it delays another account by one turn at most.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use gnatwire_core::routing::Account;

use super::desk::Desk;
use crate::Quota;
use crate::packet::Packet;

/// Requests of one account that may wait. More are refused.
const MAX_QUEUED: usize = 10_000;
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// Once all accounts together have so much waiting, each has room for [`SURE_BYTES`] only.
const SHARED_BYTES: usize = 64 << 20;
const SURE_BYTES: usize = 64 << 10;

/// An account of the broker, and its quota if it is to have JetStream.
#[derive(Clone)]
pub(crate) struct Seat {
    pub account: Arc<Account>,
    pub quota: Option<Quota>,
    pub is_system: bool,
}

impl PartialEq for Seat {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.account, &other.account) && self.quota == other.quota
    }
}

/// The sending half of a channel, dropped when a change has been made.
pub(crate) type Waiter = Arc<dyn Send + Sync>;

pub(super) enum Work {
    /// An encoded request, and how many have been refused since the last.
    Request(Vec<u8>, u64),
    Change(Option<Seat>, Vec<Waiter>),
}

#[derive(Default)]
pub(super) struct Queues {
    lines: BTreeMap<Arc<str>, Line>,
    /// The accounts that have work, and are not having their turn.
    ready: VecDeque<Arc<str>>,
    bytes: usize,
}

struct Line {
    desk: Arc<Desk>,
    wanted: Option<Seat>,
    /// Those who wait for the desk to be as wanted. With none, it is, or is being made so.
    waiters: Vec<Waiter>,
    is_changing: bool,
    requests: VecDeque<Vec<u8>>,
    bytes: usize,
    refused: u64,
    /// Whether it is ready, or having its turn.
    is_active: bool,
}

impl Queues {
    pub(super) fn desks(&self) -> impl Iterator<Item = &Arc<Desk>> {
        self.lines.values().map(|line| &line.desk)
    }

    pub(super) fn desk(&self, name: &str) -> Option<&Arc<Desk>> {
        self.lines.get(name).map(|line| &line.desk)
    }

    /// How many accounts wait for a turn.
    pub(super) fn waiting(&self) -> usize {
        self.ready.len()
    }

    /// Has an account served as `seat` says, or for `None` not at all.
    pub(super) fn want(&mut self, name: &str, seat: Option<Seat>, waiter: &Waiter) {
        if seat.is_some() && !self.lines.contains_key(name) {
            let line = Line {
                desk: Arc::new(Desk::new(name.into())),
                wanted: None,
                waiters: Vec::new(),
                is_changing: false,
                requests: VecDeque::new(),
                bytes: 0,
                refused: 0,
                is_active: false,
            };
            self.lines.insert(Arc::clone(&line.desk.name), line);
        }
        let Some(line) = self.lines.get_mut(name) else { return };
        if line.wanted != seat || line.is_changing || !line.waiters.is_empty() {
            line.wanted = seat;
            line.waiters.push(Arc::clone(waiter));
            line.activate(&mut self.ready);
        }
    }

    /// Queues a request, and says whether there was room.
    pub(super) fn push(&mut self, name: &str, request: &Packet<'_>) -> bool {
        let Some(line) = self.lines.get_mut(name) else { return false };
        let room = if self.bytes < SHARED_BYTES { MAX_QUEUED_BYTES } else { SURE_BYTES };
        if line.requests.len() >= MAX_QUEUED || line.bytes >= room {
            line.refused += 1;
            return false;
        }
        let mut encoded = Vec::new();
        request.encode(&mut encoded);
        line.bytes += encoded.len();
        self.bytes += encoded.len();
        line.requests.push_back(encoded);
        line.activate(&mut self.ready);
        true
    }

    /// Begins the next turn. A change goes before the requests that wait.
    pub(super) fn begin(&mut self) -> Option<(Arc<Desk>, Work)> {
        let line = self.lines.get_mut(&self.ready.pop_front()?)?;
        line.is_changing = !line.waiters.is_empty();
        let work = if line.is_changing {
            Work::Change(line.wanted.clone(), std::mem::take(&mut line.waiters))
        } else {
            let request = line.requests.pop_front().unwrap_or_default();
            line.bytes -= request.len();
            self.bytes -= request.len();
            Work::Request(request, std::mem::take(&mut line.refused))
        };
        Some((Arc::clone(&line.desk), work))
    }

    pub(super) fn end(&mut self, desk: &Desk) {
        let Some(line) = self.lines.get_mut(&desk.name) else { return };
        (line.is_active, line.is_changing) = (false, false);
        if !line.waiters.is_empty() || !line.requests.is_empty() {
            line.activate(&mut self.ready);
        } else if line.wanted.is_none() {
            self.lines.remove(&desk.name);
        } else {
            line.requests.shrink_to(4);
        }
    }
}

impl Line {
    fn activate(&mut self, ready: &mut VecDeque<Arc<str>>) {
        if !std::mem::replace(&mut self.is_active, true) {
            ready.push_back(Arc::clone(&self.desk.name));
        }
    }
}
