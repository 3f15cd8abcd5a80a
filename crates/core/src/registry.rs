//! Who is connected, who was, and the totals of those who have left. No message passes through it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::mpsc;

use crate::CloseReason;
use crate::connection::Peer;
use crate::routing::Account;
use crate::stats::{ConnectionEvent, ConnectionInfo, Counters, Stats};

/// The most events that wait for their follower. Later ones are dropped.
const MOST_EVENTS: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Registry(Mutex<State>);

#[derive(Default)]
struct State {
    open: BTreeMap<u64, Arc<Peer>>,
    /// Places held by connections that are in a handshake.
    reserved: usize,
    closed: VecDeque<ConnectionInfo>,
    in_process: Slab<(Arc<Account>, Arc<Counters>)>,
    /// Whoever follows the connections.
    follower: Option<mpsc::Sender<ConnectionEvent>>,
    /// Its traffic is only that of clients which have left.
    totals: Stats,
}

impl State {
    fn tell(&self, event: impl FnOnce() -> ConnectionEvent) {
        if let Some(Ok(place)) = self.follower.as_ref().map(mpsc::Sender::try_reserve) {
            place.send(event());
        }
    }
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
        state.totals.add_closed(last.traffic, reason);
        if let Some(held) = peer.as_ref().and_then(|peer| peer.attachment.get()) {
            let mut departed = held.account().departed.lock();
            departed.total_connections += 1;
            departed.add_closed(last.traffic, reason);
        }
        if reason.is_authentication_failure() {
            state.tell(|| ConnectionEvent::Refused(last.clone().into()));
        }
        if peer.as_ref().is_some_and(|peer| peer.is_announced.load(Relaxed)) {
            state.tell(|| ConnectionEvent::Disconnected(last.clone().into()));
        }
        state.closed.push_back(last);
        let surplus = state.closed.len().saturating_sub(remembered);
        state.closed.drain(..surplus);
        // Dropping a peer takes its account's lock, which must never be waited for under ours.
        drop(state);
        drop(peer);
    }

    pub(crate) fn follow(&self) -> mpsc::Receiver<ConnectionEvent> {
        let (sender, events) = mpsc::channel(MOST_EVENTS);
        self.0.lock().follower = Some(sender);
        events
    }

    /// Tells the follower, once, that a connection is in its account and has said who it is.
    pub(crate) fn announce(&self, peer: &Peer) {
        let follower = self.0.lock().follower.clone();
        if let Some(follower) = follower.filter(|_| !peer.is_announced.swap(true, Relaxed)) {
            // A follower that is this far behind misses it.
            let _ = follower.try_send(ConnectionEvent::Connected(peer.info().into()));
        }
    }

    pub(crate) fn add_in_process(&self, account: Arc<Account>, counters: Arc<Counters>) -> usize {
        self.0.lock().in_process.insert((account, counters))
    }

    pub(crate) fn retire_in_process(&self, key: usize) {
        let mut state = self.0.lock();
        let (account, counters) = state.in_process.remove(key);
        counters.add_to(&mut state.totals);
        counters.add_to(&mut account.departed.lock());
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

    /// The same as [`stats`](Self::stats), for each of `accounts`.
    pub(crate) fn stats_of<'a>(&self, accounts: &'a [Arc<Account>]) -> BTreeMap<&'a str, Stats> {
        let state = self.0.lock();
        let mut all: BTreeMap<_, _> =
            accounts.iter().map(|it| (it.name(), it.departed.lock().clone())).collect();
        for peer in state.open.values() {
            if let Some(stats) =
                peer.attachment.get().and_then(|it| all.get_mut(it.account().name()))
            {
                stats.connections += 1;
                stats.total_connections += 1;
                peer.outlet.counters.add_to(stats);
            }
        }
        for (_, (account, counters)) in &state.in_process {
            all.get_mut(account.name()).into_iter().for_each(|stats| counters.add_to(stats));
        }
        all
    }

    /// Everything but the subscriptions, which the accounts count.
    pub(crate) fn stats(&self) -> Stats {
        let state = self.0.lock();
        let mut stats = Stats { connections: state.open.len(), ..state.totals.clone() };
        let connections = state.open.values().map(|peer| &peer.outlet.counters);
        for counters in
            connections.chain(state.in_process.iter().map(|(_, (_, counters))| &**counters))
        {
            counters.add_to(&mut stats);
        }
        stats
    }
}
