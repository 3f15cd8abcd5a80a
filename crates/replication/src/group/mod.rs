//! One replica of a Raft group, as the [`Log`] of a store. The `raft` crate decides who leads and what
//! is committed; this module gives it a disk, a network and time.
//!
//! A store's batch is a Raft entry, with the same index. It enters the store and the stream's state
//! when it is appended, committed or not, so taking entries back means opening the store again. The
//! library's state is built anew at each opening, from what is durable: no other path has to be right.
//!
//! | File | Job |
//! |---|---|
//! | `seat` | What outlives a store, and opening one |
//! | `replica` | The state while one is open, and a step |
//! | `storage` | The library's view of the log |
//! | `ready` | Writes and ballots, and which messages wait for them |
//! | `notes` | What arrives, and what is checked before the library sees it |
//! | `following`, `leading` | Taking entries and fills, and supplying them |
//! | `election`, `abstention` | When to campaign, and who may vote |
//! | `reads` | Read barriers |
//! | `membership`, `handover` | Changing who votes, and who leads |
//! | `sleep` | Ticks, and doing without them |
//! | `status` | What others are shown |

mod abstention;
mod election;
mod following;
mod handle;
mod handover;
mod leading;
mod membership;
mod notes;
mod options;
mod reads;
mod ready;
mod replica;
mod seat;
mod sleep;
mod status;
mod storage;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fmt, io};

use gnatwire_jetstream::seam::{Event, Fold, Log, Sealed, Status, StepDownError, Waker};
use gnatwire_store::{Replay, Store, StoreError, Time};
pub use handle::{GroupHandle, GroupView};
pub use options::{GroupOptions, Placement};
use replica::Replica;
use seat::Seat;

use crate::Peers;

/// One server's replica of a group. Whoever owns the store drives it as a [`Log`].
pub struct Group {
    /// While the store is closed. Else the replica has it.
    seat: Option<Seat>,
    replica: Option<Box<Replica>>,
    has_panicked: bool,
}

impl Group {
    /// It touches no file until it is [opened](Log::open). `waker` has its driver take a step.
    pub fn new(peers: &Peers, options: GroupOptions, handle: &GroupHandle, waker: Waker) -> Self {
        let seat = Some(Seat::new(peers, options, handle, waker));
        Self { seat, replica: None, has_panicked: false }
    }

    /// The library panics when it finds its state impossible. That ends this opening, and no more.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Replica) -> T) -> Option<T> {
        let replica = self.replica.as_mut().filter(|_| !self.has_panicked)?;
        let result = catch_unwind(AssertUnwindSafe(|| work(replica))).ok();
        if result.is_none() {
            self.has_panicked = true;
            replica.seat.waker.wake();
        }
        result
    }
}

fn bug(what: impl fmt::Display) -> StoreError {
    StoreError::Io(io::Error::other(format!("an internal error occurred in replication: {what}")))
}

impl Log for Group {
    fn open(&mut self, fold: &mut dyn Fold, now: Time) -> Result<Store, StoreError> {
        self.closed(now);
        let seat = self.seat.as_mut().ok_or_else(|| bug("the group is gone"))?;
        let (store, opened) = seat.open(fold)?;
        self.replica = self.seat.take().map(|seat| Box::new(Replica::new(seat, opened, now)));
        Ok(store)
    }

    fn closed(&mut self, _now: Time) {
        self.has_panicked = false;
        if let Some(replica) = self.replica.take() {
            self.seat = Some(replica.close());
        }
    }

    fn poll(
        &mut self,
        store: &mut Store,
        fold: &mut dyn Replay,
        now: Time,
    ) -> Result<Option<Event>, StoreError> {
        self.guarded(|replica| replica.poll(store, fold, now))
            .unwrap_or_else(|| Err(bug("a panic")))
    }

    fn take(&mut self, store: &mut Store, now: Time, flush: bool) -> Option<Sealed> {
        self.guarded(|replica| replica.take(store, now, flush)).flatten()
    }

    fn written(&mut self, index: u64, now: Time) {
        self.guarded(|replica| replica.written(index, now));
    }

    fn barrier(&mut self) -> u64 {
        self.guarded(Replica::barrier).unwrap_or(u64::MAX)
    }

    fn deadline(&self) -> Option<Time> {
        self.replica.as_ref()?.deadline()
    }

    fn status(&self, now: Time) -> Option<Status> {
        let open = self.replica.as_ref().map(|replica| replica.status(now));
        open.or_else(|| self.seat.as_ref().map(Seat::status))
    }

    fn step_down(&mut self, preferred: Option<&str>) -> Result<(), StepDownError> {
        self.guarded(|replica| replica.step_down(preferred))
            .unwrap_or(Err(StepDownError::NotLeader))
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seat = self.seat.as_ref().or(self.replica.as_ref().map(|replica| &replica.seat));
        f.debug_tuple("Group").field(&seat.map(|seat| &seat.handle)).finish()
    }
}
