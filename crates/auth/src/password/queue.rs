//! Turns at the bcrypt threads: source addresses take turns, and within each, user names do.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Who waits: an address, and a digest of the name that it gave.
#[derive(Debug, Clone, Copy)]
pub(super) struct Claimant {
    pub(super) source: Option<IpAddr>,
    pub(super) name: u64,
}

#[derive(Debug)]
pub(super) struct Queue {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    idle_threads: usize,
    waiting: usize,
    next_id: u64,
    sources: Rota<Option<IpAddr>, Rota<u64, VecDeque<Waiter>>>,
}

#[derive(Debug)]
struct Waiter {
    id: u64,
    wake: oneshot::Sender<Turn>,
}

/// The right to one thread, which passes on when this is dropped.
#[derive(Debug)]
pub(super) struct Turn(Option<Arc<Queue>>);

impl Queue {
    pub(super) fn new(threads: usize, capacity: usize) -> Arc<Self> {
        let state =
            State { idle_threads: threads, waiting: 0, next_id: 0, sources: Rota::default() };
        Arc::new(Self { capacity, state: Mutex::new(state) })
    }

    /// `None` if the queue overflowed while this was the last of the busiest claimant.
    pub(super) async fn turn(self: &Arc<Self>, claimant: Claimant) -> Option<Turn> {
        let (wake, woken) = oneshot::channel();
        let id = {
            let mut state = self.state.lock();
            if state.idle_threads > 0 {
                state.idle_threads -= 1;
                return Some(Turn(Some(Arc::clone(self))));
            }
            let id = state.push(claimant, wake);
            if state.waiting > self.capacity {
                state.shed();
            }
            id
        };
        let _place = Place { queue: self, claimant, id };
        woken.await.ok()
    }
}

/// Gives up a place in the queue when its login has timed out or gone.
struct Place<'a> {
    queue: &'a Queue,
    claimant: Claimant,
    id: u64,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.queue.state.lock().remove(self.claimant, self.id);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some(queue) = self.0.take() else { return };
        loop {
            let waiter = {
                let mut state = queue.state.lock();
                let Some(waiter) = state.pop() else {
                    state.idle_threads += 1;
                    return;
                };
                waiter
            };
            match waiter.wake.send(Self(Some(Arc::clone(&queue)))) {
                Ok(()) => return,
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
    }
}

impl State {
    fn push(&mut self, claimant: Claimant, wake: oneshot::Sender<Turn>) -> u64 {
        self.next_id += 1;
        self.waiting += 1;
        let lane = self.sources.join(claimant.source).join(claimant.name);
        lane.push_back(Waiter { id: self.next_id, wake });
        self.next_id
    }

    fn pop(&mut self) -> Option<Waiter> {
        let (source, names) = self.sources.advance()?;
        let (name, lane) = names.advance()?;
        let id = lane.front()?.id;
        self.remove(Claimant { source, name }, id)
    }

    fn remove(&mut self, claimant: Claimant, id: u64) -> Option<Waiter> {
        let names = self.sources.members.get_mut(&claimant.source)?;
        let lane = names.members.get_mut(&claimant.name)?;
        let waiter = lane.remove(lane.binary_search_by_key(&id, |waiter| waiter.id).ok()?);
        if lane.is_empty() {
            names.leave(claimant.name);
        }
        if names.members.is_empty() {
            self.sources.leave(claimant.source);
        }
        self.waiting -= 1;
        waiter
    }

    /// Turns away the newest waiter of the busiest name of the busiest source.
    fn shed(&mut self) -> Option<Waiter> {
        let load = |names: &Rota<u64, VecDeque<Waiter>>| -> usize {
            names.members.values().map(VecDeque::len).sum()
        };
        let (&source, names) = self.sources.members.iter().max_by_key(|(_, names)| load(names))?;
        let (&name, lane) = names.members.iter().max_by_key(|(_, lane)| lane.len())?;
        let id = lane.back()?.id;
        self.remove(Claimant { source, name }, id)
    }
}

/// Members that are served in rotation.
#[derive(Debug)]
struct Rota<K, V> {
    order: VecDeque<K>,
    members: HashMap<K, V>,
}

impl<K, V> Default for Rota<K, V> {
    fn default() -> Self {
        Self { order: VecDeque::new(), members: HashMap::new() }
    }
}

impl<K: Copy + Eq + Hash, V: Default> Rota<K, V> {
    fn join(&mut self, key: K) -> &mut V {
        self.members.entry(key).or_insert_with(|| {
            self.order.push_back(key);
            V::default()
        })
    }

    /// The member whose turn it is. It goes to the back.
    fn advance(&mut self) -> Option<(K, &mut V)> {
        let key = self.order.pop_front()?;
        self.order.push_back(key);
        Some((key, self.members.get_mut(&key)?))
    }

    fn leave(&mut self, key: K) {
        self.members.remove(&key);
        self.order.retain(|other| *other != key);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    type Waiting<'a> = Pin<Box<dyn Future<Output = Option<Turn>> + 'a>>;

    fn poll(waiting: &mut Waiting<'_>) -> Poll<Option<Turn>> {
        waiting.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }

    fn ask(queue: &Arc<Queue>, host: u8, name: u64) -> Waiting<'_> {
        Box::pin(queue.turn(Claimant { source: Some([10, 0, 0, host].into()), name }))
    }

    /// Queues the claimants behind a busy thread, frees it, and lists them as they are served.
    fn served(capacity: usize, claimants: &[(u8, u64)]) -> Vec<(u8, u64)> {
        let queue = Queue::new(1, capacity);
        let busy = poll(&mut ask(&queue, 0, 0));
        let mut waiting: Vec<_> = claimants.iter().map(|&c| (c, ask(&queue, c.0, c.1))).collect();
        waiting.retain_mut(|(_, future)| poll(future).is_pending());
        assert!(queue.state.lock().waiting <= capacity);
        drop(busy);
        let mut order = Vec::new();
        while !waiting.is_empty() {
            waiting.retain_mut(|(claimant, future)| {
                let Poll::Ready(turn) = poll(future) else { return true };
                order.extend(turn.map(|_| *claimant));
                false
            });
        }
        assert_eq!(queue.state.lock().idle_threads, 1);
        order
    }

    #[test]
    fn a_burst_from_one_address_delays_another_address_by_one_turn() {
        let claimants: Vec<_> = (0..50).map(|name| (1, name)).chain([(2, 7)]).collect();
        assert_eq!(served(100, &claimants)[1], (2, 7));
    }

    #[test]
    fn a_burst_for_one_name_delays_another_name_by_one_turn() {
        let claimants = [vec![(1, 1); 50], vec![(1, 2)]].concat();
        assert_eq!(served(100, &claimants)[1], (1, 2));
    }

    #[test]
    fn a_full_queue_sheds_the_busiest_and_not_the_newcomer() {
        let claimants = [vec![(1, 1); 50], vec![(1, 2), (2, 1)]].concat();
        assert_eq!(served(4, &claimants), [(1, 1), (2, 1), (1, 2), (1, 1)]);
    }

    #[test]
    fn a_login_that_gives_up_loses_neither_a_place_nor_a_thread() {
        let queue = Queue::new(1, 8);
        let busy = poll(&mut ask(&queue, 0, 0));
        let (mut early, mut late) = (ask(&queue, 1, 1), ask(&queue, 2, 2));
        assert!(poll(&mut early).is_pending() && poll(&mut late).is_pending());
        drop(early);
        assert_eq!(queue.state.lock().waiting, 1);
        drop(busy);
        drop(late);
        let state = queue.state.lock();
        assert_eq!((state.idle_threads, state.waiting, state.sources.order.len()), (1, 0, 0));
    }
}
