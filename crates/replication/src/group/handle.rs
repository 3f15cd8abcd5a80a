//! How the catalog steers and watches a replica, from any thread.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gnatwire_jetstream::seam::Waker;
use parking_lot::Mutex;

use super::Placement;

/// A group as one replica sees it. Servers are given by name, in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupView {
    /// Who leads, if that is known.
    pub leader: Option<String>,
    /// Whether this replica leads, and may decide.
    pub is_leading: bool,
    /// The current term.
    pub term: u64,
    /// The voters, by the newest membership in the log, committed or not.
    pub voters: Vec<String>,
    /// Those that are being filled before they get a vote.
    pub learners: Vec<String>,
    /// The version of the placement that the group has reached: a committed membership has just the
    /// voters that it wants, and no learner. `None` on the way, and until this replica knows.
    pub arrived: Option<u64>,
    /// Whether this replica has a leader, may vote, and has caught up since it was opened.
    pub is_current: bool,
    /// Whether a leader has said that this server is neither a member nor wanted.
    pub is_removed: bool,
}

/// What has been asked of a replica since its last step.
#[derive(Default)]
pub(super) struct Wishes {
    pub placement: Option<Placement>,
    pub step_down: Option<Option<String>>,
    pub retire: bool,
}

#[derive(Default)]
struct Shared {
    wishes: Mutex<Wishes>,
    has_wishes: AtomicBool,
    view: Mutex<GroupView>,
    driver: Mutex<Option<Waker>>,
    on_change: Option<Waker>,
}

/// Steers and watches one [`Group`](super::Group). No method blocks. Clones are the same handle.
#[derive(Clone, Default)]
pub struct GroupHandle(Arc<Shared>);

impl GroupHandle {
    /// A handle for a group that is yet to be made. `on_change` is woken when the view has changed.
    pub fn new(on_change: Waker) -> Self {
        Self(Arc::new(Shared { on_change: Some(on_change), ..Shared::default() }))
    }

    /// The group as of the replica's last step.
    pub fn view(&self) -> GroupView {
        self.0.view.lock().clone()
    }

    /// Changes the placement. Call it on every replica.
    pub fn place(&self, placement: Placement) {
        self.wish(|wishes| wishes.placement = Some(placement));
    }

    /// Hands leadership over if this replica leads and another can take it: to `preferred`, if given.
    pub fn step_down(&self, preferred: Option<&str>) {
        self.wish(|wishes| wishes.step_down = Some(preferred.map(str::to_owned)));
    }

    /// For a server that is about to stop: hands leadership over now and whenever it falls to this
    /// replica, which goes on voting.
    pub fn retire(&self) {
        self.wish(|wishes| wishes.retire = true);
    }

    fn wish(&self, change: impl FnOnce(&mut Wishes)) {
        change(&mut self.0.wishes.lock());
        self.0.has_wishes.store(true, Ordering::Release);
        let driver = self.0.driver.lock().clone();
        driver.inspect(|driver| driver.wake());
    }

    pub(super) fn set_driver(&self, driver: Option<Waker>) {
        *self.0.driver.lock() = driver;
    }

    pub(super) fn take_wishes(&self) -> Option<Wishes> {
        let has_wishes = self.0.has_wishes.swap(false, Ordering::Acquire);
        has_wishes.then(|| std::mem::take(&mut *self.0.wishes.lock()))
    }

    pub(super) fn show(&self, view: GroupView) {
        let mut shown = self.0.view.lock();
        if *shown != view {
            *shown = view;
            drop(shown);
            self.0.on_change.iter().for_each(Waker::wake);
        }
    }
}

impl fmt::Debug for GroupHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GroupHandle").field(&self.view()).finish()
    }
}
