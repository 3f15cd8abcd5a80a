//! Who is connected, who was, and the totals of those who have left. No message passes through it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use slab::Slab;

use crate::CloseReason;
use crate::connection::Peer;
use crate::stats::{ConnectionInfo, Counters, Stats};

#[derive(Default)]
pub(crate) struct Registry(Mutex<State>);

#[derive(Default)]
struct State {
    open: BTreeMap<u64, Arc<Peer>>,
    /// Places held by connections that are in a handshake.
    reserved: usize,
    closed: VecDeque<ConnectionInfo>,
    in_process: Slab<Arc<Counters>>,
    /// Its traffic is only that of clients which have left.
    totals: Stats,
}

impl Registry {
    /// Counts a new connection. Returns its id, and whether it got one of `max` places.
    pub(crate) fn reserve(&self, max: usize) -> (u64, bool) {
        let mut state = self.0.lock();
        state.totals.total_connections += 1;
        let has_room = state.open.len() + state.reserved < max;
        state.reserved += usize::from(has_room);
        (state.totals.total_connections, has_room)
    }

    /// Gives up a reserved place.
    pub(crate) fn release(&self) {
        self.0.lock().reserved -= 1;
    }

    /// Puts a connection into its reserved place.
    pub(crate) fn admit(&self, peer: &Arc<Peer>) {
        let mut state = self.0.lock();
        state.reserved -= 1;
        state.open.insert(peer.id, Arc::clone(peer));
    }

    /// Records the end of a connection, admitted or not, remembering the last `remembered`.
    pub(crate) fn retire(&self, mut last: ConnectionInfo, reason: CloseReason, remembered: usize) {
        last.closed = Some((SystemTime::now(), reason));
        let mut state = self.0.lock();
        let peer = state.open.remove(&last.id);
        state.totals.traffic += last.traffic;
        state.totals.slow_consumers += u64::from(reason.is_slow_consumer());
        state.totals.stale_connections += u64::from(reason == CloseReason::Stale);
        state.closed.push_back(last);
        let surplus = state.closed.len().saturating_sub(remembered);
        state.closed.drain(..surplus);
        // Dropping a peer takes its account's lock, which must never be waited for under ours.
        drop(state);
        drop(peer);
    }

    pub(crate) fn add_in_process(&self, counters: Arc<Counters>) -> usize {
        self.0.lock().in_process.insert(counters)
    }

    pub(crate) fn retire_in_process(&self, key: usize) {
        let mut state = self.0.lock();
        state.in_process.remove(key).add_to(&mut state.totals);
    }

    /// The open connections, oldest first.
    pub(crate) fn open(&self) -> Vec<Arc<Peer>> {
        self.0.lock().open.values().cloned().collect()
    }

    pub(crate) fn get(&self, id: u64) -> Option<Arc<Peer>> {
        self.0.lock().open.get(&id).cloned()
    }

    pub(crate) fn closed(&self) -> Vec<ConnectionInfo> {
        self.0.lock().closed.iter().cloned().collect()
    }

    /// Everything but the subscriptions, which the accounts count.
    pub(crate) fn stats(&self) -> Stats {
        let state = self.0.lock();
        let mut stats = Stats { connections: state.open.len(), ..state.totals.clone() };
        let connections = state.open.values().map(|peer| &peer.outlet.counters);
        for counters in connections.chain(state.in_process.iter().map(|(_, counters)| &**counters))
        {
            counters.add_to(&mut stats);
        }
        stats
    }
}
